"""What is running, waiting, held and unsent: for `status`, at the desk and by mail."""

import time
from typing import NamedTuple

from claude_mail.journal.db import Journal
from claude_mail.runs import lists
from claude_mail.text import duration, one_line, visible


class Task(NamedTuple):
    request: int
    sender: str
    subject: str
    since: float
    why_waiting: str


class Held(NamedTuple):
    sender: str
    subject: str
    since: float
    actions: list[str]


class Unsent(NamedTuple):
    letter: int
    recipient: str
    subject: str
    state: str  # unsent, draft or refused
    tries: int
    error: str


class Overview(NamedTuple):
    running: list[Task]
    waiting: list[Task]
    held: list[Held]
    unsent: list[Unsent]
    cost: float  # in dollars, over the last 24 hours


def overview(journal: Journal, sender: str | None = None) -> Overview:
    """Of one sender's requests, or of everyone's."""
    now, whose = time.time(), "ifnull(r.sender = ?, 1)"

    def tasks(state: str, since: str) -> list[Task]:
        columns = f"id, sender, subject, {since}, why_waiting"
        work = "word NOT IN ('status', 'stop')"
        sql = f"SELECT {columns} FROM requests r WHERE state = ? AND {work} AND {whose} ORDER BY id"
        return [Task(*row) for row in journal.rows(sql, state, sender)]

    held = journal.rows(
        "SELECT r.sender, subject, created, actions FROM lists l JOIN requests r"
        " ON r.id = (SELECT min(id) FROM requests WHERE thread = l.thread)"
        f" WHERE l.state = 'open' AND created > ? AND {whose} ORDER BY l.id",
        now - lists.LIFETIME,
        sender,
    )
    unsent = journal.rows(
        "SELECT l.id, recipient, subject, l.state, tries, error FROM letters l"
        " JOIN requests r ON r.id = request"
        f" WHERE l.state IN ('unsent', 'draft', 'refused') AND tries > 0 AND {whose} ORDER BY l.id",
        sender,
    )
    cost = journal.value(
        f"SELECT total(cost) FROM requests r WHERE started > ? AND {whose}", now - 86400, sender
    )
    return Overview(
        tasks("running", "started"),
        tasks("waiting", "received"),
        [
            Held(who, what, since, [a.text for a in lists.parse(actions)])
            for who, what, since, actions in held
        ],
        [Unsent(*row) for row in unsent],
        round(cost, 4),
    )


def as_mail(seen: Overview) -> str:
    """Each row is in a code block, since subjects and commands are not ours to read as Markdown."""
    now = time.time()
    sections = {
        "Running": [f"{t.subject} ({duration(now - t.since)})" for t in seen.running],
        "Waiting": [f"{t.subject} (for {t.why_waiting or 'its turn'})" for t in seen.waiting],
        "Held for a go": [f"{h.subject}: {visible(action)}" for h in seen.held for action in h.actions],
        "Not sent": [f"{u.subject}: {u.error}" for u in seen.unsent],
    }
    parts = [] if seen.running else ["Nothing is running."]
    for title, rows in sections.items():
        shown = [one_line(row, 200) for row in rows[:20]] + [f"and {len(rows) - 20} more"] * (len(rows) > 20)
        if shown:
            parts.append("\n".join([f"{title}:", "", *(f"    {row}" for row in shown)]))
    return "\n\n".join([*parts, f"Cost in the last 24 hours: ${seen.cost:.2f}."])
