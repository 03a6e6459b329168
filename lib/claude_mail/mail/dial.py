"""Connect to IMAP while imapclient loads: each takes about as long as the other."""

import threading
from socket import socket
from typing import TYPE_CHECKING

from claude_mail.config.servers import Server
from claude_mail.errors import Problem
from claude_mail.mail import network

if TYPE_CHECKING:
    from claude_mail.mail.imap import Imap


class Dial(threading.Thread):
    """Start it, import whatever else is needed, then call `imap`."""

    def __init__(self, server: Server) -> None:
        super().__init__(daemon=True)
        self._server = server
        self._result: socket | Problem = Problem(f"cannot connect to {server}")
        self.start()

    def run(self) -> None:
        try:
            self._result = network.connect(self._server)
        except Problem as problem:
            self._result = problem

    def imap(self) -> "Imap":
        from claude_mail.mail.imap import Imap

        self.join()
        if isinstance(self._result, Problem):
            raise self._result
        return Imap(self._server, self._result)
