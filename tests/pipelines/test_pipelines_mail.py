"""Pipelines from end to end: by mail, and at the command line."""

import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest

from claude_mail.poll import marks
from support import crashing
from support import stand_in as agent
from support.commands import Commands, ring  # noqa: F401
from support.gpg import Keyring, needs_gpg
from support.mock_api import MockApi, bash
from support.talk import alive, answer, exchange, poll, sql, text
from support.waiting import until

pytestmark = needs_gpg
STRIDE = 4  # every so many steps of a pass; 1 tries them all


@pytest.fixture
def commands(world, ring, monkeypatch):  # noqa: F811
    return with_commands(world, ring, monkeypatch)


def with_commands(world, ring, monkeypatch):  # noqa: F811
    commands = Commands(world, ring, monkeypatch)
    commands.log = world.folder / "log"
    commands.add(log=f"run: [tee, -a, {commands.log}]", words="description: Count\nrun: [wc, -w]")
    return commands


@pytest.fixture
def chat(world, commands):
    """The examples, and what their webhook is sent."""
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        world.configure(NOTIFY_URL=f"http://127.0.0.1:{server.server_port}/")
        world.configure(AGENT_PATH=sys.executable.rpartition("/")[0])
        commands.add_examples()
        yield posts
        server.shutdown()


@pytest.fixture
def model(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        yield api


def start_slow(world, commands):
    """Starts a pass, and returns when its second stage is running."""
    pid = world.folder / "pid"
    commands.add(slow=f"run: [sh, -c, 'echo $$ >> {pid}; exec sleep 60']")
    mail = world.ask("/run log | slow | log\na")
    process = world.start("poll")
    until(lambda: pid.exists() and pid.read_text())
    return mail, process, pid


def test_summarize_notify_and_reply_by_run(world, chat, model):
    model.script("The launch is on Friday.")
    reply = exchange(world, "/run summarize 1 | notify\n\nA long story of a launch.\n\nSent from my iPhone")
    assert chat == ["The launch is on Friday."] and text(reply).startswith(chat[0])
    assert "at most 1 plain" in model.seen and "A long story" in model.seen and "iPhone" not in model.seen
    assert sql(world, "SELECT count(*) FROM events WHERE kind = 'stage'") == [(2,)]
    assert not sql(world, "SELECT session FROM threads")[0][0]


def test_summarize_notify_and_reply_by_a_plan(world, chat, model):
    model.script("I will tell the team.\n\n```pipeline\nbrief\n```", "It is on Friday.", "They know now.")
    asking = exchange(world, "Summarise this and tell the team: a long story.")
    assert "Post the text to the team's chat." in model.seen and not chat
    shown = ("/run brief", "tell the team: a long story.", "at most 2 plain", "notify runs python3 notify.py")
    assert all(part in text(asking) for part in shown)
    reply = answer(world, asking, "go")
    assert chat == ["It is on Friday."]
    assert "They know now." in text(reply) and "| It is on Friday." in text(reply)


def test_an_agent_stage_is_under_the_rails(world, commands, model):
    commands.add(ship="prompt: Ship it.")
    model.script(bash("git push", dangerouslyDisableSandbox=True), "It waits.")
    reply = text(exchange(world, "/run ship | log"))
    assert "| git push" in reply and "Not run: `log`" in reply and not commands.log.exists()


def test_the_status_report_needs_no_model(world, chat):
    reply = text(exchange(world, "/run status top=2"))
    assert "load average" in reply and "free of" in reply and not agent.runs(world)


def test_a_go_does_not_cover_a_command_that_was_signed_anew(world, commands):
    agent.script(world, agent.say("```pipeline\nlog\nhello\n```"))
    asking = exchange(world, "Keep it")
    commands.add(log=f"run: [tee, {commands.log}]")
    again = answer(world, asking, "go")
    assert "has changed" in text(again) and not commands.log.exists()
    answer(world, again, "go")
    assert commands.log.read_text() == "hello\n"


def test_a_run_leaves_the_threads_session_alone(world, commands):
    commands.add(ask="prompt: Say something.")
    reply = answer(world, exchange(world, "Hello"), "/run ask")
    answer(world, reply, "And then?")
    first, stage, last = agent.runs(world)
    assert first.session == last.session != stage.session and last.resumed


def test_the_footer_counts_agent_stages_and_the_session_hears_of_its_plan(world, commands):
    commands.add(ask="prompt: Say something.")
    for said in ("```pipeline\nask\n```", "Forty-two.", "```pipeline\nask | log\n```"):
        agent.script(world, agent.say(said))
    planned = exchange(world, "Ask it")
    asking = answer(world, planned, "And keep that")
    assert "Forty-two." in agent.runs(world)[2].prompt
    released = answer(world, asking, "go")
    replies = (planned, asking, released, answer(world, released, "/run ask | ask"))
    assert [text(reply).rpartition("$")[2][:4] for reply in replies] == ["0.02", "0.01", "0.02", "0.02"]
    assert json.loads(world.run("commands", "run", "ask", "--json", input="").stdout)["cost"] == 0.01


def test_a_killed_pass_repeats_no_stage(world, commands):
    _, process, pid = start_slow(world, commands)
    process.kill()
    process.wait()
    poll(world)
    [reply] = world.sent
    assert "`slow`, was interrupted" in text(reply) and "not run again" in text(reply)
    assert commands.log.read_text() == "a\n" and not alive(int(pid.read_text()))


def test_wherever_the_pass_is_killed_no_stage_runs_twice(world, commands):
    def kill_at(step):
        world.ask(f"/run log | words | log\n{' '.join(['word'] * (step + 1))}")
        return crashing.make_pass(world, step)[1]

    world.configure(MAX_RUNS_PER_HOUR=1000)
    poll(world)
    steps, interrupted = int(kill_at(0).split()[-1]), 0
    for step in range(1, steps + 1, STRIDE):
        commands.log.write_text("")
        before = len(world.sent)
        kill_at(step)
        poll(world)
        whole = [" ".join(["word"] * (step + 1)), str(step + 1)]
        ran = [line.strip() for line in commands.log.read_text().splitlines()]
        assert ran == whole[: len(ran)] and len({m["Message-ID"] for m in world.sent[before:]}) == 1
        if "was interrupted" in text(world.sent[-1]):
            interrupted += 1
        else:
            assert ran == whole and text(world.sent[-1]).startswith(whole[1])
    assert interrupted


def test_losing_the_state_repeats_no_stage(dovecot_world, ring, monkeypatch):  # noqa: F811
    world = dovecot_world  # which keeps the keyword that outlives the state
    commands = with_commands(world, ring, monkeypatch)
    _, process, pid = start_slow(world, commands)
    with world.client() as client:
        until(lambda: client.noop() and client.search(["KEYWORD", marks.STARTED]))
    process.terminate()
    process.wait()
    shutil.rmtree(world.state_dir)
    poll(world)
    assert "not started again" in text(world.sent[-1])
    assert commands.log.read_text() == "a\n" and len(pid.read_text().split()) == 1


def test_stop(world, commands):
    mail, process, pid = start_slow(world, commands)
    world.ask("stop", reply_to=mail)
    assert process.wait(60) == 0
    assert any("Stopped" in text(sent) and "`slow`" in text(sent) for sent in world.sent)
    assert commands.log.read_text() == "a\n" and not alive(int(pid.read_text()))


def test_an_outage_pauses_and_goes_on_from_that_stage(world, commands):
    commands.add(ask="prompt: Say three words.")
    agent.script(world, agent.fail())
    agent.script(world, agent.say("one two three"))
    world.ask("/run log | ask | words\na")
    poll(world)
    sql(world, "UPDATE requests SET not_before = 0")
    poll(world)
    first, second = agent.runs(world)
    assert second.resumed and second.session == first.session
    assert text(world.sent[-1]).startswith("3\n") and commands.log.read_text() == "a\n"


def test_a_mail_that_the_pass_cuts_short_is_no_input(world, commands):
    assert "too long" in text(exchange(world, "/run words\n" + "many words here\n" * 25_000))


def test_without_commands_nothing_is_loaded(world):
    world.ask("/running late")
    imported = world.run("poll", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "You said" in text(world.sent[0]) and "claude_mail.runs" in imported
    assert "claude_mail.pipelines" not in imported


def test_sign_verify_list_and_run(world, commands):
    commands.write("head", "run: [head, -n, '{n}']\nargs: {n: integer}\nunattended: true")
    commands.write("broken", "run: wc -w")
    failed = world.run("commands", "verify")
    assert failed.returncode == 1 and "`head` is unsigned" in failed.stdout and "[wc, -w]" in failed.stdout
    assert world.run("commands", "sign", "head", "broken").returncode == 1
    assert not (commands.folder / "head.sig").exists()
    assert world.run("commands", "sign", commands.folder / "head.yaml").returncode == 0
    assert world.run("commands", "verify", "head", "words").returncode == 0
    listed = json.loads(world.run("commands", "list", "--json").stdout)
    states = {entry["name"]: (entry["ok"], entry["unattended"]) for entry in listed}
    assert states == {"broken": (0, 0), "head": (1, 1), "log": (1, 0), "words": (1, 0)}
    for words in (["head 1 | words"], ["head", "n=1", "|", "words"]):
        assert world.run("commands", "run", *words, input="a b\nc\n").stdout.strip() == "2"
    assert sql(world, "SELECT count(*) FROM events WHERE kind = 'stage'") == [(4,)]
    assert json.loads(world.run("commands", "run", "log", "--json", input="é\n").stdout)["output"] == "é\n"
    refused = world.run("commands", "run", "log | broken")
    assert (refused.returncode, refused.stdout) == (1, "") and "`broken` is unsigned" in refused.stderr
    assert world.run("commands", "run", "log |").returncode == 2


def test_signing_at_a_terminal(world, commands):
    commands.write("new", "run: [cat]")
    words = ["-m", "claude_mail", "commands", "sign", "new"]
    terminal = pexpect.spawn(sys.executable, words, env=world.environ())
    assert b"Signed new (new.yaml): runs ['cat']" in terminal.read()
    assert terminal.wait() == 0


@pytest.mark.skipif(not shutil.which("pinentry-curses"), reason="pinentry-curses is not installed")
def test_signing_with_a_passphrase(world, monkeypatch):
    with Keyring() as locked:
        (locked.home / "gpg-agent.conf").write_text(f"pinentry-program {shutil.which('pinentry-curses')}")
        locked.run("--passphrase", "open sesame", "--quick-gen-key", "owner@example.org", "ed25519", "sign")
        locked.owner = locked.run("-K", "--with-colons").decode().partition("fpr:")[2].split(":")[8]
        commands = Commands(world, locked, monkeypatch)
        commands.write("new", "run: [cat]")
        unasked = world.run("commands", "sign", "new")
        assert unasked.returncode == 1 and "sign in a terminal" in unasked.stderr
        words = ["-m", "claude_mail", "commands", "sign", "new"]
        terminal = pexpect.spawn(sys.executable, words, env=world.environ() | {"TERM": "xterm"})
        terminal.expect("Passphrase:")
        terminal.send("open sesame\r")
        assert b"Signed new" in terminal.read() and terminal.wait() == 0
        shutil.rmtree(locked.home / "private-keys-v1.d")
        assert text(exchange(world, "/run new\nhello")).startswith("hello")


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("pipeline: [new]", "new > new"),
        ("pipeline: [wrods]", "`wrods` is not a command"),
        ("pipeline: [words n=1]", "has no argument 'n'"),
        ("run: [sh, backup.sh]", "backup.sh is not in"),
        ("run: [./backup]", "./backup is not in"),
        ("run: [cat, '|', wc]", "no shell reads |"),
        ("run: [sort, '>', /dev/null]", "no shell reads >"),
        ("pipeline: [words, later]", ""),
        ("run: [python3, later.py, example.org]", ""),
    ],
)
def test_sign_warns_of_what_will_not_work(world, commands, source, warning):
    commands.write("new", source)
    commands.write("later", "run: [cat]")
    (commands.folder / "later.py").touch()
    done = world.run("commands", "sign", "new", "later")
    assert done.returncode == 0 and warning in done.stderr and bool(done.stderr) == bool(warning)


@pytest.mark.parametrize(
    ("run", "script", "said"),
    [
        ("[./job]", "#!/bin/sh\r\ndate\r\n", "job has Windows line ends (CRLF)"),
        ("[bash, job]", "\ufeffdate\n", "job starts with a byte-order mark"),
        ("[python3, job]", "print()\r\n", ""),
    ],
)
def test_sign_refuses_a_script_that_windows_spoilt(world, commands, run, script, said):
    commands.write("new", f"run: {run}")
    (commands.folder / "job").write_bytes(script.encode())
    done = world.run("commands", "sign", "new")
    assert said in done.stderr and (commands.folder / "new.sig").exists() == (not said)


def test_an_agent_may_look_but_not_sign_or_run(world, commands):
    env = {"CLAUDE_MAIL_AGENT": "helper"}
    assert "Count" in world.run("commands", "list", env=env).stdout
    for action in ("sign", "run"):
        done = world.run("commands", action, "log", env=env)
        assert done.returncode == 1 and f"`commands {action}` is for the owner" in done.stderr
    assert not commands.log.exists()
