"""The mailbox catches up with the journal: answered mail is marked seen, and our own is filed."""

import logging
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from claude_mail.errors import Problem, Unreachable
from claude_mail.journal import outgoing, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.journal.queue import SENDING
from claude_mail.mail.folder import holds
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.poll import marks
from claude_mail.poll.state import PassState
from claude_mail.records import Mail, Outgoing, Request, Sending
from claude_mail.runs.context import scratch_of

FILE_WITHIN = 10  # seconds that a copy for Sent may wait for a quiet moment
FILE_TOGETHER, FILE_BYTES = 25, 5_000_000


def mark(state: PassState, imap: Imap) -> None:
    journal = state.journal
    started, finished = _uids(imap, requests.started_in_hand(journal)), requests.answered(journal)
    imap.add_flags(sorted(_uids(imap, finished)), [SEEN])
    unfinished = started - _uids(imap, finished)
    imap.add_flags(sorted(unfinished - state.marked_started), [marks.STARTED])
    state.marked_started = unfinished
    if finished:
        with journal.transaction():
            for request in finished:
                transitions.close(journal, request.id)
        for request in finished:
            shutil.rmtree(scratch_of(state.settings, request.key), ignore_errors=True)


def _uids(imap: Imap, found: Iterable[Request]) -> set[int]:
    mails = (request.origin for request in found if isinstance(request.origin, Mail))
    return {mail.uid for mail in mails if mail.uidvalidity == imap.uidvalidity}


def file_outgoing(state: PassState, imap: Imap, at_leisure: bool) -> bool:
    """Returns whether there were drafts. This may leave another folder open."""
    journal, now = state.journal, time.time()
    mails = outgoing.due(journal, Sending.SENT, Sending.DRAFT)
    if not at_leisure and not state.settings.provider.files_sent:
        with suppress(Problem):
            imap.folders()  # while there is nothing to do but wait for an answer
    if not at_leisure and all(m.state is Sending.SENT and now - m.created < FILE_WITHIN for m in mails):
        return False
    for sending, use in ((Sending.DRAFT, "Drafts"), (Sending.SENT, "Sent")):
        alike = [mail for mail in mails if mail.state is sending]
        for start in range(0, len(alike), FILE_TOGETHER):
            group = alike[start : start + FILE_TOGETHER]
            if len(group) == 1 or not _file_together(journal, imap, use, group):
                for mail in group:
                    _file(journal, imap, use, mail)
    if drafts := any(mail.state is Sending.DRAFT for mail in mails):
        state.wake()  # their mail can be marked now
    return drafts


def _file_together(journal: Journal, imap: Imap, use: str, mails: list[Outgoing]) -> bool:
    """In two round trips. False if they are too large for that, or one needs a treatment of its own."""
    if outgoing.size(journal, mails) > FILE_BYTES:
        return False
    try:
        if holds(imap, use, *(mail.message_id for mail in mails)):
            return False
        imap.append(use, *(raw for mail in mails if (raw := outgoing.raw(journal, mail))))
    except Unreachable:
        raise
    except Problem:
        return False
    _filed(journal, mails)
    return True


def _file(journal: Journal, imap: Imap, use: str, mail: Outgoing) -> None:
    raw = outgoing.raw(journal, mail)
    try:
        if raw and not holds(
            imap, use, mail.message_id
        ):  # the provider's own copy, or ours from before a crash
            imap.append(use, raw)
    except Unreachable:
        raise
    except Problem as problem:
        _not_filed(journal, mail, problem)
    else:
        _filed(journal, [mail])


def _filed(journal: Journal, mails: list[Outgoing]) -> None:
    with journal.transaction():
        for mail in mails:
            outgoing.filed(journal, mail)
            if mail.state is Sending.DRAFT:
                requests.note(
                    journal, requests.get(journal, mail.request), "drafted", "the reply is in Drafts"
                )


def _not_filed(journal: Journal, mail: Outgoing, problem: Problem) -> None:
    """A draft is the answer itself, so it is tried again. A copy of what was sent is not worth that."""
    if mail.state is Sending.DRAFT:
        outgoing.failed(journal, mail, str(problem), SENDING.after(mail.tries + 1))
    else:
        outgoing.filed(journal, mail)
    if mail.state is Sending.SENT or not mail.tries:
        request = requests.get(journal, mail.request)
        requests.note(journal, request, "error", f"cannot file the reply: {problem}", logging.WARNING)
