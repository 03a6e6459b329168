"""The reply to a request, as a mail that servers take and that Gmail shows to its end.

What is too long to show is attached, and what is too large to attach is named.
"""

import functools
import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from claude_mail.mail.compose import Composed, Letter, compose
from claude_mail.replies import diff
from claude_mail.replies.halves import EXCERPT, Writer
from claude_mail.replies.outbox import Parcel
from claude_mail.replies.values import Answer, HeldItem, Link
from claude_mail.text import count

__all__ = ["Answer", "HeldItem", "Link", "compose_answer", "warm_up"]

LARGEST_MAIL = 20_000_000  # bytes. Servers announce more than they take, and the recipient's limit is unknown
UNCLIPPED = 96_000  # bytes of both halves. Gmail clips at about 102,000, which would hide the held list
LONGEST_INLINE = 30_000  # characters of the agent's words


class _Layout(NamedTuple):
    """Which parts are attached instead of shown."""

    diff: bool = False
    text: bool = False
    results: bool = False


def warm_up(home: Path | None = None, cache: Path | None = None) -> None:
    """Load and compile what `compose_answer` needs for this `home` and `cache`, by writing a sample."""
    sample = Answer("*Done*", held=[HeldItem("ls", "/", "held")], code="A", diff=b"+a\n", footer="1 s")
    letter = Letter("a@example.org", "b@example.org", "Re: a")
    compose_answer(sample, letter, home, lambda: LARGEST_MAIL, str, cache)


def compose_answer(
    answer: Answer,
    letter: Letter,
    home: Path | None,
    size_limit: Callable[[], int],
    redact: Callable[[str], str],
    cache: Path | None = None,
) -> Composed:
    """`letter` gives the addresses and the thread. `cache` is a private folder for compiled templates."""
    writer = Writer(letter.sender, home, cache, redact)
    limit = functools.cache(lambda: min(size_limit(), LARGEST_MAIL))  # asking may cost a connection
    # Before any cut, which could halve a secret.
    answer = answer._replace(text=redact(answer.text), diff=diff.redacted(answer.diff, redact))

    for layout in _layouts(answer):
        written = _write(answer, layout, letter, writer, limit)
        if _size(written._replace(files=())) <= UNCLIPPED:
            break
    return compose(written)


def _write(
    answer: Answer, layout: _Layout, letter: Letter, writer: Writer, limit: Callable[[], int]
) -> Letter:
    shown = _shown(answer, layout)
    halves = writer.write(shown)
    bare = letter._replace(text=halves.text, html=halves.html)
    parcel = Parcel(lambda: limit() - _size(bare), writer.redact)
    notes = [_attach_text(answer.text, parcel)] if layout.text else []
    if layout.results:
        parcel.add("output.txt", "\n\n".join(answer.results).encode(errors="replace"))
    if answer.diff and not halves.shows_diff:
        parcel.add("changes.diff", answer.diff)
    if answer.outbox:
        parcel.add_outbox(answer.outbox)
    while notes or parcel.notes or parcel.files:
        halves = writer.write(shown._replace(notes=(*notes, *parcel.notes, *answer.notes)))
        written = letter._replace(text=halves.text, html=halves.html, files=parcel.files)
        if not parcel.files or _size(written) <= limit():
            return written
        parcel.drop_last()  # the notes about files took the room that was left
    return bare


def _size(letter: Letter) -> int:
    return len(compose(letter).raw)


def _layouts(answer: Answer) -> Iterator[_Layout]:
    """From the most shown to the least. A held action is always shown whole."""
    layout = _Layout(text=len(answer.text) > LONGEST_INLINE)
    yield layout
    if answer.diff:
        yield (layout := layout._replace(diff=True))
    if sum(map(len, answer.results)) > EXCERPT:
        yield (layout := layout._replace(results=True))
    if len(answer.text) > EXCERPT:
        yield layout._replace(text=True)


def _shown(answer: Answer, layout: _Layout) -> Answer:
    if layout.diff:
        answer = answer._replace(diff=b"")
    if layout.results:
        answer = answer._replace(results=[result.partition("\n")[0] for result in answer.results])
    if layout.text:
        start = answer.text[:EXCERPT]
        answer = answer._replace(text=start[: max(start.rfind("\n"), EXCERPT // 2)].rstrip() + "\n\n[…]")
    return answer


def _attach_text(text: str, parcel: Parcel) -> str:
    name, data = "answer.md", text.encode(errors="replace")
    if not parcel.fits(len(data)):
        name, data = "answer.md.gz", gzip.compress(data, 6)
    rest = "It is too large to attach. Ask for the rest in parts"
    if parcel.fits(len(data)):
        parcel.add(name, data)
    if parcel.files:
        rest = f"The whole of it is attached as {name}"
    return f"This is the start of an answer of {count(len(text), 'character')}. {rest}."
