"""Reading a server's report that a mail was not delivered. Nothing here proves that the report is true."""

import re
from contextlib import suppress
from typing import NamedTuple

from claude_mail.mail import mime
from claude_mail.mail.headers import Head
from claude_mail.text import one_line

BYTES = 200_000  # of a report's start, which hold its cause and the header of the mail that failed
_DAEMON = r"(?i)\b(?:mail(?:er)?[-_ ]?daemon|postmaster|mail delivery (?:sub)?system)\b"
_FAILED = r"(?i)fail|undeliver|returned|not (?:be )?delivered|non-?delivery|rejected|bounce"
_DELAYED = r"(?i)delay|warning"
_VALUE = r"[ \t]*+(.*(?:\n[ \t].*)*+)"
_MOST_IDS = 10


class Bounce(NamedTuple):
    message_ids: tuple[str, ...]  # of the mails that it may be about, the likeliest first
    why: str


def resembles(head: Head) -> bool:
    """Whether its body is worth a look."""
    return _is_report(head) or _says_failed(head)


def read(raw: bytes) -> Bounce | None:
    """None for a delay, a receipt or a vacation reply."""
    head = Head(raw)
    parts = _parts(raw)
    body = "\n".join(text for _, text in parts)
    returned = re.search(r"(?im)^(?:Received|DKIM-Signature|Message-ID):", body)
    status = next((text for kind, text in parts if kind.endswith("delivery-status")), "")
    report = status or body[: returned.start() if returned else None]  # the rest is our own text
    actions = [action.lower() for action in re.findall(r"(?im)^Action:[ \t]*+(\w+)", report)]
    if not ("failed" in actions if actions else _says_failed(head)):
        return None
    ids = re.findall(r"(?im)^[> \t]*+(?:[\w-]{1,40}-)?Message-ID:\s*+(<[!-;=?-~]{1,900}+>)", body)[:_MOST_IDS]
    cause = re.search(rf"(?im)^Diagnostic-Code:(?: ?[\w-]+;)?{_VALUE}", report)
    cause = cause or re.search(r"(?<![\w.])(5\d\d[ :-].*)", report)
    why = cause[1] if cause else "it could not be delivered"
    return Bounce((*ids, *head.ids("in-reply-to")[:1]), one_line(why, 2000))


def _parts(raw: bytes) -> list[tuple[str, str]]:
    """The type and decoded text of each. Of a report that cannot be parsed, its body as it stands."""

    def text(part: mime.Part) -> str:
        with suppress(mime.Unreadable):
            return part.text()
        return ""

    with suppress(mime.Unreadable):
        mail = mime.parse(raw[:BYTES])
        return [(part.type, text(part)) for part in mail.children or [mail]]
    return [("", raw[len(Head(raw).block) : BYTES].decode(errors="replace").replace("\r\n", "\n"))]


def _is_report(head: Head) -> bool:
    """RFC 3464."""
    if head.content_type != "multipart/report":
        return False
    return head.parameter("content-type", "report-type").lower().endswith("delivery-status")


def _says_failed(head: Head) -> bool:
    """Exim, qmail and Yahoo send plain text."""
    if head.get("x-failed-recipients"):
        return True
    subject = head.subject.partition("Re:")[0] if re.search(_DAEMON, head.get("from")) else ""
    return bool(re.search(_FAILED, subject) and not re.search(_DELAYED, subject))
