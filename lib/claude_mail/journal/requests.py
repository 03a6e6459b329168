"""Requests, and what is kept about each. Only `journal/transitions` changes a state."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from claude_mail.journal import stored
from claude_mail.journal.db import Journal, Row, marks
from claude_mail.journal.queue import IN_HAND
from claude_mail.records import Carried, Contents, Mail, Origin, Request, State, Task, Wait, WaitReason


def get(journal: Journal, request: int) -> Request:
    return _request(journal.get("requests", request))


def contents(journal: Journal, request: int) -> Contents:
    return stored.contents(journal.value("SELECT contents FROM texts WHERE id = ?", request))


def where(journal: Journal, condition: str, *parameters: object) -> list[Request]:
    """Oldest first. For this package alone."""
    sql = f"SELECT * FROM requests r WHERE {condition} ORDER BY id"
    return [_request(row) for row in journal.rows(sql, *parameters)]


def any_stored(journal: Journal) -> bool:
    return journal.row("SELECT 1 FROM requests") is not None


def in_state(journal: Journal, *states: State) -> list[Request]:
    return where(journal, f"state IN ({marks(states)})", *states)


def of_thread(journal: Journal, thread: int) -> list[Request]:
    return where(journal, "thread = ?", thread)


def due(journal: Journal) -> list[Request]:
    """Of each thread only the oldest, so that its mails run in order. A task that is put off blocks none."""
    earlier = (
        "SELECT 1 FROM requests INDEXED BY requests_by_thread"
        " WHERE thread = r.thread AND (state = 'running' OR state = 'waiting' AND id < r.id"
        " AND NOT (task IS NOT NULL AND started IS NULL AND not_before > ?1))"
    )
    return where(journal, f"state = 'waiting' AND not_before <= ?1 AND NOT EXISTS ({earlier})", time.time())


def with_words(journal: Journal, words: Sequence[str]) -> list[Request]:
    return where(journal, f"state IN ('waiting', 'running') AND word IN ({marks(words)})", *words)


def newest_id(journal: Journal) -> int:
    return int(journal.value("SELECT ifnull(max(id), 0) FROM requests"))


def latest(journal: Journal, thread: int, sender: str, up_to: int | None = None) -> Request | None:
    newest = "SELECT max(id) FROM requests WHERE thread = ? AND sender = ? AND ifnull(id <= ?, 1)"
    return next(iter(where(journal, f"id = ({newest})", thread, sender, up_to)), None)


def answered_by(journal: Journal, message_id: str) -> Request | None:
    """The request that this mail of ours was about."""
    found = where(journal, "id = (SELECT request FROM outgoing WHERE message_id = ?)", message_id)
    return next(iter(found), None)


def from_uid(journal: Journal, uidvalidity: int, uid: int) -> Request | None:
    return next(iter(where(journal, "uidvalidity = ? AND uid = ?", uidvalidity, uid)), None)


def started_in_hand(journal: Journal) -> list[Request]:
    return where(journal, f"{IN_HAND} AND (started OR steers)")


def answered(journal: Journal) -> list[Request]:
    """Done, and with nothing left to send: ready to be closed."""
    unsent = "SELECT 1 FROM outgoing WHERE request IN (r.id, r.steers) AND state IN ('unsent', 'draft')"
    return where(journal, f"state = 'done' AND NOT EXISTS ({unsent})")


def steering(journal: Journal, running: int, taken: bool) -> list[Request]:
    """Those that have joined this request's run, and that its agent has taken or not."""
    return where(journal, "state = 'joined' AND steers = ? AND taken = ?", running, taken)


def misnumbered(journal: Journal, uidvalidity: int) -> list[Request]:
    return where(journal, f"{IN_HAND} AND uidvalidity != ?", uidvalidity)


def renumber(journal: Journal, request: int, uidvalidity: int, uid: int) -> None:
    journal.update("requests", request, uidvalidity=uidvalidity, uid=uid)


def starts_since(journal: Journal, since: float) -> list[tuple[float, str, str]]:
    """When each request that took a worker began, with its sender and desk. Oldest first."""
    rows = journal.rows(
        "SELECT started, r.sender, desk FROM requests r JOIN threads t ON t.id = thread WHERE started > ?"
        " AND (word = '' OR seconds > 0 OR (state = 'running' AND word IN ('go', 'no'))) ORDER BY started",
        since,
    )
    return [(started, sender, desk) for started, sender, desk in rows]


def cost_since(journal: Journal, since: float, sender: str | None = None) -> dict[str, tuple[int, float]]:
    """The number of runs and their cost, for each desk."""
    rows = journal.rows(
        "SELECT desk, count(*), total(r.cost) FROM requests r JOIN threads t ON t.id = thread"
        " WHERE started > ? AND (seconds > 0 OR r.cost) AND ifnull(r.sender = ?, 1) GROUP BY 1 ORDER BY 1",
        since,
        sender,
    )
    return {desk: (runs, cost) for desk, runs, cost in rows}


def recent(journal: Journal, thread: int, limit: int) -> list[tuple[Request, Contents, str]]:
    """The thread's last requests with their answers, oldest first."""
    sql = "SELECT * FROM requests JOIN texts USING (id) WHERE thread = ? ORDER BY id DESC LIMIT ?"
    rows = reversed(journal.rows(sql, thread, limit))
    return [(_request(row), stored.contents(row["contents"]), row["answer"]) for row in rows]


def note(journal: Journal, request: Request, kind: str, detail: str, level: int = logging.INFO) -> None:
    uid = request.origin.uid if isinstance(request.origin, Mail) else None
    who, subject = request.sender, request.subject
    journal.note(kind, detail, sender=who, subject=subject, uid=uid, level=level, request=request.id)


def account(journal: Journal, request: int, seconds: float = 0, dollars: float | None = None) -> None:
    sql = "UPDATE requests SET seconds = seconds + ?, cost = ifnull(ifnull(cost, 0) + ?, cost) WHERE id = ?"
    journal.rows(sql, seconds, dollars, request)


def set_results(journal: Journal, request: int, results: Sequence[Carried]) -> None:
    journal.update("requests", request, results=stored.of_results(results))


def put_off(journal: Journal, request: int, wait: Wait) -> None:
    sql = (
        "UPDATE requests SET wait_reason = ?, not_before = ? WHERE id = ?"
        " AND state = 'waiting' AND NOT stopped"
    )
    journal.rows(sql, wait.reason.value, wait.until, request)


def set_lock(journal: Journal, request: int, folder: Path | None, waiting: bool = False) -> None:
    """So that `status` can tell who waits for whom."""
    reason = WaitReason.WORKSPACE.value if waiting else None
    journal.update("requests", request, lock=folder and str(folder), wait_reason=reason)


def ahead_of(journal: Journal, request: int) -> Request | None:
    """The running request that has the lock for which this one waits."""
    nested = "instr(r.lock || '/', w.lock || '/') = 1 OR instr(w.lock || '/', r.lock || '/') = 1"
    same = f"SELECT 1 FROM requests w WHERE w.id = ? AND w.id != r.id AND ({nested})"
    return next(
        iter(where(journal, f"state = 'running' AND wait_reason IS NULL AND EXISTS ({same})", request)), None
    )


def _request(row: Row) -> Request:
    origin: Origin = None
    if row["uid"] is not None:
        origin = Mail(row["uidvalidity"], row["uid"], row["message_id"])
    elif row["task"] is not None:
        origin = Task(row["task"], row["due"])
    return Request(
        id=row["id"],
        key=row["key"],
        thread=row["thread"],
        origin=origin,
        sender=row["sender"],
        subject=row["subject"],
        word=row["word"],
        state=State(row["state"]),
        wait=Wait(WaitReason(row["wait_reason"]), row["not_before"]) if row["wait_reason"] else None,
        stopped=bool(row["stopped"]),
        received=row["received"],
        started=row["started"],
        paused_since=row["paused_since"],
        pauses=row["pauses"],
        interruptions=row["interruptions"],
        told=tuple(row["told"].split()),
        seconds=row["seconds"],
        cost=row["cost"],
        results=None if row["results"] is None else stored.results(row["results"]),
    )
