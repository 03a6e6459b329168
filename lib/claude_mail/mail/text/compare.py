"""Finds a mail of ours inside a reply, and what was typed into it.

Clients rewrap a quote, change its punctuation and rewrite its links, so only words are compared.
Words that are missing do not matter: people trim quotes.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from claude_mail.mail.text.sent import PAGE_FOLLOWS, Sent

LINK = "://"  # stands for any address of a page
_OPTIONAL = (LINK, "~~")  # a client may leave these out of a quote
_ANCHOR = 4  # this many of our words in a row are no coincidence
_MARKED = r"^[ \t]*>"
_FULL_LINE = 70
_MOST_MAILS = 20
_MOST_PAIRS = 2_000_000  # of equal words; above it, difflib starts from the rare ones only
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af"  # scripts that wrap inside words
_TOKEN = (
    # What a client adds: a link's address beside its text, and a picture's name.
    r"(?P<added><[ >\n]{0,9}(?:https?|mailto|tel):[^<>\s]*+(?:[ \n>]{1,9}[^<>\s]*[%=&/][^<>\s]*+)*\s?>"
    r"|[(\[] ?(?:https?://|mailto:)[^\s()\[\]]++ ?[)\]]|\[(?:image|cid):[^\[\]\n]{0,200}\]|mailto:\S++)"
    r"|(?P<link>https?://[^\s<>]++)"
    rf"|[^\W_{_UNSPACED}]++(?:[\u0300-\u036f\xad\u200b-\u200d\u2060]++[^\W_{_UNSPACED}]*+)*+|[^\W_]"
    r"|~~|[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]"  # struck out, or an emoji
)


class Token(NamedTuple):
    word: str
    start: int
    end: int


class Found(NamedTuple):
    """Offsets into the reply."""

    start: int
    end: int
    typed: list[tuple[int, int]]
    share: float  # how much of our mail is there
    purity: float  # how much of the text from the first place looked at is ours
    size: int  # in words of ours
    cuts_list: bool  # it shows some of the held actions, but not all


def tokens(text: str, start: int = 0, most: int | None = None) -> list[Token]:
    found = (each for each in re.compile(_TOKEN).finditer(text, start) if not each["added"])
    return [Token(LINK if each["link"] else _folded(each[0]), *each.span()) for each in islice(found, most)]


def words(text: str) -> list[str]:
    return [token.word for token in tokens(text)]


def find(reply: str, start: int, ours: Sequence[Sent]) -> Found | None:
    """The mail of ours that `reply` quotes most of, from `start` on."""
    found = _best(reply, start, ours)
    if not found or not re.compile(_MARKED, re.MULTILINE).search(reply, start):
        return found
    # Where a quote is marked, an unmarked line is the sender's even if it repeats our words.
    masked = _masked(reply)
    marked = (
        found
        if masked[found.start : found.end] == reply[found.start : found.end]
        else _best(masked, start, ours)
    )
    return found if found.share >= 0.5 and (not marked or 2 * marked.size < found.size) else marked


def _masked(reply: str) -> str:
    """With other letters in each unmarked line, unless a full quoted line overflowed into it."""
    lines = reply.split("\n")
    for at, (before, line) in enumerate(pairwise(["", *lines])):
        full = re.match(_MARKED, before) and len(before) + len(line.partition(" ")[0]) >= _FULL_LINE
        if not (re.match(_MARKED, line) or full):
            lines[at] = re.sub(r"\w", "ʘ", line)
    return "\n".join(lines)


def _best(reply: str, start: int, ours: Sequence[Sent]) -> Found | None:
    """The mail that is answered comes first, and is usually the one."""
    tokens_of = cache(tokens)
    for mails in (ours[:1], ours[:_MOST_MAILS]):
        halves = [half for sent in mails for half in sent.text.split(PAGE_FOLLOWS) if half.strip()]
        quote = tokens(reply, start, 10_000 + max(map(len, halves), default=0))
        pairs = set(_pairs(quote))
        halves.sort(key=lambda half: -len(pairs.intersection(_pairs(tokens_of(half)))))
        results = (_align(reply, quote, half, tokens_of(half), ours[0].actions) for half in halves[:3])
        found = max(filter(None, results), key=lambda each: (each.size, -len(each.typed)), default=None)
        if len(ours) == 1 or (found and found.share > 0.9 and not found.typed and found.purity > 0.9):
            break
    return found


def _pairs(found: list[Token]) -> Iterator[tuple[str, str]]:
    return pairwise([token.word for token in found])


def _folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    return re.sub(r"[\xad\u200b-\u200d\u2060]", "", unicodedata.normalize("NFKC", word)).casefold()


def _align(
    reply: str, quote: list[Token], text: str, mail: list[Token], actions: Sequence[str]
) -> Found | None:
    theirs, ours = [token.word for token in quote], [token.word for token in mail]
    blocks = _believed(_blocks(theirs, ours), text, mail)
    if not blocks:
        return None
    typed = []
    for before, after in pairwise(blocks):
        added = quote[before.a + before.size : after.a]
        missing = ours[before.b + before.size : after.b]
        if added and _numbers_an_item(reply, added[-1]):
            added = added[:-1]
        if added and not _is_rewritten([token.word for token in added], missing):
            typed.append((added[0].start, added[-1].end))
    size, last = sum(block.size for block in blocks), blocks[-1]
    end = quote[last.a + last.size - 1].end
    return Found(
        quote[blocks[0].a].start,
        end,
        typed,
        size / len(ours),
        size / len(quote),
        size,
        len(actions) > 1 and _cuts_list(ours, blocks, [words(action) for action in actions]),
    )


def _cuts_list(ours: list[str], blocks: list[Match], actions: list[list[str]]) -> bool:
    """Whether the quote shows part of the list, or names an action, and lacks another."""
    text, spans = f" {' '.join(ours)} ", list[range]()
    end = len(text)
    for action in reversed(actions):  # the list comes after any mention of them
        if action and (at := text.rfind(f" {' '.join(action)} ", 0, end)) >= 0:
            first, end = text.count(" ", 0, at), at + 1
            spans.insert(0, range(first, first + len(action)))
    quoted = {at for block in blocks for at in range(block.b, block.b + block.size)}
    if len(spans) < 2 or all(2 * len(quoted.intersection(span)) > len(span) for span in spans):
        return False
    heading = min(after.start - before.stop for before, after in pairwise(spans)) // 2
    shown = f" {' '.join(ours[at] for at in sorted(quoted))} "
    in_list = quoted.intersection(range(spans[0].start - heading, spans[-1].stop))
    return bool(in_list) or any(f" {' '.join(action)} " in shown for action in actions)


def _blocks(theirs: list[str], ours: list[str]) -> list[Match]:
    return _Matcher(theirs, ours).get_matching_blocks()[:-1]


class _Matcher(SequenceMatcher[str]):
    """Finds a long match among runs of words. Few of those are equal, while each "the" equals every other."""

    def __init__(self, theirs: list[str], ours: list[str]) -> None:
        super().__init__(None, theirs, ours, autojunk=_is_repetitive(theirs, ours))
        runs = [list(zip(*(each[at:] for at in range(_ANCHOR)), strict=False)) for each in (theirs, ours)]
        self._runs = SequenceMatcher(None, runs[0], runs[1], autojunk=_is_repetitive(*runs))

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        more = _ANCHOR - 1
        if ahi and bhi and min(ahi - alo, bhi - blo) > more:
            found = self._runs.find_longest_match(alo, ahi - more, blo, bhi - more)
            if found.size:
                return Match(found.a, found.b, found.size + more)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _is_repetitive(theirs: Sequence[object], ours: Sequence[object]) -> bool:
    counts = Counter(ours)
    return sum(counts[each] for each in theirs) > _MOST_PAIRS


def _believed(blocks: list[Match], text: str, mail: list[Token]) -> list[Match]:
    """A few typed words may equal some that were trimmed, so a short run counts only in its place."""

    def is_line(block: Match) -> bool:
        first, after = block.b, block.b + block.size
        opens = first == 0 or "\n" in text[mail[first - 1].end : mail[first].start]
        return opens and (after == len(mail) or "\n" in text[mail[after - 1].end : mail[after].start])

    def adjoin(one: Match, other: Match) -> bool:
        between = mail[one.b + one.size : other.b]
        return len(between) < _ANCHOR and all(token.word in _OPTIONAL for token in between)

    sure = [b.size >= min(_ANCHOR, len(mail)) or (b.size > 1 and is_line(b)) for b in blocks]
    neighbours = list(pairwise(range(len(blocks))))
    for one, other in (*neighbours, *reversed(neighbours)):
        if sure[one] != sure[other] and adjoin(blocks[one], blocks[other]):
            sure[one] = sure[other] = True
    return [block for block, keep in zip(blocks, sure, strict=True) if keep]


def _numbers_an_item(reply: str, token: Token) -> bool:
    """HTML has no words for the numbers of a list, but a client that quotes it as text writes them."""
    before, after = reply[max(0, token.start - 40) : token.start], reply[token.end : token.end + 3]
    return token.word.isdecimal() and bool(re.search(r"\n[>\s]*\Z", before) and re.match(r"[.)]\s", after))


def _is_rewritten(added: list[str], missing: list[str]) -> bool:
    """The same words, cut elsewhere by a line's end or by markup, or a link that a gateway or client made."""
    if LINK in added:  # its pieces, where it was wrapped
        return bool(missing) and all(word == LINK or not word.isalpha() for word in added)
    return "".join(added) == "".join(word for word in missing if word not in _OPTIONAL)
