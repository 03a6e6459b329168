"""The journal's events and overview, as much of them as the caller may see."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.journal import Journal, marks
from claude_mail.mailbox.caller import agent_label
from claude_mail.poll import status

WITHHELD = "[redacted]"
_FOLLOW_EVERY = 0.3  # seconds


class Event(NamedTuple):
    id: int
    time: float
    kind: str
    uid: int | None
    sender: str
    subject: str
    detail: str
    lock: str
    trust: str
    agent: str


class Filter(NamedTuple):
    kinds: tuple[str, ...] = ()
    sender: str = ""  # part of an address
    agent: str = ""
    uid: int | None = None
    since: float = 0


def events(settings: Settings, wanted: Filter, limit: int, after: tuple[int, float] = (0, 0)) -> list[Event]:
    """The last `limit` (all, for -1), oldest first. `after` is the id and time of the last one shown."""
    conditions: dict[str, tuple[object, ...]] = {"time >= ?": (wanted.since,)}
    if wanted.kinds:
        conditions[f"kind IN ({marks(wanted.kinds)})"] = wanted.kinds
    if wanted.sender:
        conditions["instr(sender, ?)"] = (wanted.sender.lower(),)
    if wanted.agent:
        conditions["agent = ?"] = (wanted.agent,)
    if wanted.uid is not None:
        conditions["uid = ?"] = (wanted.uid,)
    with Journal(settings, create=False) as journal:
        # A journal that was lost and made anew numbers its events from 1 again.
        same = journal.row("SELECT 1 FROM events WHERE id = ? AND time = ?", *after)
        conditions["id > ?" if same else "time > ?"] = (after[0] if same else after[1],)
        sql = f"SELECT {', '.join(Event._fields)} FROM events WHERE {' AND '.join(conditions)}"
        parameters = (value for group in conditions.values() for value in group)
        rows = journal.rows(f"{sql} ORDER BY id DESC LIMIT ?", *parameters, limit)
    return [_as_seen(settings, Event(*row)) for row in reversed(rows)]


def kinds(settings: Settings) -> list[str]:
    with Journal(settings, create=False) as journal:
        return [kind for (kind,) in journal.rows("SELECT DISTINCT kind FROM events ORDER BY kind")]


def follow(settings: Settings, wanted: Filter, limit: int) -> Iterator[list[Event]]:
    """The last `limit`, then each new one, for ever."""
    after = (0, time.time())
    while True:
        if found := events(settings, wanted, limit, after if limit < 0 else (0, 0)):
            after = found[-1].id, found[-1].time
            yield found
        limit = -1
        time.sleep(_FOLLOW_EVERY)


def overview(journal: Journal) -> status.Overview:
    seen, settings = status.overview(journal), journal.settings

    def shown(text: str, address: str) -> str:
        return text if may_read(settings, address) else WITHHELD

    return seen._replace(
        running=[task._replace(subject=shown(task.subject, task.sender)) for task in seen.running],
        waiting=[task._replace(subject=shown(task.subject, task.sender)) for task in seen.waiting],
        held=[
            h._replace(subject=shown(h.subject, h.sender), actions=[shown(a, h.sender) for a in h.actions])
            for h in seen.held
        ],
        unsent=[letter._replace(subject=shown(letter.subject, letter.recipient)) for letter in seen.unsent],
    )


def _as_seen(settings: Settings, event: Event) -> Event:
    """A reason and its evidence can quote the mail's header, so they are withheld with the subject."""
    unproven = event.kind in ("ignored", "left", "deferred") and not event.trust.startswith("verified")
    if may_read(settings, "" if unproven else event.sender) or not (
        event.sender or event.subject or event.lock
    ):
        return event
    detail = f"{event.lock}: {WITHHELD}" if event.lock else WITHHELD
    return event._replace(
        subject=event.subject and WITHHELD, detail=detail, trust=event.trust.partition(":")[0]
    )


def may_read(settings: Settings, address: str) -> bool:
    """`address` is a proven sender's, or empty."""
    return not agent_label() or settings.agent_read == "all" or settings.contacts.may(address, "r")
