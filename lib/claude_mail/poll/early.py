"""Logging in to SMTP takes five round trips, so it begins with the first header that promises an answer."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from claude_mail.errors import Problem
from claude_mail.gate.locks import Gate
from claude_mail.journal.db import Journal
from claude_mail.journal.memory import JournalMemory
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Stored
from claude_mail.mail.smtp import Smtp


def smtp(journal: Journal, headers: Iterable[Stored]) -> Smtp | None:
    """One that is logging in, if any of these passes the gate's first look."""
    gate = Gate(journal.settings, JournalMemory(journal))
    with suppress(Exception):  # intake meets it again, and knows what to do
        if any(gate.screen(Head(header.raw)) is None for header in headers):
            client = Smtp(journal.settings.smtp)
            threading.Thread(target=_log_in, args=(client,), daemon=True).start()
            return client
    return None


def _log_in(client: Smtp) -> None:
    with suppress(Problem):  # as does delivery
        client.connect()
