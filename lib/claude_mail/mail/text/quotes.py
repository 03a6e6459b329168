"""Takes the quoted history off a reply. When unsure it keeps: lost words are the worse fault."""

import re
from typing import NamedTuple

from claude_mail.mail.text import ATTACHED_MESSAGE, client_phrases, openers
from claude_mail.mail.text.signoffs import is_afterthought, is_device_line, is_footer, tidy
from claude_mail.mail.text.subjects import is_forward

MAX_LINES = 500_000  # a longer text is kept whole
MAX_UNQUOTED_LINES = 10_000  # history is not looked for below this many
_SHORT_ANSWER = r"(?:yes|yep|yeah|no|nope|ok|okay|sure|done|fine|agreed|right|wrong|why|please|use|do|go|i)\b"


class Split(NamedTuple):
    above: list[str]
    history: list[str]  # empty if none was found
    below: list[str]


class _Quote(NamedTuple):
    start: int
    end: int  # of its marked lines, or else of its opener
    marked: bool
    opener: openers.Opener


def strip_history(text: str, subject: str = "", bot: str = "") -> str:
    return without_history(text, subject, bot)[0]


def without_history(text: str, subject: str = "", bot: str = "") -> tuple[str, str]:
    """The text, and the history taken off it. `bot`, our address, tells a pasted mail from history."""
    own, banner, attached = text.partition(ATTACHED_MESSAGE)
    above, history, below = split(own, subject, bot, by_prose=True)
    top, bottom = "\n".join(above).rstrip(), "\n".join(below).strip("\n").rstrip()
    if not history or not tidy(top) or (tidy(bottom) and not is_footer(below)):
        return text, ""  # a quote that is all there is, or that is answered from below, is the context
    return "\n\n".join(filter(None, (top, bottom, banner + attached))), "\n".join(history).strip()


def first(lines: list[str], subject: str) -> tuple[int | None, int | None]:
    """The line where the first quote starts, and the one where its own text may."""
    marked = next((at for at, line in enumerate(lines) if line.lstrip().startswith(">")), None)
    quote = next(iter(_Scan(lines, subject, by_prose=False).quotes), None)
    if quote is None or (marked is not None and marked < quote.start):
        return marked, marked
    end = quote.opener.end
    return quote.start, quote.start if end == quote.start + 1 else end  # Samsung runs on in that line


def authors(lines: list[str], subject: str) -> list[str]:
    return [quote.opener.author for quote in _Scan(lines, subject, by_prose=False).quotes]


def split(text: str, subject: str = "", bot: str = "", by_prose: bool = False) -> Split:
    """The last stretch of history, and what stands above and below it.

    With `by_prose` the wording is weighed as well as the shape: a quoted line that overflowed unmarked is
    history, and an unmarked quote that the sender points into is not.
    """
    if is_forward(subject) or text.count("\n") > MAX_LINES:
        return Split([text], [], [])
    raw = unglued(text.replace("\r\n", "\n").split("\n"))
    start, end = _Scan(raw, subject, by_prose).history(bot.lower())
    return Split(raw[:start], raw[start:end], raw[end:])


def unglued(lines: list[str]) -> list[str]:
    """Yahoo and Samsung run the sender's last line and their own first one together."""
    glued = (
        r"(?<=[^\s>|-]) *(?=-{5,8} ?[^\W\d][^-]{5,40}-{5,8}(?!-)"
        r"|(?:On|Am|Le|El|Em|Op|Il giorno) (?:\S+ ){0,2}\d.{10,200}[:：]\s*$)"
    )
    out = []
    for line in lines:
        suspect = ("@" in line or "-----" in line) and not line.lstrip().startswith(">")
        found = suspect and len(line) < 10 * openers.LONGEST and re.search(glued, line)
        if found and not re.match(r"\s*[-‐]", line) and openers.find([tidy(line[found.end() :])], 0, ""):
            out += [line[: found.start()], line[found.end() :]]
        else:
            out.append(line)
    return out


class _Scan:
    """Every quote that has an opener and is not inside another marked quote, from the top down."""

    def __init__(self, raw: list[str], subject: str, by_prose: bool) -> None:
        self.raw, self.subject, self.by_prose = raw, subject, by_prose
        self.lines = lines = [tidy(line)[: openers.LONGEST * 2] for line in raw]
        self.quotes: list[_Quote] = []
        self.forward = len(lines)  # where the first forwarded mail begins
        fences = [at for at, line in enumerate(lines) if line.startswith("```")]
        code = dict(zip(fences[::2], fences[1::2], strict=False))
        at = 0
        for _ in range(MAX_UNQUOTED_LINES):
            if (at := openers.next_text(lines, at)) == len(lines):
                break
            if quote := self._quote(at):
                self.quotes.append(quote)
                at = quote.end
                continue
            if at < self.forward and openers.announces_forward(lines, at):
                self.forward = at
            at = self._after_marked(at) if lines[at].startswith(">") else code.get(at, at) + 1

    def _quote(self, at: int) -> _Quote | None:
        lines = self.lines
        opener = openers.find(lines, at, self.subject)
        if opener:
            body = openers.next_text(lines, opener.end)
            if body < len(lines) and opener.sure and re.fullmatch(openers.RULE, lines[body]):
                body = openers.next_text(lines, body + 1)
            if body < len(lines) and lines[body].startswith((">", "|") if not opener.sure else ">"):
                return _Quote(at, self._after_marked(body), True, opener)
            if opener.sure and opener.dated and (end := self._after_indented(at, body)) > body:
                return _Quote(at, end, True, opener)
            return _Quote(at, opener.end, False, opener) if opener.sure else None
        if not lines[at].startswith(">"):
            return None
        # Apple Mail, Hotmail and Yahoo put the opener inside the quote.
        end = self._after_marked(at)
        inner = [line.lstrip("> ") for line in lines[at : min(end, at + 40)]]
        first = openers.next_text(inner, 0)
        opener = openers.find(inner, first, self.subject) if first < len(inner) else None
        return _Quote(at, end, True, opener._replace(end=at + opener.end)) if opener else None

    def _after_marked(self, at: int) -> int:
        lines = self.lines
        mark = self.raw[at][: self.raw[at].find(lines[at][0]) + 1]
        end = at + 1
        while (at := openers.next_text(lines, end)) < len(lines):
            if at > end and lines[at].startswith(">>> ") and not lines[end - 1].startswith(">>"):
                break  # a Python prompt, typed below the quote
            if not self.raw[at].startswith(mark) and not (self.by_prose and self._is_overflow(at)):
                break
            end = at + 1
        return end

    def _after_indented(self, at: int, body: int) -> int:
        """Outlook for Mac marks a plain-text quote by indenting it under the attribution."""
        if self.raw[at][0].isspace() or not re.match(r" {4}\S|\t", "".join(self.raw[body : body + 1])):
            return body
        flush = (n for n in range(body, len(self.lines)) if self.lines[n] and not self.raw[n][0].isspace())
        return next(flush, len(self.lines))

    def _is_overflow(self, at: int) -> bool:
        """The rest of a full quoted line, which a client wrapped in mid-sentence and left unmarked."""
        before, line, after = [*self.lines[at - 1 : at + 2], ""][:3]
        full = len(before) <= 80 and len(before) + len(line.split()[0]) >= 72
        prose = re.fullmatch(r"[> ]+[\"“(]?[^\W\d][\w ,.'’\"()]*[a-z,]", before)
        goes_on = line[0].islower() and not (is_afterthought(line) or re.match(_SHORT_ANSWER, line))
        return bool(full and prose and goes_on and after.startswith(">"))

    def _typed_over_marks(self, at: int, following: list[_Quote]) -> bool:
        """Whether the marks do come, a few lines late: what stands before them was typed there."""
        text = [line for line in self.lines[at : following[0].start if following else None] if line][:60]
        return 4 * sum(line.startswith(">") for line in text) > len(text)

    def history(self, bot: str) -> tuple[int, int]:
        lines, nothing = self.lines, (len(self.lines), len(self.lines))
        forwarded = openers.next_text(lines, self.forward + 1)
        ours = [q for q in self.quotes if bot and bot in q.opener.author.lower() and q.start != forwarded]
        # Whatever is quoted above a quote of ours was pasted there.
        quotes = [q for q in self.quotes if (q.start >= ours[0].start if ours else q.start < self.forward)]
        if not quotes:
            return nothing
        last = next((number for number, quote in enumerate(quotes) if not quote.marked), len(quotes) - 1)
        first = quotes[last]
        for quote in reversed(quotes[:last]):
            vague = not (quote.opener.dated or quote.opener.sure)
            if vague or openers.next_text(lines, quote.end) < first.start:
                break
            first = quote
        if ours and first not in ours:  # pasted below ours
            return nothing
        if quotes[last].marked:
            return first.start, quotes[last].end
        if quotes[last].opener.dated and self._typed_over_marks(
            quotes[last].end, quotes[last + 1 : last + 2]
        ):
            return nothing
        return (
            nothing
            if self.by_prose and self._points_into(first.start, bool(ours))
            else (first.start, len(lines))
        )

    def _points_into(self, start: int, ours: bool) -> bool:
        """Whether the text above an unmarked quote suggests that the message itself is inside it."""
        said = "\n".join(self.lines[max(0, start - 20) : start]).strip()
        if start <= 20 and "\n" not in said and (said.endswith(",") or is_device_line(said)):
            return True
        pointer = (
            client_phrases.ANSWERS_INSIDE
            if ours
            else f"{client_phrases.ANSWERS_INSIDE}|{client_phrases.ABOUT_PASTED}"
        )
        return bool(re.search(pointer, said.lower()))
