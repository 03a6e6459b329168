"""`python crashing.py N` is a pass that is killed at its Nth step.

A step is the moment before or after anything that outlasts the process: a journal write, an IMAP
change, a mail sent, a child started. With N = 0 the pass ends well, and prints how many steps it had.
"""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module

from claude_mail import cli
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Imap
from claude_mail.mail.smtp import Smtp

_HEAVY = (
    *(f"claude_mail.{name}" for name in ("cli.running", "poll.loop", "gate.proving", "agents.claude")),
    "markdown_it",
)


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
    status = cli.main(["poll", "--verbose"])
    print(next(steps) - 1)
    sys.exit(status)


def serve():
    """Each line asks for a pass. They are forked, since importing is most of what one costs."""
    for name in _HEAVY:
        import_module(name)
    for line in sys.stdin:
        fatal, output = line.rstrip("\n").split(" ", 1)
        if not (child := os.fork()):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
            os.dup2(1, 2)
            crash_at(int(fatal))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


@contextmanager
def passes(world):
    """Yields a function that makes a pass, killed at that step, and returns its status and output."""
    output, pipes = world.folder / "pass.out", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-P", __file__], env=world.environ(), text=True, **pipes
    ) as server:

        def make(fatal=0):
            print(fatal, output, file=server.stdin, flush=True)
            status, said = int(server.stdout.readline()), output.read_text()
            assert "Traceback" not in said, said
            return status, said

        yield make


if __name__ == "__main__":
    crash_at(int(sys.argv[1])) if sys.argv[1:] else serve()
