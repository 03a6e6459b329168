"""undo and redo."""

import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from claude_mail.cli.output import Result, progress
from claude_mail.cli.parser import load_settings
from claude_mail.journal.db import Journal
from claude_mail.runs import undo
from claude_mail.workspace import lock


def add_undo(parser: ArgumentParser) -> None:
    _add_request(parser, "changed files")


def add_redo(parser: ArgumentParser) -> None:
    _add_request(parser, "was undone")


def run_undo(args: Namespace) -> Result:
    return _put_back(args, redo=False)


def run_redo(args: Namespace) -> Result:
    return _put_back(args, redo=True)


def _add_request(parser: ArgumentParser, which: str) -> None:
    parser.add_argument(
        "request", nargs="?", type=int, help=f"its number in `log`; else the last that {which}"
    )


def _put_back(args: Namespace, redo: bool) -> Result:
    settings = load_settings(args)
    with Journal(settings) as journal, ExitStack() as held:

        def wait_for(folder: Path) -> None:
            held.close()
            with progress("Waiting for the workspace"):
                held.enter_context(lock.take(folder, threading.Event()) or ExitStack())

        target = undo.numbered(settings, journal, args.request, redo)
        undone = undo.put_back(target, wait_for, redo)
    data = {"request": target.id, **undone._asdict(), "checkpoint": undone.span.before if undone.span else ""}
    del data["span"]
    return Result(data, f"Request {target.id}: {target.request.subject}\n\n{undone.text}")
