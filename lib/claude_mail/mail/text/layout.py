"""Takes a reply apart: the sender's words above, inside and below the quote.

Where the quote is of a mail that we sent, the two are compared. Otherwise `quotes` goes by shape.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from claude_mail.mail.text import (
    ATTACHED_MESSAGE,
    banners,
    compare,
    opener_words,
    openers,
    quotes,
    signoffs,
    subjects,
)
from claude_mail.mail.text.sent import Sent

_CONTEXT_LINES, _CONTEXT_CHARACTERS = 3, 500
_NEAR = 60  # lines: how far above our first words the client's opener may start


class ReplyParts(NamedTuple):
    text: str  # for the agent
    history: str  # quoted, and not ours
    above: list[str]
    inside: list[str]  # typed into the quote, or possibly so
    below: list[str]
    quotes: bool
    compared: bool = False  # so `inside` was certainly typed there
    excerpt: str = ""  # the quote, if it was cut down to some of the held actions


def of(body: str, subject: str, sender: str, bot: str, ours: Sequence[Sent]) -> ReplyParts:
    own, banner, attached = body.replace("\r\n", "\n").partition(ATTACHED_MESSAGE)
    found, comparable = None, bool(ours and ours[0].text)
    if comparable and not subjects.is_forward(subject) and own.count("\n") <= quotes.MAX_LINES:
        own, first, found = _search(own, subject, ours)
        if found and (marked := _with_marks(own, found)) != own:
            own, first, found = _search(marked, subject, ours)
        if found and (layout := _around(own, found, first, subject, sender, bot, ours)):
            text = "\n\n".join(filter(None, (layout.text, banner + attached)))
            return layout._replace(text=text, below=[*layout.below, *(banner + attached).splitlines()])
    return _by_shape(body, subject, bot, comparable, partly_ours=bool(found))


def _search(text: str, subject: str, ours: Sequence[Sent]) -> tuple[str, int | None, compare.Found | None]:
    lines = quotes.unglued(text.split("\n"))
    first, top = quotes.first(lines, subject)
    text = "\n".join(lines)
    return text, first, compare.find(text, sum(len(line) + 1 for line in lines[: top or 0]), ours)


def _with_marks(text: str, found: compare.Found) -> str:
    """With `>` for the indent by which mailx and Outlook for Mac mark a quote."""
    start, last = (text.rfind("\n", 0, at) + 1 for at in (found.start, found.end))
    indent = re.match(r"\t| {4}|\| ", text[start : start + 4])
    if not indent or not text.startswith(indent[0], last) or found.share < 0.5:
        return text
    return (
        text[:start]
        + re.sub(f"(?m)^{re.escape(indent[0])}", "> ", text[start : found.end])
        + text[found.end :]
    )


def _by_shape(body: str, subject: str, bot: str, comparable: bool, partly_ours: bool) -> ReplyParts:
    above, quoted, below = quotes.split(body, subject)
    if not quoted:  # one with no opener, which the agent gets since it might be pasted
        above = list(takewhile(lambda line: not line.startswith(">"), lines := above))
        quoted = list(takewhile(lambda line: line[:1] in ("", ">"), lines[len(above) :]))
        below = lines[len(above) + len(quoted) :]
    text = [line for line in map(signoffs.tidy, quoted) if line]
    marked = bool(text) and text[-1].startswith(">")
    if partly_ours or (comparable and not marked):  # anything in it could have been typed there
        inside = text
    else:
        inside = list(filter(signoffs.is_afterthought, text[:1] if marked else text))
    return ReplyParts(*quotes.without_history(body, subject, bot), above, inside, below, bool(quoted))


def _around(
    text: str,
    found: compare.Found,
    first: int | None,
    subject: str,
    sender: str,
    bot: str,
    ours: Sequence[Sent],
) -> ReplyParts | None:
    """None unless this is a quote of our mail itself, not a few of its words or a quote within a quote."""
    head = text[: found.start].split("\n")
    if first is None and found.share < 0.8:
        return None
    start, end = _opener(head, subject, first)
    earlier = quotes.authors(head[:start], subject)
    address = re.search(r"[^\s<>]+@[^\s<>]+", sender.lower())
    if address and any(address[0] in author.lower() for author in earlier):
        return None
    line_end = (text + "\n").index("\n", found.end)
    marked = head[-1].lstrip().startswith(">")
    tail = text[line_end:].split("\n")
    quoted_tail = list(takewhile(lambda line: marked and line.lstrip()[:1] in ("", ">"), tail))
    last = text[found.end : line_end] + "\n".join(quoted_tail)
    gap = banners.without_banner(_unmarked(re.sub(r"(?m)^[>\s]*1[.)]\s+\Z", "", "\n".join(head[end:]))))
    others = len(compare.words(gap + last)) + sum(len(compare.words(text[a:b])) for a, b in found.typed)
    scant = found.share < 0.5 and (found.size < others or (not marked and found.purity < 0.3))
    if scant and not (bot and bot.lower() in "".join(head[start:end][:2]).lower()):
        return None

    titles = [subject, *(sent.subject for sent in ours)]
    people = f"{sender} {bot} {ours[0].author}"
    in_opener = opener_words.typed([_unmarked(line) for line in head[start:end]], titles, people)
    inside, parts, at = [*in_opener], [*in_opener], found.start
    if compare.words(gap):
        inside.append(_unmarked(gap))
        parts.append(inside[-1])
    for a, b in (*found.typed, *([(found.end, found.end + len(last))] if compare.words(last) else [])):
        a, b = _widened(text, a, b)
        inside.append(_unmarked(text[a:b]))
        parts.append(f"{_context(text[at:a])}\n{inside[-1]}".strip())
        if (rest := text[b : found.end].partition("\n")[0]) and compare.words(rest):
            parts[-1] += f"\n> {rest.strip()[:_CONTEXT_CHARACTERS]}"
        at = b
    above, below = head[:start], tail[len(quoted_tail) :]
    kept, history = _without_own_history(below, subject, address[0] if address else "")
    top, bottom = "\n".join(above).rstrip(), kept.strip("\n").rstrip()
    if bottom and not (top and signoffs.is_footer(kept.split("\n"))) and at < found.end:
        whole = marked and found.share < 0.5  # trimmed to what is being answered
        bottom = f"{_context(text[at:line_end], whole)}\n\n{bottom}"
    shown = "\n\n".join(filter(None, (top, *parts, bottom))) or text
    inside += filter(signoffs.is_afterthought, history.split("\n"))
    excerpt = " ".join(_context(text[found.start : found.end]).split()) if found.cuts_list else ""
    return ReplyParts(
        shown, history, above, inside, kept.split("\n"), quotes=True, compared=True, excerpt=excerpt
    )


def _opener(head: list[str], subject: str, first: int | None) -> tuple[int, int]:
    """The lines with which the client introduces the quote that begins in the last line of `head`."""
    last = len(head) - 1
    bare = [re.sub(r"^[> ]+(?!.*>>>$)", "", signoffs.tidy(line)) for line in head]
    span, at = None, max(first or 0, last - _NEAR)
    while first is not None and (at := openers.next_text(bare, at)) <= last:
        opener = openers.find(bare, at, subject)
        span, at = ((at, opener.end), opener.end) if opener else (span, at + 1)
    if span:  # "CAUTION: …" looks like one more header
        banner = (
            at for at in range(span[0] + 1, span[1]) if not bare[at - 1] and banners.has_banner(bare[at])
        )
        return span[0], next(banner, span[1])
    start = last - len(list(takewhile(lambda line: line.lstrip().startswith(">"), reversed(head[:-1]))))
    start = start if first is None or first < last - _NEAR else min(start, first)
    return start, start


def _without_own_history(lines: list[str], subject: str, address: str) -> tuple[str, str]:
    """Some clients quote the sender's earlier mails under ours. Anybody else's was pasted there."""
    first, _ = quotes.first(lines, subject)
    if first is not None and address and address in "".join(quotes.authors(lines, subject)[:1]).lower():
        above, history, below = quotes.split("\n".join(lines), subject)
        return "\n".join(above + below), "\n".join(history)
    return "\n".join(lines), ""


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    """With the punctuation that was typed around the words."""
    start += len(text[start:end]) - len(text[start:end].lstrip(")]\"'”’*`.,:;!?"))  # that is ours
    while start and text[start - 1] in "([\"'“‘/-$#@":
        start -= 1
    while end < len(text) and text[end] in ")]\"'”’.,;!?%/":
        end += 1
    return start, end


def _unmarked(text: str) -> str:
    return re.sub(r"(?m)^[> \t]+", "", text).strip()


def _context(text: str, whole: bool = False) -> str:
    """The end of a stretch of our mail, as a quote."""
    lines = [line for line in _unmarked(text).split("\n") if re.search(r"\w", line)]
    shown = "\n".join(lines if whole else lines[-_CONTEXT_LINES:])
    shown = shown if whole or len(shown) <= _CONTEXT_CHARACTERS else "…" + shown[-_CONTEXT_CHARACTERS:]
    return "\n".join(f"> {line.rstrip()}" for line in shown.splitlines())
