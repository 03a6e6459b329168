"""Whole passes with the real claude."""

import json
import re
import subprocess

import pytest

from support import talk
from support.mock_api import MockApi, tool
from support.races import race
from support.rig import write


@pytest.fixture
def api(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        yield api


def test_a_correction_that_races_with_the_end_or_a_kill_is_served_once(world, api):
    assert {race(world, api, number) for number in (1, 2, 3)} <= {"steered", "own turn"}


def test_a_session_goes_from_the_desk_to_mail_and_back(world, api, real_claude):
    def at_the_desk(*words):
        env = world.environ() | api.settings(real_claude)
        argv = [real_claude, "--permission-mode", "manual", "--output-format", "json", "-p", *words]
        return json.loads(subprocess.check_output(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL))

    folder = write(world.home / "elsewhere/CLAUDE.md", "Tabs, never spaces.").parent
    write(world.home / ".claude/commands/finish.md", "Finish $ARGUMENTS, and test it.")
    api.script("Half of it is migrated.", "All of it is migrated.")
    desk = at_the_desk("Migrate the tables")["session_id"]
    assert world.run("handoff", cwd=folder).returncode == 0
    assert "Half of it is migrated." in talk.text(world.sent[-1])
    reply = talk.text(mailed := talk.answer(world, world.sent[-1], "/finish the rest"))
    assert "All of it is migrated." in reply
    assert all(
        words in str(api.requests[-1]) for words in ("Half of it", "Finish the rest, and", "Tabs, never")
    )
    fork = re.search(r"claude --resume (\S+)", reply)[1]
    api.script(tool("Glob", pattern="*"), tool("Glob", pattern="*"), "The old tables are dropped.")
    assert at_the_desk("And now?", "--resume", fork)["session_id"] == fork != desk
    assert "All of it is migrated." in str(api.requests[-1])
    assert world.run("handoff", cwd=folder).returncode == 0
    assert "The old tables are dropped." in talk.text(world.sent[-1])
    talk.answer(world, mailed, "Thanks")
    first, second = talk.sql(world, "SELECT cost FROM requests WHERE cost > 0")
    assert first == pytest.approx(second)  # the desk's three calls are not the mail's
