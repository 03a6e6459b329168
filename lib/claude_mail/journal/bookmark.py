"""How far the watched folder has been read."""

from typing import NamedTuple

from claude_mail.journal.db import Journal

_FACT = "bookmark"


class Bookmark(NamedTuple):
    uidvalidity: int
    uid: int
    since: float  # what arrived before this is old,
    known: list[int]  # and so are the mails with these headers, which were there when it was placed


def load(journal: Journal) -> Bookmark | None:
    kept = journal.fact(_FACT)
    return Bookmark(kept["uidvalidity"], kept["uid"], kept["since"], kept["known"]) if kept else None


def store(journal: Journal, mark: Bookmark) -> Bookmark:
    kept = {"uidvalidity": mark.uidvalidity, "uid": mark.uid, "since": mark.since, "known": mark.known}
    journal.remember(_FACT, kept)
    return mark
