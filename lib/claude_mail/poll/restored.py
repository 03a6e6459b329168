"""A journal from a backup is behind the mailbox, whose marks and Sent folder say what has happened since."""

import logging
from collections.abc import Callable
from functools import partial

from claude_mail.journal import approvals, outgoing, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.mail import folder
from claude_mail.mail.imap import SEEN, Imap, Stored
from claude_mail.poll import labels, marks
from claude_mail.poll.inbox import Inbox, fetched_well
from claude_mail.poll.undelivered import note
from claude_mail.records import OWED, HeldState, Mail, Request


def catch_up(journal: Journal, inbox: Inbox) -> None:
    """Before a pass starts any request, or sends any mail, that an earlier one recorded."""
    unanswered, unsent = requests.in_state(journal, *OWED), outgoing.first_sendings(journal)
    stored = _mails(inbox, [*unanswered, *(requests.get(journal, mail.request) for mail in unsent)])
    for number in (request.id for request in unanswered):
        request = requests.get(journal, number)  # finishing one finishes those that joined it
        if request.state in OWED and _was_answered(journal, inbox, request, stored.get(number)):
            _finish(journal, request)
    for mail in unsent:
        if _may_be_done(stored.get(mail.request)) and _sent_shows(inbox, _holds, mail.message_id):
            with journal.transaction():
                outgoing.filed(journal, mail)
                note(journal, mail, "settled", f"Sent holds {mail.message_id} already", logging.INFO)


def _mails(inbox: Inbox, wanted: list[Request]) -> dict[int, Stored]:
    """By request, with their flags. One that has left the folder is missing."""
    origins = {r.id: r.origin for r in wanted if isinstance(r.origin, Mail)}
    by_uid = {mail.uid: number for number, mail in origins.items() if mail.uidvalidity == inbox.uidvalidity}
    return {by_uid[mail.uid]: mail for mail in fetched_well(inbox.fetch(list(by_uid), ""))} if by_uid else {}


def _may_be_done(mail: Stored | None) -> bool:
    """The release before marked a request only as seen."""
    return not mail or SEEN in mail.flags


def _was_answered(journal: Journal, inbox: Inbox, request: Request, mail: Stored | None) -> bool:
    if mail and marks.is_answered(inbox.imap, mail):
        return True
    asked = request.origin.message_id if isinstance(request.origin, Mail) else ""
    return bool(asked) and _may_be_done(mail) and _sent_shows(inbox, partial(_has_answer, journal), asked)


def _holds(imap: Imap, message_id: str) -> bool:
    return folder.holds(imap, "Sent", message_id)


def _has_answer(journal: Journal, imap: Imap, to: str) -> bool:
    """One that this journal does not know of. A notice is no answer, and nor is what a person wrote."""
    replies = folder.replies(imap, "Sent", to)
    return any(labels.is_answer(head) and not outgoing.find(journal, labels.our_id(head)) for head in replies)


def _sent_shows(inbox: Inbox, ask: Callable[[Imap, str], bool], message_id: str) -> bool:
    """False if the server will not say."""
    said: list[bool] = []
    inbox.attempt(lambda: said.append(ask(inbox.connection.imap, message_id)))
    return any(said)


def _finish(journal: Journal, request: Request) -> None:
    with journal.transaction():
        if approval := requests.contents(journal, request.id).approval:  # its go or no has been spent
            approvals.end(journal, approvals.get(journal, approval).actions, HeldState.WITHDRAWN)
        transitions.finish(journal, request.id)
        requests.note(journal, request, "settled", "the mailbox shows that it was answered, so it is not run")
