import pytest

from claude_mail.mail.headers import Head, decode_words


@pytest.mark.parametrize(
    "value",
    [
        "me@x.org",
        "<Me@X.org>",
        "\r\n J. Doe\r\n <me@x.org>",
        '"Doe, \\"J\\" <other@y.org>" <me@x.org>',
        "Doe, J <me@x.org>",
        "Zoë (work) <me@x.org>",
        "ME@x.org <me@x.org>",
        "me@x.org (Cron Daemon)",
        "=?utf-8?q?Zo=C3=AB?= <me@x.org>",
    ],
)
def test_one_plain_sender(value):
    assert Head(f"To: a@b\r\nfROM: {value}\r\n\r\nFrom: body@x.org".encode()).sender == "me@x.org"


@pytest.mark.parametrize(
    "value",
    [
        "",
        "<",
        "a@[",
        "other@y.org <me@x.org>",
        "me@x.org, other@y.org",
        "<other@y.org> <me@x.org>",
        "<me@x.org> other@y.org",
        "me@x.org (<other@y.org>)",
        '"open <me@x.org>',
        "(open <me@x.org>",
        "Group: me@x.org;",
        "me(c)@x.org",
        "me@=?utf-8?q?x.org?=",
        "=?utf-8?q?me?=@x.org",
        "<@relay.org:me@x.org>",
        "\u212aim@x.org",
        "me@x.org\u00a0",
        "me@x.org\r\nFrom: me@x.org",
    ],
)
def test_no_sender(value):
    assert Head(f"From: {value}\r\n\r\n".encode()).sender == ""


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("=?utf-8?q?caf=C3?= =?UTF-8?b?qQ==?= noir", "café noir"),
        ("=?iso-8859-1?q?=E9?= =?utf-8*fr?q?=C3=A9?=", "éé"),
        ("a =?utf-8?b?w6k?= b", "a é b"),
        ("=?iso-2022-jp?b?GyRCRnwbKEI=?= =?iso-2022-jp?b?GyRCS1wbKEI=?=", "日本"),
        ("=?utf-8?B?Q?=", "=?utf-8?B?Q?="),
        ("=?not-real?q?plain?=", "plain"),
    ],
)
def test_encoded_words(value, text):
    assert decode_words(value) == text


def test_fields():
    head = Head(
        b"Subject: =?utf-8?q?Cafe=CC=81=0D=0AX-Extra:_1?=\nMessage-ID:\n <c@x>\nReferences: <a@x>\n\t<b@x>\n"
        b'In-Reply-To: <b@x>\nTo: "a@b, c" <D@x.org>, Team: e@x.org (f@x.org);\nCc: g@x.org\n'
        b'Content-Type: Multipart/Mixed; note="; boundary=no"; Boundary="a b"\n'
        b"Date: 1 Jan 1970 01:00 -0000\n\n"
    )
    assert (head.subject, head.message_id, head.date) == ("Café X-Extra: 1", "<c@x>", 3600)
    assert (head.references, head.recipients) == (["<a@x>", "<b@x>"], ["d@x.org", "e@x.org", "g@x.org"])
    assert (head.content_type, head.parameter("content-type", "boundary")) == ("multipart/mixed", "a b")
    assert Head(b"\r\nFrom: me@x.org\r\n\r\n").fields == []
