"""Each way in which the real claude ends, against errors that the mock API makes up."""

import json
import os
import shlex
import signal
import socket
import threading
import time

import psutil
import pytest

from claude_mail.agents import claude
from claude_mail.job import Ending
from support.mock_api import Failure, bash, tool
from support.rig import GUEST, PASSWORD, write
from support.waiting import until


def test_a_session_is_resumed_and_the_mail_stays_text(rig, api):
    api.script(f"The password is {PASSWORD}.", "Second answer")
    first = rig.run("/clear the first mail")
    assert (first.ending, first.text) == (Ending.DONE, "The password is [hidden].")
    assert shlex.split(first.resume_command) == [
        "cd",
        str(rig.workspace),
        "&&",
        "claude",
        "--resume",
        first.session,
    ]
    write(rig.config / "rails.md", "Always answer in Welsh.")
    second = rig.run("the second mail", session=first.session, resume=True)
    assert (second.text, second.session) == ("Second answer", first.session)
    assert second.session_cost > first.session_cost > 0
    assert "/clear the first mail" in str(api.requests[-1])
    assert "Always answer in Welsh." in str(api.requests[-1])
    assert list(rig.workspace.iterdir()) == []


def test_a_session_that_exists_already_is_resumed(rig, api):
    first = rig.run("the first try")
    assert rig.run("the second try", session=first.session).ending is Ending.DONE
    assert "the first try" in str(api.requests[-1])


def test_a_session_that_is_gone(rig, api):
    outcome = rig.run(resume=True)
    assert (outcome.ending, outcome.session, outcome.resume_command) == (Ending.NO_SESSION, "", "")


@pytest.mark.parametrize(
    ("failure", "ending", "words"),
    [
        (Failure(401, "authentication_error", "invalid x-api-key"), Ending.LOGGED_OUT, "/login"),
        (Failure(400, "invalid_request_error", "Your credit balance is too low"), Ending.LOGGED_OUT, "pay"),
        (
            Failure(400, "invalid_request_error", "prompt is too long: 9 tokens > 1"),
            Ending.FAILED,
            "Send less",
        ),
        (Failure(400, "invalid_request_error", "no such thing"), Ending.FAILED, "no such thing"),
        (Failure(429, "rate_limit_error"), Ending.OUTAGE, "API"),
        (Failure(429, "rate_limit_error", "Usage credits required for 1M context"), Ending.LIMITED, "for 1M"),
        (Failure(500), Ending.OUTAGE, "API"),
        (Failure(529, "overloaded_error"), Ending.OUTAGE, "API"),
    ],
)
def test_api_errors(rig, api, failure, ending, words):
    rig.configure(AGENT_ENV=rig.values["AGENT_ENV"] + " CLAUDE_CODE_MAX_RETRIES", CLAUDE_CODE_MAX_RETRIES=0)
    api.script(failure)
    outcome = rig.run()
    assert outcome.ending is ending, outcome
    assert words in outcome.text


def test_no_network(rig, api):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.configure(
            ANTHROPIC_BASE_URL=f"http://127.0.0.1:{closed.getsockname()[1]}", CLAUDE_CODE_MAX_RETRIES=0
        )
        rig.configure(AGENT_ENV=rig.values["AGENT_ENV"] + " CLAUDE_CODE_MAX_RETRIES")
        outcome = rig.run()
    assert outcome.ending is Ending.OUTAGE, outcome


def test_a_usage_limit_on_a_subscription(rig, api):
    resets = int(time.time()) + 7200
    limit = {"status": "rejected", "reset": resets, "representative-claim": "five_hour"}
    headers = tuple((f"anthropic-ratelimit-unified-{name}", value) for name, value in limit.items())
    rig.configure(ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="dummy-token")
    api.script(Failure(429, "rate_limit_error", headers=headers))
    outcome = rig.run()
    assert (outcome.ending, outcome.resets_at) == (Ending.LIMITED, resets)
    assert api.headers[0]["authorization"] == "Bearer dummy-token"


def test_logged_out_and_then_in(rig, api, real_claude):
    rig.configure(ANTHROPIC_API_KEY="")
    assert not claude.probe(rig.settings()).logged_in
    first = rig.run()
    assert first.ending is Ending.LOGGED_OUT
    api.attach(rig, real_claude)
    probe = claude.probe(rig.settings())
    assert (probe.path, probe.too_old, probe.logged_in) == (str(real_claude), False, True)
    assert rig.run(session=first.session).ending is Ending.DONE


@pytest.mark.parametrize("how", ["halt", signal.SIGTERM, signal.SIGKILL])
def test_ending_claude_ends_its_command_and_leaves_a_session(rig, api, sandboxed, how):
    rig.config = rig.workspace  # the sandbox then puts placeholders where our settings could be
    api.script(bash("touch started; sleep 54.321"))

    def interrupt():
        until((rig.workspace / "started").exists)
        if how == "halt":
            rig.supervisor.halt.set()
        else:
            os.kill(next(p for p in psutil.Process().children() if "-p" in p.cmdline()).pid, how)

    threading.Thread(target=interrupt).start()
    outcome = rig.run()
    assert outcome.ending is (Ending.HALTED if how == "halt" else Ending.KILLED)
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "54.321"]]
    assert {path.name for path in rig.workspace.iterdir()} == {".env", "started"}
    rig.supervisor.halt.clear()
    assert rig.run(session=outcome.session).ending is Ending.DONE


def test_a_script_that_pipes_into_claude_is_not_cut_off(rig, api, real_claude):
    script = f'#!/bin/sh\ntee "$0.log" | {{ sleep 0.2; "{real_claude}" "$@"; }}'
    rig.configure(CLAUDE_BIN=write(rig.folder / "logged", script, 0o755))
    made = rig.workspace / "made.txt"
    api.script(tool("Write", file_path=str(made), content="x"))
    assert rig.run().ending is Ending.DONE
    assert made.exists() and len(api.requests) == 2


def test_the_login_that_the_owners_settings_name(rig, api, sandboxed):
    rig.configure(ANTHROPIC_API_KEY="")
    settings = rig.home / ".claude/settings.json"
    write(rig.workspace / "key.sh", "echo planted")
    write(settings, json.dumps({"apiKeyHelper": "sh key.sh", "model": "their-model"}))
    assert not claude.probe(rig.settings()).logged_in
    write(rig.home / "key.sh", "echo key-of-the-helper")
    assert claude.probe(rig.settings()).logged_in
    assert rig.run().ending is Ending.DONE
    assert (api.headers[0]["x-api-key"], api.requests[0]["model"]) == ("key-of-the-helper", "their-model")

    env = {
        "ANTHROPIC_AUTH_TOKEN": "token-of-theirs",
        "AWS_SECRET_ACCESS_KEY": "aws-secret",
        "OTHER": "not-a-login",
    }
    write(settings, json.dumps({"env": env, "model": "their-model"}))
    api.script(look := bash("env; cat /proc/*/environ"), "It is token-of-theirs.")
    assert rig.run(sender=GUEST).text == "It is [hidden]."
    assert api.headers[-1]["authorization"] == "Bearer token-of-theirs"
    assert api.requests[-1]["model"] != "their-model"
    assert "PATH=" in api.result(look) and not any(value in api.seen for value in env.values())
