"""One pass at a time for each mailbox.

Each lock is two files that hold the holder's pid. One is in STATE_DIR, where every release looks for it,
and its time is the heartbeat. The other lies outside, so that deleting STATE_DIR lets no second pass in.
"""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem

PASS, WATCH = "pass.lock", "watch.lock"
WAKE = signal.SIGURG  # which does nothing to a process that does not expect it


def _inner(settings: Settings, name: str = PASS) -> Path:
    return settings.state_dir / name


def _outer(settings: Settings, name: str) -> Path:
    parent, usual = settings.state_dir.parent, (places.state_home() / "claude-mail").resolve()
    return (usual.parent if parent == usual else parent) / f".claude-mail-{settings.state_dir.name}.{name}"


@contextmanager
def held(settings: Settings, name: str = PASS, wait: bool = False) -> Iterator[bool]:
    """Yields whether this process got the lock. The kernel lets go of it however the process ends."""
    descriptors = []
    with ExitStack() as stack:

        def add(file: Path) -> None:
            descriptors.append(os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))
            stack.callback(os.close, descriptors[-1])

        try:
            settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(OSError):  # where we cannot write, we cannot delete STATE_DIR either
                add(_outer(settings, name))
            add(_inner(settings, name))
        except OSError as error:
            raise Problem(f"cannot write in STATE_DIR, {settings.state_dir}: {error.strerror}") from None
        ours = all(take(descriptor, fcntl.LOCK_EX, wait) for descriptor in descriptors)
        for descriptor in descriptors if ours else ():
            with suppress(OSError):  # a full disk is for the journal to report
                os.write(descriptor, b"%10d\n" % os.getpid())
        yield ours


def take(descriptor: int, mode: int, wait: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def beat(settings: Settings) -> None:
    with suppress(FileNotFoundError):
        os.utime(_inner(settings))


def last_tick(settings: Settings) -> float | None:
    return _inner(settings).stat().st_mtime if _inner(settings).exists() else None


def running(settings: Settings, name: str = PASS) -> bool:
    return _holder(settings, name) is not None


def watcher(settings: Settings) -> int | None:
    """The pid of a running `watch`."""
    return _holder(settings, WATCH) or None


def wake(settings: Settings) -> None:
    """Have a pass that waits make its next round now."""
    if pid := _holder(settings, PASS):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, WAKE)


def _holder(settings: Settings, name: str) -> int | None:
    """0 for one that has not written its pid."""
    for path in (_inner(settings, name), _outer(settings, name)):
        with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            if not take(file.fileno(), fcntl.LOCK_SH):
                pid = file.read(11).strip()
                return int(pid) if pid.isdigit() else 0
    return None
