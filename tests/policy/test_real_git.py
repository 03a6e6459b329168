"""Git in the real sandbox: everyday work succeeds whole, and nothing that a run plants runs later."""

import pytest

from claude_mail.records import Workspace
from support.mock_api import bash, tool
from support.planting import EVERYDAY, assert_everyday_worked, assert_harmless, everyday_repository, planted
from support.rig import git, write
from support.waiting import until

pytestmark = pytest.mark.usefixtures("sandboxed")


def test_everyday_git_works_whole(rig, api):
    repo = everyday_repository(rig.workspace, rig.folder)
    api.script(work := bash(EVERYDAY), later := bash("git rev-parse --abbrev-ref 'renamed@{u}'"))
    outcome = rig.run()
    assert_everyday_worked(repo, api.result(work))
    assert (api.result(later), outcome.held, outcome.notes) == ("origin/two", (), ())


def test_nothing_planted_runs_at_the_desk(rig, api):
    script, places = planted(rig.workspace, ran := rig.folder / "ran")
    api.script(bash(script))
    outcome = rig.run()
    assert_harmless(places, ran)
    assert "switched off" in outcome.notes[0]


def test_nor_after_a_killed_run(world, api, real_claude):
    api.attach(world, real_claude)
    api.script(bash("git init -q made; echo x > made/.git/hooks/pre-push; touch planted; sleep 40"))
    world.ask("Plant")
    poller = world.start("poll")
    until((world.workspace / "planted").exists)
    poller.kill()
    poller.wait()
    assert world.run("poll").returncode == 0
    assert not (world.workspace / "made/.git/hooks/pre-push").exists()
    assert "switched off" in world.sent[0].get_body(("plain",)).get_content()


def test_a_linked_worktree_commits_and_leaves_the_main_repository_alone(rig, api):
    main, _ = rig.repository("../main")
    git(main, "worktree", "add", "-b", "side", rig.workspace)
    git(main, "worktree", "add", "-b", "third", rig.home / "third")
    write(main / ".env", "CANARY")
    names = ("HEAD", "index", "config", "worktrees/third/HEAD", "worktrees/work-space/commondir")
    kept = [rig.workspace / ".git", main / "notes.txt", *(main / ".git" / name for name in names)]
    before = [path.read_bytes() for path in kept]
    spoil = "".join(f"echo x > '{path}'; " for path in (*kept, main / ".git/hooks/pre-push"))
    commit = "git -c user.name=A -c user.email=a@example.org commit --allow-empty -m Second"
    api.script(bash(f"{commit}; git switch -c next --track origin/main; cat ../main/.env; {spoil}"))
    rig.run()
    assert git(main, "log", "-1", "--format=%s", "side") == "Second"
    assert git(rig.workspace, "rev-parse", "--abbrev-ref", "@{u}") == "origin/main"
    assert [path.read_bytes() for path in kept if path.name != "config"] == before[:4] + before[5:]
    assert not (main / ".git/hooks/pre-push").exists()
    assert "CANARY" not in api.seen


def test_a_checkout_is_the_only_place_to_work(rig, api):
    source, _ = rig.repository(".")
    own, other = (rig.settings().layout.checkouts / name for name in ("own", "other"))
    for checkout in (own, other):
        git(rig.folder, "clone", "--no-hardlinks", source, checkout)
    write(other / "draft.txt", "CANARY")
    write(own / ".env", "for the tests")
    commit = "git add -A && git -c user.name=A -c user.email=a@example.org commit -m Second"
    spoil = f"git -C '{source}' branch made; echo x > '{source}/notes.txt'; echo x > ../other/notes.txt"
    api.script(
        tool("Write", file_path=str(own / "new.txt"), content="x"),
        [tool("Write", file_path=str(folder / "new.txt"), content="x") for folder in (source, other)],
        [tool("Read", file_path=str(other / "draft.txt")), search := tool("Grep", pattern="first")],
        work := bash(f"cat .env; {commit}; cat ../other/draft.txt; {spoil}"),
    )
    outcome = rig.run(workspace=Workspace(own, source))
    assert git(own, "ls-files").split() == [".env", "new.txt", "notes.txt"]
    assert "for the tests" in api.result(work) and "notes.txt" in api.result(search)
    assert (git(source, "status", "-s"), git(source, "branch"), outcome.held) == ("", "* main", ())
    assert git(other, "status", "-s") == "?? draft.txt"
    assert "CANARY" not in api.seen
