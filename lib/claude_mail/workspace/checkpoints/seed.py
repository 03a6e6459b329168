"""Starts the first checkpoint from what the user's repositories have hashed already.

An entry of their index becomes ours if the file still has that stamp, and its blob has the file's size and
is among our copies of their objects. So nothing of theirs is needed later. Any other file is read as usual.
"""

import hashlib
import json
import os
import re
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.workspace.checkpoints.copies import Copies, Listed
from claude_mail.workspace.checkpoints.git import Git

_HEADER = struct.Struct(">4sII")
_TIMES = struct.Struct(
    ">4I"
)  # ctime and mtime, with which an entry starts. Its blob is at 40, its flags at 60
_EXTENDED, _LONGEST = 0x4000, 0xFFF
# These can change a file's bytes and not its size. LFS and line endings do change it.
_CONVERTS = re.compile(rb"filter=(?!lfs\s)|working-tree-encoding|\sident\b")

Row = tuple[bytes, bytes, bytes]  # a path, its blob, and its entry up to the flags


class Seed:
    def __init__(self, git: Git, copies: Copies, base: str) -> None:
        self._git, self._copies, self._base = git, copies, base
        self._rows: list[Row] = []
        self._loose = pinned(git.folder)
        self.files: dict[str, os.stat_result] = {}

    def add(self, folder: str, listed: dict[str, Listed], folders: dict[str, int]) -> None:
        """The repository at `folder`, whose `.git` is in `listed`. Only files in `folders` are taken."""
        own = f"{folder}.git/"
        stamp, _, place = self._copies.listing(listed.get(own)).get("index", ((), "", ""))
        rows = list(_entries(self._copies.read(place), os.fsencode(folder))) if place else []
        attributes = [self._base + os.fsdecode(row[0]) for row in rows if row[0].endswith(b".gitattributes")]
        attributes += [f"{self._base}{own}info/attributes", os.path.expanduser("~/.config/git/attributes")]
        if not rows or any(
            _CONVERTS.search(Path(f).read_bytes()) for f in filter(os.path.isfile, attributes)
        ):
            return
        sizes = self._sizes(f"{own}objects/", listed, [blob.hex() for _, blob, _ in rows])
        for row in rows:
            path = os.fsdecode(row[0])
            parent = path[: path.rfind("/") + 1]
            if (parent in folders or not parent or self._enter(parent, folders)) and row[1].hex() in sizes:
                try:
                    facts = os.lstat(self._base + path)
                except OSError:
                    continue
                changed, written = facts.st_ctime_ns, facts.st_mtime_ns
                if (
                    _TIMES.unpack_from(row[2]) == (*divmod(changed, 10**9), *divmod(written, 10**9))
                    and changed < stamp[2]  # or it may have changed again in the tick in which git read it
                    and facts.st_size == sizes[row[1].hex()]
                    and not stat.S_ISDIR(facts.st_mode)
                ):
                    self._rows.append(row)
                    self.files[path] = facts

    def write(self, index: Path) -> None:
        atomic.write(self._git.folder / "seeds", json.dumps(self._loose).encode())
        body = _HEADER.pack(b"DIRC", 2, len(self._rows)) + b"".join(
            b"%b%b%b%b" % (head, len(path).to_bytes(2, "big"), path, bytes(8 - (62 + len(path)) % 8))
            for path, _, head in sorted(self._rows)
        )
        index.write_bytes(body + hashlib.sha1(body).digest())

    def _enter(self, folder: str, folders: dict[str, int]) -> bool:
        """Adds it to `folders` if it is a real one, below others that are."""
        parent, name = folder[: folder.rfind("/", 0, -1) + 1], os.path.basename(folder[:-1])
        if name.lower() in ("", ".", "..", ".git") or not (
            not parent or parent in folders or self._enter(parent, folders)
        ):
            return False
        with suppress(OSError):
            if stat.S_ISDIR(mode := os.lstat(self._base + folder[:-1]).st_mode):
                folders[folder] = mode
        return folder in folders

    def _sizes(self, objects: str, listed: dict[str, Listed], blobs: list[str]) -> dict[str, int]:
        """Of those that we now have. Packs join our repository, and loose objects are fetched when needed."""
        sizes, packs = {}, self._copies.listing(listed.get(f"{objects}pack/"))
        for name, (_, _, place) in packs.items():
            target = self._git.folder / "objects" / "pack" / name
            if name.endswith((".pack", ".idx")) and place and not target.exists():
                if " " in place:
                    atomic.write(target, self._copies.read(place))
                else:
                    os.link(self._copies.folder / place, target)
        if len(packs) > 1:
            sizes = self._git.sizes(blobs)
        for start in {blob[:2] for blob in blobs if blob not in sizes}:
            if folder := listed.get(f"{objects}{start}/"):
                self._loose.append((start, folder))
                for name, content in self._copies.small_files(folder):
                    with suppress(zlib.error, ValueError):
                        header = zlib.decompressobj().decompress(content, 32)
                        sizes[start + name] = int(header.removeprefix(b"blob ").partition(b"\0")[0])
        return sizes


def pinned(store: Path) -> list[tuple[str, Listed]]:
    """The copied folders of loose objects that our trees rely on, each with the start of its ids."""
    with suppress(FileNotFoundError):
        return [(start, Listed(*row)) for start, row in json.loads((store / "seeds").read_bytes())]
    return []


def supply(git: Git, copies: Copies, blobs: Iterable[str]) -> None:
    """Before git is asked for the content of these."""
    wanted: dict[str, list[str]] = {}
    for blob in blobs:
        wanted.setdefault(blob[:2], []).append(blob[2:])
    for start, listed in pinned(git.folder):
        for name in wanted.get(start, ()):
            target = git.folder / "objects" / start / name
            if (row := copies.listing(listed).get(name)) and row[2] and not target.exists():
                target.parent.mkdir(exist_ok=True)
                atomic.write(target, copies.read(row[2]))


def _entries(index: bytes, prefix: bytes) -> Iterator[Row]:
    """Those with no flag, of an index in the usual format. Any other yields nothing, which is only slower."""
    if len(index) < 32 or hashlib.sha1(index[:-20]).digest() != index[-20:] != bytes(20):
        return
    _, version, count = _HEADER.unpack_from(index)
    at = _HEADER.size
    for _ in range(count if version in (2, 3) else 0):
        flags = int.from_bytes(index[at + 60 : at + 62], "big")
        start = at + 62 + 2 * bool(flags & _EXTENDED)
        if (end := index.find(b"\0", start)) < 0:
            return
        if 0 < flags < _LONGEST - len(prefix):
            yield prefix + index[start:end], index[at + 40 : at + 60], index[at : at + 60]
        at += (end - at + 8) & ~7
