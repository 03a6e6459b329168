"""Never lose a request, never run one twice."""

import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from claude_mail.demo.smtp_server import SmtpServer
from support import crashing
from support import stand_in as agent
from support.proxy import Proxy
from support.talk import alive, answer, exchange, folder, header, poll, quoting, sql, text, unseen
from support.waiting import until


@pytest.fixture
def make_pass(plain_world):
    return lambda fatal=0: crashing.make_pass(plain_world, fatal)


def assert_answered_once(world, asked, mark):
    replies = [mail for mail in world.sent if mail["In-Reply-To"] == header(asked, "Message-ID")]
    assert len({mail["Message-ID"] for mail in replies}) == 1, mark
    assert mark in text(replies[0])
    assert sum(mark in run.prompt and not run.resumed for run in agent.runs(world)) == 1, mark
    assert world.unseen() == []


def started(world, *steps):
    """A pass, once its agent has taken these steps and begun to hang."""
    reached = world.folder / f"reached-{time.time_ns()}"
    agent.script(world, *steps, agent.touch(reached), agent.sleep(100))
    process = world.start("poll")
    until(reached.exists)
    return process


def kill(process, number=signal.SIGKILL):
    process.send_signal(number)
    process.wait(30)


def test_killed_at_every_step_of_a_requests_life(plain_world, make_pass):
    world = plain_world
    world.ask("Count the steps")
    steps = int(make_pass()[1].split()[-1])
    assert steps > 20
    for step in range(1, steps + 1):
        asked = world.ask(mark := f"(killed at {step})")
        make_pass(step)
        assert make_pass()[0] == 0
        assert_answered_once(world, asked, mark)
    assert len(folder(world, "Sent")) == steps + 1


def test_killed_at_every_step_of_an_approval(plain_world, make_pass):
    world, log = plain_world, plain_world.folder / "ran"
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    step, killed = 0, True
    while killed:
        step += 3
        agent.script(world, agent.call("Bash", command=f"echo {step} >> {log}"))
        world.ask(f"Step {step}")
        assert make_pass()[0] == 0
        held = world.sent[-1]
        go = world.ask(quoting(held, "go"), reply_to=held)
        killed = make_pass(step)[0] != 0
        assert make_pass()[0] == 0
        ran = log.read_text().split().count(str(step)) if log.exists() else 0
        assert world.sent[-1]["In-Reply-To"] == header(go, "Message-ID")
        assert ran == 1 or (ran == 0 and re.search("interrupted|not run", text(world.sent[-1])))
    assert step > 20


@pytest.mark.parametrize("server", ["IMAP", "SMTP"])
def test_a_server_breaks_at_every_step(plain_world, make_pass, server):
    world = plain_world
    with Proxy(getattr(world, server.lower()).port) as proxy:
        world.configure(**{f"{server}_PORT": proxy.port})
        exchange(world, "Count the steps")
        for step in range(1, proxy.chunks + 1):
            asked = world.ask(mark := f"(cut at {step})")
            proxy.cut_at = proxy.chunks + step
            make_pass()
            proxy.cut_at = None
            assert make_pass()[0] == 0
            assert_answered_once(world, asked, mark)
        assert proxy.cuts >= 5


def test_the_socket_closes_after_the_first_fetch(plain_world):
    world = plain_world
    asked = [world.ask(f"(mail {number})") for number in range(3)]
    with Proxy(world.imap.port, cut_after=b"FETCH") as proxy:
        world.configure(IMAP_PORT=proxy.port)
        poll(world)
    for number, raw in enumerate(asked):
        assert_answered_once(world, raw, f"(mail {number})")


def test_a_fetch_with_no_content_marks_nothing(plain_world):
    world = plain_world
    world.ask("Hello")

    def empty(chunk):
        return re.sub(rb"(?s)BODY\[\] \{\d+\}\r\n.*Hello\r\n", b"BODY[] NIL", chunk)

    with Proxy(world.imap.port, rewrite=empty) as proxy:
        world.configure(IMAP_PORT=proxy.port)
        assert "no content" in poll(world, 1).stderr
        assert unseen(world) == [1] and not world.sent
        proxy.rewrite = None
        poll(world)
    assert len(world.sent) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_run_is_resumed_once_with_no_orphan_beside_it(world, number):
    world.ask("Build it")
    kill(started(world, agent.spawn()), number)
    [first] = agent.runs(world)
    assert any(map(alive, [first.pid, *first.children])) == (number == signal.SIGKILL)
    resumed = started(world)
    assert not any(map(alive, [first.pid, *first.children]))
    second = agent.runs(world)[1]
    assert (second.session, second.resumed) == (first.session, True) and "check what you had" in second.prompt
    kill(resumed, number)
    poll(world)
    assert (
        len(agent.runs(world)) == 2 and "interrupted twice" in text(world.sent[0]) and not alive(second.pid)
    )
    answer(world, world.sent[0], "Go on")
    assert agent.runs(world)[2].session == first.session


def test_an_agent_that_is_killed_alone_is_resumed_in_the_same_pass(world):
    agent.script(world, agent.crash(-signal.SIGKILL))
    assert "Build it" in text(exchange(world, "Build it"))
    assert [run.resumed for run in agent.runs(world)] == [False, True]


def test_work_that_was_begun_is_not_begun_again_when_its_session_is_gone(world):
    world.ask("Build it")
    kill(started(world, agent.call("Write", file_path="half", content="x")))
    agent.forget_sessions(world)
    poll(world)
    assert "not started again" in text(world.sent[0]) and "half" in text(world.sent[0])
    assert sum(not run.resumed for run in agent.runs(world)) == 1


def test_an_answer_outlives_an_smtp_outage(world):
    world.smtp.stop()
    world.ask("Hello")
    for _ in range(4):
        poll(world, 1)
    world.smtp.start()
    poll(world)
    assert not world.sent and unseen(world) == [1]  # it is backing off
    sql(world, "UPDATE outgoing SET not_before = not_before - 900")
    poll(world)
    assert len(world.sent) == len(agent.runs(world)) == 1 and world.unseen() == []


def test_a_resend_has_the_same_message_id(world):
    world.smtp.hang_up_after_data = True
    asked = world.ask("Hello")
    poll(world, 1)
    world.smtp.hang_up_after_data = False
    poll(world)
    assert len(world.sent) == 2
    assert_answered_once(world, asked, "Hello")


def test_an_answer_that_is_refused_for_good_is_kept_and_shown(world):
    world.smtp.refuse = "550 no such user"
    world.ask("Hello")
    assert [world.run("poll").returncode for _ in range(10)] == [1] * 4 + [0] * 6
    assert "550 no such user" in world.run("status").stdout
    world.smtp.refuse = None
    assert "Other" in text(exchange(world, "Other")) and len(agent.runs(world)) == 2
    assert b"Hello" in sql(world, "SELECT raw FROM outgoing_bytes ORDER BY outgoing")[0][0]


def test_the_second_smtp_server_takes_over(world):
    spare = SmtpServer(world.account)
    spare.start()
    world.configure(
        FALLBACK_SMTP_HOST="127.0.0.1", FALLBACK_SMTP_PORT=spare.port, FALLBACK_SMTP_PASSWORD=world.password
    )
    world.smtp.stop()
    world.ask("Hello")
    poll(world)
    spare.stop()
    assert len(spare.sent) == 1 and world.unseen() == []


def test_an_api_outage_spends_no_resume(world):
    world.ask("Hello")
    for _ in range(4):
        agent.script(world, agent.fail())
        poll(world)
    assert not world.sent
    kill(started(world))
    poll(world)
    assert (
        "You said" in text(world.sent[0])
        and [run.resumed for run in agent.runs(world)] == [False] + [True] * 5
    )


def test_an_outage_of_a_day_is_told(world):
    agent.script(world, agent.fail(), always=True)
    world.ask("Hello")
    poll(world)
    sql(world, "UPDATE requests SET paused_since = paused_since - 90000, pauses = 100, not_before = 0")
    poll(world)
    assert "gave up" in text(world.sent[0]) and world.unseen() == []


def test_a_closed_lid_is_off_the_clock(world, tmp_path):
    world.configure(RUN_TIMEOUT=3)
    agent.script(world, agent.wait_for(tmp_path / "gate"), agent.sleep(0.3))
    world.ask("Hello")
    process = world.start("poll")
    agent.wait_for_runs(world)
    process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    process.send_signal(signal.SIGCONT)
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0 and "You said" in text(world.sent[0])


def test_a_usage_limit_is_told_once_and_the_work_goes_on_at_the_reset(world):
    resets = time.time() + 7200
    agent.script(world, agent.usage_limit(resets))
    notice = exchange(world, "Hello")
    assert time.strftime("%H:%M", time.localtime(resets)) in text(notice)
    poll(world)
    assert len(agent.runs(world)) == 1 and unseen(world) == [1]
    sql(world, "UPDATE requests SET not_before = not_before - 7200")
    poll(world)
    assert len(world.sent) == 2 and "Hello" in text(world.sent[1]) and agent.runs(world)[1].resumed


def test_a_logged_out_agent_is_told_once_and_the_request_waits(world):
    agent.log_out(world)
    assert "waits" in text(exchange(world, "Hello"))
    poll(world)
    assert len(world.sent) == 1 and unseen(world) == [1]
    agent.log_out(world, False)
    poll(world)
    assert "Hello" in text(world.sent[1])


def test_a_paused_request_can_be_stopped(world):
    agent.script(world, agent.usage_limit(time.time() + 7200))
    assert "Stopped" in text(answer(world, exchange(world, "Hello"), "stop"))
    assert len(agent.runs(world)) == 1 and world.unseen() == []


def test_being_offline_is_one_line(world):
    world.imap.stop()
    said = "".join(poll(world, 1).stderr for _ in range(3))
    assert len(said.splitlines()) == len((world.state_dir / "claude-mail.log").read_text().splitlines()) == 1
    assert "offline" in said
    world.imap.start()
    assert poll(world).stderr == "working again\n"


def test_offline_a_failing_token_command_is_not_blamed(world):
    world.configure(MAIL_OAUTH_COMMAND="sleep 0.3; exit 1")
    assert "MAIL_OAUTH_COMMAND" in poll(world, 1).stderr
    world.imap.stop()
    assert "offline" in poll(world, 1).stderr


def test_a_mail_deleted_during_its_run_is_still_answered(dovecot_world):
    world = dovecot_world
    world.ask("Hello")
    process = started(world)
    with world.client() as client:
        client.delete_messages([1])
        client.expunge()
    kill(process)
    poll(world)
    assert "Hello" in text(world.sent[0])


def test_a_changed_uidvalidity_reruns_nothing_and_marks_the_right_mail(dovecot_world):
    world = dovecot_world
    world.configure(MAIL_FOLDER="Orders")
    first, second = world.mail("(first)"), world.mail("(second)")
    world.deliver(first, "Orders")
    kill(started(world))
    with world.client(None) as client:
        client.delete_folder("Orders")
    world.deliver(second, "Orders")
    world.deliver(first, "Orders")
    assert "ignored" not in poll(world).stderr
    assert_answered_once(world, first, "(first)")
    assert_answered_once(world, second, "(second)")
    assert world.unseen("Orders") == []


@pytest.mark.parametrize("loss", ["damaged", "deleted", "whole folder"])
def test_losing_the_journal_starts_nothing_twice(dovecot_world, loss):
    world = dovecot_world
    done = world.ask("(done)")
    poll(world)
    running = world.ask("(running)")
    process = started(world)
    with world.client() as client:
        until(lambda: client.noop() and 2 in client.search(["KEYWORD", "ClaudeMailStarted"]))
    kill(process, signal.SIGTERM)
    for file in world.state_dir.glob("journal.sqlite*"):
        file.unlink()
    if loss == "damaged":
        (world.state_dir / "journal.sqlite").write_bytes(b"rubbish" * 1000)
    elif loss == "whole folder":
        shutil.rmtree(world.state_dir)
    said = poll(world).stderr
    assert ("is damaged" in said, "journal is gone" in said) == (loss == "damaged", loss == "deleted")
    assert_answered_once(world, done, "(done)")
    assert_answered_once(world, running, "(running)")


def test_a_mail_that_the_server_cannot_serve_holds_up_no_other(plain_world):
    world, spoilt = plain_world, []
    asked = [world.ask(mark) for mark in ("(before)", "(spoilt)", "(after)")]

    def refuse(chunk):
        spoilt.extend(re.findall(rb"\(spoilt\)", chunk))
        if spoilt and re.search(rb"(?m)^\w+ OK .*FETCH", chunk):
            spoilt.clear()
            return re.sub(rb"(?m)^(\w+) OK .*FETCH.*", rb"\1 NO it cannot be converted\r", chunk)
        return chunk

    with Proxy(world.imap.port, rewrite=refuse) as proxy:
        world.configure(IMAP_PORT=proxy.port)
        assert "cannot be converted" in poll(world, 1).stderr
        assert unseen(world) == [2] and len(world.sent) == 2
        proxy.rewrite = None
        poll(world)
    for raw, mark in zip(asked, ("(before)", "(spoilt)", "(after)"), strict=True):
        assert_answered_once(world, raw, mark)


def patched_poll(world, patch):
    program = f"{patch}\nfrom claude_mail import cli; cli.main(['poll'])"
    return subprocess.run([sys.executable, "-c", program], env=world.environ(), timeout=60).returncode


def test_an_answer_that_cannot_be_put_together_is_told_and_blocks_nothing(world):
    agent.script(world, agent.call("Bash", command="git push"), when="Push")
    world.ask("Push")
    assert patched_poll(world, "from claude_mail.runs import worker; worker.refresh = None") == 0
    assert "failed on this machine" in text(world.sent[0]) and world.unseen() == []


LATE_STOP = """
from claude_mail.runs import conclusion, pauses
def late(run, outcome, real={0}):
    run.context.journal.update("requests", run.context.id, stopped=1)
    return real(run, outcome)
{0} = late
"""


def test_a_stop_that_comes_just_as_a_run_pauses_still_ends_it(world):
    agent.script(world, agent.usage_limit(time.time() + 7200))
    world.ask("Hello")
    patched_poll(world, LATE_STOP.format("pauses.pause"))
    assert "Stopped" in text(world.sent[-1]) and world.unseen() == []


def test_a_stop_that_comes_just_as_a_run_answers_still_drops_its_list(world):
    agent.script(world, agent.call("Bash", command="git push"))
    world.ask("Hello")
    patched_poll(world, LATE_STOP.format("conclusion._answer"))
    assert world.sent and not sql(world, "SELECT 1 FROM held WHERE state = 'waiting'")


def test_a_pass_whose_resend_got_through_has_succeeded(world, tmp_path):
    world.smtp.refuse = "451 later"
    agent.script(world, agent.wait_for(tmp_path / "gate"), when="Slow")
    world.ask("Quick")
    world.ask("Slow")
    process = world.start("poll")
    agent.wait_for_runs(world, 2)
    until(lambda: sql(world, "SELECT 1 FROM outgoing WHERE tries = 1"))
    world.smtp.refuse = None
    sql(world, "UPDATE outgoing SET not_before = 0")
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0 and len(world.sent) == 2
