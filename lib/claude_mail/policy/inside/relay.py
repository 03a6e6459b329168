"""Joins the sandbox's own loopback to the proxy that leads out of it. That proxy decides what may be reached.

Usage: relay.py PROXY [all] PORT... where PROXY is an http:// address or the path of a socket. Each PORT then
leads to the same port of the real machine. With `all`, it prints the variables that send every request
through a proxy of its own, which tries the sandbox's loopback first: a test still finds the server that it
started. It returns once it listens, and ends with the sandbox.
"""

import binascii
import os
import re
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

Dial = Callable[[str, int], socket.socket]

PROXY_NAMES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_REQUEST = rb"(\w+) (?:http://)?(?:[^/@\s]*@)?(\[[\da-f:]+\]|[\w.-]+)(?::(\d{1,5}))?(\S*) (HTTP/1\.\d)\r\n"


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Until the listener is shut down."""

    def answer(client: socket.socket) -> None:
        with client, suppress(OSError, ValueError, OverflowError):
            handle(client)

    with suppress(OSError):
        while True:
            threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def proxy(dial: Dial, client: socket.socket) -> None:
    """One request to an HTTP proxy. `dial` raises PermissionError for a host that may not be reached."""
    head = _head(client)
    if not (request := re.match(_REQUEST, head)):
        return
    method, host, port, path, version = request.groups()
    try:
        server = dial(host.decode().strip("[]").lower(), int(port or 80))
    except PermissionError:
        client.sendall(b"HTTP/1.1 403 The sandbox may not reach that host\r\nContent-Length: 0\r\n\r\n")
        return
    with server:
        if method == b"CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:  # the client's next request may be for another host
            fields = re.sub(
                rb"(?im)^(proxy-[\w-]+:|connection:(?!.*upgrade)).*\n", b"", head[request.end() :]
            )
            server.sendall(b"%s %s %s\r\nConnection: close\r\n%s" % (method, path or b"/", version, fields))
        _join(client, server)


def _head(peer: socket.socket) -> bytes:
    """Not a byte further: what follows is the other side's."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n") and len(head) < 100_000 and (byte := peer.recv(1)):
        head += byte
    return bytes(head)


def _join(client: socket.socket, server: socket.socket) -> None:
    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    sending = threading.Thread(target=pump, args=(client, server), daemon=True)
    sending.start()
    pump(server, client)
    sending.join()


def _tunnel(outer: str, host: str, port: int) -> socket.socket:
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    request = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n".encode()
    if address := re.fullmatch(r"http://(?:(.*)@)?(.+):(\d+)/?", outer):
        server = socket.create_connection((address[2], int(address[3])))
        request += (
            b"Proxy-Authorization: Basic %s\r\n" % binascii.b2a_base64((address[1] or "").encode()).strip()
        )
    else:
        server = socket.socket(socket.AF_UNIX)
        server.connect(outer)
    server.sendall(request + b"\r\n")
    if (status := _head(server)[9:12]) != b"200":
        server.close()
        raise PermissionError if status == b"403" else ConnectionRefusedError
    return server


def _nearest(outer: str, host: str, port: int) -> socket.socket:
    if re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", host):
        with suppress(ConnectionRefusedError):
            return socket.create_connection((host, port))
    return _tunnel(outer, host, port)


def _forward(outer: str, port: int, client: socket.socket) -> None:
    with _tunnel(outer, "localhost", port) as server:
        _join(client, server)


def main(outer: str, *words: str) -> None:
    jobs = []
    for port in map(int, filter(str.isdigit, words)):
        for host, family in (("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)):
            with suppress(OSError):  # there may be no IPv6
                jobs.append(
                    (socket.create_server((host, port), family=family), partial(_forward, outer, port))
                )
    if "all" in words:
        own = socket.create_server(("127.0.0.1", 0))
        jobs.append((own, partial(proxy, partial(_nearest, outer))))
        names = " ".join(f"{name}=http://127.0.0.1:{own.getsockname()[1]}" for name in PROXY_NAMES)
        print(f"export NO_PROXY= no_proxy= {names}", flush=True)
    if not os.fork():
        os.setsid()
        for stream in range(3):  # or the command would wait for us
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        for job in jobs:
            threading.Thread(target=serve, args=job).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
