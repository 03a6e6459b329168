"""Approving and stopping in one's own words, by button and at the desk."""

import json
import re

from support import stand_in as agent
from support.holding import BOB, hold
from support.talk import answer, buttons, code, exchange, poll, press, quoting, text
from support.waiting import until

FOOTER = (
    "\n\nExample Bank plc is authorised by the regulator. Do not act on this mail unless it is confirmed."
)


def outlook(message, words, typed=""):
    quote = text(message).replace("| echo one >> ran\n", f"| echo one >> ran\n{typed}\n")
    head = f"From: Claude <{message['From']}>\nSent: Friday, 1 January 2027 10:00\nTo: Ana"
    head += f"\nSubject: {message['Subject']}"
    return f"{words}\n\n________________________________\n{head}\n\n{quote}"


def test_words_added_anywhere_approve_nothing_and_are_quoted_back(world, ran):
    held = hold(world, "one")
    doubted = exchange(world, outlook(held, "go", "Not this one, I still need it."), reply_to=held)
    assert (
        "| Not this one, I still need it." in text(doubted) and "Not this one" in agent.runs(world)[-1].prompt
    )
    retitled = answer(world, held, "go", subject=f"{held['Subject']} - but only after 6pm")
    assert "did not count" in text(retitled) and "6pm" in text(retitled)
    assert "| assuming CI is green" in text(answer(world, held, "go\n--\nassuming CI is green"))
    assert ran() == []
    exchange(
        world,
        outlook(held, "Hi,\n\nGo ahead, thanks!"),
        reply_to=held,
        subject=f"[EXTERNAL] {held['Subject']}",
    )
    assert ran() == ["one"]


def test_under_an_unknown_footer_the_offered_way_works_and_a_plain_go_does_not(world, ran):
    doubted = answer(world, hold(world, "one"), f"go{FOOTER}")
    assert f"go {code(doubted)}" in text(doubted)
    again = answer(world, doubted, f"go{FOOTER}")
    answer(world, again, f"go {code(again)}\nbut not today{FOOTER}")
    assert ran() == []
    answer(world, again, f"go {code(again)}{FOOTER}")
    assert ran() == ["one"]
    doubted = press(world, hold(world, "two"), "Go", FOOTER)
    assert ran() == ["one"] and "did not count" in text(doubted)
    press(world, doubted, "Go", FOOTER)
    assert ran() == ["one", "two"]


def test_the_offered_way_keeps_the_picks_and_serves_redo_too(world, ran):
    def insist(mail, words):
        doubted = answer(world, mail, words + FOOTER)
        return answer(world, doubted, re.search('reply "(.*?)"', text(doubted))[1] + FOOTER)

    done = insist(hold(world, "one", "two"), "go 2")
    assert ran() == ["two"]
    undone = answer(world, done, "undo")
    assert ran() == []
    insist(undone, "redo")
    assert ran() == ["two"]


def test_a_footer_that_ended_requests_in_two_threads_is_a_signature(world, ran):
    exchange(world, f"List the files{FOOTER}")
    answer(world, hold(world, "one", body=f"Ship the release{FOOTER}"), f"go{FOOTER}")
    assert ran() == ["one"]


def test_yes_counts_only_for_the_mail_that_first_showed_the_list_and_asked_nothing(world, ran):
    asked = hold(world, "one", saying="Shall I also tag it?")
    agent.script(world, agent.say("Tagged."))
    repeated = answer(world, asked, "yes")
    answer(world, repeated, "lgtm")
    assert ran() == [] and len(agent.runs(world)) == 3
    held = hold(world, "two")
    answer(world, held, "ok")
    assert ran() == []
    answer(world, held, "Yes")
    assert ran() == ["two"]


def test_a_list_stays_open_with_its_numbers_and_a_go_counts_only_for_what_its_mail_showed(world, ran):
    held = hold(world, "one", "two", "three")
    agent.script(
        world, agent.call("Bash", command="echo four >> ran"), agent.call("Bash", command="echo one >> ran")
    )
    rest = answer(world, held, "go 1, 2")
    assert ran() == ["one", "two"] and "3. Held" in text(rest) and "5. Held" in text(rest)
    assert "already been used" in text(answer(world, held, "go 1"))
    again = answer(world, held, "go")  # the first two have changed the workspace
    assert "has changed since" in text(again) and ran() == ["one", "two"]
    agent.script(world, agent.call("Bash", command="echo six >> ran"))
    answer(world, rest, "And another")
    assert "no 6" in text(answer(world, rest, "go 6"))
    last = answer(world, rest, "go 3")
    assert ran() == ["one", "two", "three"]
    refused = text(answer(world, last, "no 5"))
    assert "Refused" in refused and "4. Held" in refused and "5. Held" not in refused
    assert ran() == ["one", "two", "three"]


def test_the_agent_withdraws_an_action(world, ran):
    held = hold(world, "one", "two")
    agent.script(world, agent.call("mcp__mail__withdraw", action="1"), agent.say("Only two."))
    shorter = answer(world, held, "Leave out the first")
    assert "1. echo one" in agent.runs(world)[1].prompt and "1. Held" not in text(shorter)
    answer(world, held, "go")
    assert ran() == ["two"]


def test_a_button_works_once_for_its_recipient_and_is_answered_in_the_thread(world, ran):
    hold(world, "one", sender=BOB)
    to_bob, to_owner = world.sent
    assert set(buttons(to_owner)) == {"Go", "No"} and not buttons(to_bob)
    assert "not yours" in text(press(world, to_owner, "Go", sender=BOB)) and ran() == []
    subject, body = buttons(to_owner)["Go"]
    world.ask(body, subject=subject, sign=False)
    poll(world)
    assert ran() == []
    done = press(world, to_owner, "Go")
    assert ran() == ["one"] and to_owner["Message-ID"] in done["References"]
    assert "has been used" in text(press(world, to_owner, "Go"))
    held = hold(world, "two")
    refused = press(world, held, "No", FOOTER)
    assert "Refused" in text(refused) and refused["Subject"] == held["Subject"]
    assert "was refused" in text(press(world, held, "Go")) and ran() == ["one"]


def test_the_undo_button_means_its_own_run(world):
    agent.script(world, agent.call("Write", file_path="first", content="x"))
    first = exchange(world, "Edit")
    agent.script(world, agent.call("Write", file_path="second", content="x"))
    answer(world, first, "More")
    press(world, first, "Undo")
    assert [file.name for file in world.workspace.iterdir()] == ["second"]


def test_stop_ends_a_run_whatever_follows_and_the_rest_reaches_the_next_turn(world):
    agent.script(world, agent.remark("Renaming the index now."), agent.sleep(100))
    asked = world.ask("Long")
    process = world.start("poll")
    agent.wait_for_runs(world)
    world.ask("status", reply_to=asked)
    [status] = until(lambda: world.sent)
    assert "Renaming the index now." in text(status) and set(buttons(status)) == {"Stop"}
    world.ask(quoting(status, "STOP\n\nWrong repo!"), reply_to=status)
    assert process.wait(30) == 0 and "Stopped" in text(world.sent[-1]) and len(agent.runs(world)) == 1
    answer(world, world.sent[-1], "Go on in the right one")
    assert "Wrong repo!" in agent.runs(world)[1].prompt


def test_approve_and_refuse_at_the_desk(world, ran):
    first, second = hold(world, "one", "two"), hold(world, "three")
    several = world.run("approve")
    assert several.returncode == 1 and "echo three" in several.stderr and code(first) in several.stderr
    assert world.run("approve", code(first), env={"CLAUDECODE": "1"}).returncode == 1 and ran() == []
    assert json.loads(world.run("refuse", code(second), "--json").stdout)["answer"] == "no"
    assert world.sent[-1]["In-Reply-To"] == second["Message-ID"]
    done = world.run("approve", "--only", "2")
    assert "echo two" in done.stderr and ran() == ["two"]
    answer(world, world.sent[-1], "go")
    assert ran() == ["two", "one"]


def test_go_always_keeps_a_grant_for_that_sender_until_it_is_removed(world, ran):
    def call(sender=world.owner):
        agent.script(world, agent.call("mcp__notes__add", title="x"))
        return exchange(world, "Note it", sender=sender)

    held = call()
    assert "go always" in text(held)
    agent.script(world, agent.call("mcp__notes__add", title="x"))
    assert "Kept from now on" in text(answer(world, held, "go always"))
    assert "mcp__notes__add" in text(call())
    call(BOB)
    assert [run.calls[0].allowed for run in agent.runs(world)] == [False, True, True, False]
    [grant] = json.loads(world.run("grants", "list", "--json").stdout)
    assert world.run("grants", "remove", grant["id"], env={"CLAUDECODE": "1"}).returncode == 1
    assert "owner's alone" in text(exchange(world, f"grants remove {grant['id']}", sender=BOB))
    assert "is removed" in text(answer(world, exchange(world, "grants"), f"grants remove {grant['id']}"))
    call()
    assert not agent.runs(world)[-1].calls[0].allowed


def test_an_answer_that_starts_like_a_header_can_be_answered_from_outlook(world, ran):
    held = hold(world, "one", saying="Summary: all is ready.")
    exchange(world, outlook(held, "go"), reply_to=held)
    assert ran() == ["one"]
