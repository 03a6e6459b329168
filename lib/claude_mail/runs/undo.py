"""`undo`, by mail or at the desk: which run it means, and telling that run's session."""

from typing import TYPE_CHECKING

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.journal import changes, requests
from claude_mail.journal.db import Journal
from claude_mail.runs.context import Context

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Undone


def answered_by(undo: Context) -> Context:
    """The run of its button, or whose answer it replies to. If that id was rewritten, the thread's last."""
    journal, contents = undo.journal, undo.contents
    if contents.argument:
        return Context(undo.settings, journal, int(contents.argument))
    found = requests.answered_by(journal, contents.in_reply_to)
    if not found or found.thread != undo.thread.id:
        found = changes.last_changing(journal, undo.thread.id)
    if found is None:
        raise Problem("no run in this thread has changed a file")
    return Context(undo.settings, journal, found.id)


def numbered(settings: Settings, journal: Journal, number: int | None) -> Context:
    """By the number that `log` shows, else the last run that changed anything."""
    found = changes.last_changing(journal, request=number)
    if found is None:
        raise Problem(
            f"request {number} is not a finished run that changed files"
            if number is not None
            else "no run has changed a file"
        )
    return Context(settings, journal, found.id)


def put_back(target: Context) -> "Undone":
    """The caller holds the workspace's lock."""
    from claude_mail.workspace.checkpoints.store import Store

    spans = [(before, after) for before, after in changes.spans(target.journal, target.id)]
    if not spans:
        raise Problem("that run changed no files; reply undo to the mail that lists the changes")
    undone = Store(target.settings, target.workspace.path).undo(spans)
    with target.journal.transaction():
        target.tell_session(f"The file changes of an earlier turn were undone, without you:\n{undone.text}")
        put = f"{len(undone.restored) + len(undone.removed)} put back, {len(undone.left_alone)} left alone"
        target.note("undo", f"request {target.id}: {put}")
    return undone
