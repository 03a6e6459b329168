"""What codex is told in place of the user's own configuration: our reach, as a permission profile.

codex asks us nothing while it runs, so this profile is the whole wall. It binds codex's commands, its
patches and its picture viewer alike.
"""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from claude_mail.agents import rails
from claude_mail.agents.instructions import Instructions
from claude_mail.config import tomlfile
from claude_mail.job import Job
from claude_mail.policy import git_files, grants, secrets
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.sandbox import LOGINS, Sandbox

# fmt: off
# Each of these acts outside the sandbox, or carries one thread's text into another.
_FEATURES_OFF = (
    "apps", "browser_use", "computer_use", "image_generation", "memories", "plugins",
    "shell_snapshot", "skill_mcp_dependency_install",
    "unbounded_connection_retries",  # the pass waits out an outage, with no process left up
)
# Of the user's configuration only these are kept: they say which model to reach and how to log in.
_KEPT = (
    "model", "model_provider", "model_reasoning_effort", "openai_base_url", "cli_auth_credentials_store",
)
_KEPT_OF_PROVIDER = (  # none that holds a secret, since a command line is public
    "name", "base_url", "wire_api", "env_key", "env_http_headers", "query_params", "requires_openai_auth",
    "request_max_retries", "stream_max_retries",
)
# fmt: on
_RUN_LATER = (".claude", ".mcp.json", ".vscode")  # by the owner's own tools
_MINIMAL = ("/etc", "/usr", "/nix", "/private", "/opt", "/Library")  # codex's ":minimal" may show these
_LONGEST_RAILS = 30_000  # characters: Linux takes 128 KB in one argument


def filesystem(reach: Reach, sandbox: Sandbox, program: str, read_only: bool) -> dict[str, str]:
    """Path to "read", "write" or "deny". The longest matching path decides, and the rest is out of sight.

    codex cannot allow reading below a denied folder, where attachments and toolchains lie. So outside the
    workspace nothing is denied: what may be read is listed instead.
    """
    hidden = [path for path in reach.hidden if os.path.lexists(path) or inside(path, reach.workspace)]
    tops = ("/", *reach.shown)
    readable = [reach.workspace, *(place for top in tops for place in _open(top, reach, hidden))]
    rules = dict.fromkeys([":minimal", *readable, *_installation(program)], "read") | {
        reach.outbox: "write",
        reach.cache: "write",
        reach.temp: "write",
    }
    if not read_only:
        # codex keeps .git read-only unless told, and then nothing could be committed.
        gits = (git for git in reach.gits if git == reach.outer_git or reach.writable(git))
        rules |= dict.fromkeys([*filter(reach.writable, [reach.workspace]), *gits], "write")
        if reach.main_git:
            rules |= {
                f"{reach.main_git}/worktrees": "read",
                git_files.target(f"{reach.workspace}/.git"): "write",
            }
        protected = [*sandbox.read_only(), *(path for name in _RUN_LATER for path in _found(reach, name, 3))]
        protected += (real(f"{reach.workspace}/{name}") for name in _RUN_LATER)  # nor can it make one
        # Listed, each folder above is a mount, which cannot be moved away with what it guards.
        above = {str(folder) for path in protected for folder in Path(path).parents if folder.is_dir()}
        rules = dict.fromkeys(filter(reach.writable, sorted(above)), "write") | rules
        rules |= dict.fromkeys(filter(reach.visible, protected), "read")
    granted = [*readable, *_MINIMAL]
    return rules | {path: "deny" for path in hidden if any(inside(path, place) for place in granted)}


def _open(path: str, reach: Reach, hidden: list[str]) -> Iterator[str]:
    """The largest places at or below `path` that hold nothing hidden."""
    if path == reach.workspace or not reach.visible(path):
        return
    if not any(inside(place, path) for place in hidden):
        yield from [path] * os.path.exists(path)
        return
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False):
                yield from _open(entry.path, reach, hidden)


def _installation(program: str) -> list[str]:
    """Each command starts through codex's own binary, wherever that is installed."""
    binary = Path(real(program))
    npm_scope = [str(folder) for folder in binary.parents if folder.name == "@openai"]
    beside = (binary.parent.parent / name for name in ("codex-path", "codex-resources"))
    return npm_scope[-1:] or [str(path) for path in (binary, *beside) if path.exists()]


def _found(reach: Reach, name: str, levels: int) -> list[str]:
    patterns = (f"{glob.escape(reach.workspace)}/{'*/' * level}{name}" for level in range(levels))
    paths = (real(path) for pattern in patterns for path in glob.glob(pattern))
    return [path for path in paths if inside(path, reach.workspace)]


def options(
    job: Job,
    instructions: Instructions,
    sandbox: Sandbox,
    rules: dict[str, str],
    codex_home: Path,
    hooks: dict[str, Any],
) -> list[str]:
    reach, config = instructions.reach, _of_the_user(codex_home / "config.toml")
    logins = [provider.get("env_key", "") for provider in config.get("model_providers", {}).values()]
    config |= {"model": job.desk.model} if job.desk.model else {}
    hosts = dict.fromkeys(grants.hosts(job), "allow")
    network = {"enabled": True, "domains": hosts} if hosts else {"enabled": False}
    given = {n: v for n, v in job.settings.agent_env.items() if not (n.startswith(LOGINS) or n in logins)}
    # Its provider makes a search without asking, so one that holds a secret could not be refused.
    searches = job.by_owner and not secrets.known(job.settings, given, job.workspace)
    config |= {
        "default_permissions": "claude-mail",
        "permissions": {"claude-mail": {"filesystem": rules, "network": network}},
        "approval_policy": "never",  # a request to leave the sandbox is refused
        "allow_login_shell": False,
        "web_search": "cached" if searches else "disabled",
        "features": dict.fromkeys(_FEATURES_OFF, False)
        | {"network_proxy": bool(hosts), "hooks": bool(hooks)},
        "hooks": hooks,
        "skills": {"config": [{"path": path, "enabled": False} for path in _home_skills(reach, codex_home)]},
        "analytics": {"enabled": False},
        "shell_environment_policy": {
            "exclude": [*(f"{start}*" for start in LOGINS), "GIT_DIR", *filter(None, logins)],
            "set": sandbox.variables() | {"TMPDIR": reach.temp},
        },
        "developer_instructions": _rails(job, instructions),
        "project_doc_max_bytes": 0,  # its own loader would follow a link to any file
    }
    return [word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")]


def _home_skills(reach: Reach, codex_home: Path) -> Iterator[str]:
    """codex reads these outside its sandbox, whenever a mail says `$name`."""
    for folder in (f"{reach.home}/.agents", str(codex_home)):
        yield from map(real, glob.iglob(f"{glob.escape(folder)}/skills/**/SKILL.md", recursive=True))


def _of_the_user(file: Path) -> dict[str, Any]:
    theirs = tomlfile.read(file) if file.exists() else {}
    kept = {key: theirs[key] for key in _KEPT if key in theirs}
    name = kept.get("model_provider")
    if provider := theirs.get("model_providers", {}).get(name):
        kept["model_providers"] = {name: {key: provider[key] for key in _KEPT_OF_PROVIDER if key in provider}}
    return kept


def _rails(job: Job, instructions: Instructions) -> str:
    reach, guides = instructions.reach, []
    folders = takewhile(lambda folder: reach.visible(str(folder)), Path(reach.workspace, "x").parents)
    for folder in reversed(list(folders)):
        texts = (instructions.read(f"{folder}/{name}") for name in ("AGENTS.override.md", "AGENTS.md"))
        guides += [f"# AGENTS.md of {folder}\n\n{text}" for text in islice(filter(None, texts), 1)]
    told = rails.text(job, "codex", "\n\n".join(guides), instructions=instructions)
    if len(told) <= _LONGEST_RAILS:
        return told
    file = Path(reach.shell_files, "rails.md")
    file.write_text(told, "utf-8", "replace")
    return f"{told[:_LONGEST_RAILS]}\n\nThese instructions go on in {file}. Read the rest first."


def _toml(value: object) -> str:
    """Exactly right, or codex would take the value for a plain string."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
