"""`undo`, by mail or at the desk: which run it means, and telling that run's session."""

import json
from typing import TYPE_CHECKING

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.journal.db import Journal
from claude_mail.runs.request import Request

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Undone

_CHANGED = "SELECT max(id) FROM requests WHERE spans != '[]' AND state IN ('done', 'closed')"


def answered_by(undo: Request) -> Request:
    """The run whose answer this mail replies to. If a provider rewrote that id, the thread's last."""
    journal, thread = undo.journal, undo.thread["id"]
    replied = (
        "SELECT r.id FROM letters l JOIN requests r ON r.id = request WHERE l.message_id = ? AND thread = ?"
    )
    found = journal.value(replied, undo.mail.in_reply_to, thread) or journal.value(
        f"{_CHANGED} AND thread = ?", thread
    )
    if found is None:
        raise Problem("no run in this thread has changed a file")
    return Request(undo.settings, journal, found)


def numbered(settings: Settings, journal: Journal, number: int | None) -> Request:
    """By the number that `log` shows, else the last run that changed anything."""
    found = journal.value(f"{_CHANGED} AND ifnull(id = ?, 1)", number)
    if found is None:
        raise Problem(
            f"request {number} is not a finished run that changed files"
            if number is not None
            else "no run has changed a file"
        )
    return Request(settings, journal, found)


def put_back(target: Request) -> "Undone":
    """The caller holds the workspace's turn."""
    from claude_mail.workspace.checkpoints.store import Store

    spans = [(before, after) for before, after in json.loads(target.row["spans"])]
    if not spans:
        raise Problem("that run changed no files; reply undo to the mail that lists the changes")
    undone = Store(target.settings, target.desk.workspace).undo(spans)
    with target.journal.transaction():
        target.tell_session(f"The file changes of an earlier turn were undone, without you:\n{undone.text}")
        put = f"{len(undone.restored) + len(undone.removed)} put back, {len(undone.left_alone)} left alone"
        target.note("undo", f"request {target.id}: {put}")
    return undone
