"""Carrying out a command that the owner approved: exactly as listed, outside the sandbox, with no model.

It gets what the owner's own shell would give it, such as the ssh agent, and none of our secrets.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from claude_mail import process
from claude_mail.config import secrets
from claude_mail.config.settings import NAMES, Settings
from claude_mail.job import Ending, Job, Supervisor
from claude_mail.policy import git_preview
from claude_mail.records import Action
from claude_mail.text import duration, printable

MAX_OUTPUT = 20_000
# Where agents and keyrings that hold the owner's credentials are found.
_SESSION = ("SSH_AUTH_SOCK", "GNUPGHOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS")
_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class Done(NamedTuple):
    ok: bool
    output: str


def refresh(action: Action, job: Job, supervisor: Supervisor) -> Action:
    """The action as it would be listed now."""
    if action.kind != "command":
        return action
    details, seal = git_preview.describe(action.text, action.folder, job.settings)
    return action._replace(details=details, seal=seal)


def carry_out(action: Action, job: Job, supervisor: Supervisor) -> Done:
    supervisor.before_change()  # for the turn and the checkpoint; the owner has answered any objection
    if supervisor.halt.is_set():
        return Done(False, "It was stopped before it began.")
    try:
        env = _environment(job)
        done = process.run(
            [_shell(env), "-c", action.text],
            cwd=action.folder,
            env=env,
            scratch=job.scratch,
            halt=supervisor.halt,
            timeout=job.timeout,
            limit=MAX_OUTPUT,
            merge_stderr=True,
        )
    except OSError as error:
        return Done(False, f"It could not be started: {error}")
    output = printable(job.settings.redact(done.stdout.decode(errors="replace")).replace("\r", "\n")).strip()
    if done.stopped:
        why = "was stopped" if done.stopped is Ending.HALTED else f"timed out after {duration(job.timeout)}"
        return Done(False, f"{output}\nIt {why}, and may have done part of its work.".strip())
    return Done(not done.code, f"{output}\nExit status {done.code}.".strip() if done.code else output)


def as_owner(script: str, job: Job) -> str:
    """A command line that runs one of APPROVED_COMMANDS in the same way, from inside claude."""
    file = job.scratch / "as-owner"
    env = _environment(job)
    words = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in env.items())])
    _write_script(
        file, f'exec {words} {process.MARKER}="${process.MARKER}" {shlex.quote(_shell(env))} -c "$1"'
    )
    return shlex.join([str(file), script])


def _shell(env: dict[str, str]) -> str:
    """The model writes for bash."""
    return shutil.which("bash", path=env["PATH"]) or "/bin/sh"


def _environment(job: Job) -> dict[str, str]:
    env = process.environment(job.settings) | {
        name: os.environ[name] for name in _SESSION if name in os.environ
    }
    env = {name: value for name, value in env.items() if name not in _LOGINS}
    _write_script(job.scratch / "bin" / "claude-mail", _our_command(job.settings))
    return env | {"PATH": f"{job.scratch / 'bin'}:{env['PATH']}", "GIT_TERMINAL_PROMPT": "0"}


def _our_command(settings: Settings) -> str:
    """This installation with these settings, wherever it is installed and whatever the folder holds."""
    env = {name: os.environ[name] for name in NAMES if name in os.environ and name not in secrets.NAMES}
    env |= {"CLAUDE_MAIL_ENV": str(settings.identity.env_file), "PYTHONPATH": str(Path(__file__).parents[2])}
    assignments = (f"{name}={value}" for name, value in env.items())
    return f'exec {shlex.join(["env", *assignments, sys.executable, "-P", "-m", "claude_mail"])} "$@"'


def _write_script(file: Path, line: str) -> None:
    """An earlier command may still be reading it."""
    from claude_mail.config import atomic

    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    atomic.write(file, os.fsencode(f"#!/bin/sh\n{line}\n"), 0o700)
