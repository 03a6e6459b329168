"""Outgoing mail."""

from claude_mail.journal.db import Journal


def count_refused(journal: Journal) -> int:
    return int(journal.value("SELECT count(*) FROM letters WHERE state = 'refused'"))
