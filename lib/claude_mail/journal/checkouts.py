"""What the journal knows of the threads that have a checkout."""

from pathlib import Path
from typing import NamedTuple

from claude_mail.journal.db import Journal


class Use(NamedTuple):
    sender: str
    subject: str
    touched: float
    busy: bool  # a request of its thread waits or runs


def use_of(journal: Journal, checkout: Path) -> Use | None:
    """None once its thread has been forgotten."""
    row = journal.row(
        "SELECT sender, (SELECT subject FROM requests WHERE thread = t.id ORDER BY id), touched,"
        " EXISTS (SELECT 1 FROM requests WHERE thread = t.id AND state IN ('waiting', 'running'))"
        " FROM threads t WHERE checkout = ? ORDER BY id DESC",
        str(checkout),
    )
    return Use(row[0], row[1] or "", row[2], bool(row[3])) if row else None
