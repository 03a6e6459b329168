"""Logging in to SMTP takes five round trips, so it begins as soon as new mail promises an answer.

If the last mail was a request, the first four are made while the headers are still on their way. So strangers
cause no login, and no more connections than there were requests.
"""

import threading
from collections.abc import Iterable
from contextlib import suppress

from claude_mail.errors import Problem
from claude_mail.journal import queue
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Stored
from claude_mail.mail.smtp import Smtp


class EarlyLogin(threading.Thread):
    def __init__(self, journal: Journal, new_mail: bool) -> None:
        super().__init__(daemon=True)
        self._journal, self._smtp = journal, Smtp(journal.settings.smtp)
        self._decided, self._wanted = threading.Event(), False
        if new_mail and queue.last_mail_was_a_request(journal):
            self.start()

    def decide(self, headers: Iterable[Stored]) -> Smtp | None:
        """One that is logging in, if any of these passes the gate's first look."""
        from claude_mail.gate.locks import Gate  # while the server greets us
        from claude_mail.journal.memory import JournalMemory
        from claude_mail.mail.headers import Head

        gate = Gate(self._journal.settings, JournalMemory(self._journal))
        with suppress(Exception):  # intake meets it again, and knows what to do
            self._wanted = any(gate.screen(Head(header.raw)) is None for header in headers)
        self._decided.set()
        if self._wanted and not self.ident:
            self.start()
        return self._smtp if self._wanted else None

    def run(self) -> None:
        with suppress(Problem):  # as does delivery
            self._smtp.connect(wanted=lambda: self._decided.wait() and self._wanted)
