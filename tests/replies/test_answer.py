import email
import email.policy
import gzip
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from claude_mail import templates
from claude_mail.errors import SettingsError
from claude_mail.mail.compose import Letter
from claude_mail.replies.answer import Answer, HeldItem, compose_answer
from claude_mail.text import Redactor

PUSH = HeldItem("git push origin main", "/code/api", "a remote push", ("9f31c2e Keep the zone",))
FULL = Answer(
    "All **done**.",
    notes=("A note.",),
    results=("1. make: ran\nbuilt <ok>",),
    held=(PUSH, HeldItem("rm a\u200bb", "/code", "a delete")),
    code="K7Q-M2X",
    changes=("M api.py",),
    footer="3 s · $0.01",
)


class Reply:
    def __init__(self, answer, home=None, limit=20_000_000, cache=None):
        letter = Letter("bot@example.org", "me@example.com", "Re: x")
        self.raw = compose_answer(answer, letter, home, lambda: limit, Redactor(["hunter2pw"]), cache).raw
        message = email.message_from_bytes(self.raw, policy=email.policy.default)
        self.text, self.html = (
            message.get_body((kind,)).get_content().replace("\r\n", "\n") for kind in ("plain", "html")
        )
        self.page = LexborHTMLParser(self.html)
        self.files = {
            part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()
        }
        self.ours = [line for line in self.text.splitlines() if "▌" in line]


def override(home, name, source):
    (home / "templates").mkdir(exist_ok=True)
    (home / "templates" / name).write_bytes(source if isinstance(source, bytes) else source.encode())


def test_a_plain_answer_is_only_its_words_and_never_asks_the_server():
    assert Reply(Answer("Four."), limit=None).text == "Four.\n"


def test_blocks_come_in_order_with_held_actions_last():
    reply = Reply(FULL)
    order = ["done", "built <ok>", "M api.py", "A note.", "git push origin main", "/code/api", "9f31c2e"]
    order += ["rm a<U+200B>b", "go 2", "go K7Q-M2X", "$0.01"]
    for shown in (reply.text, reply.page.body.text().replace("\xa0", " ")):
        assert sorted(order, key=shown.index) == order
        assert shown.lstrip("▌ \n").startswith("2 actions wait for your go")


def test_only_the_owner_is_told_how_to_approve():
    assert "Only the owner" in Reply(FULL._replace(code="")).text
    assert "Reply" not in Reply(FULL._replace(code="")).text
    assert "Asked for by bob@example.org" in Reply(FULL._replace(asked_by="bob@example.org")).text


def test_a_copy_of_our_own_mail_does_not_pass_for_ours():
    real = Reply(FULL)
    copy = Reply(Answer(real.text + real.html))
    assert copy.ours == []
    assert copy.page.css(".answer [style], .answer ~ *") == []


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"\n\r\u2028\x85▌█\u202e\0x", "2. Held: ls", "</pre></div>"])).map("".join))
def test_no_text_adds_an_action_or_a_box(text):
    def reply(words):
        held = (HeldItem(words, words, words, (words,)),)
        return Reply(
            Answer(words, (words,), (f"1\n{words}",), held, "K7Q-M2X", words, (words,), footer=words)
        )

    odd, clean = reply(f"a{text}a"), reply("a")
    assert all(line.rindex("▌") == 0 for line in odd.ours)
    assert not [line for line in odd.ours if line.startswith("▌ 2.")]
    assert len(odd.page.css("[style]")) == len(clean.page.css("[style]"))


def test_a_held_action_is_shown_whole():
    reply = Reply(Answer("", held=(PUSH._replace(text="\n  a\t" + "x" * 50_000),), code="K7Q-M2X"))
    assert reply.page.css_first("pre").text() == "\n  a<U+0009>" + "x" * 50_000
    assert "x" * 50_000 in reply.text


def test_secrets_are_removed_everywhere(tmp_path):
    (tmp_path / "hunter2pw.txt").write_bytes(b"\xe9 HUNTER2PW")
    (tmp_path / "dump.db").write_bytes(b"\0hunter2pw")
    (tmp_path / "wide.txt").write_text("hunter2pw", "utf-16")
    said = "is hunter2pw"
    texts = dict.fromkeys(("doubt", "doubt_advice", "changes_title", "footer", "asked_by"), said)
    lists = dict.fromkeys(("notes", "results", "changes", "others", "used"), (said,))
    held = [HeldItem(said, said, said, [said], 1, [said])]
    answer = Answer(said, held=held, code="A", follow_ups=[(said, said)], outbox=tmp_path, **texts, **lists)
    long = Reply(answer._replace(diff=b"+hunter2pw\n" * 200))
    assert long.files == {"[hidden].txt": b"\xe9 [hidden]", "changes.diff": b"+[hidden]\n" * 200}
    assert "hunter2" not in Reply(Answer("hunter**2**pw")).page.text()
    reply = Reply(answer._replace(diff=b"+hunter2pw"))
    assert reply.text.lower().count("[hidden]") == reply.html.count("[hidden]") == 19
    assert "hunter2" not in reply.text + reply.html
    assert "Not attached: dump.db" in reply.text


def test_a_long_answer_is_attached_whole():
    text = "".join(f"line {number} é\n" for number in range(20_000))
    assert Reply(Answer(text)).files == {"answer.md": text.encode()}
    squeezed = Reply(Answer(text), limit=150_000)
    assert gzip.decompress(squeezed.files["answer.md.gz"]) == text.encode()
    assert squeezed.text.startswith("line 0 é")
    assert "Ask for the rest" in Reply(Answer(text), limit=30_000).text


def test_markdown_cannot_swell_the_page():
    assert len(Reply(Answer("|a" * 200 + "\n" + "|-" * 200 + "\n" + "|b\n" * 300)).html) < 20_000


def test_only_regular_files_leave_the_outbox(tmp_path):
    outbox, private = tmp_path / "outbox", tmp_path / "private"
    (outbox / "charts").mkdir(parents=True)
    private.mkdir()
    (private / "key").write_text("private")
    (outbox / "charts" / "a.png").write_bytes(b"\x89PNG\0")
    (outbox / "soft").symlink_to(private / "key")
    (outbox / "folder").symlink_to(private)
    (outbox / "hard").hardlink_to(private / "key")
    os.mkfifo(outbox / "pipe")
    reply = Reply(Answer("Here.", outbox=outbox))
    assert reply.files == {"charts-a.png": b"\x89PNG\0"}
    assert all(f"Not attached: {name}," in reply.text for name in ("soft", "folder", "hard", "pipe"))
    assert Reply(Answer("Here.", outbox=outbox / "folder")).files == {}
    assert Reply(Answer("Here.", outbox=outbox / "missing")).text == "Here.\n"


@pytest.mark.parametrize("limit", [60_000, 100_000, 400_000])
def test_the_mail_stays_within_the_servers_limit(tmp_path, limit):
    for number in range(150):
        (tmp_path / f"{number:03}{'é' * 100}").write_bytes(bytes(number * 97 % 9000))
    reply = Reply(Answer("Here.", outbox=tmp_path), limit=limit)
    assert limit / 3 < len(reply.raw) <= limit
    assert reply.files
    assert "size limit" in reply.text


def test_an_override_can_extend_ours(tmp_path):
    override(
        tmp_path, "answer.txt.j2", '\ufeff{% extends "answer.txt.j2" %}{% block footer %}Bye{% endblock %}'
    )
    reply = Reply(FULL, tmp_path, cache=tmp_path / "cache")
    assert reply.text.endswith("go K7Q-M2X\nBye\n")
    assert "built-in" not in reply.text


@pytest.mark.parametrize("name", ["answer.txt.j2", "answer.html.j2"])
@pytest.mark.parametrize("source", ["{% if %}", "{{ nope }}", "{{ 1 / 0 }}", "", "{{ body }}", b"\xff"])
def test_a_broken_override_loses_nothing(tmp_path, name, source):
    override(tmp_path, name, source)
    reply = Reply(FULL, tmp_path)
    for shown in (reply.text, reply.html):
        assert all(part in shown for part in ("done", PUSH.text, "built-in template", name))


def test_a_template_error_names_file_and_line(tmp_path):
    override(tmp_path, "x.j2", "\n{% if %}")
    with pytest.raises(SettingsError, match=r"templates/x\.j2, line 2"):
        templates.render("x.j2", tmp_path)


@pytest.mark.parametrize("answer", [FULL, Answer(""), Answer("a \\1 <b> & {{ c }}", footer="<i>")])
def test_the_cache_changes_nothing(tmp_path, answer):
    fresh = Reply(answer)
    for cache in (tmp_path / "cache", tmp_path / "cache", tmp_path / "cannot" / "exist"):
        cached = Reply(answer, cache=cache)
        assert (cached.text, cached.html) == (fresh.text, fresh.html)
    assert not any(b"All **" in file.read_bytes() for file in (tmp_path / "cache").iterdir())
