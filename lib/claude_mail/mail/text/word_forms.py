"""The words that we act on ourselves, in the ways that people put them.

A wrong go runs held actions, while a missed one merely reaches the agent. So a line is a word only if
all of it is understood. A stop is the safe side, so anything may follow it.
"""

import re
import unicodedata
from typing import NamedTuple

CODE = "[A-Z][2-9][A-Z]-[A-Z][2-9][A-Z]"
BUTTON = "[A-Z2-7]{26}"
IRREVERSIBLE = ("go", "undo", "redo", "apply")
LONGEST = 200  # characters in a line that is a word

_ALL = (
    r"(?:(?:all|both) of (?:them|these|those)|(?:them |it )?all(?! \d)|both|everything|it|that|this|them"
    r"|these|those)"
)
_WORDINGS = {
    "go": "(?:you (?:can|may) |let's |just |(?:good|ok|okay|fine|clear) to )?"
    f"go(?:[ -]ahead(?: and (?:do|run) {_ALL})?| for it)?(?: with {_ALL}| all(?! \\d)| both)?"
    f"(?: of them)?(?: now)?|(?:i |all )?approved?(?: {_ALL})?|you have my (?:go(?:-ahead)?|approval)",
    "no": f"no(?: go| way| to {_ALL})?|(?:i )?(?:refused?|reject(?:ed)?|declined?|deny)(?: {_ALL})?|denied"
    "|not approved|(?:don't|do not) go(?: ahead)?",
    "undo": "undo(?: it| that| this)?",
    "redo": "redo(?: it| that| this)?",
    "apply": "apply(?: it| that| this)?",
    **{name: name for name in ("status", "diff", "help", "grants", "schedules", "sessions")},
    "cost": "costs?",
}
# These may as well answer a question of the agent's.
_WEAK = {
    "go": f"yes(?: to {_ALL})?|yep|yeah|yup|lgtm|(?:just )?(?:do|run|ship) it|(?:ok(?:ay)? to )?proceed"
    "|confirm(?:ed)?",
    "no": f"nope|nah|(?:don't|do not)(?: (?:do|run) {_ALL})?",
}
_NO_NAME = "go|no|nope|not|never|wait|hold|stop|cancel|abort|halt|later|tomorrow|maybe|undo|redo|status|yes"
_GREETING = (
    r"(?:hi|hello|hey|dear|(?:good )?morning|good (?:afternoon|evening))"
    rf"(?: there| claude| (?!(?:{_NO_NAME})\b)[^\W\d]+(?=[,!]|$))?"
)
_POLITE = (
    r"please|pls|plz|(?:many )?thanks(?: a lot| so much| again| in advance)?"
    r"|thank you(?: very much| so much)?|thx|tnx|ty|ta|cheers|claude"
)
_GOOD = r"(?:good|great|fine|perfect|ok(?:ay)?)"
_AGREEING = (
    r"(?:(?:(?:that|this|it|all)(?:'s| is)?(?: all)? )?(?:looks |sounds )?)"
    rf"{_GOOD}(?: (?:to|by|with) me| work| job)?|nice(?: work| job| one)?|well done|awesome|excellent|sure"
    r"|cool|alright|all right|\+1|[:;]-?\)|[👍👌✅✔☑🚀🙏🙂😊😀😃😄😁☺😉😎🎉🥳💯🆗👏🙌💪🤞🤝🔥✨❤💚🟢]"
)
_DISAGREEING = r"sorry|[👎❌🚫]"  # beside a no
_GAP = r"(?:[ .!?,。、¡¿*`\ufe0f\U0001f3fb-\U0001f3ff]|[:;](?!-?\))|(?<= )-(?= \D))*+"
_PICKS = r"#?\d{1,3}(?:-\d{1,3})?(?:(?:,? and |, ?| ?& ?| )#?\d{1,3}(?:-\d{1,3})?)*"
_END = r"(?![^\W_]|['-]\w|\.\d)"
_STOP_VERBS = "cancel|abort|halt"
_STOP = (
    rf"(?:(?:can|could) you (?:please )?)?(?:stop(?: working(?: on(?= it| th))?| running)?|{_STOP_VERBS})"
    r"(?: (?:(?:the|this|that|my) (?:run|task|job|request|agent|work)|it|that|this|everything|all"
    r"|what(?:ever)? you(?:'re| are) doing))?"
)
_URGENT = (
    r"wait|no|oh|oops|whoa|sorry|actually|just|(?:hold|hang) on|never ?mind|(?:right |for )?now"
    r"|(?:right )?t?here|immediately|at once|right away|asap|[🛑✋⛔❌🚫]"
)
_CONDITION = (
    r"but|and|if|only|except|after|before|when|once|unless|until|without|not|provided|assuming|then|as long"
    r"|tomorrow|later|tonight|at \d"
)
# Each mail that holds a word has one of these, so that most are settled with no more than this.
_HINT = (
    r"\b(?:go|no|stop|cancel|abort|halt|status|undo|redo|diff|apply|help|costs?|grants|schedules|sessions|y[eu]"
    r"[spa]h?|lgtm|it|proceed|confirm|approv|refuse|reject|decline|den[yi]|nope|nah|don't|do not)"
)


class Word(NamedTuple):
    name: str
    picks: tuple[int, ...] = ()  # ascending; empty means all
    code: str = ""  # a list's or a button's
    always: bool = False
    weak: bool = False  # such as "yes", which may as well answer a question
    argument: str = ""  # the ID of `grants remove ID`


class Said(NamedTuple):
    word: Word | None  # none: only a greeting, thanks or "ok" came before `rest`
    rest: str  # from the first thing that is not understood
    apart: bool  # punctuation stands before `rest`, or there is no rest


def plain(line: str) -> str:
    """As it looks, in the characters that the patterns here use."""
    if not line.isascii():
        line = re.sub(r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\ufffc]", "", line)
        line = re.sub(r"[\u2010-\u2013]", "-", unicodedata.normalize("NFKC", line))
        line = line.replace("’", "'").replace("—", " - ")
    return " ".join(line.split())


def may_hold_word(line: str) -> bool:
    return bool(re.search(_HINT, plain(line[:LONGEST]).lower()))


def opens_with_word(line: str) -> bool:
    start = line[:LONGEST].partition("Sent ")[0]
    return bool(stop(start) or said(start).word)


def is_greeting(line: str) -> bool:
    return bool(re.fullmatch(rf"(?i){_GREETING}\W*", plain(line[:LONGEST])))


def said(line: str) -> Said:
    """Reads a line from its start for as long as it says one word, however often and politely."""
    text = plain(line)
    word: Word | None = None
    at = done = _skip(text, 0)
    agreeing = disagreeing = False
    while at < min(len(text), LONGEST):
        if found := _match(f"{_GREETING}|{_POLITE}", text, at):
            pass
        elif (step := _wording(word, text, at) or _detail(word, text, at)) is not None:
            word, found = step
        elif found := _match(_AGREEING, text, at):
            agreeing = True
        elif (not word or word.name == "no") and (found := _match(_DISAGREEING, text, at)):
            disagreeing = True
        else:
            break
        done = found.end()
        at = _skip(text, done)
    if word and word.name in IRREVERSIBLE and (disagreeing or "?" in text[:at]):
        return Said(word, text, apart=True)
    if word and word.name == "no" and agreeing and text[:2].lower() == "no":  # "No, looks good"
        return Said(word, text, apart=True)
    return Said(word, text[at:], at == len(text) or bool(text[done:at].strip()))


def resembles(line: str) -> Word | None:
    """A word that cannot be taken back, with more to it: "go, but not 2" or "If CI is green, go"."""
    word, rest, apart = said(line[: 5 * LONGEST])
    if word and word.name in IRREVERSIBLE:
        hedged = re.match(rf"(?i)(?:{_CONDITION})\b|\W", rest) or word.picks or word.code
        errand = re.search(r"(?i)\bgo (?!ahead|with|for )\w+ \w", line)  # "Go through the logs"
        if apart or hedged or (word.name == "go" and not word.weak and not errand):
            return word
    for clause in re.split(r"[.!,;:] ", plain(line[-LONGEST:]))[1:]:
        word, rest, _ = said(clause)
        if word and word.name == "go" and not word.weak and not rest:
            return word
    return None


def stop(line: str) -> tuple[Word, str] | None:
    """If the line's first sentence is a stop: that word, and what follows it."""
    text = plain(line)
    if not re.search(f"(?i){_STOP_VERBS}|stop", text):  # the whole pattern is slow to compile
        return None
    filler = rf"(?:{_GREETING}|{_POLITE}|ok(?:ay)?|{_URGENT}){_END}"
    found = re.match(
        rf"(?i){_GAP}(?:{filler}{_GAP}){{0,5}}{_STOP}(?: ({CODE}|{BUTTON}))?"
        rf"(?:{_GAP}(?:{filler}|{_STOP})){{0,9}}[*`]*"
        r"(?:$|[.!?,;:]+(?: |$)|\.{2,}|[!。、]| -+ | ?(?=[(\U0001f300-\U0001faff]))",
        text,
    )
    return (Word("stop", code=(found[1] or "").upper()), text[found.end() :].strip()) if found else None


def _skip(text: str, at: int) -> int:
    gap = re.compile(_GAP).match(text, at)
    return gap.end() if gap else at


def _match(pattern: str, text: str, at: int) -> re.Match[str] | None:
    return re.compile(rf"(?:{pattern})(?:(?<!\w)|{_END})", re.IGNORECASE).match(text, at)


def _wording(word: Word | None, text: str, at: int) -> tuple[Word, re.Match[str]] | None:
    every = [*_WORDINGS.items(), *_WEAK.items()]
    found = _match("|".join(f"({pattern})" for _, pattern in every), text, at)
    if not found or not found.lastindex:
        return None
    name, weak = every[found.lastindex - 1][0], found.lastindex > len(_WORDINGS)
    if word is None or (word == Word("go", weak=True) and name in IRREVERSIBLE):  # "yes, undo"
        return Word(name, weak=weak), found
    return (word._replace(weak=word.weak and weak), found) if word.name == name else None


def _detail(word: Word | None, text: str, at: int) -> tuple[Word, re.Match[str]] | None:
    if word is None:
        return None
    coded = word.name in ("no", *IRREVERSIBLE) and not word.code
    if coded and (found := _match(rf"\(?({CODE}|{BUTTON})\)?", text, at)):
        return word._replace(code=found[1].upper(), weak=False), found
    if word.name == "grants" and not word.argument and (found := _match(r"remove #?(\w{1,40})", text, at)):
        return word._replace(argument=found[1]), found
    if word.name == "schedules" and not word.argument and (found := _match("resume", text, at)):
        return word._replace(argument="resume"), found
    if word.name == "go" and not word.weak and (found := _match("always", text, at)):
        return word._replace(always=True), found
    # "No, 2" and "No. 2" may ask for the second.
    picking = word.name == "go" or (word.name == "no" and not word.weak and text[at - 2].isalnum())
    glue = "with |for |on " if word.name == "go" else "to "
    if picking and not word.picks and (found := _match(rf"(?:{glue})?{_PICKS}(?: only)?", text, at)):
        spans = [range(int(a), int(b or a) + 1) for a, b in re.findall(r"(\d+)(?:-(\d+))?", found[0])]
        if all(spans):
            return word._replace(picks=tuple(sorted({pick for span in spans for pick in span}))), found
    return None
