"""Reach IMAP in the background: connect while imapclient loads, and log in while the rest does."""

import threading
from collections.abc import Callable
from functools import partial
from socket import socket
from typing import TYPE_CHECKING

from claude_mail.config.servers import Server
from claude_mail.errors import Problem
from claude_mail.mail import network

if TYPE_CHECKING:
    from claude_mail.mail.imap import Imap


class Dial(threading.Thread):
    """Make one, do something else, then call `imap`, which raises whatever went wrong."""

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
