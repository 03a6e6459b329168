"""The lines that a mail client puts before a quote: attributions, banners and blocks of headers.

People write such lines too ("On Monday the server wrote:"), so less is asked of one that stands over
`>` lines than of one that would claim all the unmarked text below it.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from claude_mail.mail.text import client_phrases

LONGEST = 400  # no client writes a longer attribution
RULE = r"(?:[-_=*~—–‐─━] ?){3,}"
_WRAPPED_LINES = 4
_BLOCK_LINES = 40

_ADDRESS = r"[\w\]]@[\w\[]"
_TIME = r"\d[:：h]\d\d(?!\d)|\b(?:kl|klo)\.? \d\d?\.\d\d"
_DATE = r"(?<!\d)(?:(?:19|20|25)\d\d(?!\d)|\d\d?[./-]\d\d?[./-]\d\d)"
_STARTS_DATED = rf"[-\s]*(?:(?:{client_phrases.ON}) ?(?:\S+ ){{0,4}}?|[^\s.,]+[.,]+ (?:\S+ )?|\w{{2,4}} )?\d"
_COLONS = (":", "：")
_FRAMED = r"[-‐—_=*]{2,}+ ?[^\W\d].{1,60}?[-‐—_=*]{2,}"
_PASTED_SOURCE = r"(?:Received|Return-Path|Delivered-To): |From [0-9a-f]{40} "  # raw headers, or a patch
_LABEL = r"\*{0,2}([^\W\d][^:：*<>@|]{0,24}?)\*{0,2} ?[:：](?!//)\*{0,2}(.*)"


class Opener(NamedTuple):
    end: int  # the index of the line after it
    author: str  # the part of it that names the quote's author
    sure: bool  # only a client writes this, so unmarked text below it is a quote
    dated: bool = False


def find(lines: Sequence[str], at: int, subject: str) -> Opener | None:
    """The opener that starts at `lines[at]`. The lines are trimmed, with single spaces."""
    if not re.search(r"[:：@<]|\d{4}|\d[./]\d|^[\W_]|wrote$|^Original", lines[at]):
        return None
    return (
        _banner(lines, at, subject)
        or _lotus(lines, at)
        or attribution(lines, at)
        or headers(lines, at, subject)
    )


def announces_forward(lines: Sequence[str], at: int) -> bool:
    """A line that introduces someone else's mail: "Begin forwarded message:", or "Summarise this:"."""
    line = lines[at]
    if len(line) > LONGEST:
        return False
    if re.match(_PASTED_SOURCE, line):
        return True
    framed = re.match(_FRAMED, line)
    if framed and re.search(client_phrases.FORWARDED, framed[0].lower()):
        return True
    below = next_text(lines, at + 1)
    if below == len(lines) or not re.fullmatch(_LABEL, lines[below][:LONGEST].lstrip("> ")):
        return False
    if not headers([text.lstrip("> ") for text in lines[below : below + _BLOCK_LINES]], 0, ""):
        return False
    titled = len(line) < 40 and re.search(client_phrases.FORWARDED, line.lower()) and line[-1] not in ".!,"
    return bool(framed or titled or line.endswith(_COLONS))


def labelled(line: str) -> tuple[str, str]:
    """The label and value of a line such as `Sent: Monday`. Any other line is all value."""
    field = re.fullmatch(_LABEL, line)
    return (field[1].strip(), field[2]) if field and not re.search(r"\d", field[1]) else ("", line)


def is_label(line: str) -> bool:
    """One that Lotus Notes puts on a line of its own."""
    return line.lower() in ("to", "cc", "subject")


def trailing(line: str) -> str:
    """What follows the colon, address, time, verb or frame with which a client would end this line."""
    if line.endswith(("<", ",")):  # it goes on in the next
        return ""
    zone = r"(?: ?(?:[ap]\.? ?m\b\.?|uhr|(?-i:[A-Z]{3,4})\b|[+-]\d[\d:]*"
    zone += r"|\((?:UTC|GMT)[^()]*\)[\w ,.&()]*|\(\w+\)))*"
    time = rf"(?:\d(?:[:.h/-]\d+)+|\d{{4}}|\d+日){zone}"
    ends = re.finditer(
        rf"(?i)[:：](?!\d)|--+|‐‐+|\w@[\w.-]+|\d*{time}|(?:{client_phrases.WROTE})\w*", line[:LONGEST]
    )
    return line[max((found.end() for found in ends), default=len(line)) :]


def next_text(lines: Sequence[str], at: int) -> int:
    while at < len(lines) and not lines[at]:
        at += 1
    return at


def attribution(lines: Sequence[str], at: int) -> Opener | None:
    """Such as `On DATE, NAME wrote:`, which clients wrap anywhere, even before the closing `>:`."""
    text = lines[at] if at < len(lines) else ""
    if not text or len(text) > LONGEST:
        return None
    found = _attribution(text, at + 1)
    by_date = re.search(f"{_DATE}|^(?:{client_phrases.ON}) .*{_TIME}", text) and re.match(_STARTS_DATED, text)
    if not by_date and not ("<" in text and _is_name(text.partition("<")[0])):
        return found
    for end in range(at + 2, min(at + _WRAPPED_LINES, len(lines)) + 1):
        more = lines[end - 1]
        quoted = more.startswith(">") and not (text.count("<") > text.count(">") and len(more) < 30)
        if text.endswith(_COLONS) or not more or quoted or len(more) > LONGEST:
            break
        if _stands_alone(more, text):
            break
        text += f" {more}"
        if not found or text.endswith(_COLONS):
            found = _attribution(text, end) or found
    return found


def _stands_alone(line: str, above: str) -> bool:
    """Whether an attribution begins with `line`, so that `above` is the sender's and not its first half."""
    if re.search(_DATE, line):
        return bool(re.search(_DATE, above) or not re.search(client_phrases.WROTE, above))
    if "@" in line and "@" in above:
        return above.count("<") <= above.count(">") and "mailto" not in line
    unfinished = re.search(_TIME, above) or above.endswith(("<", "(", ","))
    return not unfinished and bool(
        (re.search(_TIME, line) and re.match(f"(?:{client_phrases.ON}) ", line)) or _attribution(line, 0)
    )


def _attribution(text: str, end: int) -> Opener | None:
    colon = text.endswith(_COLONS)
    if not (colon or "@" in text or ":" in text or "wrote" in text):
        return None
    address, time, date = (bool(re.search(pattern, text)) for pattern in (_ADDRESS, _TIME, _DATE))
    facts = address + time + date
    if not (colon or facts > 1 or "wrote" in text):
        return None
    verb = re.search(client_phrases.WROTE, text.lower())
    # The verb is the last word or, as in German, comes before the name and a colon.
    wrote = bool(verb and (colon or len(text[verb.end() :].strip(" .-")) < 4 or "> wrote: " in text))
    if re.match(_STARTS_DATED, text) and (date or (time and (address or wrote))):
        named = re.search(r"@[^\s<>]+ ?>+\)?(?: [^\s:]+){0,3} ?[:：]$", text)
        logged = re.search(r"\d:\d\d:\d\d", text)
        sure = (wrote and facts > 1) or bool(named and facts == 3 and not logged)
        by_name = colon and time and re.search(r"\d,? (?:[^\W\d]+,? ){0,2}[A-ZÀ-Þ][a-zß-ž]+\b\D*$", text)
        likely = sure or wrote or by_name or (address and (colon or text.endswith(">")))
        return Opener(end, text, sure, dated=True) if likely else None
    if date and re.fullmatch(r">>> .{1,150}\d:\d\d.{0,9} >>>", text):  # GroupWise
        return Opener(end, text, sure=True, dated=True)
    if (colon or date) and facts and re.match(rf"(?:{client_phrases.QUOTING}) ", text.lower()):
        return Opener(end, text, sure=date and time)
    # Otherwise the author comes first, and a sentence of the sender's must not pass for a name.
    author = re.split(r"[<(\[]|(?<!\S)[^\s@]+@", text[: verb.start()] if verb else text, maxsplit=1)[0]
    nickname = address and author == author.lower() and author.count(" ") < 3 and ("<" in text or not author)
    if (wrote or (colon and address and date)) and (nickname or _is_name(author)):
        sure = wrote and (facts > 1 or (address and "<" in text) or text.startswith("----"))
        return Opener(end, text, sure, dated=date)
    return None


def _is_name(text: str) -> bool:
    words = re.sub(r'"[^"]*"|\b(?:via|van|von|der?|da|hat|ha|a|heeft)\b', " ", text).strip("-* ").split()
    if not words:
        return '"' in text
    if words[0].lower() in ("he", "she", "they", "i", "we", "it", "the", "my", "our"):
        return False
    return len(words) == 1 or (len(words) < 8 and sum(word[0].islower() for word in words) * 2 <= len(words))


def _is_timed(text: str) -> bool:
    return bool(re.search(_DATE, text) and re.search(_TIME, text))


def _lotus(lines: Sequence[str], at: int) -> Opener | None:
    """Lotus Notes: the author, the time, and then labels on lines of their own."""
    when = next_text(lines, at + 1)
    if (
        "@" not in lines[at]
        or when == len(lines)
        or not re.fullmatch(r"[\d./-]{8,10} [\d:]+(?: [AP]M)?", lines[when])
    ):
        return None
    near = range(when, min(when + 20, len(lines)))
    title = next((n for n in near if re.fullmatch(client_phrases.SUBJECT, lines[n].lower())), None)
    return None if title is None else Opener(min(title + 2, len(lines)), lines[at], sure=True)


def _is_original(line: str) -> bool:
    text = line.lower()
    return bool(
        text and re.search(client_phrases.ORIGINAL, text) and not re.search(client_phrases.FORWARDED, text)
    )


def _is_closed_label(line: str) -> bool:
    return line.endswith(";") and bool(re.fullmatch(_LABEL, line[:LONGEST]))


def _banner(lines: Sequence[str], at: int, subject: str) -> Opener | None:
    """`-----Original Message-----` or a bare rule, with the headers or attribution under it."""
    line = lines[at]
    if len(line) < LONGEST and re.fullmatch(RULE, line):
        below = next_text(lines, at + 1)
        # Yandex puts "To: …;" and "Subject: …;" above its attribution.
        labels = list(takewhile(_is_closed_label, lines[below : below + 3]))
        return headers(lines, below, subject, line) or attribution(lines, below + len(labels))
    title = re.match(rf"{_FRAMED}|Original Message\b", line[:LONGEST])
    if not title or not _is_original(title[0]):
        return None
    below = next_text(lines, at + 1)
    if found := headers(lines, below, subject, line) or attribution(lines, below):
        return found._replace(sure=True)
    # The headers may be run together, or have no colons. Without them this is a person's own heading.
    near = " ".join(text[:LONGEST] for text in lines[at : below + 5])
    quoted = below < len(lines) and lines[below].startswith(">")
    labelled = re.search(rf"(?:^|[-| ])(?:{client_phrases.FROM}) ?[:：|]", near.lower())
    usual = line.startswith("-----") and re.search("messag|mensa|nachricht|bericht", title[0].lower())
    rows = len(list(takewhile(lambda row: row[:1] == "|" == row[-1:], lines[at + 1 : at + 8])))  # NetEase
    return Opener(at + 1 + rows, near, sure=True) if quoted or labelled or usual or _is_timed(near) else None


def headers(lines: Sequence[str], at: int, subject: str, banner: str = "") -> Opener | None:
    """From, Sent, To and Subject lines, in any order."""
    fields: dict[str, str] = {}
    end = at
    for index in range(at, min(at + _BLOCK_LINES, len(lines))):
        field = re.fullmatch(_LABEL, lines[index][:LONGEST])
        if field and index > end and _is_past_headers(field[1].lower(), fields, subject):
            break
        if field and field[1].lower() not in fields:
            fields[label := field[1].lower()] = field[2].strip()
            end = index + 1
        elif not fields or field or index - end > 1 or lines[index].startswith(">"):
            break
        elif lines[index]:  # a wrapped value, unless the block has ended
            if not lines[index - 1]:
                break
            fields[label] += f" {lines[index][:LONGEST]}"
    if len(fields) < 2:
        return None

    def value(pattern: str) -> str | None:
        return next((text for label, text in fields.items() if re.fullmatch(pattern, label)), None)

    first, second, *_ = fields.values()
    author, title = value(client_phrases.FROM), value(client_phrases.SUBJECT)
    timed = any(map(_is_timed, fields.values()))
    ours = bool(subject) and any(_topic(text) == _topic(subject) for text in fields.values())
    if author is None:  # an unknown language: only Outlook's own marks will do
        marked = ours or "mailto:" in first or banner.startswith("_" * 20) or _is_original(banner)
        return Opener(end, first, sure=True) if len(fields) > 2 and _is_timed(second) and marked else None
    label = next(iter(fields))
    # "Note: ..." or "Date: ..." above the block is the sender's.
    joined = lines[at + 1] and re.fullmatch(
        f"{client_phrases.SENT}|{client_phrases.SUBJECT}|to|an|reply-to", label
    )
    if not (joined or banner or re.fullmatch(client_phrases.FROM, label)):
        return None
    dated = timed or value(client_phrases.SENT) is not None
    addressed = any(re.search(_ADDRESS, text) for text in fields.values())
    evidence = dated + (title is not None) + addressed + ours + bool(banner) + ("sent" in fields)
    enough = evidence > 1 and (dated or ours or banner) if len(fields) > 2 else evidence > 2
    return Opener(end, author, sure=True) if enough else None


def _is_past_headers(label: str, fields: dict[str, str], subject: str) -> bool:
    """Under the subject and a blank line, "Summary:" begins the quoted text."""
    titled = any(
        re.fullmatch(client_phrases.SUBJECT, name) or (subject and _topic(text) == _topic(subject))
        for name, text in fields.items()
    )
    return titled and not re.fullmatch(
        f"{client_phrases.FROM}|{client_phrases.SENT}|to|an|cc|reply-to", label
    )


def _topic(subject: str) -> str:
    """A subject without its "Re:" and tags."""
    return " ".join(re.sub(r"\[[^\[\]]*\]|\b\w{1,7} ?[:：]", " ", subject[:LONGEST]).lower().split())
