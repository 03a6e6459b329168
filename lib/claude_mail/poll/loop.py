"""A pass that has work: it keeps listening while any run is in flight.

The main thread alone speaks IMAP. Each run has a thread, and delivery has one for SMTP.
"""

import time

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.journal import lock
from claude_mail.journal.db import Damaged, Journal
from claude_mail.poll import filing, trouble
from claude_mail.poll.delivery import Delivery
from claude_mail.poll.inbox import Inbox
from claude_mail.poll.intake import Intake
from claude_mail.poll.prune import prune
from claude_mail.poll.slots import Slots
from claude_mail.poll.state import PassState
from claude_mail.runs import controls, handle

LONGEST_RECONNECT = 60


class Loop:
    def __init__(self, settings: Settings, journal: Journal, inbox: Inbox, stay: bool) -> None:
        self.state = PassState(settings, journal)
        self.inbox = inbox
        self.stay = stay
        self.delivery = Delivery(self.state)
        self.intake = Intake(self.state, self.delivery)
        self.slots = Slots(self.state, self.delivery)
        self._failures = 0

    def work(self, new_mail: list[int], problem: Problem | None) -> Problem | None:
        """Takes what the first look at the mailbox gave. Returns whatever is still wrong at the end."""
        state = self.state
        with state, self.delivery, self.slots:
            if self.stay:
                self.intake.warm_up()
                handle.warm_up(state.settings)
            problem = self._rounds(new_mail, problem)
        if isinstance(state.broken, Damaged):
            raise state.broken
        if self.stay:
            return state.broken
        return problem or state.broken or self.delivery.problem() or self.intake.problem

    def _round(self, new_mail: list[int]) -> bool:
        """Returns whether nothing is left that another round could move on."""
        state, inbox, was_idle = self.state, self.inbox, self._idle()
        lock.beat(state.settings)
        inbox.settings = state.reread_settings()
        new_mail = new_mail or inbox.new_mail()
        self.intake.take(inbox.imap, new_mail)  # fetch, gate, route, record
        controls.act_at_once(
            self.delivery, state.settings, state.journal, self.slots.by_thread()
        )  # so that a queued stop wins
        started = self.slots.start_due()  # run, store
        self.delivery.send_due()  # send
        quiet = was_idle and not started and self._idle()
        filing.mark(state, inbox.imap)  # mark seen
        drafted = filing.file_outgoing(state, inbox.connection, at_leisure=quiet)
        trouble.end(state.journal)
        if quiet and not state.journal.fact("pruned"):
            prune(state.settings, state.journal)
        return quiet and not drafted

    def _rounds(self, new_mail: list[int], failed: Problem | None) -> Problem | None:
        """Until the pass is over. Returns the last round's failure."""
        while True:
            try:
                if failed:
                    raise failed  # the first look did: stored answers may still go out
                quiet = self._round(new_mail)
                self._failures = 0
                if quiet and self._over():
                    return None
                self.inbox.wait(self.state.wakeup, idle=self.stay, busy=not quiet)
            except Damaged:
                raise
            except (Problem, OSError) as error:
                problem = error if isinstance(error, Problem) else Problem(f"{error}; the mail is kept")
                trouble.begin(self.state.journal, problem)
                if self._idle() and self._over():
                    return problem
                self._pause()
            self.state.woken()
            new_mail, failed = [], None

    def _idle(self) -> bool:
        return not self.slots.active and not self.delivery.busy()

    def _over(self) -> bool:
        return not self.stay or self.state.outdated()

    def _pause(self) -> None:
        """Runs and sending go on while the mailbox is out of reach."""
        self.inbox.close()
        self.delivery.send_due()
        until = time.monotonic() + min(2**self._failures / 2, LONGEST_RECONNECT)
        self._failures = min(self._failures + 1, 10)
        while self.state.wait(until - time.monotonic()) and not (self._idle() and self._over()):
            self.state.woken()
