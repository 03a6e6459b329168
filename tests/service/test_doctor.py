import json
import os
import re
import time
from types import SimpleNamespace

import pytest

from claude_mail.journal.db import Journal
from claude_mail.service import cron, launchd
from support import stand_in
from support.commands import Commands, ring  # noqa: F401
from support.gpg import needs_gpg
from support.rig import write


@pytest.fixture(autouse=True)
def no_sandbox(world):
    """Whether this machine has a sandbox is not these tests' concern."""
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")


def examine(machine, **options):
    done = machine.run("doctor", "--json", **options)
    assert machine.world.password not in done.stdout + done.stderr
    assert machine.world.phrase not in done.stdout + done.stderr
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == any(finding["state"] == "fail" for finding in findings)
    return findings


def said(findings, state):
    return {f["check"]: f"{f['detail']} {f['cure']}" for f in findings if f["state"] == state}


def test_no_job_and_no_mail_are_only_notes(machine, world):
    findings = examine(machine)
    assert said(findings, "fail") == {}
    assert {"scheduler", "latest mail"} <= said(findings, "note").keys()
    assert {"settings", "files", "imap", "smtp", "dns", "claude"} <= said(findings, "ok").keys()
    assert (world.sent, stand_in.runs(world), world.state_dir.exists()) == ([], [], False)


def test_a_good_mail_passes_before_and_after_its_answer(machine, world):
    machine.run("install", "--scheduler", "systemd")
    world.deliver(world.mail("Long ago"), "Junk", arrived=time.time() - 9000)
    world.ask("Hello")
    world.ask("Only the name matches", "Hi", f'"{world.owner}" <eve@else.example>')
    assert "good DKIM" in said(examine(machine), "ok")["latest mail"]
    assert len(world.unseen()) == 2
    world.run("poll")
    assert {"latest mail", "scheduler"} <= said(examine(machine), "ok").keys()


def test_a_tick_from_before_the_job_says_nothing_of_it(machine, world):
    world.run("poll")
    os.utime(world.state_dir / "pass.lock", (0, time.time() - 3600))
    machine.run("install", "--scheduler", "cron")
    assert "--linger" not in str(examine(machine))
    machine.crontab.write_text(machine.crontab.read_text().replace(" --linger", ""))  # as the release before
    old, ticks = (f["detail"] for f in examine(machine) if (f["check"], f["state"]) == ("scheduler", "note"))
    assert "no --linger" in old and "has not ticked yet" in ticks


@pytest.mark.parametrize(("name", "runs"), [("cron", True), ("crond", True), ("crontab", False)])
def test_the_cron_daemon_is_looked_for(monkeypatch, name, runs):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("psutil.process_iter", lambda _: [SimpleNamespace(info={"name": name})])
    assert cron.daemon_runs() is runs


def test_a_name_that_is_no_setting_is_noted(machine, world):
    world.configure(IMAP_LOGIN="bot", NPM_TOKEN="x", AGENT_ENV="NPM_TOKEN")
    assert "ignored: IMAP_LOGIN docs" in said(examine(machine), "note")["settings"]


def setting(**values):
    return lambda machine, world: world.configure(**values)


def installed_long_ago(machine, world, scheduler="cron"):
    machine.run("install", "--scheduler", scheduler)
    with Journal(world.settings()) as journal:
        journal.remember("installed", journal.fact("installed") - 7200)


def stale_tick(machine, world):
    installed_long_ago(machine, world, "launchd")
    os.utime(world.state_dir / "pass.lock", (0, time.time() - 3600))


def switched_off(machine, world):
    machine.run("install", "--scheduler", "systemd")
    machine.set(loaded=[])


def failed_when_scheduled(machine, world):
    world.run("poll", env={"MAIL_PASSWORD": "wrong"})


def internal_mail(machine, world):
    world.configure(MAIL_PROVIDER="purelymail")
    world.ask("Hi", sign=False, headers={"Authentication-Results": "purelymail.com; auth=pass"})


def open_secret_file(machine, world):
    (file := world.home / "phrase").write_text(world.phrase)
    file.chmod(0o644)
    world.configure(SECRET_PHRASE=None, SECRET_PHRASE_FILE=file)


FAULTS = {
    "no settings": (lambda m, w: w.env_file.unlink(), "settings", "claude-mail setup"),
    "misspelt": (setting(ALOWED_SENDERS="x"), "settings", "did you mean ALLOWED_SENDERS"),
    "short phrase": (setting(SECRET_PHRASE="abc"), "settings", "at least 8"),
    "nobody allowed": (setting(ALLOWED_SENDERS=None), "settings", "ALLOWED_SENDERS"),
    "open secret": (open_secret_file, "settings", "chmod 600"),
    "open settings": (lambda m, w: w.env_file.chmod(0o644), "files", "chmod 600"),
    "no workspace": (setting(WORKSPACE=".env/x"), "files", "WORKSPACE"),
    "imap down": (lambda m, w: w.imap.stop(), "imap", "IMAP_HOST"),
    "imap login": (setting(MAIL_USER="nobody"), "imap", "app password"),
    "imap folder": (setting(MAIL_FOLDER="Nowhere"), "imap", "MAIL_FOLDER"),
    "certificate": (setting(TLS_CA_FILE=None), "imap", "TLS_CA_FILE"),
    "smtp down": (lambda m, w: w.smtp.stop(), "smtp", "SMTP_HOST"),
    "smtp login": (setting(SMTP_PASSWORD="incorrect"), "smtp", "SMTP_PASSWORD"),
    "envelope": (lambda m, w: setattr(w.smtp, "refuse", "553 not yours"), "smtp", "MAIL_FROM"),
    "rails": (
        lambda m, w: w.env_file.with_name("rails.md").write_bytes(b"caf\xe9"),
        "files",
        "rails.md is not",
    ),
    "dns down": (lambda m, w: w.dns.stop(), "dns", "DNS_SERVER"),
    "no claude": (setting(CLAUDE_BIN="./missing"), "claude", "CLAUDE_BIN"),
    "not claude": (setting(CLAUDE_BIN="/usr/bin/false"), "claude", "CLAUDE_BIN"),
    "old claude": (lambda m, w: stand_in.set_version(w, "1.0.3"), "claude", "claude update"),
    "logged out": (lambda m, w: stand_in.log_out(w), "claude", "claude setup-token"),
    "switched off": (switched_off, "scheduler", "journalctl --user"),
    "never ticked": (installed_long_ago, "scheduler", "cron has not started"),
    "stale tick": (stale_tick, "scheduler", "60 min ago"),
    "last pass": (failed_when_scheduled, "last pass", "refused the login"),
    "no phrase": (lambda m, w: w.ask("Hi", "Hello"), "latest mail", "[ok:"),
    "no proof": (lambda m, w: w.ask("Hi", sign=False), "latest mail", "turn on DKIM"),
    "internal mail": (internal_mail, "latest mail", "between its own accounts"),
    "other address": (lambda m, w: w.ask("Hi", to="x@else.example"), "latest mail", "MAIL_ALIASES"),
    "junk": (lambda m, w: w.deliver(w.mail("Hi"), "Junk"), "latest mail", "never to junk"),
}


TOGETHER = [  # since each check stands alone
    ("imap down", "smtp down", "dns down", "no claude", "open settings"),
    ("switched off", "no workspace", "imap login", "not claude"),
    ("never ticked", "rails", "imap folder", "smtp login", "old claude"),
    ("stale tick", "certificate", "logged out"),
    ("last pass", "no phrase", "envelope"),
]
ALONE = [(fault,) for fault in FAULTS if not any(fault in group for group in TOGETHER)]


@pytest.mark.parametrize("faults", TOGETHER + ALONE, ids=", ".join)
def test_each_failure_names_its_cure(machine, world, faults):
    for provoke, _, _ in map(FAULTS.get, faults):
        provoke(machine, world)
    failures = said(examine(machine), "fail")
    for _, check, cure in map(FAULTS.get, faults):
        assert cure in failures[check]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux's sandbox needs programs")
def test_a_sandbox_that_cannot_start(machine, world):
    world.configure(CLAUDE_PERMISSION_MODE=None)
    (machine.folder / "bwrap").write_text("#!/bin/sh\necho 'no namespaces' >&2; exit 1\n")
    (machine.folder / "bwrap").chmod(0o755)
    assert "acceptEdits" in said(examine(machine), "fail")["sandbox"]


def test_mail_that_would_pass_now_points_to_retry(machine, world):
    uid = world.deliver(world.mail("Hi", to="alias@bot.example"))
    world.run("poll")
    world.configure(MAIL_ALIASES="alias@bot.example")
    assert f"claude-mail retry {uid}" in said(examine(machine), "note")["latest mail"]


def test_what_a_job_would_not_see_and_an_open_lock_are_noted(machine, world):
    assert "CLAUDE_MODEL" in said(examine(machine, env={"CLAUDE_MODEL": "x"}), "note")["settings"]
    world.configure(REQUIRE_AUTH_PASS="false")
    assert "forge" in said(examine(machine), "note")["settings"]


def test_mail_that_is_being_worked_on_is_no_replay(machine, world, tmp_path):
    stand_in.script(world, stand_in.wait_for(tmp_path / "go"))
    world.ask("Take your time")
    poll = world.start("poll")
    stand_in.wait_for_runs(world)
    assert "latest mail" in said(examine(machine), "ok")
    (tmp_path / "go").touch()
    poll.wait(30)


def test_an_open_state_folder_is_noted(machine, world):
    world.state_dir.mkdir()
    world.state_dir.chmod(0o755)
    assert "chmod 700" in said(examine(machine), "note")["files"]


def test_a_password_command_runs_once(machine, world):
    world.configure(MAIL_PASSWORD=None, MAIL_PASSWORD_COMMAND=f"echo >> ~/asked; echo {world.password}")
    assert said(examine(machine), "fail") == {}
    assert (world.home / "asked").read_text() == "\n"


def test_it_says_what_of_the_owners_claude_a_run_gets(machine, world):
    write(world.home / ".claude" / "CLAUDE.md", "Be brief.")
    write(world.home / ".claude.json", '{"mcpServers": {"db": {"command": "db-server"}}}')
    findings = examine(machine)
    assert "CLAUDE.md" in said(findings, "ok")["your claude"]
    assert "db (not in mcp.json)" in said(findings, "note")["your claude"]


def test_a_vacation_reply_is_no_failure(machine, world):
    world.ask("I am away", headers={"Auto-Submitted": "auto-replied"})
    assert "automatic" in said(examine(machine), "note")["latest mail"]


def test_folders_that_macos_protects(machine, world, monkeypatch):
    world.configure(WORKSPACE="~/Documents/work")
    assert "Full Disk Access" in machine.run("install", "--scheduler", "launchd").stdout
    monkeypatch.setenv("HOME", str(world.home))
    [warning] = launchd.protected_folders(world.settings())
    assert "~/Documents, which holds WORKSPACE" in warning


@needs_gpg
def test_a_pinned_key_that_cannot_sign_fails(machine, world, ring):  # noqa: F811
    revoked, lapsed = ring.new_key("r@b.example"), ring.new_key("l@b.example", subkey=True)
    ring.revoke(revoked)
    ring.run("--quick-set-expire", lapsed, "1d", "*", at=1_600_000_100)
    subkey = re.findall(r"fpr:+(\w+)", ring.run("--with-colons", "--list-keys", ring.owner).decode())[1]
    good = {"good": ring.owner, "subkey": subkey}
    bad = {
        "is not in the keyring": "AB12" * 10,
        "is revoked": revoked,
        "has expired": ring.new_key("e@b.example", expires="1d"),
        "has no signing subkey in force": lapsed,
    }
    machine.env["GNUPGHOME"] = str(ring.home)

    def pin(keys):
        entries = (f'[[contact]]\naddress = "{k}@b.example"\npgp_key = "{k}"\n' for k in keys.values())
        (world.env_file.parent / "contacts.toml").write_text("".join(entries))
        return [
            (f["state"], f["detail"].rpartition(", ")[2]) for f in examine(machine) if f["check"] == "keys"
        ]

    assert pin(good) == [("ok", "2 pinned keys in the keyring and in force")]
    assert pin(good | bad) == [("fail", fault) for fault in bad]


@needs_gpg
def test_commands_are_verified_and_their_variables_known(machine, world, ring, monkeypatch):  # noqa: F811
    commands = Commands(world, ring, monkeypatch)
    commands.add_examples()
    commands.write("new", "run: [cat]\nenv: [NEW_TOKEN]")
    world.configure(NOTIFY_URL="http://127.0.0.1:1/", NEW_TOKEN="x")
    findings = examine(machine)
    assert said(findings, "fail") == {} and "settings" not in said(findings, "note")
    assert "`new` is unsigned" in said(findings, "note")["commands"]
    (commands.folder / "notify.py").write_text("print()")
    assert "`notify` was edited" in said(examine(machine), "fail")["commands"]


def test_gnupghome_in_the_file_is_noted(machine, world):
    world.configure(GNUPGHOME=world.home / "ring")
    assert "export it" in said(examine(machine), "note")["settings"]
