"""What runs have cost, by desk."""

import time
from datetime import datetime
from typing import NamedTuple

from claude_mail.journal import requests
from claude_mail.journal.db import Journal
from claude_mail.text import count, one_line


class Spent(NamedTuple):
    span: str
    desk: str  # empty for the desk of last resort
    runs: int
    cost: float  # in dollars


def by_desk(journal: Journal) -> list[Spent]:
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    spans = {"Today": midnight, "7 days": time.time() - 7 * 86400, "30 days": time.time() - 30 * 86400}
    return [
        Spent(span, desk, runs, cost)
        for span, since in spans.items()
        for desk, (runs, cost) in (requests.cost_since(journal, since) or {"": (0, 0.0)}).items()
    ]


def as_mail(spent: list[Spent]) -> str:
    lines, desks = [], any(row.desk for row in spent)
    for span in dict.fromkeys(row.span for row in spent):
        rows = [row for row in spent if row.span == span]
        lines.append(f"{span}: ${sum(r.cost for r in rows):.2f}, {count(sum(r.runs for r in rows), 'run')}")
        for row in rows if desks else ():
            lines.append(
                f"  {one_line(row.desk, 60) or '(default)'}: ${row.cost:.2f}, {count(row.runs, 'run')}"
            )
    return "\n".join(
        ["As the agent reports it; a subscription is not charged this.", "", *(f"    {x}" for x in lines)]
    )
