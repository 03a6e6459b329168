"""How far the folder has been read, so that a request is found even if somebody has opened it.

A read mail is new if its UID is past the bookmark and it arrived since the last pass. The second test is
for mail that was moved into the folder, which gets a new UID and keeps its time of arrival. With no bookmark,
or one for other UIDs, only unseen mail is new.
"""

import time
from binascii import crc32

from claude_mail.journal.bookmark import Bookmark, store
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import SEEN, Imap, Stored
from claude_mail.poll import marks

SLACK = 900  # seconds by which a time of arrival may be early: clocks differ, and delivery takes a while
_LAST = 20


def search(imap: Imap, folder: str, mark: Bookmark | None, readonly: bool = False) -> list[int]:
    """The UIDs that may be new. It opens the folder if need be."""

    def ask() -> list[int]:
        return imap.unseen(mark.uid if mark else None)

    found = ask() if imap.folder == folder else imap.open_and(folder, ask, readonly)
    return imap.unseen() if mark and mark.uidvalidity != imap.uidvalidity else found


def is_old(imap: Imap, mark: Bookmark | None, mail: Stored) -> bool:
    """Of the header of a mail that `search` found."""
    if not mark or mark.uidvalidity != imap.uidvalidity or mail.uid <= mark.uid or SEEN not in mail.flags:
        return False
    dealt_with = marks.IGNORED in mail.flags or marks.is_answered(imap, mail)
    return dealt_with or mail.arrived < mark.since or crc32(mail.raw) in mark.known


def last_uids(imap: Imap) -> list[int]:
    """Of a folder that has just been opened."""
    return imap.search([b"%d:*" % max(imap.exists - _LAST, 1)]) if imap.exists else []


def place(journal: Journal, uidvalidity: int, uid: int, last: list[Stored]) -> Bookmark:
    """At the folder's end. `last` are the headers of the mails there."""
    since = int(time.time())  # times of arrival are in whole seconds
    known = [crc32(mail.raw) for mail in last if mail.arrived >= since and SEEN in mail.flags]
    return store(journal, Bookmark(uidvalidity, uid, since, known))


def advance(journal: Journal, mark: Bookmark, uid: int, searched: float) -> Bookmark:
    """Every mail up to `uid` has a fate by now. Most passes move it too little to be worth a write."""
    since = max(mark.since, searched - SLACK)
    if uid <= mark.uid and since - mark.since < SLACK:
        return mark
    return store(journal, mark._replace(uid=max(uid, mark.uid), since=since))
