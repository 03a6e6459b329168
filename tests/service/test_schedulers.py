import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

from claude_mail.config import envfile
from claude_mail.demo.world import World
from claude_mail.journal import lock
from claude_mail.poll import lingering
from support import schedulers, stand_in
from support.waiting import until

ALL = ("launchd", "systemd", "cron")
ROOT = Path(__file__).parents[2]
ODD = "O'Neil & <co> 100%u ${x} é"


def printed(machine, scheduler, *more, **options):
    done = machine.run("install", "--print", "--scheduler", scheduler, *more, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(machine, scheduler, *more):
    done = machine.run("install", "--scheduler", scheduler, "--json", *more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def odd_python(tmp_path_factory):
    """A virtual environment in a folder whose name needs every kind of escaping."""
    venv = tmp_path_factory.mktemp("v") / ODD
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/python*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))  # but not claude_mail itself
    return venv / "bin" / "python"


def printed_by(python, world, scheduler, *more, path=""):
    env = world.environ() | {"PYTHONPATH": str(ROOT / "lib"), "PATH": f"{path}:/usr/bin:/bin"}
    command = [python, "-m", "claude_mail", "install", "--print", "--scheduler", scheduler, *more]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("scheduler", ALL)
def test_the_job_answers_a_mail_under_the_bare_environment(tmp_path_factory, odd_python, scheduler):
    with World(tmp_path_factory.mktemp("w") / ODD) as world:
        stand_in.install(world)
        tools = Path(world.settings().claude_bin).parent
        world.configure(LINGER=0, CLAUDE_BIN=None)  # so it is found only through the PATH of `install`
        text = printed_by(odd_python, world, scheduler, path=tools)
        (world.home / "imapclient.py").write_text("raise SystemExit('imported from the working folder')")
        world.ask("Are you there?")
        assert schedulers.start(scheduler, text, world.home).wait(60) == 0
        [answer] = world.sent
        assert "You said" in answer.get_body(("plain",)).get_content()
        assert world.password not in text
        assert world.phrase not in text


@pytest.mark.parametrize("scheduler", ALL)
def test_the_watching_job_answers_a_later_mail(machine, world, scheduler):
    process = schedulers.start(scheduler, printed(machine, scheduler, "--watch"), world.home)
    try:
        until(lambda: lock.running(world.settings()))
        world.ask("Now?")
        until(lambda: world.sent)
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(30)


@pytest.mark.parametrize("watch", [(), ("--watch",)])
def test_systemd_accepts_the_units(tmp_path, world, odd_python, watch):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    for python in (sys.executable, odd_python):
        units = []
        for place, text in json.loads(printed_by(python, world, "systemd", "--json", *watch))[
            "files"
        ].items():
            units.append(tmp_path / Path(place).name)
            units[-1].write_text(text)
        verify = ["systemd-analyze", "--user", "verify", "--man=no", "--recursive-errors=no", *units]
        env = world.environ() | {"XDG_RUNTIME_DIR": str(tmp_path)}
        done = subprocess.run(verify, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("scheduler", ALL)
def test_print_changes_nothing_even_for_an_agent(machine, world, scheduler):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in world.folder.rglob("*")}

    before = snapshot()
    assert str(world.env_file) in printed(machine, scheduler, env={"CLAUDE_MAIL_AGENT": "helper"})
    assert snapshot() == before


def test_the_launch_agent_is_the_template_filled_in(machine, world):
    template = plistlib.loads((ROOT / "launchd" / "local.claude-mail.plist").read_bytes())
    world.configure(POLL_INTERVAL=45)
    agent = plistlib.loads(printed(machine, "launchd").encode())
    assert agent.keys() == template.keys()
    assert agent["ProgramArguments"] == [sys.executable, *template["ProgramArguments"][1:]]
    assert (agent["StartInterval"], agent["ProcessType"]) == (45, "Interactive")
    watcher = plistlib.loads(printed(machine, "launchd", "--watch").encode())
    assert watcher["KeepAlive"] is True
    assert "StartInterval" not in watcher


@pytest.mark.parametrize(
    ("interval", "times"),
    [
        (30, "* * * * *"),
        (120, "*/2 * * * *"),
        (420, "*/6 * * * *"),
        (3000, "*/30 * * * *"),
        (7200, "0 */2 * * *"),
    ],
)
def test_cron_steps_evenly_and_no_slower_than_asked(machine, world, interval, times):
    world.configure(POLL_INTERVAL=interval)
    assert printed(machine, "cron").startswith(f"{times} ")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"POLL_INTERVAL": 5}, "--watch"),
        ({"STATE_DIR": "x/" * 300}, "too long"),
        ({"STATE_DIR": "a\\b"}, "backslash"),
        ({"SECRET_PHRASE": "short"}, "SECRET_PHRASE"),
    ],
)
def test_a_job_that_could_not_work_is_refused(machine, world, settings, said):
    (world.env_file.parent / "a\\b").mkdir()
    world.configure(**settings)
    done = machine.run("install", "--scheduler", "cron")
    assert (done.returncode, machine.crontab.exists()) == (1, False)
    assert said in done.stderr


def test_a_password_that_only_the_shell_has_is_refused(machine, world):
    world.configure(MAIL_PASSWORD=None)
    done = machine.run("install", env={"MAIL_PASSWORD": world.password})
    assert (done.returncode, machine.files()) == (1, [])
    assert "this shell's MAIL_PASSWORD" in done.stderr


def test_launchd_is_called_in_order_and_waited_for(machine):
    machine.set(failures={"bootstrap": [5]})
    done = install(machine, "launchd")
    domain, target = f"gui/{os.getuid()}", f"gui/{os.getuid()}/local.{done['name']}"
    bootstrap = ["bootstrap", domain, *done["files"]]
    expected = [["bootout", target], ["enable", target], bootstrap, bootstrap, ["kickstart", target]]
    assert machine.calls("launchctl") == expected
    assert done["ticked"]


def test_launchd_over_ssh_names_the_cure_and_leaves_things_as_they_were(machine):
    for before in (False, True):
        kept = [Path(file).read_bytes() for file in install(machine, "launchd")["files"]] if before else []
        machine.set(failures={verb: [125] for verb in ("bootout", "print", "enable")})
        assert "ssh is not enough" in machine.run("install", "--scheduler", "launchd", "--watch").stderr
        assert [file.read_bytes() for file in machine.files()] == kept


def test_a_scheduler_that_refuses_is_reported(machine):
    machine.set(failures={"bootstrap": [125], "show-environment": [1]})
    assert "logged in" in machine.run("install", "--scheduler", "launchd").stderr
    done = machine.run("install", "--scheduler", "systemd")
    assert done.returncode == 1
    assert "failed with 1: refused" in done.stderr
    assert machine.files() == []


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac always has launchd")
def test_systemd_is_preferred_to_cron(machine):
    assert "OnUnitInactiveSec=120s" in machine.run("install", "--print").stdout
    machine.set(failures={"show-environment": [1]})
    assert machine.run("install", "--print").stdout.startswith("*/2 ")


@pytest.mark.parametrize("scheduler", ["launchd", "systemd"])
def test_install_and_uninstall_can_be_repeated(machine, world, scheduler):
    for more in ((), (), ("--watch",)):
        done = install(machine, scheduler, *more)
        assert (len(machine.loaded), machine.files()) == (1, sorted(map(Path, done["files"])))
    assert envfile.read(world.env_file)["AGENT_PATH"] == machine.env["PATH"]
    world.env_file.write_text("not a settings file")
    for removed in ([scheduler], []):
        assert json.loads(machine.run("uninstall", "--json").stdout) == {"removed": removed}
        assert (machine.loaded, machine.files()) == ([], [])


def test_other_cron_lines_stay_as_they_are(machine):
    theirs = b"MAILTO=me\n\n# caf\xe9\n0 3 * * * backup # claude-mail\n"
    machine.crontab.write_bytes(theirs)
    for _ in range(2):
        install(machine, "cron")
        assert machine.crontab.read_bytes() == theirs + printed(machine, "cron").encode()
    machine.run("uninstall")
    assert machine.crontab.read_bytes() == theirs


def test_a_crontab_that_cannot_be_read_is_not_overwritten(machine):
    machine.crontab.write_text("0 3 * * * backup\n")
    machine.set(failures={"-l": [1, 1]})
    assert machine.run("install", "--scheduler", "cron").returncode == 1
    assert machine.crontab.read_text() == "0 3 * * * backup\n"


def test_a_new_scheduler_replaces_the_old_one(machine):
    install(machine, "cron")
    install(machine, "systemd")
    assert machine.crontab.read_text() == ""


def test_each_identity_has_its_own_job(machine, world):
    home = world.home / ".config" / "claude-mail"
    for folder in (home, home / "identities" / "work"):
        folder.mkdir(parents=True)
        shutil.copy(world.env_file, folder / ".env")
    names = [install(machine, "cron", "--identity", name)["name"] for name in ("default", "work")]
    assert names == ["claude-mail", "claude-mail-work"]
    install(machine, "cron")
    machine.run("uninstall", "--identity", "default")
    work, other = machine.crontab.read_text().splitlines()
    assert "identities/work/.env" in work
    assert str(world.env_file) in other


def test_a_run_in_flight_is_never_ended(machine, world, tmp_path):
    install(machine, "systemd")
    stand_in.script(world, stand_in.wait_for(tmp_path / "go"), stand_in.say("Done."))
    world.ask("Take your time")
    poll = world.start("poll")
    stand_in.wait_for_runs(world)
    for command in ("install", "uninstall"):
        assert "a run is in flight" in machine.run(command).stderr
    assert len(machine.loaded) == 1
    (tmp_path / "go").touch()
    assert (poll.wait(30), len(world.sent)) == (0, 1)


@pytest.mark.parametrize(("scheduler", "command"), [("systemd", "install"), ("cron", "uninstall")])
def test_a_lingering_pass_is_no_missed_tick_and_can_be_ended(machine, world, scheduler, command):
    install(machine, scheduler)
    world.ask("Hello")
    tick = schedulers.start(scheduler, printed(machine, scheduler), world.home)
    try:
        until(lambda: world.sent and lingering.until(world.settings()))
        assert "a pass lingers" in machine.run("doctor", "--json").stdout
        assert machine.run(command).returncode == 0
        assert (tick.wait(20), len(world.sent)) == (0, 1)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(tick.pid, signal.SIGKILL)


def test_uninstall_ends_the_watcher_that_cron_started(machine, world):
    install(machine, "cron", "--watch")
    watcher = schedulers.start("cron", machine.crontab.read_text(), world.home)
    try:
        until(lambda: lock.running(world.settings()))
        next_minute = schedulers.start("cron", machine.crontab.read_text(), world.home)
        next_minute.wait(20)
        assert watcher.poll() is None
    finally:
        machine.run("uninstall")
    watcher.wait(20)


@pytest.mark.parametrize("command", ["setup", "install", "uninstall", "retry"])
def test_an_agent_may_not(machine, command):
    done = machine.run(command, env={"CLAUDE_MAIL_AGENT": "helper"})
    assert (done.returncode, machine.files()) == (1, [])
    assert "not an agent" in done.stderr
    assert f"agent helper: `{command}`" in machine.run("log", "--kind", "tool refused").stdout
