"""Scheduled tasks: what they add to an empty pass, and a year of real passes on a moved clock."""

import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import partial

from passes import poll
from rig import Row, mailbox, side_by_side

from support import calendar_times
from support.talk import sql, text

ROUNDS = 41
KILLED_SHARE = 0.2  # of the passes that have work, each at a random moment
FAILED_UNMAILED = (
    "SELECT subject FROM requests WHERE state = 'closed' AND id NOT IN (SELECT request FROM outgoing)"
    " AND id IN (SELECT request FROM events WHERE kind = 'failed')"
)


def fifty_schedules(delay: float = 0) -> Iterator[Row]:
    with mailbox(delay) as none, mailbox(delay) as fifty:
        entry = '[[schedule]]\nname = "task {0}"\ncron = "{0} 4 29 2 *"\nprompt = "Look around."\n'
        fifty.settings().schedules_file.write_text("".join(map(entry.format, range(50))))
        costs = side_by_side({"none": partial(poll, none), "fifty": partial(poll, fifty)}, ROUNDS)
        assert len(sql(fifty, "SELECT name FROM schedules")) == 50
    ours, against = costs["fifty"].ms, costs["none"].ms
    yield Row(
        "Empty pass with 50 schedules",
        f"{ours:.0f} ms",
        f"None: {against:.0f} ms",
        f"{ours / against - 1:+.1%}",
    )


def a_year_of_ticks(delay: float = 0) -> Iterator[Row]:
    """Judged by the mail that arrives: each due time has its own, or is counted as missed in a later one.

    Only the second failure in a row, which kills can bring about, is by design in the journal alone.
    """
    with mailbox(delay, tls="none") as world:
        world.settings().schedules_file.write_text(calendar_times.FILE)
        ticking = subprocess.run(
            [sys.executable, __file__], env=world.environ(), stdout=subprocess.PIPE, check=True
        )
        ticks, kills, unmailed = json.loads(ticking.stdout)
        mails = list({mail["Message-ID"]: mail for mail in world.sent}.values())  # a kill may send one again
        untold = dict(sql(world, "SELECT name, missed FROM schedules"))
    ran = missed = due = 0
    for name, (_, zone, *_) in calendar_times.YEAR.items():
        own = [mail for mail in mails if f"] {name}, " in mail["Subject"]]
        times = [datetime.fromtimestamp(each, zone) for each in calendar_times.times(name)]
        shown = [re.sub(" 2025", "", mail["Subject"].partition(", ")[2]) for mail in own]
        assert len(set(shown)) == len(shown) and set(shown) <= {
            f"{t:%a} {t.day} {t:%b %H:%M %Z}" for t in times
        }
        counted = untold[name] + sum(int(n) for m in own for n in re.findall(r"missed (\d+) time", text(m)))
        runs = len(own) + sum(subject.startswith(f"{name}, ") for subject in unmailed)
        assert runs + counted == len(times), (name, runs, counted, len(times))
        ran, missed, due = ran + runs, missed + counted, due + len(times)
    yield Row(
        f"A year of {ticks:,} passes, with sleeps and {kills} kills",
        f"{ran} run and {missed} told as missed",
        f"{due} due times",
        "Each exactly once",
    )


def _tick_through_the_year() -> None:
    """Each pass is a fork with a clock of its own, which spares it the imports."""
    from claude_mail.config import places, settings
    from claude_mail.journal.db import FILE_NAME, Journal
    from claude_mail.poll import agenda, loop, start  # noqa: F401
    from claude_mail.runs import handle

    known, chance, real = settings.load(places.choose(None, None)), random.Random(1), time.time
    handle.warm_up(known)
    moments, kills = [*calendar_times.ticks(chance, 6 * 3600), calendar_times.END + 60], 0
    unmailed: set[str] = set()  # gathered on the way, since the journal forgets
    for moment in moments:
        doomed = moments[0] < moment < calendar_times.END and chance.random() < KILLED_SHARE
        lifetime = chance.uniform(0.001, 0.08)
        if not (child := os.fork()):
            time.time = partial(lambda shift: real() + shift, moment - real())
            with Journal(known) as journal:
                if doomed and agenda.anything_due(journal):
                    signal.setitimer(signal.ITIMER_REAL, lifetime)  # no handler: it dies on the spot
            os._exit(bool(start.poll(known).problem))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGALRM), status
        kills += status != 0
        with closing(sqlite3.connect(known.state_dir / FILE_NAME)) as db:
            unmailed.update(subject for (subject,) in db.execute(FAILED_UNMAILED))
    print(json.dumps([len(moments), kills, list(unmailed)]))


if __name__ == "__main__":
    _tick_through_the_year()
