"""What is running, waiting, held and unsent: one value for `status` at the desk, by mail and over MCP."""

import time
from collections.abc import Callable
from typing import NamedTuple

from claude_mail.journal import approvals, lock, outgoing, requests, skipped, threads
from claude_mail.journal.db import Journal
from claude_mail.records import HeldState, Request, State, WaitReason
from claude_mail.reports import schedules
from claude_mail.text import duration, one_line, visible

MOST_ROWS = 20  # of each list in a text; the value has them all


class Pending(NamedTuple):
    request: int
    sender: str
    subject: str
    since: float
    why_waiting: str


class OpenList(NamedTuple):
    sender: str
    subject: str
    since: float
    actions: list[str]
    code: str


class Unsent(NamedTuple):
    letter: int
    recipient: str
    subject: str
    state: str  # unsent, draft or refused
    tries: int
    error: str


class Status(NamedTuple):
    address: str
    last_tick: float | None
    pass_running: bool
    trouble: str | None
    deferred: int
    running: list[Pending]
    waiting: list[Pending]
    held: list[OpenList]
    unsent: list[Unsent]
    schedules: list[str]  # those that do not run, each with why
    cost: float  # in dollars, over the last 24 hours


Shown = Callable[[str, str], str]  # a text and whose it is, to what the reader may see of it


def overview(journal: Journal, sender: str | None = None, shown: Shown = lambda text, _: text) -> Status:
    """Of one sender's requests, or of everyone's."""
    settings = journal.settings
    running, waiting, held, unsent = [], [], [], []
    for request in requests.in_state(journal, State.RUNNING, State.WAITING, State.JOINED):
        if sender in (None, request.sender) and request.word not in ("status", "stop"):
            about = request.id, request.sender, shown(request.subject, request.sender)
            if request.state is State.RUNNING and not request.wait:
                running.append(Pending(*about, request.started or request.received, ""))
            else:
                waiting.append(Pending(*about, request.received, cause(journal, request, sender, shown)))
    for approval, since in approvals.all_open(journal):
        asker = threads.get(journal, approval.thread).sender
        if sender in (None, asker):
            subject = shown(requests.of_thread(journal, approval.thread)[0].subject, asker)
            texts = [shown(h.action.text, asker) for h in approval.actions if h.state is HeldState.WAITING]
            held.append(OpenList(asker, subject, since, texts, shown(approval.code, "") * (sender is None)))
    for mail in outgoing.failing(journal):
        request = requests.get(journal, mail.request)
        if sender in (None, request.sender):
            subject = shown(request.subject, mail.recipient)
            unsent.append(Unsent(mail.id, mail.recipient, subject, mail.state, mail.tries, mail.error))
    spent = requests.cost_since(journal, time.time() - 86400, sender)
    return Status(
        address=settings.address,
        last_tick=lock.last_tick(settings),
        pass_running=lock.running(settings),
        trouble=journal.fact("trouble"),
        deferred=sum(again is not None for _, _, again in skipped.each(journal)),
        running=running,
        waiting=waiting,
        held=held,
        unsent=unsent,
        schedules=schedules.troubles(journal) if sender is None else [],
        cost=round(sum(cost for _, cost in spent.values()), 4),
    )


def cause(journal: Journal, request: Request, reader: str | None, shown: Shown = lambda text, _: text) -> str:
    """What it waits for. Only the owner is told the subject of someone else's thread."""
    if request.state is State.JOINED:
        return "the run that it corrects"
    if not request.wait:
        return ""
    ahead = request.wait.reason is WaitReason.WORKSPACE and requests.ahead_of(journal, request.id)
    if not ahead:
        return request.wait.reason.meaning
    if reader not in (None, journal.settings.owner, ahead.sender):
        return "the workspace, which another sender's thread is using"
    return f'the workspace, which the thread "{one_line(shown(ahead.subject, ahead.sender), 60)}" is using'


def sections(status: Status, about: Callable[[str, str], str]) -> dict[str, list[str]]:
    """`about` words an address and a subject."""
    now = time.time()
    began = "started" if status.pass_running else "interrupted, for the next pass to take up; started"
    found = {
        "Running": [
            f"{about(r.sender, r.subject)}: {began} {duration(max(now - r.since, 0))} ago"
            for r in status.running
        ],
        "Waiting": [
            f"{about(r.sender, r.subject)}: for {r.why_waiting or 'its turn'}" for r in status.waiting
        ],
        "Held": [f"{about(h.sender, h.subject)}: {visible(a)}" for h in status.held for a in h.actions],
        "Unsent": [f"{about(u.recipient, u.subject)}: {u.state}, {u.error}" for u in status.unsent],
    } | ({"Schedules": status.schedules} if status.schedules else {})
    return {
        title: rows[:MOST_ROWS] + [f"and {len(rows) - MOST_ROWS:,} more"] * (len(rows) > MOST_ROWS)
        for title, rows in found.items()
    }


def as_mail(status: Status) -> str:
    """Each row is in a code block, since subjects and commands are not ours to read as Markdown."""
    parts = [] if status.running else ["Nothing is running."]
    for title, rows in sections(status, lambda _, subject: one_line(subject, 80)).items():
        if rows:
            parts.append("\n".join([f"{title}:", "", *(f"    {one_line(row, 240)}" for row in rows)]))
    return "\n\n".join([*parts, f"Cost in the last 24 hours: ${status.cost:.2f}."])
