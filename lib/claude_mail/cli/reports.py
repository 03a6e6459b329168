"""status and log."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from functools import partial

from claude_mail.cli.agents import open_mailbox
from claude_mail.cli.output import Result, paint, table, wrap, write
from claude_mail.cli.parser import advice, load_settings, whole_number
from claude_mail.config import moment
from claude_mail.config.settings import Settings
from claude_mail.journal.db import Journal
from claude_mail.journal.events import Filter
from claude_mail.mailbox.caller import agent_label
from claude_mail.records import Event
from claude_mail.reports import events, status
from claude_mail.text import count, duration, one_line

_COLOURS = dict.fromkeys(("answered", "drafted", "accepted"), "green")
_COLOURS |= dict.fromkeys(("ignored", "deferred", "left", "waiting", "held", "unsent"), "yellow")
_COLOURS |= dict.fromkeys(("error", "failed", "refused", "denied", "tool refused"), "red")


def _settings(args: argparse.Namespace) -> Settings:
    """An agent sees only the identities that the mailbox tools would open to it."""
    if not agent_label():
        return load_settings(args)
    with open_mailbox(args) as box:
        return box.settings


def run_status(args: argparse.Namespace) -> Result:
    settings = _settings(args)
    with Journal(settings, create=False) as journal:
        seen = status.overview(journal, shown=partial(events.shown, settings))
    last = advice("never: run `claude-mail install`, or `claude-mail poll`", args)
    if seen.last_tick:
        last = f"{duration(max(time.time() - seen.last_tick, 0))} ago"
    rows = [("Mailbox", f"{settings.address}, {settings.folder}")]
    rows += [("Last tick", f"{last}; a pass is at work" if seen.pass_running else last)]
    rows += [(paint("Trouble", "red"), seen.trouble)] if seen.trouble else []
    if seen.deferred:
        why = advice("`claude-mail log --kind deferred` says why", args)
        rows.append(
            (paint("Deferred", "yellow"), f"{count(seen.deferred, 'mail')} to be checked again; {why}")
        )
    for title, lines in status.sections(seen, _about).items():
        rows += [("" if at else title, line) for at, line in enumerate(lines or [paint("nothing", "dim")])]
    if any(mail.state == "refused" for mail in seen.unsent):
        rows.append(("", advice("`claude-mail retry` sends refused answers again", args)))
    rows.append(("Cost", f"${seen.cost:.2f} in the last 24 hours"))
    return Result(seen._asdict(), table(rows, prose=True))


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--follow", action="store_true", help="go on printing; --json gives one per line"
    )
    parser.add_argument(
        "-n", "--limit", type=whole_number, default=50, metavar="N", help="the last N (default: 50)"
    )
    parser.add_argument(
        "--kind", action="append", default=[], help="such as ignored, answered or held,denied"
    )
    parser.add_argument(
        "--from", dest="sender", default="", metavar="TEXT", help="part of the sender's address"
    )
    parser.add_argument("--agent", default="", metavar="LABEL", help="what this agent did")
    parser.add_argument("--uid", type=whole_number, help="one mail")
    parser.add_argument("--since", default="", metavar="WHEN", help=moment.FORMS)


def run_log(args: argparse.Namespace) -> Result | None:
    settings = _settings(args)
    kinds = tuple(kind.strip().lower() for given in args.kind for kind in given.split(","))
    since = moment.parse(args.since).timestamp() if args.since else 0
    wanted = Filter(kinds, args.sender, args.agent, args.uid, since)
    if not args.follow:
        found = events.last(settings, wanted, args.limit)
        known = events.kinds(settings) if kinds and not found else []
        others = f" The log has these kinds: {', '.join(known)}." if known and set(kinds) - set(known) else ""
        return Result(found, _lines(found) or f"No events.{others}")
    for found in events.follow(settings, wanted, args.limit):
        write("\n".join(json.dumps(event._asdict()) for event in found) if args.json else _lines(found))
    return None


def _lines(events: Sequence[Event]) -> str:
    """In columns of a fixed width, so that what --follow adds stays aligned."""
    lines = []
    for event in events:
        when = paint(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time)), "dim")
        kind = paint(f"{event.kind:<12}", _COLOURS.get(event.kind, "bold"))
        about = [f"uid {event.uid}" if event.uid else "", _about(event.sender, event.subject)]
        about.append(f"agent {event.agent}" if event.agent else "")
        level, _, evidence = event.trust.partition(": ")
        trust = level if evidence in event.detail else event.trust  # a reason often is the evidence
        told = f"{event.detail} [{trust}]" if trust and trust not in event.detail else event.detail
        story = ": ".join(filter(None, [" ".join(filter(None, about)), told]))
        lines.append(wrap(story, sys.stdout, f"{when}  {kind}  "))
    return "\n".join(lines)


def _about(address: str, subject: str) -> str:
    return f'{address} "{one_line(subject, 50)}"'.lstrip() if subject else address
