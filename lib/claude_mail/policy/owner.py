"""Running a program as the owner: outside the sandbox, with their ssh agent, and with none of our secrets."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from claude_mail import process
from claude_mail.config import atomic
from claude_mail.config.settings import Settings
from claude_mail.job import Job, Supervisor

# Where agents and keyrings that hold the owner's credentials are found.
_SESSION = ("SSH_AUTH_SOCK", "GNUPGHOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS")
_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def environment(settings: Settings) -> dict[str, str]:
    env = process.environment(settings) | {name: os.environ[name] for name in _SESSION if name in os.environ}
    return {name: value for name, value in env.items() if name not in _LOGINS} | {"GIT_TERMINAL_PROMPT": "0"}


def run(
    argv: Sequence[str],
    folder: str | Path,
    env: Mapping[str, str],
    job: Job,
    supervisor: Supervisor,
    input: bytes = b"",
) -> process.Finished:
    """Beside the agent, if need be. `env` is added to the owner's. Raises OSError if it cannot start."""
    with tempfile.TemporaryDirectory() as scratch:
        return process.run(
            argv,
            cwd=folder,
            env=environment(job.settings) | dict(env),
            scratch=Path(scratch),
            halt=supervisor.halt,
            timeout=job.timeout,
            input=input,
        )


def write_script(file: Path, text: str) -> Path:
    """An earlier command may still be reading it."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    atomic.write(file, os.fsencode(f"#!/bin/sh\n{text}\n"), 0o700)
    return file
