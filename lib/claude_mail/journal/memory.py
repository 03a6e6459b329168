"""What the gate needs to know of the past, answered from the journal."""

from collections.abc import Sequence

from claude_mail.journal import outgoing, threads
from claude_mail.journal.db import Journal, marks


class JournalMemory:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def seen(self, digests: Sequence[str]) -> bool:
        return bool(self._journal.row(f"SELECT 1 FROM seen WHERE digest IN ({marks(digests)})", *digests))

    def ours(self, message_id: str) -> bool:
        return outgoing.find(self._journal, message_id) is not None

    def desk_of(self, sender: str, message_ids: Sequence[str]) -> str | None:
        thread = threads.find(self._journal, sender, message_ids)
        return thread.desk if thread else None
