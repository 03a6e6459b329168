"""The watched folder, over a connection that comes back by itself."""

import select
import time
from typing import TYPE_CHECKING

from claude_mail.config.settings import Settings
from claude_mail.journal import queue, skipped
from claude_mail.journal.db import Journal
from claude_mail.mail.dial import Dial

if TYPE_CHECKING:
    from claude_mail.mail.imap import Imap

LISTEN_EVERY = 2  # seconds between looks while runs are in flight, or where there is no IDLE
SEARCH_EVERY = 30  # also with no word of news: not every server gives it, and deferred mail falls due


class Inbox:
    def __init__(self, settings: Settings, journal: Journal, dial: Dial | None) -> None:
        self.settings = settings
        self._journal = journal
        self._imap: Imap | None = None
        self._dial = dial  # a first connection that is on its way
        self._searched = 0.0
        self._patience = 1

    def __enter__(self) -> "Inbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._imap:
            self._imap.close()
        self._imap = None

    @property
    def connection(self) -> "Imap":
        """With whichever folder was last opened."""
        if self._imap is None:
            dial, self._dial = self._dial or Dial(self.settings.imap), None
            self._imap = dial.imap()
        return self._imap

    @property
    def imap(self) -> "Imap":
        """With the watched folder open."""
        if self.connection.folder != self.settings.folder:
            self.connection.open(self.settings.folder)
        return self.connection

    def new_mail(self) -> list[int]:
        """The UIDs of unseen mail that is neither recorded nor put off."""
        imap, journal, now = self.imap, self._journal, time.time()
        if not imap.has_news() and abs(now - self._searched) < SEARCH_EVERY:
            return []
        unseen = set(imap.unseen())
        self._searched = now
        new = unseen - queue.uids_in_hand(journal, imap.uidvalidity)
        for uidvalidity, uid, not_before in skipped.each(journal):
            if uidvalidity != imap.uidvalidity or uid not in new:
                skipped.forget(journal, uidvalidity, uid)
            elif not_before is None or not_before > now:
                new.remove(uid)
        return sorted(new)

    def wait(self, wake: int, idle: bool, busy: bool) -> None:
        """Until there may be new mail, or `wake` can be read."""
        if idle and self.imap.can_idle():
            # Some servers never announce a mail that came just before IDLE, so look again soon after work.
            self._patience = LISTEN_EVERY if busy else min(self._patience * 2, SEARCH_EVERY)
            self.imap.idle(wake, self._patience)
        else:
            select.select([wake], [], [], LISTEN_EVERY)
