"""Whether the new text of a mail is one of our words and a signature, and if not, what is in the way."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from claude_mail.mail.text import banners, compare, opener_words, signoffs, subjects, word_forms
from claude_mail.mail.text.layout import ReplyParts
from claude_mail.mail.text.word_forms import Word

_THREADS_TO_LEARN = 2
_MOST_LINES = 300  # searched for a go that stands among other words
_DEVICE_GLUED = r"(?<=\S)(?=(?:Sent|Von|Envoyé|Enviado|Inviato) )"  # Samsung drops the line break


class Meant(NamedTuple):
    word: Word | None = None
    resembles: Word | None = None
    doubt: str = ""
    rest: str = ""


class SigningHabits(NamedTuple):
    """What is known of how a sender signs."""

    header: str  # From, decoded
    endings: Sequence[tuple[int, str]]
    excused: str

    def unsigned(self, lines: list[str]) -> list[str]:
        """Without the last lines that have ended their requests in other threads too, or were excused."""
        tails = _tails(lines)
        threads: dict[tuple[str, ...], set[int]] = {}
        for thread, ending in set(self.endings) if tails else ():
            for tail in _tails(ending.split("\n"), among=tails):
                threads.setdefault(tail, set()).add(thread)
        known = [tail for tail, found in threads.items() if len(found) >= _THREADS_TO_LEARN]
        lines = lines[: min((tails[tail] for tail in known), default=len(lines))]
        tails = _tails(lines)
        excused = _tails(self.excused.split("\n"), among=tails)
        return lines[: min((tails[tail] for tail in excused), default=len(lines))]

    def excuses(self, text: str) -> bool:
        wanted = opener_words.undated(text)
        return any(opener_words.undated(line) == wanted for line in self.excused.split("\n") if line)

    def unheaded(self, lines: list[str]) -> list[str]:
        """Without what a server put above their words: a banner, or lines that were excused."""
        lines = banners.below_banner(lines)
        return list(
            dropwhile(lambda line: not line or (not word_forms.said(line).word and self.excuses(line)), lines)
        )


def of(layout: ReplyParts, subject: str, retitled: str, signer: SigningHabits) -> Meant:
    """`retitled` is what was added to our subject."""
    lines = [signoffs.tidy(line) for line in (*layout.above, "", *layout.below)]
    inside = [text for text in layout.inside if not signer.excuses(" ".join(text.split()))]
    if not layout.quotes and not subjects.is_reply(subject) and _says_nothing(lines, signer):
        lines, retitled = [subjects.without_phrase(subject), *lines], ""
    elif layout.quotes and _says_nothing(layout.above, signer):  # a client's signature may stand on top
        lines = [signoffs.tidy(line) for line in layout.below]
    lines = signer.unheaded(lines)
    if lines and len(pieces := re.split(_DEVICE_GLUED, lines[0][: word_forms.LONGEST], maxsplit=1)) > 1:
        lines[:1] = pieces if signoffs.is_device_line(pieces[1]) else lines[:1]

    if stop := _stop(lines, inside if layout.compared else [], signer):
        return stop
    word, after = _opening(lines, signer)
    if retitled and (signer.excuses(retitled) or word_forms.said(retitled)[:2] == (word, "")):
        retitled = ""
    if word and word.name not in word_forms.IRREVERSIBLE:
        after = signer.unsigned(after)
        if not inside and signoffs.is_closing(after, signer.header):
            return Meant(word)
        return Meant(word, rest=_joined([*after, *inside])) if word.code else Meant()  # so under any footer
    if word:
        after = signer.unsigned(after)
        after = [] if signoffs.is_signature(after, signer.header) else after
        unsure = word.name == "go" and not (
            word.picks or signer.excuses(layout.excerpt)
        )  # all, or only those?
        doubt = _joined(
            [retitled, *(" ".join(text.split()) for text in inside), layout.excerpt * unsure, *after]
        )
        return Meant(resembles=word, doubt=doubt) if doubt else Meant(word)
    return _among_other_words(lines, layout.inside)


def _says_nothing(lines: list[str], signer: SigningHabits) -> bool:
    first = next(filter(None, map(signoffs.tidy, lines)), "")
    if first and not (signoffs.is_delimiter(first) or signoffs.is_device_line(first)):
        return not any(signer.unsigned(lines))
    return signoffs.is_signature(signer.unsigned(lines), signer.header)


def _stop(lines: list[str], inside: list[str], signer: SigningHabits) -> Meant | None:
    for text, others in ((lines, inside), (inside[:1], [*inside[1:], *lines])):
        text = "\n".join(text).strip().split("\n")
        if word_forms.is_greeting(text[0]):
            text = "\n".join(text[1:]).strip().split("\n")
        if found := word_forms.stop(text[0]):
            after = signer.unsigned(text[1:])
            after = [] if signoffs.is_signature(after, signer.header) else after
            return Meant(found[0], rest="\n".join([found[1], *after, *others]).strip())
        if not _says_nothing(lines, signer):
            break
    return None


def _opening(lines: list[str], signer: SigningHabits) -> tuple[Word | None, list[str]]:
    """The word that the first lines amount to, and the lines after it."""
    word, text = None, ""
    for at, line in enumerate(lines):
        if not line:
            continue
        if word and signoffs.is_sign_off(line):
            return word, lines[at:]
        # A number or "always" on a line of its own is not part of the word.
        said = word_forms.said(f"{text}, {line}" if text and not word_forms.said(line).rest else line)
        if said.rest and word:
            return word, lines[at:]
        if said.rest:
            signed = said.word and said.apart and signoffs.is_signature([said.rest], signer.header)
            return (said.word, [said.rest, *lines[at + 1 :]]) if signed else (None, [])
        word, text = said.word, f"{text}, {line}"
    return word, []


def _among_other_words(lines: list[str], inside: list[str]) -> Meant:
    text = [line for line in (*lines, *inside) if line][:_MOST_LINES]
    first = 1 if text and word_forms.is_greeting(text[0]) else 0
    for at, line in enumerate(text):
        word = word_forms.resembles(line) if word_forms.may_hold_word(line) else None
        whole = word and not word_forms.said(line).rest
        if word and (at == first or (whole and not word.weak)):
            others = text[:at] + text[at + 1 :] if whole and len(text) > 1 else text
            return Meant(resembles=word, doubt=_joined(others))
    return Meant()


def _joined(lines: list[str]) -> str:
    return "\n".join(filter(None, lines))


def _tails(lines: list[str], among: dict[tuple[str, ...], int] | None = None) -> dict[tuple[str, ...], int]:
    """The words from each line to the end, and that line. They survive rewrapping and changed links."""
    tails: dict[tuple[str, ...], int] = {}
    tail: tuple[str, ...] = ()
    for at in reversed(range(max(0, len(lines) - 2 * signoffs.MAX_LINES), len(lines))):
        tail = (*compare.words(lines[at][:8000]), *tail)
        if tail and (among is None or tail in among):
            tails[tail] = at
    return tails
