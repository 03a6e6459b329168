"""The mailbox catches up with the journal: requests are marked as answered, and our own mail is filed."""

import logging
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from claude_mail.errors import Problem
from claude_mail.journal import outgoing, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import DAY
from claude_mail.journal.queue import SENDING
from claude_mail.mail import folder
from claude_mail.poll import labels, marks
from claude_mail.poll.inbox import Inbox
from claude_mail.poll.state import PassState
from claude_mail.poll.undelivered import note
from claude_mail.records import Mail, Outgoing, Request, Sending
from claude_mail.runs.context import scratch_of

FILE_WITHIN = 10  # seconds that a copy for Sent may wait for a quiet moment
FILE_TOGETHER, FILE_BYTES = 25, 5_000_000


def mark(state: PassState, inbox: Inbox) -> None:
    journal = state.journal
    started, finished = requests.started_in_hand(journal), requests.answered(journal)
    if marked := _mark_answered(journal, inbox, finished):
        with journal.transaction():
            for request in marked:
                transitions.close(journal, request.id)
    for request in finished:
        shutil.rmtree(scratch_of(state.settings, request.key), ignore_errors=True)
    unfinished = _uids(inbox, started) - _uids(inbox, finished)
    inbox.mark(unfinished - state.marked_started, [marks.STARTED])
    state.marked_started = unfinished


def _mark_answered(journal: Journal, inbox: Inbox, finished: list[Request]) -> list[Request]:
    """Returns those that the server took. The others stay in hand, so they are neither run nor forgotten."""
    if not (refusal := inbox.mark(_uids(inbox, finished), marks.OF_ANSWERED)):
        return finished
    if len(finished) > 1:
        return [marked for request in finished for marked in _mark_answered(journal, inbox, [request])]
    if not journal.fact(logged := f"cannot mark {finished[0].id}"):
        journal.remember(logged, True, DAY)
        detail = f"cannot mark it as answered: {refusal}"
        requests.note(journal, finished[0], "error", detail, logging.WARNING)
    return []


def _uids(inbox: Inbox, found: Iterable[Request]) -> set[int]:
    mails = (request.origin for request in found if isinstance(request.origin, Mail))
    return {mail.uid for mail in mails if mail.uidvalidity == inbox.uidvalidity}


def file_outgoing(state: PassState, inbox: Inbox, at_leisure: bool) -> bool:
    """Returns whether there were drafts. This may leave another folder open."""
    journal, now = state.journal, time.time()
    mails = outgoing.due(journal, Sending.SENT, Sending.DRAFT)
    if not at_leisure and not state.settings.provider.files_sent:
        with suppress(Problem):
            inbox.connection.imap.folders()  # while there is nothing to do but wait for an answer
    if not at_leisure and all(m.state is Sending.SENT and now - m.created < FILE_WITHIN for m in mails):
        return False
    for sending, use in ((Sending.DRAFT, "Drafts"), (Sending.SENT, "Sent")):
        alike = [mail for mail in mails if mail.state is sending]
        for start in range(0, len(alike), FILE_TOGETHER):
            _file(journal, inbox, use, alike[start : start + FILE_TOGETHER])
    if drafts := any(mail.state is Sending.DRAFT for mail in mails):
        state.wake()  # their mail can be marked now
    return drafts


def _file(journal: Journal, inbox: Inbox, use: str, mails: list[Outgoing]) -> None:
    """Together, unless they are too large for that or the server refuses one."""
    if len(mails) == 1 or outgoing.size(journal, mails) <= FILE_BYTES:
        copies = {m.message_id: labels.labelled(m, raw) for m in mails if (raw := outgoing.raw(journal, m))}
        refusal = inbox.attempt(lambda: folder.file(inbox.connection.imap, use, copies)) if copies else None
        if not refusal:
            return _filed(journal, mails)
        if len(mails) == 1:
            return _not_filed(journal, mails[0], refusal)
    for mail in mails:
        _file(journal, inbox, use, [mail])
    return None


def _filed(journal: Journal, mails: list[Outgoing]) -> None:
    with journal.transaction():
        for mail in mails:
            outgoing.filed(journal, mail)
            if mail.state is Sending.DRAFT:
                note(journal, mail, "drafted", "the reply is in Drafts", logging.INFO)


def _not_filed(journal: Journal, mail: Outgoing, problem: Problem) -> None:
    """A draft is the answer itself, so it is tried again. A copy of what was sent is not worth that."""
    if mail.state is Sending.DRAFT:
        outgoing.failed(journal, mail, str(problem), SENDING.after(mail.tries + 1))
    else:
        outgoing.filed(journal, mail)
    if mail.state is Sending.SENT or not mail.tries:
        note(journal, mail, "error", f"cannot file the reply: {problem}")
