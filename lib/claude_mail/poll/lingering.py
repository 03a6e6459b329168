"""After an answer, `poll --linger` stays for LINGER seconds, so that a reply waits for no tick.

The deadline is in the journal, where other commands can see it and take it away. It goes by the wall clock,
so time asleep counts.
"""

import time

from claude_mail.config.settings import Settings
from claude_mail.journal import lock
from claude_mail.journal.db import Journal

_FACT = "lingers until"


def extend(journal: Journal) -> None:
    seconds = journal.settings.linger
    journal.remember(_FACT, time.time() + seconds, seconds)


def deadline(journal: Journal) -> float:
    """0 if there is none."""
    return float(journal.fact(_FACT) or 0) if journal.settings.linger else 0


def cancel(journal: Journal) -> None:
    if journal.fact(_FACT):
        journal.forget(_FACT)


def until(settings: Settings) -> float | None:
    """When the pass that is running stops lingering. None if no pass lingers."""
    if not lock.running(settings):
        return None
    with Journal(settings, create=False) as journal:
        return deadline(journal) or None


def end(settings: Settings, seconds: float = 10) -> bool:
    """Have a lingering pass leave, which interrupts nothing. False if it is still there after `seconds`."""
    if until(settings) is None:
        return True
    with Journal(settings) as journal:
        cancel(journal)
    lock.wake(settings)
    give_up = time.monotonic() + seconds
    while (running := lock.running(settings)) and time.monotonic() < give_up:
        time.sleep(0.02)
    return not running
