"""When a schedule or a follow-up next wants work. An empty pass asks only this, so it opens no file."""

import math
import os
import time
from contextlib import suppress

from claude_mail.journal.db import Journal

PAUSE_AFTER = 3  # failures in a row
SET_BACK = 24 * 3600  # seconds: a clock that has gone back by more than this was wrong before
UNANSWERED = "FROM requests WHERE state IN ('waiting', 'running', 'joined')"
# A schedule never overlaps itself, and a follow-up waits until a reply has shown it and its thread is still.
FREE_SCHEDULE = f"failures < {PAUSE_AFTER} AND name NOT IN (SELECT task {UNANSWERED} AND task IS NOT NULL)"
FREE_FOLLOW_UP = f"thread NOT IN (SELECT thread {UNANSWERED})"
_JUST_NOW = 300  # seconds, in which the next tick has come
_READ = "schedules as read"


def next_due(journal: Journal, after: float = -1) -> float:
    """The first such time later than `after`, or infinity. A change to schedules.toml is due at 0."""
    if after < 0 and outdated(journal):
        return 0
    times = (
        f"SELECT due FROM schedules WHERE {FREE_SCHEDULE}"
        f" UNION ALL SELECT due FROM follow_ups WHERE {FREE_FOLLOW_UP}"
    )
    due: float | None = journal.value(f"SELECT min(due) FROM ({times}) WHERE due > ?", after)
    return math.inf if due is None else due


def outdated(journal: Journal) -> bool:
    """Whether the file, the machine's time zone or its clock has changed under the stored times."""
    ahead = journal.row("SELECT 1 FROM schedules WHERE since > ?", time.time() + SET_BACK)
    return ahead is not None or stamp(journal) != (journal.fact(_READ) or "")


def stamp(journal: Journal) -> str:
    """Empty while there is no file."""
    if not os.path.lexists(file := journal.settings.schedules_file):
        return ""
    facts: list[object] = [os.environ.get("TZ"), journal.settings.owner]
    facts += [(desk.name, desk.kind, desk.senders) for desk in journal.settings.desks]
    for path in (file, "/etc/localtime"):
        with suppress(OSError):
            status = os.stat(path)
            facts += [status.st_ino, status.st_size, status.st_ctime_ns]
    return repr(facts)


def edited(journal: Journal) -> float:
    """When the file changed, if that was just now and under this journal. Otherwise, now."""
    now, born = time.time(), journal.value("SELECT time FROM events ORDER BY id LIMIT 1")
    with suppress(OSError):
        if born and max(born, now - _JUST_NOW) < (at := os.stat(journal.settings.schedules_file).st_ctime):
            return min(at, now)
    return now


def mark_read(journal: Journal, stamp: str) -> None:
    journal.remember(_READ, stamp)
