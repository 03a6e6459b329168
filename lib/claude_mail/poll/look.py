"""The first look at the mailbox and the journal. Most passes end here, before any work is imported."""

from claude_mail import logs
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, Unreachable
from claude_mail.journal import retries
from claude_mail.journal.db import FILE_NAME, Damaged, Journal, set_aside
from claude_mail.logs import log
from claude_mail.mail.dial import Dial
from claude_mail.poll import trouble
from claude_mail.poll.inbox import Inbox

Found = tuple[dict[str, int], Problem | None]  # the events of each kind, and what is still wrong
_ANEW = "Unseen mail is taken up; older threads start anew"


def look(settings: Settings, stay: bool, dial: Dial) -> Found:
    if not (settings.state_dir / FILE_NAME).exists() and (settings.state_dir / logs.FILE_NAME).exists():
        log.warning("the journal is gone from %s. %s", settings.state_dir, _ANEW)
    if stay:
        log.info("watching %s for mail to %s", settings.folder, settings.address)
    try:
        return _pass(settings, stay, dial)
    except Damaged as damage:
        kept = set_aside(settings.state_dir)
        log.error("%s: it is kept as %s. %s", damage, kept, _ANEW)
        return _pass(settings, stay, None)


def _pass(settings: Settings, stay: bool, dial: Dial | None) -> Found:
    with Journal(settings) as journal, Inbox(settings, journal, dial) as inbox:
        retries.new_pass(journal)
        problem, new_mail = None, []
        try:
            new_mail = inbox.new_mail()
            trouble.end(journal)
        except Damaged:
            raise
        except Problem as error:
            trouble.begin(journal, problem := error)
            stay = stay and isinstance(error, Unreachable)  # a wrong password does not mend itself
        if new_mail or stay or retries.anything_due(journal):
            from claude_mail.poll.loop import Shift

            problem = Shift(settings, journal, inbox, stay).work(new_mail, problem)
        elif not journal.fact("pruned"):
            from claude_mail.poll.prune import prune

            prune(settings, journal)
        return journal.noted, problem
