"""Other people's text, changed so that it can pass neither for a line of ours nor for a button."""

import re

from claude_mail.text import printable, visible

BAR = "▌"  # starts each of our lines in plain text
_BARS = "[\u2503\u2588-\u2590\u25ae\u2759\u275a]"  # that, and what looks like it
_MAIL_LINK = r"(?i:(?<=mailto)):(?=[^\s?]{0,300}\?)"  # a client would make it a link to a ready-made mail


def prose(text: str) -> str:
    return without_mail_links(re.sub(_BARS, "#", printable(text)))


def without_mail_links(text: str) -> str:
    return re.sub(_MAIL_LINK, "[:]", text)


def exact(text: str) -> str:
    """For text that is approved or reviewed: nothing is dropped, and what could mislead is spelled out."""
    return re.sub(f"{_BARS}|{_MAIL_LINK}", lambda found: f"<U+{ord(found[0]):04X}>", visible(text))


def shortened(text: str, limit: int) -> str:
    """Its start and its end. Redact first, since a cut could halve a secret."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-limit // 2 :]}"
