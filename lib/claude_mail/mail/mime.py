"""A mail's tree of parts (RFC 2045, 2046, 2231), as offsets into its bytes.

The email package copies every line, tries every open boundary on each, and raises on odd headers.
Here nothing is copied until it is asked for, and the only error is `Unreadable`.
"""

import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from claude_mail.errors import Problem
from claude_mail.mail import charsets
from claude_mail.mail.headers import Head, decode_words

MAX_DEPTH = 50
MAX_PARTS = 10_000


class Unreadable(Problem):
    """The message names the cause, in words meant for the mail's sender."""


class Attachment(NamedTuple):
    name: str  # as the sender gave it, so not yet safe as a path
    content_type: str
    data: bytes


class Part:
    def __init__(self, raw: bytes, start: int, end: int, default_type: str) -> None:
        header = re.compile(rb"(?:[!-9;-~]+:.*\n?(?:[ \t].*\n?)*+)*+(?:\r?\n)?").match(raw, start, end)
        self.raw, self.start, self.end = raw, header.end() if header else start, end
        self.head = Head(raw[start : self.start])
        declared, self.parameters = _parameters(self.head.get("content-type"))
        self.type = declared if re.fullmatch(r"[a-z]+/[a-z0-9.+_-]+", declared) else default_type
        self.disposition, details = _parameters(self.head.get("content-disposition"))
        # Most clients put encoded words here, although RFC 2047 forbids it.
        self.name = decode_words(details.get("filename") or self.parameters.get("name", ""))
        self.children: list[Part] = []

    @property
    def is_message(self) -> bool:
        return self.type in ("message/rfc822", "message/global") or self.name.lower().endswith(".eml")

    def data(self) -> bytes:
        body = memoryview(self.raw)[self.start : self.end]
        encoding = self.head.get("content-transfer-encoding").lower()
        if "quoted-printable" in encoding:
            return binascii.a2b_qp(body)
        if "base64" not in encoding:
            return bytes(body)
        try:
            return binascii.a2b_base64(b"".join((body, b"==")))
        except binascii.Error:
            raise Unreadable(f"its {self.type} part was damaged on the way; send it again") from None

    def text(self) -> str:
        data, label = self.data(), self.parameters.get("charset")
        if not label and self.type == "text/html":
            meta = re.search(rb"(?i)<meta[^<>]+charset=[\"']?([\w-]+)", data[:4096])
            label = meta[1].decode() if meta else None
        return charsets.decode(data, label).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")

    def outline(self, depth: int = 0) -> Iterator[str]:
        size = "" if self.children else f" ({self.end - self.start:,} bytes as sent)"
        yield f"{'  ' * depth}{self.type} {' '.join(self.name.split())}".rstrip() + size
        for child in self.children:
            yield from child.outline(depth + 1)


def parse(raw: bytes) -> Part:
    """An attached message's one child is that message."""
    count = 0

    def build(raw: bytes, start: int, end: int, depth: int, default_type: str = "text/plain") -> Part:
        nonlocal count
        count += 1
        if depth > MAX_DEPTH:
            raise Unreadable(f"its parts are nested over {MAX_DEPTH} deep; send the innermost one by itself")
        if count > MAX_PARTS:
            raise Unreadable(f"it has over {MAX_PARTS:,} parts; send the files in one archive")
        part = Part(raw, start, end, default_type)
        if part.type.startswith("multipart/"):
            inner = "message/rfc822" if part.type == "multipart/digest" else "text/plain"
            part.children = [build(raw, *span, depth + 1, inner) for span in _spans(part)]
            if not part.children:  # the boundary never comes, so the body is all there is
                part.type = "text/plain"
        elif part.is_message:
            if part.head.get("content-transfer-encoding").lower() in ("base64", "quoted-printable"):
                data = part.data()
                part.children = [build(data, _past_mbox_line(data, 0, len(data)), len(data), depth + 1)]
            else:
                part.children = [build(raw, _past_mbox_line(raw, part.start, end), end, depth + 1)]
        return part

    return build(raw, _past_mbox_line(raw, 0, len(raw)), len(raw), 0)


def _past_mbox_line(raw: bytes, start: int, end: int) -> int:
    """A mail saved from an mbox starts with `From `, which a server on the way turns into `>From `."""
    line = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From .*\n)?").match(raw, start, end)
    return line.end() if line else start


def _spans(part: Part) -> Iterator[tuple[int, int]]:
    raw, delimiter = part.raw, b"\n--" + part.parameters.get("boundary", "").encode()
    line_end = re.compile(rb"(--)?[ \t\r]*+(?=\n|\Z)")
    opened, position = None, part.start - 1
    while (found := raw.find(delimiter, position, part.end)) >= 0:
        position = found + len(delimiter)
        if rest := line_end.match(raw, position, part.end):
            if opened is not None:
                yield opened, max(opened, found - raw.endswith(b"\r", 0, found))
            if rest[1]:
                return
            opened = min(rest.end() + 1, part.end)
    if opened is not None:
        yield opened, part.end


def _parameters(header: str) -> tuple[str, dict[str, str]]:
    """`text/plain; a="b"` as its lower-case value and its parameters, RFC 2231 pieces joined and decoded."""
    value = re.split(r"[;\s(]", header, maxsplit=1)[0]
    plain: dict[str, str] = {}
    pieces: dict[str, dict[int, tuple[str, bool]]] = {}
    pattern = r'[;\s]([\w-]++)(?:\*(\d{1,3}))?(\*)?\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^;]*))'
    for name, number, star, quoted, bare in re.findall(pattern, header):
        text = re.sub(r'\\(["\\])', r"\1", quoted) or bare.partition(" (")[0].strip()
        if number or star:
            pieces.setdefault(name.lower(), {})[int(number or 0)] = (text, bool(star))
        else:
            plain.setdefault(name.lower(), text)
    return value.lower(), plain | {name: _joined(found) for name, found in pieces.items()}


def _joined(pieces: dict[int, tuple[str, bool]]) -> str:
    label, data = "", []
    for number, (text, escaped) in sorted(pieces.items()):
        if escaped and number == 0 and text.count("'") >= 2:
            label, _language, text = text.split("'", 2)
        data.append(unquote_to_bytes(text) if escaped else text.encode())
    return charsets.decode(b"".join(data), label)
