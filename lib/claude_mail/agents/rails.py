"""What the agent is told before the mail: the rails, the owner's additions, its desk and its folders.

These are advice. The policy and the sandbox hold whether or not the model follows them.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from claude_mail import templates
from claude_mail.agents.instructions import Instructions
from claude_mail.config.envfile import optional_text
from claude_mail.job import Job, Supervisor
from claude_mail.policy import grants
from claude_mail.policy.paths import Reach, real

DECLINE = "[[leave for a person]]"
MAX_LISTED = 200


def text(job: Job, mode: str, extra: str = "", instructions: Instructions | None = None) -> str:
    """`mode` is the permission mode in force, or "codex". Raises SettingsError for a broken template."""
    settings, desk = job.settings, job.desk
    instructions = instructions or Instructions(job, Supervisor(), Reach(job))
    reach = instructions.reach
    cache = settings.layout.templates
    if desk.kind == "answer":
        parts = [templates.render("rails-answer.md.j2", settings.home, cache, decline=DECLINE)]
    else:
        values = {
            "mode": {name: name == mode for name in ("sandbox", "acceptEdits", "bypassPermissions", "codex")},
            "by_owner": job.by_owner,
            "hosts": ", ".join(grants.hosts(job)),
            "commands": ", ".join(settings.approved_commands),
            "read_remotes": settings.read_remotes and job.by_owner,
            "ports": ", ".join(map(str, settings.sandbox_ports)),
            "mac": sys.platform == "darwin",
            "checkout": job.workspace.is_checkout,
            "standing": "; ".join(grant.meaning for grant in job.grants if grant.kind != "host"),
        }
        parts = [templates.render("rails.md.j2", settings.home, cache, **values)]
        parts.append(optional_text(settings.home / "rails.md"))
        parts.append(f"# Your folders\n\nWorkspace: {reach.workspace}\nOutbox: {reach.outbox}")
        parts += instructions.guides()
    if desk.folder:
        parts += _desk(desk.folder, instructions)
    return settings.redact("\n\n".join(filter(None, map(str.strip, [*parts, instructions.warning(), extra]))))


def _desk(folder: Path, instructions: Instructions) -> Iterator[str]:
    reach, target = instructions.reach, real(folder / "persona.md")
    given = reach.readable(target) and not instructions.withholds(target)  # it may be a link into a workspace
    if given and (persona := optional_text(folder / "persona.md")):
        yield f"# Your persona\n\n{persona}"
    titles = {
        "knowledge": "# Your knowledge\n\nRead those of these files that bear on the mail.",
        "skills": "# Your skills\n\nEach of these files says how to do one job. Read it before that job.",
    }
    for part, title in titles.items():
        files = (
            path for path in (folder / part).rglob("[!.]*") if path.is_file() and reach.readable(real(path))
        )
        if names := sorted(map(str, islice(files, MAX_LISTED + 1))):
            more = [f"There are more: search {folder / part}."] * (len(names) > MAX_LISTED)
            yield "\n".join([title, *names[:MAX_LISTED], *more])
