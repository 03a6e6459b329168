"""Keeping the sandbox's package caches, one for each sender and workspace, within bounds."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 5_000_000_000
UNUSED_DAYS = 30
_DAY = 24 * 3600


def use(cache: str) -> None:
    os.makedirs(cache, 0o700, exist_ok=True)
    os.utime(cache)


def prune(cache: str, *others: str) -> None:
    """At most once a day. Call it with the workspace's lock. Unused folders beside these go too."""
    stamp, now = Path(f"{cache}.measured"), time.time()
    with suppress(OSError):
        if stamp.exists() and 0 <= now - stamp.stat().st_mtime < _DAY:
            return
        stamp.touch()
        for other in [each for folder in (cache, *others) for each in Path(folder).parent.glob("*")]:
            if other.is_dir() and now - other.stat().st_mtime > UNUSED_DAYS * _DAY:
                _unlock_and_measure(str(other))
                shutil.rmtree(other, ignore_errors=True)
                other.with_suffix(stamp.suffix).unlink(missing_ok=True)
        if _unlock_and_measure(cache) > MAX_BYTES:
            shutil.rmtree(cache, ignore_errors=True)  # whole: tools trust a cache to be complete


def _unlock_and_measure(cache: str) -> int:
    """Some tools make their folders read-only, and those could not be emptied."""
    size, folders = 0, [cache]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                size += status.st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    if ~status.st_mode & 0o700:
                        os.chmod(entry.path, 0o700)
    return size
