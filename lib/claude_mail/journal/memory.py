"""What the gate needs to know of the past, answered from the journal."""

from collections.abc import Sequence

from claude_mail.journal.db import Journal, Row, marks

MAX_REFERENCES = 200


class Memory:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def seen(self, digests: Sequence[str]) -> bool:
        return bool(self._journal.row(f"SELECT 1 FROM seen WHERE digest IN ({marks(digests)})", *digests))

    def ours(self, message_id: str) -> bool:
        return bool(self._journal.row("SELECT 1 FROM letters WHERE message_id = ?", message_id))

    def desk_of(self, sender: str, message_ids: Sequence[str]) -> str | None:
        thread = self.thread_of(sender, message_ids)
        return thread["desk"] if thread else None

    def thread_of(self, sender: str, message_ids: Sequence[str]) -> Row | None:
        """By the nearest mail that we know. Only ever a thread of this sender's."""
        sql = "SELECT t.* FROM message_ids m JOIN threads t ON id = thread"
        sql += " WHERE (message_id, m.sender) = (?, ?)"
        nearest_first = [*reversed(message_ids[-MAX_REFERENCES:]), *message_ids[:1]]
        return next((row for i in nearest_first if (row := self._journal.row(sql, i, sender))), None)
