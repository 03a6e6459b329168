"""A letter as wire bytes: 7-bit, CRLF, no line over 998 bytes, and no value that can start a header.

Written out here because the email package's writer encodes long Message-IDs, which breaks threads, and
decodes `=?…?=` in a subject, which lets that subject add headers.
"""

import base64
import binascii
import mimetypes
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from email.utils import formatdate
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from claude_mail.config.values import ADDRESS
from claude_mail.errors import Problem
from claude_mail.mail.headers import Head
from claude_mail.mail.text.subjects import without_prefixes
from claude_mail.text import one_line, printable

MAX_REFERENCES = 100  # Gmail refuses a header over 32 KB
_LONG_LINE = 900  # leaves room for a header's name within RFC 5322's 998
_PLAIN_SUFFIXES = (".diff", ".log", ".md", ".patch")  # a phone opens these only as text/plain


class File(NamedTuple):
    name: str
    data: bytes


class Letter(NamedTuple):
    sender: str  # each address is `a@example.org` or `Name <a@example.org>`
    to: str | Sequence[str]
    subject: str
    text: str = ""
    html: str = ""
    cc: Sequence[str] = ()
    in_reply_to: str = ""
    references: Sequence[str] = ()  # oldest first; `in_reply_to` is added
    files: Sequence[File] = ()
    automatic: str = ""  # or "auto-replied" or "auto-generated" (RFC 3834)
    headers: Mapping[str, str] = {}


class Composed(NamedTuple):
    message_id: str
    raw: bytes
    text: str = ""  # the two halves
    html: str = ""


def reply_subject(subject: str) -> str:
    return f"Re: {without_prefixes(subject)}".rstrip()


def compose(letter: Letter) -> Composed:
    """Raises Problem for an address that is not one."""
    message_id = _new_id(_split(letter.sender)[1])
    parent = _ids([letter.in_reply_to])[:1]
    thread = [*(earlier for earlier in _ids(letter.references) if earlier not in parent), *parent]
    fields = {
        "From": _mailboxes([letter.sender]),
        "To": _mailboxes([letter.to] if isinstance(letter.to, str) else letter.to),
        "Cc": _mailboxes(letter.cc),
        "Subject": _words(letter.subject),
        "Date": [formatdate(localtime=True)],
        "Message-ID": [message_id],
        "In-Reply-To": parent,
        "References": thread[:1] + thread[1:][1 - MAX_REFERENCES :],
        "Auto-Submitted": _words(letter.automatic),
        "X-Auto-Response-Suppress": ["All"] if letter.automatic else [],
        "MIME-Version": ["1.0"],
    }
    for name, value in letter.headers.items():
        if not re.fullmatch("[A-Za-z0-9-]{1,60}", name) or name.lower() in map(str.lower, fields):
            raise Problem(f"cannot add a header named {name!r}")
        fields[name] = _words(value)
    head = "".join(_field(name, words) for name, words in fields.items() if words)
    return Composed(message_id, _wire(head, letter.text, letter.html, letter.files), letter.text, letter.html)


def recompose(head: Head, text: str, html: str, new_id: bool) -> Composed:
    """Another text under the headers of a mail that `compose` wrote."""
    message_id = head.get("message-id")
    fields = re.sub(r"(?m)^Content-.*\n(?: .*\n)*|^\n", "", head.block.decode().replace("\r\n", "\n"))
    if new_id:
        message_id = _new_id(message_id.strip("<>"))
        for name, value in (("Message-ID", message_id), ("Date", formatdate(localtime=True))):
            fields = re.sub(f"(?m)^{name}: .*", f"{name}: {value}", fields)
    return Composed(message_id, _wire(fields, text, html, ()), text, html)


def mailto(mailbox: str, subject: str, body: str) -> str:
    """RFC 6068. The phrase is spelled as `quote` spells it, which is the form that redaction knows."""
    lines = "\r\n".join(printable(body).split("\n"))
    title = printable(" ".join(subject.split()))
    return f"mailto:{quote(_split(mailbox)[1], safe='@')}?subject={quote(title)}&body={quote(lines)}"


def room_for_file(free: int) -> int:
    """The largest file that fits in this many bytes of a mail, after base64 and its own headers."""
    return (free - 1200) * 57 // 78


def _new_id(address: str) -> str:
    return f"<{os.urandom(16).hex()}@{address.partition('@')[2]}>"


def _wire(head: str, text: str, html: str, files: Sequence[File]) -> bytes:
    body = _text_part("plain", text)
    if html:
        body = _multipart("alternative", [body, _text_part("html", html)])
    if files:
        body = _multipart("mixed", [body, *map(_file_part, files)])
    return (head.encode() + body).replace(b"\n", b"\r\n")


def _ids(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(re.findall(r"<[!-;=?-~]{1,900}>", " ".join(values))))


def _split(mailbox: str) -> tuple[str, str]:
    name, _, rest = mailbox.rpartition("<")
    address = rest.strip('>" ').removeprefix("mailto:")
    if len(address) > 254 or not re.fullmatch(ADDRESS, address):
        raise Problem(f"{one_line(mailbox, 80)!r} is not an address such as you@example.org")
    return one_line(name, 200).strip('" '), address


def _mailboxes(mailboxes: Sequence[str]) -> list[str]:
    words: list[str] = []
    for name, address in map(_split, mailboxes):
        if words:
            words[-1] += ","
        if name:
            words += [f'"{name}"'] if _is_plain(name) and not set(name) & set('"\\') else _encoded(name)
        words.append(f"<{address}>" if name else address)
    return words


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) <= _LONG_LINE


def _words(text: str) -> list[str]:
    """Only the words that need it are encoded, so a filter on the server still sees the phrase."""
    words: list[str] = []
    for plain, run in groupby(printable(" ".join(text.split())).split(), _is_plain):
        stretch = " ".join(run)
        words += stretch.split() if plain else _encoded(stretch)
    return words


def _encoded(text: str) -> list[str]:
    """RFC 2047: short words, none of which splits a character."""
    pieces = re.findall(rb"(?s).{1,39}(?![\x80-\xbf])", text.encode())
    return [f"=?utf-8?b?{binascii.b2a_base64(piece, newline=False).decode()}?=" for piece in pieces]


def _field(name: str, words: list[str]) -> str:
    """Never folded straight after the colon, nor inside a plain subject: some readers keep the fold."""
    width = _LONG_LINE if name == "Subject" and not any("=?" in word for word in words) else 76
    lines = [f"{name}: {words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) >= width:
            lines.append("")
        lines[-1] += f" {word}"
    return "\n".join(lines) + "\n"


def _text_part(subtype: str, text: str) -> bytes:
    data = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").encode(errors="replace") + b"\n"
    encoding = "7bit"
    if re.search(rb"[^\t\n -~]", data) or max(map(len, data.split(b"\n"))) > _LONG_LINE:
        encoding, plain, data = "quoted-printable", data, binascii.b2a_qp(data)
        if len(data) > 2 * len(plain) > _LONG_LINE:  # Chinese or Russian text, which this would triple
            encoding, data = "base64", base64.encodebytes(plain.replace(b"\n", b"\r\n"))
    head = f"Content-Type: text/{subtype}; charset=utf-8\nContent-Transfer-Encoding: {encoding}\n\n"
    return head.encode() + data


def _file_part(file: File) -> bytes:
    stem, suffix = os.path.splitext(printable(" ".join(file.name.split())) or "file")
    name = stem.encode()[:200].decode(errors="ignore") + suffix[:16]
    simple = re.fullmatch(r"[\w .,()+-]+", name, re.ASCII)
    parameter = f'filename="{name}"' if simple else f"filename*=utf-8''{quote(name, safe='')}"
    head = f"Content-Type: {_content_type(suffix.lower(), file.data)}\nContent-Transfer-Encoding: base64\n"
    return f"{head}Content-Disposition: attachment;\n {parameter}\n\n".encode() + base64.encodebytes(
        file.data
    )


def _content_type(suffix: str, data: bytes) -> str:
    kind = "text/plain" if suffix in _PLAIN_SUFFIXES else mimetypes.guess_type(f"file{suffix}")[0]
    if not kind or kind.startswith(("message/", "multipart/")):  # RFC 2046 forbids base64 for those
        return "application/octet-stream"
    is_utf8 = kind.startswith("text/") and data.decode(errors="ignore").encode() == data
    return f"{kind}; charset=utf-8" if is_utf8 else kind


def _multipart(subtype: str, parts: Sequence[bytes]) -> bytes:
    boundary = f"=_{os.urandom(12).hex()}"
    rule = f"\n--{boundary}".encode()
    head = f'Content-Type: multipart/{subtype};\n boundary="{boundary}"\n'.encode()
    return b"".join([head, *(piece for part in parts for piece in (rule, b"\n", part)), rule, b"--\n"])
