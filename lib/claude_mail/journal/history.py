"""Reading a span of the journal, for the report page."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from claude_mail.journal import approvals, requests, stored
from claude_mail.journal.db import Journal
from claude_mail.records import Contents, Event, Held, Request

_EVENT = "id, time, kind, uid, sender, subject, detail, lock, trust, agent"
_IN_SPAN = "max(received, ifnull(started, 0)) >= ? AND received < ?"
_AT_ONCE = 200  # requests in one query


class Period(NamedTuple):
    since: float
    before: float


class Kept(NamedTuple):
    """All that is kept of one request. Secrets may be in it."""

    request: Request
    contents: Contents
    answer: str
    changes: str
    diff: str
    events: list[Event]
    held: list[Held]  # those that its answer was the first to show


@contextmanager
def at_one_moment(journal: Journal) -> Iterator[None]:
    """A pass may write and prune meanwhile: it is neither seen nor kept waiting."""
    journal.rows("BEGIN")
    try:
        yield
    finally:
        journal.rows("ROLLBACK")


def count(journal: Journal, span: Period) -> int:
    return int(journal.value(f"SELECT count(*) FROM requests WHERE {_IN_SPAN}", *span))


def newest_first(journal: Journal, span: Period) -> Iterator[Kept]:
    """The requests that came or began in the span. Only as many are read as are taken."""
    ids = [n for (n,) in journal.rows(f"SELECT id FROM requests WHERE {_IN_SPAN} ORDER BY id DESC", *span)]
    for at in range(0, len(ids), _AT_ONCE):
        some = ids[at : at + _AT_ONCE]
        for request in reversed(requests.where(journal, f"id IN ({', '.join(map(str, some))})")):
            texts = journal.get("texts", request.id)
            answer = texts["answer"], texts["changes"], texts["diff"]
            yield Kept(request, stored.contents(texts["contents"]), *answer, *_story(journal, request))


def _story(journal: Journal, request: Request) -> tuple[list[Event], list[Held]]:
    events = journal.rows(f"SELECT {_EVENT} FROM events WHERE request = ? ORDER BY id", request.id)
    lists = journal.rows(
        "SELECT a.id, h.id FROM outgoing o JOIN approvals a USING (message_id)"
        " JOIN held h ON h.thread = a.thread AND h.approval = a.id WHERE o.request = ?",
        request.id,
    )
    new = {held for _, held in lists}
    shown = approvals.get(journal, lists[0][0]).actions if lists else ()
    return [Event(*row) for row in events], [held for held in shown if held.id in new]


def opening(journal: Journal, thread: int, request: int) -> tuple[str, int]:
    """A thread's first subject, and how many of its requests came before this one."""
    sql = "SELECT subject, min(id), total(id < ?) FROM requests WHERE thread = ?"
    subject, _, earlier = journal.rows(sql, request, thread)[0]
    return subject, int(earlier)


def days(journal: Journal, span: Period) -> dict[str, tuple[int, float]]:
    """The runs that began on each local day, and their cost."""
    rows = journal.rows(
        "SELECT date(started, 'unixepoch', 'localtime'), count(*), total(cost) FROM requests"
        " WHERE started >= ? AND started < ? AND (seconds > 0 OR cost) GROUP BY 1",
        *span,
    )
    return {day: (runs, cost) for day, runs, cost in rows}


def ignored(journal: Journal, span: Period, sender: str, limit: int) -> tuple[list[Event], int]:
    """Mail in this name that may want an answer, and has not passed on a later try."""
    passed = "SELECT 1 FROM requests r WHERE r.uid = e.uid AND r.sender = e.sender AND received > e.time"
    wanting = f"kind = 'ignored' AND sender = ? AND request IS NULL AND NOT quiet AND NOT EXISTS ({passed})"
    return _newest(journal, span, limit, wanting, sender)


def other_events(journal: Journal, span: Period, owner: str, limit: int) -> tuple[list[Event], int]:
    """Those of no request, without the owner's ignored mail."""
    return _newest(journal, span, limit, "request IS NULL AND (kind, sender) != ('ignored', ?)", owner)


def _newest(
    journal: Journal, span: Period, limit: int, condition: str, *parameters: object
) -> tuple[list[Event], int]:
    """Newest first, and how many more there are."""
    source = f"FROM events e WHERE time >= ? AND time < ? AND {condition}"
    rows = journal.rows(f"SELECT {_EVENT} {source} ORDER BY id DESC LIMIT ?", *span, *parameters, limit)
    total = journal.value(f"SELECT count(*) {source}", *span, *parameters)
    return [Event(*row) for row in rows], total - len(rows)


def codes(journal: Journal) -> set[str]:
    """Of every list and button."""
    return {code for (code,) in journal.rows("SELECT code FROM approvals UNION ALL SELECT code FROM buttons")}


def projects(journal: Journal) -> list[Path]:
    return [Path(path) for (path,) in journal.rows("SELECT DISTINCT source FROM threads WHERE source != ''")]
