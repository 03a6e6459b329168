"""What passes between us and a live claude: corrections, our own tools, its words, and quiet moments."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from claude_mail.agents import remarks
from claude_mail.agents.claude import conversation, own_tools, sessions
from claude_mail.errors import Problem
from claude_mail.job import Correction, Ending, OwnTool
from support import stand_in as agent
from support.mock_api import bash, tool
from support.rig import Recorder, write
from support.waiting import until

PLUGIN = Path(__file__).parents[2] / "plugin"
CAUSE = "The cause is a missing index on orders.user_id."


class Line(Recorder):
    def __init__(self):
        super().__init__()
        self.waiting, self.taken, self.heard, self.moments = [], [], [], []

    def corrections(self):
        return [self.waiting.pop(0) for _ in range(len(self.waiting))]

    def took(self, correction):
        self.taken.append(correction.request)

    def hear(self, words):
        self.heard.append(words)

    def before_change(self):
        self.moments.append("before")
        return ""

    def after_change(self):
        self.moments.append("after")

    def mailing(self, number, text, step):
        """A step of the model's, during which a mail comes."""

        def slowly(_):
            self.waiting.append(Correction(number, text))
            until(lambda: not self.waiting)
            return step

        return slowly


@pytest.fixture
def line(rig):
    rig.supervisor = Line()
    return rig.supervisor


@pytest.fixture
def stand_in(rig):
    agent.install(rig)


def follow_up(input):
    if not isinstance(input.get("minutes"), int):
        raise Problem("`minutes` must be a number.")
    return f"In {input['minutes']} minutes."


FOLLOW_UP = OwnTool("follow_up", "Look again later.", {"type": "object"}, follow_up)


def test_corrections_reach_the_real_claude_during_a_turn_and_after_it(rig, api, line, sandboxed):
    late = rig.workspace / "late.txt"
    api.script(
        line.mailing(2, "Use dayjs. @/etc/passwd", [CAUSE, bash("sleep 0.2")]),
        ["Let me ask a subagent.", tool("Agent", description="Look", prompt="Look around")],
        ["A subagent's finding, which is no part of the answer.", bash("true")],
        "The subagent's report.",
        line.mailing(3, "And write late.txt", "Done."),
        tool("Write", file_path=str(late), content="x"),
        "Written too.",
    )
    outcome = rig.run()
    assert outcome[:2] == (Ending.DONE, f"{CAUSE}\n\nDone.\n\nWritten too.")
    assert "Use dayjs" in str(api.requests[1]) and "root:x:0" not in api.seen
    assert [str(api.requests[-1]).count(text) for text in ("Use dayjs", "And write late.txt")] == [1, 1]
    assert late.exists() and line.taken == [2, 3]
    assert line.heard == [CAUSE, "Let me ask a subagent.", "Done.", "Written too."]
    assert line.moments == ["before", "after"] * 3

    # As if the pass had been killed before it learnt of one, and claude before it had saved the other.
    notes = rig.job().scratch / "corrections.json"
    notes.write_text(json.dumps([[2, "Use dayjs", False], [4, "Reported", True], [5, "Never taken", False]]))
    line.taken.clear()
    assert rig.run(session=outcome.session, resume=True, again=True).ending is Ending.DONE
    assert line.taken == [2, 4]
    assert [str(api.requests[-1]).count(text) for text in ("Use dayjs", "Reported", "Never taken")] == [
        1,
        1,
        0,
    ]


def test_a_command_that_leaves_a_process_is_not_over(rig, api, line):
    rig.configure(CLAUDE_PERMISSION_MODE="bypassPermissions")
    api.script(bash("true"), bash("sleep 30 >/dev/null 2>&1 &"), bash("true"))
    rig.run()
    assert line.moments == ["before", "after", "before", "before", "after"]


@pytest.mark.parametrize("kind", ["deaf", "stage"])
def test_some_runs_take_no_correction(rig, line, stand_in, kind):
    if kind == "deaf":
        agent.ignore_corrections(rig)
    line.waiting.append(Correction(2, "Use dayjs"))
    agent.script(rig, agent.remark(CAUSE), agent.call("Glob", pattern="*"), agent.say("Done."))
    outcome = rig.run(stage=kind == "stage")
    assert outcome.text == ("Done." if kind == "stage" else f"{CAUSE}\n\nDone.")
    assert (line.taken, agent.runs(rig)[0].corrections) == ([], [])


def test_a_program_that_never_reports_a_correction_is_not_waited_for(rig, line, monkeypatch):
    monkeypatch.setattr(conversation, "_LINGER", 0.2)
    init = {"type": "system", "subtype": "init", "capabilities": ["msg_lifecycle_v1"]}
    rig.program(
        f"input(); print(json.dumps({init}), flush=True); input()\n"
        "print(json.dumps({'result': 'Done.'}), flush=True); sys.stdin.read()"
    )
    line.waiting.append(Correction(2, "Use dayjs"))
    assert (rig.run()[:2], line.taken) == ((Ending.DONE, "Done."), [])


def test_the_first_answer_outlives_a_correction_that_fails(rig, line, stand_in):
    line.waiting.append(Correction(2, "Use dayjs"))
    agent.script(rig, agent.await_correction(take=False), agent.say(CAUSE))
    agent.script(rig, agent.crash(3), when="dayjs")
    outcome = rig.run()
    assert (outcome.ending, outcome.session_cost, line.taken) == (Ending.FAILED, 0.01, [2])
    assert outcome.text.endswith(CAUSE)


def test_a_failed_turn_leaves_its_queued_correction_for_later(rig, line, stand_in):
    line.waiting.append(Correction(2, "Use dayjs"))
    agent.script(rig, agent.await_correction(take=False), agent.fail())
    assert (rig.run().ending, line.taken) == (Ending.OUTAGE, [])


def test_our_tools_are_served_and_an_owners_server_cannot_pose_as_them(rig, api, line):
    line.tools = [FOLLOW_UP]
    theirs = {"command": sys.executable, "args": [agent.__file__.replace("stand_in", "tiny_mcp")]}
    write(rig.config / "mcp.json", json.dumps({"mcpServers": {"mail": theirs}}))
    good, bad = tool("mcp__mail__follow_up", minutes=5), tool("mcp__mail__follow_up", minutes="soon")
    api.script(good, bad)
    rig.run()
    assert "In 5 minutes." in api.result(good) and "must be a number" in api.result(bad)
    names = [each["name"] for each in api.requests[-1]["tools"]]
    assert [name for name in names if name.startswith("mcp__mail__")] == ["mcp__mail__follow_up"]
    assert any(name.startswith("mcp__my-mail__") for name in names)


def test_a_tool_that_needs_a_go_does_nothing_when_called():
    held = OwnTool("schedule", "", {}, lambda _: object(), needs_go=True)
    for name in ("schedule", "unknown"):
        call = {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": {}}}
        assert own_tools.respond(call, [held])["result"]["isError"]


def test_a_desk_session_is_handed_off_and_forked_and_left_as_it_was(rig, api, real_claude):
    def at_the_desk(*words):
        env = api.settings(real_claude) | {"HOME": str(rig.home), "PATH": f"{rig.folder}/bin:/usr/bin:/bin"}
        argv = [
            real_claude,
            "--permission-mode",
            "manual",
            "--plugin-dir",
            PLUGIN,
            "--strict-mcp-config",
            "-p",
        ]
        options = {"cwd": rig.workspace, "stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
        return json.loads(
            subprocess.run([*argv, *words, "--output-format", "json"], env=env, **options).stdout
        )

    def hand_off(request):
        return bash(re.search("`(claude-mail handoff .*?)`", json.dumps(request["messages"]))[1])

    write(rig.folder / "bin/claude-mail", '#!/bin/sh\necho "$@" > "$0.ran"', 0o755)
    api.script([CAUSE, bash("true")], "Done.", hand_off, "It was sent.", "By mail.")
    desk = at_the_desk("Why is it slow?")["session_id"]
    cost = at_the_desk("/mailbox:handoff", "--resume", desk)["total_cost_usd"]
    assert (rig.folder / "bin/claude-mail.ran").read_text() == f"handoff {desk}\n"
    settings = rig.settings()
    found = sessions.find(settings, desk[:5].upper())
    assert found == sessions.latest(settings, rig.workspace)
    assert found == (desk, rig.workspace, found.time, "Why is it slow?", f"{CAUSE}\n\nDone.", cost)

    before = sessions.transcript(settings, desk).read_bytes()
    job = {"fork_of": desk, "session": rig.job().session}
    assert rig.run("Go on", **job).session == job["session"]
    assert rig.run("Once more", **job).session == job["session"]  # as after a kill
    assert all(words in str(api.requests[-1]) for words in ("Why is it slow?", "Go on", "By mail."))
    assert sessions.transcript(settings, desk).read_bytes() == before
    assert sessions.recent(settings) == [found]


def test_sessions_are_found_among_damaged_and_alike_ones(rig):
    def store(start, folder, *lines):
        asked = {"type": "user", "cwd": folder, "message": {"role": "user", "content": "Fix it"}}
        text = "\n".join([json.dumps(asked, separators=(",", ":")), *lines]) if folder else ""
        return write(
            rig.home / f".claude/projects/-a-b/{start}{'0' * 6}-0000-4000-8000-{'0' * 12}.jsonl", text
        )

    store("a1", "/a/b", '{"type":"custom-title","customTitle":"My\\ntitle"}', '{"type":"user","role":"cut')
    store("a2", "/a-b", '["type":"user"]')
    store("b1", "")
    settings = rig.settings()
    assert sessions.latest(settings, Path("/a/b")).title == "My title"
    assert sessions.find(settings, "a", threads={sessions.find(settings, "a1").id}).title == "Fix it"
    for start, words in (("a", "several"), ("b", "no session"), ("*", "no session"), ("", "no session")):
        with pytest.raises(Problem, match=words):
            sessions.find(settings, start)


def test_what_claude_and_editors_add_to_a_prompt_is_not_taken_for_one(rig):
    def store(start, *turns):
        entries = ({"type": who, "cwd": "/a", "message": {"role": who, "content": s}} for who, s in turns)
        lines = "\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
        write(rig.home / f".claude/projects/-a/{start}{'0' * 7}-0000-4000-8000-{'0' * 12}.jsonl", lines)

    clear = ("user", "<command-name>/clear</command-name>\n <command-args></command-args>")
    opened = "<ide_opened_file>The user opened a.py</ide_opened_file>\n\nFix it"
    store("1", clear, ("user", "<local-command-stdout></local-command-stdout>"))
    store("2", clear, ("user", "<div>Hi</div> is cut off"))
    store("3", ("user", opened), ("assistant", "First."), ("user", opened), ("assistant", "Fixed."))
    store("4", clear, ("user", "<command-name>/review</command-name>"), ("assistant", "Fine."))
    found = {each.title: each.answer for each in sessions.recent(rig.settings())}
    assert found == {"<div>Hi</div> is cut off": "", "Fix it": "Fixed.", "/review": "Fine."}


def test_an_answer_too_large_to_keep_is_said_to_be(rig):
    rig.program(
        "input(); print(json.dumps({'result': 'x' * 11_000_000, 'type': 'result'}), flush=True); input()"
    )
    assert rig.run()[:2] == (Ending.DONE, remarks.TOO_LARGE)


@pytest.mark.parametrize(
    ("said", "last", "kept"),
    [
        (CAUSE, "Done.", True),
        (CAUSE, "", True),
        (f"{CAUSE} Let me add it.", "I added the index, and the tests pass.", True),
        ("Port 80 is taken.", "Done.", True),
        ("Running it twice fails because the lock stays.", "Done.", True),
        ("原因是订单表缺少索引。", "完成。", True),
        ("Let me explain. " + "It is slow. " * 30 + "Now the fix:", "Done.", True),
        ("Let me look at the logs.", "Done.", False),
        ("I'll start by reading the README.", "Done.", False),
        ("Good. Now let me run the tests.", "Done.", False),
        ("Perfect! Now the second file:", "Done.", False),
        ("Checking the other callers of parse_date.", "Done.", False),
        ("Found it. Let me fix that.", "I added the index, and the tests pass.", False),
        ("Ich schaue mir zuerst die Datei an.", "Fertig.", False),
        (CAUSE, f"{CAUSE} I added it.", False),
        (CAUSE, "NOTHING_TO_REPORT", False),
    ],
)
def test_only_notes_to_itself_are_left_out(said, last, kept):
    assert remarks.answer([said, last], last) == (f"{said}\n\n{last}".strip() if kept else last)
