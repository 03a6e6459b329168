"""A mail of ours, in the form that is kept to recognise its quote."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

PAGE_FOLLOWS = "\n▌▌▌\n"  # between the halves in `Sent.text`; our answers never hold two bars in a row
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&nbsp;": " ", "&quot;": '"', "&amp;": "&"}


class Sent(NamedTuple):
    subject: str
    text: str = ""  # empty if it was not kept
    actions: Sequence[str] = ()  # the held actions that a go to it would approve
    author: str = ""  # our From


def remember(subject: str, text: str, html: str, redact: Callable[[str], str]) -> tuple[str, str]:
    """The subject and text of a `Sent`: the words of both halves, since a client quotes either."""
    page = re.sub(r"(?s)<(head|style)\b.*?</\1>", "", html)  # it is ours, so it is well formed
    page = re.sub(r"</?(?:b|i|em|strong|code|span|bdo)\b[^<>]*>", "", page)
    page = re.sub(r"</a>", " http://link ", page)  # a client may spell out the address, or not
    page = re.sub(r"</?(?:s|del)>", "~~", page)
    page = re.sub(r"</(?:div|p|pre|li|tr|h\d)>", "\n", page)
    page = re.sub(r"<[^<>]*>", " ", page)
    page = re.sub(r"&#(\d{1,5});|&\w+;", lambda e: chr(int(e[1])) if e[1] else _ENTITIES.get(e[0], " "), page)
    return redact(subject), redact(text + PAGE_FOLLOWS + page if html else text)
