"""Mail that is no request but is not marked either: deferred until a time, or left for a person."""

from claude_mail.journal.db import Journal


def put(journal: Journal, uidvalidity: int, uid: int, since: float, tries: int, again: float | None) -> None:
    """With no time for `again`, it is left."""
    journal.insert("skipped", uidvalidity=uidvalidity, uid=uid, since=since, tries=tries, not_before=again)


def tried(journal: Journal, uidvalidity: int, uid: int) -> tuple[float, int] | None:
    """Since when, and how often."""
    row = journal.row("SELECT since, tries FROM skipped WHERE uidvalidity = ? AND uid = ?", uidvalidity, uid)
    return (row["since"], row["tries"]) if row else None


def each(journal: Journal) -> list[tuple[int, int, float | None]]:
    """Its UIDVALIDITY and UID, and when it is due."""
    return [(a, b, c) for a, b, c in journal.rows("SELECT uidvalidity, uid, not_before FROM skipped")]


def deferred(journal: Journal, uidvalidity: int, due_by: float) -> set[int]:
    sql = "SELECT uid FROM skipped WHERE uidvalidity = ? AND not_before <= ?"
    return {uid for (uid,) in journal.rows(sql, uidvalidity, due_by)}


def forget(journal: Journal, uidvalidity: int, uid: int) -> None:
    journal.rows("DELETE FROM skipped WHERE uidvalidity = ? AND uid = ?", uidvalidity, uid)
