"""Threads: one sender's conversation at one desk, with its session."""

import time
from collections.abc import Sequence
from pathlib import Path

from claude_mail.journal.db import Journal, Row
from claude_mail.records import Thread
from claude_mail.text import printable

MAX_REFERENCES = 200
_MOST_ENDINGS = 200


def get(journal: Journal, thread: int) -> Thread:
    return _thread(journal.get("threads", thread))


def begin(journal: Journal, sender: str, desk: str, key: str) -> int:
    return journal.insert("threads", sender=sender, desk=desk, key=key, touched=time.time())


def find(journal: Journal, sender: str, message_ids: Sequence[str]) -> Thread | None:
    """By the nearest mail that we know. Only ever a thread of this sender's."""
    sql = "SELECT t.* FROM message_ids m JOIN threads t ON id = thread WHERE (message_id, m.sender) = (?, ?)"
    nearest_first = [*reversed(message_ids[-MAX_REFERENCES:]), *message_ids[:1]]
    return next((_thread(row) for i in nearest_first if (row := journal.row(sql, i, sender))), None)


def link(journal: Journal, thread: int, person: str, message_id: str) -> None:
    """A reply to this mail continues the thread, if `person` is its sender."""
    sql = "INSERT OR REPLACE INTO message_ids SELECT ?, sender, id FROM threads WHERE id = ? AND sender = ?"
    if message_id:
        journal.rows(sql, message_id, thread, person)


def tell(journal: Journal, thread: int, news: str) -> None:
    """The session hears it on its next turn."""
    journal.rows("UPDATE threads SET news = news || ? WHERE id = ?", f"{printable(news)}\n\n", thread)


def end_turn(journal: Journal, thread: int, session: str, cost: float, heard: str) -> None:
    """Only the news that this turn has heard is cleared: more may have come since."""
    sql = "UPDATE threads SET session = ?, cost = ?, news = substr(news, ?) WHERE id = ?"
    journal.rows(sql, session, cost, len(heard) + 1, thread)


def set_model(journal: Journal, thread: int, model: str) -> None:
    journal.update("threads", thread, model=model)


def set_project(journal: Journal, thread: int, desk: str, source: Path | None) -> None:
    journal.update("threads", thread, desk=desk, source=str(source or ""))


def set_fork(journal: Journal, thread: int, session: str, cost: float) -> None:
    """Its next turn starts a copy of that desk session, which has cost so much already."""
    journal.update("threads", thread, fork_of=session, cost=cost, session="", checkout="")


def set_checkout(journal: Journal, thread: int, source: Path, checkout: Path) -> None:
    journal.update("threads", thread, source=str(source), checkout=str(checkout))


def sessions(journal: Journal) -> set[str]:
    return {session for (session,) in journal.rows("SELECT session FROM threads WHERE session != ''")}


def endings(journal: Journal, sender: str) -> list[tuple[int, str]]:
    """What stood last in this sender's latest requests, each with its thread."""
    sql = "SELECT thread, text FROM endings WHERE sender = ? ORDER BY rowid DESC LIMIT ?"
    return [(thread, text) for thread, text in journal.rows(sql, sender, _MOST_ENDINGS)]


def add_ending(journal: Journal, thread: int, sender: str, text: str) -> None:
    journal.insert("endings", sender=sender, thread=thread, text=printable(text))


def _thread(row: Row) -> Thread:
    return Thread(
        id=row["id"],
        key=row["key"],
        sender=row["sender"],
        desk=row["desk"],
        session=row["session"],
        cost=row["cost"],
        news=row["news"],
        source=Path(row["source"]) if row["source"] else None,
        checkout=Path(row["checkout"]) if row["checkout"] else None,
        model=row["model"],
        fork_of=row["fork_of"],
    )
