"""IMAP and SMTP against real servers, and against the faults that they show in the field."""

import base64
import os
import re
import socket
import ssl
import threading
import time
from types import SimpleNamespace

import pytest
import trustme

from claude_mail.demo.world import World
from claude_mail.errors import LoginRefused, SettingsError, Unreachable
from claude_mail.mail import bounce_reports, network
from claude_mail.mail.folder import holds
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.mail.smtp import ContentRefused, MailRefused, Smtp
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
            [header] = client.headers(client.unseen())
            assert (header.uid, header.arrived, header.size) == (uid, 1_700_000_000, len(raw))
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
        with pytest.raises(ContentRefused, match="552"):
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


def test_passing_faults_blame_neither_the_password_nor_the_folder(clear):
    clear.deliver(clear.mail("Hello"), "Orders")
    at_login = [
        "NO [LIMIT] LOGIN Rate limit hit.",
        "NO [SERVERBUG] LOGIN Server error",
        "NO [OVERQUOTA] Wait",
        "NO [ALERT] Service is busy, please retry",
    ]
    at_select = ["NO [UNAVAILABLE] Later", "BAD User is authenticated but not connected."]
    for fault in at_login + at_select:
        good = rb"OK .*Authentication succ.*" if fault in at_login else rb"OK \[READ-WRITE.*"
        clear.proxy.rewrite = lambda chunk, good=good, fault=fault: re.sub(good, f"{fault}\r".encode(), chunk)
        with pytest.raises(Unreachable, match=re.escape(fault[4:])), imap(clear) as client:
            client.open_and("Orders", client.unseen)
    clear.proxy.rewrite = lambda chunk: re.sub(rb"\w+ OK .*Authentication succ.*", b"* BYE Restart\r", chunk)
    with pytest.raises(Unreachable, match="Restart"):
        imap(clear)


def test_opening_and_searching_take_one_round_trip(tmp_path, server):
    with World(tmp_path, server, "none") as world, Proxy(world.imap.port, delay=0.1) as proxy:
        world.configure(IMAP_PORT=proxy.port)
        uids = [world.deliver(world.mail(words)) for words in ("Unseen", "Old", "New")]
        with world.client() as person:
            person.add_flags(uids[1:], [SEEN])
        with imap(world) as client:
            client.can_idle()
            before = proxy.round_trips
            assert client.open_and("INBOX", lambda: client.unseen(uids[1])) == [uids[0], uids[2]]
            assert proxy.round_trips == before + 1 and client.exists == 3
            assert client.unseen(uids[2]) == [uids[0]]


def test_a_mail_that_follows_at_once_takes_one_round_trip(tmp_path):
    people = ["a@home.example", "b@home.example", "nobody@home.example", "c@home.example"]
    with World(tmp_path, tls="none") as world, Proxy(world.smtp.port) as proxy:
        world.configure(SMTP_PORT=proxy.port)
        world.smtp.refuse, world.smtp.refuse_only = "550 no such user", people[2]
        with smtp(world) as client:
            client.send(world.bot, people[:1], b"Subject: 1\r\n\r\n", then=people[1:2])
            client.send(world.bot, people[1:2], b"Subject: 2\r\n\r\n", then=people[2:3])
            with pytest.raises(MailRefused):
                client.send(world.bot, people[2:3], b"Subject: 3\r\n\r\n")
            client.send(world.bot, people[3:], b"Subject: 4\r\n\r\n", then=people[:1])
            client.send(world.bot, people[1:2], b"Subject: 5\r\n\r\n")  # not the one that was offered
    assert [(mail["Subject"], mail.recipients[0][0]) for mail in world.sent] == [
        *zip("1245", "abcb", strict=True)
    ]
    assert proxy.said().startswith(b"ehlo [127.0.0.1]\r\n")
    assert any(re.search(rb"(?s)\r\n\.\r\nMAIL.*DATA\r\n$", chunk) for _, chunk in proxy.traffic)


def test_the_last_250_may_take_longer_than_any_other_answer(world, monkeypatch):
    monkeypatch.setattr(network, "TIMEOUT", 0.5)
    world.smtp.pause = 0.8
    assert send(world).prefix == "SMTP"


def test_only_some_refusals_are_for_the_content(world):
    cases = dict.fromkeys(("552 5.7.0 blocked", "554 5.7.1 spam", "452 4.3.4 Message too big"), True)
    cases |= dict.fromkeys(("550 5.4.5 Over quota", "554 5.7.1 Sending rate limit exceeded"), False)
    for reply, for_content in cases.items():
        world.smtp.refuse_content = lambda _, reply=reply: reply
        with pytest.raises(MailRefused) as refusal:
            send(world)
        assert isinstance(refusal.value, ContentRefused) == for_content


def test_a_server_that_hangs_up_on_a_large_mail_is_heard():
    def serve():
        with listener.accept()[0] as line, line.makefile("rb") as heard:
            for reply in (b"220 hi", b"250 ok", b"250 ok", b"250 ok", b"354 go on"):
                line.sendall(reply + b"\r\n")
                heard.readline()
            line.sendall(b"552 that is enough\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        server = SimpleNamespace(host="127.0.0.1", port=listener.getsockname()[1], tls="none", credential=str)
        with pytest.raises(ContentRefused, match="enough"):
            Smtp([server]).send("a@x", ["b@y"], b"line\r\n" * 3_000_000)


def test_an_added_ca_is_trusted_beside_the_public_ones(tmp_path, monkeypatch):
    """As at Homebrew: a bundle, and a folder into which the owner has hashed one CA."""
    bundle, own, folder = tmp_path / "cert.pem", tmp_path / "own.pem", tmp_path / "certs"
    folder.mkdir()
    for file in (bundle, own, folder / "0badcafe.0"):
        trustme.CA().cert_pem.write_to_path(file)
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    built_in = ssl.get_default_verify_paths()._replace(openssl_cafile_env="NOT_SET")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: built_in)
    contexts = map(network.tls_context.__wrapped__, ("", str(own)))
    assert [len(context.get_ca_certs()) for context in contexts] == [1, 2]


OURS = "\n\nReceived: x\nReferences: <older@bot>\nMessage-ID: <ours@bot>\n\nAction: failed\n550 our words\n"
REPORT = 'From: a@x\nContent-Type: multipart/report; report-type=%s; boundary="b"\n\n--b\n'
STATUS = "\nReceived: quoted, as Microsoft does\n--b\nContent-Type: message/delivery-status\n\n%s\n--b"
BOUNCES = {
    REPORT % "delivery-status" + STATUS % "Action: failed": "it could not be delivered",
    REPORT % "delivery-status" + "\nAction: failed\nDiagnostic-Code: smtp; 552 too\n large": "552 too large",
    REPORT % "delivery-status" + "\nAction: delayed\nDiagnostic-Code: smtp; 451 later": None,
    REPORT % "disposition-notification" + "Original-Message-ID: <ours@bot>": None,
    "From: a@x\nX-Failed-Recipients: b@y\n\n  end of data: 550 no zip": "550 no zip",
    "From: MAILER-DAEMON@x\nSubject: Failure Notice\n\n<b@y>:\n554: refused": "554: refused",
    "From: Mail Delivery System <a@x>\nSubject: Message not delivered\n\n550 no": "550 no",
    "From: Mailer-Daemon@x\nSubject: Warning: undelivered for 4 hours\n\nStill trying": None,
    "From: b@y\nReturn-Path: <>\nSubject: Away: Re: failed build\nIn-Reply-To: <ours@bot>\n\nAway": None,
}


@pytest.mark.parametrize("report", BOUNCES, ids=range(len(BOUNCES)))
def test_only_a_failure_is_a_bounce(report):
    why = BOUNCES[report]
    assert bounce_reports.read((report + OURS).replace("\n", "\r\n").encode()) == (
        why and (("<ours@bot>",), why)
    )


def test_a_bounce_is_read_through_an_encoding_and_a_quote():
    ours = b"Message-ID: <theirs@x>\nX-Google-Original-Message-ID: <ours@bot>\n"
    encoded = "\nContent-Type: text/rfc822-headers\nContent-Transfer-Encoding: base64\n\n"
    report = (REPORT % "delivery-status" + STATUS % "Action: failed" + encoded).encode()
    quoted = b"From: postmaster@x\nSubject: Returned mail\n\n> Message-ID: <ours@bot>\n"
    for raw in (report + base64.encodebytes(ours) + b"--b--\n", quoted):
        assert "<ours@bot>" in bounce_reports.read(raw).message_ids
