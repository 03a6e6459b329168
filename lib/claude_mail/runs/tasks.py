"""The run of a task: what its agent is told, and whether its answer is worth a mail."""

import re
import time

from claude_mail.agents.remarks import NOTHING_TO_REPORT
from claude_mail.config.timetable import clock
from claude_mail.errors import Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal import requests, schedules
from claude_mail.journal.schedules import RunResult, ScheduleState
from claude_mail.journal.tasks import PAUSE_AFTER
from claude_mail.records import Request, Task
from claude_mail.replies.answer import Answer
from claude_mail.runs import follow_ups, timekeeping
from claude_mail.runs.context import Context
from claude_mail.runs.lists import Listing

_SCHEDULED = f"""\
This is no mail, but a run of the owner's schedule "{{name}}", due on {{due}}. Your answer is mailed to \
them. If there is nothing that they would want a mail about, answer with exactly {NOTHING_TO_REPORT}, and \
none is sent. The schedule says:"""
_NOTHING = rf"[\s*_`\"']*{NOTHING_TO_REPORT}[\s*_`\"'.]*"  # models like to dress a token up
_MOST_TOLD = 10  # bad entries, or undelivered answers
_UNDELIVERED = "told of undelivered runs"  # a fact: up to which mail


def schedule_of(request: Request) -> str:
    """Its name, if this is a scheduled run."""
    return request.origin.id if isinstance(request.origin, Task) and not follow_ups.is_one(request) else ""


def check(context: Context) -> None:
    """Raises why a scheduled run cannot start."""
    if name := schedule_of(context.request):
        if not schedules.get(context.journal, name):
            raise Problem("its schedule has been removed")
        if context.contents.refusal:
            raise Problem(context.contents.refusal)


def prompt(context: Context, text: str) -> str:
    origin, now = context.request.origin, f"It is {clock(time.time())}."
    assert isinstance(origin, Task)
    if follow_ups.is_one(context.request):
        return f"{now} {text}"
    lead = " ".join([now, *context.contents.notes, _SCHEDULED.format(name=origin.id, due=clock(origin.due))])
    return f"{lead}\n\n{text}"


def to_mail(context: Context, outcome: Outcome, reply: Answer, listing: Listing) -> Answer | None:
    """Any run's reply as it is to be mailed, or None for no mail. A scheduled run's result is recorded."""
    nothing = isinstance(context.request.origin, Task) and bool(re.fullmatch(_NOTHING, reply.text))
    empty = outcome.ending is Ending.DONE and (outcome.silent or nothing)
    if nothing:
        reply = reply._replace(text="Nothing to report.")
    if name := schedule_of(context.request):
        with context.journal.transaction():
            must = _did_something(context, reply, listing)
            if not (standing := schedules.get(context.journal, name)):
                return reply if must or (outcome.ending is Ending.DONE and not empty) else None
            standing = _after(standing, _result(context, outcome, empty and not must))
            # Of failures in a row the first is mailed, and the one that pauses it.
            repeated = standing.result is RunResult.FAILED and 1 < standing.failures < PAUSE_AFTER
            mailed = must or not (repeated or standing.result is RunResult.QUIET)
            missed = 0 if mailed else standing.missed
            schedules.put(context.journal, standing._replace(missed=missed, cost=context.request.cost))
            context.note("schedule", f"{name}: {standing.result}" + ", so it is paused" * standing.paused)
        if not mailed:
            return None
        reply = _with_failures(reply, standing)
    if context.thread.sender != context.settings.owner:
        return reply
    return reply._replace(notes=(*reply.notes, *_bad_entries(context), *_undelivered(context)))


def _did_something(context: Context, reply: Answer, listing: Listing) -> bool:
    return bool(
        reply.changes
        or reply.diff
        or listing.actions
        or schedules.used_a_grant(context.journal, context.id)
        or requests.steering(context.journal, context.id, taken=True)
        or any(context.outbox.glob("*"))
    )


def _result(context: Context, outcome: Outcome, quiet: bool) -> RunResult:
    if context.request.stopped:
        return RunResult.STOPPED
    if outcome.ending is not Ending.DONE:
        return RunResult.FAILED
    return RunResult.QUIET if quiet else RunResult.ANSWERED


def _after(standing: ScheduleState, result: RunResult) -> ScheduleState:
    """An attempt that was killed before its answer was stored may have recorded a result already."""
    before = max(standing.failures - (standing.result is RunResult.FAILED), 0)
    failures = {RunResult.FAILED: before + 1, RunResult.STOPPED: before}.get(result, 0)
    return standing._replace(result=result, failures=failures)


def _with_failures(reply: Answer, standing: ScheduleState) -> Answer:
    if standing.result is not RunResult.FAILED:
        return reply
    lead = (
        f'The schedule "{standing.name}" failed. It runs again at its next time, and you will hear if '
        f"it fails {PAUSE_AFTER} times in a row."
    )
    if standing.paused:
        lead = (
            f'The schedule "{standing.name}" has failed {standing.failures} times in a row, so it is paused. '
            'To have it go on, reply "schedules resume", or change its entry.'
        )
    return reply._replace(text=f"{lead}\n\n{reply.text}")


def _bad_entries(context: Context) -> list[str]:
    """One that was never good has no time at which it could fail, so the owner's next answer names it."""
    if problems := context.journal.fact(timekeeping.BAD_ENTRIES) or []:
        context.journal.forget(timekeeping.BAD_ENTRIES)
    untold = [problem for problem in problems if problem != context.contents.refusal]
    return [f"A schedule cannot run: {each}." for each in untold[:_MOST_TOLD]]


def _undelivered(context: Context) -> list[str]:
    """Nobody waits for a scheduled answer, so nobody would notice that it never came."""
    journal = context.journal
    if mails := schedules.undelivered(journal, journal.fact(_UNDELIVERED) or 0):
        journal.remember(_UNDELIVERED, mails[-1][0])
    return [
        f'The answer "{subject}" could not be delivered. `claude-mail retry` sends it again.'
        for _, subject in mails[-_MOST_TOLD:]
    ]
