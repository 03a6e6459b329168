"""Schedules and follow-ups from end to end: by mail, at the desk, and under `watch`."""

import json
import time

from claude_mail.config.schedules import Schedule
from claude_mail.journal.db import Journal
from claude_mail.runs import timekeeping
from support import stand_in as agent
from support.commands import Commands, ring  # noqa: F401
from support.gpg import needs_gpg
from support.holding import BOB
from support.mock_api import MockApi, tool
from support.talk import answer, exchange, poll, press, sql, text
from support.waiting import until

STANDUP = {"name": "standup", "cron": "0 8 * * 1-5", "prompt": "Summarise yesterday's commits.\nBe brief."}


def add(world, name="standup", prompt="Look around"):
    with Journal(world.settings()) as journal:
        timekeeping.write(journal, name, Schedule(name, "0 8 1 1 *", prompt))


def fall_due(world, table="schedules", seconds=0):
    sql(world, f"UPDATE {table} SET due = ?", time.time() + seconds)


def test_a_schedule_and_a_follow_up_made_by_mail_with_the_real_cli(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        note = tool("mcp__mail__follow_up", minutes=120, prompt="See whether the build is green.")
        api.script(tool("mcp__mail__schedule", **STANDUP), note, "It waits for your go.")
        held = exchange(
            world, "Every weekday at 8, summarise yesterday's commits. Check the build in 2 hours."
        )
        shown = ["| Summarise yesterday's commits.", "| Be brief.", "| See whether the build is green."]
        assert all(line in text(held) for line in shown) and text(held).count(" 08:00 ") == 4
        assert not world.settings().schedules_file.exists()
        assert "It first runs on" in text(answer(world, held, "go"))

        breeding = [
            tool("mcp__mail__schedule", **STANDUP),
            tool("mcp__mail__follow_up", minutes=1, prompt="x"),
        ]
        api.script(*breeding, "Three commits.")
        fall_due(world)
        poll(world)
        run = world.sent[-1]
        assert text(run).startswith("Three commits.") and "▌ W" not in text(run)
        assert (run["To"], run["In-Reply-To"]) == (world.owner, None) and "standup" in run["Subject"]
        assert "Be brief." in json.dumps(api.requests[-1]) and "weekday" not in json.dumps(api.requests[-1])

        api.script("It is green.")
        fall_due(world, "follow_ups")
        poll(world)
        assert (
            text(world.sent[-1]).startswith("It is green.") and world.sent[-1]["Subject"] == held["Subject"]
        )
        assert all(words in json.dumps(api.requests[-1]) for words in ("Every weekday", "your own note"))
    listed = json.loads(world.run("schedules", "list", "--json").stdout)
    assert [(each["name"], each["last_result"]) for each in listed] == [("standup", "answered")]


def test_another_senders_schedule_shows_whose_rights_it_gets_and_none_of_the_owners_prompts(world):
    world.configure(ALLOWED_SENDERS=f"{world.owner} {BOB}")
    add(world, "salaries", "A private prompt")
    calls = agent.call("mcp__mail__schedule", **STANDUP), agent.call("mcp__mail__unschedule", name="salaries")
    agent.script(
        world, *calls, agent.call("mcp__mail__follow_up", minutes=5, prompt="Ask"), agent.say("Asked.")
    )
    exchange(world, "Change the schedules", sender=BOB)
    bobs, owners = sorted(world.sent, key=lambda mail: mail["To"] != BOB)
    assert f"not with those of {BOB}" in text(owners) and "private prompt" not in text(bobs)
    answer(world, owners, "go")
    assert "1 follow-up" in text(press(world, bobs, "Stop", sender=BOB))
    words = text(exchange(world, "schedules resume"))
    assert "No schedule is paused" in words and "standup: At 08:00" in words and "salaries" not in words


def test_at_the_desk(world):
    add(world)
    refused = world.run("schedules", "add", "x", "--cron", "@daily", "--prompt", "x", env={"CLAUDECODE": "1"})
    assert refused.returncode == 1 and "not an agent" in refused.stderr
    assert world.run("schedules", "add", "x", "--cron", "8 am", "--prompt", "x").returncode == 2
    often = ["schedules", "add", "standup", "--cron", "* * 29 2 *", "--prompt", "Look around"]
    assert "--replace" in world.run(*often).stderr
    assert "60 runs in an hour" in world.run(*often, "--replace").stderr
    assert "its answer goes to" in world.run("schedules", "run", "standup").stdout
    answer(world, world.sent[-1], "Tell me more")
    first, second = agent.runs(world)
    assert first.prompt.endswith("Look around") and (second.session, second.resumed) == (first.session, True)
    assert "answered, $0.01" in world.run("schedules").stdout
    assert world.run("schedules", "remove", "standup").returncode == 0
    assert "standup" not in world.settings().schedules_file.read_text()


@needs_gpg
def test_signed_commands_need_no_model_and_are_quiet_with_no_output(world, ring, monkeypatch):  # noqa: F811
    Commands(world, ring, monkeypatch).add(calm='run: ["true"]', loud="run: [echo, disk full]")
    add(world, "calm", "/run calm")
    add(world, "loud", "/run loud")
    fall_due(world)
    poll(world)
    assert [text(mail).split("\n")[0] for mail in world.sent] == ["disk full"] and not agent.runs(world)


def test_tasks_leave_mail_a_share_of_the_hour(world):
    for name in "abcd":
        add(world, name)
    world.configure(MAX_RUNS_PER_HOUR=4, MAX_PARALLEL=1)
    fall_due(world)
    poll(world)
    assert len(agent.runs(world)) == 3
    assert "Hello" in text(exchange(world, "Hello")) and len(agent.runs(world)) == 4


def test_watch_wakes_for_a_task_with_imap_down_and_keeps_to_the_hourly_limit(world):
    add(world, "first")
    add(world, "second")
    world.configure(MAX_RUNS_PER_HOUR=1)
    world.imap.stop()
    fall_due(world, seconds=1.5)
    world.start("watch")
    until(lambda: world.sent and sql(world, "SELECT 1 FROM requests WHERE wait_reason = 'hourly_limit'"))
    assert len(agent.runs(world)) == 1
    world.imap.start()
