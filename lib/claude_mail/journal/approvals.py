"""Held actions, and each mail that showed them to the owner. An action is spent here before it runs."""

import json
import time
from collections.abc import Iterable, Sequence

from claude_mail.journal import stored
from claude_mail.journal.db import Journal, Row, marks
from claude_mail.records import Action, Approval, Held, HeldState

LIFETIME = 3 * 24 * 3600
_WAITING = "state = 'waiting' AND since > ?"


def hold(journal: Journal, thread: int, action: Action) -> None:
    """One that waits already keeps its place. Numbers start again only once none waits."""
    with journal.transaction():
        waits, now, text = waiting(journal, thread), time.time(), json.dumps(stored.of_action(action))
        if same := next((held for held in waits if held.action.same_as(action)), None):
            journal.update("held", same.id, since=now, action=text)
            return
        shown = latest(journal, thread) if waits else None
        number = max((held.number for held in (*waits, *(shown.actions if shown else ()))), default=0) + 1
        journal.insert("held", thread=thread, number=number, since=now, state=HeldState.WAITING, action=text)


def waiting(journal: Journal, thread: int) -> list[Held]:
    sql = f"SELECT * FROM held WHERE thread = ? AND {_WAITING} ORDER BY number"
    return [_held(row) for row in journal.rows(sql, thread, time.time() - LIFETIME)]


def end(journal: Journal, actions: Iterable[Held], state: HeldState) -> None:
    ids = [held.id for held in actions]
    journal.rows(f"UPDATE held SET state = ? WHERE id IN ({marks(ids)}) AND state = 'waiting'", state, *ids)


def end_all(journal: Journal, thread: int, state: HeldState) -> None:
    journal.rows("UPDATE held SET state = ? WHERE thread = ? AND state = 'waiting'", state, thread)


def store(journal: Journal, approval: Approval) -> None:
    shown = [{"id": held.id, "action": stored.of_action(held.action)} for held in approval.actions]
    number = journal.insert(
        "approvals",
        thread=approval.thread,
        code=approval.code,
        message_id=approval.message_id,
        created=time.time(),
        shown=json.dumps(shown),
        changes_until=approval.changes_until,
        takes_yes=approval.takes_yes,
        excused=approval.excused,
    )
    for each in shown:
        sql = "UPDATE held SET approval = ifnull(approval, ?), action = ? WHERE id = ?"
        journal.rows(sql, number, json.dumps(each["action"]), each["id"])


def get(journal: Journal, approval: int) -> Approval:
    return _approval(journal, journal.get("approvals", approval))


def latest(journal: Journal, thread: int) -> Approval | None:
    return _newest(journal, "thread = ?", thread)


def in_mail(journal: Journal, message_id: str) -> Approval | None:
    return _newest(journal, "message_id = ?", message_id)


def with_code(journal: Journal, codes: Sequence[str]) -> Approval | None:
    return _newest(journal, f"code IN ({marks(codes)})", *codes)


def all_open(journal: Journal) -> list[tuple[Approval, float]]:
    """The latest of each thread in which something waits that the owner was shown, and since when."""
    sql = f"SELECT thread, min(since) FROM held WHERE {_WAITING} AND approval GROUP BY thread ORDER BY 2"
    rows = journal.rows(sql, time.time() - LIFETIME)
    return [(found, since) for thread, since in rows if (found := latest(journal, thread))]


def _newest(journal: Journal, condition: str, *parameters: object) -> Approval | None:
    row = journal.row(f"SELECT * FROM approvals WHERE {condition} ORDER BY id DESC LIMIT 1", *parameters)
    return _approval(journal, row) if row else None


def _approval(journal: Journal, row: Row) -> Approval:
    actions = [
        _held(journal.get("held", each["id"]), row["created"])._replace(action=stored.action(each["action"]))
        for each in json.loads(row["shown"])
    ]
    return Approval(
        thread=row["thread"],
        code=row["code"],
        message_id=row["message_id"],
        actions=tuple(actions),
        changes_until=row["changes_until"],
        takes_yes=bool(row["takes_yes"]),
        excused=row["excused"],
        id=row["id"],
    )


def _held(row: Row, mailed: float = float("inf")) -> Held:
    state = HeldState(row["state"])
    if state is HeldState.WAITING and time.time() - min(row["since"], mailed) > LIFETIME:
        state = HeldState.EXPIRED
    action = stored.action(json.loads(row["action"]))
    return Held(row["id"], row["number"], action, state, row["approval"] is not None)
