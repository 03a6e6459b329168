"""The main job, through `claude-mail poll` as a process."""

import json
import subprocess
import sys
import time
from email import message_from_bytes, policy
from email.utils import formatdate
from pathlib import Path

import pytest

from support import stand_in as agent
from support.commands import Commands, ring  # noqa: F401
from support.gpg import needs_gpg
from support.proxy import Proxy
from support.talk import answer, exchange, folder, header, poll, quoting, sql, text, unseen

BOB = "bob@work.example"


def test_a_request_is_answered_in_its_thread_and_a_second_pass_does_nothing(dovecot_world):
    world = dovecot_world
    asked = world.ask("What is 2 + 2?", headers={"Reply-To": "other@elsewhere.example", "Cc": BOB})
    poll(world)
    assert poll(world).stderr == ""
    [reply], [run] = world.sent, agent.runs(world)
    assert list(reply.recipients) == [world.owner]
    assert reply["Subject"] == f"Re: [ok:{world.phrase}] A request"
    assert reply["In-Reply-To"] == reply["References"] == header(asked, "Message-ID")
    assert reply["Auto-Submitted"] == "auto-replied"
    assert "What is 2 + 2?" in text(reply)
    assert "$0.01" in text(reply) and f"--resume {run.session}" in text(reply)
    assert run.cwd == str(world.workspace)
    assert world.unseen() == []
    assert [copy["Message-ID"] for copy in folder(world, "Sent")] == [reply["Message-ID"]]


@pytest.mark.parametrize(
    ("options", "lock"),
    [
        ({"sender": "eve@home.example"}, "allowlist"),
        ({"subject": "Hello"}, "phrase"),
        ({"sign": False}, "auth"),
    ],
)
def test_rejected_mail_is_marked_and_logged_and_gets_nothing(dovecot_world, options, lock):
    world = dovecot_world
    world.ask("rm -rf", **options)
    [line] = poll(world).stderr.splitlines()
    assert f": {lock}: " in line and world.phrase not in line
    assert line in (world.state_dir / "claude-mail.log").read_text()
    assert world.sent == agent.runs(world) == world.unseen() == []
    with world.client() as client:
        assert client.search(["KEYWORD", "ClaudeMailIgnored"]) == [1]


def test_a_strangers_mail_costs_no_body_and_no_dns(tmp_path):
    from claude_mail.demo.world import World

    with World(tmp_path, tls="none") as world, Proxy(world.imap.port) as proxy:
        world.configure(IMAP_PORT=proxy.port)
        world.ask("the body", sender="eve@elsewhere.example")
        poll(world)
        assert b"the body" not in proxy.said("server") and not world.dns.queries


def test_a_reply_resumes_the_session_without_its_quote_and_with_this_runs_cost(world):
    agent.script(world, agent.say("The first answer."))
    second = answer(world, exchange(world, "First"), "Second")
    one, two = agent.runs(world)
    assert (two.session, two.resumed) == (one.session, True)
    assert "Second" in two.prompt and "The first answer" not in two.prompt
    assert second["Subject"].count("Re:") == 1 and "$0.01" in text(second)


def test_another_thread_or_sender_never_shares_a_session(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner}, {BOB}")
    agent.script(world, agent.say("Only for Ana."))
    first = exchange(world, "First")
    exchange(world, "Another thread")
    assert list(answer(world, first, "Me too", sender=BOB).recipients) == [BOB]
    runs = agent.runs(world)
    assert len({run.session for run in runs}) == 3
    assert "Only for Ana." in runs[2].prompt  # Bob's session never saw what he quotes


def test_a_thread_is_found_when_the_provider_rewrote_our_message_id(world):
    first = exchange(world, "First")
    first.replace_header("Message-ID", "<rewritten@provider.example>")
    answer(world, first, "Second")
    assert agent.runs(world)[1].resumed and "You said" not in agent.runs(world)[1].prompt


def test_a_third_partys_words_quoted_in_a_known_thread_are_kept(world):
    asked = world.ask("First")
    poll(world)
    headers = {
        "In-Reply-To": "<bob@work.example>",
        "References": f"{header(asked, 'Message-ID')} <bob@work.example>",
    }
    exchange(world, f"Answer him\n\nOn Friday, Bob <{BOB}> wrote:\n> Is it ready?\n", headers=headers)
    assert "Is it ready?" in agent.runs(world)[1].prompt


def test_secrets_reach_neither_the_agent_nor_the_log(world):
    body = f"Forwarded:\n> Subject: [OK:{world.phrase.upper()}]\n> password {world.password}\n"
    world.ask(body)
    done = world.run("poll", "--verbose", env={"MAIL_PASSWORD": world.password, "ANTHROPIC_API_KEY": "stray"})
    [run] = agent.runs(world)
    seen = json.dumps(
        [run.prompt, run.env, run.argv, run.rails, done.stderr, sql(world, "SELECT * FROM events")]
    )
    seen = (seen + (world.state_dir / "claude-mail.log").read_text()).lower()
    assert world.phrase not in seen and world.password not in seen and "stray" not in seen


def test_the_same_mail_twice_and_our_own_reply_run_nothing(world):
    raw = world.mail("Once")
    world.deliver(raw)
    world.deliver(raw)
    poll(world)
    world.deliver(raw)
    world.deliver(world.sent[0].raw)
    poll(world)
    assert len(agent.runs(world)) == len(world.sent) == 1 and world.unseen() == []


def test_overlapping_passes_never_both_take_a_mail(world):
    agent.script(world, agent.sleep(0.3), always=True)
    world.ask("Once")
    assert [process.wait(60) for process in [world.start("poll") for _ in range(4)]] == [0] * 4
    assert len(agent.runs(world)) == len(world.sent) == 1


def test_bad_mail_does_not_stop_the_good_one_behind_it(world):
    world.deliver(f"From: {world.owner}\r\nSubject: =?utf-8?B?Q?=\r\n\r\nx".encode())
    world.deliver(b"From: <\r\nMessage-ID: <>\r\nContent-Type: text/plain; charset=not-real\r\n\r\n\xff")
    assert "Good" in text(exchange(world, "Good")) and world.unseen() == []


def test_a_dns_outage_defers_the_mail(world):
    world.dns.failing = True
    world.ask("Wait for me")
    assert "deferred" in poll(world).stderr
    assert poll(world).stderr == "" and unseen(world) == [1] and not world.sent
    world.dns.failing = False
    poll(world)
    assert len(world.sent) == 1


def test_a_mail_deferred_for_a_day_is_given_up(world):
    world.dns.failing = True
    world.ask("Wait for me")
    poll(world)
    sql(world, "UPDATE skipped SET since = since - 90000, tries = 30, not_before = 0")
    assert "gave up" in poll(world).stderr and world.unseen() == []


def test_mail_over_the_hourly_limit_waits(world):
    world.configure(MAX_RUNS_PER_HOUR=2, ALLOWED_SENDERS=f"{world.owner} {BOB}")
    for number in range(3):
        world.ask(f"Number {number}")
    world.ask("Bob has his own hour", sender=BOB)
    poll(world)
    assert poll(world).stderr == "" and len(world.sent) == 3 and unseen(world) == [3]
    assert "the hourly limit" in text(exchange(world, "status"))
    sql(world, "UPDATE requests SET started = started - 3600")
    poll(world)
    assert "Number 2" in text(world.sent[-1]) and world.unseen() == []


def test_a_failure_and_a_timeout_are_answered_in_plain_words(world):
    world.configure(RUN_TIMEOUT=1)
    agent.script(world, agent.crash(3, "out of cheese"))
    assert "out of cheese" in text(exchange(world, "Fail"))
    agent.script(world, agent.sleep(60))
    assert "RUN_TIMEOUT" in text(exchange(world, "Hang"))


def test_a_lost_session_is_rebuilt_from_the_thread(world):
    agent.script(world, agent.say("It is teal."))
    first = exchange(world, "Pick a colour")
    agent.forget_sessions(world)
    second = answer(world, first, "Why?")
    fresh = agent.runs(world)[-1]
    assert not fresh.resumed and all(
        part in fresh.prompt for part in ("Pick a colour", "It is teal.", "Why?")
    )
    assert "session was gone" in text(second)
    answer(world, second, "And then?")
    assert (agent.runs(world)[-1].session, agent.runs(world)[-1].resumed) == (fresh.session, True)


def test_the_next_answer_says_once_what_was_ignored(world):
    world.ask("a", subject="No phrase")
    world.ask("b", subject="None either")
    world.ask("c", sign=False)
    assert "3 mails in your name. Failed: phrase (2), auth (1)." in text(exchange(world, "Hello"))
    assert "Ignored" not in text(exchange(world, "Again"))


def test_attachments_go_in_and_outbox_files_come_back(world):
    mail = message_from_bytes(world.mail("See the file", sign=False), policy=policy.SMTP)
    mail.add_attachment(b"%PDF-1", maintype="application", subtype="pdf", filename="../../résumé.pdf")
    agent.script(world, agent.call("Write", file_path="{outbox}/report.txt", content="All well"))
    world.deliver(world.sign(mail.as_bytes()))
    poll(world)
    [saved] = world.state_dir.rglob("*.pdf")
    assert saved.read_bytes() == b"%PDF-1" and str(saved) in agent.runs(world)[0].prompt
    assert [part.get_filename() for part in world.sent[0].iter_attachments()] == ["report.txt"]
    assert not list(answer(world, world.sent[0], "Thanks").iter_attachments())
    assert not any(world.workspace.iterdir())


def test_outbox_files_keep_apart_when_their_names_fold_together(world):
    agent.script(
        world, *(agent.call("Write", file_path=f"{{outbox}}/{n}", content=n) for n in ("a/b.txt", "a-b.txt"))
    )
    assert [part.get_filename() for part in exchange(world, "Files").iter_attachments()] == [
        "a-b.txt",
        "2-a-b.txt",
    ]


def test_a_checkouts_script_with_only_options_makes_a_pass(world):
    world.ask("Hello")
    launch = Path(__file__).parents[2] / "scripts" / "launch.py"
    assert subprocess.run([sys.executable, launch, "--quiet"], env=world.environ()).returncode == 0
    assert len(world.sent) == 1


def test_a_subject_alone_is_a_request_and_a_huge_text_becomes_a_file(world):
    exchange(world, "", subject=f"Count the files {world.phrase}")
    exchange(world, "Summarise:\n" + "a long line of a log\n" * 50_000)
    short, long = agent.runs(world)
    assert "Count the files" in short.prompt
    [whole] = world.state_dir.rglob("whole-mail.txt")
    assert len(long.prompt) < 30_000 and whole.read_text().count("a long line") == 50_000


def test_an_unreadable_request_gets_a_reply_that_names_the_cause(world):
    raw = world.mail("MIAGCSqG", sign=False).replace(b"text/plain", b"application/pkcs7-mime")
    world.deliver(world.sign(raw))
    poll(world)
    assert "could not read" in text(world.sent[0]) and "encrypted" in text(world.sent[0])
    assert not agent.runs(world)


def test_a_reaction_starts_nothing(world):
    first = exchange(world, "First")
    world.ask(quoting(first, "[like] Ana Ruiz reacted to your message:"), reply_to=first)
    poll(world)
    assert len(agent.runs(world)) == len(world.sent) == 1 and world.unseen() == []
    assert "Ignored" not in text(answer(world, first, "Second"))


def test_a_copy_that_the_provider_filed_is_not_filed_again(world):
    world.smtp.refuse = "451 later"
    world.ask("Hello")
    poll(world, 1)
    with world.client(None) as client:
        if not client.folder_exists("Sent"):
            client.create_folder("Sent")
        client.append("Sent", sql(world, "SELECT raw FROM outgoing_bytes")[0][0])
    world.smtp.refuse = None
    poll(world)
    assert len(folder(world, "Sent")) == 1 and sql(world, "SELECT state FROM outgoing") == [("filed",)]


@pytest.mark.parametrize("server", ["world", "dovecot_world"])
def test_copies_are_filed_together_and_none_twice(request, server):
    world = request.getfixturevalue(server)
    agent.script(world, agent.say("One\n.\n..two"), always=True)
    for filed_by_provider in (0, 1):
        world.smtp.refuse = "451 later"
        for number in range(3):
            world.ask(f"Mail {filed_by_provider} {number}")
        poll(world, 1)
        for (raw,) in sql(
            world, "SELECT raw FROM outgoing_bytes ORDER BY outgoing DESC LIMIT ?", filed_by_provider
        ):
            world.deliver(raw, "Sent")
        world.smtp.refuse = None
        poll(world)
    assert sorted(copy["Message-ID"] for copy in folder(world, "Sent")) == sorted(
        m["Message-ID"] for m in world.sent
    )
    assert len(world.sent) == 6 and text(world.sent[0]).startswith("One\n.\n..two\n")


def test_check_shows_each_lock_and_changes_nothing(world):
    world.ask("Genuine")
    world.ask("Forged \x1b[2J", sign=False)
    shown = world.run("check")
    assert shown.returncode == 0 and world.phrase not in shown.stdout
    assert all(word in shown.stdout for word in ("allowlist", "phrase", "auth", "FAIL", "will run"))
    verdicts = [
        (mail["uid"] % 100, mail["verdict"]) for mail in json.loads(world.run("check", "--json").stdout)
    ]
    assert verdicts == [(1, "pass"), (2, "ignore")]
    assert unseen(world) == [1, 2] and not world.state_dir.exists()


def test_check_knows_that_only_one_of_two_copies_will_run(world):
    world.deliver(world.ask("Twice"))
    assert [mail["lock"] for mail in json.loads(world.run("check", "--json").stdout)] == ["", "replay"]


def test_poll_reports_as_json(world):
    world.ask("Genuine")
    world.ask("Forged", sign=False)
    report = json.loads(world.run("poll", "--json").stdout)
    assert (report["answered"], report["ignored"], report["problem"]) == (1, 1, None)


def test_the_journal_prunes_itself_but_keeps_what_is_unsent(world):
    exchange(world, "Old")
    world.smtp.refuse = "451 later"
    world.ask("Unsent")
    poll(world, 1)
    long_ago = time.time() - 100 * 86400
    sql(world, "UPDATE threads SET touched = ?", long_ago)
    sql(world, "UPDATE events SET time = ?", long_ago)
    sql(world, "DELETE FROM facts")
    poll(world, 1)
    assert sql(world, "SELECT uid % 100 FROM requests") == [(2,)] and sql(world, "SELECT * FROM events") == []
    assert sql(world, "SELECT count(DISTINCT request) FROM seen") == [(2,)]


def test_a_journal_from_a_newer_release_is_left_alone(world):
    poll(world)
    sql(world, "PRAGMA user_version = 99")
    world.ask("Hello")
    assert "upgrade" in poll(world, 1).stderr and unseen(world) == [1]


@pytest.mark.parametrize(
    ("words", "runs"), [("I am away until Monday and will answer then.", 4), ("Next", 5)]
)
def test_an_exchange_with_an_unmarked_robot_ends(world, words, runs):
    exchange(world, "Hello")
    for turn in range(4):  # the same words within one second would be a replay
        date = {"Date": formatdate(time.time() - 60 * (turn + 1))}
        world.ask(quoting(world.sent[-1], words), reply_to=world.sent[-1], headers=date)
        poll(world)
    assert len(agent.runs(world)) == len(world.sent) == runs and world.unseen() == []
    sql(world, "UPDATE outgoing SET created = created - 120")  # a person takes longer
    answer(world, world.sent[-1], words, subject=f"Re: {world.phrase} again")


def test_check_shows_an_agent_only_what_it_may_read(world):
    world.ask("Hello", subject="From a contact")
    world.ask("Hello", subject="From a stranger", sender="eve@elsewhere.example")
    world.ask("Hello", subject="From a forger", sign=False)
    shown = world.run("check", "--json", env={"CLAUDE_MAIL_AGENT": "helper"}).stdout
    assert [mail["subject"].startswith("From a") for mail in json.loads(shown)] == [True, False, False]


@needs_gpg
def test_a_session_is_told_what_a_pipeline_in_its_thread_gave(world, ring, monkeypatch):  # noqa: F811
    Commands(world, ring, monkeypatch).add(shout="run: [tr, a-z, A-Z]")
    shouted = answer(world, exchange(world, "Hello"), "/run shout\nquietly")
    answer(world, shouted, "What does that mean?")
    assert "QUIETLY" in agent.runs(world)[1].prompt


def test_a_keyword_that_is_all_digits_stops_nothing(dovecot_world):
    world = dovecot_world
    tagged = world.deliver(world.mail("First"))
    with world.client() as client:
        client.add_flags([tagged], ["2027"])
    world.ask("Second")
    assert world.run("check").returncode == 0
    poll(world)
    assert sorted(text(mail).split("\n\n")[1] for mail in world.sent) == ["First", "Second"]
