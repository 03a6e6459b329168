"""TXT and MX look-ups that tell "no such record" (an empty list) from "cannot ask now" (`DnsOutage`).

It trusts the recursive server that it asks; there is no DNSSEC here.
"""

import os
import re
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_mail.errors import Unreachable

RESOLV_CONF = Path("/etc/resolv.conf")
TIMEOUTS = (1.0, 3.0)  # seconds for each round of tries, shared among the servers
_SILENCE_REMEMBERED = 15
_TTL_OF_ABSENCE, _LONGEST_TTL = 30, 3600
_CACHE_SIZE = 512
_MAX_ALIASES = 8
_CNAME, _MX, _TXT = 5, 15, 16
_NOERROR, _NXDOMAIN = 0, 3


class DnsOutage(Unreachable):
    """No server gave an answer, so nothing is known about the name."""


class Resolver:
    def __init__(self, server: tuple[str, int] | None = None) -> None:
        self._server = server
        self._cache: dict[tuple[str, int], tuple[float, list[Any]]] = {}
        self._silent: dict[str, float] = {}  # names that timed out since the last answer, and when

    def txt(self, name: str) -> list[str]:
        """Each record, with its strings joined."""
        return [b"".join(record.data).decode("latin-1") for record in self._records(name, _TXT)]

    def mx(self, domain: str) -> list[str]:
        """Host names, the preferred one first."""
        records = sorted(self._records(domain, _MX), key=lambda record: record.preference)
        return [_plain(record.label) for record in records]

    def _records(self, name: str, kind: int) -> list[Any]:
        key = (_plain(name), kind)
        expires, records = self._cache.get(key, (0.0, []))
        if expires <= time.time():
            ttl, records = self._follow(*key)
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            self._cache[key] = (time.time() + min(ttl, _LONGEST_TTL), records)
        return records

    def _follow(self, name: str, kind: int) -> tuple[int, list[Any]]:
        """A server usually sends a chain of CNAMEs whole. Where it stops short, ask on from there."""
        answers: list[Any] = []
        ttl = _LONGEST_TTL
        for _ in range(_MAX_ALIASES):
            if len(name) > 253 or not re.fullmatch(r"[\w-]{1,63}(?:\.[\w-]{1,63})*", name, re.ASCII):
                break
            if not any(_plain(answer.rname) == name for answer in answers):
                answers = self._ask(name, kind).rr
            here = [a for a in answers if _plain(a.rname) == name and a.rtype in (kind, _CNAME) and a.rdata]
            if not here:
                break
            ttl = min(ttl, *(answer.ttl for answer in here))
            if records := [answer.rdata for answer in here if answer.rtype == kind]:
                return ttl, records
            name = _plain(here[0].rdata.label)
        return _TTL_OF_ABSENCE, []

    def _ask(self, name: str, kind: int) -> Any:
        from dnslib import RCODE, DNSHeader, DNSQuestion, DNSRecord

        # One silent name may be its own domain's fault. Two in a row mean that our servers are silent.
        silent = {n: at for n, at in self._silent.items() if 0 <= time.time() - at < _SILENCE_REMEMBERED}
        cause = "no answer"
        if name not in silent and len(silent) < 2:
            servers = [self._server] if self._server else _system_servers()
            query = DNSRecord(DNSHeader(id=int.from_bytes(os.urandom(2)), rd=1), q=DNSQuestion(name, kind))
            for seconds in TIMEOUTS:
                for server in servers:
                    try:
                        reply = _exchange(query, server, seconds / len(servers))
                    except TimeoutError:
                        self._silent = silent | {name: time.time()}
                    except OSError as error:
                        cause = error.strerror or str(error)
                    else:
                        if reply.header.rcode in (_NOERROR, _NXDOMAIN):
                            self._silent = {}
                            return reply
                        cause = RCODE.get(reply.header.rcode)
        raise DnsOutage(f"the DNS look-up of {name} failed ({cause}): if this lasts, check DNS_SERVER")


def _plain(name: object) -> str:
    return str(name).lower().removesuffix(".")


def _system_servers() -> list[tuple[str, int]]:
    """Read each time, because a laptop changes networks."""
    hosts = []
    with suppress(OSError):
        hosts = re.findall(r"(?m)^\s*nameserver\s+([^\s#;]+)", RESOLV_CONF.read_text(errors="replace"))
    if not hosts:
        raise DnsOutage(f"{RESOLV_CONF} names no DNS server: if this machine is online, set DNS_SERVER")
    return [(host, 53) for host in hosts[:3]]


def _exchange(query: Any, server: tuple[str, int], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    # As bytes, a host skips the import of the IDNA codec.
    family, *_, address = socket.getaddrinfo(server[0].encode(), server[1], type=socket.SOCK_DGRAM)[0]
    packet = bytes(query.pack())
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.connect(address)  # so that the kernel drops packets from anyone else
        udp.send(packet)
        while (data := _receive(udp, deadline))[:2] != packet[:2] or not _is_truncated(data):
            if reply := _reply_to(query, data):
                return reply
    with socket.socket(family, socket.SOCK_STREAM) as tcp:
        deadline = time.monotonic() + seconds
        tcp.settimeout(seconds)
        tcp.connect(address)
        tcp.sendall(len(packet).to_bytes(2) + packet)
        data = b""
        while len(data) < 2 + int.from_bytes(data[:2]) and (more := _receive(tcp, deadline)):
            data += more
    if reply := _reply_to(query, data[2:]):
        return reply
    raise OSError("a garbled answer")


def _receive(connection: socket.socket, deadline: float) -> bytes:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    connection.settimeout(left)
    return connection.recv(65535)


def _is_truncated(data: bytes) -> bool:
    """Read from the bytes, since a packet that was cut short may not parse."""
    return len(data) > 2 and bool(data[2] & 0x02)


def _reply_to(query: Any, data: bytes) -> Any:
    """The parsed packet if it answers this very question, else None."""
    from dnslib import DNSError, DNSRecord

    with suppress(DNSError, RecursionError):
        reply = DNSRecord.parse(data)
        if reply.header.qr and reply.header.id == query.header.id and reply.questions == query.questions:
            return reply
    return None
