"""What a reply has to say, before it is redacted and written."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class HeldItem(NamedTuple):
    text: str
    folder: str
    reason: str
    details: Sequence[str] = ()
    number: int = 0  # 0: its place in the list
    keeps: Sequence[str] = ()  # exactly what `go always` would keep


class Link(NamedTuple):
    """Opens a new mail to our own address. Its subject and body are never redacted."""

    label: str  # the templates draw Go, No, Undo and Stop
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
    buttons: Sequence[Link] = ()
    used: Sequence[str] = ()  # standing grants
    doubt: str = ""  # the sender's words that kept a go from counting
    doubt_advice: str = ""
    follow_ups: Sequence[tuple[str, str]] = ()  # when, and the whole prompt
    changes_title: str = ""  # empty: "Changed files"
    others: Sequence[str] = ()  # what changed during the run, but not by it
