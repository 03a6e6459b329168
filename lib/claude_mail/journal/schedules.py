"""Where each schedule stands. What it says is in schedules.toml, and its runs are requests."""

import time
from enum import StrEnum
from typing import NamedTuple

from claude_mail.config.timetable import Timetable
from claude_mail.journal.db import Journal, Row
from claude_mail.journal.tasks import FREE_SCHEDULE, PAUSE_AFTER, UNANSWERED


class RunResult(StrEnum):
    NONE = ""
    ANSWERED = "answered"
    QUIET = "nothing to report"
    FAILED = "failed"
    STOPPED = "stopped"


class Standing(NamedTuple):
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


def each(journal: Journal) -> dict[str, Standing]:
    return {standing.name: standing for standing in _where(journal, "1")}


def get(journal: Journal, name: str) -> Standing | None:
    return next(iter(_where(journal, "name = ?", name)), None)


def due(journal: Journal) -> list[Standing]:
    return _where(journal, f"due <= ? AND {FREE_SCHEDULE}", time.time())


def at_work(journal: Journal, name: str) -> bool:
    return journal.row(f"SELECT 1 {UNANSWERED} AND task = ?", name) is not None


def used_a_grant(journal: Journal, request: int) -> bool:
    """In any attempt at it."""
    return journal.row("SELECT 1 FROM events WHERE request = ? AND kind = 'granted'", request) is not None


def put(journal: Journal, standing: Standing) -> None:
    columns = standing._asdict()
    cron, timezone = columns.pop("timetable")
    journal.insert("schedules", cron=cron, timezone=timezone, **columns)


def remove(journal: Journal, name: str) -> None:
    journal.rows("DELETE FROM schedules WHERE name = ?", name)


def _where(journal: Journal, condition: str, *parameters: object) -> list[Standing]:
    sql = f"SELECT * FROM schedules WHERE {condition} ORDER BY due, name"
    return list(map(_standing, journal.rows(sql, *parameters)))


def _standing(row: Row) -> Standing:
    return Standing(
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
