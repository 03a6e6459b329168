"""What the sender newly wrote in a mail, and whether that is one of our words. Pure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.mail.text import quotes, words
from claude_mail.mail.text.sent import Sent, remember
from claude_mail.mail.text.words import BUTTON, CODE, Word

__all__ = ["BUTTON", "CODE", "Sent", "Word", "Written", "asks_question", "read", "remember"]


class Written(NamedTuple):
    text: str  # for the agent
    history: str = ""  # quoted text that is not ours
    word: Word | None = None
    doubt: str = ""  # the words that keep it from being `resembles`
    ending: str = ""  # may turn out to be how this sender signs
    rest: str = ""  # further words after a stop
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
    text = quotes.strip_history(body, subject, bot) if in_thread else body
    return Written(text, word=words.recognise(body, subject, from_header))


def asks_question(text: str) -> bool:
    return bool(re.search("[?？]", text))
