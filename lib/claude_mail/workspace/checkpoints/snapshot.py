"""One checkpoint: a git tree, and beside it all that a tree cannot say.

Paths are relative to the workspace, and a folder's ends in a slash. Only a repository that the workspace
belongs to can lie outside it, behind `../`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import atomic
from claude_mail.workspace.checkpoints.copies import ListedFolder
from claude_mail.workspace.checkpoints.git import NoCheckpoint

UNWATCHED = ""  # in `left_out`: build output, or ours. Nothing is said when it changes
BULKY = "bulky"  # in `left_out` and `copied`: a folder, or one of a crowd of ignored files
HIDDEN = ".*"  # ends a path in `private`: every hidden name in that folder


class Snapshot(NamedTuple):
    """Stored as a list, so a new field goes last and has a default."""

    time: float
    tree: str
    files: int
    usual_mode: int  # of a file that is not executable
    modes: dict[str, int]  # of each file that differs from `mode_of`: git keeps one bit only
    folders: dict[str, int]  # with their modes, parents first
    ignored: list[str]  # files that are kept but never shown
    left_out: dict[str, str]  # what exists and is not looked into: UNWATCHED, BULKY, a stamp or an outline
    repositories: dict[str, list[str]]  # a `repositories.Marks` for each
    recent: dict[str, str]  # stamps of files so new that git's whole seconds could hide another change
    private: list[str]
    version: int = 0  # the first had no copies
    scanned: float = 0.0  # later than `time` if a later look found nothing changed
    copied: Mapping[str, str] = {}  # what is in the copies and not in the tree: BULKY or a stamp
    copies: Mapping[str, ListedFolder] = {}
    gits: Sequence[str] = ()  # the folders among the copies that are a repository's own
    unkept: Sequence[str] = ()  # what cannot be rebuilt, and has no copy all the same

    def covers(self, path: str) -> bool:
        """If not, a path that is missing here may have existed all the same."""
        if not self.version and (path.startswith("../") or ".git" in path.split("/")):
            return False
        return path not in self.left_out and not any(folder in self.left_out for folder in parents(path))

    def is_private(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        return path in self.private or (name[0] == "." and folder + slash + HIDDEN in self.private)

    def save(self, file: Path) -> None:
        atomic.write(file, json.dumps(self).encode())


class Entry(NamedTuple):
    mode: int  # with the kind of file, as in `st_mode`
    blob: str = ""


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None

    @property
    def verb(self) -> str:
        return "added" if not self.old else "changed" if self.new else "deleted"


def load(file: Path) -> Snapshot:
    try:
        found = Snapshot(*json.loads(file.read_bytes()))
        return found._replace(copies={folder: ListedFolder(*row) for folder, row in found.copies.items()})
    except (FileNotFoundError, ValueError, TypeError):
        raise NoCheckpoint("the checkpoints of that run are no longer kept") from None


def parents(path: str) -> Iterator[str]:
    """Nearest first, without the workspace itself."""
    end = len(path) - 1
    while (end := path.rfind("/", 0, end)) > 0:
        yield path[: end + 1]


def mode_of(usual: int, executable: int) -> int:
    return usual | (usual & 0o444) >> 2 if executable else usual
