"""The resolver, against servers on loopback."""

import socket
import threading
import time
from contextlib import contextmanager
from itertools import groupby

import pytest
from dnslib import RR, DNSRecord

from claude_mail.gate import resolver as module
from claude_mail.gate.resolver import DnsOutage, Resolver


@contextmanager
def scripted(replies):
    """`replies(query, name)` gives the packets to send. Yields a resolver and the names it asked for."""
    asked = []
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))

        def serve():
            while (got := udp.recvfrom(512))[0]:
                query = DNSRecord.parse(got[0])
                asked.append(str(query.q.qname))
                for packet in replies(query, asked[-1]):
                    udp.sendto(packet, got[1])

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield Resolver(udp.getsockname()), asked
        finally:
            udp.sendto(b"", udp.getsockname())
            thread.join()


def answer(query, zone):
    reply = query.reply()
    reply.add_answer(*RR.fromZone(zone))
    return reply.pack()


def test_records_absence_and_outage(world):
    resolver = Resolver(("127.0.0.1", world.dns.port))
    world.dns.records["long.example"] = ["x" * 3000, "short"]  # too long for UDP
    world.dns.mx["example.org"] = ["a.example", "b.example"]
    assert resolver.txt("Long.Example.") == ["x" * 3000, "short"]
    assert resolver.mx("example.org") == ["a.example", "b.example"]
    assert [resolver.txt(name) for name in ("example.org", "no.example", "a..b", "é.example", "x" * 64)] == [
        []
    ] * 5
    world.dns.failing = True
    with pytest.raises(DnsOutage, match="SERVFAIL"):
        resolver.txt("other.example")
    world.dns.stop()
    with pytest.raises(DnsOutage, match=r"refused.*DNS_SERVER"):  # at once, and not as silence
        resolver.txt("other.example")


def test_cnames_are_followed_and_a_loop_ends():
    zones = {
        "a.": "a. 60 CNAME b.\nb. 60 CNAME c.\nother. 60 TXT wrong",
        "c.": "C. 60 TXT right",
        "x.": "x. 60 CNAME y.",
        "y.": "y. 60 CNAME x.",
    }
    with scripted(lambda query, name: [answer(query, zones[name])]) as (resolver, asked):
        assert (resolver.txt("a"), resolver.txt("x")) == (["right"], [])
    assert asked == ["a.", "c.", *["x.", "y."] * 4]


def test_only_the_answer_to_our_question_counts():
    def replies(query, _):
        wrong_id, wrong_question = DNSRecord.parse(query.pack()), DNSRecord.question("other", "TXT")
        wrong_id.header.id, wrong_question.header.id = query.header.id ^ 1, query.header.id
        strays = [answer(each, "a. 60 TXT wrong") for each in (wrong_id, wrong_question)]
        return [b"", b"junk", query.pack(), *strays, answer(query, "a. 60 TXT right")]

    with scripted(replies) as (resolver, _):
        assert resolver.txt("a") == ["right"]


def test_an_answer_is_kept_for_its_ttl(monkeypatch):
    with scripted(lambda query, _: [answer(query, "a. 60 TXT key")]) as (resolver, asked):
        assert resolver.txt("a") == resolver.txt("A.") == ["key"] and len(asked) == 1
        monkeypatch.setattr(time, "time", lambda later=time.time() + 61: later)  # noqa: B008
        assert resolver.txt("a") == ["key"] and len(asked) == 2


def test_silence_is_remembered_briefly_and_one_silent_name_blocks_no_other(monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT", 0.2)
    with scripted(lambda query, name: [answer(query, f"{name} 0 TXT up")] * (name == "up.")) as (
        resolver,
        asked,
    ):

        def fail(*names):
            for name in names:
                with pytest.raises(DnsOutage):
                    resolver.txt(name)

        fail("a", "a")
        assert resolver.txt("up") == ["up"]
        fail("b", "c", "d", "up")
        monkeypatch.setattr(time, "time", lambda later=time.time() + 20: later)  # noqa: B008
        assert resolver.txt("up") == ["up"]
    assert list(dict(groupby(asked[:-1]))) + asked[-1:] == ["a.", "up.", "b.", "c.", "up."]


def test_the_systems_servers_come_from_resolv_conf(tmp_path, monkeypatch):
    conf = tmp_path / "resolv.conf"
    monkeypatch.setattr(module, "RESOLV_CONF", str(conf))
    with pytest.raises(DnsOutage, match="names no DNS server"):
        Resolver().txt("a")
    conf.write_text("#nameserver 127.0.0.9\nsearch lan\nnameserver 127.0.0.53 # stub\nnameserver ::1\n")
    assert [server.address for server in Resolver()._client().nameservers] == ["127.0.0.53", "::1"]
