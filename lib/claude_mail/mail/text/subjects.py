"""What clients and gateways put in a subject, and what only a person would."""

import re
from collections import Counter
from collections.abc import Sequence

from claude_mail.mail.text.client_phrases import FORWARD_PREFIXES, GATEWAY_GLUE, GATEWAY_TAGS, REPLY_PREFIXES

_LONGEST = 2000
_AFTER = r" ?(?:[\[(^]\d+[\])]?)? ?[:：] ?"  # "Re[2]: "
_PHRASE = r"(?i)\[ ?ok ?: ?(?:\[hidden\]|[^\[\]]*) ?\]|\[hidden\]"


def without_prefixes(subject: str, forwards: bool = False) -> str:
    """Without its leading "Re:" in any language, and with `forwards` its "Fwd:" too."""
    prefixes = f"{REPLY_PREFIXES}|{FORWARD_PREFIXES}" if forwards else REPLY_PREFIXES
    return re.sub(rf"(?i)^(?:(?:{prefixes}){_AFTER})+", "", " ".join(subject.split()))


def without_phrase(subject: str) -> str:
    """For a subject whose secrets are hidden."""
    return " ".join(re.sub(_PHRASE, " ", subject).split())


def is_forward(subject: str) -> bool:
    """The outermost prefix decides: "Re: Fwd: x" is a reply."""
    first = _prefix(subject)
    return bool(first and first["forward"])


def is_reply(subject: str) -> bool:
    return bool(_prefix(subject)) and not is_forward(subject)


def added(subject: str, ours: Sequence[str]) -> str:
    """The words of `subject` that are not in the nearest of our own subjects."""
    own = _words(subject)
    return min((" ".join(_beyond(own, _words(each))) for each in ours), key=len, default="")


def _prefix(subject: str) -> re.Match[str] | None:
    pattern = rf"\b(?:{REPLY_PREFIXES}|(?P<forward>{FORWARD_PREFIXES})){_AFTER}"
    return re.search(pattern, subject[:400].lower())


def _words(subject: str) -> list[str]:
    word = rf"(?:{GATEWAY_TAGS}|{GATEWAY_GLUE})\b[ :!/_-]*+"
    tag = rf"(?=(?:{word}){{0,4}}(?:{GATEWAY_TAGS})\b)(?:{word}){{1,6}}"
    marks = rf"[\[({{<*#]++ ?{tag}[\])}}>*#]+|\b{tag}(?<=[:-] )|\b(?:{REPLY_PREFIXES}){_AFTER}"
    bare = re.sub(marks, " ", without_phrase(subject[:_LONGEST]), flags=re.IGNORECASE)
    return re.findall(r"\w+|[\u2600-\u27bf\U0001f000-\U0001faff]", bare)


def _beyond(own: list[str], ours: list[str]) -> list[str]:
    known = [word.casefold() for word in ours]
    if "".join(known).startswith("".join(own).casefold()):  # cut short, or folded inside a word
        return []
    left, new = Counter(known), []
    for word in own:
        left[word.casefold()] -= 1
        if left[word.casefold()] < 0:
            new.append(word)
    return new
