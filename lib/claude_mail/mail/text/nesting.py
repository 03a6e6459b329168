"""Keeps the HTML parser's time linear, and its tree small.

HTML's rules search the open elements at each tag, and reopen each unclosed `<b>` in every later
paragraph. Both grow as a square: 20,000 nested lists take seconds.
"""

import re
from collections import Counter

from claude_mail.mail.mime import Unreadable

MAX_TAGS = 250_000
MAX_ATTRIBUTES = 2_000  # on one tag
MAX_PAGE_ATTRIBUTES = 500_000
RENAMED = "x-"
_HARMLESS_TAGS = 1_500
_FENCE_EVERY = 256
# The tags that get reopened, and the page's own `</object>`, which would close a fence of ours.
_MADE_INERT = "a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u|object"
_NOT_NESTED = "area|base|body|br|col|dd|dt|hr|html|img|input|li|link|meta|option|p|tbody|td|th|tr|wbr"
_TAG = r"""<(/?)([a-zA-Z][^\s/>]*+)((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>=]++|=)*+)>?"""


def too_much(limit: int, what: str) -> Unreadable:
    return Unreadable(f"its HTML has over {limit:,} {what}; send it as plain text or as an attachment")


def bounded(html: str) -> str:
    """The same page, with an `<object>` (where searches stop) in deep nests, and `<b>` as inert `<x-b>`."""
    tags = html.count("<")
    if tags > MAX_TAGS:
        raise too_much(MAX_TAGS, "tags")
    inert = _MADE_INERT.split("|") if tags > _HARMLESS_TAGS else []
    not_nested = set(_NOT_NESTED.split("|"))
    stack: list[str] = []
    opened: Counter[str] = Counter()
    total = 0

    def rewrite(tag: re.Match[str]) -> str:
        nonlocal total
        closing, name, attributes = tag[1], tag[2].lower(), tag[3]
        number = _count(attributes) if attributes else 0
        if number > MAX_ATTRIBUTES:
            raise too_much(MAX_ATTRIBUTES, "attributes on one tag")
        if (total := total + number) > MAX_PAGE_ATTRIBUTES:
            raise too_much(MAX_PAGE_ATTRIBUTES, "attributes")
        text = f"<{closing}{RENAMED}{name}{attributes}>" if name in inert else tag[0]
        if name in not_nested:
            return text
        if not closing:
            stack.append(name)
            opened[name] += 1
            return text if len(stack) % _FENCE_EVERY else f"<object>{text}"
        before = len(stack)
        while opened[name]:
            opened[last := stack.pop()] -= 1
            if last == name:
                inside = before // _FENCE_EVERY - (len(stack) + 1) // _FENCE_EVERY
                return "</object>" * inside + text + "</object>" * ((len(stack) + 1) % _FENCE_EVERY == 0)
        return text

    return re.sub(_TAG, rewrite, html)


def _count(attributes: str) -> int:
    return len(re.sub(r""""[^"]*"|'[^']*'|/""", " ", attributes).split(maxsplit=MAX_ATTRIBUTES))
