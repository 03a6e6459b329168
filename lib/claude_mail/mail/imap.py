"""One IMAP connection, by UID. Fetching never sets a flag, and every failure is a `Problem`."""

import re
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from claude_mail.config.servers import Server
from claude_mail.errors import LoginRefused, Problem, SettingsError, Unreachable
from claude_mail.mail import network
from claude_mail.mail.imapclient_lean import Client, exceptions
from claude_mail.text import one_line

SEEN, ANSWERED, DELETED = "\\Seen", "\\Answered", "\\Deleted"
BATCH = 500  # UIDs in one command: servers limit a line's length
_USUAL_NAMES = {
    "Sent": ("Sent", "Sent Items", "Sent Messages", "Sent Mail"),
    "Drafts": ("Drafts", "Draft"),
    "Trash": ("Trash", "Deleted Items", "Deleted Messages"),
    "Archive": ("Archive", "Archives"),
    "Junk": ("Junk", "Spam", "Junk Email", "Junk E-mail", "Bulk"),
}
T = TypeVar("T")


class FetchRefused(Problem):
    """The server would not hand over some mail. The connection is still good."""


class Stored(NamedTuple):
    """A mail on the server, as a fetch found it."""

    uid: int
    raw: bytes  # the part that was asked for
    whole: bool
    arrived: float
    size: int
    flags: tuple[str, ...]


class Imap:
    def __init__(self, server: Server, line: socket.socket | None = None, credential: str = "") -> None:
        self.server = server
        self.folder = ""
        self.uidvalidity = 0
        self.exists = 0  # mails in the folder when it was opened
        self.readonly = False
        self.keeps_keywords = False  # which a folder that is open read-only does not tell
        self._fresh = False  # no command can have missed a delivery yet
        self._folders: list[tuple[str, tuple[str, ...]]] | None = None
        credential = credential or server.credential()
        with self.talking():
            self.client: Any = Client(server, line or network.connect(server))
        try:
            with self.talking():
                if server.tls == "starttls":
                    self._start_tls()
                self._log_in(credential)
                self.client.socket().settimeout(network.TIMEOUT)
                self.client.keep_capabilities()
        except Problem:
            self.close()
            raise

    def __enter__(self) -> "Imap":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Say goodbye, without waiting a round trip for the answer."""
        try:
            self.client.socket().sendall(b"bye LOGOUT\r\n")
        except OSError:
            network.forget_errors()
        with suppress(OSError):
            self.client.shutdown()

    @contextmanager
    def talking(self, refusal: type[Problem] = Problem) -> Iterator[None]:
        """Wrap each use of `client` in this."""
        try:
            yield
        except (OSError, exceptions.IMAPClientAbortError, exceptions.ProtocolError) as error:
            raise network.explain(self.server, error) from None
        except exceptions.IMAPClientError as error:
            raise refusal(f"{self.server} refused: {_said(error)[:200]}") from None

    def _start_tls(self) -> None:
        try:
            self.client.starttls(network.tls_context(self.server.ca_file))
        except exceptions.IMAPClientAbortError:
            raise
        except exceptions.IMAPClientError:
            raise SettingsError(f"{self.server} offers no STARTTLS: check IMAP_PORT") from None

    def _log_in(self, credential: str) -> None:
        server, client = self.server, self.client
        try:
            if server.oauth:
                client.oauth2_login(server.user, credential)
            elif (server.user + credential).isascii():
                client.login(server.user, credential)
            else:
                client.plain_login(server.user, credential)
        except exceptions.LoginError as error:
            said = _said(error).replace(credential, "[hidden]")[:200]
            hung_up = isinstance(error.__context__, exceptions.IMAPClientAbortError)
            unexplained = hung_up and not re.search(r"(?i)password|credential|(?:login|auth\w*) fail", said)
            if (unexplained or re.search(network.PASSING, said)) and "[AUTHENTICATIONFAILED]" not in said:
                raise Unreachable(f"{server} cannot log us in now: {said}") from None
            offers = ""
            with suppress(OSError, exceptions.IMAPClientError):  # it may have hung up
                offers = client.ask_capabilities()
            disabled = "LOGINDISABLED" in offers or re.search(r"(?i)basic.?auth|disabled", said)
            if not server.oauth and disabled and ("AUTH=XOAUTH2" in offers or server.tls != "none"):
                cure = "passwords are disabled there, so OAuth is needed: set MAIL_OAUTH_COMMAND"
            else:
                cure = f"check {server.secret.source}; most providers want an app password"
            raise LoginRefused(f"{server} refused the login of {server.user} ({said}): {cure}") from None

    def open(self, folder: str, readonly: bool = False) -> None:
        with self.talking():
            try:
                state = self._select(folder, readonly)
            except exceptions.IMAPClientAbortError:
                raise
            except exceptions.IMAPClientError as error:
                self.folder, said = "", _said(error)[:200]
                if folder.upper() == "INBOX" or re.search(network.PASSING, said.replace(folder, "")):
                    raise Unreachable(f"{self.server} cannot serve its mail now: {said}") from None
                raise SettingsError(f"cannot open folder {folder!r}: {said}") from None
        self._opened(folder, readonly, state, fresh=True)

    def open_and(self, folder: str, ask: Callable[[], T], readonly: bool = False) -> T:
        """Open a folder and `ask` something of it, in one round trip."""
        self.folder = ""
        answer: T
        try:
            with self.talking():
                state, answer = self.client.select_and(folder, readonly, ask)
        except Unreachable:
            raise
        except Problem:  # one step at a time, the error says which step failed, or a server's quirk is met
            self.open(folder, readonly)
            return ask()
        self._opened(folder, readonly, state, fresh=False)
        return answer

    def _opened(self, folder: str, readonly: bool, state: Any, fresh: bool) -> None:
        self.folder, self.readonly, self._fresh = folder, readonly, fresh
        self.uidvalidity, self.exists = state.get(b"UIDVALIDITY", 0), state.get(b"EXISTS", 0)
        self.keeps_keywords = b"\\*" in state.get(b"PERMANENTFLAGS", ())

    def _select(self, folder: str, readonly: bool) -> Any:
        try:
            return self.client.select_folder(folder, readonly)
        except exceptions.IMAPClientAbortError:
            raise
        except exceptions.IMAPClientError:
            # Some servers open nothing for a client that has not named itself; others break on ID.
            if not self.client.has_capability("ID"):
                raise
            self.client.id_({"name": "claude-mail"})
            return self.client.select_folder(folder, readonly)

    def has_news(self) -> bool:
        """Whether mail came, or flags changed, since the last `unseen`."""
        with self.talking():
            if not self._fresh and not self.client.has_heard_news():
                self.client.ask_for_news()  # SEARCH alone misses a mail that was just delivered
        self._fresh = False
        return bool(self.client.has_heard_news())

    def unseen(self, or_after: int | None = None) -> list[int]:
        """With all mail after that UID, read or not. As of the last `open` or `has_news`."""
        self.client.forget_news()
        if or_after is None:
            return self.search([b"UNSEEN"])
        # Not `N:*`, which always takes in the last mail.
        return self.search([b"OR", b"UNSEEN", b"NOT", b"UID", b"1:%d" % or_after] if or_after else [])

    def search(self, criteria: Sequence[bytes]) -> list[int]:
        """Oldest first, without mail that only waits to be expunged. The criteria are quoted already."""
        charset = [] if all(word.isascii() for word in criteria) else [b"CHARSET", b"UTF-8"]
        with self.talking():
            return sorted(self.client.search_as_given([*charset, b"UNDELETED", *criteria]))

    def fetch(self, uids: Sequence[int], section: str = "") -> Iterator[Stored]:
        """The one reader of FETCH, in the order of `uids`. With no `section` it gives only their flags.

        A mail that has gone, or whose section comes back empty, is left out.
        """
        items = ["UID", "FLAGS"]
        if section:
            items += ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK{section}"]
        for batch in batches(uids):
            with self.talking(FetchRefused):
                found = self.client.fetch(batch, items)
            mails = (_stored(number, found[number], section) for number in batch if number in found)
            yield from (mail for mail in mails if mail.raw or not section)

    def headers(self, uids: Sequence[int]) -> Iterator[Stored]:
        return self.fetch(uids, "[HEADER]")

    def bodies(self, uids: Sequence[int]) -> dict[int, bytes]:
        """Whole mails, in one round trip."""
        return {mail.uid: mail.raw for mail in self.fetch(uids, "[]")}

    def add_flags(self, uids: Sequence[int], flags: Sequence[str]) -> None:
        """Keywords are set only where the server keeps them."""
        kept = [flag for flag in flags if flag.startswith("\\") or self.keeps_keywords]
        for batch in batches(uids) if kept else ():
            with self.talking():
                self.client.add_flags(batch, kept, silent=True)

    def folders(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each folder's name and attributes."""
        if self._folders is None:
            with self.talking():
                listed = self.client.list_folders()
            self._folders = [(str(name), tuple(flag.decode() for flag in flags)) for flags, _, name in listed]
        return self._folders

    def forget_folders(self) -> None:
        """A kept connection must see folders that were made meanwhile."""
        self._folders = None

    def special(self, use: str, create: bool = False) -> str:
        """The Sent, Drafts, Trash, Archive or Junk folder: by special use, else by name, else empty."""
        names = {name.lower() for name in _USUAL_NAMES[use]}
        found = [name for name, flags in self.folders() if f"\\{use}" in flags]
        found += [name for name, _ in self.folders() if re.sub(r"^inbox[./]", "", name.lower()) in names]
        if found or not create:
            return found[0] if found else ""
        with self.talking():
            self.client.create_folder(use)
        self.forget_folders()
        return use

    def append(self, use: str, *mails: bytes) -> str:
        """Put mails of our own in Sent or Drafts, and return that folder's name."""
        folder, flags = self.special(use, create=True), [SEEN, "\\Draft"] if use == "Drafts" else [SEEN]
        with self.talking():
            if all(map(self.client.has_capability, ("MULTIAPPEND", "LITERAL+"))):  # one round trip for all
                self.client.append_together(folder, mails, flags)
            else:
                for raw in mails:
                    self.client.append(folder, raw, flags)
        return folder

    def can_idle(self) -> bool:
        with self.talking():
            return bool(self.client.has_capability("IDLE"))

    def idle(self, wake: int, seconds: float) -> None:
        """Return when the server has news, `wake` can be read, or the time is up."""
        with self.talking():
            # Not idle_check: it cannot also wait for `wake`, and it spins once the server has closed.
            if self.client.has_heard_news():
                return
            self.client.socket().settimeout(network.CONNECT_TIMEOUT)  # sleep may have left it dead
            self.client.idle()
            if not self.client.has_heard_news() and not self.client.has_unread_bytes():
                select.select([self.client.socket(), wake], [], [], seconds)
            self.client.idle_done()
            self.client.socket().settimeout(network.TIMEOUT)


def _stored(number: int, data: dict[bytes, Any], section: str) -> Stored:
    raw = next((value for name, value in data.items() if name.startswith(b"BODY[")), None) or b""
    limit = re.fullmatch(r"\[\]<0\.([0-9]+)>", section)
    whole = len(raw) < int(limit[1]) if limit else section == "[]"
    arrived = data[b"INTERNALDATE"].timestamp() if data.get(b"INTERNALDATE") else time.time()
    # IMAPClient reads a keyword that is all digits as a number, and NIL as None.
    flags = (f.decode(errors="replace") if isinstance(f, bytes) else str(f) for f in data.get(b"FLAGS", ()))
    return Stored(
        data.get(b"UID", number), raw, whole, arrived, data.get(b"RFC822.SIZE", len(raw)), (*flags,)
    )


def _said(error: Exception) -> str:
    """imaplib puts the repr of the server's bytes in its message."""
    return one_line(re.sub(r"""\[?\bb(['"])(.*)\1\]?""", r"\2", str(error)), 2000)


def batches(uids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (uids[start : start + BATCH] for start in range(0, len(uids), BATCH))
