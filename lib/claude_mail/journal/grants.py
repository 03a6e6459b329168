"""Stored grants: for one thread, or standing for a sender at a desk."""

from claude_mail.journal.db import Journal, Row
from claude_mail.records import Grant, GrantKind, Thread


def add(journal: Journal, grant: Grant, thread: Thread, standing: bool) -> None:
    scope = None if standing else thread.id
    with journal.transaction():
        for known in for_thread(journal, thread):
            if (known.kind, known.pattern) == (grant.kind, grant.pattern):
                if known.thread in (None, scope):
                    return
                remove(journal, known.id)
        what = {"kind": grant.kind, "pattern": grant.pattern, "meaning": grant.meaning}
        journal.insert("grants", sender=thread.sender, desk=thread.desk, thread=scope, **what)


def for_thread(journal: Journal, thread: Thread) -> tuple[Grant, ...]:
    sql = "SELECT * FROM grants WHERE sender = ? AND desk = ? AND ifnull(thread = ?, 1) ORDER BY id"
    return tuple(map(_grant, journal.rows(sql, thread.sender, thread.desk, thread.id)))


def standing(journal: Journal) -> list[Grant]:
    return list(map(_grant, journal.rows("SELECT * FROM grants WHERE thread IS NULL ORDER BY id")))


def remove(journal: Journal, grant: int) -> Grant | None:
    """With it go the same grants of that sender's single threads at the desk, so that nothing stays open."""
    with journal.transaction():
        row = journal.row("DELETE FROM grants WHERE id = ? RETURNING *", grant)
        if row and row["thread"] is None:
            same = [row[name] for name in ("kind", "pattern", "sender", "desk")]
            journal.rows("DELETE FROM grants WHERE (kind, pattern, sender, desk) = (?, ?, ?, ?)", *same)
    return _grant(row) if row else None


def _grant(row: Row) -> Grant:
    what = GrantKind(row["kind"]), row["pattern"], row["meaning"]
    return Grant(*what, row["id"], row["sender"], row["desk"], row["thread"])
