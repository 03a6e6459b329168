"""A pass that has work. It makes rounds until nothing is in flight and its deadline has passed.

The main thread alone speaks IMAP. Each run has a thread, and delivery has one for SMTP.
"""

import math
import time
from collections.abc import Callable
from typing import TypeVarTuple

from claude_mail.errors import LoginRefused, Problem
from claude_mail.journal import lock
from claude_mail.journal.db import Damaged, Journal
from claude_mail.mail.smtp import Smtp
from claude_mail.poll import agenda, filing, lingering, restored, trouble
from claude_mail.poll.delivery import Delivery
from claude_mail.poll.inbox import LISTEN_EVERY, Inbox
from claude_mail.poll.intake import Intake
from claude_mail.poll.prune import prune
from claude_mail.poll.slots import Slots
from claude_mail.poll.state import PassState
from claude_mail.runs import controls, timekeeping

# Seconds before the next try, at first and at most. Providers lock an account that keeps failing to log in.
RECONNECT, LOG_IN_AGAIN = (0.5, 60), (15, 900)
Given = TypeVarTuple("Given")


class Loop:
    def __init__(
        self, journal: Journal, inbox: Inbox, smtp: Smtp | None, deadline: float, linger: bool
    ) -> None:
        self.state = PassState(journal.settings, journal, linger)
        self.inbox = inbox
        self.delivery = Delivery(self.state, smtp)
        self.intake = Intake(self.state, inbox, self.delivery)
        self.slots = Slots(self.state, self.delivery)
        self._least_deadline = deadline
        self._problem: Problem | None = None  # with the mailbox, until a round has gone well
        self._invalid: Problem | None = None  # with the settings
        self._failures, self._retry_at = 0, 0.0
        self._caught_up = False
        self._quiet = False  # nothing is left that another round could move on

    def work(self, new_mail: list[int], problem: Problem | None) -> Problem | None:
        """Takes what the first look at the mailbox gave. Returns whatever is still wrong at the end."""
        state, for_ever = self.state, self._least_deadline == math.inf
        if problem:
            self._fail(problem)
        with state, self.delivery, self.slots:
            lingering.cancel(state.journal)  # that of a pass which was killed
            if for_ever:
                self.intake.warm_up()
            while True:
                began = time.time()
                self._round(new_mail)
                if self._quiet and (time.time() >= self._deadline() or state.outdated()):
                    break
                self._wait(began)
                new_mail = []
        if isinstance(state.broken, Damaged):
            raise state.broken
        if for_ever:
            return state.broken
        return (
            self._invalid or self._problem or state.broken or self.delivery.problem() or self.intake.problem
        )

    def _round(self, new_mail: list[int]) -> None:
        self.state.woken()
        lock.beat(self.state.settings)
        self._quiet = self._idle()
        self._reread_settings()
        listens = time.monotonic() >= self._retry_at
        online = listens and self._attempt(self._take, new_mail)  # fetch, gate, route, record
        went_on = self._attempt(self._start_due, online)  # run, store, send
        self._quiet = self._quiet and self._idle()
        if online and self._attempt(self._file) and went_on:  # mark
            self._problem = None
            if not self._invalid:
                self._attempt(trouble.end, self.state.journal)

    def _reread_settings(self) -> None:
        before = self.state.settings
        try:
            self.state.reread_settings()
        except Problem as problem:
            self._invalid = problem
            trouble.begin(self.state.journal, problem)
            return
        if self._invalid or self.state.settings is not before:
            self._invalid, self._retry_at = None, 0  # a new password need not wait
            self.inbox.search_again()

    def _take(self, new_mail: list[int]) -> None:
        """All waiting mail is read before any is started, so that a queued stop wins."""
        state = self.state
        new_mail = new_mail or self.inbox.new_mail()
        if not self._caught_up:
            restored.catch_up(state.journal, self.inbox)
            self._caught_up = True
        if not self._invalid:
            self.intake.take(new_mail)
        elif running := self.slots.by_thread():
            self.intake.take_stops(new_mail, running)
        controls.act_at_once(self.delivery, state.settings, state.journal, self.slots.by_thread())

    def _start_due(self, online: bool) -> None:
        """In every round, also with the mailbox out of reach. No mail starts then: a stop may be waiting."""
        self.delivery.send_due()
        if self._invalid:
            return
        timekeeping.accept_due(self.state.journal)
        if self.slots.start_due(mail_too=online):
            self._quiet = False

    def _file(self) -> None:
        state = self.state
        filing.mark(state, self.inbox)
        self.intake.fates.mark_ignored()
        if filing.file_outgoing(state, self.inbox, at_leisure=self._quiet):
            self._quiet = False
        if self._quiet and not state.journal.fact("pruned"):
            prune(state.settings, state.journal)

    def _wait(self, began: float) -> None:
        """Until there is news, a thread or a command wakes us, or something falls due."""
        state, deadline = self.state, self._deadline()
        until = min(agenda.next_due(state.journal, after=began), deadline if deadline > began else math.inf)
        longest = max(until - time.time(), 0)
        if self._problem or self._invalid:
            retry_in = self._retry_at - time.monotonic()
            state.wait(min(longest, LISTEN_EVERY, retry_in if retry_in > 0 else math.inf))
            return
        idle = deadline > began or (state.linger and state.settings.linger > 0)
        if self._attempt(self.inbox.wait, state.wakeup, longest, idle, not self._quiet):
            self._failures = 0

    def _attempt(self, step: Callable[[*Given], object], *given: *Given) -> bool:
        """Runs and sending go on whatever fails here."""
        try:
            step(*given)
        except Damaged:
            raise
        except (Problem, OSError) as error:
            self._fail(error if isinstance(error, Problem) else Problem(f"{error}; the mail is kept"))
            return False
        return True

    def _fail(self, problem: Problem) -> None:
        if not self._invalid:
            trouble.begin(self.state.journal, problem)
        self.inbox.connection.close()
        first, longest = LOG_IN_AGAIN if isinstance(problem, LoginRefused) else RECONNECT
        self._problem, self._retry_at = problem, time.monotonic() + min(first * 2**self._failures, longest)
        self._failures = min(self._failures + 1, 10)

    def _idle(self) -> bool:
        return not self.slots.active and not self.delivery.busy()

    def _deadline(self) -> float:
        return max(self._least_deadline, lingering.deadline(self.state.journal))
