"""poll and watch."""

from argparse import ArgumentParser, Namespace

from claude_mail.cli.output import Result
from claude_mail.cli.parser import load_settings
from claude_mail.poll.start import poll, watch


def add_poll(parser: ArgumentParser) -> None:
    parser.add_argument("--linger", action="store_true", help="after an answer, stay for LINGER seconds")


def run_poll(args: Namespace) -> Result:
    summary = poll(load_settings(args), args.linger)
    if summary.problem and not args.json:
        raise summary.problem
    counts = {
        fate: summary.events.get(fate, 0) for fate in ("answered", "drafted", "ignored", "deferred", "left")
    }
    problem = summary.problem and str(summary.problem)
    return Result({**counts, "skipped": summary.skipped, "problem": problem}, "", ok=not problem)


def run_watch(args: Namespace) -> None:
    watch(load_settings(args))
