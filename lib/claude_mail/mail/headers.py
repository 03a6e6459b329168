"""A mail's header block, read without the email package, whose reader raises on odd values and is slow.

Nothing here raises on bad input, and nothing here proves anything: that is the gate's job.
"""

import binascii
import re
from functools import cached_property

from claude_mail.config.values import ADDRESS

MAX_HEAD_BYTES = 256 * 1024
_FIELD = re.compile(r"^([!-9;-~]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
_WORD = re.compile(r"=\?([^?\s*]+)[^?\s]*\?([bq])\?([^?]*)\?=(?:\s+(?==\?))?", re.IGNORECASE)


class Head:
    def __init__(self, raw: bytes) -> None:
        """`raw` is a whole mail, or its header block alone."""
        end = re.compile(rb"(?:^|\n)\r?\n").search(raw, 0, MAX_HEAD_BYTES)
        self.block = raw[: end.end() if end else MAX_HEAD_BYTES + 1]
        self.fields: list[tuple[str, str]] = [  # in order: lower-case name, unfolded but undecoded value
            (name.lower(), value.replace("\r", "").replace("\n", "").strip())
            for name, value in _FIELD.findall(self.block.decode("utf-8", "replace"))
        ]

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key == name]

    def get(self, name: str) -> str:
        return next((value for key, value in self.fields if key == name), "")

    def text(self, name: str) -> str:
        """Decoded, on one line."""
        return " ".join(decode_words(self.get(name)).split())

    def addresses(self, name: str) -> list[str]:
        """Lower-cased. Whatever stands in a quoted name or a comment is not an address."""
        value = re.sub(r'"(?:[^"\\]|\\.)*+"?|\([^()]*\)', " ", ",".join(self.all(name)))
        parts = (part.rpartition("<")[2].strip("> \t") for part in re.split("[,;:]", value))
        return [part.lower() for part in parts if re.fullmatch(ADDRESS, part)]

    def ids(self, name: str) -> list[str]:
        return re.findall(r"<[!-;=?-~]{1,900}>", self.get(name))

    @cached_property
    def subject(self) -> str:
        return self.text("subject")

    @cached_property
    def sender(self) -> str:
        """The From address in lower case; empty unless there is exactly one, in a plain form."""
        values = self.all("from")
        name = r'(?:"(?:[^"\\]|\\.)*+"|\([^()<>\\]*+\)|[^"()<>@,;:\\])*+'
        found = len(values) == 1 and re.fullmatch(rf"({ADDRESS})|{name}<({ADDRESS})>", values[0])
        return (found[1] or found[2]).lower() if found else ""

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

    @property
    def date(self) -> float | None:
        from email.utils import mktime_tz, parsedate_tz

        try:
            parsed = parsedate_tz(self.get("date"))
            return mktime_tz(parsed) if parsed else None
        except (ValueError, OverflowError, IndexError):
            return None


def decode_words(value: str) -> str:
    """RFC 2047. A word that does not decode stays as it was written."""
    if "=?" not in value:
        return value
    from claude_mail.mail import charsets

    def decode(word: re.Match[str]) -> str:
        try:
            if word[2] in "bB":
                return charsets.decode(binascii.a2b_base64(word[3] + "=="), word[1])
            return charsets.decode(binascii.a2b_qp(word[3], header=True), word[1])
        except ValueError:
            return word[0]

    return _WORD.sub(decode, value)
