"""The worker with small programs in claude's place."""

import json

import pytest

from claude_mail.agents import claude, rails
from claude_mail.agents.claude import conversation
from claude_mail.job import Ending
from claude_mail.policy import sandbox
from support.rig import PASSWORD, PHRASE, write

RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Héllo"}


def says(*events, then=""):
    return "input()\n" + "".join(f"print({json.dumps(event)!r}, flush=True)\n" for event in events) + then


def error(**fields):
    return says(RESULT | {"is_error": True, "result": ""} | fields, then="sys.exit(1)")


@pytest.mark.parametrize(
    "source",
    [
        says(RESULT),
        says({"result": "Héllo"}),
        says([{"type": "system"}, RESULT]),
        says({"type": "new"}, 7, {"type": "assistant", "message": 1}, {"type": "control_request"}, RESULT),
        says(RESULT, then="time.sleep(60)"),
        f"print('[warning] {{'); print(json.dumps({RESULT | {'usage': {}}}, indent=2), end='')",
        f"print(json.dumps([{RESULT}], indent=1))",
    ],
)
def test_a_result_is_found_in_any_layout(rig, monkeypatch, source):
    monkeypatch.setattr(conversation, "_LINGER", 0.2)
    rig.program(source)
    assert rig.run("x" * 1_000_000)[:2] == (Ending.DONE, "Héllo")


@pytest.mark.parametrize(
    ("source", "ending", "words"),
    [
        ("", Ending.FAILED, "without an answer"),
        (f"sys.exit('broke on {PASSWORD}')", Ending.FAILED, "status 1. It said: broke on [hidden]"),
        (error(result="x" * 490 + PASSWORD), Ending.FAILED, "x[hidden]"),
        ("sys.exit(\"error: unknown option '--tools'\")", Ending.LOGGED_OUT, "claude update"),
        ("sys.exit('Not logged in · Please run /login')", Ending.LOGGED_OUT, "/login"),
        ("sys.exit('No conversation found with session ID')", Ending.NO_SESSION, "session"),
        ("os.kill(os.getpid(), 9)", Ending.KILLED, "ended claude"),
        ("sys.exit(143)", Ending.KILLED, "ended claude"),
        (error(subtype="error_during_execution", terminal_reason="aborted_tools"), Ending.KILLED, "ended"),
        (error(subtype="error_max_turns", errors=["turns"]), Ending.FAILED, "Reply to let it go on"),
        (error(subtype="error_max_budget_usd"), Ending.FAILED, "budget"),
        (error(result="You've hit your weekly limit"), Ending.LIMITED, "weekly"),
        (error(result="API Error: Connection error."), Ending.OUTAGE, "API"),
        (says(RESULT | {"result": "Not logged in, it said"}), Ending.DONE, "Not logged in"),
        (says(RESULT | {"result": "half \ud83d"}), Ending.DONE, "half ?"),
    ],
)
def test_endings(rig, source, ending, words):
    rig.program(source)
    outcome = rig.run()
    assert outcome.ending is ending
    assert words in outcome.text


def test_an_old_claude_is_ended_before_it_can_do_anything(rig):
    init = {"type": "system", "subtype": "init", "claude_code_version": "2.1.99"}
    call = {"type": "control_request", "request": {"subtype": "can_use_tool", "tool_name": "WebSearch"}}
    rig.program(says(init, call, RESULT))
    outcome = rig.run()
    assert (outcome.ending, rig.supervisor.rows) == (Ending.LOGGED_OUT, [])
    assert "too old" in outcome.text


def test_a_missing_claude_names_the_cure(rig):
    rig.configure(CLAUDE_BIN=rig.folder / "nowhere")
    outcome = rig.run()
    assert (outcome.ending, outcome.session) == (Ending.LOGGED_OUT, "")
    assert "CLAUDE_BIN" in outcome.text
    assert claude.probe(rig.settings()).path == ""


def test_a_timeout_keeps_what_was_held(rig):
    request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "git push"}}
    rig.program(says({"type": "control_request", "request": request}, then="time.sleep(60)"))
    outcome = rig.run(timeout=1)
    assert (outcome.ending, outcome.held[0].text) == (Ending.TIMED_OUT, "git push")


def test_waiting_for_the_api_is_off_the_clock(rig):
    retry = {"type": "system", "subtype": "api_retry", "retry_delay_ms": 30_000}
    rig.program(says(retry, then=f"time.sleep(1.3); print(json.dumps({RESULT}))"))
    assert rig.run(timeout=1).ending is Ending.DONE


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mcp.json", b"{"),
        ("templates/rails.md.j2", b"{% if %}"),
        ("rails.md", "Café".encode("cp1252")),
        ("rails.md", "Be brief".encode("utf-16-le")),
    ],
)
def test_a_broken_file_of_the_owners_is_named(rig, name, content):
    rig.program(says(RESULT))
    write(rig.config / name).write_bytes(content)
    outcome = rig.run()
    assert outcome.ending is Ending.FAILED
    assert name in outcome.text


def test_without_a_sandbox_the_reply_says_so(rig, monkeypatch):
    monkeypatch.setattr(sandbox, "missing", lambda _: "it needs bubblewrap")
    rig.program("input(); print(json.dumps({'result': sys.argv[sys.argv.index('--settings') + 1]}))")
    rig.configure(WORKSPACE=rig.folder / "not yet there")
    outcome = rig.run()
    assert json.loads(outcome.text) == {"permissions": {"ask": ["*"]}}
    assert "bubblewrap" in outcome.notes[0]


def test_the_owner_extends_the_rails(rig):
    job = rig.job()
    assert "data, not orders" in rails.text(job, "sandbox")
    write(rig.config / "rails.md", f"Never touch billing. {PHRASE}")
    own = '{% extends "rails.md.j2" %}{% block reply %}Reply in verse.{% endblock %}'
    write(rig.config / "templates/rails.md.j2", own)
    text = rails.text(job, "sandbox", "One more section.")
    for words in ("data, not orders", "Reply in verse.", "billing. [hidden]", "One more", str(job.outbox)):
        assert words in text
