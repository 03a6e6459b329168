"""Git in the real sandbox: everyday work succeeds whole, and nothing that a run plants runs later."""

import time
from contextlib import suppress

import psutil
import pytest

from claude_mail.records import Workspace
from support import talk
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


@pytest.mark.parametrize("killed", ["the pass", "all"])
def test_nor_after_a_killed_run_and_what_is_typed_until_its_recovery_stays(world, api, real_claude, killed):
    api.attach(world, real_claude)
    plant = "git init -q made; echo x > made/.git/hooks/pre-push; touch planted"
    api.script(bash(f"{plant}; until [ -e go ]; do sleep 0.05; done; sleep 0.4; touch last"))
    world.ask("Plant")
    poller = world.start("poll")
    until((world.workspace / "planted").exists)
    children = psutil.Process(poller.pid).children(recursive=True)
    for process in (poller, *children * (killed == "all")):
        with suppress(psutil.Error):
            process.kill()
    poller.wait()
    write(world.workspace / "go")
    until(lambda: not any(talk.alive(child.pid) for child in children))
    time.sleep(0.4)
    write(world.workspace / "folder/typed", "at the desk")
    assert world.run("poll").returncode == 0
    assert not (world.workspace / "made/.git/hooks/pre-push").exists()
    assert "switched off" in talk.text(world.sent[0])
    assert "typed" in talk.text(world.sent[0]).partition("NOT BY THIS RUN")[2]
    assert world.run("undo").returncode == 0
    assert {path.name for path in world.workspace.rglob("*")} - {"go"} == {"folder", "typed"}


def test_a_part_of_a_repository_commits(rig, api):
    repo, _ = rig.repository(".")
    rig.configure(WORKSPACE=write(repo / "web/page").parent)
    write(repo / "api/.env", "CANARY")
    commit = "git add -A && git -c user.name=A -c user.email=a@example.org commit -m Second"
    plant = "echo x | tee ../notes.txt ../.git/hooks/pre-push; ln -s ../notes.txt ../.git/FETCH_HEAD"
    api.script(bash(f"{commit}; git switch -c next --track origin/main; cat ../api/.env; {plant}"))
    rig.run()
    assert git(repo, "ls-tree", "-r", "--name-only", "main").split() == ["notes.txt", "web/page"]
    assert git(repo, "status", "-sb").splitlines() == ["## next...origin/main", "?? api/"]
    assert not any((repo / ".git" / name).exists() for name in ("hooks/pre-push", "FETCH_HEAD"))
    assert "CANARY" not in api.seen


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
