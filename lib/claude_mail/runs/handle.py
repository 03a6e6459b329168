"""Run and store: one request, from its start to a stored answer or a pause."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from claude_mail.config.settings import Settings
from claude_mail.errors import JournalProblem, Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal import threads, transitions
from claude_mail.logs import log
from claude_mail.policy.paths import real
from claude_mail.records import Task
from claude_mail.replies import answer as replies
from claude_mail.replies.answer import Answer
from claude_mail.runs import (
    apply,
    approvals,
    changes,
    checkouts,
    conclusion,
    finish,
    first_lines,
    prompts,
    session,
    tasks,
    tools,
    undo,
)
from claude_mail.runs.context import Context
from claude_mail.runs.supervisor import Run
from claude_mail.text import one_line

_TWICE = "The run was interrupted twice, so it was left there. Reply to have it check its work and go on."


def warm_up(settings: Settings) -> None:
    replies.warm_up(settings.home, settings.layout.templates)


def handle(run: Run) -> None:
    """Whatever goes wrong, the sender hears of it. Only a failure to store even that is raised."""
    try:
        with _awake():
            outcome = _work(run)
    except Exception as error:
        outcome = Outcome(Ending.FAILED, failure(run.context, error))
    finally:
        run.changes.end()
    try:
        if outcome:
            conclusion.conclude(run, outcome)
    except Exception as error:  # it would fail in the same way on every pass, and stop each of them
        text = failure(run.context, error)
        run.context.note("failed", text)
        if run.context.desk.kind == "answer":
            transitions.leave(run.context.journal, run.context.id)
        else:
            finish.answer(run.mailer, run.context, Answer(text))


def failure(context: Context, error: Exception) -> str:
    """For the sender. A journal that cannot be written is not this request's failure."""
    if isinstance(error, JournalProblem):
        raise error
    log.debug("request %s failed", context.id, exc_info=True)
    return f"The request failed on this machine: {one_line(str(error)) or type(error).__name__}"


def _work(run: Run) -> Outcome | None:
    """Returns nothing when the request has been dealt with already."""
    context = run.context
    request, contents, public = context.request, context.contents, context.desk.kind == "answer"
    if not context.admissible():
        context.note("ignored", "its sender or desk was removed from the settings while it waited")
        (transitions.leave if public else transitions.finish)(context.journal, context.id)
        return None
    run.mailer.expect()
    run.tools = tools.of(run)
    if request.stopped:
        return Outcome(Ending.HALTED)
    if request.interruptions > 1:
        threads.end_turn(context.journal, request.thread, context.session, context.thread.cost, "")
        return Outcome(Ending.FAILED, _TWICE)
    if contents.unreadable and public:
        return Outcome(Ending.FAILED, contents.unreadable)
    if contents.unreadable:
        _remark(run, f"I could not read your mail, so nothing was run: {contents.unreadable}.")
        return None
    try:
        tasks.check(context)
        rest = first_lines.Rest(contents.text) if public or request.word else first_lines.obey(run)
        _check_folder(context)
        if not rest.answer:
            checkouts.prepare(run)
    except JournalProblem:
        raise
    except Problem as problem:
        if run.halt.is_set():
            return Outcome(Ending.HALTED)
        why = f"Nothing was run: {problem}" + "." * ("\n" not in str(problem) and str(problem)[-1] != ".")
        if isinstance(request.origin, Task):
            return Outcome(Ending.FAILED, why)
        context.note("refused", str(problem))
        _remark(run, why)
        return None
    if rest.answer:
        finish.answer(run.mailer, context, Answer(rest.answer), approvals.listing(run))
        return None
    if request.word in _WORDS:
        outcome = _WORDS[request.word](run)
        if request.word in ("undo", "redo"):  # which move its branch too
            checkouts.bring_home(run)
        return outcome
    if request.results is not None:
        return approvals.carry_out(run)
    if approvals.concerns_a_list(context):
        return _go_or_no(run)
    worded = tasks.prompt if isinstance(request.origin, Task) else prompts.of_mail
    return session.take_turn(run, worded(context, rest.text), rest.text)


def _check_folder(context: Context) -> None:
    """A run in the folder above could have put a link in the place of a thread's project."""
    source = context.thread.source
    if source and not (source.is_dir() and real(source) == str(source)):
        raise Problem(f"this thread's folder, {source}, is gone or has become a link. Write a new mail")


def _remark(run: Run, text: str) -> None:
    finish.remark(run.mailer, run.context, Answer(text))


def _diff(run: Run) -> None:
    lines, diff = changes.of_thread(run.context)
    text = "This is all that this thread has changed." if lines else "This thread has changed no files."
    finish.remark(run.mailer, run.context, Answer(text, changes=lines, diff=diff))


_WORDS: dict[str, Callable[[Run], Outcome | None]] = {
    "undo": undo.undo,
    "redo": undo.redo,
    "diff": _diff,
    "apply": apply.apply,
}


def _go_or_no(run: Run) -> Outcome | None:
    context = run.context
    if obstacle := approvals.obstacle(context):
        context.note("approval", f"{context.request.word} does not count: {obstacle}")
        _remark(run, f"Nothing was carried out: {obstacle}.")
        return None
    if context.request.word == "no":
        finish.answer(run.mailer, context, Answer(approvals.refuse(context)))
        return None
    if not run.changes.lock_workspace():
        return Outcome(Ending.HALTED)
    if approvals.has_changed(run):
        context.note("approval", "asked again: what the list showed has changed")
        text = (
            "Nothing was carried out, because something has changed since that list. This is how it is now."
        )
        finish.answer(run.mailer, context, Answer(text), approvals.listing(run))
        return None
    return approvals.carry_out(run)


@contextmanager
def _awake() -> Iterator[None]:
    """Keep a Mac from idle sleep during a run. Closing its lid still wins."""
    if sys.platform == "darwin":
        with subprocess.Popen(["/usr/bin/caffeinate", "-i", "-w", str(os.getpid())]) as caffeinate:
            try:
                yield
            finally:
                caffeinate.terminate()
    else:
        yield
