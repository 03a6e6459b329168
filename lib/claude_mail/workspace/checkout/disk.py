"""Measuring, copying and deleting folders. No link is followed."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.text import one_line
from claude_mail.workspace.checkout import program

RESERVE = 500_000_000  # bytes left for the journal and the owner's own work, or a twentieth of a small disk
_COPY = ("/bin/cp", "-RPpc") if sys.platform == "darwin" else ("cp", "-RPp", "--reflink=auto")
_AT_ONCE = 200  # paths on one command line


def walk(top: Path) -> Iterator[os.DirEntry[str]]:
    """All below it. A folder comes before it is opened."""
    waiting = [str(top)] * (not top.is_symlink())
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def size(top: Path) -> int:
    """Of as much as can be read."""
    total = 0
    with suppress(OSError):
        total = top.lstat().st_blocks * 512
        for entry in walk(top):
            with suppress(FileNotFoundError):
                total += entry.stat(follow_symlinks=False).st_blocks * 512
    return total


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def need(place: Path, size: int = 0) -> None:
    """Raises unless that much fits, with the reserve left over."""
    total, _, free = shutil.disk_usage(place)
    if free < (wanted := size + min(RESERVE, total // 20)):
        raise Problem(
            f"the disk is too full: {megabytes(free)} are free, and at least {megabytes(wanted)} are needed. "
            "Make room (`claude-mail checkouts list` shows sizes), and write again"
        )


def copy(paths: Sequence[Path], folder: Path, stop: program.Stop | None = None) -> None:
    """By reflink where the disk can. Never by hard link, through which a run could write the original."""
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(0, len(paths), _AT_ONCE):
        done = program.run([*_COPY, *paths[at : at + _AT_ONCE], folder], folder, os.environ, b"", stop)
        if done.returncode:
            raise Problem(one_line(done.stderr.decode(errors="replace"), 200))


def delete(top: Path) -> None:
    """Some tools make their folders read-only."""
    with suppress(OSError):
        for entry in walk(top):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
    shutil.rmtree(top, ignore_errors=True)


def is_direct(top: Path, name: str) -> bool:
    """Whether no link lies between the folder and that name below it."""
    parent = (top / name).parent
    return os.path.realpath(parent) == os.path.normpath(top.resolve() / parent.relative_to(top))
