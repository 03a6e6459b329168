"""Brings the copies up to date for one checkpoint. Each file is looked at, and read only if it changed.

A root is a file, or a folder with all that is in it. It is kept whole or not at all, smallest first, and what
was kept once stays kept. No link is followed.
"""

import hashlib
import marshal
import os
import re
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from claude_mail.workspace.checkpoints import coverage
from claude_mail.workspace.checkpoints.copies import (
    NOT_KEPT,
    READING,
    SMALL_BYTES,
    Copies,
    ListedFolder,
    Listing,
    Stamp,
    blob_of,
    not_kept,
    stamp_of,
)
from claude_mail.workspace.checkpoints.snapshot import BULKY, UNWATCHED, Snapshot

_TICK = 50_000_000  # nanoseconds within which two changes can get one stamp
_COARSE_TICK = 2_000_000_000  # on a disk that counts whole seconds
_HEAVY = re.compile(r".*\.git/(.*/)?(objects/pack|lfs)/")  # roots apart, so that commits work without them

Stamps = dict[str, Stamp]


class Copying:
    def __init__(self, copies: Copies, base: str, last: Snapshot) -> None:
        self._copies, self._base, self._last = copies, base, last
        self._guarded = {path[: path.rfind("/") + 1] for path in last.private}
        self._started = time.time_ns()
        self._files = 0
        self.read_ahead: Callable[[], Mapping[Stamp, bytes]] = dict  # contents that were read since the start
        self.listed: dict[str, ListedFolder] = {}
        self.gits: set[str] = set()
        self.left_out: dict[str, str] = {}
        self.unkept: set[str] = set()  # seen, but with no copy of all that is in them

    def keep(self, roots: Iterable[str], are_gits: bool = False) -> None:
        found: dict[str, dict[str, Stamps]] = defaultdict(dict)  # by root, then by folder
        for root in sorted(roots, key=lambda root: (root not in self._last.copies, root)):
            if not root.endswith("/"):
                folder = root[: root.rfind("/") + 1]
                with suppress(OSError):
                    stamp = stamp_of(os.lstat(self._base + root))
                    found[folder].setdefault(folder, {})[root[len(folder) :]] = stamp
            elif root not in self.listed:
                for folder, stamps in self._walk(root, are_gits).items():
                    heavy = _HEAVY.match(folder)
                    found[heavy[0] if heavy else root][folder] = stamps

        needs: dict[str, int] = dict.fromkeys(found, 0)
        used = sum(listed.kept for listed in self.listed.values())
        digests = {}
        for root, folders in found.items():
            for folder, stamps in folders.items():
                digests[folder] = hashlib.sha1(marshal.dumps(stamps, 2)).hexdigest()[:20]
                kept, missing = self._weigh(folder, stamps, digests[folder])
                used, needs[root] = used + kept, needs[root] + missing
        free = shutil.disk_usage(self._copies.folder.parent).free
        room = min(coverage.MAX_COPIED_BYTES - used, (free - coverage.SPARE_BYTES) // 2)
        for root in sorted(found, key=needs.__getitem__):
            fits = needs[root] <= max(room, 0)
            room -= needs[root] * fits
            for folder, stamps in found[root].items():
                old = self._last.copies.get(folder)
                if not old or old.digest != digests[folder] or (old.missing and fits):
                    old = self._list(folder, stamps, digests[folder], fits)
                self.listed[folder] = old
                if old.missing and not fits and "" in stamps:
                    self.unkept.add(root)
                elif old.missing:
                    rows = self._copies.listing(old).items()
                    self.unkept.update(folder + name for name, row in rows if row[1].startswith(NOT_KEPT))

    def _walk(self, root: str, is_git: bool) -> dict[str, Stamps]:
        """Nothing if it holds too many files, which is not tried again while its outline is the same."""
        verdict = self._last.left_out.get(root)
        if verdict and self._last.version and verdict == coverage.outline(self._base + root):
            self.left_out[root] = BULKY
            return {}
        found, waiting, files = {}, [root], self._files
        gits = {root} if is_git else set()
        while waiting:
            folder = waiting.pop()
            try:
                stamps, folders = self._read_folder(folder)
            except PermissionError:
                self.left_out[folder] = BULKY
                continue
            except OSError:  # it has gone, or is a link now
                continue
            found[folder] = stamps
            if (files := files + len(stamps)) > coverage.MAX_COPIED_FILES and root not in self._last.copies:
                self.left_out[root] = BULKY
                return {}
            in_git = is_git or "/.git/" in folder
            is_inner = "HEAD" in stamps and ("config" in stamps or "commondir" in stamps)  # as of a submodule
            if folder.endswith("/.git/") or (in_git and is_inner and "/refs/" not in folder):
                gits.add(folder)
            for inner in folders:
                if (
                    not in_git
                    and inner not in self._last.copies
                    and coverage.is_generated(self._base + inner)
                ):
                    self.left_out[inner] = UNWATCHED
                else:
                    waiting.append(inner)
        self._files = files
        self.gits |= gits & found.keys()
        return found

    def _read_folder(self, folder: str) -> tuple[Stamps, list[str]]:
        opened = self._open(folder)
        try:
            stamps: Stamps = {"": (os.fstat(opened).st_mode, 0, 0, 0, 0)}
            folders, guarded = [], folder in self._guarded
            with os.scandir(opened) as entries:
                for entry in entries:
                    if guarded and self._last.is_private(folder + entry.name):
                        self.left_out[folder + entry.name + "/" * entry.is_dir()] = UNWATCHED
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                        try:
                            stamps[entry.name] = stamp_of(entry.stat(follow_symlinks=False))
                        except FileNotFoundError:
                            continue
            return stamps, folders
        finally:
            os.close(opened)

    def _open(self, folder: str) -> int:
        return os.open((self._base + folder).rstrip("/") or "/", READING | os.O_DIRECTORY)

    def _weigh(self, folder: str, stamps: Stamps, digest: str) -> tuple[int, int]:
        """The bytes that have a copy, and those that need one."""
        old = self._last.copies.get(folder)
        if old and old.digest == digest:
            return old.kept, old.missing
        rows = self._copies.listing(old)
        kept = sum(
            stamp[1] for name, (stamp, _, place) in rows.items() if place and stamps.get(name) == stamp
        )
        return kept, sum(stamp[1] for stamp in stamps.values()) - kept

    def _list(self, folder: str, stamps: Stamps, digest: str, fits: bool) -> ListedFolder:
        old = self._last.copies.get(folder)
        rows, listing = self._copies.listing(old), Listing()
        kept = missing = 0
        opened = self._open(folder)
        try:
            for name, stamp in stamps.items():
                row = rows.get(name)
                blob, place = row[1:] if row and row[0] == stamp else ("", "")
                if name and fits and (not place or (old and not old.digest and self._was_new(stamp))):
                    try:
                        blob, place = self._copy(opened, name, stamp)
                    except FileNotFoundError:
                        continue
                    except PermissionError:
                        pass
                if place:
                    kept += stamp[1]
                    digest = "" if _is_new(stamp, self._started) else digest
                elif name:
                    blob, missing = not_kept(stamp), missing + max(1, stamp[1])
                listing[name] = (stamp, blob, place)
        finally:
            os.close(opened)
        place = old.place if old and listing == rows else self._copies.add_listing(listing)
        return ListedFolder(digest, place, kept, missing)

    def _was_new(self, stamp: Stamp) -> bool:
        return _is_new(stamp, int(self._last.scanned * 1e9))

    def _copy(self, folder: int, name: str, stamp: Stamp) -> tuple[str, str]:
        if stat.S_ISLNK(stamp[0]):
            content = os.fsencode(os.readlink(name, dir_fd=folder))
        elif not (content := self.read_ahead().get(stamp, b"")):
            file = os.open(name, READING, dir_fd=folder)
            try:
                if stamp[1] > SMALL_BYTES:
                    blob = self._copies.add_large(file)
                    return blob, blob
                content = os.read(file, stamp[1])
            finally:
                os.close(file)
        blob = blob_of(content)
        return blob, self._copies.places.get(blob) or self._copies.add(content)


def _is_new(stamp: Stamp, now: int) -> bool:
    return stamp[3] > now - (_TICK if stamp[3] % 1_000_000_000 else _COARSE_TICK)
