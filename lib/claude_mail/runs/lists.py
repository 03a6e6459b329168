"""A thread's list of held actions: what a mail shows of it, and which showing a go is tied to."""

import os
import re
from typing import NamedTuple

from claude_mail.gate.verdict import Verdict
from claude_mail.journal import approvals, requests, threads
from claude_mail.journal.db import Journal
from claude_mail.mail.text.subjects import without_prefixes
from claude_mail.mail.text.written import CODE
from claude_mail.records import Approval, Held, HeldState

_LETTERS, _DIGITS = "ABCDEFGHJKLMNPQRSTUVWXYZ", "23456789"
_OURS = r"^approval for \S+: "


class Listing(NamedTuple):
    """What a mail is about to show."""

    actions: tuple[Held, ...] = ()
    changes_until: float = 0  # what runs had changed by then has been shown, or is in this mail:
    changes: tuple[str, ...] = ()  # those of other runs, since the list was last shown
    diff: bytes = b""


def as_last_shown(journal: Journal, thread: int) -> Listing:
    last = approvals.latest(journal, thread)
    return Listing(still_waiting(last), last.changes_until) if last else Listing()


def still_waiting(approval: Approval) -> tuple[Held, ...]:
    return tuple(held for held in approval.actions if held.state is HeldState.WAITING)


def new_code(journal: Journal) -> str:
    shape = (_LETTERS, _DIGITS, _LETTERS, "-", _LETTERS, _DIGITS, _LETTERS)
    code = "".join(choices[byte % len(choices)] for choices, byte in zip(shape, os.urandom(7), strict=True))
    return new_code(journal) if approvals.with_code(journal, [code]) else code


def tie(
    journal: Journal, verdict: Verdict, in_reply_to: str, code: str, text: str, topic: str, thread: int | None
) -> Approval | None:
    """By what the sender signed: a typed code, In-Reply-To where the proof covers it, or the quote."""
    if verdict.reply_signed and not code and requests.answered_by(journal, in_reply_to):
        found = approvals.in_mail(journal, in_reply_to)
    else:  # quoted history can hold the codes of older mails too, and the newest is the one that was answered
        codes = [code.upper()] if code else list(dict.fromkeys(re.findall(CODE, text)))[:100]
        found = approvals.with_code(journal, codes)
        if found and not (thread == found.thread if thread else _same_subject(journal, found, topic)):
            return None
    its_sender = found and threads.get(journal, found.thread).sender
    return found if verdict.sender in (journal.settings.owner, its_sender) else None


def _same_subject(journal: Journal, approval: Approval, topic: str) -> bool:
    """All that tells a reply from a new thread, where a provider has lost or rewritten our id."""
    request = requests.answered_by(journal, approval.message_id)
    subjects = (request.subject if request else "", topic)
    listed, answered = (
        without_prefixes(re.sub(_OURS, "", without_prefixes(subject).lower()))[:120] for subject in subjects
    )
    return listed == answered
