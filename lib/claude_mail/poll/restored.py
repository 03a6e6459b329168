"""A journal from a backup is behind the mailbox, whose marks and Sent folder say what has happened since."""

from collections.abc import Callable

from claude_mail.journal import approvals, outgoing, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.mail import folder
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.poll import labels, marks
from claude_mail.poll.inbox import Inbox, fetched_well
from claude_mail.records import HeldState, Mail, Request, State

_UNANSWERED = (State.WAITING, State.RUNNING, State.JOINED)


def catch_up(journal: Journal, inbox: Inbox) -> None:
    """Before a pass starts any request, or sends any mail, that an earlier one recorded."""
    _finish_answered(journal, inbox)
    for mail in outgoing.first_sendings(journal):
        if _sent_shows(
            inbox, lambda imap, message_id: folder.holds(imap, "Sent", message_id), mail.message_id
        ):
            with journal.transaction():
                outgoing.filed(journal, mail)
                detail = f"Sent holds {mail.message_id}, so it is not sent again"
                requests.note(journal, requests.get(journal, mail.request), "settled", detail)


def _finish_answered(journal: Journal, inbox: Inbox) -> None:
    origins = {r.id: r.origin for r in requests.in_state(journal, *_UNANSWERED) if isinstance(r.origin, Mail)}
    uids = [origin.uid for origin in origins.values() if origin.uidvalidity == inbox.uidvalidity]
    present = {(inbox.uidvalidity, m.uid): m for m in (fetched_well(inbox.fetch(uids, "")) if uids else ())}
    for number, origin in origins.items():
        request = requests.get(journal, number)  # finishing one finishes those that joined it
        mail = present.get((origin.uidvalidity, origin.uid))
        if request.state not in _UNANSWERED:
            continue
        # It has no mark to show if it has left the folder, or if the release before answered it.
        unclear = bool(origin.message_id) and (not mail or SEEN in mail.flags)
        if (mail and marks.is_answered(inbox.imap, mail)) or (
            unclear and _sent_shows(inbox, lambda imap, to: _has_answer(journal, imap, to), origin.message_id)
        ):
            _finish(journal, request)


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
