"""Reading the events, which `Journal.note` writes."""

from typing import NamedTuple

from claude_mail.journal.db import Journal, marks
from claude_mail.records import Event


class Filter(NamedTuple):
    kinds: tuple[str, ...] = ()
    sender: str = ""  # part of an address
    agent: str = ""
    uid: int | None = None
    since: float = 0


def last(journal: Journal, wanted: Filter, limit: int, after: tuple[int, float] = (0, 0)) -> list[Event]:
    """The last `limit` (all, for -1), oldest first. `after` is the id and time of the last one shown."""
    conditions: dict[str, tuple[object, ...]] = {"time >= ?": (wanted.since,)}
    if wanted.kinds:
        conditions[f"kind IN ({marks(wanted.kinds)})"] = wanted.kinds
    if wanted.sender:
        conditions["instr(sender, ?)"] = (wanted.sender.lower(),)
    if wanted.agent:
        conditions["agent = ?"] = (wanted.agent,)
    if wanted.uid is not None:
        conditions["uid = ?"] = (wanted.uid,)
    # A journal that was lost and made anew numbers its events from 1 again.
    same = journal.row("SELECT 1 FROM events WHERE id = ? AND time = ?", *after)
    conditions["id > ?" if same else "time > ?"] = (after[0] if same else after[1],)
    columns = "id, time, kind, uid, sender, subject, detail, lock, trust, agent"
    sql = f"SELECT {columns} FROM events WHERE {' AND '.join(conditions)} ORDER BY id DESC LIMIT ?"
    parameters = (value for group in conditions.values() for value in group)
    return [Event(*row) for row in reversed(journal.rows(sql, *parameters, limit))]


def kinds(journal: Journal) -> list[str]:
    return [kind for (kind,) in journal.rows("SELECT DISTINCT kind FROM events ORDER BY kind")]


def ignored_after(journal: Journal, sender: str, event: int) -> list[tuple[int, str]]:
    """The id and the shut lock of each ignored mail in this sender's name that may want an answer."""
    sql = "SELECT id, lock FROM events WHERE kind = 'ignored' AND sender = ? AND id > ? AND NOT quiet"
    return [(number, lock) for number, lock in journal.rows(f"{sql} ORDER BY id", sender, event)]


def ignored_uids(journal: Journal) -> set[int]:
    """Those whose last fate was to be ignored."""
    sql = "SELECT uid, kind, max(id) FROM events WHERE kind IN ('ignored', 'accepted') GROUP BY uid"
    return {uid for uid, kind, _ in journal.rows(sql) if kind == "ignored"}
