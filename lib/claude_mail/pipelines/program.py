"""A program stage: unsandboxed, on the owner's signature, and so kept away from all that an agent can write.

It runs in a new folder that holds only the signed bytes of its own scripts. Since that is no workspace,
it needs no checkpoint and waits for no other thread.
"""

import os
import re
import shutil
import signal
import threading
from pathlib import Path

from claude_mail import process
from claude_mail.errors import Problem
from claude_mail.job import Ending, Job, Outcome
from claude_mail.pipelines.command import Command, fill
from claude_mail.pipelines.plan import Step
from claude_mail.policy import secrets
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.records import Workspace
from claude_mail.text import Redactor

MAX_OUTPUT = 5_000_000
_LAST_WORDS = 1500  # characters of a failed program's error output


def locate(step: Step, job: Job, search: str) -> str:
    """Its path, by the PATH `search`. Raises a Problem if it is missing, or is an agent's to write."""
    command, settings = step.command, job.settings
    if unset := [name for name in command.env if name not in settings.values]:
        raise Problem(f"`{command.name}` needs {unset[0]}: set it in {settings.identity.env_file}")
    word = _from_home(command.run[0])
    if os.path.normpath(word) in step.signed.files and "/" in word:
        return word
    relative = "/" in word and not os.path.isabs(word)
    path = None if relative else shutil.which(word, path=search)
    if not path:
        cure = "install it, give its whole path, or add its folder to AGENT_PATH"
        raise Problem(f"`{command.name}` runs {word}, which is missing or not executable: {cure}")
    if _agents_write(path, job):
        cure = "move it beside the command's YAML, where it is signed too"
        raise Problem(f"`{command.name}` runs {path}, which an agent can rewrite: {cure}")
    return path


def run(step: Step, data: str, job: Job, halt: threading.Event) -> Outcome:
    folder = job.scratch / "stage"
    words = [fill(_from_home(word), step.values) for word in step.command.run[1:]]
    env, output = _environment(step.command, job), bytearray()
    try:
        _furnish(folder, step)
        with process.Child(
            [locate(step, job, env["PATH"]), *words],
            cwd=folder,
            env=env,
            scratch=job.scratch,
            halt=halt,
            timeout=job.timeout,
        ) as child:
            child.send(data.encode(errors="replace"), last=True)
            for chunk in child.chunks():
                output += chunk
                if len(output) > MAX_OUTPUT:
                    return Outcome(Ending.FAILED, f"It wrote more than {MAX_OUTPUT:,} bytes, and was ended.")
    except (OSError, Problem) as error:
        return Outcome(Ending.FAILED, f"It could not be started: {error}.")
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    hide_own = Redactor(secrets.known(job.settings, {name: env[name] for name in step.command.env}))
    seconds = child.clock.seconds

    def redact(text: str) -> str:
        return hide_own(job.settings.redact(text))

    if not child.code and not child.stopped:
        return Outcome(Ending.DONE, redact(output.decode(errors="replace")), seconds)
    said = redact((child.stderr or output).decode(errors="replace")).strip()[-_LAST_WORDS:]
    words = [] if child.stopped else [_exit(child.code)]
    words += [f"Its output ended:\n\n{fenced(said)}"] if said else []
    return Outcome(child.stopped or Ending.FAILED, " ".join(words), seconds)


def fenced(text: str) -> str:
    """As Markdown that shows it unchanged."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"


def _exit(code: int) -> str:
    return f"Exit status {code}." if code > 0 else f"A signal ended it: {signal.strsignal(-code)}."


def _from_home(word: str) -> str:
    """Only in a signed word: a `~` from a mail stays as it is."""
    return os.path.expanduser(word) if word == "~" or word.startswith("~/") else word


def _furnish(folder: Path, step: Step) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(0o700, parents=True)
    for name, content in step.signed.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o700)


def _environment(command: Command, job: Job) -> dict[str, str]:
    """AGENT_ENV holds the agent's keys, which are not a program's."""
    env = process.environment(job.settings)
    usual = {
        name: env[name] for name in env if name in ("PATH", "HOME") or name not in job.settings.agent_env
    }
    usual["GIT_CEILING_DIRECTORIES"] = str(job.scratch)  # STATE_DIR may lie below a workspace's repository
    return {name: job.settings.values.get(name, "") for name in command.env} | usual


def _agents_write(path: str, job: Job) -> bool:
    """The file, or any link on the way to it."""
    links = [step for step in (Path(path), *Path(path).parents) if step.is_symlink()]
    places = [real(path), *(os.path.join(real(link.parent), link.name) for link in links)]
    if any(inside(place, real(job.settings.layout.checkouts)) for place in places):
        return True
    workspaces = [(desk, Workspace(desk.workspace, desk.workspace)) for desk in job.settings.desks]
    for desk, workspace in (*workspaces, (job.desk, job.workspace)):
        if near := [place for place in places if inside(place, real(workspace.path))]:
            reach = Reach(job._replace(desk=desk, workspace=workspace, sender=job.settings.owner))
            if any(reach.writable(place) for place in near):
                return True
    return False
