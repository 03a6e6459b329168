"""A mail of ours, in the form that is kept to recognise its quote."""

import re
from collections.abc import Callable
from typing import NamedTuple

PAGE_FOLLOWS = "\n▌▌▌\n"  # between the halves in `Sent.text`; our answers never hold two bars in a row
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&nbsp;": " ", "&quot;": '"', "&amp;": "&"}


class Sent(NamedTuple):
    subject: str
    text: str = ""  # empty if it was not kept


def remember(subject: str, text: str, html: str, redact: Callable[[str], str]) -> Sent:
    """Keeps the words of both halves, since a client quotes either. `html` is ours, so it is well formed."""
    page = re.sub(r"(?s)<(head|style)\b.*?</\1>", "", html)
    page = re.sub(r"</?(?:b|i|em|strong|code|span|bdo)\b[^<>]*>", "", page)
    page = re.sub(r"</a>", " http://link ", page)  # a client may spell out the address, or not
    page = re.sub(r"</?(?:s|del)>", "~~", page)
    page = re.sub(r"</(?:div|p|pre|li|tr|h\d)>", "\n", page)
    page = re.sub(r"<[^<>]*>", " ", page)
    page = re.sub(r"&#(\d{1,5});|&\w+;", lambda e: chr(int(e[1])) if e[1] else _ENTITIES.get(e[0], " "), page)
    return Sent(redact(subject), redact(text + PAGE_FOLLOWS + page if html else text))
