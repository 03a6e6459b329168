"""An answer that was refused for its content, or that bounced, is sent once more without its files."""

import logging

from claude_mail.errors import Problem
from claude_mail.journal import outgoing, requests
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import BOUNCE_DAYS, DAY
from claude_mail.mail.bounce_reports import Bounce
from claude_mail.mail.headers import Head
from claude_mail.mail.smtp import ContentRefused, Stalled
from claude_mail.mail.text import written
from claude_mail.records import Outgoing, Ready, Sending
from claude_mail.replies.cut_down import without_files
from claude_mail.runs.context import Context

RETRY = "`claude-mail retry` sends it again"
_MOST_STALLS = 8  # which take half an hour at least, so a passing fault costs no file


def refused(journal: Journal, mail: Outgoing, problem: Problem) -> bool:
    """Whether a smaller mail now stands in its place. Some servers never say that its content is to blame."""
    stalls = 0
    if isinstance(problem, Stalled):
        stalls = (journal.fact(name := f"stalled {mail.id}") or 0) + 1
        journal.remember(name, stalls, BOUNCE_DAYS * DAY)
    hopeless = isinstance(problem, ContentRefused) or stalls >= _MOST_STALLS
    return hopeless and _smaller(journal, mail, str(problem), new_id=False)


def _smaller(journal: Journal, mail: Outgoing, why: str, new_id: bool) -> bool:
    """Store it in the place of `mail`. False if that has been done once, or nothing can be left out."""
    settings, raw = journal.settings, outgoing.raw(journal, mail)
    context = Context(settings, journal, mail.request)
    if not raw or outgoing.is_resent(journal, mail):
        return False
    keep_in, public = context.outbox.with_name("unsent"), context.desk.kind != "work"
    if not (again := without_files(raw, settings.redact(why), keep_in, new_id, public)):
        return False
    subject, text = written.remember(Head(raw).subject, again.text, again.html, settings.redact)
    ready = Ready(mail.recipient, again.message_id, again.raw, subject, text)
    with journal.transaction():
        outgoing.store_again(journal, context.request, mail, ready)
        note(journal, mail, "resent", f"{why}. It goes again, smaller; what is left out is in {keep_in}")
    return True


def bounced(journal: Journal, bounce: Bounce) -> None:
    """Anyone can write a bounce, but only with a mail of ours in hand can they know its Message-ID."""
    mail = next(filter(None, (outgoing.find(journal, each) for each in bounce.message_ids)), None)
    if not mail or mail.state in (Sending.DRAFT, Sending.REFUSED) or outgoing.is_replaced(journal, mail):
        return
    why = journal.settings.redact(bounce.why)[:300]
    note(journal, mail, "bounced", f"{mail.message_id} did not reach {mail.recipient}: {why}")
    sends = Context(journal.settings, journal, mail.request).desk.send_mode == "send"
    if mail.kind != "answer" or not sends or not outgoing.raw(journal, mail):
        return
    if not _smaller(journal, mail, why, new_id=True):  # some servers drop an id that they have seen
        with journal.transaction():
            outgoing.failed(journal, mail, f"it bounced: {why}", 0, for_good=True)
            note(journal, mail, "refused", f"it bounced. The answer is kept; {RETRY}")


def note(journal: Journal, mail: Outgoing, kind: str, detail: str, level: int = logging.WARNING) -> None:
    requests.note(journal, requests.get(journal, mail.request), kind, detail, level)
