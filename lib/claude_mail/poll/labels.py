"""Header fields by which we know our own mail again, in a bounce or in Sent."""

from claude_mail.mail.headers import Head
from claude_mail.records import Outgoing

_ID, _KIND = "X-Original-Message-ID", "X-Claude-Mail-Kind"


def labelled(mail: Outgoing, raw: bytes) -> bytes:
    """The id stands twice, since some providers replace Message-ID with one of their own."""
    return f"{_ID}: {mail.message_id}\r\n{_KIND}: {mail.kind}\r\n".encode() + raw


def our_id(head: Head) -> str:
    return head.get(_ID.lower()) or head.message_id


def is_answer(head: Head) -> bool:
    """The release before wrote no kind."""
    return head.get("auto-submitted") == "auto-replied" and head.get(_KIND.lower()) != "notice"
