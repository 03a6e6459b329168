"""What a pass would make of each new mail. Nothing changes, in the mailbox or on disk."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate.locks import Gate
from claude_mail.gate.verdict import Verdict
from claude_mail.journal import skipped
from claude_mail.journal.bookmark import load as load_bookmark
from claude_mail.journal.db import Journal
from claude_mail.journal.memory import JournalMemory
from claude_mail.mail.content import MAX_MAIL_BYTES
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Imap, Stored
from claude_mail.mailbox.caller import REDACTED, agent_label, may_read
from claude_mail.poll import bookmark
from claude_mail.poll.intake import groups, judge

MAX_SHOWN = 200


class Checked(NamedTuple):
    uid: int
    sender: str
    subject: str  # without the phrase
    verdict: Verdict  # without the mail's content


def check(settings: Settings) -> list[Checked]:
    """Oldest first: the newest MAX_SHOWN mails that are unseen, deferred or new since the last pass."""
    settings.require_locks()
    passed: set[str] = set()
    with Imap(settings.imap) as imap, Journal(settings, create=False) as journal:
        gate, mark, mails = _gate(journal, passed), load_bookmark(journal), []
        found = bookmark.search(imap, settings.folder, mark, readonly=True)
        uids = sorted({*found, *skipped.deferred(journal, imap.uidvalidity, math.inf)})
        new = (header for header in imap.headers(uids[::-1]) if not bookmark.is_old(imap, mark, header))
        for header, raw in _fetched(imap, sorted(islice(new, MAX_SHOWN))):
            mails.append(_checked(settings, gate, imap, header, raw))
            passed.update(mails[-1].verdict.digests)
        return mails


def verdict_of(settings: Settings, imap: Imap, header: Stored) -> Verdict:
    with Journal(settings, create=False) as journal:
        for _, raw in _fetched(imap, [header]):
            return _checked(settings, _gate(journal, set()), imap, header, raw).verdict
    raise Problem(f"the server gave no content for mail {header.uid}")


def _fetched(imap: Imap, headers: list[Stored]) -> Iterator[tuple[Stored, bytes]]:
    for group in groups(headers):
        bodies = imap.bodies([header.uid for header in group if header.size <= MAX_MAIL_BYTES])
        for header in group:
            if raw := header.raw if header.size > MAX_MAIL_BYTES else bodies.pop(header.uid, b""):
                yield header, raw


def _checked(settings: Settings, gate: Gate, imap: Imap, header: Stored, raw: bytes) -> Checked:
    head = Head(header.raw)
    verdict = judge(gate, imap, header, raw, thorough=True)._replace(content=b"")
    sender = verdict.sender or settings.redact(head.text("from"))
    return Checked(header.uid, sender, settings.redact(head.subject), verdict)


def _gate(journal: Journal, passed: set[str]) -> Gate:
    """`passed` stands for what a pass would have recorded by now."""

    class DryMemory(JournalMemory):
        def seen(self, digests: Sequence[str]) -> bool:
            return not passed.isdisjoint(digests) or super().seen(digests)

    return Gate(journal.settings, DryMemory(journal))


def as_seen(settings: Settings, mail: Checked) -> Checked:
    """As much of it as the caller may see. A lock's reason can quote the header too."""
    verdict = mail.verdict
    if may_read(settings, agent_label(), mail.sender if verdict.trust.shows_sender else ""):
        return mail
    verdict = verdict._replace(
        reason=REDACTED,
        checks=tuple(check._replace(detail=REDACTED) for check in verdict.checks),
        trust=verdict.trust._replace(evidence=REDACTED, signer=""),
    )
    return mail._replace(sender=verdict.sender or REDACTED, subject=REDACTED, verdict=verdict)
