"""A LaunchAgent, from the template in the repository's launchd/. Exit codes are all that is read."""

import os
import plistlib
import sys
import time
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.service.scheduler import Service, call, failure, write

NAME = "launchd"
_TEMPLATE = "local.claude-mail.plist"
_NOT_LOADED = (3, 113)
_BUSY = (5, 37)  # for some seconds after a bootout
_PATIENCE = 15
_NEEDS_LOGIN = (
    "A LaunchAgent needs you to be logged in at the Mac's own screen, and ssh is not enough: log in there or "
    "through Screen Sharing, then install again"
)
_PROTECTED = ("Documents", "Desktop", "Downloads", "Library/Mobile Documents", "Library/CloudStorage")


def files(job: Service) -> dict[str, str]:
    here = Path(__file__).resolve()
    packaged = here.with_name(_TEMPLATE)  # a wheel's copy
    template = packaged if packaged.exists() else here.parents[3] / "launchd" / _TEMPLATE
    agent = plistlib.loads(template.read_bytes()) | {
        "Label": _label(job.name),
        "ProgramArguments": job.command,
        "EnvironmentVariables": job.environment,
        "StartInterval": job.interval,
        "StandardErrorPath": errors(job.name, job.state_dir),
    }
    if job.watch:
        del agent["StartInterval"]
        agent["KeepAlive"] = True
    return {str(_file(job.name)): plistlib.dumps(agent, sort_keys=False).decode()}


def install(job: Service) -> None:
    Path(errors(job.name, job.state_dir)).parent.mkdir(parents=True, exist_ok=True)
    file = _file(job.name)
    before = file.read_bytes() if file.exists() else None
    write(files(job))
    try:
        _load(job.name)
    except Problem as problem:
        # Or the new job would start at the next login, after we said that it failed.
        if before is None:
            file.unlink()
        else:
            file.write_bytes(before)
        raise Problem(f"{problem}. {_NEEDS_LOGIN}") from None


def _load(name: str) -> None:
    _boot_out(name)
    call("launchctl", "enable", _target(name))  # once disabled, a label stays so across boots
    deadline = time.monotonic() + _PATIENCE
    while (done := call("launchctl", "bootstrap", _domain(), str(_file(name)), check=False)).returncode:
        if done.returncode not in _BUSY or time.monotonic() > deadline:
            raise failure(done)
        time.sleep(0.5)
    # Without -k, which would kill a pass. It may race with RunAtLoad, so its failure means nothing.
    call("launchctl", "kickstart", _target(name), check=False)


def remove(name: str) -> None:
    _boot_out(name)
    _file(name).unlink()


def installed(name: str) -> bool:
    return _file(name).exists()


def text(name: str) -> str:
    return _file(name).read_text("utf-8", "replace")


def active(name: str) -> bool:
    return call("launchctl", "print", _target(name), check=False).returncode == 0


def errors(name: str, state_dir: Path) -> str:
    """Not in the state folder: were that deleted, launchd could not start the job that makes it again."""
    return str(Path.home() / "Library" / "Logs" / f"{name}.log")


def protected_folders(settings: Settings) -> list[str]:
    """Warnings. macOS refuses these to a LaunchAgent, or blocks it on a dialog that nobody answers."""
    ours = {"claude-mail": Path(__file__).resolve().parents[1], "the settings": settings.home}
    ours |= {"STATE_DIR": settings.state_dir, "WORKSPACE": settings.workspace}
    ours |= {f"the workspace of desk {desk.name}": desk.workspace for desk in settings.desks if desk.name}
    cure = f"move that, or give {Path(sys.executable).resolve()} Full Disk Access in System Settings"
    return [
        f"macOS may keep a scheduled job out of ~/{folder}, which holds {what}: {cure}"
        for what, path in ours.items()
        for folder in _PROTECTED
        if path.is_relative_to(Path.home().resolve() / folder)
    ]


def _boot_out(name: str) -> None:
    done = call("launchctl", "bootout", _target(name), check=False)
    if done.returncode not in (0, *_NOT_LOADED) and active(name):
        raise failure(done)


def _label(name: str) -> str:
    return f"local.{name}"


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _target(name: str) -> str:
    return f"{_domain()}/{_label(name)}"


def _file(name: str) -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{_label(name)}.plist"
