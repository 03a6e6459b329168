"""Sends stored letters, on a thread of its own, so that a slow SMTP server never holds up a stop.

A letter keeps its bytes, and so its Message-ID, through every try.
"""

import logging
import threading
import time
from typing import TYPE_CHECKING

from claude_mail.errors import Problem
from claude_mail.journal.db import Row
from claude_mail.journal.retries import SENDING

if TYPE_CHECKING:
    from claude_mail.mail.smtp import Smtp
    from claude_mail.poll.office import Office

HANG_UP_AFTER = 60  # seconds with nothing to send
_DUE = "SELECT * FROM letters WHERE state = 'unsent' AND not_before <= ? ORDER BY id"


class Courier(threading.Thread):
    def __init__(self, office: "Office") -> None:
        super().__init__(daemon=True)
        self._failures: dict[int, Problem] = {}  # by letter, oldest first
        self._office = office
        self._called = threading.Event()
        self._expecting = False
        self._stopping = False
        self._smtp: Smtp | None = None
        self._smtp_lock = threading.Lock()

    @property
    def smtp(self) -> "Smtp":
        from claude_mail.mail.smtp import Smtp

        with self._smtp_lock:
            self._smtp = self._smtp or Smtp(self._office.settings.smtp)
            return self._smtp

    def problem(self) -> Problem | None:
        """The last failure to send a letter that has not gone since."""
        for letter, problem in reversed(list(self._failures.items())):
            if self._office.journal.value(
                "SELECT state IN ('unsent', 'refused') FROM letters WHERE id = ?", letter
            ):
                return problem
        return None

    def size_limit(self) -> int:
        return self.smtp.size_limit()

    def busy(self) -> bool:
        return (
            not self._office.broken and self._office.journal.row(_DUE + " LIMIT 1", time.time()) is not None
        )

    def send_due(self) -> None:
        self._called.set()

    def expect(self) -> None:
        """An answer is coming: connect while the agent works."""
        self._expecting = True
        self._called.set()

    def stop(self) -> None:
        self._stopping = True
        self._called.set()

    def run(self) -> None:
        self._called.set()
        last_use = time.monotonic()
        while self._called.wait() and not self._stopping:
            self._called.clear()
            try:
                if self._round():
                    last_use = time.monotonic()
                elif time.monotonic() - last_use > HANG_UP_AFTER:
                    self._hang_up()
            except Exception as error:
                self._office.broken = error if isinstance(error, Problem) else Problem(f"sending: {error!r}")
                self._office.ring()
        self._hang_up()

    def _hang_up(self) -> None:
        smtp, self._smtp = self._smtp, None
        if smtp:
            smtp.close()

    def _round(self) -> bool:
        due = self._office.journal.rows(_DUE, time.time())
        if not due and not self._expecting:
            return False
        self._expecting = False
        down = None
        try:
            self.smtp.connect()
        except Problem as problem:
            down = problem  # one failed connection speaks for every waiting letter
            self._hang_up()
        for letter in due:
            if down:
                self._failed(letter, down)
            elif not self._stopping:
                self._send(letter)
            self._office.ring()
        return True

    def _send(self, letter: Row) -> None:
        settings, journal = self._office.settings, self._office.journal
        raw = journal.value("SELECT raw FROM letter_bytes WHERE letter = ?", letter["id"])
        if raw is None:  # a progress mail that its answer overtook
            return
        try:
            server = self.smtp.send(settings.from_address, [letter["recipient"]], raw)
        except Problem as problem:
            self._failed(letter, problem)
            return
        with journal.transaction():
            journal.update("letters", letter["id"], state="sent", error="", not_before=0)
            if settings.provider.files_sent and server.prefix == "SMTP":
                journal.filed(letter["id"])
            kind = "answered" if letter["kind"] == "answer" else "told"
            self._note(letter, kind, f"sent {letter['message_id']} to {letter['recipient']}")

    def _failed(self, letter: Row, problem: Problem) -> None:
        from claude_mail.mail.smtp import MailRefused

        self._failures[letter["id"]] = problem
        tries = letter["tries"] + 1
        for_good = isinstance(problem, MailRefused) and tries > SENDING.eager
        state = "refused" if for_good else "unsent"
        journal, again = self._office.journal, SENDING.after(tries)
        with journal.transaction():  # or the pass could end between the two
            journal.update(
                "letters", letter["id"], state=state, tries=tries, error=str(problem), not_before=again
            )
            if for_good or tries == 1:
                then = "`claude-mail retry` sends it again" if for_good else "it will be tried again"
                self._note(letter, state, f"{problem}. The answer is kept; {then}", logging.WARNING)

    def _note(self, letter: Row, kind: str, detail: str, level: int = logging.INFO) -> None:
        journal = self._office.journal
        journal.note_on(journal.get("requests", letter["request"]), kind, detail, level)
