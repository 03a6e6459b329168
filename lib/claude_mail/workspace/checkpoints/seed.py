"""Starts the first checkpoint from what the user's repositories have hashed already.

Our copies of their objects join our own repository, so nothing of theirs is needed later. An entry of their
index becomes ours if the file still has that stamp, and the blob is here and has the file's size. Any other
file is read as usual.
"""

import hashlib
import marshal
import os
import re
import shutil
import stat
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.workspace.checkpoints import coverage, loose
from claude_mail.workspace.checkpoints.copies import READING, Copies, Stamp
from claude_mail.workspace.checkpoints.copying import Copying
from claude_mail.workspace.checkpoints.git import Git, GitFailed

_HEADER = struct.Struct(">4sII")  # of an index, and of a pack
_TIMES = struct.Struct(">4I")  # ctime and mtime start an index's entry. Its blob is at 40, its flags at 60
_EXTENDED, _LONGEST = 0x4000, 0xFFF
_MOST_BYTES = 1 << 28  # of an index, and of the loose objects
# These can change a file's bytes and not its size. LFS and line endings do change it.
_CONVERTS = re.compile(rb"filter=(?!lfs\s)|working-tree-encoding|\sident\b")

Row = tuple[bytes, bytes]  # a path, and its entry up to the flags


class Seed:
    def __init__(self, git: Git, copies: Copies, base: str, copying: Copying) -> None:
        self._git, self._copies, self._base, self._copying = git, copies, base, copying
        self._packs = git.folder / "objects" / "pack"
        self._linked: list[Path] = []

    def write(
        self, index: Path, repositories: list[str], folders: dict[str, int], copy_gits: Callable[[], None]
    ) -> dict[str, os.stat_result]:
        """Returns the files that are now in `index`, and adds those above them to `folders`.

        `copy_gits` copies the repositories' own folders. It comes late, when their loose objects are read.
        """
        if not (found := {folder: read for folder in repositories if (read := self._their_index(folder))}):
            return {}
        draft = index.with_suffix(".pack")  # under such a name the store clears away what is left of it
        with self._start_packing(draft, found) as packer, ThreadPoolExecutor() as pool:
            reading = pool.submit(_read_by, packer)
            fresh = [each for read in found.values() for each in self._fresh(*read, folders)]
            blobs = [row[1][40:].hex() for row, _, _ in fresh]
            packing = pool.submit(self._add_pack, draft, packer, blobs)
            self._copying.read_ahead = cache(reading.result)
            copy_gits()
            self._copying.read_ahead = dict
            self._link_packs(found)
            sizes = self._sizes(blobs, packing.result())
        fresh = [each for each, blob in zip(fresh, blobs, strict=True) if sizes.get(blob) == each[2].st_size]
        body = _HEADER.pack(b"DIRC", 2, len(fresh)) + b"".join(
            b"%b%b%b%b" % (head, len(path).to_bytes(2), path, bytes(8 - (62 + len(path)) % 8))
            for path, head in sorted(row for row, _, _ in fresh)
        )
        index.write_bytes(body + hashlib.sha1(body).digest())
        return {path: facts for _, path, facts in fresh}

    def _their_index(self, folder: str) -> tuple[list[Row], int] | None:
        """Its entries, and when it was written."""
        own = f"{folder}.git/"
        try:
            with open(os.open(f"{self._base}{own}index", READING), "rb") as file:
                facts = os.fstat(file.fileno())
                if os.path.islink(self._base + own[:-1]) or not stat.S_ISREG(facts.st_mode):
                    return None
                rows = list(_entries(file.read(min(facts.st_size, _MOST_BYTES)), os.fsencode(folder)))
        except OSError:
            return None
        rules = [self._base + os.fsdecode(path) for path, _ in rows if path.endswith(b".gitattributes")]
        rules += [f"{self._base}{own}info/attributes", os.path.expanduser("~/.config/git/attributes")]
        converts = any(_CONVERTS.search(Path(file).read_bytes()) for file in filter(os.path.isfile, rules))
        return (rows, facts.st_mtime_ns) if rows and not converts else None

    def _fresh(
        self, rows: list[Row], indexed: int, folders: dict[str, int]
    ) -> Iterator[tuple[Row, str, os.stat_result]]:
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

    def _start_packing(self, draft: Path, repositories: Iterable[str]) -> subprocess.Popen[bytes]:
        room = min(_MOST_BYTES, (shutil.disk_usage(self._git.folder).free - coverage.SPARE_BYTES) // 8)
        gits = (f"{self._base}{folder}.git" for folder in repositories)
        command = [sys.executable, "-IS", loose.__file__, str(draft), str(room), *gits]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def _add_pack(self, draft: Path, packer: subprocess.Popen[bytes], blobs: list[str]) -> dict[str, int]:
        """Returns those blobs' sizes, if it is large enough to hold most of them."""
        if packer.wait() == 0 and draft.exists():
            with suppress(GitFailed):
                name = self._git.run("index-pack", str(draft)).decode().strip()
                for end in (".pack", ".idx"):
                    draft.with_suffix(end).rename(self._packs / f"pack-{name}{end}")
                with open(self._packs / f"pack-{name}.pack", "rb") as pack:
                    if _HEADER.unpack(pack.read(_HEADER.size))[2] > len(blobs) // 2:
                        return self._git.sizes(blobs)
        return {}

    def _link_packs(self, repositories: Iterable[str]) -> None:
        for folder in repositories:
            packs = self._copies.listing(self._copying.listed.get(f"{folder}.git/objects/pack/"))
            for name, (_, _, place) in packs.items():
                target = self._packs / name
                if not place or not name.endswith((".pack", ".idx")) or target.exists():
                    continue
                self._linked.append(target)
                if " " in place:
                    atomic.write(target, self._copies.read(place))
                else:
                    os.link(self._copies.folder / place, target)

    def _sizes(self, blobs: list[str], known: dict[str, int]) -> dict[str, int]:
        with suppress(GitFailed):
            sizes = known | self._git.sizes([blob for blob in blobs if blob not in known])
            if len(sizes) > len(set(blobs)) // 2:
                return sizes
        for linked in self._linked:  # damaged, or of little use. Git must not take its objects for kept
            linked.unlink()
        return {}


def _read_by(packer: subprocess.Popen[bytes]) -> dict[Stamp, bytes]:
    assert packer.stdout
    with suppress(EOFError, ValueError):  # it was killed
        return dict(marshal.loads(packer.stdout.read()))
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
