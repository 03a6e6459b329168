"""What the sender newly wrote in a mail, and whether that is one of our words. Pure.

A word that cannot be taken back counts only if nothing else is new: in the text, the quote or the subject.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.mail.text import ATTACHED_MESSAGE, word_forms
from claude_mail.mail.text.sent import Sent, remember
from claude_mail.mail.text.word_forms import BUTTON, CODE, Word

__all__ = ["BUTTON", "CODE", "Sent", "Word", "Written", "asks_question", "read", "remember"]

_ENDING_LINES, _ENDING_CHARACTERS = 100, 8000
_ASKING = (
    r"[?？؟](?!\w)|\b(?:let me know|tell me (?:if|whether|which|what|how)|(?:should|shall) (?:i|we)"
    r"|(?:want|like) me to|please (?:confirm|choose|pick|advise)|say the word"
    r"|if you(?:.d| would)? (?:like|want))\b"
)


class Written(NamedTuple):
    text: str  # for the agent
    history: str = ""  # quoted text that is not ours
    word: Word | None = None
    doubt: str = ""  # the words that keep it from being `resembles`
    ending: str = ""  # may turn out to be how this sender signs
    rest: str = ""  # further words after a stop, or after a no with a code
    resembles: Word | None = None


def read(
    body: str,
    subject: str,
    from_header: str,
    *,
    bot: str,
    in_thread: bool,
    ours: Sequence[Sent] = (),
    endings: Sequence[tuple[int, str]] = (),
    excused: str = "",
    topic: str = "",
) -> Written:
    """`body` is the whole text and `subject` has no phrase; secrets are hidden in both.

    `ours` is what we mailed to this sender in the thread, and `topic` the subject that a button was given.
    `endings` are the thread and `ending` of their earlier requests. `excused` is an earlier `doubt` that
    they have declared to be their footer.
    """
    lines = body.partition(ATTACHED_MESSAGE)[0].strip().split("\n")
    if not (in_thread or ours or _may_be_word(lines, subject)):
        return Written(body, ending=_ending(lines))
    # Compiling the patterns for quotes and signatures takes longer than all else that a first request needs.
    from claude_mail.mail.text import layout, our_words, subjects

    parts = layout.of(body, subject, from_header, bot, ours)
    titles = [title for title in (topic, *(sent.subject for sent in ours)) if title]
    retitled = subjects.added(subject, titles)
    meant = our_words.of(parts, subject, retitled, our_words.SigningHabits(from_header, endings, excused))
    text, history = (parts.text, parts.history) if in_thread else (body, "")
    if retitled and in_thread and not meant.word:
        text = f"{text.rstrip()}\n\n(The subject was changed to: {subject})".lstrip()
    ending = "" if meant.word or meant.resembles else _ending([*parts.above, *parts.below])
    return Written(text, history, meant.word, meant.doubt, ending, meant.rest, meant.resembles)


def asks_question(text: str) -> bool:
    """Whether a "yes" to these words of the agent's could be an answer to them."""
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", " ", text)
    return bool(re.search(_ASKING, prose, re.IGNORECASE))


def _may_be_word(lines: list[str], subject: str) -> bool:
    """A word opens a line near the top, or the subject, or stands under a quote."""
    top = [line for line in lines[:10] if line.strip()][:3]
    if any(line.startswith(">") for line in lines[:100]):
        return True
    return any(
        word_forms.may_hold_word(line) and word_forms.opens_with_word(line) for line in (subject, *top)
    )


def _ending(lines: list[str]) -> str:
    """Never the first line, so that nothing is learned from words that are all the sender wrote."""
    lines = [line.strip() for line in lines[-10 * _ENDING_LINES :] if line.strip()]
    lines = lines[2 if lines and word_forms.is_greeting(lines[0]) else 1 :][-_ENDING_LINES:]
    while sum(map(len, lines)) > _ENDING_CHARACTERS:
        del lines[0]
    return "\n".join(lines)
