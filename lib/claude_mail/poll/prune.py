"""Once a day, forget what is old. Nothing that is waiting, unsent or refused is ever pruned."""

import shutil
import time
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.journal.db import Journal

DAY = 24 * 3600
FILE_DAYS = 14  # attachments and outboxes
THREAD_DAYS = 90  # sessions, texts, lists and events
REPLAY_DAYS = 400
MAX_EVENTS = 100_000
_BUSY = (
    "SELECT thread FROM requests WHERE state != 'closed'"
    " OR id IN (SELECT request FROM letters WHERE state != 'filed')"
)


def prune(settings: Settings, journal: Journal) -> None:
    now = time.time()
    with journal.transaction():
        journal.rows(
            f"DELETE FROM threads WHERE touched < ? AND id NOT IN ({_BUSY})", now - THREAD_DAYS * DAY
        )
        journal.rows("DELETE FROM seen WHERE time < ?", now - REPLAY_DAYS * DAY)
        too_many = "id <= (SELECT max(id) FROM events) - ?"
        journal.rows(f"DELETE FROM events WHERE time < ? OR {too_many}", now - THREAD_DAYS * DAY, MAX_EVENTS)
        journal.rows("DELETE FROM facts WHERE expires < ?", now)
        journal.remember("pruned", True, DAY)
    journal.rows("PRAGMA incremental_vacuum")

    threads = journal.rows(
        f"SELECT key FROM threads WHERE touched > ? OR id IN ({_BUSY})", now - FILE_DAYS * DAY
    )
    _remove_old(settings.state_dir / "files", {row["key"] for row in threads})
    _remove_old(
        settings.state_dir / "runs",
        {key for (key,) in journal.rows("SELECT key FROM requests WHERE state != 'closed'")},
    )
    if (settings.state_dir / "checkpoints").exists():
        from claude_mail.workspace.checkpoints import store

        store.prune(settings)


def _remove_old(parent: Path, in_use: set[str]) -> None:
    for folder in parent.iterdir() if parent.is_dir() else ():
        if folder.name not in in_use and time.time() - folder.lstat().st_mtime > FILE_DAYS * DAY:
            shutil.rmtree(folder, ignore_errors=True)
