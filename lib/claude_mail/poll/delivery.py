"""Sends stored mails, on a thread of its own, so that a slow SMTP server never holds up a stop.

A mail keeps its bytes, and so its Message-ID, through every try.
"""

import logging
import threading
import time
from itertools import zip_longest

from claude_mail.errors import Problem
from claude_mail.journal import outgoing
from claude_mail.journal.queue import SENDING
from claude_mail.mail.folder import filed_by
from claude_mail.mail.smtp import MailRefused, Smtp
from claude_mail.poll import labels, lingering, undelivered
from claude_mail.poll.state import PassState
from claude_mail.records import Outgoing, Sending

HANG_UP_AFTER = 60  # seconds with nothing to send


class Delivery(threading.Thread):
    def __init__(self, state: PassState, smtp: Smtp | None) -> None:
        """`smtp` is a connection that is on its way."""
        super().__init__(daemon=True)
        self._failures: dict[int, Problem] = {}  # by mail, oldest first
        self._state = state
        self._called = threading.Event()
        self._began = time.time()
        self._expecting = False
        self._stopping = False
        self._smtp = smtp
        self._smtp_lock = threading.Lock()

    @property
    def smtp(self) -> Smtp:
        with self._smtp_lock:
            self._smtp = self._smtp or Smtp(self._state.settings.smtp)
            return self._smtp

    def problem(self) -> Problem | None:
        """The last failure to send a mail that has not gone since."""
        failing = {mail.id for mail in outgoing.failing(self._state.journal)}
        return next((why for mail, why in reversed(list(self._failures.items())) if mail in failing), None)

    def size_limit(self) -> int:
        return self.smtp.size_limit()

    def busy(self) -> bool:
        return not self._state.broken and bool(outgoing.due(self._state.journal, Sending.UNSENT))

    def send_due(self) -> None:
        self._called.set()

    def expect(self) -> None:
        """An answer is coming: connect while the agent works."""
        self._expecting = True
        self._called.set()

    def __enter__(self) -> "Delivery":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._called.set()

    def run(self) -> None:
        last_use = time.monotonic()
        while self._called.wait() and not self._stopping:
            self._called.clear()
            try:
                if self._round():
                    last_use = time.monotonic()
                elif time.monotonic() - last_use > HANG_UP_AFTER:
                    self._hang_up()
            except Exception as error:
                self._state.broken = error if isinstance(error, Problem) else Problem(f"sending: {error!r}")
                self._state.wake()
        self._hang_up()

    def _hang_up(self) -> None:
        smtp, self._smtp = self._smtp, None
        if smtp:
            smtp.close()

    def _round(self) -> bool:
        due = outgoing.due(self._state.journal, Sending.UNSENT)
        if self._state.broken or not (due or self._expecting):
            return False
        self._expecting = False
        down = None
        try:
            self.smtp.connect()
        except Problem as problem:
            down = problem  # one failed connection speaks for every waiting mail
            self._hang_up()
        for mail, following in zip_longest(due, due[1:]):
            if down:
                self._failed(mail, down)
            elif not self._stopping:
                self._send(mail, [following.recipient] if following else [])
            self._state.wake()
        if self._smtp:
            self._smtp.withdraw()
        return True

    def _send(self, mail: Outgoing, then: list[str]) -> None:
        settings, journal = self._state.settings, self._state.journal
        if (raw := outgoing.raw(journal, mail)) is None:
            return
        if mail.created < self._began:  # it may have left before, and then no journal could record that
            outgoing.trying(journal, mail)
        try:
            server = self.smtp.send(settings.from_address, [mail.recipient], labels.labelled(mail, raw), then)
        except Problem as problem:
            if undelivered.refused(journal, mail, problem):
                self.send_due()
            else:
                self._failed(mail, problem)
            return
        with journal.transaction():
            outgoing.sent(journal, mail)
            if filed_by(settings.provider, server):
                outgoing.filed(journal, mail)
            if mail.kind == "answer" and self._state.linger:
                lingering.extend(journal)
            kind = "answered" if mail.kind == "answer" else "told"
            undelivered.note(journal, mail, kind, f"sent {mail.message_id} to {mail.recipient}", logging.INFO)

    def _failed(self, mail: Outgoing, problem: Problem) -> None:
        self._failures[mail.id] = problem
        journal, tries = self._state.journal, mail.tries + 1
        for_good = isinstance(problem, MailRefused) and tries > SENDING.eager
        with journal.transaction():  # or the pass could end between the two
            outgoing.failed(journal, mail, str(problem), SENDING.after(tries), for_good)
            if for_good or tries == 1:
                then = undelivered.RETRY if for_good else "it will be tried again"
                kind = "refused" if for_good else "unsent"
                undelivered.note(journal, mail, kind, f"{problem}. The answer is kept; {then}")
