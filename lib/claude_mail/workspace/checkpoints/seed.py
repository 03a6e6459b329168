"""Starts the first checkpoint from what the user's repositories have hashed already.

Our copies of their objects join our own repository, so nothing of theirs is needed later. An entry of their
index becomes ours if the file still has that stamp, and the blob is here and has the file's size. Any other
file is read as usual.
"""

import hashlib
import os
import re
import shutil
import stat
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.workspace.checkpoints import coverage, loose
from claude_mail.workspace.checkpoints.copies import Copies, Listed
from claude_mail.workspace.checkpoints.git import TIME_LIMIT, Git, GitFailed

_HEADER = struct.Struct(">4sII")  # of an index
_TIMES = struct.Struct(">4I")  # ctime and mtime start an index's entry. Its blob is at 40, its flags at 60
_EXTENDED, _LONGEST = 0x4000, 0xFFF
_MOST_PACKED = 1 << 28  # bytes, inflated
# These can change a file's bytes and not its size. LFS and line endings do change it.
_CONVERTS = re.compile(rb"filter=(?!lfs\s)|working-tree-encoding|\sident\b")

Row = tuple[bytes, bytes]  # a path, and its entry up to the flags


class Seed:
    def __init__(self, git: Git, copies: Copies, base: str, listed: dict[str, Listed]) -> None:
        """`listed` has the repositories' own folders."""
        self._git, self._copies, self._base, self._listed = git, copies, base, listed
        self._packs = git.folder / "objects" / "pack"
        self._linked: list[Path] = []

    def write(
        self, index: Path, repositories: list[str], folders: dict[str, int], copy_gits: Callable[[], None]
    ) -> dict[str, os.stat_result]:
        """Returns the files that are now in `index`, and adds those above them to `folders`.

        `copy_gits` fills `listed`. The loose objects are packed meanwhile.
        """
        with ThreadPoolExecutor() as pool:
            packing = pool.submit(self._pack_loose, index, repositories)
            copy_gits()
            found = {folder: rows for folder in repositories if (rows := self._rows(folder))}
            if not found:
                return {}
            self._link_packs(found)
            asked = pool.submit(
                self._sizes, packing, [row[1][40:] for rows in found.values() for row in rows]
            )
            fresh = [each for item in found.items() for each in self._fresh(*item, folders)]
            sizes = asked.result()
        fresh = [each for each in fresh if sizes.get(each[0][1][40:].hex()) == each[2].st_size]
        body = _HEADER.pack(b"DIRC", 2, len(fresh)) + b"".join(
            b"%b%b%b%b" % (head, len(path).to_bytes(2), path, bytes(8 - (62 + len(path)) % 8))
            for path, head in sorted(row for row, _, _ in fresh)
        )
        index.write_bytes(body + hashlib.sha1(body).digest())
        return {path: facts for _, path, facts in fresh}

    def _rows(self, folder: str) -> list[Row]:
        own = f"{folder}.git/"
        _, _, place = self._copies.listing(self._listed.get(own)).get("index", ((), "", ""))
        rows = list(_entries(self._copies.read(place), os.fsencode(folder))) if place else []
        rules = [self._base + os.fsdecode(path) for path, _ in rows if path.endswith(b".gitattributes")]
        rules += [f"{self._base}{own}info/attributes", os.path.expanduser("~/.config/git/attributes")]
        converts = any(_CONVERTS.search(Path(file).read_bytes()) for file in filter(os.path.isfile, rules))
        return [] if converts else rows

    def _fresh(
        self, folder: str, rows: list[Row], folders: dict[str, int]
    ) -> Iterator[tuple[Row, str, os.stat_result]]:
        indexed = self._copies.listing(self._listed[f"{folder}.git/"])["index"][0][2]
        for row in rows:
            path = os.fsdecode(row[0])
            parent = path[: path.rfind("/") + 1]
            if parent and parent not in folders and not self._enter(parent, folders):
                continue
            try:
                facts = os.lstat(self._base + path)
            except OSError:
                continue
            changed = facts.st_ctime_ns
            times = divmod(changed, 10**9) + divmod(facts.st_mtime_ns, 10**9)
            # In the tick in which git read it, it may have changed again.
            if _TIMES.unpack_from(row[1]) == times and changed < indexed and not stat.S_ISDIR(facts.st_mode):
                yield row, path, facts

    def _enter(self, folder: str, folders: dict[str, int]) -> bool:
        """Adds it to `folders` if it is a real one, below others that are."""
        parent, name = folder[: folder.rfind("/", 0, -1) + 1], os.path.basename(folder[:-1])
        is_reached = not parent or parent in folders or self._enter(parent, folders)
        if is_reached and name.lower() not in ("", ".", "..", ".git"):
            with suppress(OSError):
                if stat.S_ISDIR(mode := os.lstat(self._base + folder[:-1]).st_mode):
                    folders[folder] = mode
        return folder in folders

    def _pack_loose(self, index: Path, repositories: list[str]) -> dict[Path, str]:
        """Drafts of a pack and its index, with their names to be. The store clears away any left unused."""
        gits = [f"{self._base}{folder}.git" for folder in repositories]
        pack = index.with_suffix(".pack")
        room = min(_MOST_PACKED, (shutil.disk_usage(self._git.folder).free - coverage.SPARE_BYTES) // 8)
        with suppress(OSError, subprocess.SubprocessError, GitFailed):
            if any(map(os.path.isdir, gits)):
                command = [sys.executable, "-IS", loose.__file__, str(pack), str(room), *gits]
                subprocess.run(command, capture_output=True, check=True, timeout=TIME_LIMIT)
            if pack.exists():
                name = self._git.run("index-pack", str(pack)).decode().strip()
                return {index.with_suffix(end): f"pack-{name}{end}" for end in (".pack", ".idx")}
        return {}

    def _link_packs(self, repositories: Iterable[str]) -> None:
        for folder in repositories:
            packs = self._copies.listing(self._listed.get(f"{folder}.git/objects/pack/"))
            for name, (_, _, place) in packs.items():
                target = self._packs / name
                if not place or not name.endswith((".pack", ".idx")) or target.exists():
                    continue
                self._linked.append(target)
                if " " in place:
                    atomic.write(target, self._copies.read(place))
                else:
                    os.link(self._copies.folder / place, target)

    def _sizes(self, packing: Future[dict[Path, str]], blobs: list[bytes]) -> dict[str, int]:
        for draft, name in packing.result().items():
            draft.rename(self._packs / name)
        with suppress(GitFailed):
            if len(sizes := self._git.sizes([*map(bytes.hex, blobs)])) > len(set(blobs)) // 2:
                return sizes
        for linked in self._linked:  # damaged, or of little use. Git must not take its objects for kept
            linked.unlink()
        return {}


def _entries(index: bytes, prefix: bytes) -> Iterator[Row]:
    """Those with no flag, of an index in the usual format. Any other yields nothing, which is only slower."""
    if len(index) < 32 or hashlib.sha1(index[:-20]).digest() != index[-20:] != bytes(20):
        return
    _, version, count = _HEADER.unpack_from(index)
    at, longest = _HEADER.size, _LONGEST - len(prefix)
    for _ in range(count if version in (2, 3) else 0):
        flags = int.from_bytes(index[at + 60 : at + 62])
        start = at + (64 if flags & _EXTENDED else 62)
        if (end := index.find(b"\0", start)) < 0:
            return
        if 0 < flags < longest:
            yield prefix + index[start:end], index[at : at + 60]
        at += (end - at + 8) & ~7
