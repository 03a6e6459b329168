"""imapclient, less what each tick would pay for and not use: round trips, and its own version number.

The private names of imapclient and imaplib appear here and nowhere else.
"""

import imaplib
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

from claude_mail.config.servers import Server

# That module loads importlib.metadata and searches the disk: an eighth of an empty pass's time and memory.
sys.modules.setdefault("imapclient.version", SimpleNamespace(version="", version_info=()))  # type: ignore[arg-type]

from imapclient import IMAPClient  # noqa: E402
from imapclient import exceptions as exceptions  # noqa: E402

T = TypeVar("T")


class _Protocol(imaplib.IMAP4):
    """imaplib over our own socket. It asks no CAPABILITY first, and under TLS reads the greeting late."""

    def __init__(self, host: str, line: socket.socket) -> None:
        self._line = line
        self._greeting_due = isinstance(line, ssl.SSLSocket)  # the login can be on its way meanwhile
        super().__init__(host)  # the name that STARTTLS checks

    def _get_response(self) -> Any:
        if self._greeting_due:
            self.untagged_responses["OK"] = [b""]
            return b""
        return super()._get_response()  # type: ignore[misc]

    def send(self, data: Any) -> None:
        super().send(data)
        if self._greeting_due:
            self._greeting_due = False
            self.welcome = self._get_response()
            self._get_capabilities()

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._line

    def _get_capabilities(self) -> None:
        self.untagged_responses.pop("CAPABILITY", None)  # the greeting's would pass for the session's
        self.capabilities = ("IMAP4REV1", "STARTTLS")  # a server that lacks STARTTLS says so when asked


class Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, server: Server, line: socket.socket) -> None:
        self._line = line
        super().__init__(server.host, server.port, ssl=server.tls == "tls")
        self.normalise_times = False
        self._imap.debug = 0  # or it formats every line, mails included, for a log that nobody reads

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return _Protocol(self.host, self._line)

    def keep_capabilities(self) -> None:
        """Those that came with the login, which SELECT would drop."""
        if "CAPABILITY" in self._imap.untagged_responses:
            self.capabilities()

    def ask_capabilities(self) -> str:
        return str(self._imap.capability()).upper()

    def select_and(self, folder: str, readonly: bool, ask: Callable[[], T]) -> tuple[Any, T]:
        """What `select_folder` and then `ask` return, in one round trip (RFC 3501 5.5)."""
        wire, command = self._imap, "EXAMINE" if readonly else "SELECT"
        self.capabilities()  # which `ask` may need
        wire.untagged_responses, wire.is_readonly = {}, readonly
        tag = wire._command(command, self._normalise_folder(folder))
        wire.state = "SELECTED"
        answer = ask()
        self._checkok(command, *wire._command_complete(command, tag))
        state = self._process_select_response(wire.untagged_responses)
        if len(wire.untagged_responses.get("EXISTS", ())) == 1:  # a second would be news
            del wire.untagged_responses["EXISTS"]
        return state, answer

    def search_as_given(self, words: Sequence[bytes]) -> set[int]:
        """With no quoting added."""
        lines = self._raw_command_untagged(b"SEARCH", list(words))
        return {int(word) for line in lines if line for word in line.split()}

    def append_together(self, folder: str, mails: Sequence[bytes], flags: Sequence[str]) -> None:
        self._checkok("append", *self.multiappend(folder, [{"msg": raw, "flags": flags} for raw in mails]))

    def ask_for_news(self) -> None:
        self._imap.noop()  # imapclient's own would take the news away

    def has_heard_news(self) -> bool:
        return not self._imap.untagged_responses.keys().isdisjoint(("EXISTS", "FETCH"))

    def forget_news(self) -> None:
        self._imap.untagged_responses.clear()  # imaplib would keep them for ever

    def has_unread_bytes(self) -> bool:
        """What came with the last answer is in a buffer by now, where select cannot see it."""
        line = self.socket()
        if hasattr(self._imap, "_readbuf"):  # since Python 3.14, imaplib buffers by itself
            return any(self._imap._readbuf) or (isinstance(line, ssl.SSLSocket) and line.pending() > 0)
        timeout = line.gettimeout()
        line.settimeout(0)
        try:
            return bool(self._imap.file.peek(1))
        except OSError:
            return False
        finally:
            line.settimeout(timeout)
