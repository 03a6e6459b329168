"""What a pass would make of each unseen mail. Nothing changes, in the mailbox or on disk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate.locks import Gate
from claude_mail.gate.verdict import Verdict
from claude_mail.journal.db import Journal
from claude_mail.journal.memory import JournalMemory
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Imap, Stored
from claude_mail.mailbox.caller import REDACTED, agent_label, may_read
from claude_mail.poll.intake import fetched, judge

MAX_SHOWN = 200


class Checked(NamedTuple):
    uid: int
    sender: str
    subject: str  # without the phrase
    verdict: Verdict  # without the mail's content


def check(settings: Settings) -> list[Checked]:
    """The newest MAX_SHOWN unseen mails, oldest first."""
    settings.require_locks()
    passed: set[str] = set()
    with Imap(settings.imap) as imap, _gate(settings, passed) as gate:
        imap.open(settings.folder, readonly=True)
        envelopes = list(imap.headers(imap.unseen()[-MAX_SHOWN:]))
        mails = []
        for envelope, raw in fetched(imap, envelopes):
            mails.append(_checked(settings, gate, envelope, raw))
            passed.update(mails[-1].verdict.digests)
        return mails


def verdict_of(settings: Settings, imap: Imap, envelope: Stored) -> Verdict:
    with _gate(settings, set()) as gate:
        for _, raw in fetched(imap, [envelope]):
            return _checked(settings, gate, envelope, raw).verdict
    raise Problem(f"the server gave no content for mail {envelope.uid}")


def _checked(settings: Settings, gate: Gate, envelope: Stored, raw: bytes) -> Checked:
    head = Head(envelope.raw)
    verdict = judge(gate, envelope, raw, thorough=True)._replace(content=b"")
    sender = verdict.sender or settings.redact(head.text("from"))
    return Checked(envelope.uid, sender, settings.redact(head.subject), verdict)


@contextmanager
def _gate(settings: Settings, passed: set[str]) -> Iterator[Gate]:
    """`passed` stands for what a pass would have recorded by now."""

    class DryMemory(JournalMemory):
        def seen(self, digests: Sequence[str]) -> bool:
            return not passed.isdisjoint(digests) or super().seen(digests)

    with Journal(settings, create=False) as journal:
        yield Gate(settings, DryMemory(journal))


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
