"""What a scheduler is asked to run, and what every scheduler offers. A job holds no secret."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, SettingsError
from claude_mail.logs import log
from claude_mail.text import one_line

MIN_INTERVAL = 10  # launchd starts a job no more often, and providers limit logins
_TOOLS = ("node", "git", "gpg", "bwrap", "socat")
_SYSTEM_PATH = ("/usr/bin", "/bin", "/usr/sbin", "/sbin")


class Service(NamedTuple):
    name: str
    command: tuple[str, ...]
    environment: dict[str, str]
    interval: int
    watch: bool
    home: Path  # whose templates/ may override ours
    state_dir: Path


class Scheduler(Protocol):
    """A module: `launchd`, `systemd` or `cron`."""

    NAME: str

    def files(self, job: Service) -> dict[str, str]:
        """What `install` would write, by place."""

    def install(self, job: Service) -> None: ...

    def remove(self, name: str) -> None: ...

    def installed(self, name: str) -> bool: ...

    def text(self, name: str) -> str:
        """Of the installed job, with its command in it."""

    def active(self, name: str) -> bool: ...

    def errors(self, name: str, state_dir: Path) -> str:
        """Where to read what the job printed."""


def name_of(identity: places.Identity) -> str:
    """One job for each settings file. It needs no settings, so that a broken file can be uninstalled."""
    file = identity.env_file.resolve()
    if file == places.env_file_of(identity.name).resolve():
        return "claude-mail" if identity.name == places.DEFAULT else f"claude-mail-{identity.name}"
    return f"claude-mail-{hashlib.sha256(os.fsencode(file)).hexdigest()[:8]}"


def describe(settings: Settings, watch: bool) -> Service:
    if settings.poll_interval < MIN_INTERVAL and not watch:
        raise SettingsError(f"POLL_INTERVAL must be {MIN_INTERVAL} or more: for instant answers, use --watch")
    environment = {"CLAUDE_MAIL_ENV": str(settings.identity.env_file), "PATH": _tool_path(settings)}
    library = Path(__file__).resolve().parents[2]
    if library != Path(sysconfig.get_path("purelib")).resolve():  # a checkout
        environment["PYTHONPATH"] = str(library)
    if keys := os.environ.get("GNUPGHOME"):
        environment["GNUPGHOME"] = os.path.abspath(keys)
    # The link is not followed, since that would leave the virtual environment. -P keeps the
    # scheduler's working folder, where anything may lie, out of the places that Python imports from.
    command = (
        sys.executable,
        "-P",
        "-m",
        "claude_mail",
        *(["watch"] if watch else ["poll", "--linger"]),
        "--quiet",
    )
    for text in (sys.executable, str(settings.state_dir), *environment.values()):
        if not text.isprintable():
            raise Problem(f"a scheduler cannot be given the path {text!r}: rename it")
    name = name_of(settings.identity)
    return Service(
        name, command, environment, settings.poll_interval, watch, settings.home, settings.state_dir
    )


def shell_path() -> str:
    """The owner's PATH, for AGENT_PATH. A relative entry would find programs in the workspace."""
    return _join(folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.path.isdir(folder))


def _tool_path(settings: Settings) -> str:
    """Only the folders that a pass needs: a whole PATH may not fit in a crontab's line."""
    search = _join([*settings.agent_path.split(":"), *shell_path().split(":")])
    found = (shutil.which(tool, path=search) for tool in (settings.claude_bin, settings.codex_bin, *_TOOLS))
    needed = {os.path.dirname(program) for program in found if program}
    return _join([*(f for f in search.split(":") if f.rstrip("/") in needed), *_SYSTEM_PATH])


def _join(folders: Iterable[str]) -> str:
    return ":".join(dict.fromkeys(filter(None, folders)))


def call(*command: str, text: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run a scheduler's own program. Bytes that are not UTF-8, in somebody's crontab, survive."""
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="surrogateescape", timeout=60
        )
    except FileNotFoundError:
        done = subprocess.CompletedProcess(command, 127, "", "it is not installed; try another --scheduler")
    except subprocess.TimeoutExpired:
        raise Problem(f"`{' '.join(command)}` gave no answer in 60 s") from None
    log.debug("`%s` exited with %s", " ".join(command), done.returncode)
    if check and done.returncode:
        raise failure(done)
    return done


def failure(done: subprocess.CompletedProcess[str]) -> Problem:
    said = one_line(done.stderr or done.stdout, 300)
    return Problem(f"`{' '.join(done.args)}` failed with {done.returncode}: {said}")


def write(files: dict[str, str]) -> None:
    for place, text in files.items():
        file = Path(place)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
        file.chmod(0o644)  # whatever the umask: launchd refuses a file that others can write
