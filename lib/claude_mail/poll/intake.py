"""Fetch and gate. A stranger's mail costs a header fetch: no body, no DNS, no reply.

Whatever fails for one mail defers that mail alone.
"""

import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from claude_mail.errors import JournalProblem, LoginRefused, Problem, SettingsError, Unreachable
from claude_mail.gate.locks import Gate
from claude_mail.gate.verdict import Check, Fate, Verdict
from claude_mail.journal import requests, skipped
from claude_mail.journal.memory import JournalMemory
from claude_mail.logs import log
from claude_mail.mail import bounce_reports
from claude_mail.mail.content import MAX_MAIL_BYTES
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Imap, Stored, batches
from claude_mail.poll import marks, undelivered
from claude_mail.poll.accept import accept
from claude_mail.poll.delivery import Delivery
from claude_mail.poll.fates import Fates
from claude_mail.poll.inbox import HEADER, Inbox, fetched_well
from claude_mail.poll.meanwhile import meanwhile
from claude_mail.poll.state import PassState
from claude_mail.records import Mail
from claude_mail.runs import handle
from claude_mail.runs.routing import Routed

FETCH_BYTES = 2_000_000  # of small mails in one round trip
_NO_MAILS_FAULT = (JournalProblem, LoginRefused, SettingsError, Unreachable)
_ANSWERED = Check("replay", False, "the mailbox marks it as answered: to ask again, write a new one")


class Intake:
    def __init__(self, state: PassState, inbox: Inbox, delivery: Delivery) -> None:
        self.problem: Problem | None = None  # of the last mail that could not be fetched or read
        self.fates = Fates(state.journal, inbox)
        self._state, self._inbox, self._delivery = state, inbox, delivery
        self._journal = state.journal
        self._settings = state.settings
        self._gate = Gate(state.settings, JournalMemory(state.journal))
        self._warm = False
        self._looked_at: set[int] = set()  # by `take_stops`, as are the next
        self._passed_over: list[tuple[int, Stored, Verdict]] = []  # each with its thread

    def warm_up(self) -> None:
        if not self._warm:
            self._warm = True
            self._gate.warm_up()
            handle.warm_up(self._settings)

    def take(self, uids: Sequence[int]) -> None:
        if self._settings is not self._state.settings:
            self._settings = self._state.settings
            self._gate = Gate(self._settings, JournalMemory(self._journal))
        self._looked_at, self._passed_over = set(), []
        for batch in batches(uids):
            for header, body in self._bodies(self._screened(batch)):
                with self._alone(header):
                    if isinstance(body, Problem):
                        self._failed(header, body)
                    else:
                        self._record(header, judge(self._gate, self._inbox.imap, header, body))
        self._inbox.settle()

    def take_stops(self, uids: Sequence[int], running: Container[int]) -> None:
        """For these threads, by the last good settings. Other mail waits until the new ones are valid."""
        inbox, uids = self._inbox, [uid for uid in uids if uid not in self._looked_at]
        for batch in batches(uids):
            headers = fetched_well(inbox.fetch(batch, HEADER))
            wanted = [h for h in headers if not inbox.is_old(h) and not self._gate.screen(Head(h.raw))]
            for header, body in self._bodies(wanted):
                verdict = judge(self._gate, inbox.imap, header, body) if isinstance(body, bytes) else None
                if verdict and verdict.fate is Fate.PASS:
                    self._take_if_stop(header, verdict, running)
            self._looked_at.update(batch)

    def _take_if_stop(self, header: Stored, verdict: Verdict, running: Container[int]) -> None:
        def is_stop(routed: Routed) -> bool:
            if not routed.thread or (thread := routed.thread.id) not in running:
                return False
            if not routed.said.word or routed.said.word.name != "stop" or routed.refusal:
                self._passed_over.append((thread, header, verdict))
                return False
            for earlier in [each for each in self._passed_over if each[0] == thread]:
                self._passed_over.remove(earlier)
                self._record(*earlier[1:])  # for the stop to drop, or it would run afterwards
            return True

        accept(self._settings, self._journal, self._inbox.uidvalidity, header, verdict, wanted=is_stop)

    def _screened(self, uids: Sequence[int]) -> list[Stored]:
        """The headers of those whose body is worth fetching. The others have their fate."""
        inbox, wanted, refused = self._inbox, [], []
        fetched = inbox.fetch(uids, HEADER)
        strays = self._strays()
        for uid in uids:
            header = fetched.get(uid)
            if header is None:
                skipped.forget(self._journal, inbox.uidvalidity, uid)
            elif isinstance(header, Problem):
                self._failed(Stored(uid, b"", False, time.time(), 0, ()), header)
            elif not inbox.is_old(header):
                with self._alone(header):
                    head = Head(header.raw)
                    if strays and (request := strays.pop((head.sender, head.message_id), None)):
                        requests.renumber(self._journal, request, inbox.uidvalidity, uid)
                    elif not (verdict := self._gate.screen(head)):
                        wanted.append(header)
                    elif not bounce_reports.resembles(head) or self._read_bounce(header):
                        refused.append((header, verdict))
        self.fates.turn_away(refused)
        return wanted

    def _strays(self) -> dict[tuple[str, str], int]:
        """After UIDVALIDITY changes, a request in hand looks like new mail, and needs its new number."""
        found = requests.misnumbered(self._journal, self._inbox.uidvalidity)
        return {
            (r.sender, r.origin.message_id): r.id
            for r in found
            if isinstance(r.origin, Mail) and r.origin.message_id
        }

    def _read_bounce(self, header: Stored) -> bool:
        """False if it has to wait."""
        start = self._inbox.fetch([header.uid], f"[]<0.{bounce_reports.BYTES}>").get(header.uid)
        if isinstance(start, Problem):
            self._failed(header, start)
        elif start and (bounce := bounce_reports.read(start.raw)):
            undelivered.bounced(self._journal, bounce)
        return not isinstance(start, Problem)

    def _bodies(self, headers: list[Stored]) -> Iterator[tuple[Stored, bytes | Problem]]:
        """In order. Of a mail past the size limit there is only the header."""
        for group in groups(headers):
            if group[0].size > MAX_MAIL_BYTES:
                yield group[0], group[0].raw
                continue
            with meanwhile(self.warm_up):
                bodies = self._inbox.fetch([header.uid for header in group], "[]")
            for header in group:
                if body := bodies.pop(header.uid, None):
                    yield header, body.raw if isinstance(body, Stored) else body

    def _record(self, header: Stored, verdict: Verdict, unfetched: str = "") -> None:
        if verdict.fate is Fate.PASS:
            self._delivery.expect()
            uidvalidity = self._inbox.uidvalidity
            verdict = accept(self._settings, self._journal, uidvalidity, header, verdict, unfetched=unfetched)
        if verdict.fate is Fate.PASS:
            skipped.forget(self._journal, self._inbox.uidvalidity, header.uid)
        else:
            self.fates.turn_away([(header, verdict)])

    @contextmanager
    def _alone(self, header: Stored) -> Iterator[None]:
        """What goes wrong in the block defers this mail."""
        try:
            yield
        except _NO_MAILS_FAULT:
            raise
        except Exception as error:
            log.debug("uid %s failed", header.uid, exc_info=True)
            self._failed(header, Problem(f"reading it failed with {type(error).__name__}"))

    def _failed(self, header: Stored, problem: Problem) -> None:
        """In the end its sender is told, if the header alone shows who that is."""
        if header.raw and self.fates.is_time_to_tell(header.uid):
            try:
                return self._record(header, self._gate.judge(header.raw, header.arrived, False), str(problem))
            except _NO_MAILS_FAULT:
                raise
            except Exception:
                log.debug("uid %s failed", header.uid, exc_info=True)
        self.problem = Problem(f"uid {header.uid} has to wait: {problem}")
        return self.fates.turn_away([(header, Verdict(Fate.DEFER, "fetch", str(problem)))])


def judge(gate: Gate, imap: Imap, header: Stored, raw: bytes, thorough: bool = False) -> Verdict:
    """The gate's verdict, and the mailbox's own memory, which holds when the journal's is lost."""
    verdict = gate.judge(raw, header.arrived, whole=header.size <= MAX_MAIL_BYTES, thorough=thorough)
    if verdict.fate is not Fate.PASS or not marks.is_answered(imap, header):
        return verdict
    checks = tuple(_ANSWERED if check.lock == _ANSWERED.lock else check for check in verdict.checks)
    shut = _ANSWERED.lock, _ANSWERED.detail
    return Verdict(Fate.IGNORE, *shut, checks, verdict.trust, verdict.sender, verdict.desk)


def groups(headers: list[Stored]) -> Iterator[list[Stored]]:
    """In order, as many as one round trip should carry."""
    while headers:
        end, size = 1, headers[0].size
        while end < len(headers) and (size := size + headers[end].size) <= FETCH_BYTES:
            end += 1
        yield headers[:end]
        headers = headers[end:]
