"""imapclient, less what each tick would pay for and not use: two round trips, and its own version number."""

import imaplib
import socket
import ssl
import sys
from types import SimpleNamespace
from typing import Any

from claude_mail.config.servers import Server

# That module loads importlib.metadata and searches the disk: an eighth of an empty pass's time and memory.
sys.modules.setdefault("imapclient.version", SimpleNamespace(version="", version_info=()))  # type: ignore[arg-type]

from imapclient import IMAPClient  # noqa: E402
from imapclient import exceptions as exceptions  # noqa: E402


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
