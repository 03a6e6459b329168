"""The lines that a mail client puts before a quote: attributions, banners and blocks of headers.

People write such lines too ("On Monday the server wrote:"), so less is asked of one that stands over
`>` lines than of one that would claim all the unmarked text below it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.mail import phrases

LONGEST = 400  # no client writes a longer attribution
RULE = r"(?:[-_=*~—–‐─━] ?){3,}"
_WRAPPED_LINES = 4
_BLOCK_LINES = 40

_ADDRESS = r"[\w\]]@[\w\[]"
_TIME = r"\d[:：h]\d\d(?!\d)|\b(?:kl|klo)\.? \d\d?\.\d\d"
_DATE = r"(?<!\d)(?:(?:19|20|25)\d\d(?!\d)|\d\d?[./-]\d\d?[./-]\d\d)"
_STARTS_DATED = rf"[-\s]*(?:(?:{phrases.ON}) ?(?:\S+ ){{0,4}}?|[^\s.,]+[.,]+ (?:\S+ )?|\w{{2,4}} )?\d"
_LABEL = r"\*{0,2}([^\W\d][^:：*<>@|]{0,24}?)\*{0,2} ?[:：](?!//)\*{0,2}(.*)"


class Opener(NamedTuple):
    end: int  # the index of the line after it
    author: str  # the part of it that names the quote's author
    sure: bool  # only a client writes this, so unmarked text below it is a quote
    dated: bool = False


def find(lines: Sequence[str], at: int, subject: str) -> Opener | None:
    """The opener that starts at `lines[at]`. The lines are trimmed, with single spaces."""
    return _banner(lines, at, subject) or headers(lines, at, subject) or attribution(lines, at)


def announces_forward(lines: Sequence[str], at: int) -> bool:
    """A line that introduces someone else's mail: "Begin forwarded message:", or "Summarise this:"."""
    line = lines[at]
    framed = re.fullmatch(r"[-‐—_=*]{2,} ?[^\W\d].{2,120}?[-‐—_=*]{2,}", line)
    if not (framed or line.endswith((":", "："))) or len(line) > LONGEST or attribution(lines, at):
        return False
    if framed and re.search(phrases.FORWARDED, line.lower()):
        return True
    if _is_original(line) or (re.fullmatch(_LABEL, line) and headers(lines, at, "")):
        return False
    below = [text.lstrip("> ") for text in lines[at + 1 : at + _BLOCK_LINES]]
    return bool(headers(below, next_text(below, 0), ""))


def next_text(lines: Sequence[str], at: int) -> int:
    while at < len(lines) and not lines[at]:
        at += 1
    return at


def attribution(lines: Sequence[str], at: int) -> Opener | None:
    """ "On DATE, NAME wrote:" and its kin, which clients wrap anywhere, even before the last ">:"."""
    text = lines[at] if at < len(lines) else ""
    if not text or len(text) > LONGEST:
        return None
    found = _attribution(text, at + 1)
    if not (re.match(_STARTS_DATED, text) or re.match(rf"(?:[^\s<]+ ){{0,4}}<\S+{_ADDRESS}", text)):
        return found
    for end in range(at + 2, min(at + _WRAPPED_LINES, len(lines)) + 1):
        more = lines[end - 1]
        quoted = more.startswith(">") and not (text.count("<") > text.count(">") and len(more) < 30)
        if text.endswith((":", "：")) or not more or quoted or len(more) > LONGEST:
            break
        if re.match(_STARTS_DATED, more) and re.search(_DATE, more) and re.search(_DATE, text):
            break  # a second date begins an attribution of its own
        text += f" {more}"
        if not found or text.endswith((":", "：")):
            found = _attribution(text, end) or found
    return found


def _attribution(text: str, end: int) -> Opener | None:
    colon = text.endswith((":", "："))
    address, time, date = (bool(re.search(pattern, text)) for pattern in (_ADDRESS, _TIME, _DATE))
    if not (colon or address or (time and date) or text.endswith("wrote")):
        return None
    facts = address + time + date
    verb = re.search(phrases.WROTE, text.lower())
    dated = bool(re.match(_STARTS_DATED, text)) and (date or (time and address))
    if dated:
        # The verb is the last word, or (as in German) comes before the name and a colon.
        wrote = verb and (colon or len(text[verb.end() :].strip(" .-")) < 4)
        named = re.search(r"@[^\s<>]+ ?>+\)?(?: [^\s:]+){0,3} ?[:：]$", text)
        logged = re.search(r"\d:\d\d:\d\d", text)
        if (wrote and facts > 1) or (named and facts == 3 and not logged):
            return Opener(end, text, sure=True, dated=True)
        by_name = colon and time and re.search(r"\d,? (?:[^\W\d]+,? ){0,2}[A-ZÀ-Þ]\w+ [^\d]*$", text)
        if wrote or by_name or (address and (colon or text.endswith(">"))):
            return Opener(end, text, sure=False, dated=True)
        return None
    if re.fullmatch(r">>> .{1,150}\d:\d\d.{0,9} >>>", text) and date:  # GroupWise
        return Opener(end, text, sure=True, dated=True)
    if not (colon or (verb and verb.end() == len(text))):
        return None
    if re.match(rf"(?:{phrases.QUOTING}) ", text.lower()) and facts:
        return Opener(end, text, sure=False)
    # Otherwise the author comes first, and a sentence of the sender's must not pass for a name.
    author = re.split(r"[<(\[]|\S+@", text[: verb.start()] if verb else text, maxsplit=1)[0]
    if _is_name(author) and (verb or (address and date)):
        return Opener(end, text, sure=bool(verb) and (facts > 1 or (address and "<" in text)), dated=date)
    return None


def _is_name(text: str) -> bool:
    words = re.sub(r'"[^"]*"|\b(?:via|van|von|der?|da|hat|ha|a|heeft)\b', " ", text).strip("-* ").split()
    if words and words[0].lower() in ("he", "she", "they", "i", "we", "it", "the", "my", "our"):
        return False
    return len(words) == 1 or (len(words) < 8 and sum(word[0].islower() for word in words) * 2 <= len(words))


def _is_original(line: str) -> bool:
    return bool(re.search(phrases.ORIGINAL, line.lower()))


def _banner(lines: Sequence[str], at: int, subject: str) -> Opener | None:
    """ "-----Original Message-----" or a bare rule, with the headers or attribution under it."""
    line = lines[at]
    if len(line) < LONGEST and re.fullmatch(RULE, line):
        below = next_text(lines, at + 1)
        return headers(lines, below, subject, line) or attribution(lines, below)
    title = re.match(
        r"[-‐—_=*]{2,} ?([^\W\d][^-‐—_=*]*(?:-\w+)?) ?[-‐—_=*]{2,}|Original Message\b", line[:LONGEST]
    )
    if not title or not _is_original(title[0]):
        return None
    below = next_text(lines, at + 1)
    if found := headers(lines, below, subject, line) or attribution(lines, below):
        return found._replace(sure=True)
    # The headers may be run together, or have no colons. Without them this is a person's own heading.
    near = " ".join(text[:LONGEST] for text in lines[at : below + 5])
    quoted = below < len(lines) and lines[below].startswith(">")
    labelled = re.search(rf"(?:^|[-| ])(?:{phrases.FROM}) ?[:：|]", near.lower())
    return Opener(at + 1, near, sure=True) if quoted or labelled or re.search(_TIME, near) else None


def headers(lines: Sequence[str], at: int, subject: str, banner: str = "") -> Opener | None:
    """From, Sent, To and Subject lines, in any order."""
    fields: dict[str, str] = {}
    end = at
    for index in range(at, min(at + _BLOCK_LINES, len(lines))):
        field = re.fullmatch(_LABEL, lines[index][:LONGEST])
        if field and field[1].lower() not in fields:
            fields[label := field[1].lower()] = field[2].strip()
            end = index + 1
        elif not fields or field or index - end > 1 or lines[index].startswith(">"):
            break
        elif lines[index]:  # a wrapped value, unless the block has ended
            if not lines[index - 1]:
                break
            fields[label] += f" {lines[index][:LONGEST]}"
    if len(fields) < 2 or fields.keys() & {"received", "return-path"}:  # raw headers are pasted by people
        return None

    def value(pattern: str) -> str | None:
        return next((text for label, text in fields.items() if re.fullmatch(pattern, label)), None)

    first, author, title = next(iter(fields.values())), value(phrases.FROM), value(phrases.SUBJECT)
    timed = any(re.search(_DATE, text) and re.search(_TIME, text) for text in fields.values())
    ours = bool(subject) and any(topic(text) == topic(subject) for text in fields.values())
    if author is None:  # an unknown language: only Outlook's own marks will do
        marked = ours or "mailto:" in first or banner.startswith("_" * 20) or _is_original(banner)
        return Opener(end, first, sure=True) if len(fields) > 2 and timed and marked else None
    label, text = next(iter(fields.items()))
    known = "|".join((phrases.FROM, phrases.SENT, phrases.SUBJECT, "to|an"))
    if not (re.fullmatch(known, label) or (re.search(_DATE, text) and re.search(_TIME, text)) or banner):
        return None  # "Note: ..." just above the block is the sender's
    dated = timed or value(phrases.SENT) is not None
    addressed = any(re.search(_ADDRESS, text) for text in fields.values())
    evidence = dated + (title is not None) + addressed + ours + bool(banner) + ("sent" in fields)
    enough = evidence > 1 and (dated or ours or banner) if len(fields) > 2 else evidence > 2
    return Opener(end, author, sure=True) if enough else None


def topic(subject: str) -> str:
    """A subject without its "Re:" and tags."""
    return " ".join(re.sub(r"\[[^\[\]]*\]|\b\w{1,7} ?[:：]", " ", subject[:LONGEST]).lower().split())
