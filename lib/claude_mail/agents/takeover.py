"""The shell command with which the owner continues a thread's session at the desk."""

import shlex
from pathlib import Path

_RESUME = {"claude": "claude --resume", "codex": "codex resume"}


def command(agent: str, folder: Path, session: str) -> str:
    return session and f"cd {shlex.quote(str(folder))} && {_RESUME[agent]} {shlex.quote(session)}"
