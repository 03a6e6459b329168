"""TXT and MX look-ups that tell "no such record" (an empty list) from "cannot ask now" (`DnsOutage`).

It trusts the recursive server that it asks; there is no DNSSEC here.
"""

import re
import socket
import time
from typing import Any

import dns.exception
import dns.message
import dns.nameserver
import dns.query
import dns.resolver

from claude_mail.errors import Unreachable

RESOLV_CONF = "/etc/resolv.conf"
TIMEOUT = 4.0  # seconds for a look-up, and half of it for each try
_UDP_BYTES = 1232  # with EDNS0; it holds a 4096-bit key, and no network fragments it
_SILENCE_REMEMBERED = 15
_TTL_OF_ABSENCE, _LONGEST_TTL = 30, 3600
_CACHE_SIZE = 512
_MAX_ALIASES = 8


class DnsOutage(Unreachable):
    """No server gave an answer, so nothing is known about the name."""


class _Server(dns.nameserver.Do53Nameserver):
    """Asked through a connected socket, since only that hears at once that nothing listens there."""

    def query(self, request: Any, timeout: float, *args: Any, **options: Any) -> dns.message.Message:
        if options["max_size"]:
            return super().query(request, timeout, *args, **options)
        family, kind, _, _, address = socket.getaddrinfo(self.address, self.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as udp:
            udp.connect(address)
            udp.send(request.to_wire())
            udp.setblocking(False)
            answer: dns.message.Message = dns.query.receive_udp(
                udp, None, time.time() + timeout, raise_on_truncation=True, ignore_errors=True, query=request
            )[0]
        return answer


class Resolver:
    def __init__(self, server: tuple[str, int] | None = None) -> None:
        self._server = server
        # dnspython's own cache would keep an absence for as long as the server says, or for ever.
        self._cache: dict[tuple[str, str], tuple[float, list[Any]]] = {}
        self._silent: dict[str, float] = {}  # names that timed out since the last answer, and when

    def txt(self, name: str) -> list[str]:
        """Each record, with its strings joined."""
        return [b"".join(record.strings).decode("latin-1") for record in self._records(name, "TXT")]

    def mx(self, domain: str) -> list[str]:
        """Host names, the preferred one first."""
        records = sorted(self._records(domain, "MX"), key=lambda record: record.preference)
        return [_plain(record.exchange) for record in records]

    def _records(self, name: str, kind: str) -> list[Any]:
        key = (_plain(name), kind)
        expires, records = self._cache.get(key, (0.0, []))
        if expires <= time.time():
            ttl, records = self._follow(*key)
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            self._cache[key] = (time.time() + min(ttl, _LONGEST_TTL), records)
        return records

    def _follow(self, name: str, kind: str) -> tuple[float, list[Any]]:
        """A server usually sends a chain of CNAMEs whole. Where it stops short, ask on from there."""
        for _ in range(_MAX_ALIASES):
            if len(name) > 253 or not re.fullmatch(r"[\w-]{1,63}(?:\.[\w-]{1,63})*", name, re.ASCII):
                break
            answer = self._ask(name, kind)
            if answer is not None and answer.rrset:
                return answer.expiration - time.time(), list(answer.rrset)
            if answer is None or _plain(answer.canonical_name) == name:
                break
            name = _plain(answer.canonical_name)
        return _TTL_OF_ABSENCE, []

    def _ask(self, name: str, kind: str) -> dns.resolver.Answer | None:
        # One silent name may be its own domain's fault. Two in a row mean that our servers are silent.
        silent = {n: at for n, at in self._silent.items() if 0 <= time.time() - at < _SILENCE_REMEMBERED}
        if name in silent or len(silent) > 1:
            raise _outage(name, "no answer")
        try:
            answer = self._client().resolve(f"{name}.", kind, raise_on_no_answer=False, lifetime=TIMEOUT)
        except dns.resolver.NXDOMAIN:
            answer = None
        except dns.exception.Timeout:
            self._silent = silent | {name: time.time()}
            raise _outage(name, "no answer") from None
        except dns.resolver.NoResolverConfiguration:
            cure = "if this machine is online, set DNS_SERVER"
            raise DnsOutage(f"{RESOLV_CONF} names no DNS server: {cure}") from None
        except (dns.exception.DNSException, OSError, ValueError) as error:
            raise _outage(name, str(error).rpartition(" answered ")[2]) from None
        self._silent = {}
        return answer

    def _client(self) -> dns.resolver.Resolver:
        """A new one each time, because a laptop changes networks."""
        client = dns.resolver.Resolver(RESOLV_CONF, configure=not self._server)
        if self._server:
            host, port = self._server
            address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0][4][0]
            client.nameservers = [_Server(str(address), port)]
        else:
            client.nameservers = [_Server(str(address)) for address in client.nameservers]
        client.timeout = TIMEOUT / max(2, len(client.nameservers))
        client.use_edns(payload=_UDP_BYTES)
        return client


def _outage(name: str, cause: str) -> DnsOutage:
    return DnsOutage(f"the DNS look-up of {name} failed ({cause}): if this lasts, check DNS_SERVER")


def _plain(name: object) -> str:
    return str(name).lower().removesuffix(".")
