"""One checkpoint: a git tree, and beside it all that a tree cannot say. Also what differs between two.

Paths are relative to the workspace, and a folder's ends in a slash.
"""

import json
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import atomic
from claude_mail.workspace.checkpoints.git import Git, NoCheckpoint, split

UNWATCHED = ""  # in `left_out`: build output, or ours. Nothing is said when it changes
BULKY = "bulky"  # in `left_out`: one of a crowd of ignored files, which is named only if it goes
HIDDEN = ".*"  # ends a path in `private`: every hidden name in that folder


class Snapshot(NamedTuple):
    time: float
    tree: str
    files: int
    usual_mode: int  # of a file that is not executable
    modes: dict[str, int]  # of each file that differs from `mode_of`: git keeps one bit only
    folders: dict[str, int]  # with their modes, parents first
    ignored: list[str]  # files that are kept but never shown
    left_out: dict[str, str]  # what exists and is not kept: UNWATCHED, BULKY, a stamp or an outline
    repositories: dict[str, list[str]]  # a `repositories.Marks` for each
    recent: dict[str, str]  # stamps of files so new that git's whole seconds could hide another change
    private: list[str]

    def covers(self, path: str) -> bool:
        """If not, a path that is missing from the tree may have existed all the same."""
        return path not in self.left_out and not any(folder in self.left_out for folder in parents(path))

    def save(self, file: Path) -> None:
        atomic.write(file, json.dumps(self).encode())


class Entry(NamedTuple):
    mode: int  # with the kind of file, as in `st_mode`
    blob: str = ""


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


def load(file: Path) -> Snapshot:
    try:
        return Snapshot(*json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise NoCheckpoint("the checkpoints of that run are no longer kept") from None


def parents(path: str) -> Iterator[str]:
    """Nearest first, without the workspace itself."""
    end = len(path) - 1
    while (end := path.rfind("/", 0, end)) > 0:
        yield path[: end + 1]


def mode_of(usual: int, executable: int) -> int:
    return usual | (usual & 0o444) >> 2 if executable else usual


def compare(git: Git, old: Snapshot, new: Snapshot) -> dict[str, Change]:
    """Every difference in what the two hold, whether or not both cover the path."""

    def entry(side: Snapshot, path: str, git_mode: str, blob: str) -> Entry | None:
        mode = int(git_mode, 8)
        if stat.S_ISREG(mode):
            return Entry(stat.S_IFREG | side.modes.get(path, mode_of(side.usual_mode, mode & 0o100)), blob)
        return Entry(mode, blob) if mode else None

    found = {}
    fields = split(git.run("diff-tree", "-r", "-z", old.tree, new.tree))
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = facts[1:].split()
        found[path] = Change(path, entry(old, path, old_mode, old_blob), entry(new, path, new_mode, new_blob))

    if chmodded := {path for path, _ in old.modes.items() ^ new.modes.items()} - found.keys():
        for row in split(git.run("ls-tree", "-r", "-z", new.tree)):
            facts, _, path = row.partition("\t")
            if path in chmodded:
                mode, _, blob = facts.split()
                found[path] = Change(path, entry(old, path, mode, blob), entry(new, path, mode, blob))

    for path, _ in old.folders.items() ^ new.folders.items():
        was, now = (Entry(side.folders[path]) if path in side.folders else None for side in (old, new))
        found[path] = Change(path, was, now)
    return found
