"""A request's life. Each step is one transaction that checks the old state. Nothing else writes a state.

accept → waiting ⇄ running → done → closed
            ⇅                 ↑
          joined ─────────────┘
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.errors import Problem
from claude_mail.journal import approvals, follow_ups, outgoing, requests, stored, threads
from claude_mail.journal.db import Journal
from claude_mail.records import (
    OWED,
    Approval,
    Contents,
    HeldState,
    Mail,
    Origin,
    Ready,
    Request,
    State,
    Task,
    Wait,
)
from claude_mail.text import printable

_KEPT_TEXT = 50_000  # characters of an answer, for a session that has to be rebuilt and for the report


class WrongState(Problem):
    """The request has moved on, and nothing was written."""


class Answered(NamedTuple):
    """All that is stored with the end of a request."""

    mails: Sequence[Ready] = ()
    approval: Approval | None = None
    text: str = ""
    changes: Sequence[str] = ()
    diff: str = ""


def accept(
    journal: Journal,
    thread: int,
    key: str,
    origin: Origin,
    sender: str,
    contents: Contents,
    word: str = "",
    digests: Sequence[str] = (),
    trust: str = "",
) -> Request:
    """One that had started under a lost journal is taken as running, and so counts as interrupted."""
    now, source = time.time(), {}
    if isinstance(origin, Mail):
        source = {"uidvalidity": origin.uidvalidity, "uid": origin.uid, "message_id": origin.message_id}
    elif isinstance(origin, Task):
        source = {"task": origin.id, "due": origin.due}
    state, started = (State.RUNNING, now) if contents.lost else (State.WAITING, None)
    with journal.transaction():
        about = {
            "thread": thread,
            "key": key,
            "sender": sender,
            "subject": contents.topic[:200],
            "word": word,
        }
        number = journal.insert("requests", received=now, state=state, started=started, **about, **source)
        journal.insert("texts", id=number, contents=stored.of_contents(contents))
        journal.update("threads", thread, touched=now)
        for digest in digests:
            journal.insert("seen", digest=digest, request=number, time=now)
        uid = None
        if isinstance(origin, Mail):
            uid = origin.uid
            threads.link(journal, thread, sender, origin.message_id)
        desk = threads.get(journal, thread).desk
        detail = f"request {number}" + (f" at desk {desk}" if desk else "")
        journal.note(
            "accepted", detail, sender=sender, subject=contents.topic, uid=uid, trust=trust, request=number
        )
        return requests.get(journal, number)


def start(journal: Journal, request: int) -> Request:
    """Returns it as it was, so that `started` tells whether this is its first attempt."""
    with journal.transaction():
        was = _move(journal, request, [State.WAITING], State.RUNNING)
        journal.update("requests", request, started=was.started or time.time())
        return was


def pause(journal: Journal, request: int, wait: Wait, since: float | None, why: str) -> None:
    """`since` is when the trouble began, if its length is bounded. A stopped request is due at once."""
    with journal.transaction():
        was = _move(journal, request, [State.RUNNING], State.WAITING)
        journal.update("requests", request, pauses=was.pauses + 1, paused_since=since)
        requests.put_off(journal, request, wait)
        _release(journal, request)
        if not was.pauses:
            requests.note(journal, was, "waiting", f"for {wait.reason.meaning}: {why}")


def interrupt(journal: Journal, request: int) -> None:
    with journal.transaction():
        was = _move(journal, request, [State.RUNNING], State.WAITING)
        journal.update("requests", request, interruptions=was.interruptions + 1)
        _release(journal, request)
        requests.note(journal, was, "interrupted", "its run was cut short")


def join(journal: Journal, request: int, running: int) -> bool:
    """Have it steer that request's run. False if the run has ended, or is being stopped."""
    with journal.transaction():
        run = requests.get(journal, running)
        if run.state is not State.RUNNING or run.stopped:
            return False
        was = _move(journal, request, [State.WAITING], State.JOINED)
        journal.update("requests", request, steers=running)
        requests.note(journal, was, "joined", f"it steers the run of request {running}")
        return True


def take(journal: Journal, request: int, running: int) -> None:
    """The agent has it. After an interruption that can come to light only once it has been released."""
    with journal.transaction():
        if requests.get(journal, request).state is State.WAITING:
            join(journal, request, running)
        journal.rows("UPDATE requests SET taken = 1 WHERE id = ? AND state = 'joined'", request)


def release(journal: Journal, request: int) -> None:
    """The agent never took it, so it is the thread's next request."""
    with journal.transaction():
        was = _move(journal, request, [State.JOINED], State.WAITING)
        journal.update("requests", request, steers=None)
        requests.note(journal, was, "released", "the run ended without it, so it has a turn of its own")


def stop(journal: Journal, by: Request) -> list[Request]:
    """Of all that came before `by` in its thread. What has started still owes an answer; the rest is done."""
    with journal.transaction():
        earlier = [r for r in requests.of_thread(journal, by.thread) if r.id < by.id and r.state in OWED]
        for request in earlier:
            journal.update("requests", request.id, stopped=1, not_before=0)
            requests.note(journal, request, "stopped", f"by {by.sender}")
            if not request.started:
                finish(journal, request.id)
        approvals.end_all(journal, by.thread, HeldState.STOPPED)
        follow_ups.cancel(journal, by.thread)
        return earlier


def notify(journal: Journal, request: int, topic: str, mail: Ready) -> None:
    """Store a notice: once for each topic, and never after the answer."""
    with journal.transaction():
        now = requests.get(journal, request)
        if now.state in OWED and topic not in now.told:
            journal.update("requests", request, told=" ".join((*now.told, topic)))
            outgoing.store(journal, now, "notice", mail)


def finish(journal: Journal, request: int, answer: Answered | None = None) -> None:
    """With it end the corrections that its agent took. What a stopped run has left is dropped."""
    answer = answer or Answered()
    with journal.transaction():
        was = _move(journal, request, OWED, State.DONE)
        outgoing.drop_unsent(journal, request)  # notices, which the answer has overtaken
        for mail in answer.mails:
            outgoing.store(journal, was, "answer", mail)
        if answer.approval:
            approvals.store(journal, answer.approval)
        if was.stopped:
            approvals.end_all(journal, was.thread, HeldState.STOPPED)
            follow_ups.cancel(journal, was.thread)
        texts = {"answer": answer.text, "changes": "\n".join(answer.changes), "diff": answer.diff}
        if any(texts.values()):
            journal.update("texts", request, **{k: printable(text[:_KEPT_TEXT]) for k, text in texts.items()})
        _release(journal, request)
        for taken in requests.steering(journal, request, taken=True):
            finish(journal, taken.id)


def leave(journal: Journal, request: int) -> None:
    """Its mail stays unread, for a person."""
    with journal.transaction():
        was = _move(journal, request, [State.RUNNING], State.CLOSED)
        if isinstance(was.origin, Mail):
            where = {"uidvalidity": was.origin.uidvalidity, "uid": was.origin.uid}
            journal.insert("skipped", since=time.time(), tries=1, **where)
        requests.note(journal, was, "left", "unread, for a person")


def close(journal: Journal, request: int) -> None:
    with journal.transaction():
        _move(journal, request, [State.DONE], State.CLOSED)


def _release(journal: Journal, running: int) -> None:
    for request in requests.steering(journal, running, taken=False):
        release(journal, request.id)


def _move(journal: Journal, request: int, old: Sequence[State], new: State) -> Request:
    was = requests.get(journal, request)
    if was.state not in old:
        raise WrongState(f"request {request} is {was.state}, so it cannot become {new}")
    journal.update("requests", request, state=new, wait_reason=None, not_before=0, lock=None)
    return was
