"""Plain copies of what a git tree cannot hold, or only slowly: `.git` folders, ignored data, large files.

A large file is cloned, or copied where the disk cannot clone, to a file named for its content. Small ones
are appended to one bundle for each checkpoint, and so are the listings that say what a folder held. Nothing
here shares an inode with the workspace, so nothing done there can reach a copy.
"""

import ctypes
import errno
import fcntl
import filecmp
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from claude_mail.workspace.checkpoints.git import NoCheckpoint

SMALL_BYTES = 65536
NOT_KEPT = "?"  # starts the blob of a file that was seen, but had no room or could not be read
LITERAL = "="  # starts a blob that is its own content
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_FICLONE = 0x40049409

Stamp = tuple[int, ...]  # mode, size, mtime, ctime, inode
Listing = dict[str, tuple[Stamp, str, str]]  # by name: stamp, blob, place. The folder's own name is empty


class BadListing(NoCheckpoint):
    """A listing cannot be read."""


class ListedFolder(NamedTuple):
    """What a snapshot notes of one folder."""

    digest: str  # of the stamps. Empty if a file was so new that it could change again under the same stamp
    place: str  # of the listing
    kept: int  # bytes
    missing: int


def stamp_of(facts: os.stat_result) -> Stamp:
    return facts.st_mode, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_ino


def not_kept(stamp: Stamp) -> str:
    return NOT_KEPT + "-".join(map(str, stamp))


def blob_of(content: bytes) -> str:
    """As git would name it, so that a file stays the same when it moves between a tree and the copies."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


class Copies:
    """A place is the name of a file in `folder`, followed by an offset and a size if that is a bundle."""

    def __init__(self, store: Path) -> None:
        self.folder = store / "copies"
        self.places: dict[str, str] = {}  # of each blob in the listings that were read so far
        self._listings: dict[str, Listing] = {}
        self._bundle: BinaryIO | None = None
        self._name, self._size = "", 0

    def listing(self, listed: ListedFolder | None) -> Listing:
        if not listed:
            return {}
        if listed.place not in self._listings:
            try:
                rows = json.loads(self.read(listed.place))
            except (OSError, ValueError):
                raise BadListing("the copies of that checkpoint are damaged or no longer kept") from None
            self._listings[listed.place] = {name: (tuple(s), b, p) for name, (s, b, p) in rows.items()}
            self.places.update((blob, place) for _, blob, place in rows.values() if place)
        return self._listings[listed.place]

    def add_listing(self, listing: Listing) -> str:
        place = self.add(json.dumps(listing).encode())
        self._listings[place] = listing
        self.places.update((blob, place) for _, blob, place in listing.values() if place)
        return place

    def content(self, blob: str) -> bytes:
        return os.fsencode(blob[1:]) if blob.startswith(LITERAL) else self.read(self.places[blob])

    def read(self, place: str) -> bytes:
        name, *part = place.split()
        if self._bundle:
            self._bundle.flush()
        with open(self.folder / name, "rb") as file:
            if not part:
                return file.read()
            file.seek(int(part[0]))
            if len(content := file.read(int(part[1]))) < int(part[1]):
                raise OSError(errno.EIO, "the checkpoint's copy is damaged")
            return content

    def chunks(self, place: str) -> Iterator[bytes]:
        if " " in place:
            yield self.read(place)
            return
        with open(self.folder / place, "rb") as file:
            yield from iter(lambda: file.read(SMALL_BYTES), b"")

    def add(self, content: bytes) -> str:
        if not self._bundle:
            self.folder.mkdir(0o700, exist_ok=True)
            self._name, self._size = os.urandom(6).hex(), 0
            self._bundle = open(self.folder / self._name, "xb", buffering=1 << 20)  # noqa: SIM115
        self._size += self._bundle.write(content)
        return f"{self._name} {self._size - len(content)} {len(content)}"

    def add_large(self, source: int) -> str:
        """Returns its blob, which is its place too. Its two ends name it, unless another file has them."""
        self.folder.mkdir(0o700, exist_ok=True)
        draft = self.folder / "draft"
        draft.unlink(missing_ok=True)
        try:
            clone(source, str(draft))
            with open(draft, "rb") as file:
                size, head = os.fstat(file.fileno()).st_size, file.read(4096)
                file.seek(max(0, size - 4096))
                name = hashlib.sha1(b"%d %b%b" % (size, head, file.read())).hexdigest()
                filecmp.clear_cache()
                if (self.folder / name).exists() and not filecmp.cmp(draft, self.folder / name, False):
                    file.seek(0)
                    name = hashlib.file_digest(file, "sha1").hexdigest()
            if not (self.folder / name).exists():
                draft.rename(self.folder / name)
            return name
        finally:
            draft.unlink(missing_ok=True)

    def close(self) -> None:
        """Before a snapshot that refers to the bundle is saved."""
        bundle, self._bundle = self._bundle, None
        if bundle:
            bundle.close()

    def sweep(self, wanted: Iterable[ListedFolder]) -> None:
        """Delete each file that none of these listings needs."""
        needed: set[str] = set()
        for listed in {listed.place: listed for listed in wanted}.values():
            with suppress(NoCheckpoint):
                places = [listed.place, *(place for _, _, place in self.listing(listed).values())]
                needed.update(place.partition(" ")[0] for place in places)
            self._listings.clear()
        for file in self.folder.glob("*"):
            if file.name not in needed:
                file.unlink()


def clone(source: int, name: str, folder: int | None = None) -> None:
    """Make a new file with that content. On APFS, Btrfs and XFS the two share their blocks."""
    if sys.platform == "darwin":
        here = -2 if folder is None else folder  # AT_FDCWD
        if ctypes.CDLL(None).fclonefileat(source, here, os.fsencode(name), 0) == 0:
            return
    made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(made, "wb") as target, open(source, "rb", closefd=False) as file:
        try:
            fcntl.ioctl(target, _FICLONE, source)
        except OSError:
            shutil.copyfileobj(file, target, 1 << 20)
