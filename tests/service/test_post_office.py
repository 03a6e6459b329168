"""The whole life of an install, among programs that we did not write."""

import json
import os
import shutil
import subprocess

from claude_mail.poll import lingering
from support import post_office, stand_in
from support.waiting import until


def test_from_setup_to_a_full_disk(request, tmp_path):
    if post_office.INSIDE:
        from_setup_to_a_full_disk()
    else:
        post_office.rerun_inside(request, tmp_path)


def from_setup_to_a_full_disk():
    with post_office.PostOffice() as office:
        stand_in.install(office)
        office.configure(CLAUDE_PERMISSION_MODE="acceptEdits", POLL_INTERVAL=60)
        refused = office.run("setup", "--set", "MAIL_FROM=boss@bot.example")
        assert "not owned by user" in refused.stderr and "MAIL_FROM" in refused.stderr
        succeed(office, "setup", "--scheduler", "cron")
        office.start_cron()
        a_conversation_under_cron(office)
        findings = {
            f["check"]: f["state"] for f in json.loads(succeed(office, "doctor", "--json"))["findings"]
        }
        assert [findings[check] for check in ("smtp", "latest mail", "scheduler")] == ["ok"] * 3
        until(lambda: not office.run("uninstall").returncode)  # once the last run has been wound up
        assert not lingering.until(office.settings())
        assert not subprocess.check_output(["crontab", "-l"])
        for room in (0, 40_000, 120_000, 200_000):
            a_full_disk_loses_nothing(office, room)


def succeed(office, *words):
    done = office.run(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def text(mail):
    return mail.get_body(("plain",)).get_content()


def a_conversation_under_cron(office):
    old = office.workspace / "old.db"
    old.write_text("rows")
    stand_in.script(office, stand_in.call("Bash", command="rm old.db"), stand_in.say("May I?"))
    [welcome] = office.received(1)
    office.reply("Räum bitte auf.")
    asking = office.received(2)[-1]
    assert "rm old.db" in text(asking) and old.exists()
    assert welcome["Message-ID"] in asking["References"] and "d=bot.example" in asking["DKIM-Signature"]

    office.reply("go")
    assert asking["Message-ID"] in office.received(3)[-1]["References"]
    assert not old.exists()
    first, second = stand_in.runs(office)
    assert "Räum bitte auf." in first.prompt and office.phrase not in first.prompt
    assert (second.session, second.resumed) == (first.session, True)


def a_full_disk_loses_nothing(office, room):
    before, ballast, mark = len(office.received()), office.state_dir / "ballast", f"(room for {room})"
    office.write(f"[ok:{office.phrase}] With {room} bytes free", mark)
    until(office.unseen)
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(office.state_dir).free - room)
    full = office.run("poll")
    assert "Traceback" not in full.stderr and (room or full.returncode)
    assert not full.returncode or "full" in full.stderr or "No space" in full.stderr
    ballast.unlink()
    succeed(office, "poll")
    office.received(before + 1)
    until(lambda: not any(map(os.path.isfile, (post_office.OFFICE / "queue").glob("[ai]*/*"))))
    [answer] = office.received()[before:]
    assert f"With {room} bytes free" in answer["Subject"] and not office.unseen()
    assert sum(mark in run.prompt and not run.resumed for run in stand_in.runs(office)) == 1
