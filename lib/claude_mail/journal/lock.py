"""One pass at a time for each mailbox. The lock file's time is the heartbeat."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem

PASS, WATCH = "pass.lock", "watch.lock"


def _file(settings: Settings, name: str = PASS) -> Path:
    return settings.state_dir / name


@contextmanager
def held(settings: Settings, name: str = PASS, wait: bool = False) -> Iterator[bool]:
    """Yields whether this process got the lock. The kernel lets go of it however the process ends."""
    try:
        settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(_file(settings, name), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise Problem(f"cannot write in STATE_DIR, {settings.state_dir}: {error.strerror}") from None
    try:
        ours = take(descriptor, fcntl.LOCK_EX, wait)
        if ours and name == WATCH:
            os.write(descriptor, b"%10d\n" % os.getpid())
        yield ours
    finally:
        os.close(descriptor)


def take(descriptor: int, mode: int, wait: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def beat(settings: Settings) -> None:
    with suppress(FileNotFoundError):
        os.utime(_file(settings))


def last_tick(settings: Settings) -> float | None:
    return _file(settings).stat().st_mtime if _file(settings).exists() else None


def running(settings: Settings, name: str = PASS) -> bool:
    if not _file(settings, name).exists():
        return False
    with _file(settings, name).open() as file:
        return not take(file.fileno(), fcntl.LOCK_SH)


def watcher(settings: Settings) -> int | None:
    """The pid of a running `watch`."""
    pid = _file(settings, WATCH).read_text().strip() if running(settings, WATCH) else ""
    return int(pid) if pid else None
