"""DNS, over UDP and TCP, answering from dictionaries. It forwards nothing."""

import asyncio
from contextlib import suppress
from typing import Any

from dnslib import MX, QTYPE, RCODE, RR, TXT, DNSRecord

from claude_mail.demo.loopback import HOST, Listener

_PLAIN_UDP_BYTES = 512  # RFC 1035 section 4.2.1; a client may offer more (RFC 6891)
_TXT_STRING_BYTES = 255


class DnsServer(Listener, asyncio.DatagramProtocol):
    """Names are in lower case, with no closing dot."""

    def __init__(self, records: dict[str, list[str]]) -> None:
        super().__init__()
        self.records = records  # TXT
        self.mx: dict[str, list[str]] = {}  # the preferred host first
        self.queries: list[str] = []
        self.failing = False  # answer SERVFAIL
        self._udp: Any = None

    async def _listen(self) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        while True:
            server = await asyncio.start_server(self._talk, HOST, self.port)
            try:
                self._udp, _ = await loop.create_datagram_endpoint(
                    lambda: self, server.sockets[0].getsockname()
                )
            except OSError:
                server.close()
                if self.port:  # otherwise try another: a port may be free for TCP alone
                    raise
            else:
                self._transports.add(self._udp)
                return server

    def datagram_received(self, data: bytes, client: tuple[Any, ...]) -> None:
        query = DNSRecord.parse(data)
        reply = self._answer(query)
        room = max((extra.rclass for extra in query.ar if extra.rtype == QTYPE.OPT), default=_PLAIN_UDP_BYTES)
        if len(reply.pack()) > room:
            reply.rr, reply.header.tc = [], 1
        self._udp.sendto(reply.pack(), client)

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            reply = self._answer(DNSRecord.parse(query)).pack()
            writer.write(len(reply).to_bytes(2) + reply)
        writer.close()

    def _answer(self, query: Any) -> Any:
        name = str(query.q.qname).rstrip(".").lower()
        self.queries.append(name)
        reply = query.reply()
        if self.failing:
            reply.header.rcode = RCODE.SERVFAIL
        elif name not in self.records and name not in self.mx:
            reply.header.rcode = RCODE.NXDOMAIN
        elif query.q.qtype == QTYPE.TXT:
            for text in self.records.get(name, []):
                parts = [text[at : at + _TXT_STRING_BYTES] for at in range(0, len(text), _TXT_STRING_BYTES)]
                reply.add_answer(RR(query.q.qname, QTYPE.TXT, rdata=TXT(parts)))
        elif query.q.qtype == QTYPE.MX:
            for preference, host in enumerate(self.mx.get(name, []), 1):
                reply.add_answer(RR(query.q.qname, QTYPE.MX, rdata=MX(host, 10 * preference)))
        return reply
