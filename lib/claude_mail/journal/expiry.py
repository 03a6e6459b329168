"""Forgetting what is old. Nothing that is waiting, unsent or refused ever expires."""

import time

from claude_mail.journal.db import Journal

DAY = 24 * 3600
THREAD_DAYS = 90  # sessions, texts, lists and events
REPLAY_DAYS = 400
BOUNCE_DAYS = 7  # for which a sent mail keeps its bytes: servers give up on it after five
MAX_EVENTS = 100_000
_BUSY = (
    "SELECT thread FROM requests WHERE state != 'closed'"
    " OR id IN (SELECT request FROM outgoing WHERE state != 'filed')"
)


def expire(journal: Journal) -> None:
    now = time.time()
    old = now - THREAD_DAYS * DAY
    with journal.transaction():
        journal.rows(f"DELETE FROM threads WHERE touched < ? AND id NOT IN ({_BUSY})", old)
        journal.rows("DELETE FROM seen WHERE time < ?", now - REPLAY_DAYS * DAY)
        too_many = "id <= (SELECT max(id) FROM events) - ?"
        journal.rows(f"DELETE FROM events WHERE time < ? OR {too_many}", old, MAX_EVENTS)
        journal.rows("DELETE FROM facts WHERE expires < ?", now)
        filed = "SELECT id FROM outgoing WHERE state = 'filed' AND created < ?"
        journal.rows(f"DELETE FROM outgoing_bytes WHERE outgoing IN ({filed})", now - BOUNCE_DAYS * DAY)


def shrink(journal: Journal) -> None:
    """Once a quarter of the file is free. It takes room for a copy of the rest."""
    if journal.value("PRAGMA freelist_count") * 4 > journal.value("PRAGMA page_count"):
        journal.rows("VACUUM")
        journal.rows("PRAGMA wal_checkpoint(TRUNCATE)")


def thread_keys(journal: Journal, since: float) -> set[str]:
    """Of the threads that are busy, or were touched since then."""
    return {
        key for (key,) in journal.rows(f"SELECT key FROM threads WHERE touched > ? OR id IN ({_BUSY})", since)
    }


def open_request_keys(journal: Journal) -> set[str]:
    return {key for (key,) in journal.rows("SELECT key FROM requests WHERE state != 'closed'")}
