"""A mail's header block, read without the email package, whose reader raises on odd values and is slow.

Nothing here raises on bad input, and nothing here proves anything: that is the gate's job.
A field is looked for only when it is asked for, so a stranger's mail costs one look at From.
"""

import binascii
import re
import unicodedata
from functools import cached_property
from itertools import groupby

from claude_mail.config.values import ADDRESS
from claude_mail.mail import charsets

MAX_HEAD_BYTES = 256 * 1024
_BLANK_LINE = re.compile(rb"\n\r?\n")
_VALUE = re.compile(rb".*(?:\n[ \t].*)*+")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = r"\([^()<>\\\"]*+\)"
_NAME = rf'(?:{_QUOTED}|{_COMMENT}|[^"()<>@;:\\]++)*+'
_WORD = r"=\?([^?\s*]++)[^?\s]*+\?([bBqQ])\?([^?]*+)\?="


class Head:
    def __init__(self, raw: bytes) -> None:
        """`raw` is a whole mail, or its header block alone."""
        if raw.startswith((b"\n", b"\r\n")):
            end = raw.index(b"\n") + 1
        else:
            blank = _BLANK_LINE.search(raw, 0, MAX_HEAD_BYTES)
            end = blank.end() if blank else MAX_HEAD_BYTES + 1
        self.block = raw[:end]  # with the blank line, so the body starts at its length
        self._folded = b"\n" + self.block.lower()

    @cached_property
    def fields(self) -> list[tuple[str, str]]:
        """In order: the lower-case name, and the value unfolded but not decoded."""
        names = re.finditer(rb"(?m)^([!-9;-~]++):", self.block)
        return [(name[1].decode().lower(), self._value(name.end())) for name in names]

    def all(self, name: str) -> list[str]:
        label, values, at = f"\n{name}:".encode(), [], -1
        while (at := self._folded.find(label, at + 1)) >= 0:
            values.append(self._value(at + len(label) - 1))
        return values

    def get(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def text(self, name: str) -> str:
        """Decoded, on one line, with accents composed as most keyboards type them."""
        line = " ".join(decode_words(self.get(name)).split())
        if line.isascii():
            return line
        # Sorting a pile of accents takes quadratic time, and no real subject is that long.
        return unicodedata.normalize("NFC", line) if len(line) < 2000 else line

    def addresses(self, name: str) -> list[str]:
        """Lower-cased. Whatever stands in a quoted name or a comment is not an address."""
        value = re.sub(rf"{_QUOTED}?|\([^()]*+\)", " ", ",".join(self.all(name)))
        parts = (part.rpartition("<")[2].strip("> \t") for part in re.split("[,;:]", value))
        return [part.lower() for part in parts if _is_address(part)]

    def ids(self, name: str) -> list[str]:
        return re.findall(r"<[!-;=?-~]{1,900}+>", self.get(name))

    def parameter(self, name: str, key: str) -> str:
        """Of a field such as Content-Type. Empty if it is given twice, since readers differ on that."""
        pairs = re.findall(rf';\s*+([^\s;="]++)\s*+=\s*+({_QUOTED}|[^\s;]*+)', self.get(name))
        values = [value.strip('"') for found, value in pairs if found.lower() == key]
        return values[0] if len(values) == 1 else ""

    @property
    def content_type(self) -> str:
        return self.get("content-type").partition(";")[0].strip().lower()

    @cached_property
    def subject(self) -> str:
        return self.text("subject")

    @cached_property
    def sender(self) -> str:
        """The From address in lower case; empty unless every reader would find that one and no other.

        So `Doe, J <j@x.org>` and `j@x.org <j@x.org>`, which clients do send, have a sender,
        while `owner@x.org <j@x.org>`, a group and an encoded address have none.
        """
        values = self.all("from")
        if len(values) != 1:
            return ""
        name, bracket, rest = values[0].rpartition("<")
        if bracket:
            address = rest.removesuffix(">")
            plain = rest != address and (name.strip().lower() == address.lower() or re.fullmatch(_NAME, name))
        else:
            address, _, comment = rest.partition(" ")
            plain = not comment or re.fullmatch(rf" *+{_COMMENT}", comment)
        return address.lower() if plain and _is_address(address) else ""

    @cached_property
    def recipients(self) -> list[str]:
        return self.addresses("to") + self.addresses("cc")

    @property
    def message_id(self) -> str:
        return next(iter(self.ids("message-id")), "")

    @property
    def in_reply_to(self) -> str:
        return next(iter(self.ids("in-reply-to")), "")

    @property
    def references(self) -> list[str]:
        """The mails above this one in its thread, oldest first."""
        return list(dict.fromkeys(self.ids("references") + self.ids("in-reply-to")))

    @cached_property
    def date(self) -> float | None:
        from email.utils import mktime_tz, parsedate_tz

        try:
            parsed = parsedate_tz(self.get("date")[:200])
            return float(mktime_tz(parsed)) if parsed else None
        except (ValueError, OverflowError, IndexError):
            return None

    def _value(self, start: int) -> str:
        value = _VALUE.match(self.block, start)
        assert value  # the pattern also matches nothing
        return value[0].translate(None, b"\r\n").strip(b" \t").decode("utf-8", "replace")


def _is_address(text: str) -> bool:
    return len(text) <= 254 and "=?" not in text and bool(re.fullmatch(ADDRESS, text))


def decode_words(value: str) -> str:
    """RFC 2047. A word that does not decode stays as it was written."""
    if "=?" not in value:
        return value

    def decode(run: re.Match[str]) -> str:
        # Neighbours are joined as bytes, because clients split words inside a character.
        words = map(_word_bytes, re.finditer(_WORD, run[0]))
        return "".join(
            charsets.decode(b"".join(data for _, data in group), charset)
            for charset, group in groupby(words, key=lambda word: word[0])
        )

    return re.sub(rf"{_WORD}(?:\s*+{_WORD})*", decode, value)


def _word_bytes(word: re.Match[str]) -> tuple[str, bytes]:
    try:
        if word[2] in "bB":
            return word[1].lower(), binascii.a2b_base64(word[3] + "==")
        return word[1].lower(), binascii.a2b_qp(word[3], header=True)
    except ValueError:
        return "utf-8", word[0].encode("utf-8", "replace")
