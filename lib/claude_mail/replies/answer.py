"""The reply to a request: the agent's words, then our own blocks, as plain text and as HTML.

The owner approves what our blocks say, so nobody else's text may pass for them. In plain text each line of
ours starts with a bar that is removed from all other text; in HTML ours are boxes that Markdown cannot
draw. Inside a block, every line of an action or of its output is marked as quoted.
"""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from markupsafe import Markup, escape

from claude_mail import templates
from claude_mail.errors import SettingsError
from claude_mail.mail.compose import Composed, Letter, compose
from claude_mail.replies import markdown
from claude_mail.replies.outbox import Parcel
from claude_mail.text import count, one_line, printable, visible

# Gmail clips a mail at about 100 KB, which would hide the held actions at its end.
LONGEST_INLINE = 30_000  # characters; a longer answer is attached
_LONGEST_HTML = 80_000
_OPENING = 4_000  # what is shown of an attached answer, and of an approved action's output
_BARS = "[\u2503\u2588-\u2590\u25ae\u2759\u275a]"  # the templates' ▌, and what looks like it


class HeldItem(NamedTuple):
    text: str
    folder: str
    reason: str
    details: Sequence[str] = ()
    number: int = 0  # 0: its place in the list
    keeps: Sequence[str] = ()  # exactly what `go always` would keep


class Button(NamedTuple):
    """Opens a new mail to our own address. Its subject and body are never redacted."""

    label: Literal["Go", "No", "Undo", "Stop"]
    subject: str
    body: str


class Answer(NamedTuple):
    text: str  # the agent's Markdown
    notes: Sequence[str] = ()
    results: Sequence[str] = ()  # of approved actions: a first line of ours, then any output
    held: Sequence[HeldItem] = ()
    code: str = ""  # empty: the list went to the owner
    asked_by: str = ""  # another sender, whose list this is
    changes: Sequence[str] = ()
    diff: bytes = b""
    footer: str = ""
    outbox: Path | None = None
    buttons: Sequence[Button] = ()
    used: Sequence[str] = ()  # standing grants
    doubt: str = ""  # the sender's words that kept a go from counting
    doubt_advice: str = ""
    follow_ups: Sequence[tuple[str, str]] = ()  # when, and the whole prompt
    changes_title: str = ""  # empty: "Changed files"
    others: Sequence[str] = ()  # what changed during the run, but not by it


def warm_up(home: Path | None = None, cache: Path | None = None) -> None:
    """Load and compile what `compose_answer` needs for this `home` and `cache`, while time is spare."""
    for name in ("answer.txt.j2", "answer.html.j2"):
        templates.warm_up(name, home, cache)
    markdown.parser()


def compose_answer(
    answer: Answer,
    letter: Letter,
    home: Path | None,
    size_limit: Callable[[], int],
    redact: Callable[[str], str],
    cache: Path | None = None,
) -> Composed:
    """`letter` gives the addresses and the thread. `cache` is a private folder for compiled templates."""

    def write(shown: Answer) -> Letter:
        try:
            return _write(shown, letter, home, redact, cache)
        except SettingsError as error:
            note = f"This mail uses the built-in template. {error}."
            return _write(shown._replace(notes=(*shown.notes, note)), letter, None, redact, cache)

    size_limit = functools.cache(size_limit)  # asking may cost a connection
    whole = redact(answer.text)  # before any cut, which could halve a secret
    shown = answer._replace(text=whole if len(whole) <= LONGEST_INLINE else _opening(whole))
    parcel = Parcel(lambda: size_limit() - len(compose(write(shown)).raw), redact)
    notes = [_attach_whole(whole, parcel)] if len(whole) > LONGEST_INLINE else []
    if answer.outbox:
        parcel.add_outbox(answer.outbox)
    if answer.diff:
        parcel.add("changes.diff", answer.diff)
    while True:
        written = write(shown._replace(notes=(*notes, *parcel.notes, *answer.notes)))
        composed = compose(written._replace(files=parcel.files))
        if not parcel.files or len(composed.raw) <= size_limit():
            return composed
        parcel.drop_last()  # the notes about files took the room that was left


def _opening(text: str) -> str:
    start = text[:_OPENING]
    return start[: max(start.rfind("\n"), _OPENING // 2)].rstrip() + "\n\n[…]"


def _attach_whole(text: str, parcel: Parcel) -> str:
    import gzip

    name, data = "answer.md", text.encode(errors="replace")
    if not parcel.fits(len(data)):
        name, data = "answer.md.gz", gzip.compress(data, 6)
    parcel.add(name, data)
    rest = f"The whole of it is attached as {name}" if parcel.files else "Ask for the rest in parts"
    return f"This is the start of an answer of {count(len(text), 'character')}. {rest}."


def _write(
    answer: Answer, letter: Letter, home: Path | None, redact: Callable[[str], str], cache: Path | None
) -> Letter:
    words = printable(answer.text).strip("\n").rstrip()
    html = markdown.to_html(words)
    if len(html) > _LONGEST_HTML:  # a few bytes of Markdown can make thousands of cells
        html = markdown.paragraphs(words)
    values = _blocks(answer, redact)
    required = (
        [answer.code, *(line for item in values["held"] for line in item["lines"])] if answer.held else []
    )

    def part(name: str, body: str, spell: Callable[[str], str]) -> str:
        page = templates.render(name, home, cache, body=body, **values)
        if home and not all(spell(text) in page for text in (body, *required)):
            raise SettingsError(
                f"{home / 'templates' / name} must show `body` and any held actions, unchanged"
            )
        return page

    text = part("answer.txt.j2", _without_bars(words), str).strip("\n")
    return letter._replace(text=text, html=part("answer.html.j2", Markup(html), escape))


def _blocks(answer: Answer, redact: Callable[[str], str]) -> dict[str, Any]:
    """What the templates are given besides `body`. No string here holds a line break or a bar."""

    def lines(text: str) -> list[str]:
        return _without_bars(printable(redact(text))).splitlines() or [""]

    def line(text: str) -> str:
        return " ".join(lines(text))

    def exact(text: str) -> list[str]:
        return re.sub(_BARS, lambda bar: f"<U+{ord(bar[0]):04X}>", visible(redact(text))).split("\n")

    def result(text: str) -> dict[str, object]:
        title, _, output = redact(text).partition("\n")
        if len(output) > _OPENING:
            output = f"{output[: _OPENING // 2]}\n[…]\n{output[-_OPENING // 2 :]}"
        return {"title": line(title), "lines": lines(output.strip("\n")) if output.strip() else []}

    def held(item: HeldItem) -> dict[str, object]:
        return {
            "reason": one_line(line(item.reason)),
            "lines": exact(item.text),
            "folder": "<U+000A>".join(exact(item.folder)),
            "details": [part for detail in item.details for part in exact(detail)],
        }

    return {
        "results": [result(text) for text in answer.results],
        "changes": [line(change) for change in answer.changes],
        "notes": [line(note) for note in answer.notes],
        "held": [held(item) for item in answer.held],
        "code": answer.code,
        "asked_by": line(answer.asked_by),
        "footer": line(answer.footer),
    }


def _without_bars(text: str) -> str:
    return re.sub(_BARS, "#", text)
