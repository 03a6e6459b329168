"""Contacts and desks, through the pass."""

import pytest

from claude_mail.demo.world import World
from support import stand_in as agent
from support.proxy import Proxy
from support.talk import answer, desk, exchange, folder, poll, text, unseen
from support.waiting import until

SUPPORT = 'kind = "answer"\nto = ["support@*"]\nsenders = ["*@customer.example"]\n'
CUSTOMER = {"sender": "cy@customer.example", "to": "support@bot.example", "subject": "Opening hours"}


def test_plus_addresses_are_two_projects_and_a_thread_stays_at_its_desk(world):
    for name in ("api", "site"):
        (
            desk(world, name, f'to = ["claude+{name}@*"]\nworkspace = "{world.folder / name}"\n')
            / "persona.md"
        ).write_text(f"You mind the {name}.")
    api = exchange(world, "One", to="claude+api@bot.example")
    exchange(world, "Two", to="claude+site@bot.example")
    answer(world, api, "Three")
    runs = agent.runs(world)
    assert [run.cwd for run in runs] == [str(world.folder / name) for name in ("api", "site", "api")]
    assert "You mind the api." in runs[2].rails and "You mind the site." not in runs[2].rails


def test_an_answer_desk_drafts_a_threaded_reply_with_nothing_internal(dovecot_world):
    world = dovecot_world
    desk(world, "support", SUPPORT)
    agent.script(world, agent.say("We open at nine."))
    world.ask("When do you open?", **CUSTOMER)
    poll(world)
    poll(world)
    [draft] = folder(world, "Drafts")
    assert (
        text(draft).strip() == "We open at nine."
        and draft["To"] == CUSTOMER["sender"]
        and draft["In-Reply-To"]
    )
    assert not world.sent and world.unseen() == []


@pytest.mark.parametrize("why", ["unlisted", "unproven", "failed"])
def test_what_an_answer_desk_does_not_answer_is_left_unread(world, why):
    desk(world, "support", SUPPORT + 'send_mode = "send"')
    agent.script(world, agent.crash(1, "internal detail"))
    sender = {"sender": "eve@elsewhere.example"} if why == "unlisted" else {}
    world.ask("Hello", **CUSTOMER | sender, sign=why != "unproven")
    assert "left" in poll(world).stderr
    assert poll(world).stderr == "" and unseen(world) == [1] and not world.sent
    assert len(agent.runs(world)) == (why == "failed")


def test_an_answer_desk_takes_no_words_and_runs_nothing(world):
    desk(world, "support", SUPPORT + 'send_mode = "send"')
    agent.script(world, agent.call("Bash", command="git push"), agent.say("Sorry."))
    assert text(exchange(world, "status", **CUSTOMER)).strip() == "Sorry."
    assert not agent.runs(world)[0].calls[0].allowed and len(world.sent) == 1


def test_an_answer_desk_has_one_hourly_limit_and_leaves_the_last_slot_free(world, tmp_path):
    desk(world, "support", SUPPORT + 'send_mode = "send"')
    world.configure(MAX_PARALLEL=2, MAX_RUNS_PER_HOUR=2)
    agent.script(world, agent.wait_for(tmp_path / "gate"), when="Question", always=True)
    for name in "abc":
        world.ask("Question", **CUSTOMER | {"sender": f"{name}@customer.example"})
    process = world.start("poll")
    agent.wait_for_runs(world)
    world.ask("The owner")
    assert "The owner" in text(until(lambda: world.sent)[0]) and len(agent.runs(world)) == 2
    (tmp_path / "gate").touch()
    assert process.wait(30) == 0 and len(world.sent) == 3 and unseen(world) == [3]


def test_mail_from_a_contact_without_x_is_left_and_not_fetched_again(tmp_path):
    with World(tmp_path, tls="none") as world, Proxy(world.imap.port) as proxy:
        world.configure(IMAP_PORT=proxy.port)
        (world.env_file.parent / "contacts.toml").write_text(
            '[[contact]]\naddress = "bob@work.example"\npermissions = "rw-"'
        )
        world.ask("Hello", sender="bob@work.example")
        poll(world)
        proxy.traffic.clear()
        poll(world)
        assert b"FETCH" not in proxy.said() and unseen(world) == [1] and not world.sent


def test_an_error_in_a_desk_stops_the_pass_before_it_touches_mail(world):
    file = desk(world, "support", 'sender = ["x@y.example"]') / "desk.toml"
    world.ask("Hello", sender="eve@elsewhere.example")
    assert str(file) in poll(world, 1).stderr and unseen(world) == [1]


def test_waiting_mail_that_an_answer_desk_no_longer_serves_is_left_unread(world):
    file = desk(world, "support", SUPPORT) / "desk.toml"
    agent.script(world, agent.fail())
    world.ask("Hello", **CUSTOMER)
    poll(world)
    file.write_text(SUPPORT.replace("customer", "partner"))
    poll(world)
    assert unseen(world) == [1] and len(agent.runs(world)) == 1
