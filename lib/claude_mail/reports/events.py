"""The journal's events and overview and `check`'s verdicts, as much of them as the caller may see."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.journal.db import Journal, marks
from claude_mail.mailbox.caller import REDACTED, agent_label, may_read
from claude_mail.reports import status

if TYPE_CHECKING:
    from claude_mail.poll.check import Checked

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
        return text if may_read(settings, agent_label(), address) else REDACTED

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
    about_mail = event.sender or event.subject or event.lock
    if not about_mail or may_read(settings, agent_label(), "" if unproven else event.sender):
        return event
    detail = f"{event.lock}: {REDACTED}" if event.lock else REDACTED
    return event._replace(
        subject=event.subject and REDACTED, detail=detail, trust=event.trust.partition(":")[0]
    )


def checked(settings: Settings, mail: "Checked") -> "Checked":
    """A lock's reason can quote the header too."""
    verdict = mail.verdict
    if may_read(settings, agent_label(), mail.sender if verdict.trust.shows_sender else ""):
        return mail
    verdict = verdict._replace(
        reason=REDACTED,
        checks=tuple(check._replace(detail=REDACTED) for check in verdict.checks),
        trust=verdict.trust._replace(evidence=REDACTED, signer=""),
    )
    return mail._replace(sender=verdict.sender or REDACTED, subject=REDACTED, verdict=verdict)
