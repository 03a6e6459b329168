"""All the checkouts: listing them, and removing those that are idle. A thread may be long forgotten."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_mail.errors import JournalProblem, Problem
from claude_mail.journal import checkouts
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import DAY
from claude_mail.workspace.checkout import disk, record, removal
from claude_mail.workspace.checkout.naming import some
from claude_mail.workspace.checkout.record import Record


class ListedCheckout(NamedTuple):
    name: str
    path: Path
    source: Path
    branch: str
    sender: str
    subject: str
    size: int  # bytes, counting what reflinks share
    idle_days: int
    kept_for: list[str]


def listed(journal: Journal, sizes: bool = True) -> list[ListedCheckout]:
    """Sizes cost a walk through every file."""
    found = []
    for path in filter(Path.exists, record.paths(journal.settings)):
        known, use = record.load(path), checkouts.use_of(journal, path)
        sender, subject = (use.sender, use.subject) if use else ("", "")
        facts = (disk.size(path) if sizes else 0, int(_idle_days(known, use)), known.kept_for)
        found.append(ListedCheckout(path.name, path, known.source, known.home, sender, subject, *facts))
    return found


def remove(journal: Journal, name: str, force: bool) -> Record:
    """By its name or its branch's."""
    known = {path.name: path for path in record.paths(journal.settings) if path.exists()}
    if not (path := known.get(name.removeprefix("mail/"))):
        raise Problem(f"there is no checkout {name!r}: see `claude-mail checkouts list`")
    with record.locked(path) as found:
        if (use := checkouts.use_of(journal, path)) and use.busy:
            raise Problem(f"the thread of {path.name} is at work: wait for its answer, or reply stop")
        if not _remove(journal, found, force):
            raise Problem(f"{path.name} is kept for {some(found.kept_for)}. To lose that, add --force")
        return found


def expire(journal: Journal) -> None:
    for path in record.paths(journal.settings):
        try:
            with record.locked(path) as found:
                use = checkouts.use_of(journal, path)
                disk.delete(found.scratch)  # what a kill left
                if (use and use.busy) or _idle_days(found, use) < found.idle_days:
                    continue
                if (not found.present or _remove(journal, found)) and not use:
                    shutil.rmtree(found.folder)  # no reply can ask for it again
        except JournalProblem:
            raise
        except (Problem, OSError) as error:
            journal.note("checkout", f"{path.name} is kept: {error}")


def _remove(journal: Journal, found: Record, force: bool = False) -> bool:
    before, removed = found.kept_for, removal.remove(found, journal.settings, force)
    if removed:
        journal.note("checkout", f"{found.name} was removed")
    elif found.kept_for != before:
        journal.note("checkout", f"{found.name} is kept for {some(found.kept_for)}")
    return removed


def _idle_days(found: Record, use: checkouts.Use | None) -> float:
    times = [use.touched if use else found.used]
    with suppress(OSError):
        if (changed := (found.path / ".git/index").lstat().st_ctime) > found.used:  # taken over at the desk
            times.append(changed)
    return max(time.time() - max(times), 0) / DAY
