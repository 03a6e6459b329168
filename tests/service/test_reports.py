import json
import signal

import pytest

from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Imap
from claude_mail.service import retry
from support import stand_in

AGENT = {"CLAUDE_MAIL_AGENT": "helper"}
STRANGER = "eve@else.example"


def data(world, *args, **options):
    done = world.run(*args, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def note(world, kind, detail="why", **more):
    with Journal(world.settings()) as journal:
        journal.note(kind, detail, **more)


def test_before_any_pass_nothing_is_made(world):
    assert "never" in world.run("status").stdout
    assert (data(world, "status")["last_tick"], data(world, "log")) == (None, [])
    assert not world.state_dir.exists()


def test_status_shows_runs_held_actions_cost_and_trouble(world, tmp_path):
    steps = (stand_in.wait_for(tmp_path / "go"), stand_in.call("Bash", command="git push origin main"))
    stand_in.script(world, *steps, stand_in.say("Held."))
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    world.ask("Ship it", f"Release [ok:{world.phrase}]")
    poll = world.start("poll")
    stand_in.wait_for_runs(world)
    during = data(world, "status")
    assert (during["pass_running"], [task["subject"] for task in during["running"]]) == (True, ["Release"])
    (tmp_path / "go").touch()
    poll.wait(30)
    world.imap.stop()
    world.run("poll")
    after = world.run("status").stdout
    assert all(words in after for words in ("git push origin main", "$0.01", "cannot reach IMAP"))


def test_log_gives_each_fate_with_its_reason_and_trust(world):
    world.ask("Good")
    forged = world.deliver(world.mail("Forged", sign=False))
    spam = world.deliver(world.mail("Spam", "=?utf-8?q?=1B]0;x=07Buy?=", STRANGER))
    world.run("poll")
    text = world.run("log").stdout
    assert all(words in text for words in ("good DKIM signature", "no DKIM signature", "ALLOWED_SENDERS"))
    assert "\x1b" not in text
    assert world.phrase not in text
    ignored = data(world, "log", "--kind", "Ignored,left")
    assert {event["uid"]: event["lock"] for event in ignored} == {forged: "auth", spam: "allowlist"}


@pytest.mark.parametrize(
    ("options", "details"),
    [
        (["-n", "2"], ["b", "c"]),
        (["--from", "EVE@"], ["a"]),
        (["--from", "%"], []),
        (["--uid", "7"], ["b"]),
        (["--agent", "helper"], ["c"]),
        (["--since", "1h"], ["a", "b", "c"]),
        (["--since", "Yesterday"], ["a", "b", "c"]),
        (["--since", "2999-01-01"], []),
    ],
)
def test_log_filters(world, options, details):
    note(world, "ignored", "a", sender=STRANGER, uid=6)
    note(world, "answered", "b", sender=world.owner, uid=7)
    note(world, "tool", "c", agent="helper")
    assert [event["detail"] for event in data(world, "log", *options)] == details


@pytest.mark.parametrize("words", ["log -n -1", "log --since soon", f"retry {'9' * 30}", "retry 1 --all"])
def test_bad_arguments_are_usage_errors(world, words):
    assert world.run(*words.split()).returncode == 2


def test_follow_goes_on_even_when_the_journal_is_replaced(world):
    note(world, "ignored", "too old")
    note(world, "ignored", "first")
    follower = world.start("log", "--follow", "--json", "-n", "1")
    assert json.loads(follower.stdout.readline())["detail"] == "first"
    note(world, "answered", "second")
    assert json.loads(follower.stdout.readline())["detail"] == "second"
    for file in world.state_dir.glob("journal.sqlite*"):
        file.unlink()
    note(world, "answered", "third")
    assert json.loads(follower.stdout.readline())["detail"] == "third"
    follower.send_signal(signal.SIGINT)
    assert follower.wait(10) == 130


def test_an_agent_sees_only_the_subjects_that_it_may_read(world):
    (world.env_file.parent / "contacts.toml").write_text(
        '[[contact]]\naddress = "bo@home.example"\npermissions = "x"'
    )
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    stand_in.script(world, stand_in.call("Bash", command="git push private-branch"), when="from Bo")
    world.ask("Hello", f"[ok:{world.phrase}] readable")
    world.ask("Hello", "private stranger", STRANGER)
    world.ask("Hello", "private forgery", sign=False)
    world.ask("Hello from Bo", f"[ok:{world.phrase}] private contact", "bo@home.example")
    world.run("poll")
    for command in (["log"], ["log", "--json"], ["status"], ["status", "--json"]):
        assert "private" in world.run(*command).stdout
        assert "private" not in world.run(*command, env=AGENT).stdout
    assert "readable" in world.run("log", env=AGENT).stdout
    world.configure(AGENT_READ="all")
    assert "private stranger" in world.run("log", env=AGENT).stdout


def test_an_agent_sees_no_other_identity_unless_it_is_listed(world):
    (folder := world.home / ".config/claude-mail/identities/work").mkdir(parents=True)
    (folder / ".env").write_text(world.env_file.read_text())
    assert world.run("log", "--identity", "work", env=AGENT).returncode == 1
    world.configure(AGENT_IDENTITIES="work")
    assert world.run("log", "--identity", "work", env=AGENT).returncode == 0


@pytest.mark.parametrize("server", ["world", "dovecot_world"])
def test_retry_gates_ignored_and_left_mail_again(request, server):
    world = request.getfixturevalue(server)
    (world.env_file.parent / "contacts.toml").write_text(
        '[[contact]]\naddress = "bo@home.example"\npermissions = "r"'
    )
    senders = (world.owner, "cy@home.example", "bo@home.example", STRANGER)
    answered, ignored, left, spam = (world.deliver(world.mail("Hello", sender=sender)) for sender in senders)
    world.run("poll")
    world.configure(ALLOWED_SENDERS=",".join(senders[:3]))
    refused = world.run("retry", ignored, answered)
    assert (refused.returncode, world.unseen()) == (1, [left])
    assert f"uid {answered}" in refused.stderr
    assert data(world, "retry", ignored)["uids"] == [ignored]
    world.run("poll")
    assert data(world, "retry", "--all")["uids"] == [left, spam]
    world.run("poll")
    assert [mail.recipients for mail in world.sent] == [[sender] for sender in senders[:3]]
    assert world.unseen() == []


def test_without_keywords_the_journal_names_the_ignored_mail(world):
    for kind, uid in (("ignored", 1), ("ignored", 2), ("accepted", 2), ("accepted", 3)):
        note(world, kind, uid=uid)
    with Journal(world.settings()) as journal, Imap(world.settings().imap) as imap:
        imap.open("INBOX")
        imap.keeps_keywords = False
        assert retry.ignored(journal, imap) == {1}


def test_retry_sends_a_refused_answer_without_a_second_run(machine, world):
    world.smtp.refuse = "550 mailbox full"
    world.ask("Hello")
    world.run("poll")
    with Journal(world.settings()) as journal:
        journal.rows("UPDATE outgoing SET tries = 10, not_before = 0")  # as after many passes
    world.run("poll")
    assert [letter["state"] for letter in data(world, "status")["unsent"]] == ["refused"]
    assert "claude-mail retry" in machine.run("doctor").stdout
    world.smtp.refuse = None
    assert data(world, "retry")["answers"] == 1
    world.run("poll")
    assert (len(world.sent), len(stand_in.runs(world)), data(world, "status")["unsent"]) == (1, 1, [])


def test_status_counts_deferred_mail_but_not_mail_that_was_left(world):
    assert "Deferred" not in world.run("status").stdout
    with Journal(world.settings()) as journal:
        for uid, again in enumerate((None, 0, 2e9), 1):
            journal.insert("skipped", uidvalidity=1, uid=uid, since=0, tries=1, not_before=again)
    assert data(world, "status")["deferred"] == 2
    assert "2 mails to be checked again" in world.run("status").stdout
