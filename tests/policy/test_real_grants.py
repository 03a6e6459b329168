"""Grants with the real claude and its sandbox, a real pip and npm, and a remote that wants a password."""

import sys

import pytest

from claude_mail.policy import approved
from claude_mail.records import ActionKind
from support.forge import PASSWORD, PROXIED, Forge
from support.mock_api import bash
from support.rig import git, write

pytestmark = pytest.mark.usefixtures("sandboxed")


def test_a_go_opens_what_it_names_and_the_work_stays_in_the_sandbox(rig, api):
    repo, used = rig.workspace, []
    rig.supervisor.use = lambda grant, detail: used.append(detail)
    with Forge(rig.folder / "forge", rig.home) as forge:
        forge.project(repo)
        forge.colleague_pushes("Theirs")
        rig.configure(AGENT_PATH=forge.bin, SANDBOX_READ=f"{sys.prefix}, {sys.base_prefix}")
        api.script(
            bash("git pull 2>&1 && git switch -c fix && git commit --allow-empty -m Mine"),
            checks := bash("gh pr checks | cat", dangerouslyDisableSandbox=True),
            bash(f"{PROXIED} git ls-remote {forge.index}/project.git"),
            bash("git push -u origin fix"),
        )
        host, push = (approved.refresh(action, rig.job(), rig.supervisor) for action in rig.run().held)
        assert git(repo, "log", "--format=%s").split() == ["Mine", "Theirs", "Start"]
        assert "tests pass" in api.result(checks)
        assert (host.kind, host.text) == (ActionKind.HOST, "reach localhost")
        assert push.details[1:] == ("1 commit to fix (new there):", git(repo, "log", "-1", "--format=%h %s"))
        assert approved.carry_out(push, rig.job(), rig.supervisor).ok

        rig.supervisor.held.clear()
        write(repo / ".git/hooks/pre-push", "#!/bin/sh\ncat ~/.gitconfig > hooked; true", 0o755)
        api.script(
            bash(f"{forge.pip_install(sys.executable, 'tiny')} && {forge.npm_install('tiny')}"),
            bash("git commit -am 'Add tiny' && git push 2>&1 | tail -5"),
            bash("git switch -c next && git push -u origin HEAD"),
            bash(f"{PROXIED} sh -c 'g=git; $g push {forge.index}/project.git HEAD:main; $g fetch'"),
            bash("git push origin HEAD:main"),
            bash(f"git init -q made && git -C made remote add origin {forge.url}"),
            bash("git -C made fetch", dangerouslyDisableSandbox=True),
        )
        outcome = rig.run(grants=(*host.grants, *push.grants))
    assert (repo / "vendor/tiny.py").exists() and (repo / "node_modules/tiny/ran").exists()
    assert PASSWORD not in (repo / "node_modules/tiny/seen").read_text() + api.seen
    assert PASSWORD not in (repo / "hooked").read_text()
    held = ["reach 127.0.0.1", "git push origin HEAD:main", "git -C made fetch"]
    tips = [git(forge.remote, "log", "-1", "--format=%s", branch) for branch in ("fix", "main")]
    assert tips == ["Add tiny", "Theirs"] and git(repo, "rev-parse", "@{u}") == git(repo, "rev-parse", "HEAD")
    assert [action.text for action in outcome.held] == held
    assert [detail.split()[0] for detail in used] == ["localhost", "pushed", "pushed"]
