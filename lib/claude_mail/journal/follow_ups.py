"""Follow-ups that are still to come. Each leaves in the transaction that makes it a request."""

import time
from typing import NamedTuple

from claude_mail.journal.db import Journal
from claude_mail.journal.tasks import FREE_FOLLOW_UP

TASK = "(follow-up)"  # the id of each one's origin, which no schedule can have as its name


class FollowUp(NamedTuple):
    id: int
    thread: int
    due: float
    prompt: str


def add(journal: Journal, thread: int, due: float, prompt: str) -> int:
    """It replaces one with the same prompt, which an interrupted run may have made already."""
    return journal.insert("follow_ups", thread=thread, due=due, prompt=prompt)


def pending(journal: Journal, thread: int | None = None) -> list[FollowUp]:
    return _where(journal, "ifnull(thread = ?, 1)", thread)


def due(journal: Journal) -> list[FollowUp]:
    return _where(journal, f"due <= ? AND {FREE_FOLLOW_UP}", time.time())


def remove(journal: Journal, follow_up: int) -> None:
    journal.rows("DELETE FROM follow_ups WHERE id = ?", follow_up)


def cancel(journal: Journal, thread: int) -> None:
    journal.rows("DELETE FROM follow_ups WHERE thread = ?", thread)


def in_a_row(journal: Journal, thread: int, sender: str) -> int:
    """Those that have become requests since that sender's last mail in the thread."""
    mail = "SELECT ifnull(max(id), 0) FROM requests WHERE thread = ?1 AND sender = ?2 AND uid IS NOT NULL"
    sql = f"SELECT count(*) FROM requests WHERE thread = ?1 AND task = ?3 AND id > ({mail})"
    return int(journal.value(sql, thread, sender, TASK))


def _where(journal: Journal, condition: str, *parameters: object) -> list[FollowUp]:
    sql = f"SELECT id, thread, due, prompt FROM follow_ups WHERE {condition} ORDER BY due, id"
    return [FollowUp(*row) for row in journal.rows(sql, *parameters)]
