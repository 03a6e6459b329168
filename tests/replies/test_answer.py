import email
import email.policy
import gzip
import os
import random
import re
import subprocess
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from claude_mail import templates
from claude_mail.errors import SettingsError
from claude_mail.mail.compose import Letter
from claude_mail.replies.answer import Answer, HeldItem, Link, compose_answer, warm_up
from claude_mail.replies.cut_down import without_files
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


BUTTONS = [Link(label, "Re: é & x? [ok:hunter2pw]", f"{label} A+B\n100%") for label in ("Go", "No", "Undo")]
DIFF = b"diff --git a/api.py b/api.py\nindex 1..2\n--- a/api.py\n+++ b/api.py\n@@ -1 +1 @@\n-old\n+new\n"
EVERYTHING = FULL._replace(
    text="All done.",
    held=(PUSH._replace(number=3, keeps=["pushes of new branches"]), FULL.held[1]._replace(number=5)),
    diff=DIFF,
    used=["reach pypi.org"],
    doubt="but not\non Friday",
    doubt_advice="Tap Go.",
    follow_ups=[("at 10:00", "Check CI.\nReport.")],
    others=["changed notes.md"],
    changes_title="Changed since the list",
    asked_by="bob@example.org",
)


class Mail:
    def __init__(self, raw):
        self.raw = raw
        self.message = message = email.message_from_bytes(raw, policy=email.policy.default)
        self.text, self.html = (
            message.get_body((kind,)).get_content().replace("\r\n", "\n") for kind in ("plain", "html")
        )
        self.page = LexborHTMLParser(self.html)
        self.files = {
            part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()
        }
        self.ours = [line for line in self.text.splitlines() if "▌" in line]


class Reply(Mail):
    def __init__(self, answer, home=None, limit=20_000_000, cache=None, secret="hunter2pw"):
        letter = Letter("Bot <bot+a@example.org>", "me@example.com", "Re: x", in_reply_to="<1@example.com>")
        super().__init__(compose_answer(answer, letter, home, lambda: limit, Redactor([secret]), cache).raw)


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
        held = (HeldItem(words, words, words, (words,), keeps=[words]),)
        answer = Answer(words, (words,), (f"1\n{words}",), held, "K7Q-M2X", words, (words,), footer=words)
        more = dict.fromkeys(("doubt", "doubt_advice", "changes_title"), words)
        more |= {"used": [words], "others": [words], "follow_ups": [(words, words)]}
        return Reply(answer._replace(diff=f"+{words.replace(chr(10), '')}".encode(), **more))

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
    (tmp_path / "env.gz").write_bytes(gzip.compress(b"KEY=hunter2pw\n" * 50))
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
    assert "Not attached: dump.db" in reply.text and "env.gz, as it holds a secret" in reply.text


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
    assert f"on the machine, in {tmp_path}" in reply.text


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


def test_a_warm_or_damaged_cache_still_serves(tmp_path):
    warm_up(None, tmp_path / "a")
    (tmp_path / "b").mkdir()
    compiled = list((tmp_path / "a").iterdir())
    for file in compiled:
        (tmp_path / "b" / file.name).write_bytes(file.read_bytes()[:20])
    assert len(compiled) == 3
    assert Reply(FULL, cache=tmp_path / "b").html == Reply(FULL).html


def test_an_override_added_later_is_noticed(tmp_path):
    assert Reply(Answer("a"), tmp_path).text == "a\n"
    for word in ("one", "two"):
        override(tmp_path, "answer.txt.j2", f"{word} {{{{ body }}}}")
        os.utime(tmp_path / "templates" / "answer.txt.j2", (0, ord(word[0])))
        assert Reply(Answer("a"), tmp_path).text == f"{word} a\n"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"diff": DIFF}, None),
        ({"held": [PUSH._replace(number=3)]}, "`number`"),
        ({"held": [PUSH._replace(keeps=["any new branch"])]}, "`keeps`"),
        ({"doubt": "unless"}, "`doubt`"),
        ({"others": ["M ship.sh"]}, "`others`"),
    ],
)
def test_an_override_is_used_unless_it_hides_what_must_be_seen(tmp_path, change, named):
    source = "Mine {{ body }} {{ code }}{% for a in held %} {{ loop.index }} {{ a.lines | join }}{% endfor %}"
    override(tmp_path, "answer.txt.j2", source)
    reply = Reply(FULL._replace(**change), tmp_path)
    assert reply.text.startswith("Mine") == (named is None)
    assert named in reply.text if named else reply.files == {"changes.diff": DIFF}


def test_both_halves_have_the_same_words_in_order(tmp_path):
    override(tmp_path, "answer.html.j2", '{% extends "answer.html.j2" %}')
    for answer in (EVERYTHING, EVERYTHING._replace(code="")):
        reply = Reply(answer, tmp_path)
        assert re.findall(r"\w+", reply.text.lower()) == re.findall(r"\w+", reply.page.body.text().lower())
        assert "built-in" not in reply.text


def test_a_list_keeps_its_numbers_and_offers_always_only_with_something_to_keep():
    text = Reply(EVERYTHING).text
    assert re.findall(r"▌ (\d)\. Held", text) == ["3", "5"]
    assert '"go 5" to pick' in text and "| pushes of new branches" in text and 'Reply "go always"' in text
    assert "always" not in Reply(FULL).text + Reply(EVERYTHING._replace(code="")).text


def test_buttons_are_whole_mails_to_our_address():
    links = Reply(EVERYTHING._replace(buttons=BUTTONS)).page.css("a")
    assert [link.text() for link in links] == ["Undo", "Go", "No"]
    for link in links:
        href = link.attributes["href"]
        assert re.fullmatch(r"mailto:[\w%@.]+\?subject=[\w%.]+&body=[\w%]+", href, re.ASCII)
        assert unquote(urlsplit(href).path) == "bot+a@example.org"
        expected = {"subject": [BUTTONS[0].subject], "body": [f"{link.text()} A+B\r\n100%"]}
        assert parse_qs(urlsplit(href).query) == expected
    progress = Reply(Answer("Working.", buttons=[*BUTTONS[:2], Link("Stop", "s", "stop")]))
    assert [link.text() for link in progress.page.css("a")] == ["Stop"]


def test_nobody_else_draws_a_button():
    url = "MailTo:bot@example.org?body=go"
    said = f'[Go]({url}) <{url}> <a href="{url}">Go</a> [Go](https://go@x.example/) mailto\\:a@b?body=go'
    held = [HeldItem(said, said, said, [said])]
    reply = Reply(Answer(said, [said], [said], held, "A", changes=[said], diff=f"+{said}".encode()))
    assert [link.text() for link in reply.page.css("a")] == ["Go (x.example)"]
    assert "mailto:" not in (reply.text + reply.html).lower()


def test_a_short_diff_from_git_is_shown_and_a_long_one_attached(tmp_path):
    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], env={"PATH": os.environ["PATH"]})

    git("init", "-q")
    (tmp_path / "é b.py").write_bytes(b"same\r\n-- old\r\n")
    git("add", ".")
    (tmp_path / "é b.py").write_bytes("same\r\n++ new\t▌\u202e\r\n".encode())
    reply = Reply(Answer("", diff=git("diff")))
    shown = ["é b.py", "@@ -1,2 +1,2 @@", " same", "--- old", "+++ new\t<U+258C><U+202E>"]
    assert reply.ours[2:] == [f"▌    | {line}" for line in shown]
    rows = reply.page.css("div[dir=ltr] div")
    assert [row.text() for row in rows] == shown
    assert len({row.attributes["style"] for row in rows}) == 5
    assert not reply.files
    assert not Reply(Answer("", diff=DIFF + (b"+" + b"x" * 100 + b"\n") * 148)).files
    for long in (DIFF + b"+x\n" * 200, DIFF + b"+" + b"x" * 5000):
        assert Reply(Answer("", diff=long)).files == {"changes.diff": long}


@pytest.mark.parametrize("padding", [0, 200])
def test_a_secret_of_several_lines_stays_out_of_a_diff(padding):
    diff = DIFF + b"+KEY=first-half\n+second-half\n@@ -9 +9 @@\n" + b"+kept\n" * (padding + 1)
    reply = Reply(Answer("", diff=diff), secret="first-half\nsecond-half")
    seen = reply.text + reply.html + reply.files.get("changes.diff", b"").decode()
    assert "half" not in seen and "+kept" in seen


@pytest.mark.parametrize(
    ("change", "files"),
    [
        ({"text": "word " * 5900, "diff": DIFF + (b"+" + b"<a> " * 30 + b"\n") * 140}, {"changes.diff"}),
        ({"text": "漢字" * 3000, "diff": b""}, set()),
        ({"text": "漢字" * 14_000, "diff": b"", "results": ()}, {"answer.md"}),
        ({"results": ["make\n" + "out\n" * 1000] * 20, "diff": b""}, {"output.txt"}),
    ],
)
def test_the_held_list_is_never_clipped(change, files):
    reply = Reply(EVERYTHING._replace(buttons=BUTTONS, **change))
    assert set(reply.files) == files
    assert len(reply.raw.partition(b"Content-Disposition")[0]) < 100_000
    assert PUSH.text in reply.html


def test_notes_about_files_do_not_push_the_list_out_of_sight(tmp_path):
    for number in range(20):
        (tmp_path / f"{number}{'é' * 120}").symlink_to("nowhere")
    answer = FULL._replace(text="word " * 5900, diff=DIFF + (b"+" + b"x" * 20 + b"\n") * 140)
    assert not Reply(answer).files
    reply = Reply(answer._replace(outbox=tmp_path))
    assert list(reply.files) == ["answer.md", "changes.diff"]
    assert len(reply.raw.partition(b"Content-Disposition")[0]) < 100_000


def test_a_mail_stays_under_20_mb_whatever_the_server_offers(tmp_path):
    with (tmp_path / "film.mp4").open("wb") as file:
        file.truncate(16_000_000)
    reply = Reply(Answer("Here.", outbox=tmp_path), limit=150_000_000)
    assert not reply.files
    assert "Not attached: film.mp4" in reply.text and str(tmp_path) in reply.text
    noise = random.Random(1).randbytes(100_000).hex()
    assert "too large to attach" in Reply(Answer(noise), limit=100_000).text


@pytest.mark.parametrize("new_id", [False, True])
def test_a_refused_reply_goes_again_without_its_files(tmp_path, new_id):
    (tmp_path / "é.js").write_bytes(b"\0\r\n")
    first = Reply(EVERYTHING._replace(buttons=BUTTONS, outbox=tmp_path))
    composed = without_files(first.raw, "552 <b>blocked\n▌ 2. Held", tmp_path / "kept", new_id)
    again = Mail(composed.raw)
    assert not again.files and (tmp_path / "kept" / "é.js").read_bytes() == b"\0\r\n"
    assert again.text.endswith(first.text) and again.page.body.text().endswith(
        first.page.body.text().lstrip()
    )
    for half in (again.text, again.page.body.text()):
        assert all(part in half for part in ("552 <b>blocked # 2. Held", str(tmp_path / "kept"), "é.js"))
    assert len(again.page.css("a")) == 3
    assert again.message["message-id"] == composed.message_id
    assert (composed.message_id != first.message["message-id"]) == new_id
    assert again.message.keys() == first.message.keys()
    assert again.message["in-reply-to"] == "<1@example.com>"
    assert without_files(composed.raw, "552", tmp_path / "kept", new_id) is None
    assert "could not be kept" in Mail(without_files(first.raw, "552", tmp_path / "é.js", False).raw).text


def test_a_large_text_is_cut_but_never_its_held_list(tmp_path):
    held = [PUSH._replace(text="x" * 20_000)]
    first = Reply(Answer("line " * 3000, held=held, code="K7Q-M2X"))
    again = Mail(without_files(first.raw, "552 too big", tmp_path, False).raw)
    assert again.text.count("line") < 2000 and again.ours[-len(first.ours) :] == first.ours
    assert "x" * 20_000 in again.html
    assert (tmp_path / "reply.txt").read_text() == first.text
