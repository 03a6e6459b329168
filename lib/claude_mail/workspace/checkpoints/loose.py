"""Reads repositories' loose objects and makes one pack of them: `loose.py PACK MOST_BYTES GIT_FOLDER…`.

Git takes several times as long. This is a program of its own, with nothing but the standard library, so that
it works on another core during the first checkpoint. It first prints what it has read, marshalled, so that
the copies need not read it again. Nothing is trusted: git names each object of a pack by hashing it.
No link is followed.
"""

import hashlib
import marshal
import os
import struct
import sys
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress

_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_KINDS = {b"tree": 2, b"blob": 3}
_MOST_FILE, _MOST_INFLATED = 1 << 16, 1 << 18  # bytes


def main(file: str, room: int, gits: list[str]) -> None:
    """No pack is made if there is nothing to put into it."""
    read = _within(room, (each for git in gits for each in _objects(git)))
    with open(1, "wb") as output:
        output.write(marshal.dumps(read))
    if entries := _within(room, ((entry, entry) for entry in filter(None, map(_packed, read.values())))):
        body = b"".join([struct.pack(">4sII", b"PACK", 2, len(entries)), *entries.values()])
        with open(file, "wb") as pack:
            pack.writelines((body, hashlib.sha1(body).digest()))


def _within(room: int, contents: Iterable[tuple[Hashable, bytes]]) -> dict[Hashable, bytes]:
    kept = {}
    for key, content in contents:
        if (room := room - len(content)) < 0:
            break
        kept[key] = content
    return kept


def _objects(git: str) -> Iterator[tuple[Hashable, bytes]]:
    """The small ones, each with its stamp as `copies.stamp_of` has it."""
    with suppress(OSError), _opened(git) as own, _opened("objects", own) as objects:
        for start in (name for name in os.listdir(objects) if len(name) == 2):
            with suppress(OSError), _opened(start, objects) as folder:
                for name in os.listdir(folder):
                    file = os.open(name, _READING, dir_fd=folder)
                    try:
                        s = os.fstat(file)
                        if 0 < s.st_size <= _MOST_FILE:
                            stamp = s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino
                            yield stamp, os.read(file, s.st_size)
                    finally:
                        os.close(file)


@contextmanager
def _opened(name: str, folder: int | None = None) -> Iterator[int]:
    file = os.open(name, _READING | os.O_DIRECTORY, dir_fd=folder)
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
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
