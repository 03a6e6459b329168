"""Schedules by mail. Making or removing one is held, since a forwarded mail could plant a standing order."""

import time
from itertools import islice
from typing import Any

from claude_mail.config import schedules as entries
from claude_mail.config.schedules import Schedule
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, SettingsError
from claude_mail.journal import requests, schedules
from claude_mail.policy.approved import Done
from claude_mail.records import Action, ActionKind
from claude_mail.reports import schedules as report
from claude_mail.runs import tasks, timekeeping
from claude_mail.runs.context import Context
from claude_mail.runs.supervisor import Run
from claude_mail.text import count, one_line


def to_make(context: Context, given: dict[str, Any]) -> Action:
    """At the thread's desk, whatever the agent says."""
    settings, fields = context.settings, given | {"desk": context.thread.desk}
    new = entries.checked(settings, fields, "this cannot be scheduled")
    details = [
        *_times(new),
        "Each run starts a new thread, and is mailed to the owner.",
        *warnings(settings, new),
    ]
    if context.thread.sender != settings.owner:
        details.append(
            f"It runs as the owner, with the owner's rights, tools and standing grants, and not with those "
            f"of {context.thread.sender}, who asked for it and gets none of its mail."
        )
    if old := entries.read(settings).good.get(new.name):
        details += [f"It replaces the schedule of that name: {old.timetable.in_words()}"]
        details += [_prompt_of(context, old)]
    return Action(
        kind=ActionKind.OWN,
        text=f"schedule {new.name}: {new.cron}\n{new.prompt}",
        folder=_folder(context, new),
        reason="makes a schedule, which then runs with no go",
        tool="schedule",
        input=new._asdict(),
        details=tuple(details),
        seal=timekeeping.digest(old) if old else "",
    )


def to_remove(context: Context, given: dict[str, Any]) -> Action:
    found, name = entries.read(context.settings), one_line(str(given.get("name", "")), 80)
    old, owners = found.good.get(name), context.thread.sender == context.settings.owner
    if not old and not (name and any(bad.name == name for bad in found.bad)):
        known = f". These exist: {', '.join(found.good)}" if owners and found.good else ""
        raise Problem(f"there is no schedule {name!r}{known}")
    return Action(
        kind=ActionKind.OWN,
        text=f"unschedule {name}",
        folder=_folder(context, old) if old else "",
        reason="removes a schedule",
        tool="unschedule",
        input={"name": name},
        details=(*_times(old), _prompt_of(context, old)) if old else ("Its entry is bad, and does not run.",),
        seal=timekeeping.digest(old) if old else "",
    )


def refresh(action: Action, run: Run) -> Action:
    """That its next times have moved on is no reason to ask again."""
    try:
        fresh = (to_make if action.tool == "schedule" else to_remove)(run.context, action.input)
    except Problem:
        return action  # carrying it out will say why it cannot be
    same = (fresh.seal, fresh.folder) == (action.seal, action.folder)
    return action if same and run.context.request.word == "go" else fresh


def carry_out(action: Action, run: Run) -> Done:
    context, name = run.context, action.input["name"]
    new = entries.checked(context.settings, action.input, name) if action.tool == "schedule" else None
    timekeeping.write(context.journal, name, new)
    if not new:
        return Done(True, "It is removed.")
    return Done(True, f"It first runs on {new.timetable.clock(new.timetable.next(time.time()))}.")


def warnings(settings: Settings, schedule: Schedule) -> list[str]:
    times = list(islice(schedule.timetable.after(time.time()), 180))
    most = max(sum(start <= each < start + 3600 for each in times) for start in times)
    limit = settings.max_runs_per_hour
    crowds = (
        f"Its {count(most, 'run')} in an hour count against MAX_RUNS_PER_HOUR ({limit}), so mail may wait."
    )
    return [crowds] if most > limit / 2 else []


def answer_word(context: Context) -> str:
    """`schedules`, or `schedules resume`: of this thread's schedule, or else of all that are paused."""
    journal, said = context.journal, []
    if context.contents.argument == "resume":
        paused = [name for name, standing in schedules.each(journal).items() if standing.paused]
        own = tasks.schedule_of(requests.of_thread(journal, context.thread.id)[0])
        for name in [name for name in paused if own in ("", name)]:
            try:
                timekeeping.resume(journal, name)
                said.append(f'"{name}" goes on.')
            except SettingsError:
                said.append(f'"{name}" stays paused until its entry is mended.')
        said = said or [f'"{own}" is not paused.' if own else "No schedule is paused."]
    return "\n\n".join([*said, report.as_mail(report.listed(journal), report.follow_ups(journal))])


def _times(schedule: Schedule) -> list[str]:
    timetable = schedule.timetable
    coming = map(timetable.clock, islice(timetable.after(time.time()), 3))
    return [timetable.in_words(), f"Next: {'; '.join(coming)}"]


def _prompt_of(context: Context, old: Schedule) -> str:
    if context.thread.sender == context.settings.owner:
        return f"Its prompt: {old.prompt}"
    return f'Its prompt is left out, since {context.thread.sender} is sent this list too. "schedules" has it.'


def _folder(context: Context, schedule: Schedule) -> str:
    desk = context.settings.desk(schedule.desk)
    return str(desk.workspace) if desk else ""
