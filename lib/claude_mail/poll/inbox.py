"""The watched folder: which mail is new, fetching it, and waiting for more."""

import select
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, SettingsError, Unreachable
from claude_mail.journal import queue, skipped
from claude_mail.journal.bookmark import load as load_bookmark
from claude_mail.journal.db import Journal
from claude_mail.mail.dial import Connection
from claude_mail.mail.imap import BATCH, DELETED, FetchRefused, Imap, Stored
from claude_mail.poll import bookmark, marks

LISTEN_EVERY = 2  # seconds between looks while runs are in flight, or where there is no IDLE
SEARCH_EVERY = 30  # also with no word of news, which not every server gives
HEADER = "[HEADER]"
_SOON = 0.25
_MOST_DROPS = 12  # connections spent after one search on finding the mail that breaks them

Fetched = dict[int, Stored | Problem]


def fetched_well(mails: Fetched) -> list[Stored]:
    return [mail for mail in mails.values() if isinstance(mail, Stored)]


class Inbox:
    def __init__(self, journal: Journal, connection: Connection) -> None:
        self.connection = connection
        self.uidvalidity = 0  # of the UIDs that `new_mail` gave
        self._journal = journal
        self._bookmark = load_bookmark(journal)
        self._searched, self._last_uid = 0.0, 0
        self._headers: Fetched = {}  # fetched ahead
        self._drops = 0
        self._patience = _SOON
        connection.server = lambda: self._settings.imap

    @property
    def _settings(self) -> Settings:
        return self._journal.settings

    @property
    def imap(self) -> Imap:
        """With the watched folder open."""
        imap = self.connection.imap
        if imap.folder != self._settings.folder:
            imap.open(self._settings.folder)
        return imap

    def new_mail(self) -> list[int]:
        """The UIDs of mail that is neither recorded nor put off. Call `settle` once each has its fate."""
        journal, new = self._journal, self.connection.run(self._search)
        if new is not None:
            for uidvalidity, uid, not_before in skipped.each(journal):
                if uidvalidity != self.uidvalidity or (not_before is None and uid not in new):
                    skipped.forget(journal, uidvalidity, uid)
                else:
                    new.discard(uid)
        new = (new or set()) | skipped.deferred(journal, self.uidvalidity, time.time())
        return sorted(new - queue.uids_in_hand(journal, self.uidvalidity)) if new else []

    def _search(self) -> set[int] | None:
        """None if nothing can have changed."""
        imap, folder, now = self.connection.imap, self._settings.folder, time.time()
        if imap.folder == folder and not imap.has_news() and abs(now - self._searched) < SEARCH_EVERY:
            return None
        found = bookmark.search(imap, folder, self._bookmark)
        self.uidvalidity, self._drops = imap.uidvalidity, 0
        if not self._bookmark or self._bookmark.uidvalidity != imap.uidvalidity:
            last = bookmark.last_uids(imap)
            headers = fetched_well(self.fetch(last, HEADER))
            self._bookmark = bookmark.place(self._journal, self.uidvalidity, max(last, default=0), headers)
        self._searched, self._last_uid = now, max(found, default=0)
        return set(found)

    def is_old(self, mail: Stored) -> bool:
        old = bookmark.is_old(self.imap, self._bookmark, mail)
        return old and not skipped.tried(self._journal, self.uidvalidity, mail.uid)

    def settle(self) -> None:
        if self._bookmark:
            self._bookmark = bookmark.advance(self._journal, self._bookmark, self._last_uid, self._searched)

    def search_again(self) -> None:
        self._searched = 0

    def fetch_ahead(self, uids: Sequence[int]) -> list[Stored]:
        """The first headers. They are kept for the next `fetch`, which will meet any failure again."""
        with suppress(Problem):
            self._headers = self.fetch(uids[:BATCH], HEADER)
        return fetched_well(self._headers)

    def fetch(self, uids: Sequence[int], section: str) -> Fetched:
        """Each mail that is still there, or why it cannot be had. One bad mail costs no other its turn."""
        ahead, self._headers = self._headers, {}
        if section == HEADER and list(ahead) == list(uids):
            return ahead
        imap = self._as_searched()
        try:
            found = {mail.uid: mail for mail in imap.fetch(uids, section)}
            empty = {mail.uid: mail for mail in imap.fetch([uid for uid in uids if uid not in found])}
        except (FetchRefused, Unreachable) as problem:
            if isinstance(problem, Unreachable):
                self._drops += 1
                self.connection.close()
                _ = self.imap  # if that fails too, no mail is to blame
            if len(uids) == 1 or self._drops > _MOST_DROPS:
                return dict.fromkeys(uids, FetchRefused(str(problem)))
            return self.fetch(uids[: len(uids) // 2], section) | self.fetch(uids[len(uids) // 2 :], section)
        no_content = FetchRefused(f"{imap.server} gave no content for it")
        present = (mail.uid for mail in sorted((found | empty).values()) if DELETED not in mail.flags)
        return {uid: found.get(uid, no_content) for uid in present}

    def mark(self, uids: Collection[int], flags: Sequence[str]) -> Problem | None:
        """Returns why the server will not."""
        return self.attempt(lambda: marks.add(self._as_searched(), sorted(uids), flags)) if uids else None

    def attempt(self, change: Callable[[], object]) -> Problem | None:
        """Returns why the server will not make it: it says no, or hangs up twice though it can be reached."""
        try:
            self.connection.run(change)
        except Problem as problem:
            if not self.connection.kept or isinstance(problem, SettingsError):
                self._as_searched()
            return problem
        return None

    def _as_searched(self) -> Imap:
        if self.imap.uidvalidity != self.uidvalidity:
            raise Unreachable(f"{self.imap.server} has just renumbered its mail")
        return self.imap

    def wait(self, wake: int, longest: float, idle: bool, busy: bool) -> None:
        """Until there may be new mail, `wake` can be read, or `longest` seconds have passed."""
        if idle and self.imap.can_idle():
            # Some servers never announce a mail that came just before IDLE, so look again soon after work.
            self._patience = _SOON if busy else min(self._patience * 2, SEARCH_EVERY)
            self.imap.idle(wake, min(LISTEN_EVERY if busy else self._patience, longest))
        else:
            select.select([wake], [], [], min(LISTEN_EVERY, longest))
