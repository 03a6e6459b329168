"""report: one HTML page of what happened."""

import argparse
import os
import sys
import time
import webbrowser
from pathlib import Path

from claude_mail.cli.output import Result
from claude_mail.cli.parser import advice, identity_of, load_settings
from claude_mail.config import atomic, moment
from claude_mail.errors import Problem, UsageError
from claude_mail.journal.db import Journal
from claude_mail.journal.expiry import DAY
from claude_mail.journal.history import Period
from claude_mail.reports import page
from claude_mail.service.owner import owner_only
from claude_mail.text import count
from claude_mail.web import render

_USUAL_DAYS = 30


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FILE", help="default: report.html in STATE_DIR")
    parser.add_argument("--since", metavar="WHEN", help=f"{moment.FORMS} (default: {_USUAL_DAYS} days)")
    parser.add_argument("--before", metavar="WHEN", help="default: now")
    parser.add_argument("--no-open", action="store_true", help="start no browser, even at a terminal")


def run_report(args: argparse.Namespace) -> Result:
    owner_only("report", identity_of(args))
    span, settings = _span(args), load_settings(args)
    if args.out is None:
        settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
    out = settings.state_dir / "report.html" if args.out is None else _file(args.out)
    with Journal(settings, create=False) as journal:
        found = page.gather(journal, span)
    html = render.html(found, lambda words: advice(f"`claude-mail {words}", args)[1:])
    try:
        atomic.write(out, html.encode(errors="replace"))
    except OSError as error:
        raise Problem(f"cannot write {out}: {error.strerror}") from None
    if sys.stdout.isatty() and not (args.json or args.no_open):
        webbrowser.open(out.as_uri())
    shown = found.requests - found.left_out
    text = f"Wrote {out}: {count(shown, 'request')} in {count(len(found.threads), 'thread')}."
    text += f" The oldest {found.left_out:,} did not fit: see --before." * bool(found.left_out)
    data = {"path": out, "threads": len(found.threads), "requests": shown, "left_out": found.left_out}
    return Result(data, text)


def _span(args: argparse.Namespace) -> Period:
    before = min(moment.parse(args.before).timestamp(), time.time()) if args.before else time.time()
    since = max(moment.parse(args.since).timestamp() if args.since else before - _USUAL_DAYS * DAY, 0)
    if since >= before:
        raise UsageError("that span is empty: --since must be in the past, and earlier than any --before")
    return Period(since, before)


def _file(typed: str) -> Path:
    """A link is replaced, never followed: a run could have aimed it at a file that a shell reads."""
    out = Path(os.path.expanduser(typed)).absolute()
    is_stream = typed == "-" or str(out.parent) in ("/dev", "/dev/fd")
    if is_stream or typed.endswith("/") or (out.exists() and not out.is_file()):
        raise UsageError(f"--out takes the name of a file, such as report.html, not {typed!r}")
    return out
