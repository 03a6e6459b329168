"""Looking through folders that a run may have written: no link is followed, and no pipe is waited for."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

_TOOLS = frozenset((".git", ".tox", ".venv", "__pycache__", "node_modules", "site-packages"))


def walk(
    top: str, skip: Callable[[str], bool], levels: int = -1
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Each folder with its entries, the nearest first. `skip` is asked of those below `top`."""
    waiting = deque([(top, levels)])
    while waiting:
        folder, left = waiting.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            continue
        yield folder, entries
        if left != 1:
            below = (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
            waiting.extend((path, left - 1) for path in below if not skip(path))


def is_tools(folder: str) -> bool:
    """Whether a tool fills it, and not its owner."""
    return folder.rpartition("/")[2] in _TOOLS


def read(path: str, limit: int) -> bytes:
    """The start of a regular file, and nothing for anything else."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file.read(limit)
    return b""
