import base64
import random
import subprocess
import sys

import pytest

from claude_mail.errors import Problem
from claude_mail.mail.attachments import safe_name, save
from claude_mail.mail.content import Attachment
from claude_mail.text import Redactor

REDACT = Redactor(["blue fox"])


def file(name, data=b"x", kind="text/plain"):
    return Attachment(name, kind, data)


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("re\u0301sume\u0301 2.pdf", "résumé 2.pdf"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\ana\\a.txt", "a.txt"),
        (".env", "env"),
        ("..", "attachment"),
        ("", "attachment"),
        ("-rf", "rf"),
        ("$(id)\n\u202e.sh", "__id___.sh"),
        ("語" * 200 + ".txt", "語" * 50 + ".txt"),
        ("CLAUDE.md", "attached-CLAUDE.md"),
    ],
)
def test_names(name, safe):
    assert safe_name(name) == safe


def test_any_names_make_private_files_of_their_own(tmp_path):
    pick = random.Random(7)
    bits = ["..", ".", "/", "\\", "\0", "a", "A", "-2", " ", "𝒜" * 40, "\udc80", "\n", "~"]
    files = [file("".join(pick.choices(bits, k=pick.randint(0, 6))), b"%d" % n) for n in range(500)]
    paths = save(files, tmp_path / "in", REDACT)
    assert [path.read_bytes() for path in paths] == [each.data for each in files]
    assert sorted(tmp_path.rglob("*")) == sorted([tmp_path / "in", *paths])
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
    assert not any(path.name.startswith((".", "-")) for path in paths)


def test_no_link_is_followed(tmp_path):
    outside, work = tmp_path / "outside", tmp_path / "work"
    outside.mkdir()
    (work / "in").mkdir(parents=True)
    (work / "in" / "a.txt").symlink_to(outside / "target")
    (work / "link").symlink_to(outside)
    assert save([file("a.txt")], work / "in", REDACT) == [work / "in" / "a-2.txt"]
    for folder in (work / "link", work / "link" / "below"):
        with pytest.raises(Problem, match="not a link"):
            save([file("a.txt")], folder, REDACT, within=work)
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("codec", ["utf-8", "cp1252", "utf-16"])
def test_secrets_leave_text_files_and_nothing_else_changes(tmp_path, codec):
    [path] = save([file("blue fox.txt", "café Blue\r\nFox\r\n".encode(codec))], tmp_path, REDACT)
    assert (path.name, path.read_bytes()) == ("_hidden_.txt", "café [hidden]\r\n".encode(codec))


def test_a_write_that_fails_leaves_no_file(tmp_path):
    script = f"""if True:
        import pathlib, resource
        from claude_mail.mail.attachments import Attachment, save
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        files = [Attachment("a", "", b"x"), Attachment("b", "", b"x" * 3000)]
        save(files, pathlib.Path({str(tmp_path)!r}), str)
    """
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert "File too large; make room" in done.stderr and list(tmp_path.iterdir()) == []


def test_binary_files_are_saved_as_they_came(tmp_path):
    [path] = save([file("a.bin", b"\0blue fox")], tmp_path, REDACT)
    assert path.read_bytes() == b"\0blue fox"


def test_an_attached_message_is_saved_decoded_and_redacted(tmp_path):
    raw = b"Subject: =?utf-8?q?blue_f=6Fx?=\nContent-Transfer-Encoding: base64\n\n"
    [path] = save(
        [file("old.eml", raw + base64.b64encode(b"say blue fox"), "message/rfc822")], tmp_path, REDACT
    )
    assert (path.name, path.read_text()) == ("old.eml.txt", "Subject: [hidden]\n\nsay [hidden]")
