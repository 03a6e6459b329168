"""The agent gets what the sender saw, wherever the client put it."""

import base64
import io
import random
import struct
import sys

import pytest

from claude_mail.mail import attachments, winmail
from claude_mail.mail.content import Attachment, Unreadable, read

RED_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ACJpbG9jAAAAAERAAAEAAQAAAAABegABAAAAAAAAABkAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRt"
    "AAAAAAABAAAA1mlwcnAAAAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMA"
    "AAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xy"
    "bmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACFt"
    "ZGF0AAAAFSgBrwQY/Hk46//6WU/fUBdsDEdDgA=="
)


def mail(kind, *parts):
    body = "".join(f"--b\nContent-Type: {label}\n\n{text}\n" for label, text in parts)
    return f"Content-Type: multipart/{kind}; boundary=b\n\n{body}--b--\n".encode()


def halves(plain, html):
    return read(mail("alternative", ("text/plain", plain), ("text/html", html)))


def tnef(*attributes):
    packed = (
        struct.pack("<BII", level, name, len(data)) + data + b"\0\0" for level, name, data in attributes
    )
    return b"\x78\x9f\x3e\x22\1\0" + b"".join(packed)


def with_winmail(text, data):
    label = "application/ms-tnef; name=winmail.dat\nContent-Transfer-Encoding: base64"
    return read(mail("mixed", ("text/plain", text), (label, base64.b64encode(data).decode())))


SALES = [(2, 0x69002, bytes(14)), (2, 0x18010, b"sales.csv\0"), (2, 0x6800F, b"q,amount\n")]


@pytest.mark.parametrize(
    ("plain", "html", "seen"),
    [
        ("Use a reader that shows HTML.", "<p>Build 41 failed</p>", "Build 41 failed"),
        ("go", "<p>go</p><p>not 2</p>", "go\n\nnot 2"),
        ("Drop a b", "Drop <strike>a</strike> b", "Drop ~~a~~ b"),
        ("Drop a b", 'Drop <span style="text-decoration:line-through">a</span> b', "Drop ~~a~~ b"),
        ("*Fix*  it", "<style>p{a:b}</style><b>F</b>ix&nbsp;it<p hidden>and more</p>", "*Fix*  it"),
        ("* see it", '<ol><li><a href="https://a.example/x">see</a> it<img alt="logo"></ol>', "* see it"),
        ("Fix it", "more" + "<b>" * 300_000, "Fix it"),
    ],
    ids=range(7),
)
def test_the_html_half_is_used_where_it_says_more(plain, html, seen):
    assert halves(plain, html).text == seen


def test_a_picture_in_a_data_address_is_a_file():
    address = "data:image/png;base64," + base64.b64encode(b"\x89PNG!").decode()
    html = f'Why?<br><img width=1 src="{address}"><img src="data:image/png;base64,A">'
    for found in (read(mail("mixed", ("text/html", html))), halves(f"Why?\n[{address}]", html)):
        assert found.text.startswith("Why?\n[image: picture-1.png]")
        assert found.attachments == [Attachment("picture-1.png", "image/png", b"\x89PNG!")]


@pytest.mark.parametrize("line", ["From - Sat Jan  2 08:00:00 2027", ">From bo@example.net Sat Jan  2 2027"])
def test_an_attached_mail_may_start_with_an_mbox_line(line):
    inner = mail("mixed", ("text/plain", "List attached."), ("text/csv; name=prices.csv", "bolt,3"))
    inner = inner.decode().replace("--b", "--i").replace("boundary=b", "boundary=i")
    found = read(mail("mixed", ("text/plain", "Total it."), ("message/rfc822", f"{line}\n{inner}")))
    assert found.text.endswith("List attached.") and "Content-Type" not in found.text
    assert found.attachments[-1] == Attachment("prices.csv", "text/csv", b"bolt,3")


def test_winmail_gives_up_its_files_and_text():
    found = with_winmail("Total it.", tnef(*SALES))
    assert (found.text, [(file.name, file.data) for file in found.attachments]) == (
        "Total it.",
        [("sales.csv", b"q,amount\n")],
    )
    assert with_winmail("", tnef((1, 0x2800C, b"From inside\r\n\0"), *SALES)).text == "From inside"
    with pytest.raises(Unreadable, match="Rich Text"):
        with_winmail("", tnef(*SALES))


@pytest.mark.parametrize("data", [b"junk", tnef(*SALES * winmail.MAX_ATTRIBUTES)], ids=["damaged", "crowded"])
def test_a_winmail_that_stays_packed_is_kept_and_named(data):
    files, [note] = attachments.viewable(with_winmail("Total it.", data).attachments)
    assert [file.data for file in files] == [data] and "winmail.dat" in note


def test_no_damage_to_a_winmail_loses_the_text_beside_it():
    pick = random.Random(15)
    for _ in range(300):
        data = bytearray(tnef(*SALES, (2, 0x69005, pick.randbytes(24)), (1, 0x69003, pick.randbytes(24))))
        data[pick.randrange(len(data))] = pick.randrange(256)
        assert with_winmail("Total it.", bytes(data)).text == "Total it."


def test_a_heic_photo_gets_a_jpeg_beside_it():
    pytest.importorskip("pi_heif")
    from PIL import Image

    photo = Attachment("IMG_1.HEIC", "application/octet-stream", RED_HEIC)
    (same, jpeg), notes = attachments.viewable([photo])
    picture = Image.open(io.BytesIO(jpeg.data))
    assert (same, jpeg.name, notes, picture.format) == (photo, "IMG_1.jpg", [], "JPEG")
    assert picture.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=12)
    files, [note] = attachments.viewable([photo._replace(data=RED_HEIC[:200])])
    assert len(files) == 1 and "damaged" in note


def test_without_the_extra_the_sender_is_told(monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    files, [note] = attachments.viewable([Attachment("a.heic", "image/heic", RED_HEIC)] * 2)
    assert len(files) == 2 and "claude-mail[heic]" in note


def test_the_samples_from_the_field(shared):
    found = {path.stem: read(path.read_bytes()) for path in (shared / "samples" / "field").glob("*.eml")}
    assert "libfoo" in found["html_half"].text
    for case, name in (
        ("data_picture", "picture-1.png"),
        ("eml_from_line", "prices.csv"),
        ("winmail", "sales.csv"),
    ):
        assert found[case].attachments[-1].name == name
