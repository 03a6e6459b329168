"""One IMAP connection that is made in the background, and made again when it has gone."""

import threading
import time
from collections.abc import Callable
from functools import partial
from socket import socket
from typing import TYPE_CHECKING, TypeVar

from claude_mail.config.servers import Server
from claude_mail.errors import Problem, Unreachable
from claude_mail.mail import network

if TYPE_CHECKING:
    from claude_mail.mail.imap import Imap

MAX_QUIET_SECONDS = 300  # after which a router may have dropped the connection without a word
T = TypeVar("T")


class Dial(threading.Thread):
    """Connects while imapclient loads, and logs in while the rest does. `imap` raises what went wrong."""

    def __init__(self, server: Server) -> None:
        super().__init__(daemon=True)
        self._server = server
        self._result: Imap | Exception = Problem(f"cannot connect to {server}")
        self._log_in: Callable[[socket], Imap] | Exception = self._result  # or why there is no way to
        self._loaded = threading.Event()
        self.start()
        try:  # here, since threads that race to import one package can see it half made
            from claude_mail.mail import imap

            self._log_in = partial(imap.Imap, server, credential=server.credential())
        except Problem as problem:
            self._log_in = problem
        finally:
            self._loaded.set()

    def run(self) -> None:
        try:
            line = network.connect(self._server)
            self._loaded.wait()
            # Raised only now: offline, a token command fails too, and being offline is the cause to name.
            if isinstance(self._log_in, Exception):
                line.close()
                raise self._log_in
            self._result = self._log_in(line)
        except Exception as error:
            self._result = error

    def imap(self) -> "Imap":
        self.join()
        if isinstance(self._result, Exception):
            raise self._result
        return self._result


class Connection:
    """Connects on first use, to whichever server is named then. For one thread at a time."""

    def __init__(self, server: Callable[[], Server]) -> None:
        self.server = server
        self.kept: Imap | None = None
        self._dial: Dial | None = None
        self._used = 0.0

    def dial(self) -> Dial:
        """Start to connect, so that the caller can do something else meanwhile."""
        self._dial = self._dial or Dial(self.server())
        return self._dial

    @property
    def imap(self) -> "Imap":
        if not self.kept:
            dial, self._dial = self.dial(), None
            self.kept = dial.imap()
        return self.kept

    def close(self) -> None:
        if self.kept:
            self.kept.close()
        self.kept = None

    def run(self, work: Callable[[], T]) -> T:
        """`work` must be safe to repeat: it is, once, if a kept connection turns out to be dead."""
        if time.time() - self._used > MAX_QUIET_SECONDS:
            self.close()
        self._used, kept = time.time(), self.kept
        try:
            return work()
        except Unreachable:
            self.close()
            if not kept:
                raise
        return self.run(work)
