"""A failure of the pass as a whole: logged when it begins and when it ends, not on each tick between."""

import logging
from contextlib import suppress

from claude_mail.errors import Problem, Unreachable
from claude_mail.journal.db import Journal
from claude_mail.logs import log

_OFFLINE = "offline: "


def begin(journal: Journal, problem: Problem) -> None:
    offline = isinstance(problem, Unreachable)
    text = f"{_OFFLINE}{problem}" if offline else str(problem)
    with suppress(Problem):  # the journal may be the trouble
        before = journal.fact("trouble") or ""
        if before == text or (offline and before.startswith(_OFFLINE)):
            log.debug(text)
            return
        journal.remember("trouble", text)
        journal.note("error", text, level=logging.WARNING)


def end(journal: Journal) -> None:
    if journal.fact("trouble"):
        journal.forget("trouble")
        log.info("working again")
