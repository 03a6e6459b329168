"""Threads in checkouts of their own, by mail."""

import json
import shutil
import subprocess
import sys
import threading
import time

import pytest

from claude_mail.journal.db import Journal
from claude_mail.workspace.checkout import upkeep
from support import stand_in as agent
from support.mock_api import MockApi, bash
from support.rig import write
from support.talk import alive, answer, exchange, git, poll, quoting, sql, text
from support.waiting import until

POEM = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def desk(world):
    """The owner's repository, whose remote has its one commit."""
    work = world.workspace
    world.configure(CHECKOUT="thread")
    git(world.folder, "init", "--bare", "remote.git")
    git(work, "init")
    git(work, "remote", "add", "origin", "../remote.git")
    write(world.home / ".gitconfig", "[user]\nname = Ana\nemail = ana@home.example\n")
    write(work / "poem.txt", POEM)
    write(work / ".gitignore", ".env\n.venv/\nnode_modules/\n*.db\n__pycache__/\n")
    git(work, "add", "-A")
    git(work, "commit", "-m", "Start")
    git(work, "push", "-u", "origin", "main")
    return work


def will_run(world, command):
    agent.script(world, agent.call("Bash", command=command), agent.say("Done."))


def subject(world, words):
    return f"{words} [ok:{world.phrase}]"


def test_work_comes_home_is_applied_and_undone(world, desk):
    write(desk / "poem.txt", POEM.replace("line 1\n", "the owner's\n"))
    write(desk / ".git/hooks/reference-transaction", f"#!/bin/sh\ntouch {world.folder}/ran\n", 0o755)
    write(desk / ".git/hooks/post-index-change", f"#!/bin/sh\ntouch {world.folder}/ran\n", 0o755)
    commit = "git -c core.hooksPath=/dev/null commit -qam Nine"
    will_run(world, f"sed -i.db 's/line 9/nine/' poem.txt && {commit} && echo x > new && echo y > .envrc")
    first = exchange(world, "Do it", subject=subject(world, "Fwd: Fix the Poème!"))
    assert "uncommitted work at the desk: poem.txt" in text(first) and "switch mail/fix-the-poeme" in text(
        first
    )
    assert git(desk, "log", "--format=%s", "mail/fix-the-poeme").split() == ["Nine", "Start"]
    assert "nine" not in (desk / "poem.txt").read_text()

    index = (desk / ".git/index").read_bytes()
    applied = answer(world, first, "apply")
    assert (desk / "poem.txt").read_text() == POEM.replace("line 1\n", "the owner's\n").replace(
        "line 9", "nine"
    )
    assert (desk / "new").exists() and not (desk / ".envrc").exists() and "+y" in text(applied)
    assert (desk / ".git/index").read_bytes() == index
    assert "git ignores them: poem.txt.db" in text(applied) and 'Reply "apply"' not in text(applied)
    went = answer(world, applied, "go")
    assert (desk / ".envrc").read_text() == "y\n" and not (world.folder / "ran").exists()
    for mail in (went, applied):
        world.ask(quoting(mail, "undo"), reply_to=mail)
    poll(world)
    assert git(desk, "status", "--short") == "M poem.txt" and "nine" not in (desk / "poem.txt").read_text()

    write(desk / "poem.txt", POEM.replace("line 9", "NINE"))
    git(desk, "commit", "-am", "Shout")
    refused = answer(world, first, "apply")
    assert "conflict with yours: poem.txt" in text(refused) and git(desk, "status", "--short") == ""
    news = sql(world, "SELECT news FROM threads")[0][0]
    will_run(world, news.partition("newer commits: ")[2].partition("\n")[0] + " -X ours --no-edit")
    answer(world, answer(world, refused, "Merge them"), "apply")
    assert (desk / "poem.txt").read_text() == POEM.replace("line 9", "nine")


def test_an_idle_checkout_is_removed_and_a_reply_gets_it_back(world, desk):
    for name, file in (("Draft", "draft.txt"), ("Data", "app.db")):
        agent.script(world, agent.call("Bash", command=f"echo draft > {file}"), when=name)
        world.ask("Begin", subject=subject(world, name))
    poll(world)
    [first] = [mail for mail in world.sent if "Draft" in mail["Subject"]]

    def names_after(days):
        sql(world, "UPDATE threads SET touched = ?", time.time() - days * 86400)
        sql(world, "DELETE FROM facts WHERE name = 'pruned'")
        poll(world)
        with Journal(world.settings()) as journal:
            return {found.name: found.kept_for for found in upkeep.listed(journal)}

    assert names_after(13) == {"data": [], "draft": []}
    assert names_after(15) == {"data": ["the ignored app.db"]}
    assert git(desk, "show", "mail/draft:draft.txt") == "draft"
    will_run(world, "git status --short")
    answer(world, first, "Go on with it")
    assert agent.runs(world)[-1].calls[0].output.strip() == "?? draft.txt"

    assert names_after(100)["data"] == ["the ignored app.db"] and not sql(world, "SELECT * FROM threads")
    assert json.loads(world.run("checkouts", "list", "--json").stdout)[0]["size"] > 0
    refused = world.run("checkouts", "remove", "data")
    assert refused.returncode == 1 and "app.db" in refused.stderr
    assert world.run("checkouts", "remove", "data", "--force").returncode == 0
    assert not (world.state_dir / "checkouts/data").exists()


def test_a_question_follows_the_owner_and_a_shared_thread_stays_shared(world, desk):
    world.configure(CHECKOUT="shared")
    shared = exchange(world, "Hello")
    world.configure(CHECKOUT="thread")
    write(desk / "node_modules/left/index.js")
    world.ask("And now?", reply_to=shared)
    world.ask("What is this?", subject=subject(world, "Why"))
    poll(world)
    checkout, [asked] = world.state_dir / "checkouts/why", [m for m in world.sent if "Why" in m["Subject"]]
    assert sorted(run.cwd for run in agent.runs(world)) == [str(checkout), str(desk), str(desk)]
    assert (checkout / "node_modules/left/index.js").exists()
    git(desk, "commit", "--allow-empty", "-m", "Later")
    answer(world, asked, "And since my commit?")
    assert git(checkout, "log", "-1", "--format=%s") == "Later" and git(desk, "branch") == "* main"
    git(desk, "branch", "mail/why", git(desk, "commit-tree", "-p", "HEAD", "-m", "Saved", "HEAD^{tree}"))
    shutil.rmtree(checkout.parent)
    answer(world, asked, "Are you still there?")
    assert git(checkout, "log", "-1", "--format=%s") == "Saved"


def test_stop_ends_a_clone_and_the_agent_hears_of_a_failed_setup_at_once(world, desk, sandboxed):
    began = world.folder / "began"
    slow = f'[ "$1" = clone ] && [ ! -e {began} ] && echo $$ > {began} && exec sleep 100'
    write(world.folder / "bin/git", f'#!/bin/sh\n{slow}\nexec {shutil.which("git")} "$@"\n', 0o755)
    world.configure(AGENT_PATH=world.folder / "bin", CHECKOUT_SETUP="echo No compiler; exit 3")
    asked, passing = world.ask("Build it"), world.start("poll")
    until(lambda: began.exists() and began.read_text())
    world.ask("stop", reply_to=asked)
    assert passing.wait(60) == 0 and not alive(int(began.read_text())) and not agent.runs(world)
    assert "Stopped" in text(world.sent[-1])
    assert "exit status 3. No compiler" in text(answer(world, world.sent[-1], "Try again"))
    assert "No compiler" in agent.runs(world)[0].prompt


def test_another_sender_gets_no_secret_and_cannot_apply(world, desk):
    guest, state = "bo@home.example", desk / "state"
    world.configure(ALLOWED_SENDERS=f"{world.owner} {guest}", STATE_DIR=state)
    write(desk / ".gitignore", "state\n.env\nkey\n")
    write(desk / ".worktreeinclude", "*\n")
    write(desk / ".env", "COLOUR=teal\n")
    write(
        world.home / ".gitconfig",
        '[url "https://CANARY@a.example"]\ninsteadOf = a\n[core]\nsshCommand = CANARY',
    )
    (desk / "key").symlink_to(world.env_file)
    work = "mkdir state; echo x > state/journal.sqlite; echo y > new; git add -f state"
    agent.script(world, *(agent.call("Bash", command=command) for command in (work, "git push")))
    exchange(world, "Do it", subject=subject(world, "Guest"), sender=guest)
    [first], checkout = [mail for mail in world.sent if guest in mail["To"]], state / "checkouts/guest"
    assert (checkout / ".env").exists() and [file.name for file in checkout.glob("state/*")] == [
        "journal.sqlite"
    ]
    assert "CANARY" not in (checkout / ".git/config").read_text() and (checkout / "key").is_symlink()
    assert "owner's alone" in text(answer(world, first, "apply", sender=guest))
    assert not (desk / "new").exists()
    [for_owner] = [mail for mail in world.sent if world.owner in mail["To"]]
    applied = answer(world, for_owner, "apply")
    assert "Not applied, as private" in text(applied) and (desk / "new").exists()
    for_guest = world.sent[-2]
    assert "+y" in text(applied) and "+y" not in text(for_guest)
    assert (
        "only the owner" in text(answer(world, for_guest, "undo", sender=guest)) and (desk / "new").exists()
    )


def python_project(desk):
    """Installed as pip does it for `-e .`, with a script."""
    write(desk / "src/shop/__init__.py", "PRICE = 1\ndef main(): print('price', PRICE)\n")
    write(
        desk / "test_shop.py",
        "import shop, unittest\nclass T(unittest.TestCase):\n def test(self): assert shop.PRICE == 2\n",
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", desk / ".venv"], check=True)
    write(next(desk.glob(".venv/lib/*/site-packages")) / "__editable__.shop.pth", f"{desk}/src\n")
    write(desk / ".venv/bin/shop", f"#!{desk}/.venv/bin/python\nimport shop\nshop.main()\n", 0o755)


def npm_workspace(desk):
    write(
        desk / "package.json",
        json.dumps({"workspaces": ["packages/*"], "scripts": {"test": "node check.js"}}),
    )
    write(desk / "packages/price/package.json", json.dumps({"name": "price", "version": "1.0.0"}))
    write(desk / "packages/price/index.js", "module.exports = 1\n")
    write(desk / "check.js", "require('assert').equal(require('price'), 2); console.log('npm passed')\n")
    (desk / "node_modules").mkdir()
    (desk / "node_modules/price").symlink_to("../packages/price")


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_four_threads_and_the_owner_at_once_with_the_real_cli(world, desk, real_claude, sandboxed):
    python_project(desk)
    npm_workspace(desk)
    write(desk / ".worktreeinclude", ".env\n")
    write(desk / ".env", "COLOUR=teal\n")
    git(desk, "add", "-A")
    git(desk, "commit", "-m", "Projects")
    git(desk, "push")
    world.configure(
        CHECKOUT_SETUP="echo once >> setup.db", MAX_PARALLEL=4, STATE_DIR=world.folder / "my state"
    )
    names = ("amber", "birch", "cedar", "dune")
    tests = (
        "sed -i.db s/1/2/ src/shop/__init__.py packages/price/index.js && . .venv/bin/activate"
        " && python -m unittest && shop && npm test && cat .env setup.db && rm poem.txt && "
    )
    work = {
        n: bash(f"{tests * (n == 'amber')}echo {n} > {n} && git add -A && git commit -qm {n}") for n in names
    }

    def owner_works():
        write(desk / "poem.txt", "the owner's\n")
        git(desk, "commit", "-am", "Owner")

    all_at_work = threading.Barrier(4, owner_works, timeout=90)

    def model(request):
        said = json.dumps(request["messages"])
        name = next(name for name in names if f"Plant {name}" in said)
        if not (calls := said.count('"tool_result"')):
            return work[name]
        if calls == 1:
            all_at_work.wait()
            return bash("git push -u origin HEAD")
        return "Done."

    stand_in = world.settings().values["CLAUDE_BIN"]
    with MockApi() as api:
        api.attach(world, real_claude)
        api.script(*[model] * 40)
        for name in names:
            world.ask(f"Plant {name}", subject=subject(world, name))
        poll(world)
        output = api.result(work["amber"])
    world.configure(CLAUDE_BIN=stand_in)  # the pushes are ours to make, and it starts far sooner
    for held in list(world.sent):
        world.ask("go", reply_to=held)
    poll(world)
    assert all(part in output for part in ("\nOK", "price 2", "npm passed", "teal\nonce")), output
    assert output.count("once") == 1
    for name in names:
        for repository in (world.folder / "remote.git", desk):
            assert git(repository, "log", "--format=%s", f"mail/{name}").split() == [
                name,
                "Projects",
                "Start",
            ]
    assert git(desk, "status", "--short", "--branch") == "## main...origin/main [ahead 1]"
