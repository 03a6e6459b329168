"""Threads as timelines, newest first. A long text is shortened, and a long span loses its oldest part."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.agents import takeover
from claude_mail.journal import follow_ups, history, threads
from claude_mail.journal.db import Journal
from claude_mail.journal.history import Kept, Period
from claude_mail.mail.text import subjects
from claude_mail.records import Event, Held, Request, State, Task
from claude_mail.replies import diff
from claude_mail.replies.inert import shortened
from claude_mail.reports.page_secrets import Censor
from claude_mail.text import one_line, visible

MOST_REQUESTS = 3000
MOST_CHARACTERS = 12_000_000  # a browser takes seconds over more
LONGEST_TEXT = 12_000
MOST_STEPS = 200  # of one request: its first and its last
_ROUTINE = ("accepted", "started", "answered")  # events that the entry itself shows
_FAILURES = ("failed", "timed out", "refused", "error", "no session")


class Asked(NamedTuple):
    """A held action, with whatever a reader could not see spelled out."""

    number: int
    text: str
    folder: str
    reason: str
    details: list[str]
    state: str


class RequestEntry(NamedTuple):
    id: int
    time: float
    asker: str  # an address, or what else began it
    trust: str
    word: str
    text: str
    files: list[str]
    state: str  # empty once it has been answered in the ordinary way
    seconds: float
    cost: float | None
    steps: str  # a line each: time, kind and detail. As one text, a month's are quick to censor
    step_count: int  # with those that are left out
    objections: list[tuple[str, int]]  # how many were held, and how many denied
    results: list[tuple[str, str, str]]  # of what it approved: the action, its state and its output
    answer: str
    changes: str
    diff: str
    held: list[Asked]


class Timeline(NamedTuple):
    id: int
    subject: str
    sender: str
    desk: str
    model: str
    take_over: str
    removed: bool  # its checkout
    earlier: int  # requests that are not shown
    entries: list[RequestEntry]


def timelines(journal: Journal, span: Period, censor: Censor) -> list[Timeline]:
    by_thread: dict[int, list[RequestEntry]] = {}
    room = MOST_CHARACTERS
    for number, kept in enumerate(history.newest_first(journal, span)):
        if number == MOST_REQUESTS or room < 0:
            break
        entry = _entry(kept, censor)
        by_thread.setdefault(kept.request.thread, []).append(entry)
        room -= _size(entry)
    return [_timeline(journal, thread, entries[::-1], censor) for thread, entries in by_thread.items()]


def title(subject: str, censor: Censor) -> str:
    bare = subjects.without_prefixes(subjects.without_phrase(censor.redact(subject)))
    return one_line(bare, 150) or "(no subject)"


def asked(held: Held, censor: Censor) -> Asked:
    action = held.action
    text, folder, reason, *details = (
        _short(visible(censor.redact(text)), censor)
        for text in (action.text, action.folder, action.reason, *action.details)
    )
    return Asked(held.number, text, folder, reason, details, held.state)


def whole_words(detail: str) -> str:
    """An event was cut when it was stored, perhaps through a workspace's secret."""
    return f"{detail.rpartition(' ')[0]} …" if detail.endswith("…") else detail


def _timeline(journal: Journal, number: int, entries: list[RequestEntry], censor: Censor) -> Timeline:
    thread = threads.get(journal, number)
    subject, earlier = history.opening(journal, number, entries[0].id)
    command, desk = "", journal.settings.desk(thread.desk)
    removed = bool(thread.checkout and not thread.checkout.exists())
    if desk and desk.kind == "work":
        workspace = thread.workspace(desk.workspace)
        command = takeover.command(
            desk.agent, workspace.source if removed else workspace.path, thread.session
        )
    about = title(subject, censor), thread.sender, thread.desk, thread.model
    return Timeline(number, *about, command, removed, earlier, entries)


def _entry(kept: Kept, censor: Censor) -> RequestEntry:
    request, contents = kept.request, kept.contents
    events = [event for event in kept.events if event.kind not in _ROUTINE]
    return RequestEntry(
        id=request.id,
        time=request.received,
        asker=_asker(request),
        trust=next((event.trust for event in kept.events if event.kind == "accepted"), ""),
        word=request.word,
        text=_short(contents.text or contents.unreadable, censor).strip(),
        files=[path.rpartition("/")[2] for path in contents.files],
        state=_state(kept),
        seconds=request.seconds,
        cost=request.cost,
        steps=_steps(events),
        step_count=len(events),
        objections=list(Counter(e.kind for e in events if e.kind in ("held", "denied")).items()),
        results=[
            (_short(result.text, censor), result.state, _short(result.output, censor).rstrip())
            for result in request.results or ()
        ],
        answer=_short(kept.answer, censor).strip(),
        changes=_short(kept.changes, censor),
        diff=_start_of_diff(kept.diff, censor),
        held=[asked(held, censor) for held in kept.held],
    )


def _asker(request: Request) -> str:
    if isinstance(request.origin, Task):
        return "Follow-up" if request.origin.id == follow_ups.TASK else f"Schedule {request.origin.id}"
    return request.sender if request.origin else "At the desk"


def _state(kept: Kept) -> str:
    if kept.request.stopped:
        return "stopped"
    if kept.request.state not in (State.DONE, State.CLOSED):
        return kept.request.state
    return "failed" if any(event.kind in _FAILURES for event in kept.events) else ""


def _steps(events: Sequence[Event]) -> str:
    def line(event: Event) -> str:
        clock = time.strftime("%H:%M:%S", time.localtime(event.time))
        return f"{clock} {event.kind:8} {whole_words(event.detail)}".replace("\n", " ")

    if len(events) > MOST_STEPS:
        half = MOST_STEPS // 2
        # Of the middle, only routine goes.
        middle = [event for event in events[half:-half] if event.kind != "allowed"][:MOST_STEPS]
        gone = len(events) - MOST_STEPS - len(middle)
        gap = events[half]._replace(kind="…", detail=f"{gone:,} more are in `claude-mail log`")
        events = [*events[:half], *[gap] * bool(gone), *middle, *events[-half:]]
    return "\n".join(map(line, events))


def _short(text: str, censor: Censor) -> str:
    return text if len(text) <= LONGEST_TEXT else shortened(censor.redact(text), LONGEST_TEXT)


def _start_of_diff(text: str, censor: Censor) -> str:
    """Cut between lines, each of which is hidden by itself if it is part of a longer secret."""
    start = text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT].rpartition("\n")[0] + "\n[…]\n"
    sides = "\n".join(line for marks in ("+ ", "- ") for line in re.findall(f"(?m)^[{marks}](.*)", start))
    if censor.redact(sides) == sides:  # as nearly always: far quicker than a look at each hunk
        return start
    return diff.redacted(start.encode(), censor.redact).decode()


def _size(entry: RequestEntry) -> int:
    texts = [entry.text, entry.steps, entry.answer, entry.changes, entry.diff]
    return sum(map(len, [*texts, *map(str, (*entry.held, *entry.results))]))
