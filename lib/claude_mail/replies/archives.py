"""What a compressed file holds, so that a zip of a project does not carry its .env file away."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

MAX_UNPACKED = 250_000_000  # bytes, of one attachment
_MAX_DEPTH = 4
_PIECE, _OVERLAP = 1 << 22, 1 << 14  # a secret may lie across two pieces
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_STREAMS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZ": bz2.BZ2File,
    b"\xfd7": lzma.LZMAFile,
}


def objection(data: bytes, redact: Callable[[str], str]) -> str:
    """Why it must not be attached, if it is a zip (as office files are), gzip, bzip2 or xz file."""
    room = MAX_UNPACKED
    for piece in _unpacked(data, _MAX_DEPTH):
        if (room := room - len(piece)) < 0:
            return "it unpacks to too much to be checked for secrets"
        if redact(text := piece.decode(errors="surrogateescape")) != text:
            return "it holds a secret"
    return ""


def _unpacked(data: bytes, depth: int) -> Iterator[bytes]:
    with suppress(*_DAMAGED):
        if depth and data[:2] in _STREAMS:
            yield from _pieces(_STREAMS[data[:2]](io.BytesIO(data)).read, depth)
        elif depth and data[:2] == b"PK":
            archive = zipfile.ZipFile(io.BytesIO(data))
            for member in archive.infolist():
                with suppress(*_DAMAGED), archive.open(member) as file:
                    yield from _pieces(file.read, depth)


def _pieces(read: Callable[[int], bytes], depth: int) -> Iterator[bytes]:
    tail = b""
    while piece := read(_PIECE):
        yield tail + piece
        yield from _unpacked(piece, depth - 1)
        tail = piece[-_OVERLAP:]
