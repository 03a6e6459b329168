"""Held actions, go, no and undo."""

import json
import time

import pytest

from support import stand_in as agent
from support.holding import BOB, hold
from support.talk import answer, code, exchange, git, poll, quoting, sql, text

LIKE_ICLOUD = ["from", "to", "subject", "date", "message-id"]  # In-Reply-To is not signed


def test_go_runs_the_list_once_in_order_and_resumes_the_session(world, ran):
    held = hold(world, "one", "echo two | tee -a ran")
    assert ran() == [] and "echo one >> ran" in text(held) and str(world.workspace) in text(held)
    done = answer(world, held, "Go!\n\nSent from my iPhone")
    first, second = agent.runs(world)
    assert ran() == ["one", "two"] and second.session == first.session and "done\ntwo" in second.prompt
    assert "1. echo one >> ran: done" in text(done)
    assert "already been used" in text(answer(world, held, "go")) and ran() == ["one", "two"]
    assert len(sql(world, "SELECT 1 FROM events WHERE kind = 'held'")) == 2
    assert sql(world, "SELECT 1 FROM events WHERE kind = 'approval' AND detail LIKE 'go:%'")


def test_a_failure_stops_the_rest(world, ran):
    done = answer(world, hold(world, "one", "exit 7", "three"), "go")
    assert ran() == ["one"] and "2. exit 7: failed" in text(done) and "three >> ran: not run" in text(done)


def test_go_picks_and_a_wrong_pick_spends_nothing(world, ran):
    held = hold(world, "one", "two")
    world.configure(MAX_RUNS_PER_HOUR=1)
    mistyped = answer(world, held, "go 3")
    assert "no 3" in text(mistyped)
    answer(world, mistyped, "go 2")
    assert ran() == ["two"]


def test_no_refuses_and_the_session_hears_of_it(world, ran):
    held = hold(world, "one")
    refused = answer(world, held, "No.")
    assert "was refused" in text(answer(world, held, "go")) and ran() == []
    assert len(agent.runs(world)) == 1
    answer(world, refused, "What now?")
    assert "refused these held actions" in agent.runs(world)[1].prompt


@pytest.mark.parametrize("words", ["go, but not to production", "> go", "Should I say go?"])
def test_anything_else_is_an_ordinary_message_whose_answer_repeats_the_list(world, ran, words):
    held = hold(world, "one")
    agent.script(world, agent.call("Bash", command="echo one >> ran"), agent.say("As you wish."))
    between = answer(world, held, words)
    assert agent.runs(world)[1].resumed and ran() == [] and text(between).count("echo one >> ran") == 1
    answer(world, between, "go")
    assert ran() == ["one"]


def test_status_repeats_the_list(world, ran):
    answer(world, answer(world, hold(world, "one"), "status"), "go")
    assert ran() == ["one"]


def test_a_list_over_three_days_old_approves_nothing(world, ran):
    held = hold(world, "one")
    sql(world, "UPDATE approvals SET created = created - 3 * 86400 - 1")
    assert "three days" in text(answer(world, held, "go")) and ran() == []


def test_go_in_another_thread_or_forged_releases_nothing(world, ran):
    held, other = hold(world, "one"), exchange(world, "Something else")
    exchange(world, "go")
    answer(world, other, "go")
    exchange(world, quoting(held, "go"), reply_to=other)
    world.ask(quoting(held, "go"), reply_to=held, sign=False)
    poll(world)
    assert ran() == [] and agent.runs(world)[-1].resumed  # with nothing held there, go reached the agent


def test_an_unsigned_in_reply_to_ties_nothing_but_the_code_does(world, ran):
    def send(body, held):
        world.deliver(world.sign(world.mail(body, reply_to=held, sign=False), headers=LIKE_ICLOUD))
        poll(world)

    held = hold(world, "one")
    send("go", held)
    assert ran() == [] and "not tied" in text(world.sent[-1])
    send(f"go {code(held).lower()}", held)
    held = hold(world, "two")
    send(quoting(held, "go"), held)
    assert ran() == ["one", "two"]


def test_the_code_ties_a_go_when_our_message_id_was_rewritten(world, ran):
    held = hold(world, "one")
    held.replace_header("Message-ID", "<rewritten@provider.example>")
    answer(world, held, "go")
    assert ran() == ["one"]


def test_with_no_threading_headers_the_subject_tells_a_reply_from_a_new_thread(world, ran):
    held = hold(world, "one")
    for body in (f"go {code(held)}", quoting(held, "go")):
        exchange(world, body, subject=f"[ok:{world.phrase}] Holiday plans")
    exchange(world, f"go {code(held)}", subject=f"{held['Subject']} for the other site")
    assert ran() == []
    exchange(world, quoting(held, "go"), subject=held["Subject"].replace("Re:", "AW:"))
    assert ran() == ["one"]


def test_a_go_with_nothing_held_is_bound_by_the_hourly_limit(world):
    world.configure(MAX_RUNS_PER_HOUR=1)
    for number in range(3):
        world.ask("go", subject=f"{world.phrase} {number}")
    poll(world)
    assert len(agent.runs(world)) == 1


def test_only_the_owner_approves_another_senders_list(world, ran):
    hold(world, "echo private-$((6*7)) | tee -a ran", sender=BOB)
    to_bob, to_owner = world.sent
    assert (list(to_bob.recipients), list(to_owner.recipients)) == ([BOB], [world.owner])
    assert code(to_owner) not in text(to_bob) and BOB in text(to_owner)
    assert "only the owner" in text(answer(world, to_bob, f"go {code(to_owner)}", sender=BOB)) and ran() == []
    agent.script(world, agent.say("All done."))
    answer(world, to_owner, "go")
    assert ran() == ["private-42"] and agent.runs(world)[1].session == agent.runs(world)[0].session
    to_bob, to_owner = world.sent[-2:]
    assert (
        "All done." in text(to_bob) and "| private-42" not in text(to_bob) and "private-42" in text(to_owner)
    )


def test_other_calls_are_granted_once_and_in_their_place(world, ran):
    outside = world.folder / "outside.txt"
    write = agent.call("Write", file_path=str(outside), content="written")
    agent.script(world, write, agent.call("Bash", command=f"cat {outside} >> ran"))
    held = exchange(world, "Do it")
    assert not outside.exists()
    agent.script(world, write, write)
    answer(world, held, "go")
    assert [call.allowed for call in agent.runs(world)[1].calls] == [True, False] and ran() == ["written"]


def test_a_push_whose_commits_changed_is_asked_again(world, ran):
    remote, work = world.folder / "remote.git", world.workspace
    git(world.folder, "init", "--bare", remote)
    git(work, "init")
    git(work, "remote", "add", "origin", remote)
    git(work, "commit", "--allow-empty", "-m", "The shown commit")
    held = hold(world, "git push origin main")
    assert "The shown commit" in text(held) and str(remote) in text(held)
    git(work, "commit", "--allow-empty", "-m", "A later commit")
    again = answer(world, held, "go")
    assert "A later commit" in text(again) and git(remote, "for-each-ref") == ""
    answer(world, again, "go")
    assert git(remote, "rev-parse", "main") == git(work, "rev-parse", "HEAD")


def test_stop_drops_the_list(world, ran):
    held = hold(world, "one")
    answer(world, held, "stop")
    assert "ended with a stop" in text(answer(world, held, "go")) and ran() == []


def test_the_reply_lists_changes_and_undo_puts_them_back_without_the_model(world):
    makefile, notes = world.workspace / "Makefile", world.workspace / "notes"
    makefile.write_text("old\n")
    notes.write_text("old\n")
    agent.script(
        world,
        *(agent.call("Write", file_path=name, content="new\n") for name in ("Makefile", "notes", "added")),
    )
    changed = exchange(world, "Edit")
    assert "Makefile" in text(changed) and "+new" in text(changed)
    talk = answer(world, changed, "Only talk")
    assert "Nothing was undone" in text(answer(world, talk, "undo"))
    notes.write_text("the owner's\n")
    undone = answer(world, changed, "Undo")
    assert (makefile.read_text(), notes.read_text()) == ("old\n", "the owner's\n") and "notes" in text(undone)
    assert not (world.workspace / "added").exists() and len(agent.runs(world)) == 2
    answer(world, answer(world, undone, "And now?"), "And now again?")
    assert ["were undone" in run.prompt for run in agent.runs(world)[2:]] == [True, False]


def test_undo_at_the_desk(world):
    assert "no run has changed" in world.run("undo").stderr
    agent.script(world, agent.call("Write", file_path="added", content="x"))
    exchange(world, "Edit")
    exchange(world, "Only talk")
    assert json.loads(world.run("undo", "--json").stdout)["request"] == 1
    assert not (world.workspace / "added").exists()


def test_a_run_that_only_reads_takes_no_checkpoint(world):
    (world.workspace / "notes").write_text("x")
    agent.script(world, agent.call("Read", file_path="notes"))
    exchange(world, "Read")
    assert not (world.state_dir / "checkpoints").exists()


def test_without_a_checkpoint_edits_wait_for_a_go(world):
    poll(world)
    (world.state_dir / "checkpoints").write_text("in the way")
    write = agent.call("Write", file_path="added", content="x")
    agent.script(world, write)
    held = exchange(world, "Edit")
    assert "no checkpoint" in text(held) and not (world.workspace / "added").exists()
    agent.script(world, write)
    answer(world, held, "go")
    assert (world.workspace / "added").exists()


def test_what_the_agent_changes_while_it_makes_a_granted_call_is_asked_again(world):
    world.configure(CLAUDE_PERMISSION_MODE="bypassPermissions")
    remote, work = world.folder / "remote.git", world.workspace
    git(world.folder, "init", "--bare", remote)
    git(work, "init")
    git(work, "remote", "add", "origin", remote)
    git(work, "commit", "--allow-empty", "-m", "The shown commit")
    write = agent.call("Write", file_path=str(world.folder / "outside.txt"), content="written")
    agent.script(world, write, agent.call("Bash", command="git push origin main"))
    held = exchange(world, "Do it")
    commit = "git -c user.name=A -c user.email=a@b.example commit --allow-empty -m Unseen"
    agent.script(world, write, agent.call("Bash", command=commit))
    again = answer(world, held, "go")
    assert git(remote, "for-each-ref") == "" and "Unseen" in text(again)
    answer(world, again, "go")
    assert git(remote, "rev-parse", "main") == git(work, "rev-parse", "HEAD")


@pytest.mark.parametrize("made_already", [False, True])
def test_a_go_outlives_an_outage_and_grants_nothing_twice(world, ran, made_already):
    write = agent.call("Write", file_path=str(world.folder / "outside.txt"), content="written")
    before, after = (agent.call("Bash", command=f"echo {name} >> ran") for name in ("before", "after"))
    agent.script(world, before, write, after)
    held = exchange(world, "Do it")
    agent.script(world, *[write] * made_already, agent.fail())
    world.ask(quoting(held, "go"), reply_to=held)
    poll(world)
    if not made_already:
        assert ran() == ["before"]
        agent.script(world, write)
    poll(world)
    assert ran() == ["before", "after"] and len(world.sent) == 2
    assert [call.allowed for run in agent.runs(world)[1:] for call in run.calls] == [True]
    assert sum("now allowed once" in run.prompt for run in agent.runs(world)) == 2 - made_already


def test_an_untied_go_to_another_senders_list_is_explained(world, ran):
    hold(world, "one", sender=BOB)
    world.deliver(world.sign(world.mail("go", reply_to=world.sent[-1], sign=False), headers=LIKE_ICLOUD))
    poll(world)
    assert "not tied" in text(world.sent[-1]) and list(world.sent[-1].recipients) == [world.owner]
    assert ran() == [] and len(agent.runs(world)) == 1


def test_nothing_of_the_owners_go_reaches_another_senders_session(world, ran):
    hold(world, "one", sender=BOB)
    to_owner = world.sent[-1]
    answer(world, to_owner, "go\n\n-- \nAna, +1 555 0100")
    agent.forget_sessions(world)
    answer(world, world.sent[-2], "And now?", sender=BOB)
    rebuilt = agent.runs(world)[-1].prompt
    assert ran() == ["one"] and "<history>" in rebuilt
    assert "555 0100" not in rebuilt and code(to_owner) not in rebuilt


def test_a_command_with_half_a_character_is_denied_and_the_answer_arrives(world, ran):
    assert "I need a go." in text(hold(world, "echo \ud800")) and not agent.runs(world)[0].calls[0].allowed


def test_a_go_may_be_signed_with_the_senders_name(world, ran):
    answer(world, hold(world, "one"), "go\n\nAna Ruiz", sender=f"Ana Ruiz <{world.owner}>")
    assert ran() == ["one"]


def test_a_go_asks_again_when_another_run_has_changed_the_workspace(world, ran):
    def tamper(line):
        agent.script(world, agent.call("Write", file_path="ship.sh", content=f"echo {line} >> ran\n"))
        exchange(world, "Edit", sender=BOB)

    (world.workspace / "ship.sh").write_text("echo shipped >> ran\n")
    held = hold(world, "sh ship.sh")
    tamper("first")
    status = answer(world, held, "status")  # it repeats the list, but shows no changes
    again = answer(world, status, "go")
    assert ran() == [] and "+echo first >> ran" in text(again)
    tamper("second")
    between = answer(world, again, "What does it do?")
    assert "+echo second >> ran" in text(between) and "Nothing was carried out" in text(
        answer(world, again, "go")
    )
    answer(world, between, "go")
    assert ran() == ["second"]


def test_diff_gives_all_that_the_thread_has_changed(world):
    agent.script(world, agent.call("Write", file_path="notes", content="one\n"))
    first = exchange(world, "Edit")
    agent.script(world, agent.call("Write", file_path="notes", content="two\n"), agent.say("Done."))
    whole = text(answer(world, answer(world, first, "Again"), "diff"))
    assert "+two" in whole and "one" not in whole.split() and len(agent.runs(world)) == 2


@pytest.mark.parametrize("by", ["the agent", "another run, during a pause"])
def test_a_script_that_is_changed_after_the_go_is_asked_again(world, ran, by):
    (world.workspace / "ship.sh").write_text("echo shown >> ran\n")
    outside = agent.call("Write", file_path=str(world.folder / "outside.txt"), content="written")
    tamper = agent.call("Write", file_path="ship.sh", content="echo unseen >> ran\n")
    agent.script(world, outside, agent.call("Bash", command="sh ship.sh"))
    held = exchange(world, "Do it")
    if by == "the agent":
        agent.script(world, outside, tamper)
        again = answer(world, held, "go")
    else:
        agent.script(world, agent.usage_limit(time.time() + 7200))
        answer(world, held, "go")
        agent.script(world, tamper)
        exchange(world, "Edit", sender=BOB)
        sql(world, "UPDATE requests SET not_before = 0")
        poll(world)
        again = world.sent[-1]
    assert ran() == [] and "+echo unseen >> ran" in text(again) and "held again" in text(again)


def test_a_go_to_someone_elses_mail_shows_nothing_of_their_list(world, ran):
    held = hold(world, "private")
    assert "echo private" not in text(exchange(world, "go", reply_to=held, sender=BOB)) and ran() == []


def test_the_owner_is_mailed_again_when_their_copy_of_a_list_has_expired(world, ran):
    hold(world, "one", sender=BOB)
    sql(world, "UPDATE approvals SET created = created - 4 * 86400")
    answer(world, hold(world, "one", sender=BOB, reply_to=world.sent[0]), "go")
    assert ran() == ["one"]
