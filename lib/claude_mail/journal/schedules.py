"""Where each schedule stands. What it says is in schedules.toml, and its runs are requests."""

import time
from enum import StrEnum
from typing import NamedTuple

from claude_mail.config.timetable import Timetable
from claude_mail.journal import follow_ups, requests
from claude_mail.journal.db import Journal, Row, marks
from claude_mail.journal.tasks import FREE_SCHEDULE, PAUSE_AFTER, UNANSWERED
from claude_mail.records import Request

_NO_DEEDS = ("accepted", "checkout", "started", "waiting", "told", "unsent")  # kinds of event


class RunResult(StrEnum):
    NONE = ""
    ANSWERED = "answered"
    QUIET = "nothing to report"
    FAILED = "failed"
    STOPPED = "stopped"
    SKIPPED = "skipped"


class ScheduleState(NamedTuple):
    name: str
    digest: str  # of its entry; empty while that is bad
    timetable: Timetable  # as it last was good
    since: float  # each of its times up to this one has been run or counted
    due: float  # the next one
    missed: int = 0  # times that no mail has told of yet
    failures: int = 0  # in a row
    ran: float | None = None
    result: RunResult = RunResult.NONE
    cost: float | None = None

    @property
    def paused(self) -> bool:
        return self.failures >= PAUSE_AFTER


def each(journal: Journal) -> dict[str, ScheduleState]:
    return {standing.name: standing for standing in _where(journal, "1")}


def get(journal: Journal, name: str) -> ScheduleState | None:
    return next(iter(_where(journal, "name = ?", name)), None)


def due(journal: Journal) -> list[ScheduleState]:
    return _where(journal, f"due <= ? AND {FREE_SCHEDULE}", time.time())


def at_work(journal: Journal, name: str) -> Request | None:
    """Its run that has not ended."""
    return next(iter(requests.where(journal, f"id IN (SELECT id {UNANSWERED} AND task = ?)", name)), None)


def kept_waiting(journal: Journal, due_before: float) -> list[Request]:
    """Runs that could start now, and that have done nothing yet: not one tool call or stage."""
    deeds = f"SELECT 1 FROM events WHERE request = r.id AND kind NOT IN ({marks(_NO_DEEDS)})"
    condition = f"state = 'waiting' AND task != ? AND due < ? AND not_before <= ? AND NOT EXISTS ({deeds})"
    return requests.where(journal, condition, follow_ups.TASK, due_before, time.time(), *_NO_DEEDS)


def undelivered(journal: Journal, after: int) -> list[tuple[int, str]]:
    """The id and subject of each later mail about a scheduled run that was refused or bounced for good."""
    sql = (
        "SELECT o.id, subject FROM outgoing o JOIN requests r ON r.id = request"
        " WHERE o.state = 'refused' AND o.id > ? AND task != ? ORDER BY o.id"
    )
    return [(mail, subject) for mail, subject in journal.rows(sql, after, follow_ups.TASK)]


def used_a_grant(journal: Journal, request: int) -> bool:
    """In any attempt at it."""
    return journal.row("SELECT 1 FROM events WHERE request = ? AND kind = 'granted'", request) is not None


def put(journal: Journal, standing: ScheduleState) -> None:
    columns = standing._asdict()
    cron, timezone = columns.pop("timetable")
    journal.insert("schedules", cron=cron, timezone=timezone, **columns)


def remove(journal: Journal, name: str) -> None:
    journal.rows("DELETE FROM schedules WHERE name = ?", name)


def _where(journal: Journal, condition: str, *parameters: object) -> list[ScheduleState]:
    sql = f"SELECT * FROM schedules WHERE {condition} ORDER BY due, name"
    return list(map(_standing, journal.rows(sql, *parameters)))


def _standing(row: Row) -> ScheduleState:
    return ScheduleState(
        name=row["name"],
        digest=row["digest"],
        timetable=Timetable(row["cron"], row["timezone"]),
        since=row["since"],
        due=row["due"],
        missed=row["missed"],
        failures=row["failures"],
        ran=row["ran"],
        result=RunResult(row["result"]),
        cost=row["cost"],
    )
