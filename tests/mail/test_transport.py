"""IMAP and SMTP against real servers, and against the faults that they show in the field."""

import os
import re
import threading
import time

import pytest

from claude_mail.demo.world import World
from claude_mail.errors import LoginRefused, SettingsError, Unreachable
from claude_mail.mail import network
from claude_mail.mail.folder import holds
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.mail.smtp import MailRefused, Smtp
from support import dovecot
from support.proxy import Proxy

LONG = 30  # seconds of IDLE that a test must never sit through


def imap(world):
    return Imap(world.settings().imap)


def smtp(world):
    return Smtp(world.settings().smtp)


def send(world, raw=None):
    with smtp(world) as client:
        return client.send(world.bot, [world.owner], raw or world.mail("Hello"))


both = pytest.mark.parametrize(("prefix", "connect"), [("IMAP", imap), ("SMTP", send)])


@pytest.fixture(params=[None, dovecot.Dovecot], ids=["pymap", "dovecot"])
def server(request):
    if request.param:
        dovecot.require()
    return request.param


@pytest.fixture
def clear(tmp_path):
    """A world with no TLS, whose IMAP server is behind `clear.proxy`."""
    with World(tmp_path, tls="none") as world, Proxy(world.imap.port) as world.proxy:
        world.configure(IMAP_PORT=world.proxy.port)
        yield world


@pytest.fixture
def wake():
    ends = os.pipe()
    yield ends
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("tls", ["tls", "starttls", "none"])
def test_mail_goes_both_ways_unchanged(tmp_path, server, tls):
    with World(tmp_path, server, tls, password='a "b\\ $c#') as world:
        raw = world.mail("Grüße\n.\n.dot")
        uid = world.deliver(raw, arrived=1_700_000_000)
        with imap(world) as client:
            client.open("INBOX")
            [envelope] = client.headers(client.unseen())
            assert (envelope.uid, envelope.arrived, envelope.size) == (uid, 1_700_000_000, len(raw))
            assert client.bodies([uid, uid + 1]) == {uid: raw}
            assert world.unseen() == [uid]
            client.add_flags([uid], [SEEN, "$Kept"])
            assert client.unseen() == []
            assert client.keeps_keywords == bool(server)
        send(world, raw)
        assert [mail.raw for mail in world.sent] == [raw]


@both
def test_a_password_need_not_be_ascii(tmp_path, prefix, connect):
    dovecot.require()
    with World(tmp_path, dovecot.Dovecot, password="pässwörd€") as world:
        assert connect(world)


@both
@pytest.mark.parametrize("tls", ["tls", "starttls"])
@pytest.mark.parametrize("fault", ["issuer", "name"])
def test_certificates_are_verified(tmp_path, prefix, connect, tls, fault):
    with World(tmp_path, tls=tls) as world:
        world.configure(**({"TLS_CA_FILE": None} if fault == "issuer" else {f"{prefix}_HOST": "localhost"}))
        with pytest.raises(SettingsError, match=r"certificate is not trusted.*TLS_CA_FILE"):
            connect(world)


@both
def test_a_missing_ca_file_is_named(world, prefix, connect):
    world.configure(TLS_CA_FILE="nowhere.pem")
    with pytest.raises(SettingsError, match=r"TLS_CA_FILE.*nowhere"):
        connect(world)


@both
def test_no_password_is_sent_where_starttls_is_not_offered(tmp_path, prefix, connect):
    with World(tmp_path, tls="none") as world, Proxy(getattr(world, prefix.lower()).port) as proxy:
        world.configure(**{f"{prefix}_TLS": "starttls", f"{prefix}_PORT": proxy.port})
        with pytest.raises(SettingsError, match=f"no STARTTLS.*{prefix}_PORT"):
            connect(world)
        assert not re.search(b"LOGIN|AUTH", proxy.said())


@both
def test_tls_to_a_starttls_port_names_the_setting(tmp_path, prefix, connect):
    with World(tmp_path, tls="starttls") as world:
        world.configure(**{f"{prefix}_TLS": "tls"})
        with pytest.raises(SettingsError, match=f"{prefix}_TLS=starttls"):
            connect(world)


@both
@pytest.mark.parametrize("tls", ["tls", "none"])
def test_a_mute_server_times_out(world, monkeypatch, prefix, connect, tls):
    monkeypatch.setattr(network, "CONNECT_TIMEOUT", 0.1)
    with Proxy(getattr(world, prefix.lower()).port, mute=True) as proxy:
        world.configure(**{f"{prefix}_PORT": proxy.port, f"{prefix}_TLS": tls})
        with pytest.raises(Unreachable, match="timed out"):
            connect(world)


@both
def test_a_wrong_password_is_named_and_not_shown(world, prefix, connect):
    world.configure(MAIL_PASSWORD="wrong-one")
    with pytest.raises(LoginRefused, match="check MAIL_PASSWORD") as error:
        connect(world)
    assert "wrong-one" not in str(error.value)


@both
def test_xoauth2(dovecot_world, prefix, connect):
    world = dovecot_world
    world.imap.restart("auth_mechanisms = xoauth2")
    world.configure(MAIL_PASSWORD=None, MAIL_OAUTH_COMMAND=f"echo {world.password}")
    connect(world)
    assert world.smtp.logins == (["XOAUTH2"] if prefix == "SMTP" else [])
    world.configure(MAIL_OAUTH_COMMAND="echo expired")
    with pytest.raises(LoginRefused, match="MAIL_OAUTH_COMMAND"):
        connect(world)


def test_disabled_passwords_call_for_oauth(dovecot_world):
    dovecot_world.imap.restart("auth_mechanisms = xoauth2")
    with pytest.raises(LoginRefused, match="OAuth is needed"):
        imap(dovecot_world)


def test_a_server_that_wants_id_gets_it(clear):
    def refuse(chunk):
        named = b" ID " in clear.proxy.said()
        return chunk if named else chunk.replace(b" OK [READ-WRITE]", b" NO Unsafe login")

    clear.proxy.rewrite = refuse
    with imap(clear) as client:
        client.open("INBOX")
        assert client.unseen() == []
    assert b" ID " in clear.proxy.said()


def test_id_is_not_sent_where_it_is_not_offered(clear):
    clear.proxy.rewrite = lambda chunk: re.sub(rb" ID\b", b"", chunk)
    with imap(clear) as client, pytest.raises(SettingsError, match="cannot open folder 'Nowhere'"):
        client.open("Nowhere")
    assert b" ID " not in clear.proxy.said()


def test_a_uid_with_no_content_is_left_out(clear):
    def emptied(chunk):
        done = re.search(rb"\w+ OK .*\r\n$", chunk)
        return b"* 1 FETCH (UID %d BODY[] NIL BODY[HEADER] NIL)\r\n" % uid + done[0] if done else b""

    uid = clear.deliver(clear.mail("Hello"))
    with imap(clear) as client:
        client.open("INBOX")
        clear.proxy.rewrite = emptied
        assert client.bodies([uid]) == {}
        assert list(client.headers([uid])) == []


@pytest.mark.parametrize("command", [b"LOGIN", b"SELECT", b"SEARCH", b"FETCH", b"STORE"])
def test_a_cut_connection_is_worth_another_try(clear, command):
    clear.ask("Hello")
    clear.proxy.cut_on = command
    with pytest.raises(Unreachable), imap(clear) as client:
        client.open("INBOX")
        client.add_flags(list(client.bodies(client.unseen())), [SEEN])
    assert len(clear.unseen()) == 1


def test_special_folders_are_found_or_made(tmp_path, server):
    with World(tmp_path, server) as world, imap(world) as client:
        raw = world.mail("Hello", headers={"Message-ID": "<one@bot.example>"})
        assert not holds(client, "Sent", "<one@bot.example>")
        assert client.append("Sent", raw) == "Sent"
        assert holds(client, "Sent", "<one@bot.example>")


@pytest.mark.parametrize("early", [True, False], ids=["before", "during"])
def test_idle_ends_when_mail_arrives(dovecot_world, wake, early):
    world = dovecot_world
    with imap(world) as client:
        client.open("INBOX")
        assert client.can_idle() and client.unseen() == []
        delivery = threading.Timer(0 if early else 0.1, world.ask, ["Hello"])
        delivery.start()
        if early:
            delivery.join()
        started = time.monotonic()
        client.idle(wake[0], LONG)
        assert client.has_news() and len(client.unseen()) == 1
        assert time.monotonic() - started < LONG
        delivery.join()


def test_idle_ends_when_woken(world, wake):
    with imap(world) as client:
        client.open("INBOX")
        assert client.unseen() == []
        os.write(wake[1], b".")
        started = time.monotonic()
        client.idle(wake[0], LONG)
        assert time.monotonic() - started < LONG


def test_idle_waits_while_there_is_no_news(tmp_path, server, wake):
    with World(tmp_path, server) as world:
        world.ask("Hello")
        with imap(world) as client:
            client.open("INBOX")
            assert len(client.unseen()) == 1
            started = time.monotonic()
            client.idle(wake[0], 0.2)
            assert time.monotonic() - started >= 0.2


def test_a_restart_during_idle_is_an_error_and_no_busy_loop(tmp_path, server, wake):
    with World(tmp_path, server) as world, imap(world) as client:
        client.open("INBOX")
        assert client.unseen() == []
        stopping = threading.Timer(0.1, world.imap.stop)
        stopping.start()
        with pytest.raises(Unreachable):
            client.idle(wake[0], LONG)
        stopping.join()


@pytest.mark.parametrize(("reply", "kind"), [("550 no such user", MailRefused), ("451 later", Unreachable)])
def test_a_refusal_reaches_nobody_and_spoils_no_other_mail(world, reply, kind):
    world.smtp.refuse, world.smtp.refuse_only = reply, "bo@home.example"
    with smtp(world) as client:
        with pytest.raises(kind, match=reply):
            client.send(world.bot, [world.owner, "bo@home.example"], world.mail("One"))
        assert world.sent == []
        client.send(world.bot, [world.owner], world.mail("Two"))
    assert len(world.sent) == 1


def test_the_size_limit_is_the_servers(world):
    world.smtp.size_limit = 2000
    with smtp(world) as client:
        assert client.size_limit() == 2000
        with pytest.raises(MailRefused, match="552"):
            client.send(world.bot, [world.owner], world.mail("line\n" * 1000))


def test_one_connection_is_kept_and_renewed(world):
    with smtp(world) as client:
        for _ in range(2):
            client.send(world.bot, [world.owner], world.mail("Hello"))
        assert len(world.smtp.logins) == 1
        world.smtp.stop()
        world.smtp.start()
        client.send(world.bot, [world.owner], world.mail("Hello"))
    assert (len(world.sent), len(world.smtp.logins)) == (3, 2)


@pytest.fixture
def fallback(world, tmp_path):
    with World(tmp_path / "fallback", tls="none") as other:
        world.configure(FALLBACK_SMTP_HOST="127.0.0.1", FALLBACK_SMTP_PORT=other.smtp.port)
        world.configure(FALLBACK_SMTP_TLS="none", FALLBACK_SMTP_PASSWORD=other.password)
        yield other


@pytest.mark.parametrize("fault", ["down", "login", "busy"])
def test_the_fallback_takes_over(world, fallback, fault):
    assert send(world).prefix == "SMTP"
    if fault == "down":
        world.smtp.stop()
    elif fault == "login":
        world.configure(SMTP_PASSWORD="wrong")
    else:
        world.smtp.refuse = "421 busy"
    assert send(world).prefix == "FALLBACK_SMTP"
    assert (len(world.sent), len(fallback.sent)) == (1, 1)


def test_a_mail_that_may_have_been_kept_is_not_sent_again_by_the_fallback(world, fallback):
    world.smtp.hang_up_after_data = True
    with pytest.raises(Unreachable):
        send(world)
    assert (len(world.sent), fallback.sent) == (1, [])
