"""Our own mail: unsent → sent → filed, or draft → filed, or refused.

It keeps its bytes for as long as a bounce may come.
"""

import time
from collections.abc import Sequence

from claude_mail.journal import buttons, threads
from claude_mail.journal.db import Journal, Row, marks
from claude_mail.journal.queue import IN_HAND
from claude_mail.records import Outgoing, Ready, Request, Sending
from claude_mail.text import printable

_RESENT_FOR = 400 * 24 * 3600


def store(journal: Journal, request: Request, kind: str, mail: Ready) -> None:
    """Inside the transition that it belongs to."""
    number = journal.insert(
        "outgoing",
        request=request.id,
        kind=kind,
        recipient=mail.recipient,
        message_id=mail.message_id,
        created=time.time(),
        state=Sending.DRAFT if mail.draft else Sending.UNSENT,
    )
    journal.insert("outgoing_bytes", outgoing=number, raw=mail.raw)
    journal.insert(
        "outgoing_texts", outgoing=number, subject=printable(mail.subject), text=printable(mail.text)
    )
    threads.link(journal, request.thread, mail.recipient, mail.message_id)
    for button in mail.buttons:
        buttons.store(journal, button, mail.message_id)


def store_again(journal: Journal, request: Request, first: Outgoing, mail: Ready) -> None:
    """A smaller mail in the place of `first`, whose list and buttons it shows too."""
    with journal.transaction():
        if mail.message_id == first.message_id:
            journal.rows("DELETE FROM outgoing WHERE id = ?", first.id)
        store(journal, request, first.kind, mail)
        for table in ("approvals", "buttons"):
            sql = f"UPDATE {table} SET message_id = ? WHERE message_id = ?"
            journal.rows(sql, mail.message_id, first.message_id)
        journal.remember(f"replaced {first.message_id}", mail.message_id, _RESENT_FOR)
        journal.remember(f"resent {mail.message_id}", True, _RESENT_FOR)


def is_resent(journal: Journal, mail: Outgoing) -> bool:
    return bool(journal.fact(f"resent {mail.message_id}"))


def is_replaced(journal: Journal, mail: Outgoing) -> bool:
    return journal.fact(f"replaced {mail.message_id}") not in (None, mail.message_id)


def drop_unsent(journal: Journal, request: int) -> None:
    journal.rows("DELETE FROM outgoing WHERE request = ? AND state = 'unsent'", request)


def find(journal: Journal, message_id: str) -> Outgoing | None:
    return next(iter(_where(journal, "message_id = ?", message_id)), None)


def latest(journal: Journal, thread: int, recipient: str) -> Outgoing | None:
    newest = (
        "SELECT max(o.id) FROM outgoing o JOIN requests r ON r.id = request"
        " WHERE thread = ? AND recipient = ?"
    )
    return next(iter(_where(journal, f"id = ({newest})", thread, recipient)), None)


def texts(journal: Journal, thread: int, recipient: str, first: str, limit: int) -> list[tuple[str, str]]:
    """The subject and text of what they were sent in this thread: the mail `first`, then newest first."""
    rows = journal.rows(
        "SELECT ifnull(t.subject, ''), ifnull(t.text, '') FROM outgoing o JOIN requests r ON r.id = request"
        " LEFT JOIN outgoing_texts t ON t.outgoing = o.id WHERE thread = ? AND recipient = ?"
        " ORDER BY o.message_id = ? DESC, o.id DESC LIMIT ?",
        *(thread, recipient, first, limit),
    )
    return [(subject, text) for subject, text in rows]


def due(journal: Journal, *states: Sending) -> list[Outgoing]:
    return _where(journal, f"state IN ({marks(states)}) AND not_before <= ?", *states, time.time())


def first_sendings(journal: Journal) -> list[Outgoing]:
    """Those that are due, without any that `retry` sends again, whose request is closed."""
    in_hand = f"request IN (SELECT id FROM requests WHERE {IN_HAND})"
    return _where(journal, f"state = 'unsent' AND not_before <= ? AND {in_hand}", time.time())


def failing(journal: Journal) -> list[Outgoing]:
    return _where(journal, "state IN ('unsent', 'draft', 'refused') AND tries > 0")


def count_refused(journal: Journal) -> int:
    return len(_where(journal, "state = 'refused'"))


def raw(journal: Journal, mail: Outgoing) -> bytes | None:
    """None for a notice that its answer overtook, and for a mail that was filed long ago."""
    found: bytes | None = journal.value("SELECT raw FROM outgoing_bytes WHERE outgoing = ?", mail.id)
    return found


def size(journal: Journal, mails: Sequence[Outgoing]) -> int:
    sql = f"SELECT total(length(raw)) FROM outgoing_bytes WHERE outgoing IN ({marks(mails)})"
    return int(journal.value(sql, *(mail.id for mail in mails)))


def trying(journal: Journal, mail: Outgoing) -> None:
    """Fails if the journal cannot be written, and so before a mail leaves that could not be recorded."""
    journal.update("outgoing", mail.id, not_before=time.time())


def sent(journal: Journal, mail: Outgoing) -> None:
    journal.update("outgoing", mail.id, state=Sending.SENT, error="", not_before=0)


def failed(journal: Journal, mail: Outgoing, error: str, again: float, for_good: bool = False) -> None:
    state = Sending.REFUSED if for_good else mail.state
    journal.update("outgoing", mail.id, state=state, tries=mail.tries + 1, error=error, not_before=again)


def filed(journal: Journal, mail: Outgoing) -> None:
    journal.update("outgoing", mail.id, state=Sending.FILED, error="")


def retry(journal: Journal) -> int:
    """Have the next pass send each one that was refused or waits for its next try. Returns how many."""
    sql = (
        "UPDATE outgoing SET state = 'unsent', tries = 0, not_before = 0 WHERE state IN ('refused', 'unsent')"
    )
    return len(journal.rows(f"{sql} RETURNING id"))


def _where(journal: Journal, condition: str, *parameters: object) -> list[Outgoing]:
    return list(
        map(_outgoing, journal.rows(f"SELECT * FROM outgoing WHERE {condition} ORDER BY id", *parameters))
    )


def _outgoing(row: Row) -> Outgoing:
    about = (row[name] for name in ("id", "request", "kind", "recipient", "message_id", "created"))
    return Outgoing._make((*about, Sending(row["state"]), row["tries"], row["error"]))
