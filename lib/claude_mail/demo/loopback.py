"""What the world's servers share: one account, one certificate and one event loop, all on 127.0.0.1."""

import asyncio
import ssl
import threading
from collections.abc import Coroutine
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

HOST = "127.0.0.1"
T = TypeVar("T")


class Account(NamedTuple):
    user: str
    password: str  # also good as an XOAUTH2 token
    tls: str  # tls, starttls or none
    certificate: Path  # with its private key

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate)
        return context


class Listener:
    """A server that can be stopped, which cuts its connections, and started again on the same port."""

    port = 0

    def __init__(self) -> None:
        self._server: asyncio.Server | None = None
        self._transports: set[asyncio.BaseTransport] = set()

    def start(self) -> None:
        if not self._server:
            self._server = _on_loop(self._listen())
            self.port = self._server.sockets[0].getsockname()[1]

    def stop(self) -> None:
        if self._server:
            _on_loop(self._close(self._server))
            self._server = None

    async def _listen(self) -> asyncio.Server:
        raise NotImplementedError

    async def _close(self, server: asyncio.Server) -> None:
        server.close()
        while self._transports:
            transport: Any = self._transports.pop()
            if not transport.is_closing():
                transport.abort()
        await asyncio.sleep(0)  # sockets are closed on the loop's next turn


def _on_loop(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, _loop()).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="loopback servers", daemon=True).start()
    return loop
