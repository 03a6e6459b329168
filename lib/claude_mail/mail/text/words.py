"""The words that we act on ourselves, when one is all that the sender newly wrote.

A wrong "go" runs held actions, while a missed one merely reaches the agent. So any doubt gives None.
"""

import re
import unicodedata
from typing import NamedTuple

CODE = "[A-Z][2-9][A-Z]-[A-Z][2-9][A-Z]"
BUTTON = "[A-Z2-7]{26}"
_NAMES = "go|no|stop|status|undo"
_OUR_LAST_LINE = r"(?:^|resume )[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"  # the footer's session id
_IRREVERSIBLE = ("go", "undo")


class Word(NamedTuple):
    name: str
    picks: tuple[int, ...] = ()  # ascending; empty means all
    code: str = ""  # a list's or a button's
    always: bool = False
    weak: bool = False  # such as "yes", which may as well answer a question
    argument: str = ""  # the ID of `grants remove ID`


def recognise(text: str, subject: str = "", sender: str = "") -> Word | None:
    """`text` is the whole body, with its quotes. The subject counts when the body says nothing.

    `sender` is the From header, decoded. It tells "go", signed "Ana", from "go", and then "Frankfurt".
    """
    # Most mail is settled here, with nothing more imported or compiled.
    disguised = r"[ｇｎｓｕＧＮＳＵ]|\w{1,5}[\xad\u200b-\u200d\u2060\ufeff]"
    start = rf"(?m)^[^\w>\n]*+(?:(?i:{_NAMES})(?![a-z])|{disguised})"
    if not re.search(start, text) and not re.search(rf"(?i)\b(?:{_NAMES})\b", subject):
        return None
    from claude_mail.mail.text import quotes, signoffs

    above, history, below = ([signoffs.tidy(line) for line in part] for part in quotes.split(text, subject))
    if not history:
        above, history, below = _split_at_marks(above)
    if history and not any(above):  # written under the quote
        above, below = below, []
    elif _typed_into(history, sender):
        return None
    first = next((at for at, line in enumerate(above) if line), len(above))
    line, rest = "".join(above[first : first + 1]), above[first + 1 :]
    if not line or signoffs.is_delimiter(line) or signoffs.is_device_line(line):
        if history or quotes.is_reply(subject):
            return None
        line, rest = signoffs.tidy(re.sub(r"\[(?:ok:[^\[\]]*|hidden)\]", " ", subject, flags=re.I)), above
    elif glued := re.fullmatch(r"(.{2,40}?) ?((?:Sent|Von|Envoyé|Enviado|Inviato) .*)", line):
        line, rest = glued[1], [glued[2], *rest]
    word = _word(line)
    if not word:
        return None
    closes = signoffs.is_signature if word.name in _IRREVERSIBLE else signoffs.is_closing
    return word if closes(rest, sender) and closes(below, sender) else None


def without_signature(text: str) -> str:
    """For a program's input, so only what a client adds by itself: a `-- ` block or a device line."""
    from claude_mail.mail.text import signoffs

    lines = text.rstrip().split("\n")
    for at in range(len(lines) - 1, max(0, len(lines) - signoffs.MAX_LINES), -1):
        line = lines[at].replace("\xa0", " ").removesuffix("\r")
        if line == "-- " or (line == "--" and signoffs.is_signature(lines[at:])):
            del lines[at:]
            break
    if len(lines) > 1 and signoffs.is_device_line(lines[-1]):
        lines.pop()
    return "\n".join(lines).rstrip()


def _split_at_marks(lines: list[str]) -> tuple[list[str], list[str], list[str]]:
    """A quote with no opener, which `quotes` keeps since it might be pasted."""
    start = next((at for at, line in enumerate(lines) if line.startswith(">")), len(lines))
    end = next((at for at in range(start, len(lines)) if lines[at][:1] not in ("", ">")), len(lines))
    return lines[:start], lines[start:end], lines[end:]


def _typed_into(history: list[str], sender: str) -> bool:
    """Whether the sender wrote at the foot of a quote that does not mark its end, or indented a condition."""
    from claude_mail.mail.text import signoffs

    lines = [line for line in history if line]
    if not lines or lines[-1].startswith(">"):
        return bool(lines) and signoffs.is_afterthought(lines[0])
    if any(map(signoffs.is_afterthought, lines[-3:])):
        return True
    end = max((at for at, line in enumerate(history) if re.search(_OUR_LAST_LINE, line)), default=None)
    return end is not None and not signoffs.is_signature(history[end + 1 :], sender)


def _word(line: str) -> Word | None:
    line = unicodedata.normalize("NFKC", line[:200]).translate(dict.fromkeys(range(0x2010, 0x2015), "-"))
    found = re.fullmatch(rf"[¡¿*`]*({_NAMES})\b[*`]*(.*?)([ .!?,;。、*`]*)", line, re.IGNORECASE | re.ASCII)
    if not found or len(line) >= 200:
        return None
    name, details = found[1].lower(), found[2].upper()
    if name in _IRREVERSIBLE and "?" in found[3]:
        return None
    if not details:
        return Word(name)
    code = re.search(rf"(?<= )\(?({CODE})\)?(?![^ ,])", details)
    if code:
        details = details[: code.start()] + details[code.end() :]
    picks = _picks(details) if name == "go" else None if details.strip() else ()
    return None if picks is None or name not in ("go", "no") else Word(name, picks, code[1] if code else "")


def _picks(text: str) -> tuple[int, ...] | None:
    """Reads "2", "1,3", "1 and 3" or "2-4". "-2" could mean "without 2", so it is no pick."""
    picks: set[int] = set()
    for item in re.sub(r"[,&]|(?<=[0-9,] )AND(?= #?[0-9])", " ", text).split():
        found = re.fullmatch(r"#?([0-9]{1,3})(?:-([0-9]{1,3}))?", item)
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            return None
        picks.update(span)
    return tuple(sorted(picks))
