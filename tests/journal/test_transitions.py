"""Each step of a request's life, from each state."""

import time

import pytest

from claude_mail.journal import approvals, outgoing, requests, stored, threads, transitions
from claude_mail.journal.db import Journal
from claude_mail.journal.transitions import Answered, WrongState
from claude_mail.records import (
    Action,
    ActionKind,
    Contents,
    Grant,
    GrantKind,
    Mail,
    Ready,
    Sending,
    State,
    Task,
    Wait,
    WaitReason,
)

ANA = "ana@example.org"
PUSH = Action(ActionKind.COMMAND, "git push", "/w", "pushes", "Bash", {"command": "git push"})
LATER = Wait(WaitReason.USAGE_LIMIT, time.time() + 3600)


@pytest.fixture
def journal(rig):
    with Journal(rig.settings()) as journal:
        threads.begin(journal, ANA, "", "key")
        yield journal


def accepted(journal, **contents):
    return transitions.accept(
        journal, 1, "key", Mail(1, 1, "<a@b>"), ANA, Contents("s", "s", "t", **contents)
    ).id


def running(journal):
    transitions.start(journal, request := accepted(journal))
    return request


def made(journal, state):
    request = accepted(journal) if state in (State.WAITING, State.JOINED) else running(journal)
    if state is State.JOINED:
        transitions.join(journal, request, running(journal))
    if state in (State.DONE, State.CLOSED):
        transitions.finish(journal, request)
    if state is State.CLOSED:
        transitions.close(journal, request)
    return request


def state(journal, request):
    return requests.get(journal, request).state


STEPS = {
    "start": (transitions.start, {"waiting"}, "running"),
    "pause": (lambda j, r: transitions.pause(j, r, LATER, None, "limit"), {"running"}, "waiting"),
    "interrupt": (transitions.interrupt, {"running"}, "waiting"),
    "join": (lambda j, r: transitions.join(j, r, running(j)), {"waiting"}, "joined"),
    "release": (transitions.release, {"joined"}, "waiting"),
    "finish": (transitions.finish, {"waiting", "running", "joined"}, "done"),
    "leave": (transitions.leave, {"running"}, "closed"),
    "close": (transitions.close, {"done"}, "closed"),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_taken_only_from_its_own_states(journal, name):
    step, allowed, new = STEPS[name]
    for old in State:
        request = made(journal, old)
        if old in allowed:
            step(journal, request)
        else:
            with pytest.raises(WrongState):
                step(journal, request)
        assert state(journal, request) == (new if old in allowed else old)


def test_one_that_had_started_under_a_lost_journal_is_running(journal):
    assert state(journal, accepted(journal, lost=True)) is State.RUNNING


def test_a_finish_that_fails_stores_nothing(journal):
    request, mail = running(journal), Ready(ANA, "<ours@b>", b"raw", "s", "t")
    with pytest.raises(AttributeError):
        transitions.finish(journal, request, Answered([mail, None]))
    assert state(journal, request) is State.RUNNING and not outgoing.due(journal, Sending.UNSENT)


def test_a_stop_wins_over_a_pause_a_join_and_a_list(journal):
    first, queued = running(journal), accepted(journal)
    transitions.stop(journal, requests.get(journal, accepted(journal)))
    assert state(journal, queued) is State.DONE and not transitions.join(journal, accepted(journal), first)
    transitions.pause(journal, first, LATER, None, "limit")
    assert [request.id for request in requests.due(journal)] == [first]
    approvals.hold(journal, 1, PUSH)
    transitions.finish(journal, first)
    assert approvals.waiting(journal, 1) == []


def test_a_correction_ends_with_its_run_only_if_the_agent_took_it(journal):
    run, taken, found_later, missed = running(journal), *(accepted(journal) for _ in range(3))
    for request in (taken, found_later, missed):
        transitions.join(journal, request, run)
    transitions.take(journal, taken, run)
    transitions.interrupt(journal, run)
    assert [state(journal, r) for r in (taken, found_later, missed)] == ["joined", "waiting", "waiting"]
    transitions.start(journal, run)
    transitions.take(journal, found_later, run)
    transitions.finish(journal, run, Answered([Ready(ANA, "<ours@b>", b"raw", "s", "t")]))
    assert [state(journal, r) for r in (taken, found_later, missed)] == ["done", "done", "waiting"]
    assert requests.answered(journal) == []  # none is marked before their one answer has gone


@pytest.mark.parametrize("origin", [Mail(7, 8, "<a@b>"), Task("standup", 5.0), None])
def test_every_field_of_a_record_is_stored(journal, origin):
    filled = {
        name: type(default)(("x",)) if default == () else "x"
        for name, default in Contents._field_defaults.items()
    }
    contents = Contents("subject", "topic", "text", **filled)
    request = transitions.accept(journal, 1, "key", origin, ANA, contents)
    assert request.origin == origin and requests.contents(journal, request.id) == contents
    action = PUSH._replace(details=("d",), seal="s", grants=(Grant(GrantKind.PUSH, "p", "m"),))
    assert stored.action(stored.of_action(action)) == action


def test_a_task_that_is_put_off_blocks_no_mail(journal):
    task = transitions.accept(journal, 1, "key", Task("later", 5.0), ANA, Contents("s", "s", "t")).id
    mail = accepted(journal)
    assert [request.id for request in requests.due(journal)] == [task]
    requests.put_off(journal, task, LATER)
    assert [request.id for request in requests.due(journal)] == [mail]
