"""What becomes of a mail that is no request: it is ignored, deferred, or left for a person."""

import math
import time

from claude_mail.gate.verdict import Fate, Verdict
from claude_mail.journal import skipped
from claude_mail.journal.db import Journal
from claude_mail.journal.queue import GATING
from claude_mail.logs import log
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Stored
from claude_mail.poll import marks
from claude_mail.poll.accept import REACTION
from claude_mail.poll.inbox import Inbox
from claude_mail.text import count

# Seconds of deferring a mail, and the fewest tries: a laptop may have slept through that time.
GIVE_UP = (24 * 3600, 20)
TELL = (3600, 5)  # its sender, that it cannot be fetched


class Fates:
    def __init__(self, journal: Journal, inbox: Inbox) -> None:
        self._journal, self._inbox = journal, inbox
        self._unmarked: list[tuple[int, int]] = []  # UIDVALIDITY and UID of ignored mail

    def turn_away(self, mails: list[tuple[Stored, Verdict]]) -> None:
        if mails:
            with self._journal.transaction():
                ignored = [
                    header.uid for header, verdict in mails if self._book(header, verdict) == "ignored"
                ]
                for uid in skipped.deferred(self._journal, self._inbox.uidvalidity, math.inf) & {*ignored}:
                    skipped.forget(self._journal, self._inbox.uidvalidity, uid)
            self._unmarked += [(self._inbox.uidvalidity, uid) for uid in ignored]

    def mark_ignored(self) -> None:
        """Once the requests are under way. What the server will not mark is left, and not fetched again."""
        current = self._inbox.uidvalidity
        uids, self._unmarked = [uid for uidvalidity, uid in self._unmarked if uidvalidity == current], []
        if refusal := self._inbox.mark(uids, marks.OF_IGNORED):
            log.warning("cannot mark %s: %s", count(len(uids), "ignored mail"), refusal)
            with self._journal.transaction():
                for uid in uids:
                    skipped.put(self._journal, current, uid, time.time(), 1, None)

    def is_time_to_tell(self, uid: int) -> bool:
        return _is_past(TELL, *self._tries(uid))

    def _tries(self, uid: int) -> tuple[float, int]:
        """Since when, and how many with this one."""
        before = skipped.tried(self._journal, self._inbox.uidvalidity, uid)
        return (before[0], before[1] + 1) if before else (time.time(), 1)

    def _book(self, header: Stored, verdict: Verdict) -> str:
        journal, uidvalidity, uid = self._journal, self._inbox.uidvalidity, header.uid
        fate, reason, since, tries = "ignored", verdict.reason, time.time(), 1
        if verdict.fate is Fate.DEFER:
            since, tries = self._tries(uid)
            if _is_past(GIVE_UP, since, tries):
                reason, tries = f"{reason}; gave up after a day", 1
            else:
                fate = "deferred"
        public = verdict.desk is not None and verdict.desk.kind == "answer"
        if verdict.fate is Fate.LEAVE or (fate == "ignored" and public):
            fate = "left"
        if fate != "ignored":
            again = GATING.after(tries) if fate == "deferred" else None
            skipped.put(journal, uidvalidity, uid, since, tries, again)
        if tries == 1:
            journal.note(
                fate,
                f"{verdict.lock}: {reason}",
                sender=verdict.sender,
                subject=Head(header.raw).subject,
                uid=uid,
                lock=verdict.lock,
                trust=verdict.trust.summary,
                quiet=verdict.reason is REACTION,
            )
        return fate


def _is_past(bound: tuple[int, int], since: float, tries: int) -> bool:
    return time.time() - since >= bound[0] and tries >= bound[1]
