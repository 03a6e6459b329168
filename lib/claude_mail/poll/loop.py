"""A pass that has work: it keeps listening while any run is in flight.

The main thread alone speaks IMAP. Each run has a thread, and the courier has one for SMTP.
"""

import time

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.journal import lock
from claude_mail.journal.db import Damaged, Journal
from claude_mail.poll import filing, trouble
from claude_mail.poll.inbox import Inbox
from claude_mail.poll.intake import Intake
from claude_mail.poll.office import Office
from claude_mail.poll.prune import prune
from claude_mail.poll.slots import Runs
from claude_mail.runs import controls

LONGEST_RECONNECT = 60


class Shift:
    def __init__(self, settings: Settings, journal: Journal, inbox: Inbox, stay: bool) -> None:
        self.office = Office(settings, journal)
        self.inbox = inbox
        self.stay = stay
        self.intake = Intake(self.office)
        self.runs = Runs(self.office)
        self._failures = 0

    def work(self, new_mail: list[int], problem: Problem | None) -> Problem | None:
        """Takes what the first look at the mailbox gave. Returns whatever is still wrong at the end."""
        office = self.office
        with office, self.runs:
            if self.stay:
                self.intake.warm_up()
                self.runs.warm_up()
            problem = self._rounds(new_mail, problem)
        if isinstance(office.broken, Damaged):
            raise office.broken
        if self.stay:
            return office.broken
        return problem or office.broken or office.courier.problem() or self.intake.problem

    def _round(self, new_mail: list[int]) -> bool:
        """Returns whether nothing is left that another round could move on."""
        office, inbox, was_idle = self.office, self.inbox, self._idle()
        lock.beat(office.settings)
        inbox.settings = office.reread_settings()
        new_mail = new_mail or inbox.new_mail()
        self.intake.take(inbox.imap, new_mail)  # fetch, gate, route, record
        controls.act_at_once(office, self.runs)  # so that a queued stop wins
        started = self.runs.start_due()  # run, store
        office.courier.send_due()  # send
        quiet = was_idle and not started and self._idle()
        filing.mark(office, inbox.imap)  # mark seen
        drafted = filing.file_letters(office, inbox.connection, at_leisure=quiet)
        trouble.end(office.journal)
        if quiet and not office.journal.fact("pruned"):
            prune(office.settings, office.journal)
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
                self.inbox.wait(self.office.bell, idle=self.stay, busy=not quiet)
            except Damaged:
                raise
            except (Problem, OSError) as error:
                problem = error if isinstance(error, Problem) else Problem(f"{error}; the mail is kept")
                trouble.begin(self.office.journal, problem)
                if self._idle() and self._over():
                    return problem
                self._pause()
            self.office.hush()
            new_mail, failed = [], None

    def _idle(self) -> bool:
        return not self.runs.active and not self.office.courier.busy()

    def _over(self) -> bool:
        return not self.stay or self.office.outdated()

    def _pause(self) -> None:
        """Runs and sending go on while the mailbox is out of reach."""
        self.inbox.close()
        self.office.courier.send_due()
        until = time.monotonic() + min(2**self._failures / 2, LONGEST_RECONNECT)
        self._failures = min(self._failures + 1, 10)
        while self.office.wait(until - time.monotonic()) and not (self._idle() and self._over()):
            self.office.hush()
