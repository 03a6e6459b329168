"""A scheduler's `poll`: the pass, with none of the costs that only a person's command is worth."""

import gc
import os
import sys
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import NoReturn

from claude_mail.errors import JournalProblem, Unreachable


def tick(checkout: Path | None, quiet: bool, linger: bool) -> NoReturn:
    gc.disable()  # imports make objects that live to the end, so looking among them for garbage is waste
    if dotenv := find_spec("dotenv"):  # of which we use only the parser: the rest costs 3% of an empty pass
        sys.modules.setdefault("dotenv", module_from_spec(dotenv))
    from claude_mail import logs
    from claude_mail.config import places, settings
    from claude_mail.poll.start import poll

    logs.to_stderr(quiet=quiet)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    sys.setswitchinterval(0.0005)  # or each answer of a server waits 5 ms for a thread that imports
    summary = poll(settings.load(places.choose(None, checkout)), linger)
    # A scheduler keeps or mails stderr for ever, so it is not told the same thing on each tick.
    repeated = quiet and "error" not in summary.events and not isinstance(summary.problem, JournalProblem)
    if summary.problem and (
        sys.stderr.isatty() or not (repeated or isinstance(summary.problem, Unreachable))
    ):
        raise summary.problem
    os._exit(1 if summary.problem else 0)  # all is on disk, and tearing the interpreter down takes 10 ms
