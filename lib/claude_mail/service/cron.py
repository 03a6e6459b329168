"""One line in the owner's crontab, known by the comment that ends it. Other lines are kept as they are."""

import shlex
import sys
from pathlib import Path

import psutil

from claude_mail.errors import Problem
from claude_mail.service.scheduler import Service, call, failure

NAME = "cron"
START_DAEMON = "start the cron daemon, which seems not to be running, such as with `sudo service cron start`"
_LONGEST_COMMAND = 990  # Vixie cron takes about 1,000 bytes


def files(job: Service) -> dict[str, str]:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in job.environment.items()]
    # Each tick replaces the last one's errors, which cron would otherwise mail or pile up.
    command = (
        f"mkdir -p -m 700 {shlex.quote(str(job.state_dir))}; {' '.join(assignments)} "
        f"{shlex.join(job.command)} >{shlex.quote(errors(job.name, job.state_dir))} 2>&1{_marker(job.name)}"
    )
    if "\\" in command:
        raise Problem("crons disagree on what a backslash means: rename the folder that has one in its name")
    command = command.replace("%", r"\%")  # a bare % ends the command
    if len(command.encode()) > _LONGEST_COMMAND:
        raise Problem("the paths are too long for a crontab's line: move the settings or STATE_DIR higher up")
    return {"crontab": f"{_times(60 if job.watch else job.interval)} {command}\n"}


def install(job: Service) -> None:
    call("crontab", "-", text=_without(job.name) + files(job)["crontab"])


def remove(name: str) -> None:
    call("crontab", "-", text=_without(name))


def installed(name: str) -> bool:
    return bool(_ours(name))


def text(name: str) -> str:
    return "\n".join(_ours(name))


def active(name: str) -> bool:
    return any(not line.lstrip().startswith("#") for line in _ours(name))


def daemon_runs() -> bool:
    """Containers and WSL, where cron is all that is left, often do not start it."""
    names = {process.info["name"] for process in psutil.process_iter(["name"])}
    return sys.platform == "darwin" or bool(names & {"cron", "crond", "fcron"})  # macOS starts it on demand


def watches(name: str) -> bool:
    return " claude_mail watch " in text(name)


def errors(name: str, state_dir: Path) -> str:
    return str(state_dir / "cron.log")


def _times(interval: int) -> str:
    """The longest even step that is no longer than the interval, and a minute at least."""
    if interval >= 3600:
        return f"0 */{max(n for n in (1, 2, 3, 4, 6, 8, 12) if n * 3600 <= interval)} * * *"
    minutes = max(n for n in range(1, 31) if 60 % n == 0 and n * 60 <= max(interval, 60))
    return f"*/{minutes} * * * *" if minutes > 1 else "* * * * *"


def _marker(name: str) -> str:
    return f" # {name}"


def _is_ours(line: str, name: str) -> bool:
    return line.rstrip().endswith(_marker(name)) and "CLAUDE_MAIL_ENV=" in line


def _ours(name: str) -> list[str]:
    return [line for line in call("crontab", "-l", check=False).stdout.split("\n") if _is_ours(line, name)]


def _without(name: str) -> str:
    done = call("crontab", "-l", check=False)
    # A crontab that could not be read must not be taken for an empty one, and then overwritten.
    if done.returncode and not any(words in done.stderr.lower() for words in ("no crontab", "no such file")):
        raise failure(done)
    lines = done.stdout.removesuffix("\n").split("\n") if done.stdout else []
    return "".join(f"{line}\n" for line in lines if not _is_ours(line, name))
