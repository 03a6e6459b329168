"""When to try again: on each of the next few passes, then with back-off."""

import time
from typing import NamedTuple

from claude_mail.journal.db import IN_HAND, Journal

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
LIMITED = "the usage limit"  # the one wait whose end is known

_PUT_OFF = (
    ("letters", f"state IN ('unsent', 'draft') AND tries <= {SENDING.eager}"),
    ("skipped", f"tries <= {GATING.eager}"),
    ("requests", f"state = 'waiting' AND pauses <= {RUNNING.eager} AND why_waiting != '{LIMITED}'"),
)


def new_pass(journal: Journal) -> None:
    for table, eager in _PUT_OFF:
        if journal.row(f"SELECT 1 FROM {table} WHERE {eager} AND not_before > 0"):
            journal.rows(f"UPDATE {table} SET not_before = 0 WHERE {eager} AND not_before > 0")


def anything_due(journal: Journal) -> bool:
    requests = f"SELECT 1 FROM requests WHERE {IN_HAND} AND not_before <= ?1"
    letters = "SELECT 1 FROM letters WHERE state IN ('unsent', 'sent', 'draft') AND not_before <= ?1"
    return journal.row(f"{requests} UNION ALL {letters} LIMIT 1", time.time()) is not None
