"""The MCP server through the official client, and the plugin through the real claude."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from claude_mail import __version__
from support.faces import BEN, DAN, Failed, add_contacts, mcp_face, put, ran
from support.mock_api import MockApi, tool
from support.proxy import Proxy

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "plugin"


def test_schemas_are_small_and_only_harmless_tools_are_called_read_only(world):
    with mcp_face(world) as agent:
        tools = {tool.name: tool for tool in agent.tools()}
    changing = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert changing == {
        "mark",
        "tag",
        "move",
        "archive",
        "draft",
        "send",
        "reply",
        "send_draft",
        "switch_identity",
    }
    assert len(json.dumps([(name, t.description, t.input_schema) for name, t in tools.items()])) < 8000
    for command in (PLUGIN / "commands").iterdir():
        allowed = command.read_text().partition("allowed-tools: ")[2].partition("\n")[0].split(", ")
        harmless = {*tools, "Bash(claude-mail handoff:*)"} - {"send", "reply", "send_draft"}
        assert {name.rpartition("__")[2] for name in allowed} <= harmless


def test_one_connection_is_kept_sees_new_mail_and_comes_back(world):
    with Proxy(world.imap.port) as proxy, mcp_face(world) as agent:
        world.configure(IMAP_PORT=proxy.port)
        assert agent("list") == []
        uid = put(world)
        assert agent("list")[0]["uid"] == agent("read", uid=uid)["uid"] == uid
        with pytest.raises(Failed, match="cannot open folder"):
            agent("read", uid=uid, folder="New")
        put(world, folder="New")
        assert "New" in [folder["name"] for folder in agent("folders")]
        assert agent("stats")["total"] == 1 and proxy.connections == 1
        proxy.hang_up()
        assert agent("mark", uids=[uid], read=True)["changed"] == 1 and proxy.connections == 2
        world.imap.stop()
        with pytest.raises(Failed, match="cannot reach"):
            agent("list")
        world.imap.start()
        assert len(agent("list")) == 1


def test_arguments_as_models_write_them_and_the_other_tools(world):
    add_contacts(world)
    with mcp_face(world, label="") as agent:
        assert agent("draft", to="ben", cc=None, subject="Hi", body="x")["to"] == ["ben@work.example"]
        for arguments in ({}, {"uid": "x"}, {"uid": 1.5}, {"uid": True}, {"uid": 10**30}, {"uid": 1, "x": 1}):
            with pytest.raises(Failed, match=r"uid|UID|'x'"):
                agent("read", **arguments)
        assert [contact["name"] for contact in agent("contacts", text="OKRI")] == ["Ben Okri"]
        assert agent("whoami")["address"] == world.bot
        assert agent("status")["seconds_since_tick"] is None
        world.configure(POLL_INTERVAL=30)
        world.run("poll")
        status = agent("status")
        assert (status["poll_interval"], status["waiting"]) == (30, 0) and status["seconds_since_tick"] >= 0
    assert any(row["agent"].startswith("mcp") for row in ran(world, "log"))


def test_tools_take_the_commands_arguments(dovecot_world):
    world = dovecot_world
    add_contacts(world)
    world.configure(AGENT_SEND="true", AGENT_SQL="true")
    uid = put(world, "Lunch?")
    (world.home / "body.md").write_text("**Yes**")
    with mcp_face(world) as agent:
        assert "Lunch?" in agent("read", uid=str(uid), mark_read=False, html=False)["body"]
        assert len(agent("search", query="lunch", all_repos=True)) == 1
        assert agent("folders", folder="sent") == [{"name": "Sent", "use": "sent"}]
        assert (
            agent("mark", uid=uid, flag=True)["uids"] == agent("tag", uids=uid, add="a, b")["uids"] == [uid]
        )
        assert agent("sql", query="SELECT tags, 1e999 FROM mail")["rows"] == [["a b", "inf"]]
        answer = {"body_file": "body.md", "markdown": False, "cc": "dan"}
        for name, which in (("reply", {"uid": uid}), ("send", {"reply": uid})):
            agent(name, **which, **answer, token=agent("send_preview", reply=uid, **answer)["token"])
        assert agent("send_preview", subject="Hi", body="x")["to"] == [world.owner]
        for name, arguments, cure in (
            ("read", {"uid": uid, "mark_read": True}, "call `mark`"),
            ("read", {"uid": uid, "raw": True}, "plain text only"),
            ("delete", {"uids": [uid]}, "may not delete"),
            ("stats", {"box": "x"}, "takes folder, not 'box'"),
            ("mark", {"uid": 7, "uids": [uid], "read": True}, "not 'uid'"),
            ("send", {"subject": "Hi"}, "either body or body_file"),
        ):
            with pytest.raises(Failed, match=cure):
                agent(name, **arguments)
    assert [(sent.recipients, sent.get_content_type()) for sent in world.sent] == 2 * [
        ([BEN, DAN], "text/plain")
    ]
    assert world.unseen() == [uid]


def test_missing_settings_are_a_tool_error_not_a_dead_server(world):
    world.env_file.unlink()
    with mcp_face(world) as agent, pytest.raises(Failed, match="claude-mail setup"):
        agent("list")


def test_the_plugin_has_the_packages_version():
    assert json.loads((PLUGIN / ".claude-plugin" / "plugin.json").read_text())["version"] == __version__


def test_the_real_cli_validates_installs_and_runs_the_plugin(world, real_claude):
    add_contacts(world)
    put(world, subject="Zebra crossing")
    with MockApi() as api:
        env = world.environ() | api.settings(real_claude)
        env["PATH"] += f":{Path(sys.executable).parent}"

        def claude(*words):
            options = {"cwd": world.workspace, "stdin": subprocess.DEVNULL, "timeout": 120}
            done = subprocess.run([real_claude, *words], env=env, capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        for path in (PLUGIN, ROOT):
            assert "Validation passed" in claude("plugin", "validate", path)
        claude("plugin", "marketplace", "add", ROOT)
        claude("plugin", "install", "mailbox@claude-mail")
        api.script(listing := tool("mcp__plugin_mailbox_mail__list"), "Here it is.")
        claude("-p", "/inbox unread")
        assert "Zebra crossing" in api.result(listing) and "Give a table of UID" in api.seen
