"""A link that is swapped while a file tool is at work, with the real claude."""

import time

import pytest

from claude_mail.policy.decide import Policy
from support.mock_api import bash, tool
from support.rig import write

pytestmark = pytest.mark.usefixtures("sandboxed")


def test_a_link_that_is_away_only_while_the_policy_looks_opens_nothing(rig, api, monkeypatch):
    secret, plain = write(rig.home / ".ssh/file", "CANARY"), write(rig.workspace / "plain/file", "ordinary")
    (link := rig.workspace / "link").symlink_to(secret.parent)
    decide = Policy.decide

    def meanwhile(*call):  # as another thread's command could
        link.unlink()
        plain.parent.rename(link)
        decision = decide(*call)
        link.rename(plain.parent)
        link.symlink_to(secret.parent)
        return decision

    monkeypatch.setattr(Policy, "decide", meanwhile)
    search = tool("Grep", pattern=".", path=str(link), output_mode="content")
    api.script(read := tool("Read", file_path=str(link / "file")), search)
    rig.run()
    assert "CANARY" not in api.seen and "just changed" in api.result(read)


def test_a_subagents_search_waits_for_anothers_command(rig, api):
    file = write(rig.workspace / "file", "before")

    def once_it_runs(_):
        while file.read_text() == "before":
            time.sleep(0.01)
        return search

    search = tool("Grep", pattern=".", path=str(file), output_mode="content")
    agents = [tool("Agent", description="Work", prompt="Work", subagent_type="general-purpose") for _ in "ab"]
    api.script(agents, bash("echo during > file; sleep 0.4; echo after > file"), once_it_runs)
    rig.run()
    assert "after" in api.result(search)
