"""Many at once: slots, order, the workspace's turn, stop, status, progress and watch."""

import signal
import subprocess
import sys

import pytest

from support import stand_in as agent
from support.talk import alive, exchange, poll, sql, text, unseen
from support.waiting import until


def test_a_pass_keeps_listening_while_a_run_is_in_flight(world, tmp_path):
    agent.script(world, agent.wait_for(tmp_path / "gate"), when="Slow")
    world.ask("Slow")
    process = world.start("poll")
    agent.wait_for_runs(world)
    world.ask("Quick")
    until(lambda: world.sent)
    assert "Quick" in text(world.sent[0]) and 1 in unseen(world)
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0 and len(world.sent) == 2 and world.unseen() == []


def test_threads_share_the_slots_and_one_threads_mails_run_in_order(world):
    world.configure(MAX_PARALLEL=2)
    agent.script(world, agent.sleep(0.3), always=True)
    world.ask("A2", reply_to=world.ask("A1"))
    for name in "BCD":
        world.ask(name)
    poll(world)
    runs = agent.runs(world)
    assert max(sum(other.started <= run.started < other.finished for other in runs) for run in runs) == 2
    first, second = (next(run for run in runs if name in run.prompt) for name in ("A1", "A2"))
    assert first.finished < second.started and first.session == second.session
    assert len(world.sent) == 5


def test_only_one_thread_changes_the_workspace_and_waiting_is_off_the_clock(world, tmp_path):
    (world.workspace / "notes").write_text("x")
    agent.script(
        world,
        agent.call("Write", file_path="a", content="a"),
        agent.wait_for(tmp_path / "gate"),
        when="First",
    )
    agent.script(
        world,
        agent.call("Read", file_path="notes"),
        agent.call("Write", file_path="b", content="b"),
        when="Second",
    )
    world.ask("First")
    process = world.start("poll")
    until((world.workspace / "a").exists)
    world.configure(RUN_TIMEOUT=2)
    world.ask("Second")
    until(lambda: len(runs := agent.runs(world)) == 2 and runs[1].calls)
    for talk in ("Only talking", "More talk"):  # each takes a round of listening
        world.ask(talk)
        until(lambda talk=talk: any(talk in text(mail) for mail in world.sent))
    assert not (world.workspace / "b").exists()
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0 and (world.workspace / "b").exists()
    assert not any("RUN_TIMEOUT" in text(mail) for mail in world.sent)


def test_a_queued_stop_wins(world):
    world.ask("Stop.", reply_to=world.ask("Do something rash"))
    poll(world)
    [reply] = world.sent
    assert "Stopped" in text(reply) and not agent.runs(world) and world.unseen() == []


def test_status_and_stop_act_with_every_slot_taken_and_the_hour_spent(world):
    world.configure(MAX_PARALLEL=1, MAX_RUNS_PER_HOUR=1)
    agent.script(world, agent.spawn(), agent.sleep(60))
    asked = world.ask("Long", subject=f"{world.phrase} The long one")
    process = world.start("poll")
    [run] = until(lambda: [run for run in agent.runs(world) if run.children])
    world.ask("status")
    assert "The long one" in text(until(lambda: world.sent)[0])
    world.ask("STOP\n\nSent from my iPhone", reply_to=asked)
    assert process.wait(30) == 0
    assert len(world.sent) == 2 and "Stopped" in text(world.sent[1]) and world.unseen() == []
    assert not any(map(alive, [run.pid, *run.children])) and len(agent.runs(world)) == 1


def test_stop_in_a_quiet_thread_says_so(world):
    said = text(exchange(world, "stop"))
    assert "Nothing is running" in said and "Waiting" not in said and not agent.runs(world)


def test_the_owner_who_stops_another_senders_run_is_told_so(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner} bob@work.example")
    agent.script(world, agent.call("Bash", command="git push"))
    exchange(world, "Push", sender="bob@work.example")
    to_bob, to_owner = world.sent
    agent.script(world, agent.fail())
    world.ask("Go on", sender="bob@work.example", reply_to=to_bob)
    poll(world)
    exchange(world, "stop", reply_to=to_owner)
    told = sorted(mail.recipients[0] for mail in world.sent[2:] if "Stopped" in text(mail))
    assert told == [world.owner, "bob@work.example"]


def test_status_shows_others_only_their_own_requests(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner} bob@work.example")
    agent.script(world, agent.call("Bash", command="git push origin secret-plan"))
    exchange(world, "Push")
    assert "secret-plan" in text(exchange(world, "status"))
    assert "secret-plan" not in text(exchange(world, "status", sender="bob@work.example"))


def test_a_long_run_sends_one_progress_mail(world, tmp_path):
    agent.script(world, agent.wait_for(tmp_path / "gate"), agent.say("Done."))
    world.ask("Long")
    program = "from claude_mail import cli; from claude_mail.poll import slots\n"
    program += "slots.PROGRESS_AFTER = 0; cli.main(['poll'])"
    with subprocess.Popen([sys.executable, "-c", program], env=world.environ()):
        until(lambda: world.sent)
        world.ask("status")  # more rounds go by
        until(lambda: len(world.sent) > 1)
        (tmp_path / "gate").touch()
    assert [text(mail)[:7] for mail in world.sent] == ["Still w", "Running", "Done.\n\n"]


@pytest.mark.parametrize("server", ["world", "dovecot_world"])
def test_watch_answers_and_survives_a_restart_of_the_servers(request, server):
    world = request.getfixturevalue(server)
    process = world.start("watch")
    world.ask("Before")
    until(lambda: world.sent and not world.unseen())
    assert world.run("watch").returncode == world.run("poll").returncode == 0  # neither takes over
    for service in (world.imap, world.smtp):
        service.stop()
    until(lambda: sql(world, "SELECT 1 FROM facts WHERE name = 'trouble'"))
    for service in (world.imap, world.smtp):
        service.start()
    world.ask("After")
    until(lambda: len(world.sent) == 2)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0 and process.stderr.read().count("offline") == 1


def test_watch_obeys_changed_settings_at_once(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner} bob@work.example")
    world.start("watch")
    world.ask("Welcome", sender="bob@work.example")
    until(lambda: world.sent and not world.unseen())
    world.configure(ALLOWED_SENDERS=world.owner)
    world.ask("No longer", sender="bob@work.example")
    until(lambda: not world.unseen())
    assert len(agent.runs(world)) == 1


def test_a_waiting_request_is_dropped_when_its_sender_is_removed(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner} bob@work.example", MAX_RUNS_PER_HOUR=1)
    world.ask("One", sender="bob@work.example")
    world.ask("Two", sender="bob@work.example")
    poll(world)
    world.configure(ALLOWED_SENDERS=world.owner, MAX_RUNS_PER_HOUR=5)
    assert "removed" in poll(world).stderr and len(agent.runs(world)) == 1 and world.unseen() == []
