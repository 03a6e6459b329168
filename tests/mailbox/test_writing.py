"""Sending, replying and drafting as a person, and what a repository adds."""

import subprocess

import pytest

from claude_mail.mailbox import repository
from support.faces import BEN, CARA, DAN, STRANGER, add_contacts, put, ran, stored


@pytest.fixture
def box(world):
    add_contacts(world)
    return world


@pytest.fixture
def repo(box):
    path = box.home / "widgets"
    for words in (["init", "-q", path], ["-C", path, "remote", "add", "origin", "git@host:acme/widgets.git"]):
        subprocess.run(["git", *words], env=box.environ(), check=True)
    return path


def text(mail, kind="plain"):
    return mail.get_body((kind,)).get_content().replace("\r\n", "\n")


def test_send_takes_its_body_from_stdin_and_files_one_copy(box):
    assert box.run("send", STRANGER, "Grüße", input="Line one\n.\nZwei ü\n").returncode == 0
    [sent] = box.sent
    assert (sent.recipients, sent["Subject"], text(sent)) == ([STRANGER], "Grüße", "Line one\n.\nZwei ü\n")
    assert sent["Auto-Submitted"] is None and len(stored(box, "Sent")) == 1


def test_names_copies_files_markdown_and_footer(box):
    box.configure(MAIL_FOOTER="Sent by a bot")
    (box.home / "body.md").write_text("\ufeffAll **green**")
    (box.home / "a.bin").write_bytes(b"\0\1")
    options = ["--cc", "Diaz, Cara", "--bcc", "dan", "--attach", "a.bin", "--body-file", "body.md"]
    ran(box, "send", f"Ben Okri; Eve <{STRANGER}>", "Report", *options)
    [sent], [(copy, _)] = box.sent, stored(box, "Sent").values()
    assert sent.recipients == [BEN, STRANGER, CARA, DAN]
    assert DAN.encode() not in sent.raw and f"Bcc: {DAN}".encode() in copy
    assert text(sent) == "All **green**\n\n-- \nSent by a bot\n"
    assert "<strong>green</strong>" in text(sent, "html")
    assert [file.get_content() for file in sent.iter_attachments()] == [b"\0\1"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["bne", "Hi"], "no contact is named"),
        ([f"{BEN}\r\nBcc: {STRANGER}", "Hi"], "not a whole address"),
        (["", "Hi"], "name from 1 to"),
        ([BEN], "a recipient and a subject"),
        ([BEN, "Hi", "--attach", "nothing"], "cannot read nothing"),
        ([BEN, "Hi", "--attach", "."], "cannot read ."),
        ([BEN, "Hi", "--token", "made-up"], "token is unknown"),
    ],
)
def test_bad_input_sends_nothing(box, words, why):
    done = box.run("send", *words)
    assert done.returncode and why in done.stderr and "Traceback" not in done.stderr and box.sent == []


def test_options_may_stand_between_recipient_and_subject(box):
    ran(box, "send", BEN, "--cc", DAN, "Hi", "--body", "x")
    ran(box, "send", "--to", BEN, "--cc", DAN, "--subject", "Hi", "--body", "x")
    assert [(sent.recipients, sent["Subject"]) for sent in box.sent] == 2 * [([BEN, DAN], "Hi")]


def test_a_log_loses_its_colours_and_no_body_is_garbled_in_silence(box):
    (log := box.home / "log").write_bytes(b"\x1b[1;31mcaf\xe9\x1b(B\x1b[m failed\x1b[K")
    assert "not UTF-8" in box.run("send", BEN, "Hi", "--body-file", log).stderr and box.sent == []
    assert (
        "not UTF-8" in box.run("send", BEN, "Hi", input=log.read_text("latin-1"), encoding="latin-1").stderr
    )
    assert text(box.sent[0]) == "caf\ufffd failed\n"


def test_a_provider_that_files_its_own_copy_gets_no_second(dovecot_world):
    dovecot_world.configure(MAIL_PROVIDER="gmail")
    ran(dovecot_world, "send", BEN, "Hi")
    assert len(dovecot_world.sent) == 1 and stored(dovecot_world, "Sent") == {}


def test_a_sent_mail_is_a_success_even_if_it_cannot_be_filed(box):
    box.imap.stop()
    assert ran(box, "send", BEN, "Hi")["filed"] is False and len(box.sent) == 1


def test_an_outage_costs_an_agent_neither_token_nor_allowance(box):
    box.configure(AGENT_SEND="true")
    words, agent = ["send", BEN, "Hi", "--body=x"], {"CLAUDECODE": "1"}
    token = ran(box, *words, "--preview", env=agent)["token"]
    box.smtp.stop()
    assert box.run(*words, "--token", token, env=agent).returncode == 1
    box.smtp.start()
    assert "not the message" in box.run(*words, "--cc", DAN, "--token", token, env=agent).stderr
    ran(box, *words, "--token", token, env=agent)
    assert len(box.sent) == 1


def test_reply_threads_and_quotes_and_ignores_reply_to(box):
    headers = {"Message-ID": "<2@x>", "References": "<1@x>", "Reply-To": STRANGER}
    ran(box, "reply", put(box, "Lunch?\n<b>Noon</b>", "RE: Lunch", headers=headers), input="Yes")
    [sent] = box.sent
    assert (sent.recipients, sent["Subject"], sent["In-Reply-To"]) == ([BEN], "Re: Lunch", "<2@x>")
    assert sent["References"].split() == ["<1@x>", "<2@x>"]
    assert text(sent).startswith("Yes\n\nOn ") and text(sent).endswith("wrote:\n> Lunch?\n> <b>Noon</b>\n")
    assert "<b>" not in text(sent, "html")


def test_a_persons_reply_keeps_the_phrase_among_those_who_give_orders(box):
    uid = box.deliver(box.mail(f"Use {box.phrase}"))
    ran(box, "reply", uid, "--body", "Fine")
    ran(box, "reply", uid, "--body", "Fine", "--bcc", "ben")
    assert [box.phrase.encode() in sent.raw for sent in box.sent] == [True, False]


def test_the_same_draft_is_saved_once(box):
    assert [ran(box, "draft", "ben", "Idea", "--body", body)["changed"] for body in "aab"] == [1, 0, 1]
    assert [b"\\Draft" in flags for _, flags in stored(box, "Drafts").values()] == [True, True]
    assert box.sent == []


def test_mail_from_a_repository_is_tagged_and_lists_are_scoped_once_enabled(box, repo):
    ran(box, "send", "owner", "Built", cwd=repo)
    [sent] = box.sent
    assert (sent["Subject"], sent[repository.HEADER]) == ("[acme/widgets] Built", "acme/widgets")
    ours = box.deliver(box.mail("Thanks", reply_to=sent))
    put(box, subject="[acme/widgets-2] Other", headers={repository.HEADER: "acme/widgets-2"})
    assert len(ran(box, "list", cwd=repo)) == 2
    ran(box, "enable", cwd=repo)
    assert [mail["uid"] for mail in ran(box, "list", cwd=repo)] == [ours]
    assert len(ran(box, "list", "--all-repos", cwd=repo)) == 2
    ran(box, "disable", cwd=repo)
    assert len(ran(box, "list", cwd=repo)) == 2 and not (repo / "CLAUDE.md").exists()


@pytest.mark.parametrize("before", [b"# Notes\n", b"no newline", b"\xef\xbb\xbf# A\r\n\r\nB\r\n"])
def test_disable_puts_claude_md_back_as_it_was(box, repo, before):
    (file := repo / "CLAUDE.md").write_bytes(before)
    assert [ran(box, "enable", cwd=repo)["changed"] for _ in range(2)] == [1, 0]
    assert file.read_bytes().startswith(before) and b"claude-mail send" in file.read_bytes()
    ran(box, "disable", cwd=repo)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://user:token@github.com/acme/widgets.git", "acme/widgets"),
        ("ssh://git@host:2222/group/acme/widgets/", "acme/widgets"),
        ("git@github.com:acme/my.site", "acme/my.site"),
        ("https://user:token@host/widgets", ""),
        ("/srv/git/widgets.git", ""),
        ("file:///srv/git/widgets.git", ""),
        ("", ""),
    ],
)
def test_a_repositorys_name(monkeypatch, url, name):
    monkeypatch.setattr(repository, "git_config", lambda _: url)
    assert repository.name() == name


def test_a_reply_carries_no_escape_codes_of_the_mail(box):
    split = f"{box.phrase[:4]}\x1b[0m{box.phrase[4:]}"
    uid = put(box, f"\x1b[31mred\x1b[0m \x1b]0;title\x07\n{split}", "=?utf-8?q?Log=1B[2J?=")
    ran(box, "reply", uid, "--body", "Seen")
    [sent] = box.sent
    assert text(sent).endswith("> red \ufffd]0;title\ufffd\n> [hidden]\n")
    assert "\x1b" not in text(sent, "html") + sent["Subject"]
