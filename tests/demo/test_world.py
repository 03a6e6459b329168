"""The loopback world and the test helpers behave like the things that they stand for."""

import json
import smtplib
import ssl
import subprocess

import dkim
import dns.resolver
import pytest

from claude_mail.demo.world import World
from support import dovecot
from support import stand_in as agent
from support.proxy import Proxy


@pytest.mark.parametrize("tls", ["tls", "starttls", "none"])
@pytest.mark.parametrize("server", [None, dovecot.Dovecot])
def test_mail_survives_a_restart_byte_for_byte(tmp_path, server, tls):
    if server:
        dovecot.require()
    with World(tmp_path, server, tls) as world:
        raw = world.mail("Grüße")
        uid = world.deliver(raw, arrived=1_700_000_000)
        client = world.client()
        world.imap.stop()
        with pytest.raises((OSError, client.AbortError)):
            client.noop()
        with pytest.raises(ConnectionRefusedError):
            world.client()
        world.imap.start()
        with world.client() as client:
            found = client.fetch(uid, ["BODY.PEEK[]", "INTERNALDATE"])[uid]
        assert (found[b"BODY[]"], found[b"INTERNALDATE"].timestamp()) == (raw, 1_700_000_000)
        assert world.unseen() == [uid]


@pytest.mark.parametrize("options", [{}, {"algorithm": "ed25519-sha256"}, {"bits": 3072}])
def test_a_signature_verifies_with_the_key_in_dns(world, options):
    resolver = dns.resolver.Resolver(configure=False)
    resolver.nameservers, resolver.port = ["127.0.0.1"], world.dns.port

    def txt(name, timeout):
        return b"".join(resolver.resolve(name.decode(), "TXT")[0].strings)

    raw = world.sign(world.mail("Hello", sign=False), **options)
    world.dns.stop()
    world.dns.start()
    assert dkim.verify(raw, dnsfunc=txt)
    assert not dkim.verify(raw.replace(b"Hello", b"Jello"), dnsfunc=txt)


def test_smtp_keeps_what_it_takes(world):
    world.smtp.stop()
    world.smtp.start()
    context = ssl.create_default_context(cafile=world.ca_file)
    with smtplib.SMTP_SSL("127.0.0.1", world.smtp.port, "localhost", context=context) as client:
        raw = world.mail("Hello")
        with pytest.raises(smtplib.SMTPRecipientsRefused):
            client.sendmail(world.bot, [world.owner], raw)
        client.login(world.bot, world.password)
        client.sendmail(world.bot, [world.owner], raw)
    assert [(m.raw, m.recipients, m.get_content()) for m in world.sent] == [(raw, [world.owner], "Hello\r\n")]


def test_dovecot_loads_in_bulk_and_has_special_folders(dovecot_world):
    dovecot_world.imap.load(dovecot.ordinary_mails(300))
    with dovecot_world.client() as client:
        assert client.search(["SUBJECT", "Report 300"]) == [300]
        assert client.find_special_folder(b"\\Junk") == "Junk"
    assert dovecot_world.unseen() == []


def test_the_proxy_cuts_once(tmp_path):
    with World(tmp_path, tls="none") as world, Proxy(world.imap.port, cut_on=b"SEARCH") as proxy:
        world.imap.port = proxy.port
        with pytest.raises(Exception, match="EOF"):
            world.unseen()
        assert world.unseen() == []
        assert (proxy.cuts, proxy.connections, proxy.said().count(b"SEARCH")) == (1, 2, 1)


def test_the_stand_in_plays_a_script_and_knows_its_sessions(world):
    def run(session):
        lines = [{"message": {"content": "Hello"}}, {"response": {"response": {"behavior": "allow"}}}]
        formats = ["--input-format", "stream-json", "--output-format=stream-json"]
        command = [world.settings().claude_bin, "-p", *formats, session]
        text = "".join(json.dumps(line) + "\n" for line in lines)
        return subprocess.run(command, input=text, cwd=world.workspace, capture_output=True, text=True)

    agent.script(world, agent.call("Bash", command="echo hi"), agent.call("Write", file_path="a", content=""))
    assert "No conversation found" in run("--resume=one").stderr
    assert "You said: Hello" in run("--session-id=one").stdout
    assert "already in use" in run("--session-id=one").stderr
    agent.script(world, agent.usage_limit(5))
    assert '"resetsAt": 5' in run("--resume=one").stdout
    assert [(call.allowed, call.output) for call in agent.runs(world)[1].calls] == [(True, "hi"), (False, "")]
