"""A pass that is killed at its Nth step.

A step is the moment before or after anything that outlasts the process: a journal write, an IMAP
change, a mail sent, a child started.
"""

import itertools
import os
import signal
import subprocess

from claude_mail import cli
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Imap
from claude_mail.mail.smtp import Smtp
from support.forked import fork


def watch(step, owner, name, counts=lambda *_: True):
    original = getattr(owner, name)

    def watched(*args, **options):
        if counts(*args):
            step()
        result = original(*args, **options)
        if counts(*args):
            step()
        return result

    setattr(owner, name, watched)


def commits(journal, sql, *_):
    return sql == "COMMIT" or (
        not sql.startswith(("SELECT", "\nSELECT", "PRAGMA", "BEGIN")) and alone(journal)
    )


def alone(journal, *_):
    return not journal._db.in_transaction


def crash_at(fatal):
    steps = itertools.count(1)

    def step():
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    watch(step, Journal, "rows", commits)
    watch(step, Journal, "insert", alone)
    watch(step, Imap, "add_flags", lambda _, uids, flags: uids)
    watch(step, Imap, "append")
    watch(step, Smtp, "send")
    watch(step, subprocess.Popen, "__init__")
    return steps


def make_pass(world, fatal=0):
    """Returns its status and its output. That of a pass which ends well ends with the number of its steps."""
    prepare = f"from support import crashing; crashing.arm({fatal})"
    done = fork(["poll", "--verbose"], world.environ(), world.home, prepare=prepare)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stderr + done.stdout


def arm(fatal):
    steps, main = crash_at(fatal), cli.main

    def counted():
        status = main()
        print(next(steps) - 1)
        return status

    cli.main = counted
