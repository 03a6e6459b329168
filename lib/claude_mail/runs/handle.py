"""Run and store: one request, from its start to a stored answer or a pause."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from claude_mail.errors import JournalProblem, Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal.retries import LIMITED, RUNNING
from claude_mail.logs import log
from claude_mail.replies import answer as answers
from claude_mail.replies.answer import Answer
from claude_mail.runs import approvals, finish, prompts, session, undo, worker
from claude_mail.runs.supervisor import PAUSES, Run
from claude_mail.text import duration, one_line

OUTAGE_BOUND = 24 * 3600  # after this long, and no fewer tries than the next, the sender is told
OUTAGE_TRIES = 20
_TWICE = "The run was interrupted twice, so it was left there. Reply to have it check its work and go on."


def warm_up() -> None:
    worker.warm_up()
    answers.warm_up()


def serve(run: Run) -> None:
    """Whatever goes wrong, the sender hears of it. Only a failure to store even that is raised."""
    try:
        with _awake():
            outcome = _handle(run)
    except Exception as error:
        outcome = Outcome(Ending.FAILED, _failure(run, error))
    finally:
        run.end_changes()
    try:
        if outcome:
            _conclude(run, outcome)
    except Exception as error:  # it would fail in the same way on every pass, and stop each of them
        text = _failure(run, error)
        run.request.note("failed", text)
        if run.request.desk.kind == "answer":
            _leave(run)
        else:
            finish.answer(run.office, run.request, Answer(text))


def _failure(run: Run, error: Exception) -> str:
    if isinstance(error, JournalProblem):
        raise error
    log.debug("request %s failed", run.request.id, exc_info=True)
    return f"The request failed on this machine: {one_line(str(error)) or type(error).__name__}"


def _handle(run: Run) -> Outcome | None:
    """Returns nothing when the request has been dealt with already."""
    office, request, row = run.office, run.request, run.request.row
    if not request.admissible():
        request.note("ignored", "its sender or desk was removed from the settings while it waited")
        if request.desk.kind == "answer":
            _leave(run)
        else:
            request.update(state="done")
        return None
    office.courier.expect()
    if row["stopped"]:
        return Outcome(Ending.HALTED)
    if row["interruptions"] > 1:
        request.update_thread(session=request.session)
        return Outcome(Ending.FAILED, _TWICE)
    if request.mail.unreadable and request.desk.kind == "answer":
        return Outcome(Ending.FAILED, request.mail.unreadable)
    if request.mail.unreadable:
        finish.remark(
            office, request, f"I could not read your mail, so nothing was run: {request.mail.unreadable}."
        )
        return None
    if row["word"] == "undo":
        return _undo(run)
    if row["results"] is not None:
        return approvals.carry_out(run)
    if approvals.concerns_a_list(request):
        return _go_or_no(run)
    return session.take_turn(run, prompts.of_mail(request), request.mail.text)


def _undo(run: Run) -> Outcome | None:
    if not run.await_workspace():
        return Outcome(Ending.HALTED)
    try:
        text = undo.put_back(undo.answered_by(run.request)).text
    except JournalProblem:
        raise
    except Problem as problem:
        finish.remark(run.office, run.request, f"Nothing was undone: {problem}.")
    else:
        finish.answer(run.office, run.request, Answer(text))
    return None


def _go_or_no(run: Run) -> Outcome | None:
    office, request = run.office, run.request
    if obstacle := approvals.obstacle(request):
        request.note("approval", f"{request.row['word']} does not count: {obstacle}")
        finish.remark(office, request, f"Nothing was carried out: {obstacle}.")
        return None
    if request.row["word"] == "no":
        finish.answer(office, request, Answer(approvals.refuse(request)), closing="refused")
        return None
    if not run.await_workspace():
        return Outcome(Ending.HALTED)
    if anew := approvals.changed(run):
        request.note("approval", "asked again: what the list showed has changed")
        text = (
            "Nothing was carried out, because what the list showed has changed since. This is how it is now."
        )
        finish.answer(office, request, Answer(text), anew)
        return None
    return approvals.carry_out(run)


def _conclude(run: Run, outcome: Outcome) -> None:
    request, ending = run.request, outcome.ending
    request.reload()  # a stop may have come meanwhile
    if request.row["stopped"] and ending is not Ending.DONE:
        _answer(run, outcome._replace(text="Stopped, as you asked."))
    elif ending in (Ending.HALTED, Ending.KILLED):
        pass  # still "running", and so recovered as interrupted: by this pass or the next
    elif ending in PAUSES:
        _pause(run, outcome)
    elif ending is Ending.TIMED_OUT:
        limit = duration(request.settings.run_timeout)
        text = f"The run timed out: its limit is {limit} (RUN_TIMEOUT). Reply to have it go on."
        _answer(run, outcome._replace(text=text))
    else:
        _answer(run, outcome)


def _pause(run: Run, outcome: Outcome) -> None:
    request, now = run.request, time.time()
    pauses, since = request.row["pauses"] + 1, request.row["paused_since"] or now
    if outcome.ending is Ending.OUTAGE and now - since > OUTAGE_BOUND and pauses >= OUTAGE_TRIES:
        text = f"I gave up after a day of trying. {outcome.text} Reply to try again."
        _answer(run, outcome._replace(text=text))
        return
    why, until, notice = _wait_for(outcome, pauses, now)
    if notice:
        finish.notify(run.office, request, outcome.ending.name, notice)
    if pauses == 1:
        request.note("waiting", f"for {why}: {outcome.text}")
    outage_since = since if outcome.ending is Ending.OUTAGE else None
    with request.journal.transaction():
        request.update(state="waiting", why_waiting=why, pauses=pauses, paused_since=outage_since)
        request.update(not_before=0 if request.row["stopped"] else until)  # a stop may have come just now


def _wait_for(outcome: Outcome, pauses: int, now: float) -> tuple[str, float, str]:
    """What a paused request waits for, until when, and what its sender is told of that."""
    again = RUNNING.after(pauses)
    if outcome.ending is Ending.OUTAGE:
        return "the network or the API", again, ""
    if outcome.ending is Ending.LOGGED_OUT:
        notice = f"{outcome.text}\n\nYour request waits, and goes on by itself after that."
        return "the agent's login", again, notice
    resets = "The work goes on by itself when it resets"
    if outcome.resets_at:
        when = time.strftime("%H:%M %Z on %A", time.localtime(outcome.resets_at))
        resets = f"It resets at {when}, and the work goes on by itself then"
    until = max(outcome.resets_at or now + 900, now + 1 if pauses == 1 else again)
    return LIMITED, until, f"The usage limit is reached. {resets}."


def _answer(run: Run, outcome: Outcome) -> None:
    office, request = run.office, run.request
    if outcome.ending is not Ending.DONE:
        request.note(str(outcome.ending), outcome.text or "the desk leaves it for a person")
    if request.desk.kind == "answer":
        if outcome.ending is Ending.DONE and outcome.text.strip():
            finish.answer(office, request, Answer(outcome.text))
        else:
            _leave(run)
        return
    changes, diff = _changes(run)
    cost = request.row["cost"]
    price = "" if cost is None else f"${cost:.2f}"
    footer = (duration(request.row["seconds"]), price, outcome.resume_command)
    reply = Answer(
        outcome.text.strip() or "The run ended without a word.",
        notes=tuple(dict.fromkeys(run.notes)),
        results=approvals.report(request),
        changes=changes,
        diff=diff,
        footer=" · ".join(filter(None, footer)),
        outbox=request.outbox,
    )
    # Described as they are now: a commit made after a push was asked for would go with it.
    kept = [] if request.row["stopped"] else run.held
    held = [worker.refresh(action, session.job_of(run), run) for action in kept]
    finish.answer(office, request, reply, held)


def _changes(run: Run) -> tuple[tuple[str, ...], bytes]:
    if not run.spans:
        return (), b""
    try:
        changes = run.store.changes([(before, after) for before, after in run.spans])
    except Problem as problem:
        run.notes.append(f"What this run changed cannot be listed: {problem}.")
        return (), b""
    if not changes.lines:
        run.request.update(spans="[]")  # there is nothing to undo
    return changes.lines, changes.diff


def _leave(run: Run) -> None:
    """An answer desk sends no error to the public: the mail stays unread for a person."""
    request, row = run.request, run.request.row
    with request.journal.transaction():
        request.journal.insert(
            "skipped", uidvalidity=row["uidvalidity"], uid=row["uid"], since=time.time(), tries=1
        )
        request.update(state="closed")
        request.note("left", "unread, for a person")


@contextmanager
def _awake() -> Iterator[None]:
    """Keep a Mac from idle sleep during a run. Closing its lid still wins."""
    if sys.platform == "darwin":
        import subprocess

        with subprocess.Popen(["/usr/bin/caffeinate", "-i", "-w", str(os.getpid())]) as caffeinate:
            try:
                yield
            finally:
                caffeinate.terminate()
    else:
        yield
