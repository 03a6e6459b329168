import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from claude_mail import process
from claude_mail.job import Ending
from claude_mail.process import descendants
from support.waiting import until

# Each prints the pid of a sleeper that has got away in its own manner.
DAEMON = "import subprocess as s; print(s.Popen(['/bin/sleep', '60'], {}).pid, flush=True)"
ESCAPES = [DAEMON.format(how) for how in ("", "start_new_session=True", "env={}, process_group=0")]
DISOWNED = DAEMON.format("env={}, start_new_session=True")


def run(tmp_path, source, halt=None, timeout=30, **options):
    halt = halt or threading.Event()
    argv = [sys.executable, "-IS", "-c", source]
    return process.run(argv, cwd=tmp_path, env={}, scratch=tmp_path, halt=halt, timeout=timeout, **options)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("escape", ESCAPES)
def test_nothing_outlives_a_normal_end(tmp_path, escape):
    done = run(tmp_path, escape)
    assert (done.code, done.stopped) == (0, None)
    assert not alive(done.stdout)


def test_a_process_with_no_parent_session_or_marker_is_known_from_the_census(tmp_path, monkeypatch):
    monkeypatch.setattr(process.child, "_CENSUS", 0)
    wait = "import time\nwhile len(open('processes').readlines()) < 2: time.sleep(0.01)"
    assert not alive(run(tmp_path, f"{DISOWNED}\n{wait}").stdout)


def test_a_halt_ends_even_those_that_ignore_sigterm(tmp_path):
    halt = threading.Event()
    threading.Thread(target=lambda: until((tmp_path / "ready").exists) and halt.set()).start()
    deaf = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    done = run(tmp_path, f"{deaf}; {DISOWNED}; open('ready', 'w'); time.sleep(60)", halt)
    assert (done.stopped, done.code) == (Ending.HALTED, -9)
    assert not alive(done.stdout)


def test_a_timeout_ends_a_child_that_never_stops_talking(tmp_path):
    done = run(tmp_path, "while True: print('x' * 999)", timeout=0.3, limit=1000)
    assert (done.stopped, done.cut) == (Ending.TIMED_OUT, True)
    assert len(done.stdout) < 1020


def test_large_input_output_and_errors_do_not_deadlock(tmp_path):
    data = os.urandom(3_000_000)
    source = (
        "import sys; sys.stderr.write('e' * 10**6 + 'END'); sys.stdout.buffer.writelines(sys.stdin.buffer)"
    )
    done = run(tmp_path, source, input=data)
    assert (done.stdout, done.cut) == (data, False)
    assert (len(done.stderr), done.stderr[-3:]) == (process.child.MAX_STDERR, b"END")


def test_input_need_not_be_read(tmp_path):
    assert run(tmp_path, "raise SystemExit(3)", input=b"x" * 1_000_000).code == 3


def test_an_overlong_line_is_cut_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(process.child, "MAX_OUTPUT", 100_000)
    argv = [sys.executable, "-c", "print('a', 'x' * 300_000, 'b', sep='\\n', end='')"]
    with process.Child(argv, cwd="/", env={}, scratch=tmp_path, halt=threading.Event(), timeout=30) as child:
        first, cut, last = filter(None, child.lines())
    assert (first, last, type(cut)) == (b"a\n", b"b", process.child.Overlong)
    assert len(cut) < 100_000


def test_orphans_of_a_killed_pass_are_ended_and_nobody_else(tmp_path):
    source = (
        "import sys, threading, pathlib; from claude_mail import process\n"
        "process.run(['sh', '-c', 'sleep 60 & echo $$ $! > new; mv new pids; wait'], cwd=sys.argv[1], env={},"
        " scratch=pathlib.Path(sys.argv[1]), halt=threading.Event(), timeout=60)"
    )
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", source, tmp_path], env=env) as killed:
        until((tmp_path / "pids").exists)
        killed.kill()
    pids = (tmp_path / "pids").read_text().split()
    with subprocess.Popen(["sleep", "60"], env={descendants.MARKER: "another request"}) as bystander:
        descendants.enrol(tmp_path, {bystander.pid: time.time() - 3600})  # as if its pid had been reused
        assert all(map(alive, pids))
        process.end_orphans(tmp_path)
        assert not any(map(alive, pids))
        assert bystander.poll() is None
        bystander.kill()


def test_the_clock_skips_sleep_and_waits(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(process.child.time, "monotonic", lambda: now[0])
    clock = process.child.Clock()

    def after(seconds):
        now[0] += seconds
        return clock.tick()

    assert (after(1), after(3600), after(1)) == (1, 1, 2)
    with clock.stopped():
        now[0] += 2
    assert after(1) == 3
    clock.set(1, after=2)
    assert (after(1), after(2)) == (1, 2)


def test_the_environment_is_an_allowlist(rig, monkeypatch):
    for name in ("MAIL_PASSWORD", "ANTHROPIC_API_KEY", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("PATH", ".:/usr/bin")
    monkeypatch.delenv("USER", raising=False)
    rig.configure(AGENT_ENV="EXTRA", EXTRA="handed on", AGENT_PATH="~/tools")
    env = process.environment(rig.settings())
    assert "secret" not in env.values()
    assert env["USER"]
    assert env["EXTRA"] == "handed on"
    assert env["PATH"].split(":")[:3] == [f"{rig.home}/tools", "/usr/bin", f"{rig.home}/.local/bin"]
