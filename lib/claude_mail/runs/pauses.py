"""A run that cannot go on for now: what it waits for, until when, and when the waiting ends."""

import time

from claude_mail.job import Ending, Outcome
from claude_mail.journal import transitions
from claude_mail.journal.queue import RUNNING
from claude_mail.records import Wait, WaitReason
from claude_mail.replies.answer import Answer
from claude_mail.runs import finish
from claude_mail.runs.supervisor import Run
from claude_mail.text import duration

# A wait with no known end is given up after so many seconds and no fewer tries: a laptop may have slept.
_BOUNDS = {Ending.OUTAGE: (24 * 3600, 20), Ending.LIMITED: (6 * 3600, 3)}
_LIMIT_RETRY = 900
_REMEMBERED = 30 * 86400


def pause(run: Run, outcome: Outcome) -> str:
    """Returns nothing if the request now waits, and the answer if it has waited long enough."""
    context, now = run.context, time.time()
    pauses, since = context.request.pauses + 1, context.request.paused_since or now
    if context.journal.fact(last := f"paused for: {context.id}") not in (None, outcome.ending):
        since = now  # hours of one trouble do not count against another
    context.journal.remember(last, outcome.ending, _REMEMBERED)
    bound = None if outcome.resets_at else _BOUNDS.get(outcome.ending)
    if bound and now - since > bound[0] and pauses >= bound[1]:
        return f"I gave up after {duration(now - since)} of trying. {outcome.text} Reply to try again."
    wait, notice = _wait_for(outcome, pauses, now)
    if notice:
        finish.notify(run.mailer, context, wait.reason, Answer(notice))
    transitions.pause(context.journal, context.id, wait, bound and since, outcome.text)
    return ""


def _wait_for(outcome: Outcome, pauses: int, now: float) -> tuple[Wait, str]:
    """With what its sender is told of that."""
    again = RUNNING.after(pauses)
    if outcome.ending is Ending.OUTAGE:
        return Wait(WaitReason.OUTAGE, again), ""
    if outcome.ending is Ending.LOGGED_OUT:
        notice = f"{outcome.text}\n\nYour request waits, and goes on by itself after that."
        return Wait(WaitReason.LOGIN, again), notice
    if not outcome.resets_at:
        longest = duration(_BOUNDS[Ending.LIMITED][0])
        tried = f"It names no time at which that ends, so your request is tried again for {longest}."
        return Wait(WaitReason.USAGE_LIMIT, now + _LIMIT_RETRY), f"{outcome.text}\n\n{tried}"
    when = time.strftime("%H:%M %Z on %A", time.localtime(outcome.resets_at))
    notice = f"The usage limit is reached. It resets at {when}, and the work goes on by itself then."
    return Wait(WaitReason.USAGE_LIMIT, max(outcome.resets_at, now + 1 if pauses == 1 else again)), notice
