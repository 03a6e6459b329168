"""What is due, and when to try again: on each of the next few passes, then with back-off.

An empty pass asks only this, so it builds no records.
"""

import time
from typing import NamedTuple

from claude_mail.journal.db import Journal

IN_HAND = "state IN ('waiting', 'running', 'joined', 'done')"  # requests whose mail is not marked yet
SOON = 15  # stands for "the next pass" inside one that stays up


class Retries(NamedTuple):
    eager: int  # failures after which the next pass tries at once
    longest: int  # seconds

    def after(self, failures: int) -> float:
        wait = SOON if failures <= self.eager else min(60 << min(failures - self.eager, 10), self.longest)
        return time.time() + wait


SENDING = Retries(3, 900)
GATING = Retries(3, 900)
RUNNING = Retries(10, 600)

_PUT_OFF = (
    ("outgoing", f"state IN ('unsent', 'draft') AND tries <= {SENDING.eager}"),
    ("skipped", f"tries <= {GATING.eager}"),
    ("requests", f"state = 'waiting' AND pauses <= {RUNNING.eager} AND wait_reason IS NOT 'usage_limit'"),
)


def new_pass(journal: Journal) -> None:
    for table, eager in _PUT_OFF:
        if journal.row(f"SELECT 1 FROM {table} WHERE {eager} AND not_before > 0"):
            journal.rows(f"UPDATE {table} SET not_before = 0 WHERE {eager} AND not_before > 0")


def next_due(journal: Journal, after: float) -> float | None:
    """The first time after that at which a request, a mail of ours or a deferred mail wants work."""
    times = (
        "SELECT not_before FROM requests WHERE state IN ('waiting', 'running', 'done')"
        " UNION ALL SELECT not_before FROM outgoing WHERE state IN ('unsent', 'sent', 'draft')"
        " UNION ALL SELECT not_before FROM skipped"
    )
    due: float | None = journal.value(f"SELECT min(not_before) FROM ({times}) WHERE not_before > ?", after)
    return due


def uids_in_hand(journal: Journal, uidvalidity: int) -> set[int]:
    sql = f"SELECT uid FROM requests WHERE {IN_HAND} AND uidvalidity = ?"
    return {uid for (uid,) in journal.rows(sql, uidvalidity)}


def last_mail_was_a_request(journal: Journal) -> bool:
    fates = "kind IN ('accepted', 'ignored', 'deferred', 'left')"
    return bool(journal.value(f"SELECT kind = 'accepted' FROM events WHERE {fates} ORDER BY id DESC LIMIT 1"))
