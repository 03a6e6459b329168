"""The codes in our mails' buttons."""

from claude_mail.journal.db import Journal
from claude_mail.records import Button


def store(journal: Journal, button: Button, message_id: str) -> None:
    who = {"recipient": button.recipient, "subject": button.subject, "excused": button.excused}
    journal.insert(
        "buttons", code=button.code, word=button.word, request=button.request, message_id=message_id, **who
    )


def find(journal: Journal, code: str, sender: str) -> Button | None:
    """Only one that this sender was offered."""
    row = journal.row("SELECT * FROM buttons WHERE code = ? AND recipient = ?", code, sender)
    if row is None:
        return None
    where = row["subject"], row["request"], row["message_id"]
    return Button(code, row["word"], sender, *where, bool(row["used"]), row["excused"])


def use(journal: Journal, button: Button) -> None:
    journal.rows("UPDATE buttons SET used = 1 WHERE code = ?", button.code)
