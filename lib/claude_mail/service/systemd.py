"""A systemd user timer and its service; for `watch`, a service alone."""

import re
from pathlib import Path

from claude_mail import templates
from claude_mail.service.scheduler import Service, call, write

NAME = "systemd"
_SYSTEMCTL = ("systemctl", "--user")


def available() -> bool:
    """Containers and WSL often have the programs, but no user manager."""
    return call(*_SYSTEMCTL, "show-environment", check=False).returncode == 0


def files(job: Service) -> dict[str, str]:
    # systemd takes no quote or backslash in a program's own path, and cannot escape a $ there.
    command = ("/usr/bin/env", *job.command) if re.search(r"""['"\\$]""", job.command[0]) else job.command
    values = {
        "command": " ".join(_quote(word).replace("$", "$$") for word in command),
        "environment": [_quote(f"{name}={value}") for name, value in job.environment.items()],
        "interval": job.interval,
        "watch": job.watch,
    }
    return {
        str(_file(job.name, kind)): templates.render(f"systemd.{kind}.j2", job.home, **values).strip() + "\n"
        for kind in (("service",) if job.watch else ("service", "timer"))
    }


def install(job: Service) -> None:
    units = files(job)
    call(*_SYSTEMCTL, "show-environment")  # with no user manager, fail before anything is written
    _take_down(job.name)
    write(units)
    call(*_SYSTEMCTL, "daemon-reload")
    call(*_SYSTEMCTL, "enable", "--now", _leading_unit(job.name))


def remove(name: str) -> None:
    _take_down(name)
    call(*_SYSTEMCTL, "daemon-reload", check=False)


def installed(name: str) -> bool:
    return _file(name, "service").exists()


def text(name: str) -> str:
    return _file(name, "service").read_text("utf-8", "replace")


def active(name: str) -> bool:
    return call(*_SYSTEMCTL, "is-active", "--quiet", _leading_unit(name), check=False).returncode == 0


def errors(name: str, state_dir: Path) -> str:
    return f"`journalctl --user -u {name}`"


def _take_down(name: str) -> None:
    if installed(name):
        call(*_SYSTEMCTL, "disable", "--now", _leading_unit(name), check=active(name))
    for kind in ("timer", "service"):
        _file(name, kind).unlink(missing_ok=True)


def _leading_unit(name: str) -> str:
    return f"{name}.timer" if _file(name, "timer").exists() else f"{name}.service"


def _file(name: str, kind: str) -> Path:
    return Path.home() / ".config" / "systemd" / "user" / f"{name}.{kind}"


def _quote(word: str) -> str:
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w-]+", word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
