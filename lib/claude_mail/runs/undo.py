"""`undo` and `redo`, by mail or at the desk: which run they mean, and telling that run's session."""

from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from claude_mail.config.settings import Settings
from claude_mail.errors import JournalProblem, Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal import changes, requests
from claude_mail.journal.db import Journal
from claude_mail.replies.answer import Answer
from claude_mail.runs import finish
from claude_mail.runs.changes import by_folder, changed_elsewhere, spans_of, store_of
from claude_mail.runs.context import Context
from claude_mail.runs.supervisor import Run

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Undone


class _Halted(Exception):
    """While waiting for the workspace."""


def undo(run: Run) -> Outcome | None:
    """Returns nothing once the request is answered."""
    return _by_mail(run, redo=False)


def redo(run: Run) -> Outcome | None:
    return _by_mail(run, redo=True)


def _by_mail(run: Run, redo: bool) -> Outcome | None:
    def lock(folder: Path) -> None:
        run.changes.move_to(folder)
        if not run.changes.lock_workspace():
            raise _Halted

    try:
        target = _undone_in(run.context) if redo else answered_by(run.context)
        if changed_elsewhere(target) and not run.context.by_owner:
            raise Problem("only the owner can change their own tree")
        text = put_back(target, lock, redo).text
    except _Halted:
        return Outcome(Ending.HALTED)
    except JournalProblem:
        raise
    except Problem as problem:
        finish.remark(
            run.mailer, run.context, Answer(f"Nothing was {'redone' if redo else 'undone'}: {problem}.")
        )
    else:
        finish.answer(run.mailer, run.context, Answer(text))
    return None


def answered_by(undo: Context) -> Context:
    """The run of its button, or whose answer it replies to. Failing that, the thread's last."""
    journal, contents = undo.journal, undo.contents
    if contents.argument:
        return Context(undo.settings, journal, int(contents.argument))
    found = requests.answered_by(journal, contents.in_reply_to)
    if found and found.word == "redo":
        found = changes.last_redone(journal, undo.thread.id)
    if not found or found.thread != undo.thread.id:
        found = changes.last_changing(journal, undo.thread.id)
    if found is None:
        raise Problem("no run in this thread has changed a file")
    return Context(undo.settings, journal, found.id)


def _undone_in(redo: Context) -> Context:
    """The run whose answer it replies to, if that is undone. Else the thread's last undo."""
    journal, thread = redo.journal, redo.thread.id
    replied = requests.answered_by(journal, redo.contents.in_reply_to)
    found = (replied and changes.last_undone(journal, thread, replied.id)) or changes.last_undone(
        journal, thread
    )
    if found is None:
        raise Problem("nothing in this thread is undone")
    return Context(redo.settings, journal, found.id)


def numbered(settings: Settings, journal: Journal, number: int | None, redo: bool = False) -> Context:
    """By the number that `log` shows, else the last run that changed anything, or that was undone."""
    found = (changes.last_undone if redo else changes.last_changing)(journal, request=number)
    if found:
        return Context(settings, journal, found.id)
    if number is None:
        raise Problem("no run is undone" if redo else "no run has changed a file")
    raise Problem(f"request {number} is not {'undone' if redo else 'a finished run that changed files'}")


def put_back(target: Context, lock: Callable[[Path], object], redo: bool = False) -> "Undone":
    """`lock` waits for a folder's lock, and gives up that of the folder before."""
    journal, word = target.journal, "redo" if redo else "undo"
    spans = spans_of(target)
    if redo:
        spans = list(takewhile(lambda span: not span.is_redo, reversed(changes.undoings(journal, target.id))))
    results = []
    for folder, own in by_folder(spans).items():
        if not folder.is_dir():
            raise Problem(f"the folder that it changed is gone: {folder}")
        lock(folder)
        results.append(result := store_of(target, folder).undo(own, redo))
        if result.span:
            changes.add_undoing(journal, target.id, result.span._replace(folder=str(folder), is_redo=redo))
    if not results:
        raise Problem("that run changed no files; reply undo to the mail that lists the changes")
    undone = results[0].joined(results[1:])
    with journal.transaction():
        target.tell_session(f"The file changes of an earlier turn were {word}ne, without you:\n{undone.text}")
        put = len(undone.restored) + len(undone.removed) + len(undone.in_git)
        target.note(word, f"request {target.id}: {put} put back, {len(undone.left_alone)} left alone")
    return undone
