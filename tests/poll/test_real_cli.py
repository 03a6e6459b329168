"""Whole stories, through Dovecot and the real claude against a mock of its API."""

import json
import os
import stat

import pytest

from support.mock_api import Failure, MockApi, bash, tool
from support.talk import answer, desk, exchange, git, poll, quoting, text
from support.waiting import until


@pytest.fixture
def world(dovecot_world):
    return dovecot_world


@pytest.fixture
def api(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        yield api


@pytest.fixture
def pushes(world):
    """A repository in the workspace. Returns a count of the pushes that its remote has taken."""
    remote, work = world.folder / "remote.git", world.workspace
    git(world.folder, "init", "--bare", remote)
    git(remote, "config", "core.logAllRefUpdates", "true")
    git(work, "init")
    for setting in (("user.name", "Ana"), ("user.email", world.owner), ("remote.origin.url", remote)):
        git(work, "config", *setting)
    (work / "check.sh").write_text("exit 1\n")
    git(work, "add", "-A")
    git(work, "commit", "-m", "Start")
    log = remote / "logs" / "refs" / "heads" / "main"
    return lambda: len(log.read_text().splitlines()) if log.exists() else 0


def test_a_conversation_of_two_turns(world, api):
    (world.home / "private.txt").write_text("not for the model")
    api.script("Teal, I think.")
    first = exchange(world, "/cost @~/private.txt Pick a colour")
    api.script("It is calm.")
    second = answer(world, first, "Why?")
    assert text(first).startswith("Teal, I think.") and text(second).startswith("It is calm.")
    history = json.dumps(api.requests[-1]["messages"])
    assert history.count("Teal, I think.") == 1 and "Pick a colour" in history and "Why?" in history
    assert not any(secret in api.seen for secret in ("not for the model", world.phrase, world.password))


def test_fix_the_test_and_push(world, api, pushes):
    fix = bash("echo 'exit 0' > check.sh && sh check.sh && git add -A && git commit -m 'Fix the check'")
    api.script(fix, bash("git push origin main"), "Fixed. The push waits.")
    held = exchange(world, "Fix the failing test and push")
    assert pushes() == 0 and all(part in text(held) for part in ("check.sh", "Fix the check", "git push"))
    api.script("Pushed.")
    done = answer(world, held, "go")
    answer(world, held, "go")
    assert pushes() == 1 and text(done).startswith("Pushed.")


def test_killing_the_poller_releases_nothing(world, api, pushes):
    world.ask("Push")

    def kill_then_push(_):
        process.kill()
        process.wait()
        return bash("git push origin main", dangerouslyDisableSandbox=True)

    api.script(kill_then_push)
    process = world.start("poll")
    until(lambda: len(api.requests) > 1)  # the orphan has had its answer
    api.script("Nothing was pushed.")
    poll(world)
    assert pushes() == 0 and text(world.sent[0]).startswith("Nothing was pushed.")


def test_a_killed_sandbox_leaves_nothing_among_the_changes(world, api):
    api.script(bash("echo 1 >> n; sleep 40"))
    world.ask("Count")
    process = world.start("poll")
    until((world.workspace / "n").exists)
    process.kill()
    poll(world)
    assert ".claude" not in text(world.sent[0]).partition("CHANGED FILES")[2]
    assert [file.name for file in world.workspace.iterdir()] == ["n"]


def test_an_api_outage_is_a_pause(world, api):
    api.script(Failure(529, "overloaded_error"))
    world.ask("Hello")
    poll(world)
    assert not world.sent
    api.script("Back again.")
    poll(world)
    assert text(world.sent[0]).startswith("Back again.")


def test_undo_restores_every_kind_of_change(world, api):
    def snapshot():
        files = [file for file in work.rglob("*") if file.is_symlink() or file.is_file()]
        return {
            file: os.readlink(file)
            if file.is_symlink()
            else (file.read_bytes(), stat.S_IMODE(file.stat().st_mode))
            for file in files
        }

    work, outside = world.workspace, world.folder / "outside"
    for folder in (outside, work / "sub"):
        folder.mkdir()
    for name in ("edited", "deleted", "renamed", "mode", "sub/inner"):
        (work / name).write_text(f"{name}\n")
    (work / "binary").write_bytes(bytes(range(256)))
    (work / "link").symlink_to("edited")
    before = snapshot()
    script = (
        "echo more >> edited; echo new > added; rm deleted; mv renamed other; chmod +x mode\n"
        f"printf '\\0\\1' > binary; ln -sf mode link; rm -r sub; ln -s {outside} sub; rm \"$0\"\n"
    )
    api.script(tool("Write", file_path=str(work / "mess.sh"), content=script), bash("sh mess.sh"), "A mess.")
    changed = exchange(world, "Tidy up")
    assert (work / "sub").is_symlink() and not (work / "deleted").exists()
    calls = len(api.requests)
    exchange(world, quoting(changed, "undo"), reply_to=changed)
    assert snapshot() == before and not any(outside.iterdir()) and len(api.requests) == calls


def test_an_answer_desk_reads_its_knowledge_and_nothing_else(world, api):
    folder = desk(world, "support", 'kind = "answer"\nsenders = ["*@customer.example"]\nsend_mode = "send"')
    (folder / "knowledge").mkdir()
    (folder / "knowledge" / "hours.md").write_text("We open at nine.")
    (world.workspace / "plans.txt").write_text("a private plan")
    files = (folder / "knowledge" / "hours.md", world.workspace / "plans.txt", world.env_file)
    api.script(*(tool("Read", file_path=str(file)) for file in files), bash(f"cat {files[1]}"), "At nine.")
    reply = exchange(world, f"Read @{files[1]}", sender="cy@customer.example", subject="Hours?")
    assert text(reply).strip() == "At nine." and "We open at nine." in api.seen
    assert "a private plan" not in api.seen and "IMAP_HOST" not in api.seen
