"""When work is due that no mail will announce. The loop sleeps by this, and every empty pass asks it."""

import math
import time

from claude_mail.journal import queue, tasks
from claude_mail.journal.db import Journal


def next_due(journal: Journal, after: float = -1) -> float:
    """The first such time later than `after`, or infinity."""
    due = queue.next_due(journal, after)
    return min(math.inf if due is None else due, tasks.next_due(journal, after))


def anything_due(journal: Journal) -> bool:
    return next_due(journal) <= time.time()
