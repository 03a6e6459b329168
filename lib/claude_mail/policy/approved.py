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
from claude_mail.policy import git_preview, owner, standing_push
from claude_mail.policy.secrets import redactor
from claude_mail.records import Action, ActionKind
from claude_mail.text import duration, printable

MAX_OUTPUT = 20_000


class Done(NamedTuple):
    ok: bool
    output: str


def refresh(action: Action, job: Job, supervisor: Supervisor) -> Action:
    """The action as it would be listed now."""
    if action.kind != ActionKind.COMMAND:
        return action
    preview = git_preview.describe(action.text, action.folder, job, supervisor)
    return action._replace(details=preview.lines, seal=preview.seal, grants=preview.grants)


def carry_out(action: Action, job: Job, supervisor: Supervisor) -> Done:
    supervisor.before_change()  # for the lock and the checkpoint; the owner has answered any objection
    if supervisor.halt.is_set():
        return Done(False, "It was stopped before it began.")
    try:
        env = _environment(job)
        with standing_push.watching(action.text, action.folder, job, supervisor):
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
    redact = redactor(job.settings, job.workspace)
    output = printable(redact(done.stdout.decode(errors="replace")).replace("\r", "\n")).strip()
    if done.stopped:
        why = "was stopped" if done.stopped is Ending.HALTED else f"timed out after {duration(job.timeout)}"
        return Done(False, f"{output}\nIt {why}, and may have done part of its work.".strip())
    return Done(not done.code, f"{output}\nExit status {done.code}.".strip() if done.code else output)


def as_owner(script: str, job: Job) -> str:
    """A command line that runs one of APPROVED_COMMANDS in the same way, from inside claude."""
    file = job.scratch / "as-owner"
    env = _environment(job)
    words = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in env.items())])
    owner.write_script(
        file, f'exec {words} {process.MARKER}="${process.MARKER}" {shlex.quote(_shell(env))} -c "$1"'
    )
    return shlex.join([str(file), script])


def _shell(env: dict[str, str]) -> str:
    """The model writes for bash."""
    return shutil.which("bash", path=env["PATH"]) or "/bin/sh"


def _environment(job: Job) -> dict[str, str]:
    env = owner.environment(job.settings)
    owner.write_script(job.scratch / "bin" / "claude-mail", _our_command(job.settings))
    return env | {"PATH": f"{job.scratch / 'bin'}:{env['PATH']}"}


def _our_command(settings: Settings) -> str:
    """This installation with these settings, wherever it is installed and whatever the folder holds."""
    env = {name: os.environ[name] for name in NAMES if name in os.environ and name not in secrets.NAMES}
    env |= {"CLAUDE_MAIL_ENV": str(settings.identity.env_file), "PYTHONPATH": str(Path(__file__).parents[2])}
    assignments = (f"{name}={value}" for name, value in env.items())
    return f'exec {shlex.join(["env", *assignments, sys.executable, "-P", "-m", "claude_mail"])} "$@"'
