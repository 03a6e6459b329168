"""Finding and ending every process that one request started.

A process belongs to the request if it carries the request's marker in its environment, is in the
child's session, was seen at a census, or descends from one of those. The marker and the census
survive us, so a later pass can end what a killed one left.
"""

import hashlib
import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARKER = "CLAUDE_MAIL_RUN"
_ROLL = "processes"
_GRACE = 1.0  # after SIGTERM, in which claude saves its session
_PATIENCE = 5.0  # a process that is stuck in the kernel must not hold up the pass


def mark(scratch: Path) -> str:
    return hashlib.sha256(os.fsencode(scratch)).hexdigest()[:24]


def enrol(scratch: Path, births: Mapping[int, float]) -> None:
    """With its time of birth, so that a reused pid is never taken for ours."""
    with suppress(OSError), (scratch / _ROLL).open("a") as roll:  # on a full disk, the marker remains
        roll.writelines(f"{pid} {born}\n" for pid, born in births.items())


def census(scratch: Path, pid: int) -> None:
    """Note the child's descendants now: later they may have shed their parent and their environment."""
    import psutil

    known = _roll(scratch)
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
        enrol(scratch, {each.pid: each.create_time() for each in descendants if each.pid not in known})


def has_strays(scratch: Path, pid: int) -> bool:
    """Whether the request has a process that no longer descends from its child, `pid`."""
    import psutil

    members = _members(scratch, pid, set())
    with suppress(psutil.Error):
        child = psutil.Process(pid)
        members -= {child, *child.children(recursive=True)}
    return any(member.is_running() for member in members)


def end_orphans(scratch: Path) -> None:
    """End whatever an earlier, killed pass left running for this request."""
    end(scratch, None)


def end(scratch: Path, session: int | None) -> None:
    if _any_left(scratch, session):
        began = time.monotonic()
        members: set[Process] = set()
        while (found := _members(scratch, session, members)) and time.monotonic() - began < _PATIENCE:
            late = time.monotonic() - began > _GRACE
            for member in found if late else found - members:
                with suppress(OSError):
                    os.kill(member.pid, signal.SIGKILL if late else signal.SIGTERM)
            members = found
            time.sleep(0.01)
    with suppress(OSError):
        (scratch / _ROLL).unlink()


def _roll(scratch: Path) -> dict[int, float]:
    births = {}
    with suppress(OSError):
        for line in (scratch / _ROLL).read_bytes().splitlines():
            with suppress(ValueError):  # we were killed while writing it
                pid, born = line.split()
                births[int(pid)] = float(born)
    return births


def _any_left(scratch: Path, session: int | None) -> bool:
    """Nearly always nothing is, and on Linux that can be seen without loading psutil."""
    if sys.platform != "linux":
        return True
    known, marker = _roll(scratch), mark(scratch).encode()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if pid in known or os.getsid(pid) == session:
                return True
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as environ:
                if marker in environ.read():
                    return True
    return False


def _members(scratch: Path, session: int | None, earlier: "set[Process]") -> "set[Process]":
    import psutil

    known, marker = _roll(scratch), mark(scratch)
    children: dict[int, list[Process]] = {}
    members = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if (
                process in earlier
                or os.getsid(pid) == session
                or abs(process.create_time() - known.get(pid, 0)) < 2
                or _marker_of(process) == marker
            ):
                members.append(process)
    for member in members:  # grows as it is walked
        members += children.pop(member.pid, [])
    return set(members)


def _marker_of(process: "Process") -> str | None:
    try:
        return process.environ().get(MARKER)
    except SystemError:  # on macOS, in place of AccessDenied (psutil #2854)
        return None
