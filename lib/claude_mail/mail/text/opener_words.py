"""Finds words that were typed into the lines with which a client introduces a quote.

We cannot know how every client words them. But we know the subject, the names, how each line ends, and the
few words that English clients use.
"""

import re
from collections.abc import Sequence

from claude_mail.mail.text import client_phrases, compare, openers, signoffs, subjects

_ZONE = (
    r"\((?:UTC|GMT)[^()]*\) (?:[A-Z(&][\w.,()]* ?)+|(?:[A-Z][a-z]+ ){1,3}Time\b"
    r"|(?:UTC|GMT|(?<=\d)| )[+-]\d[\d:]*|\b[A-Z]{1,4}T\b|\bMSK\b"
)
_NUMBERS = r"\d+(?:(?:[:./-]|\. |-\w{3}-)\d+)+(?:[AP]M)?|\b(?:19|20)\d\d\b"
_SHORT_DATE = r"\d[./-]\d\d?[./-]\d"
_ADDRESS = r"[^\s<>\[\]()]+@[^\s<>\[\]()]+"
# Providers and address books rename people, so a name need not be one that we know.
_NAME = r"(?:\b[^\W\da-zß-ÿ]\w*+(?:['’]s\b| (?:de|la|v[ao]n|der|d[aiu])\b)*[ ,./()\[\]'\"-]*){1,4}"
_BOT_WORDS = ("claude", "mail", "code", "bot", "agent", "assistant", "my", "laptop")


def typed(lines: list[str], titles: Sequence[str], people: str) -> list[str]:
    """The lines that hold any. `titles` are the subjects, and `people` both From headers."""
    names = {*compare.words(people), *_BOT_WORDS}
    known = names.union(*map(compare.words, titles))
    found, titled = [], False
    text = "\n".join(map(signoffs.tidy, lines))
    text = re.sub(r"(?<=[^\W\d]|[<(,])\n(?=.{0,40}[:：]$)", " ", text)  # a wrapped attribution
    text = re.sub(r"(?ms)^On .{0,300}?\bwrote:$", lambda wrapped: wrapped[0].replace("\n", " "), text)
    for at, line in enumerate(text.split("\n")):
        label, value = openers.labelled(line) if "\n" in text.strip() else ("", line)
        titled = bool(re.fullmatch(client_phrases.SUBJECT, label.lower())) or (
            titled and not label and "@" not in line
        )
        if titled:
            odd = not set(compare.words(subjects.added(value, titles))) <= known
        else:
            odd = signoffs.has_hedge(value, known) or not set(compare.words(openers.trailing(value))) <= known
            if at and not re.search(r"@|\d[:./h-]\d|\d{4}", line):  # so names under a label, or a label alone
                new = [word for word in value.split() if not set(compare.words(word)) <= known]
                named = len(new) < 4 and all(word[0].isalpha() and not word[0].islower() for word in new)
                odd |= bool(new) and not (named if label else openers.is_label(line))
            elif _is_known_form(label, value):
                odd |= _has_other_words(value, known if "Subject:" in line else names)
        if odd:
            found.append(line)
    return found


def undated(line: str) -> list[str]:
    """Its words, but for those of a date and time, which differ in each reply."""
    words = compare.words(line)
    if not re.search(r"\d:\d\d", line):
        return words
    return [word for word in words if not re.fullmatch(rf"\d.*|[ap]m|{client_phrases.CALENDAR}", word)]


def _is_known_form(label: str, value: str) -> bool:
    """An address, or English. Some clients put a date of the sender's language among English words."""
    months = re.findall(rf"\b(?=[A-Z])(?i:{client_phrases.CALENDAR})\b", value)
    if label:
        return "@" in value or len(months) > 1
    spelt = months or re.search(_SHORT_DATE, value)
    return bool(re.search(r"\b(?:On|At) .*\bwrote\b" if spelt else r"^\W*\w* ?Original .*[Mm]essage", value))


def _has_other_words(line: str, known: set[str]) -> bool:
    bare = re.sub(f"{_ZONE}|{_NUMBERS}", " ; ", re.sub(_ADDRESS, "@", line[: openers.LONGEST]))
    bare, dated = re.subn(rf"(?i)\b(?:{client_phrases.CALENDAR})\b", ";", bare)
    bare = re.sub(rf"{_NAME}(?=<|\[mailto|(?<=\()@|wrote)", " ", bare)
    others = [
        word
        for word in compare.words(bare)
        if word not in known and not re.fullmatch(client_phrases.OPENER_WORDS, word)
    ]
    day = (
        dated
        and not re.search(_SHORT_DATE, line)
        and re.fullmatch(r"\d\d?(?:st|nd|rd|th)?", " ".join(others))
    )
    return bool(others) and not day
