"""`winmail.dat` (TNEF), in which Outlook packs the files and text of a Rich Text mail."""

import re
from itertools import islice
from typing import Any, NamedTuple

from claude_mail.mail import charsets
from claude_mail.mail.mime import Attachment

NAME = "winmail.dat"
TYPES = ("application/ms-tnef", "application/vnd.ms-tnef")
# tnefparse copies the rest of the file for each attribute, and for each message inside another.
MAX_ATTRIBUTES, MAX_MESSAGES = 2000, 10
_SIGNATURE = b"\x78\x9f\x3e\x22"


class Unpacked(NamedTuple):
    text: str
    html: str
    files: list[Attachment]


def unpack(data: bytes) -> Unpacked | None:
    """None if it is damaged, or past the limits."""
    from tnefparse import TNEF  # few mails need it

    starts = [found.start() for found in islice(re.finditer(re.escape(_SIGNATURE), data), MAX_MESSAGES + 1)]
    if len(starts) > MAX_MESSAGES or any(_is_crowded(data, start) for start in starts):
        return None
    try:
        return _contents(TNEF(data, do_checksum=False))
    except Exception:  # it has no error of its own
        return None


def _is_crowded(data: bytes, start: int) -> bool:
    at = start + 6
    for _ in range(MAX_ATTRIBUTES):
        at += 11 + int.from_bytes(data[at + 5 : at + 9], "little")
    return at < len(data)


def _contents(message: Any) -> Unpacked:
    def text(value: str | bytes | None) -> str:
        decoded = charsets.decode(value, message.codepage) if isinstance(value, bytes) else value or ""
        return decoded.replace("\r\n", "\n").replace("\0", "")

    files = []
    for file in message.attachments:
        try:
            name = text(file.long_filename()) or "attachment"
        except UnicodeDecodeError:  # the library takes a short name for UTF-8
            name = text(file._name)
        if hasattr(file, "embed"):
            inner = _contents(file.embed)
            suffix, body = ("html", inner.html) if inner.html else ("txt", inner.text)
            files += [
                Attachment(f"{name}.{suffix}", "text/plain", body.encode(errors="replace")),
                *inner.files,
            ]
        else:
            files.append(Attachment(name, "application/octet-stream", bytes(file.data)))
    return Unpacked(text(message.body), text(message.htmlbody), files)
