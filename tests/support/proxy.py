"""A loopback TCP proxy that makes a server slow, mute or unreliable, and records what passes.

    with Proxy(world.imap.port, delay=0.05) as proxy:
        world.configure(IMAP_PORT=proxy.port)

Each option is an attribute too, and may be changed at any time. Patterns are regular expressions over
one chunk of bytes, so they need `World(tls="none")`. A cut happens once; then its option is cleared.
"""

import queue
import re
import socket
import threading
import time
from contextlib import suppress
from itertools import pairwise

from claude_mail.demo.loopback import HOST


class Proxy:
    def __init__(self, target, delay=0.0, mute=False, cut_at=None, cut_on=None, cut_after=None, rewrite=None):
        self.target = target
        self.delay = delay  # seconds for a round trip; connecting costs one too
        self.mute = mute  # accept, and pass nothing on
        self.cut_at = cut_at  # drop the client's Nth chunk (from 1, over all connections) and hang up
        self.cut_on = cut_on  # the same, at a client's chunk that matches
        self.cut_after = cut_after  # pass on a matching chunk and its answer; hang up at the next chunk
        self.rewrite = rewrite  # a function over each of the server's chunks
        self.alter = None  # the same over the client's; where it gives None, hang up, each time
        self.traffic = []  # ("client" or "server", bytes)
        self.connections = 0
        self.chunks = 0  # from clients
        self.cuts = 0
        self._sockets = []
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        _background(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.hang_up()

    def hang_up(self):
        """Cut every open connection now."""
        while self._sockets:
            _close(self._sockets.pop())

    def said(self, side="client"):
        return b"".join(chunk for who, chunk in self.traffic if who == side)

    @property
    def round_trips(self):
        """How often a client spoke and the server then answered."""
        return sum(a[0] == "client" and b[0] == "server" for a, b in pairwise(self.traffic))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                self._sockets.append(client)
                _background(self._connect, client)

    def _connect(self, client):
        time.sleep(self.delay)
        try:
            server = socket.create_connection((HOST, self.target))
        except OSError:
            _close(client)
            return
        self._sockets.append(server)
        for side, source, sink in (("client", client, server), ("server", server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = queue.SimpleQueue()  # so that chunks sent together are delayed together
            _background(self._read, side, source, in_flight)
            _background(_write, source, sink, in_flight)

    def _read(self, side, source, in_flight):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                if side == "client" and self._cuts(chunk):
                    break
                if side == "client" and self.alter and (chunk := self.alter(chunk)) is None:
                    break
                if side == "server" and self.rewrite:
                    chunk = self.rewrite(chunk)
                if not self.mute:
                    self.traffic.append((side, chunk))
                    in_flight.put((time.monotonic() + self.delay / 2, chunk))
        in_flight.put(None)

    def _cuts(self, chunk):
        self.chunks += 1
        if self.chunks == self.cut_at or (self.cut_on and re.search(self.cut_on, chunk)):
            self.cut_at = self.cut_on = None
            self.cuts += 1
            return True
        if self.cut_after and re.search(self.cut_after, chunk):
            self.cut_after, self.cut_at = None, self.chunks + 1
        return False


def _write(source, sink, in_flight):
    with suppress(OSError):
        for due, chunk in iter(in_flight.get, None):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(chunk)
    _close(source)
    _close(sink)


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)  # which wakes a thread that is blocked on it
    connection.close()


def _background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()
