"""What the agent is told before the mail: the rails, the owner's additions, its desk and its folders.

These are advice. The policy and the sandbox hold whether or not the model follows them.
"""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from claude_mail import templates
from claude_mail.config.envfile import optional_text
from claude_mail.job import Job
from claude_mail.policy.paths import Reach, real

DECLINE = "[[leave for a person]]"
MAX_QUOTED = 60_000  # characters of one file, and of all CLAUDE.md files together
MAX_LISTED = 200


def text(job: Job, mode: str, extra: str = "", reach: Reach | None = None) -> str:
    """`mode` is the permission mode in force, or "codex". Raises SettingsError for a broken template."""
    settings, desk = job.settings, job.desk
    reach = reach or Reach(job)
    cache = settings.layout.templates
    if desk.kind == "answer":
        parts = [templates.render("rails-answer.md.j2", settings.home, cache, decline=DECLINE)]
    else:
        values = {
            "mode": {name: name == mode for name in ("sandbox", "acceptEdits", "bypassPermissions", "codex")},
            "by_owner": job.by_owner,
            "hosts": ", ".join(settings.sandbox_hosts),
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
        parts += _guides(reach)
    if desk.folder:
        parts += _desk(desk.folder, reach)
    return settings.redact("\n\n".join(filter(None, map(str.strip, [*parts, extra]))))


def _desk(folder: Path, reach: Reach) -> Iterator[str]:
    if reach.readable(real(folder / "persona.md")) and (persona := optional_text(folder / "persona.md")):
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


def _guides(reach: Reach) -> Iterator[str]:
    """Each repository's CLAUDE.md. claude's own loader would follow links and `@` imports to any file."""
    room = MAX_QUOTED
    for folder in reach.projects:
        for guide in (f"{folder}/CLAUDE.md", f"{folder}/.claude/CLAUDE.md"):
            if os.path.isfile(guide) and reach.readable(real(guide)):
                content = _start_of(Path(guide))
                if len(content) > room:
                    content = "Read this file before you work there."
                room -= len(content)
                yield f"# {guide}\n\nFor work in {folder}:\n\n{content}"


def _start_of(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as content:
            return content.read(MAX_QUOTED + 1)
    except OSError:
        return ""
