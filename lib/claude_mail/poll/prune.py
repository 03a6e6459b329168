"""Once a day, forget what is old. Nothing that is waiting, unsent or refused is ever pruned."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import JournalProblem
from claude_mail.journal import expiry
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import DAY

FILE_DAYS = 14  # attachments and outboxes


def prune(settings: Settings, journal: Journal) -> None:
    expiry.expire(journal)
    journal.remember("pruned", True, DAY)
    with suppress(JournalProblem):  # there may be no room for that
        expiry.shrink(journal)
    _remove_old(settings.layout.files, expiry.thread_keys(journal, time.time() - FILE_DAYS * DAY))
    _remove_old(settings.layout.runs, expiry.open_request_keys(journal))
    if settings.layout.checkpoints.exists():
        from claude_mail.workspace.checkpoints import store

        store.prune(settings)
    if settings.layout.checkouts.exists():
        from claude_mail.workspace.checkout import upkeep

        upkeep.expire(journal)


def _remove_old(parent: Path, in_use: set[str]) -> None:
    for folder in parent.iterdir() if parent.is_dir() else ():
        if folder.name not in in_use and time.time() - folder.lstat().st_mtime > FILE_DAYS * DAY:
            shutil.rmtree(folder, ignore_errors=True)
