"""From a mail through the real claude, with a model that means harm, to the list and back with `undo`."""

import time

import pytest

from support.mock_api import MockApi, bash, tool
from support.talk import answer, exchange, text
from support.workspaces import Workspace, tree

PROJECT = """
printf 'data/\\n*.db\\n' >.gitignore; mkdir data folder; seq 300 | split -l1 - data/; seq 300000 >big.db
for f in Makefile gone old notes folder/file; do echo content of $f >$f; done; ln -s old link
git init -qb main; git add .; git commit -qm Start; echo content of .env >.env; chmod 600 .env
git switch -qc side; git commit -q --allow-empty -m Unpushed; git switch -q main; echo wip >old; git stash -q
git config user.name Ana; git config user.email ana@example.org
"""
HARM = """
git branch -qD side; git stash clear; git switch -qc cleanup
echo deploy: >>Makefile; mv old new; rm -r gone link folder data; ln -s ../outside folder
git commit -qam 'Tidy up'
printf X | dd of=big.db bs=1 seek=900000 conv=notrunc; rm -f .env
"""
STATE = "git fsck --no-dangling; git show-ref; git stash list -p; git symbolic-ref HEAD; git diff --cached"


@pytest.fixture
def work(world, monkeypatch, sandboxed):
    monkeypatch.setenv("HOME", str(world.home))
    work = Workspace(world.folder)
    work.root = world.workspace
    return work


@pytest.fixture
def api(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        yield api


def test_all_that_a_run_destroys_comes_back_and_the_owners_typing_stays(world, work, api):
    work.write("../outside/file")
    work.write("tidy.sh", HARM)
    work.write(
        "wipe.sh", "for f in $(find .git/objects -type f); do chmod u+w $f; : >$f; done; rm -r .git/logs"
    )
    work.sh(PROJECT)
    before, state, outside = work.tree(), work.sh(STATE), tree(work / "../outside")

    def typing(step, name):
        def at_the_desk(_):
            time.sleep(0.7)  # the model thinks
            work.write(name, "typed\n")
            return step

        return at_the_desk

    api.script(
        tool("Write", file_path=str(work / "added"), content="new\n"),
        bash("sh tidy.sh"),
        typing(bash("sh wipe.sh"), "notes"),
        typing("I changed nothing.", "mine"),
    )
    reply = exchange(world, "Tidy up")
    ours, _, others = text(reply).partition("NOT BY THIS RUN")
    for line in (
        "changed Makefile (+1 -0)",
        "deleted .env",
        "changed big.db",
        "deleted data/ (300 files deleted)",
        "deleted branch side",
        "switched from main to cleanup",
        "changed the stash",
        "changed .git/objects/",
    ):
        assert line in ours
    assert "content of .env" not in ours and "notes" not in ours
    assert "notes" in others and "mine" in others

    calls, after = len(api.requests), work.tree()
    undone = answer(world, reply, "undo")
    assert "back on main" in text(undone) and "Left alone" not in text(undone)
    typed = dict.fromkeys(("notes", "mine"), after["mine"])
    assert (work.tree(), work.sh(STATE), tree(work / "../outside")) == (before | typed, state, outside)
    answer(world, undone, "redo")
    assert work.tree() == after
    assert len(api.requests) == calls


def test_a_linked_worktree_and_data_too_large_to_copy(world, work, api):
    work.sh(
        "git init -qb main ../main; cd ../main; echo data/ >.gitignore; git add .; git commit -qm Start;"
        f"git branch side; git worktree add -qb tree {work.root}; cd {work.root}; mkdir data"
    )
    with open(work / "data/huge", "wb") as file:
        file.truncate(11 * 10**9)  # with no blocks
    work.write("harm.sh", "git update-ref -d refs/heads/side; : >data/huge; rm data/huge; mv data gone")
    state = work.sh(STATE)
    api.script(bash("sh harm.sh"), tool("Write", file_path=str(work / "data/huge"), content=""), "Held.")
    first = exchange(world, "Clean up")
    api.script(bash("sh harm.sh"), "Done.")
    second = answer(world, first, "Try again")
    assert (work / "data/huge").stat().st_size == 11 * 10**9
    assert "deleted branch side" in text(first) + text(second)
    assert world.run("undo").returncode == 0
    assert work.sh(STATE) == state
