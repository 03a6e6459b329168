"""Fetch and gate. A stranger's mail costs a header fetch: no body, no DNS, no reply."""

import time
from collections.abc import Iterator, Sequence

from claude_mail.gate.locks import Gate
from claude_mail.gate.verdict import Fate, Verdict
from claude_mail.journal import requests, skipped
from claude_mail.journal.memory import JournalMemory
from claude_mail.journal.queue import GATING
from claude_mail.mail.content import MAX_MAIL_BYTES
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import SEEN, FetchRefused, Imap, Stored, batches
from claude_mail.poll import marks
from claude_mail.poll.accept import REACTION, accept
from claude_mail.poll.delivery import Delivery
from claude_mail.poll.state import PassState
from claude_mail.records import Mail

FETCH_BYTES = 2_000_000  # of small mails in one round trip
GIVE_UP_AFTER = 24 * 3600  # of deferring a mail,
GIVE_UP_TRIES = 20  # and no fewer tries than this: a laptop may have slept through that day


class Intake:
    def __init__(self, state: PassState, delivery: Delivery) -> None:
        self.problem: FetchRefused | None = None  # the last mail that the server would not hand over
        self._state, self._delivery = state, delivery
        self._journal = state.journal
        self._settings = state.settings
        self._gate = Gate(state.settings, JournalMemory(state.journal))

    def warm_up(self) -> None:
        self._gate.warm_up()

    def take(self, imap: Imap, uids: Sequence[int]) -> None:
        if self._settings is not self._state.settings:
            self._settings = self._state.settings
            self._gate = Gate(self._settings, JournalMemory(self._journal))
        for batch in batches(uids):
            pending = set(batch)
            try:
                self._take(imap, batch, pending)
            except FetchRefused as refusal:  # of one damaged mail, perhaps, which must not hold up the others
                if len(batch) > 1:
                    for uid in sorted(pending):
                        self.take(imap, [uid])
                else:
                    self.problem = refusal
                    unread = Stored(batch[0], b"", False, time.time(), 0, ())
                    self._turn_away(imap, [(unread, Verdict(Fate.DEFER, "fetch", str(refusal)))])

    def _take(self, imap: Imap, uids: Sequence[int], pending: set[int]) -> None:
        """Each mail leaves `pending` as its fate is settled."""
        envelopes = self._not_renumbered(imap, list(imap.headers(uids)))
        screened = [(envelope, self._gate.screen(Head(envelope.raw))) for envelope in envelopes]
        wanted = [envelope for envelope, verdict in screened if not verdict]
        pending &= {envelope.uid for envelope in wanted}
        self._turn_away(imap, [(envelope, verdict) for envelope, verdict in screened if verdict])
        for envelope, raw in fetched(imap, wanted):
            pending.discard(envelope.uid)
            verdict = judge(self._gate, envelope, raw)
            if verdict.fate is Fate.PASS:
                self._delivery.expect()
                verdict = accept(self._settings, self._journal, imap.uidvalidity, envelope, verdict)
            if verdict.fate is not Fate.PASS:
                self._turn_away(imap, [(envelope, verdict)])

    def _not_renumbered(self, imap: Imap, envelopes: list[Stored]) -> list[Stored]:
        """After UIDVALIDITY changes, a request in hand looks like new mail: give it its new number."""
        found = requests.misnumbered(self._journal, imap.uidvalidity)
        strays = {(r.sender, r.origin.message_id): r.id for r in found if isinstance(r.origin, Mail)}
        for envelope in list(envelopes) if strays else ():
            head = Head(envelope.raw)
            if head.message_id and (request := strays.pop((head.sender, head.message_id), None)):
                requests.renumber(self._journal, request, imap.uidvalidity, envelope.uid)
                envelopes.remove(envelope)
        return envelopes

    def _turn_away(self, imap: Imap, mails: list[tuple[Stored, Verdict]]) -> None:
        if not mails:
            return
        with self._journal.transaction():
            fates = [(e.uid, self._book(imap.uidvalidity, e, verdict)) for e, verdict in mails]
        imap.add_flags([uid for uid, fate in fates if fate == "ignored"], [SEEN, marks.IGNORED])

    def _book(self, uidvalidity: int, envelope: Stored, verdict: Verdict) -> str:
        journal, uid, now = self._journal, envelope.uid, time.time()
        fate, reason, since, tries = "ignored", verdict.reason, now, 1
        if verdict.fate is Fate.DEFER:
            before = skipped.tried(journal, uidvalidity, uid)
            since, tries = (before[0], before[1] + 1) if before else (now, 1)
            if now - since < GIVE_UP_AFTER or tries < GIVE_UP_TRIES:
                fate = "deferred"
            else:
                reason, tries = f"{reason}; gave up after a day", 1
        if verdict.fate is Fate.LEAVE or (
            fate == "ignored" and verdict.desk and verdict.desk.kind == "answer"
        ):
            fate = "left"
        if fate != "ignored":
            again = GATING.after(tries) if fate == "deferred" else None
            skipped.put(journal, uidvalidity, uid, since, tries, again)
        if tries == 1:
            journal.note(
                fate,
                f"{verdict.lock}: {reason}",
                sender=verdict.sender,
                subject=Head(envelope.raw).subject,
                uid=uid,
                lock=verdict.lock,
                trust=verdict.trust.summary,
                quiet=verdict.reason is REACTION,
            )
        return fate


def judge(gate: Gate, envelope: Stored, raw: bytes, thorough: bool = False) -> Verdict:
    return gate.judge(raw, envelope.arrived, whole=envelope.size <= MAX_MAIL_BYTES, thorough=thorough)


def fetched(imap: Imap, envelopes: list[Stored]) -> Iterator[tuple[Stored, bytes]]:
    """In order. Of a mail past the size limit there is only the header; one with no content is left out."""
    while envelopes:
        end, size = 1, envelopes[0].size
        while end < len(envelopes) and (size := size + envelopes[end].size) <= FETCH_BYTES:
            end += 1
        group, envelopes = envelopes[:end], envelopes[end:]
        if group[0].size > MAX_MAIL_BYTES:
            yield group[0], group[0].raw
            continue
        bodies = imap.bodies([envelope.uid for envelope in group])
        yield from ((envelope, bodies.pop(envelope.uid)) for envelope in group if envelope.uid in bodies)
