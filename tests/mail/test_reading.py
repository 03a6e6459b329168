import base64
import random
from email.message import EmailMessage

import pytest

from claude_mail.mail import charsets, mime
from claude_mail.mail.content import MAX_MAIL_BYTES, Attachment, Unreadable, read
from claude_mail.mail.text import ATTACHED_MESSAGE


def part(body, kind="text/plain; charset=utf-8", *headers):
    head = "".join(f"{line}\r\n" for line in (f"Content-Type: {kind}", *headers))
    return f"{head}\r\n".encode() + (body if isinstance(body, bytes) else body.encode())


def multi(kind, *parts):
    boundary = f"={len(b''.join(parts))}="
    body = b"".join(b"--%s\r\n%s\r\n" % (boundary.encode(), each) for each in parts)
    return part(body + f"--{boundary}--\r\n".encode(), f'multipart/{kind};\r\n boundary="{boundary}"')


def encoded(data, kind, *headers):
    return part(base64.encodebytes(data), kind, "Content-Transfer-Encoding: BASE64", *headers)


PNG = encoded(b"\x89PNG\0", "image/png", "Content-Disposition: inline; filename=shot.png")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "“café” €5"),
        ("us-ascii", "utf-8", "café"),
        ("utf8", "utf-8-sig", "café"),
        ("gb2312", "gb18030", "朱镕基 😀"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("Shift_JIS", "cp932", "①髙"),
        ("iso-2022-jp", "iso2022_jp_ext", "日本語ｱ"),
        ("big5", "cp950", "碁€"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("windows-874", "cp874", "สวัสดี"),
        ("unicode-1-1-utf-7", "utf-7", "café"),
        ("utf-16", "utf-16", "café"),
        *((label, "utf-8", "café") for label in ("not-real", "base64", "idna", "é", "\0")),
    ],
)
def test_charset_labels(label, codec, text):
    assert charsets.decode(text.encode(codec), label) == text
    assert read(encoded(text.encode(codec), f'text/plain; charset="{label}"')).text == text


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"Subject: =?utf-8?B?Q?=\r\n\r\nhello\r\n", "hello"),
        (b"Subject: only a subject", ""),
        (b"From ana Mon Jan 4\nSubject: x\n\n  hello\n", "  hello"),
        (part("hello", "a*"), "hello"),
        (part("hello", "multipart/mixed; boundary=absent"), "hello"),
        (
            part("--b\n\nhello\n--bb\n--b \nno header", "multipart/mixed; boundary=b"),
            "hello\n--bb\n\nno header",
        ),
        (part("caf=C3=\r\n=A9", "text/plain", "Content-Transfer-Encoding: Quoted-Printable"), "café"),
        (part("aGk", "text/plain", "Content-Transfer-Encoding: base64"), "hi"),
        (part(b"<meta charset=koi8-r>\xc4\xc1", "text/html"), "да"),
        (
            part("a \r\nb\r\n> c \r\n> d \r\ne\r\n-- \r\nAna", "text/plain; format=flowed"),
            "a b\n> c d \ne\n-- \nAna",
        ),
        (
            part("日本 \r\n語\r\n >>> x\r\n From", 'text/plain; Format="Flowed"; DelSp=Yes'),
            "日本語\n >>> x\nFrom",
        ),
        (multi("alternative", part("*plain*"), part("<b>plain", "text/html")), "*plain*"),
        (multi("alternative", part(" \r\n"), part("<p>rich", "text/html")), "rich"),
        (multi("signed", part("hello"), part("sig", "application/pgp-signature")), "hello"),
    ],
)
def test_bodies(raw, text):
    reading = read(raw)
    assert (reading.text, reading.attachments, reading.reaction) == (text, [], False)


def test_text_on_both_sides_of_a_picture():
    reading = read(multi("mixed", part("Before"), PNG, part("After")))
    assert reading.text == "Before\n\nAfter"
    assert reading.attachments == [Attachment("shot.png", "image/png", b"\x89PNG\0")]
    assert [line.split()[0] for line in reading.tree.splitlines()][1:] == [
        "text/plain",
        "image/png",
        "text/plain",
    ]


def test_files_in_the_version_that_is_not_read_are_found():
    pdf = encoded(
        b"%PDF", "application/pdf", "Content-Disposition: inline; filename*=UTF-8''r%C3%A9sum%C3%A9.pdf"
    )
    related = multi("related", part("<p>See", "text/html"), pdf, encoded(b"\0", "application/octet-stream"))
    reading = read(multi("alternative", part("See"), related))
    assert [file.name for file in reading.attachments] == ["résumé.pdf", "attachment.bin"]
    assert reading.html == "<p>See"


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ("filename*0*=iso-8859-1'fr'caf%E9;\r\n filename*1=\" 100%25.txt\"", "café 100%25.txt"),
        ("filename=x.txt; filename*1*=%A9.txt; filename*0*=utf-8''%C3", "é.txt"),
        ('filename="=?UTF-8?B?w6k=?= =?UTF-8?Q?t=C3=A9.txt?="', "été.txt"),
        ('FILENAME = "a; \\"b\\".txt"', 'a; "b".txt'),
        ("filename=my notes.txt; size=5", "my notes.txt"),
    ],
)
def test_file_names(parameters, name):
    reading = read(part("notes", "text/plain", f"Content-Disposition: attachment; {parameters}"))
    assert (reading.text, reading.attachments) == ("", [Attachment(name, "text/plain", b"notes")])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda raw: part(raw, "message/rfc822"),
        lambda raw: encoded(raw, "application/octet-stream; name=old.eml"),
    ],
)
def test_an_attached_message_is_decoded(wrap):
    inner = b"From: bo@example.net\r\nSubject: =?utf-8?q?caf=C3=A9?=\r\n"
    inner += multi("mixed", encoded(b"Please pay", "text/plain"), PNG)
    reading = read(multi("mixed", part("Summarise this"), wrap(inner)))
    assert (
        reading.text
        == f"Summarise this\n\n{ATTACHED_MESSAGE}\nFrom: bo@example.net\nSubject: café\n\nPlease pay"
    )
    assert [file.content_type for file in reading.attachments] == ["message/rfc822", "image/png"]
    assert reading.attachments[0].data == inner


GMAIL_REACTION = multi("alternative", part("👍"), part("{}", "text/vnd.google.email-reaction+json"))
ENCRYPTED = multi(
    "encrypted", part("Version: 1", "application/pgp-encrypted"), part("x", "application/octet-stream")
)


@pytest.mark.parametrize(
    ("raw", "reaction"),
    [
        (GMAIL_REACTION, True),
        (part("👍", "text/plain", "Content-Disposition: reaction"), True),
        (
            multi("report", part("Read"), part("Disposition: displayed", "message/disposition-notification")),
            True,
        ),
        (part("[laugh]\tAna Ruiz reacted to your message:\n\nFrom: Claude"), True),
        (part(f"[like]  Ana hat auf Ihre Nachricht reagiert:\n{'_' * 32}\nVon: Claude"), True),
        (part("<table><td><img alt=heart><td><b>Ana</b> reacted to your message:", "text/html"), True),
        (part("[like] is the tag to add to these:\na, b"), False),
        (part("Why does it say Ana reacted to your message?"), False),
        (multi("mixed", part("What is this?"), part(GMAIL_REACTION, "message/rfc822")), False),
    ],
)
def test_reactions(raw, reaction):
    assert read(raw).reaction is reaction


def nested(depth):
    return multi("mixed", nested(depth - 1)) if depth else part("deep")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ENCRYPTED, "encrypted"),
        (lambda: part("-----BEGIN PGP MESSAGE-----\n\nabc"), "encrypted"),
        (lambda: encoded(b"0", "application/pkcs7-mime; smime-type=enveloped-data"), "S/MIME"),
        (lambda: multi("mixed", part(""), encoded(b"x", "application/ms-tnef")), "winmail.dat"),
        (lambda: part("aGVsb", "text/plain", "Content-Transfer-Encoding: base64"), "damaged"),
        (lambda: nested(mime.MAX_DEPTH + 1), "nested over 50"),
        (lambda: b"Content-Type: message/rfc822\n\n" * 5000, "nested over 50"),
        (lambda: multi("mixed", *[PNG] * mime.MAX_PARTS), "10,000 parts"),
        (lambda: bytes(MAX_MAIL_BYTES + 1), "50 MB"),
    ],
)
def test_what_cannot_be_read_has_a_named_cause(make, cause):
    with pytest.raises(Unreadable, match=cause):
        read(make())


def test_readable_text_beside_what_is_not():
    assert read(nested(mime.MAX_DEPTH)).text == "deep"
    assert (
        "cannot be read: it is encrypted"
        in read(multi("mixed", part("Hi"), part(ENCRYPTED, "message/rfc822"))).text
    )


def test_whatever_the_standard_library_writes_reads_back():
    pick = random.Random(1)
    for _ in range(200):
        text = (
            "x" + "".join(pick.choices(["é", "語", " ", "\n", "--", "=", "From ", ">", "a" * 90], k=30)) + "x"
        )
        mail = EmailMessage()
        mail.set_content(text, cte=pick.choice(["base64", "quoted-printable", "8bit"]))
        files = [
            Attachment(
                "".join(pick.choices("aé語%';", k=pick.randint(1, 70))), "image/png", pick.randbytes(size)
            )
            for size in pick.sample(range(200), pick.randint(0, 3))
        ]
        for file in files:
            mail.add_attachment(file.data, "image", "png", filename=file.name)
        reading = read(mail.as_bytes(policy=mail.policy.clone(linesep=pick.choice(["\n", "\r\n"]))))
        assert (reading.text, reading.attachments) == (text, files)


def test_damaged_mail_is_read_or_refused_by_name():
    pick = random.Random(2)
    page = part(
        "<style>.a{color:rgb(1,2,3)}</style><ol start=3><li class=a><a href=http://x>y</a>", "text/html"
    )
    whole = multi("mixed", page, PNG, part(GMAIL_REACTION, "message/rfc822; name*0*=utf-8''%41"))
    readable = 0
    for _ in range(3000):
        raw = bytearray(whole)
        for _ in range(pick.randint(1, 6)):
            at = pick.randrange(len(raw))
            raw[at : at + pick.randint(0, 9)] = pick.choice(
                [pick.randbytes(2), b"", b"\n", b'"', b"*", "²".encode()]
            )
        try:
            readable += bool(read(bytes(raw)).text.encode())
        except Unreadable as error:
            assert "damaged" in str(error)
    assert readable > 2000


def test_half_a_surrogate_pair_in_utf_7_is_replaced():
    assert read(b"Content-Type: text/plain; charset=utf-7\n\nhi +2AA- +2D3eAA-").text == "hi ? 😀"
