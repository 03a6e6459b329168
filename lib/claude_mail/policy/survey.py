"""A workspace's repositories, links and files of secrets, at the cost of one `stat` for each folder.

What was found is kept, and a folder is listed again only once its ctime has moved, which no run can prevent.
"""

import hashlib
import marshal
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from claude_mail.config import atomic, places
from claude_mail.config.settings import Settings
from claude_mail.policy import tree

# Its stamp, its folders, its notable names, and its links with what each says.
Folder = tuple[tuple[int, ...], list[str], list[str], dict[str, str]]

_NOTABLE = r"(?im)^(?:\.git|head|commondir|objects|refs|\.npmrc|.*\.(?:env.*|vars))$"
_SETTLED = 2_000_000_000  # nanoseconds, after which a second change cannot get the same stamp
_KEEP_SECONDS = 30 * 86400
_MOST_FOLDERS = 100_000  # of the owner's own, the nearest first


def own_files(settings: Settings, workspace: str) -> list[tuple[str, list[str]]]:
    """Each folder with notable names, but for those that a tool fills or that no run reads."""
    private = set(map(str, (*settings.private_paths, *places.hidden_paths())))
    survey = Survey(settings, f"own files of {workspace}")
    folders = survey.walk(workspace, lambda folder: folder in private or tree.is_tools(folder))
    found = [(path, names) for path, names, _ in islice(folders, _MOST_FOLDERS) if names]
    survey.save()
    return found


class Survey:
    def __init__(self, settings: Settings, purpose: str) -> None:
        name = hashlib.sha256(os.fsencode(purpose + _NOTABLE)).hexdigest()[:16]
        self._file = settings.layout.guards / f"survey-{name}"
        self._known: dict[str, Folder] = {}
        self._seen: dict[str, Folder] = {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            self._known = marshal.loads(self._file.read_bytes())

    def walk(
        self, top: str, skip: Callable[[str], bool], unlock: bool = False
    ) -> Iterator[tuple[str, list[str], dict[str, str]]]:
        """Each folder with its notable names and its links, the nearest first. No link is followed.

        `unlock` makes readable a folder that can be entered but not listed, in which anything could hide.
        """
        waiting, settled = [top], time.time_ns() - _SETTLED
        for path in waiting:  # grows as it is walked
            try:
                facts = os.stat(path)
                stamp = facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns
                if not (folder := self._known.get(path)) or folder[0] != stamp:
                    if unlock and not os.access(path, os.R_OK) and os.access(path, os.X_OK):
                        os.chmod(path, facts.st_mode | stat.S_IRUSR)
                    folder = _list(path, stamp)
            except OSError:
                continue
            if facts.st_ctime_ns < settled:
                self._seen[path] = folder
            yield path, folder[2], folder[3]
            for name in folder[1]:
                if not skip(below := f"{path}/{name}"):
                    waiting.append(below)

    def save(self) -> None:
        if self._seen != self._known:
            with suppress(OSError):  # it only saves time
                self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
                atomic.write(self._file, marshal.dumps(self._seen))
                for other in self._file.parent.glob("survey-*"):
                    if other.stat().st_mtime < time.time() - _KEEP_SECONDS:
                        other.unlink()


def _list(path: str, stamp: tuple[int, ...]) -> Folder:
    with os.scandir(path) as listing:
        entries = list(listing)
    others = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
    folders, links = [entry.name for entry in others if entry.is_dir(follow_symlinks=False)], {}
    for entry in others:
        with suppress(OSError):
            if entry.is_symlink():
                links[entry.name] = os.readlink(entry.path)
    names = "\n".join([entry.name for entry in entries if "\n" not in entry.name])
    return stamp, folders, re.findall(_NOTABLE, names), links
