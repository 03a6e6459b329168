"""Requests."""

from claude_mail.journal.db import Journal


def any_stored(journal: Journal) -> bool:
    return journal.row("SELECT 1 FROM requests") is not None
