"""Which checkpoints stand before and after each span of a request's changes, and of their undoing."""

import json
import time
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.journal import requests
from claude_mail.journal.db import Journal
from claude_mail.records import Request

_CHANGING = "spans != '[]'"  # as the index has it
_VISITS, _MOST_VISITS = "visits of other senders", 1000


class Span(NamedTuple):
    """A time in which a request's calls, or processes that they left, were alive."""

    before: str  # a checkpoint, which is named for its time in nanoseconds
    after: str = ""  # empty while it lasts, or if the closing checkpoint failed
    ended: float = 0.0  # when that failed
    folder: str = ""  # that it is of. Empty in old journals, for the thread's workspace
    is_redo: bool = False  # among `undoings`
    others: Sequence[str] = ()  # what changed after its run was killed, and before `after` was taken

    @property
    def is_open(self) -> bool:
        return not (self.after or self.ended)

    def reaches_past(self, moment: float) -> bool:
        return self.is_open or (self.ended or int(self.after) / 1e9) > moment


def spans(journal: Journal, request: int) -> list[Span]:
    return _parse(journal.value("SELECT spans FROM requests WHERE id = ?", request))


def save(journal: Journal, request: int, spans: Sequence[Span]) -> None:
    journal.update("requests", request, spans=_dump(spans))


def undoings(journal: Journal, request: int) -> list[Span]:
    """Each undo and redo of that request, oldest first."""
    return _parse(journal.value("SELECT undone FROM requests WHERE id = ?", request))


def add_undoing(journal: Journal, request: int, span: Span) -> None:
    with journal.transaction():
        journal.update("requests", request, undone=_dump([*undoings(journal, request), span]))


def last_changing(journal: Journal, thread: int | None = None, request: int | None = None) -> Request | None:
    """The last finished request that changed files: of all, of a thread, or with this number."""
    newest = (
        f"SELECT max(id) FROM requests WHERE {_CHANGING} AND state IN ('done', 'closed')"
        " AND ifnull(thread = ?, 1) AND ifnull(id = ?, 1)"
    )
    return next(iter(requests.where(journal, f"id = ({newest})", thread, request)), None)


def last_undone(journal: Journal, thread: int | None = None, request: int | None = None) -> Request | None:
    """Of those that are undone now, the one that was undone last."""
    return _last_undoing(journal, False, thread, request)


def last_redone(journal: Journal, thread: int) -> Request | None:
    return _last_undoing(journal, True, thread, None)


def _last_undoing(journal: Journal, redo: bool, thread: int | None, request: int | None) -> Request | None:
    newest = (
        f"SELECT id FROM requests WHERE {_CHANGING} AND json_extract(undone, '$[#-1].is_redo') = ?"
        " AND ifnull(thread = ?, 1) AND ifnull(id = ?, 1) ORDER BY json_extract(undone, '$[#-1].before') DESC"
    )
    return next(iter(requests.where(journal, f"id = ({newest})", redo, thread, request)), None)


def changing(journal: Journal, thread: int | None = None, since: float = 0) -> list[int]:
    """The requests with a span, an undo or a redo that may reach past that time."""
    last = "ifnull(nullif(json_extract({}, '$[#-1].after'), ''), '9') > ?1"  # an open one comes after all
    sql = (
        f"SELECT id FROM requests WHERE {_CHANGING} AND ifnull(thread = ?2, 1)"
        f" AND ({last.format('spans')} OR undone != '[]' AND {last.format('undone')})"
    )
    return [request for (request,) in journal.rows(sql, f"{int(since * 1e9):020}", thread)]


def running_for_others(journal: Journal, owner: str) -> list[Span]:
    sql = (
        f"SELECT spans FROM requests JOIN threads t ON t.id = thread WHERE {_CHANGING}"
        " AND state = 'running' AND t.sender != ?"
    )
    return [span for (stored,) in journal.rows(sql, owner) for span in _parse(stored)]


def note_visit(journal: Journal, request: int, folder: str) -> None:
    """A request in another sender's thread has had that folder's lock until now."""
    with journal.transaction():
        visits = [*(journal.fact(_VISITS) or ()), (request, folder, time.time())]
        journal.remember(_VISITS, visits[-_MOST_VISITS:])


def visited(journal: Journal, since: float, without: int) -> list[str]:
    visits = journal.fact(_VISITS) or ()
    return [folder for request, folder, ended in visits if ended > since and request != without]


def owner_replied(journal: Journal, owner: str, request: int) -> bool:
    """Whether the owner has written in that request's thread since its answer went to them."""
    sql = (
        "SELECT 1 FROM outgoing o JOIN requests shown ON shown.id = o.request"
        " JOIN requests later ON later.thread = shown.thread AND later.received > o.created"
        " WHERE o.request = ?2 AND o.kind = 'answer' AND o.recipient = ?1 AND o.state IN ('sent', 'filed')"
        " AND later.sender = ?1 AND later.uid NOT NULL"
    )
    return journal.row(sql, owner, request) is not None


def _dump(spans: Sequence[Span]) -> str:
    return json.dumps(
        [
            {
                "before": s.before,
                "after": s.after,
                "ended": s.ended,
                "folder": s.folder,
                "is_redo": s.is_redo,
                "others": s.others,
            }
            for s in spans
        ]
    )


def _parse(text: str) -> list[Span]:
    return [
        Span(
            before=data["before"],
            after=data["after"] or "",
            ended=data.get("ended", 0.0),
            folder=data.get("folder", ""),
            is_redo=data.get("is_redo", False),
            others=data.get("others", ()),
        )
        for data in json.loads(text)
    ]
