"""What a worker's outcome becomes: an answer, a pause, or nothing until the next attempt."""

from claude_mail.job import PAUSES, Ending, Outcome
from claude_mail.journal import requests, transitions
from claude_mail.replies.answer import Answer
from claude_mail.runs import (
    approvals,
    checkouts,
    finish,
    pauses,
    tasks,
)
from claude_mail.runs.lists import Listing
from claude_mail.runs.supervisor import Run
from claude_mail.text import count, duration


def conclude(run: Run, outcome: Outcome) -> None:
    context, ending = run.context, outcome.ending
    context.reload()  # a stop may have come meanwhile
    if context.request.stopped and ending is not Ending.DONE:
        _answer(run, outcome._replace(text="Stopped, as you asked."))
    elif ending in (Ending.HALTED, Ending.KILLED):
        pass  # still running, and so recovered as interrupted: by this pass or the next
    elif ending in PAUSES:
        if given_up := pauses.pause(run, outcome):
            _answer(run, outcome._replace(text=given_up))
    elif ending is Ending.TIMED_OUT:
        limit = duration(context.settings.run_timeout)
        text = f"The run timed out: its limit is {limit} (RUN_TIMEOUT). Reply to have it go on."
        _answer(run, outcome._replace(text=text))
    else:
        _answer(run, outcome)


def _answer(run: Run, outcome: Outcome) -> None:
    context = run.context
    if outcome.ending is not Ending.DONE:
        context.note(str(outcome.ending), outcome.text or "the desk leaves it for a person")
    if context.desk.kind == "answer":
        if outcome.ending is Ending.DONE and outcome.text.strip():
            finish.answer(run.mailer, context, Answer(outcome.text))
        else:  # the public is sent no error
            transitions.leave(context.journal, context.id)
        return
    lines, diff = run.changes.listed()
    listing = Listing() if context.request.stopped else approvals.listing(run)
    if taken := requests.steering(context.journal, context.id, taken=True):
        run.note(
            f"This answer also takes in {count(len(taken), 'later mail')} of yours, sent during the run."
        )
    if context.request.interruptions == 1:
        run.note("The run was interrupted once, and went on from where it was.")
    price = "" if context.request.cost is None else f"${context.request.cost:.2f}"
    footer = (
        duration(context.request.seconds) if context.request.seconds else "",
        price,
        outcome.resume_command,
        checkouts.bring_home(run),
    )
    reply = Answer(
        outcome.text.strip() or "The run ended without a word.",
        notes=tuple(dict.fromkeys(run.notes)),
        used=tuple(dict.fromkeys(run.used)),
        results=approvals.report(context),
        changes=lines,
        others=run.changes.others,
        diff=diff,
        footer=" · ".join(filter(None, footer)),
        outbox=context.outbox,
    )
    if mailed := tasks.to_mail(context, outcome, reply, listing):
        finish.answer(run.mailer, context, mailed, listing)
    else:
        transitions.finish(context.journal, context.id)
        checkouts.discard(run)
