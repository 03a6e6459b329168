"""Schedules and follow-ups: one value for the desk, the mail word and the report page. It writes nothing."""

import time
from typing import NamedTuple

from claude_mail.config import schedules as entries
from claude_mail.config.schedules import Schedule
from claude_mail.config.timetable import Timetable, clock
from claude_mail.journal import follow_ups as stored
from claude_mail.journal import requests, schedules, threads
from claude_mail.journal.db import Journal
from claude_mail.reports import events
from claude_mail.text import one_line


class Scheduled(NamedTuple):
    name: str
    cron: str = ""
    timezone: str = ""  # empty: the machine's
    desk: str = ""
    prompt: str = ""
    words: str = ""  # "At 08:00 on Monday through Friday (Europe/Berlin)"
    next_run: float | None = None  # none while it is paused or bad
    last_run: float | None = None
    last_result: str = ""  # running, waits for…, answered, nothing to report, failed, stopped or skipped
    last_cost: float | None = None  # in dollars
    missed: int = 0  # times that no mail has told of yet
    paused: bool = False
    problem: str = ""  # why it is paused, or what is wrong with its entry


class Coming(NamedTuple):
    """A follow-up."""

    sender: str
    subject: str
    due: float
    prompt: str


def listed(journal: Journal) -> list[Scheduled]:
    """In the file's order, and then its bad entries."""
    found = entries.read(journal.settings)
    good = [_scheduled(journal, schedule) for schedule in found.good.values()]
    return good + [Scheduled(bad.name, problem=bad.problem) for bad in found.bad]


def follow_ups(journal: Journal) -> list[Coming]:
    def coming(each: stored.FollowUp) -> Coming:
        sender = threads.get(journal, each.thread).sender
        texts = requests.of_thread(journal, each.thread)[0].subject, each.prompt
        subject, prompt = (events.shown(journal.settings, text, sender) for text in texts)
        return Coming(sender, subject, each.due, prompt)

    return list(map(coming, stored.pending(journal)))


def troubles(journal: Journal) -> list[str]:
    """A line for each that does not run."""
    found, standings = entries.read(journal.settings), schedules.each(journal).values()
    paused = [f"{s.name} is {_why_paused(s)}" for s in standings if s.paused and s.name in found.good]
    return paused + [bad.problem for bad in found.bad]


def lines(found: list[Scheduled], coming: list[Coming]) -> list[str]:
    shown = []
    for each in found:
        shown.append(f"{each.name or 'A bad entry'}: {each.words or each.problem}")
        if each.words:
            shown += [f"  {line}" for line in _about(each)]
    for follow_up in coming:
        shown.append(f'Follow-up on {clock(follow_up.due)}, in "{follow_up.subject}" of {follow_up.sender}')
        shown.append(f"  {one_line(follow_up.prompt, 300)}")
    return shown


def as_mail(found: list[Scheduled], coming: list[Coming]) -> str:
    """In a code block, since names and prompts are not ours to read as Markdown."""
    rows = "\n".join(f"    {row}" for line in lines(found, coming) for row in line.splitlines())
    resume = 'To have those that are paused go on, reply "schedules resume".' * any(s.paused for s in found)
    if not rows:
        return "There are no schedules. Ask for one in plain words."
    return "\n\n".join(filter(None, ["These are set:", rows, resume]))


def _scheduled(journal: Journal, schedule: Schedule) -> Scheduled:
    timetable, standing = schedule.timetable, schedules.get(journal, schedule.name)
    schedule = schedule._replace(prompt=journal.settings.redact(schedule.prompt))
    shown = Scheduled(**schedule._asdict(), words=timetable.in_words(), next_run=timetable.next(time.time()))
    if not standing:
        return shown
    result = standing.result.value
    if run := schedules.at_work(journal, schedule.name):
        result = f"waits for {run.wait.reason.meaning}" if run.wait else "running"
    shown = shown._replace(
        last_run=standing.ran, last_result=result, last_cost=standing.cost, missed=standing.missed
    )
    if standing.paused:
        return shown._replace(next_run=None, paused=True, problem=_why_paused(standing))
    return shown


def _why_paused(standing: schedules.ScheduleState) -> str:
    return f"paused after {standing.failures} failures in a row"


def _about(each: Scheduled) -> list[str]:
    local = Timetable(each.cron, each.timezone).clock
    ahead = f"Next: {local(each.next_run)}" if each.next_run else each.problem.capitalize()
    facts = [each.last_result, "" if each.last_cost is None else f"${each.last_cost:.2f}"]
    last = ", ".join(filter(None, [local(each.last_run), *facts])) if each.last_run else "never"
    where, missed = (
        f", at desk {each.desk}" * bool(each.desk),
        f"; {each.missed:,} missed" * bool(each.missed),
    )
    return [one_line(each.prompt, 300), ahead + where, f"Last: {last}{missed}"]
