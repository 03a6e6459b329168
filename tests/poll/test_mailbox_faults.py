"""A request is found whoever looked at it, runs once whatever is lost, and blocks no other."""

import fcntl
import json
import re
import resource
import shutil
import time
from email import message_from_bytes, policy

import pytest

from claude_mail.journal import expiry
from claude_mail.journal.db import Journal
from support import stand_in as agent
from support.proxy import Proxy
from support.talk import exchange, poll, quoting, sql, text, unseen
from support.waiting import until


def read_in_webmail(world, raw, **options):
    uid = world.deliver(raw, **options)
    with world.client() as person:
        person.add_flags([uid], ["\\Seen"])
    return uid


def prompts(world):
    return [re.findall(r"\(\(.*?\)\)", run.prompt) for run in agent.runs(world)]


def move_out_and_back(world):
    with world.client() as person:
        if not person.folder_exists("Archive"):
            person.create_folder("Archive")
        person.move(person.search("ALL"), "Archive")
        person.select_folder("Archive")
        person.move(person.search("ALL"), "INBOX")


@pytest.mark.parametrize("server", ["world", "dovecot_world"])
def test_read_mail_runs_once_if_it_is_new_and_never_if_it_is_old(request, server):
    world = request.getfixturevalue(server)
    read_in_webmail(world, world.mail("((before the first pass))"))
    poll(world)
    read_in_webmail(world, world.mail("((moved in))"), arrived=time.time() - 600)
    new = read_in_webmail(world, world.mail("((new))"))
    checked = json.loads(world.run("check", "--json").stdout)
    assert [(mail["uid"], mail["verdict"]) for mail in checked] == [(new, "pass")]
    poll(world)
    move_out_and_back(world)
    assert poll(world).stderr == ""

    read_in_webmail(world, world.mail("((with the journal lost))"))
    shutil.rmtree(world.state_dir)
    with world.client() as person:
        person.remove_flags(person.search("ANSWERED"), ["\\Seen"])
    assert "marks it as answered" in poll(world).stderr
    read_in_webmail(world, world.mail("((renumbered))"))
    sql(world, "UPDATE facts SET value = json_set(value, '$.uidvalidity', 7) WHERE name = 'bookmark'")
    poll(world)
    assert prompts(world) == [["((new))"]] and len(world.sent) == 1


def test_strangers_cause_no_smtp_login_and_one_connection_at_most(world):
    exchange(world, "Hello")
    with Proxy(world.smtp.port) as proxy:
        world.configure(SMTP_PORT=proxy.port)
        for _ in range(2):
            world.ask("Spam", sender="eve@elsewhere.example")
            poll(world)
    assert proxy.connections <= 1 and len(world.smtp.logins) == 1


def test_a_read_mail_that_is_deferred_is_not_forgotten(world):
    poll(world)
    read_in_webmail(world, world.mail("Hello"))
    world.dns.stop()
    assert "deferred" in poll(world).stderr
    world.dns.start()
    poll(world)
    assert len(world.sent) == 1 and sql(world, "SELECT * FROM skipped") == []


@pytest.mark.parametrize(("refused", "cut"), [(b"ClaudeMail", 0), (b"STORE 1 ", 0), (b"STORE 1 ", 1)])
def test_a_refused_flag_holds_up_no_request(proxied, refused, cut):
    def alter(chunk):
        return chunk if refused not in chunk else None if cut else chunk.replace(b"STORE", b"SPOIL")

    world = proxied
    world.proxy.alter = alter
    world.ask("Spam", sender="eve@elsewhere.example")
    world.ask("Hello")
    poll(world)
    assert len(world.sent) == 1 and unseen(world) == ([] if refused == b"ClaudeMail" else [1])
    assert poll(world).stderr == ""
    with world.client() as person:
        assert person.search("ANSWERED") == [2]


def test_a_request_that_cannot_be_marked_is_marked_later_and_blocks_nothing(proxied):
    world = proxied
    world.proxy.alter = lambda chunk: re.sub(rb"STORE (?=1\b)", b"SPOIL ", chunk)
    world.ask("One")
    world.ask("Two")
    assert "cannot mark" in poll(world).stderr and unseen(world) == [1]
    world.proxy.alter = None
    poll(world)
    assert len(world.sent) == 2 and world.unseen() == []


def test_a_mail_that_breaks_the_connection_blocks_no_other_and_its_sender_is_told(proxied):
    world = proxied
    world.proxy.alter = lambda chunk: None if re.search(rb"FETCH 1\b.*PEEK\[\]", chunk) else chunk
    world.ask("((poison))")
    world.ask("((behind))")
    assert "uid 1 has to wait" in poll(world, 1).stderr and unseen(world) == [1]
    sql(world, "UPDATE skipped SET since = since - 3600, tries = 4, not_before = 0")
    poll(world)
    assert prompts(world) == [["((behind))"]] and world.unseen() == []
    assert "nothing was run" in text(world.sent[1])


def test_a_file_that_cannot_be_written_blocks_nothing_and_leaves_no_part(world):
    mail = message_from_bytes(world.mail("See the file", sign=False), policy=policy.SMTP)
    mail.add_attachment(bytes(3_000_000), "application", "zip", filename="big.zip")
    world.deliver(world.sign(mail.as_bytes()))
    world.ask("status")
    limit = resource.RLIMIT_FSIZE, (2_000_000, 2_000_000)
    assert world.run("poll", preexec_fn=lambda: resource.setrlimit(*limit)).returncode == 0
    assert len(world.sent) == 2 and sum("could not be saved" in text(mail) for mail in world.sent) == 1
    assert not agent.runs(world) and not list(world.state_dir.rglob("*big*"))


def test_an_answer_that_cannot_be_recorded_as_sent_is_not_sent_over_and_over(world, tmp_path):
    poll(world)
    sql(world, "CREATE TRIGGER full BEFORE UPDATE ON outgoing BEGIN SELECT raise(FAIL, 'disk full'); END")
    agent.script(world, agent.wait_for(tmp_path / "gate"), when="Slow")
    world.ask("Quick")
    world.ask("Slow")
    process = world.start("poll")
    until(lambda: world.sent)
    (tmp_path / "gate").touch()
    assert process.wait(30) == 1
    poll(world, 1)
    assert len(world.sent) == 1
    sql(world, "DROP TRIGGER full")
    poll(world)
    assert len(world.sent) == 3 and len({mail["Message-ID"] for mail in world.sent}) == 2


def test_a_restored_backup_reruns_nothing(world, tmp_path):
    """With no keywords on the server. It holds a running request, one that joined it, and a waiting go."""
    log, backup = tmp_path / "ran", tmp_path / "backup"
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits", MAX_PARALLEL=1)
    agent.script(world, agent.call("Bash", command=f"echo once >> {log}"), when="Hold")
    held = exchange(world, "Hold")
    agent.script(world, agent.wait_for(tmp_path / "gate"), agent.await_correction(), when="Slow")
    slow = world.ask("Slow")
    process = world.start("poll")
    agent.wait_for_runs(world, 2)
    world.ask("Use dayjs", reply_to=slow)
    world.ask(quoting(held, "go"), reply_to=held)
    states = "SELECT state FROM requests WHERE id > 1"
    until(lambda: sorted(sql(world, states)) == [("joined",), ("running",), ("waiting",)])
    backup.mkdir()
    sql(world, "VACUUM INTO ?", str(backup / "journal.sqlite"))
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0
    read_in_webmail(world, world.mail("After the backup"))
    poll(world)
    before = len(world.sent), len(agent.runs(world))

    shutil.rmtree(world.state_dir)
    shutil.copytree(backup, world.state_dir)
    poll(world)
    assert (len(world.sent), len(agent.runs(world))) == before and log.read_text() == "once\n"
    assert sql(world, states) == [("closed",)] * 3 and not sql(
        world, "SELECT 1 FROM held WHERE state = 'waiting'"
    )


@pytest.mark.parametrize("server", ["world", "dovecot_world"])
def test_sent_speaks_for_a_restored_backup_where_the_marks_are_missing(request, server):
    """As when the release before answered, or the owner has tidied up."""
    world = request.getfixturevalue(server)
    limit = agent.usage_limit(time.time() + 7200)
    for step, number in zip([limit] * 3 + [agent.say("Done")] * 2 + [limit], "123123", strict=True):
        agent.script(world, step, when=f"Paused {number}")
    unsent, *paused = (
        world.deliver(world.mail(body)) for body in ("Unsent", *map("Paused {}".format, "123"))
    )
    world.smtp.refuse = "451 later"
    poll(world, 1)
    sql(world, "DELETE FROM outgoing WHERE kind = 'notice'")
    sql(world, "UPDATE requests SET not_before = 0, told = ''")
    sql(world, "VACUUM INTO ?", str(world.folder / "backup"))
    world.smtp.refuse = None
    poll(world)  # the third gets only a notice
    sent, runs = len(world.sent), len(agent.runs(world))
    with world.client() as person:
        person.set_flags([unsent, *paused], ["\\Seen"])
        person.delete_messages(paused[:1])
        person.expunge()
    shutil.rmtree(world.state_dir)
    world.state_dir.mkdir()
    shutil.copy(world.folder / "backup", world.state_dir / "journal.sqlite")
    poll(world)
    assert (sent, len(world.sent), len(agent.runs(world))) == (4, 5, runs + 1)
    assert sql(world, "SELECT uid FROM events WHERE kind = 'answered'") == [(paused[2],)]


def test_a_persons_own_reply_to_a_waiting_request_is_not_taken_for_our_answer(dovecot_world):
    world = dovecot_world
    world.configure(MAIL_FOLDER="Orders")
    world.deliver(world.mail("Hello"), "Orders")
    with world.client("Orders") as person:
        person.add_flags([1], ["\\Answered"])
    poll(world)
    assert len(world.sent) == 1


@pytest.mark.parametrize("usual", [False, True])
def test_the_lock_outlives_a_deleted_state_dir(world, tmp_path, usual):
    if usual:
        world.configure(STATE_DIR=None)
    agent.script(world, agent.wait_for(tmp_path / "gate"))
    world.ask("Hello")
    process = world.start("poll")
    agent.wait_for_runs(world)
    shutil.rmtree(next(world.home.rglob("claude-mail")) if usual else world.state_dir)
    assert json.loads(world.run("poll", "--json").stdout)["skipped"]
    (tmp_path / "gate").touch()
    process.wait(30)
    poll(world)
    assert len(agent.runs(world)) == len(world.sent) == 1 and "You said" in text(world.sent[0])


def test_a_release_that_knows_only_the_lock_in_state_dir_is_not_joined(world):
    world.state_dir.mkdir()
    with (world.state_dir / "pass.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert json.loads(world.run("poll", "--json").stdout)["skipped"]


def test_a_pruned_journal_shrinks_and_an_empty_one_is_logged(world):
    file = world.state_dir / "journal.sqlite"
    with Journal(world.settings()) as journal:
        journal.remember("old", "x" * 13_000_000, -1)
    assert file.stat().st_size > 13_000_000
    with Journal(world.settings()) as journal:
        expiry.expire(journal)
        expiry.shrink(journal)
        assert sum(each.stat().st_size for each in world.state_dir.glob("journal*")) < 500_000
    file.write_bytes(b"")
    assert "is empty" in poll(world).stderr


def test_a_stop_is_heard_while_the_settings_are_invalid_and_nothing_else_is(world):
    agent.script(world, agent.sleep(100), when="Slow")
    slow = world.ask("Slow")
    process = world.start("poll")
    agent.wait_for_runs(world)
    world.configure(MAX_PARALLEL="many")
    world.ask("((other))")
    world.ask("((dropped))", reply_to=slow)
    world.ask("stop", reply_to=slow)
    assert process.wait(30) == 1 and "MAX_PARALLEL" in process.stderr.read()
    assert "Stopped" in text(world.sent[-1]) and unseen(world) == [2]
    world.configure(MAX_PARALLEL=None)
    poll(world)
    assert prompts(world) == [[], ["((other))"]]
