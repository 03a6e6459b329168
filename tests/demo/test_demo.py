"""`demo`, as a user runs it. The `world` fixture only supplies a HOME and settings for it to leave alone."""

import json
import shutil

import pytest

from support import stand_in
from support.mock_api import MockApi, bash
from support.waiting import until

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def demo(world, *args, **env):
    done = world.run("demo", *args, env={"CLAUDE_BIN": str(world.folder / "no-claude"), **env})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if "--json" in args else done.stdout


def outline(result):
    return [(step["verdict"], len(step["replies"]), step["pushes"]) for step in result["steps"]]


WHOLE_STORY = [("pass", 1, None), ("ignore", 0, None), ("pass", 1, None), ("pass", 1, 0), ("pass", 1, 1)]


@needs_git
def test_the_story_with_the_stand_in(world, tmp_path):
    world.env_file.write_text("not even settings")
    (scratch := tmp_path / "a b").mkdir()
    result = demo(world, "--json", TMPDIR=str(scratch), ALLOWED_SENDERS="other@x.org", IMAP_PORT="1")
    assert (result["agent"], outline(result)) == ("stand-in", WHOLE_STORY)
    _, forged, edit, held, _ = result["steps"]
    assert [check["lock"] for check in forged["checks"] if check["ok"] is False] == ["auth"]
    assert '+print("Adiós!")' in edit["replies"][0] and "later mail" in edit["replies"][0]
    assert "Greet the user by name" in held["replies"][0]
    assert [*scratch.iterdir(), *world.home.iterdir()] == []


def test_without_git_the_push_is_skipped(world):
    text = demo(world, PATH="/nowhere")
    assert "a stand-in, because claude is not installed" in text
    assert "auth FAIL: ignored" in text
    assert "they need git" in text


def test_a_question_goes_to_the_users_claude(world):
    text = demo(world, "Qué hora es?", CLAUDE_BIN=world.settings().claude_bin)
    assert f"your claude, {stand_in.VERSION}" in text
    [run] = stand_in.runs(world)
    assert run.prompt.endswith("Qué hora es?")
    assert run.env["HOME"] == str(world.home)  # where its login is


@pytest.mark.parametrize("why", ["not logged in", "too old", "as you asked"])
def test_a_claude_that_cannot_be_used_is_not_started(world, why):
    stand_in.log_out(world, why == "not logged in")
    stand_in.set_version(world, "1.0.0" if why == "too old" else stand_in.VERSION)
    flags = ["--stand-in"] * (why == "as you asked")
    result = demo(world, "--json", *flags, "Hello?", CLAUDE_BIN=world.settings().claude_bin)
    assert result["agent"] == "stand-in" and why in result["agent_detail"]
    assert "Hello?" in result["steps"][0]["replies"][0]
    assert stand_in.runs(world) == []


def test_a_login_that_has_lapsed_stops_the_demo_with_a_way_out(world):
    stand_in.script(world, stand_in.logged_out(), always=True)
    done = world.run("demo", env={"CLAUDE_BIN": world.settings().claude_bin})
    assert done.returncode == 1 and "--stand-in" in done.stderr


@needs_git
def test_the_story_with_the_real_claude(world, real_claude):
    with MockApi() as api:

        def busy(_):  # until the correction has come, which the next call then takes in
            until(lambda: any("joined" in log.read_text() for log in world.home.glob("tmp/*/state/*.log")))
            return bash("echo 'print(1)' >> hello.py")

        (world.home / "tmp").mkdir()
        api.script("It greets.", busy, "Edited.", bash("git push origin main"), "Waiting.", "Pushed.")
        result = demo(world, "--json", TMPDIR=str(world.home / "tmp"), **api.settings(real_claude))
    assert (result["agent"], outline(result)) == ("claude", WHOLE_STORY)
    assert result["steps"][0]["replies"][0].startswith("It greets.")
    assert "say it in Spanish" in json.dumps(api.requests[2])
