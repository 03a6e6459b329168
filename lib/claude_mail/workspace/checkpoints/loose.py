"""Writes repositories' loose objects into one pack: `loose.py PACK MOST_BYTES GIT_FOLDER…`.

Git takes several times as long, and so does a file of ours for each. This is a program of its own, with
nothing but the standard library, so that it works on another core while the first checkpoint makes its
copies. Nothing that it reads is trusted: git names each object of a pack by hashing it. No link is followed.
"""

import hashlib
import os
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_KINDS = {b"tree": 2, b"blob": 3}
_MOST_FILE, _MOST_INFLATED = 1 << 16, 1 << 18  # bytes


def write_pack(file: str, room: int, gits: list[str]) -> None:
    """No file is made if there is nothing to put into it."""
    entries: dict[bytes, None] = {}
    for content in (content for git in gits for content in _objects(git)):
        if entry := _packed(content):
            if (room := room - len(entry)) < 0:
                break
            entries[entry] = None
    if entries:
        body = b"".join([struct.pack(">4sII", b"PACK", 2, len(entries)), *entries])
        with open(file, "wb") as pack:
            pack.writelines((body, hashlib.sha1(body).digest()))


def _objects(git: str) -> Iterator[bytes]:
    with suppress(OSError), _opened(git) as own, _opened("objects", own) as objects:
        for start in (name for name in os.listdir(objects) if len(name) == 2):
            with suppress(OSError), _opened(start, objects) as folder:
                for name in os.listdir(folder):
                    with suppress(OSError), _opened(name, folder) as file:
                        yield os.read(file, _MOST_FILE)


@contextmanager
def _opened(name: str, folder: int | None = None) -> Iterator[int]:
    file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        yield file
    finally:
        os.close(file)


def _packed(loose: bytes) -> bytes:
    """Nothing if it is large, damaged, or of no use to a checkpoint."""
    inflater = zlib.decompressobj()
    try:
        header, _, content = inflater.decompress(loose, _MOST_INFLATED).partition(b"\0")
    except zlib.error:
        return b""
    if not (inflater.eof and (kind := _KINDS.get(header[:4]))):
        return b""
    head, rest = bytearray([kind << 4 | len(content) & 15]), len(content) >> 4
    while rest:
        head[-1] |= 128
        head.append(rest & 127)
        rest >>= 7
    deflater = zlib.compressobj(0, wbits=9, memLevel=1)  # only a frame, and the quickest to set up
    return b"".join((head, deflater.compress(content), deflater.flush()))


if __name__ == "__main__":
    write_pack(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
