"""When a killed run was last alive, so that the owner's typing before its recovery is not taken for its work.

A thread keeps a file's time current. If only the pass is killed, a shell that has waited for that takes over,
for as long as any process of the request lives.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from claude_mail.process import descendants

_BEAT = 0.05  # seconds
_SLACK = 0.25


class Heartbeat:
    def __init__(self, scratch: Path) -> None:
        scratch.mkdir(0o700, parents=True, exist_ok=True)
        (scratch / "alive").touch()
        self._stopped = threading.Event()
        self._heir = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", sys.executable, "-Pm", __name__, scratch],
            env={"PYTHONPATH": str(Path(__file__).parents[2])},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=self._beat, args=(scratch,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._heir.communicate(b"\n")

    def _beat(self, scratch: Path) -> None:
        while not self._stopped.wait(_BEAT):
            with suppress(OSError):
                os.utime(scratch / "alive")


def last(scratch: Path) -> float:
    """After this moment nothing of the request was alive. 0 if something still is, or if that is unknown."""
    with suppress(OSError):
        if not _has_processes(scratch):
            return (scratch / "alive").stat().st_mtime + _SLACK
    return 0.0


def _has_processes(scratch: Path) -> bool:
    return descendants.has_strays(scratch, os.getpid())


def _outlive(scratch: Path) -> None:
    """A process that ends before we are up goes unseen, so our start counts as a beat."""
    os.utime(scratch / "alive")
    while _has_processes(scratch):
        time.sleep(_SLACK / 2)
        os.utime(scratch / "alive")


if __name__ == "__main__":
    _outlive(Path(sys.argv[1]))
