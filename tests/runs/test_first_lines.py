"""Choosing for a thread, words that need no model, and a desk session that goes on by mail."""

import json
import shutil
import uuid

from support import stand_in as agent
from support.holding import BOB
from support.rig import write
from support.talk import answer, desk, exchange, git, text


def session_in(world, folder):
    name = str(uuid.uuid4())
    folder.mkdir(parents=True, exist_ok=True)
    file = world.home / ".claude" / "projects" / str(folder).replace("/", "-") / f"{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    turns = {"user": "Fix the parser", "assistant": "Half of the parser is fixed."}
    entries = [
        {"type": who, "cwd": str(folder), "message": {"role": who, "content": said}}
        for who, said in turns.items()
    ]
    file.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries))
    (world.folder / "stand-in" / "sessions" / name).write_text("1")
    return name


def test_project_and_model_choose_for_the_whole_thread(world):
    api = world.workspace / "clients" / "My API"
    api.mkdir(parents=True)
    git(api, "init")
    unknown = exchange(world, "/project ../home\nHello")
    assert "clients/My API" in text(unknown) and not agent.runs(world)
    first = answer(world, unknown, "/project\xa0my api\n/model opus[1m] Fix it")
    again = answer(world, first, "More")
    for run in agent.runs(world):
        assert run.cwd == str(api) and "opus[1m]" in " ".join(run.argv)
    assert agent.runs(world)[0].prompt.endswith("\n\nFix it")
    assert "only in a new thread" in text(answer(world, again, "/project my api\nHello"))
    shutil.rmtree(api)
    api.symlink_to(world.home)
    assert "become a link" in text(answer(world, again, "And now?")) and len(agent.runs(world)) == 2


def test_a_project_is_only_a_desk_that_this_sender_may_use(world, ran):
    elsewhere = world.folder / "ops"
    desk(world, "ops", f'subject = ["never"]\nsenders = ["{world.owner}"]\nworkspace = "{elsewhere}"')
    assert "no project" in text(exchange(world, "/project ops\nHello", sender=BOB))
    chosen = exchange(world, "/project ops.\n\nSent from my iPhone")
    assert not agent.runs(world)
    answer(world, chosen, "Hello")
    assert agent.runs(world)[0].cwd == str(elsewhere)


def test_help_and_cost_need_no_model(world, ran):
    exchange(world, "Hello")
    assert "30 days: $0.01, 1 run" in text(exchange(world, "cost"))
    assert "owner's alone" in text(exchange(world, "cost", sender=BOB))
    assert "/resume" in text(exchange(world, "help")) and "/resume" not in text(
        exchange(world, "help", sender=BOB)
    )
    assert len(agent.runs(world)) == 1


def test_handoff_mails_the_last_answer_and_a_reply_continues_a_fork_in_its_folder(world):
    folder = world.home / "elsewhere"
    session = session_in(world, folder)
    done = world.run("handoff", "--json", cwd=folder, env={"CLAUDECODE": "1"})
    assert json.loads(done.stdout)["session"] == session
    [mail] = world.sent
    assert text(mail).startswith("Half of the parser is fixed.")
    answer(world, answer(world, mail, "Finish it"), "Thanks, and the docs")
    first, second = agent.runs(world)
    assert (first.forked_from, first.cwd) == (session, str(folder)) and "<history>" not in first.prompt
    assert second.session == first.session != session and not second.forked_from


def test_resume_is_the_owners_and_needs_a_go_outside_every_workspace(world, ran):
    inside, outside = session_in(world, world.workspace / "api"), session_in(world, world.home / "code")
    assert outside[:8] in text(exchange(world, "sessions"))
    assert "owner's alone" in text(exchange(world, f"/resume {inside}\nGo on", sender=BOB))
    for closed in (world.home, world.folder, world.home / ".config" / "x"):
        assert "never opened" in text(exchange(world, f"/resume {session_in(world, closed)}\nGo on"))
    write(world.home / ".claude/commands/finish.md", "Complete $ARGUMENTS")
    held = exchange(world, f"/resume {outside[:8]}\n/finish the parser")
    assert not agent.runs(world) and str(world.home / "code") in text(held)
    answer(world, held, "go")
    exchange(world, f"/resume {inside[:8]} and test it")
    first, second = agent.runs(world)
    assert (first.forked_from, first.cwd) == (outside, str(world.home / "code"))
    assert "Complete the parser" in first.prompt and second.forked_from == inside
