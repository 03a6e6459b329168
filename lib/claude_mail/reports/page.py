"""All that the report page says, as one value with no secret in it."""

import time
from datetime import date, timedelta
from typing import NamedTuple

from claude_mail.journal import approvals, expiry, grants, threads
from claude_mail.journal import history as stored
from claude_mail.journal.db import Journal
from claude_mail.journal.history import Period
from claude_mail.records import Approval, Event, Grant, HeldState
from claude_mail.reports import history, schedules, status
from claude_mail.reports.history import Asked, Timeline
from claude_mail.reports.page_secrets import Censor
from claude_mail.workspace.checkout import upkeep

MOST_IGNORED = 50
MOST_EVENTS = 300
MOST_DAYS = 366  # in the chart


class Day(NamedTuple):
    date: date
    runs: int
    cost: float


class HeldList(NamedTuple):
    thread: int
    subject: str
    sender: str
    since: float
    actions: list[Asked]


class Events(NamedTuple):
    newest: list[Event]
    more: int


class Page(NamedTuple):
    written: float
    span: Period
    forgets_days: int  # after which the journal drops an idle thread; 0 if the span is shorter
    status: status.Status
    held: list[HeldList]
    ignored: Events  # in the owner's name
    requests: int  # in the span
    left_out: int  # the oldest of those
    runs: int
    cost: float
    days: list[Day]
    threads: list[Timeline]
    schedules: list[schedules.Scheduled]
    follow_ups: list[schedules.Coming]
    grants: list[Grant]
    checkouts: list[upkeep.ListedCheckout]
    events: Events  # of no request


def gather(journal: Journal, span: Period) -> Page:
    """What needs the owner, and what stands, is as of now whatever the span. Only ignored mail is not."""
    with stored.at_one_moment(journal):
        censor = Censor(journal)
        return censor.whole(_page(journal, span, censor))


def _page(journal: Journal, span: Period, censor: Censor) -> Page:
    now, owner = time.time(), journal.settings.owner
    timelines = history.timelines(journal, span, censor)
    requests, days = stored.count(journal, span), stored.days(journal, span)
    return Page(
        written=now,
        span=span,
        forgets_days=expiry.THREAD_DAYS * (span.since < now - expiry.THREAD_DAYS * expiry.DAY),
        status=status.overview(journal, shown=lambda text, _: history.title(text, censor))._replace(held=[]),
        held=[_held(journal, approval, since, censor) for approval, since in approvals.all_open(journal)],
        ignored=_events(*stored.ignored(journal, span, owner, MOST_IGNORED), censor),
        requests=requests,
        left_out=max(requests - sum(len(timeline.entries) for timeline in timelines), 0),
        runs=sum(runs for runs, _ in days.values()),
        cost=sum(cost for _, cost in days.values()),
        days=_every_day(days, span),
        threads=timelines,
        schedules=schedules.listed(journal),
        follow_ups=[
            c._replace(subject=history.title(c.subject, censor)) for c in schedules.follow_ups(journal)
        ],
        grants=grants.standing(journal),
        checkouts=[
            each._replace(subject=each.subject and history.title(each.subject, censor))
            for each in upkeep.listed(journal, sizes=False)
        ],
        events=_events(*stored.other_events(journal, span, owner, MOST_EVENTS), censor),
    )


def _held(journal: Journal, approval: Approval, since: float, censor: Censor) -> HeldList:
    subject = history.title(stored.opening(journal, approval.thread, 0)[0], censor)
    actions = [history.asked(held, censor) for held in approval.actions if held.state is HeldState.WAITING]
    return HeldList(approval.thread, subject, threads.get(journal, approval.thread).sender, since, actions)


def _events(newest: list[Event], more: int, censor: Censor) -> Events:
    def tidy(event: Event) -> Event:
        subject = event.subject and history.title(event.subject, censor)
        return event._replace(subject=subject, detail=history.whole_words(event.detail))

    return Events(list(map(tidy, newest)), more)


def _every_day(with_runs: dict[str, tuple[int, float]], span: Period) -> list[Day]:
    """To the span's end, and back to the first run, or for a week if the span is that long."""
    if not with_runs:
        return []
    last = date.fromtimestamp(span.before - 1)
    first = min(date.fromisoformat(min(with_runs)), max(last - timedelta(6), date.fromtimestamp(span.since)))
    dates = [last - timedelta(back) for back in range(min((last - first).days + 1, MOST_DAYS))]
    return [Day(day, *with_runs.get(day.isoformat(), (0, 0.0))) for day in reversed(dates)]
