"""`python crashing.py N` is a pass that is killed at its Nth step.

A step is the moment before or after anything that outlasts the process: a journal write, an IMAP
change, a mail sent, a child started. With N = 0 the pass ends well, and prints how many steps it had.
"""

import itertools
import os
import signal
import subprocess
import sys

from claude_mail import cli
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Imap
from claude_mail.mail.smtp import Smtp

steps = itertools.count(1)


def step():
    if next(steps) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)


def watch(owner, name, counts=lambda *_: True):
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


watch(Journal, "rows", commits)
watch(Journal, "insert", alone)
watch(Imap, "add_flags", lambda _, uids, flags: uids)
watch(Imap, "append")
watch(Smtp, "send")
watch(subprocess.Popen, "__init__")
status = cli.main(["poll", "--verbose"])
print(next(steps) - 1)
sys.exit(status)
