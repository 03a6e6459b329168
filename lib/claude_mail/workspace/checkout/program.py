"""Running git and cp, neither of which may hang for ever."""

import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mail import process
from claude_mail.errors import Problem

TIME_LIMIT = 3600  # seconds for one command


class Stop(NamedTuple):
    """A request's means to end a long command. Watching one costs milliseconds, so short ones go without."""

    halt: threading.Event
    scratch: Path


def run(
    words: Sequence[str | Path], folder: Path, env: Mapping[str, str], feed: bytes, stop: Stop | None
) -> subprocess.CompletedProcess[bytes]:
    argv, limit = list(map(str, words)), TIME_LIMIT
    too_long = Problem(f"{argv[0]} {argv[1]} took over {limit} s")
    try:
        if not stop:
            return subprocess.run(argv, cwd=folder, env=env, input=feed, capture_output=True, timeout=limit)
        done = process.run(argv, cwd=folder, env=env, input=feed, timeout=limit, **stop._asdict())
    except subprocess.TimeoutExpired:
        raise too_long from None
    except OSError as error:
        raise Problem(f"{argv[0]} cannot be started: {error.strerror}: {error.filename}") from None
    if done.stopped:
        raise Problem("it was stopped") if stop.halt.is_set() else too_long
    return subprocess.CompletedProcess(argv, done.code, done.stdout, done.stderr)
