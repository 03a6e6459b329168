"""Tasks that fall due become requests. A schedule moves on in the transaction that runs or counts a time."""

import hashlib
import json
import logging
import time
from contextlib import suppress
from itertools import islice, takewhile

from claude_mail.config import schedules as entries
from claude_mail.config.schedules import Schedule, Schedules
from claude_mail.config.timetable import clock
from claude_mail.errors import Problem, SettingsError
from claude_mail.journal import schedules, tasks, transitions
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import DAY
from claude_mail.journal.schedules import RunResult, ScheduleState
from claude_mail.records import Contents, Request, Task, WaitReason
from claude_mail.runs import follow_ups, local
from claude_mail.text import count, duration

STALE = 12 * 3600  # seconds late, beyond which a run gives way to a next one that is nearer
BAD_ENTRIES = "bad schedules to tell of"  # a fact, until an answer to the owner has named them
_SKIPS_TOLD = 3  # in a row: a machine that is never on near its time would else skip it for ever, unheard
_LATE = 900  # seconds worth mentioning
_MOST_COUNTED = 600_000  # times: each minute of a year


def accept_due(journal: Journal) -> None:
    for request in schedules.kept_waiting(journal, time.time() - STALE):
        _give_way(journal, request)
    if tasks.next_due(journal) > time.time():
        return
    follow_ups.accept_due(journal)
    if tasks.outdated(journal) or schedules.due(journal):
        with journal.transaction():
            found = take_in(journal)
            for standing in schedules.due(journal):
                _fall_due(journal, found, standing)


def take_in(journal: Journal) -> Schedules:
    """Read the file, and bring the journal in line with it."""
    with journal.transaction():
        outdated, stamp = tasks.outdated(journal), tasks.stamp(journal)  # first, or an edit could be lost
        found, known = entries.read(journal.settings), schedules.each(journal)
        edited = tasks.edited(journal)
        for name in sorted(known.keys() | found.good.keys()):
            old = known.get(name)
            new = _updated(old, found.good.get(name), outdated, edited)
            if name not in found.good and not found.problem_of(name):
                schedules.remove(journal, name)
                journal.forget(f"skips: {name}")
                journal.note("schedule", f"{name} is removed")
            elif new != old:
                schedules.put(journal, new)
                if new.digest and not (old and old.digest == new.digest):
                    journal.note("schedule", f"{name} is set: {new.timetable.in_words()}")
        if outdated:
            tasks.mark_read(journal, stamp)
            journal.remember(BAD_ENTRIES, [bad.problem for bad in found.bad])
            for bad in found.bad:
                journal.note("schedule", bad.problem, level=logging.WARNING)
    return found


def write(journal: Journal, name: str, schedule: Schedule | None) -> None:
    """Add, replace or remove an entry. Its times count from now, not from the next pass."""
    from claude_mail.config import schedules_file  # its TOML library is slow to load

    try:
        schedules_file.put(journal.settings, name, schedule)
    except OSError as error:
        raise SettingsError(f"cannot write {journal.settings.schedules_file}: {error.strerror}") from None
    with journal.transaction():
        take_in(journal)
        if not schedule:
            schedules.remove(journal, name)  # which a bad entry with no name would have kept
        elif (standing := schedules.get(journal, name)) and standing.paused:
            resume(journal, name)


def run_now(journal: Journal, name: str) -> Request:
    """Besides its own times. If it ends well, a paused schedule goes on."""
    with journal.transaction():
        found, now = take_in(journal), time.time()
        standing = schedules.each(journal)[found.named(name).name]
        if schedules.at_work(journal, name):
            raise Problem(f"{name} is running already, or waits to: see `claude-mail status`")
        return _accept(journal, found, _from(standing, now) if standing.paused else standing, now)


def resume(journal: Journal, name: str) -> ScheduleState:
    """It catches up on nothing."""
    with journal.transaction():
        standing = schedules.each(journal).get(take_in(journal).named(name).name)
        if not standing or not standing.paused:
            raise Problem(f"{name} is not paused")
        standing = _from(standing, time.time())._replace(failures=0)
        schedules.put(journal, standing)
        journal.note("schedule", f"{name} goes on")
        return standing


def digest(schedule: Schedule) -> str:
    return hashlib.sha256(json.dumps(schedule).encode()).hexdigest()[:32]


def _updated(
    old: ScheduleState | None, schedule: Schedule | None, outdated: bool, edited: float
) -> ScheduleState:
    """One that has gone bad keeps its last good times, so that it fails aloud when the next one comes."""
    now = time.time()
    if old and old.since > now + tasks.SET_BACK:
        old = _from(old, now)
    if not schedule:
        assert old
        return old._replace(digest="")
    if not old:
        return _from(ScheduleState(schedule.name, digest(schedule), schedule.timetable, now, now), edited)
    if old.digest == digest(schedule):
        return _from(old, old.since) if outdated else old  # the machine may be in another zone
    new = old._replace(digest=digest(schedule), timetable=schedule.timetable, failures=0)
    return new if old.due <= now and not old.paused else _from(new, max(edited, min(old.since, now)))


def _from(standing: ScheduleState, since: float) -> ScheduleState:
    try:
        return standing._replace(since=since, due=standing.timetable.next(since))
    except SettingsError:  # its zone is gone, so its entry is bad, and each day's failure will say so
        return standing._replace(since=since, due=since + DAY)


def _fall_due(journal: Journal, found: Schedules, standing: ScheduleState) -> None:
    now, times = time.time(), [standing.due]
    with suppress(SettingsError):
        times += islice(takewhile(lambda t: t <= now, standing.timetable.after(standing.due)), _MOST_COUNTED)
    standing = _from(standing, now)
    if _is_stale(times[-1], standing):
        _skip(journal, _missing(journal, standing, times))
    else:
        _accept(journal, found, _missing(journal, standing, times[:-1]), times[-1])


def _give_way(journal: Journal, request: Request) -> None:
    """A run can also go stale as a request: offline, logged out, or at a limit."""
    assert isinstance(request.origin, Task)
    with journal.transaction():
        standing = schedules.get(journal, request.origin.id)
        if not standing or not _is_stale(request.origin.due, standing):
            return
        if standing.missed and request.wait and request.wait.reason is WaitReason.OUTAGE:
            return  # nobody is told of an outage until one run has waited it out and fails
        transitions.finish(journal, request.id)
        standing = _missing(journal, standing, [request.origin.due])
        schedules.put(journal, standing._replace(result=RunResult.SKIPPED))


def _is_stale(due: float, standing: ScheduleState) -> bool:
    now = time.time()
    return now - due > max(STALE, standing.due - now)


def _missing(journal: Journal, standing: ScheduleState, times: list[float]) -> ScheduleState:
    if times:
        span = clock(times[0]) + f" to {clock(times[-1])}" * (len(times) > 1)
        journal.note("missed", f"{standing.name}: {count(len(times), 'time')}, {span}")
    return standing._replace(missed=standing.missed + len(times))


def _skip(journal: Journal, standing: ScheduleState) -> None:
    name = standing.name
    skips = (journal.fact(f"skips: {name}") or 0) + 1
    journal.remember(f"skips: {name}", skips)
    schedules.put(journal, standing)
    if skips == _SKIPS_TOLD:
        why = (
            f'the schedule "{name}" was skipped {skips} times in a row, since no pass came within '
            f"{duration(STALE)} of its time. Give it a time at which this machine is on"
        )
        contents = Contents("", f"{name} does not run", "", refusal=why)
        local.accept(journal, local.begin_thread(journal, ""), journal.settings.owner, contents, "refused")


def _accept(journal: Journal, found: Schedules, standing: ScheduleState, due: float) -> Request:
    name, now, notes = standing.name, time.time(), []
    schedule = found.good.get(name)
    when = schedule.timetable.clock(due) if schedule else clock(due)
    if standing.missed:
        notes.append(
            f"This schedule missed {count(standing.missed, 'time')} since its last mail: "
            "the machine was asleep or off, or a run had to wait or had not ended."
        )
    if now - due > _LATE:
        notes.append(f"This run was due on {when}, {duration(now - due)} before it could start.")
    contents = Contents(
        subject="",
        topic=f"{name}, {when}",
        text=journal.settings.redact(schedule.prompt) if schedule else "",
        notes=tuple(notes),
        refusal="" if schedule else found.problem_of(name),
    )
    journal.forget(f"skips: {name}")
    thread = local.begin_thread(journal, schedule.desk if schedule else "")
    schedules.put(journal, standing._replace(ran=now, result=RunResult.NONE, cost=None))
    return local.accept(journal, thread, journal.settings.owner, contents, origin=Task(name, due))
