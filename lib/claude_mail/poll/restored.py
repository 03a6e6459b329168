"""A journal that comes from a backup is behind the mailbox, whose marks say what has happened since."""

from claude_mail.journal import approvals, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Stored
from claude_mail.poll import marks
from claude_mail.poll.inbox import Inbox
from claude_mail.records import HeldState, Mail, Request, State

_UNANSWERED = (State.WAITING, State.RUNNING, State.JOINED)


def catch_up(journal: Journal, inbox: Inbox) -> None:
    """Before a pass starts any request that an earlier one recorded."""
    by_uid = {
        request.origin.uid: request.id
        for request in requests.in_state(journal, *_UNANSWERED)
        if isinstance(request.origin, Mail) and request.origin.uidvalidity == inbox.uidvalidity
    }
    for uid, mail in inbox.fetch(list(by_uid), "").items() if by_uid else ():
        request = requests.get(journal, by_uid[uid])  # finishing one finishes those that joined it
        if isinstance(mail, Stored) and request.state in _UNANSWERED and marks.is_answered(inbox.imap, mail):
            _finish(journal, request)


def _finish(journal: Journal, request: Request) -> None:
    with journal.transaction():
        if approval := requests.contents(journal, request.id).approval:  # its go or no has been spent
            approvals.end(journal, approvals.get(journal, approval).actions, HeldState.WITHDRAWN)
        transitions.finish(journal, request.id)
        requests.note(journal, request, "settled", "the mailbox shows that it was answered, so it is not run")
