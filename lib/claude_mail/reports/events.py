"""The journal's events, as much of them as the caller may see."""

import time
from collections.abc import Iterator

from claude_mail.config.settings import Settings
from claude_mail.journal import events
from claude_mail.journal.db import Journal
from claude_mail.journal.events import Filter
from claude_mail.mailbox.caller import REDACTED, agent_label, may_read
from claude_mail.records import Event

_FOLLOW_EVERY = 0.3  # seconds


def last(settings: Settings, wanted: Filter, limit: int, after: tuple[int, float] = (0, 0)) -> list[Event]:
    with Journal(settings, create=False) as journal:
        return [_as_seen(settings, event) for event in events.last(journal, wanted, limit, after)]


def kinds(settings: Settings) -> list[str]:
    with Journal(settings, create=False) as journal:
        return events.kinds(journal)


def follow(settings: Settings, wanted: Filter, limit: int) -> Iterator[list[Event]]:
    """The last `limit`, then each new one, for ever."""
    after = (0, time.time())
    while True:
        if found := last(settings, wanted, limit, after if limit < 0 else (0, 0)):
            after = found[-1].id, found[-1].time
            yield found
        limit = -1
        time.sleep(_FOLLOW_EVERY)


def shown(settings: Settings, text: str, whose: str) -> str:
    return text if may_read(settings, agent_label(), whose) else REDACTED


def _as_seen(settings: Settings, event: Event) -> Event:
    """A reason and its evidence can quote the mail's header, so they are withheld with the subject."""
    unproven = event.kind in ("ignored", "left", "deferred") and not event.trust.startswith("verified")
    about_mail = event.sender or event.subject or event.lock
    if not about_mail or may_read(settings, agent_label(), "" if unproven else event.sender):
        return event
    detail = f"{event.lock}: {REDACTED}" if event.lock else REDACTED
    return event._replace(
        subject=event.subject and REDACTED, detail=detail, trust=event.trust.partition(":")[0]
    )
