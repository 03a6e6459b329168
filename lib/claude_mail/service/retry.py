"""A second chance, once a cause is fixed. It opens no lock: the next pass gates the mail as new."""

from collections.abc import Sequence

from claude_mail.errors import Problem
from claude_mail.journal import events, skipped
from claude_mail.journal.db import Journal
from claude_mail.mail import folder
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.poll import marks


def mail(journal: Journal, uids: Sequence[int] | None) -> list[int]:
    """Of these UIDs, or with None of all ignored, left and deferred mail."""
    settings = journal.settings
    with Imap(settings.imap) as imap:
        imap.open(settings.folder)
        unseen = {uid for uidvalidity, uid, _ in skipped.each(journal) if uidvalidity == imap.uidvalidity}
        present = set(folder.search(imap, []))
        known = present & (ignored(journal, imap) | unseen)
        if strays := sorted(set(uids or ()) - known):
            raise Problem(f"{settings.folder} has no ignored or left uid {strays[0]}: see `claude-mail log`")
        chosen = sorted(known if uids is None else set(uids))
        with journal.transaction():
            for uid in chosen:
                skipped.forget(journal, imap.uidvalidity, uid)
        folder.remove_flags(imap, chosen, [SEEN, marks.IGNORED] if imap.keeps_keywords else [SEEN])
    return chosen


def ignored(journal: Journal, imap: Imap) -> set[int]:
    """By their keyword, or on a server that keeps none by their last fate in the journal."""
    marked = set(folder.search(imap, [b"KEYWORD", marks.IGNORED.encode()]))
    if marked or imap.keeps_keywords:  # a folder that was opened read-only may not say that it does
        return marked
    return events.ignored_uids(journal)
