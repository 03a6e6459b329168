"""status, log and retry."""

import argparse
import json
import re
import sys
import time
from collections.abc import Sequence
from functools import partial

from claude_mail.cli.output import Result, paint, table, wrap, write
from claude_mail.cli.parser import advice, identity_of, load_settings
from claude_mail.config import moment
from claude_mail.config.settings import Settings
from claude_mail.errors import UsageError
from claude_mail.journal import outgoing
from claude_mail.journal.db import Journal
from claude_mail.journal.events import Filter
from claude_mail.mailbox.caller import agent_label
from claude_mail.records import Event
from claude_mail.reports import events, status
from claude_mail.service.owner import owner_only
from claude_mail.text import count, duration, one_line

_COLOURS = dict.fromkeys(("answered", "drafted", "accepted"), "green")
_COLOURS |= dict.fromkeys(("ignored", "deferred", "left", "waiting", "held", "unsent"), "yellow")
_COLOURS |= dict.fromkeys(("error", "failed", "refused", "denied", "tool refused"), "red")


def _settings(args: argparse.Namespace) -> Settings:
    """An agent sees only the identities that the mailbox tools would open to it."""
    if not agent_label():
        return load_settings(args)
    from claude_mail.cli.agents import open_mailbox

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
        "-n", "--limit", type=_number, default=50, metavar="N", help="the last N (default: 50)"
    )
    parser.add_argument(
        "--kind", action="append", default=[], help="such as ignored, answered or held,denied"
    )
    parser.add_argument(
        "--from", dest="sender", default="", metavar="TEXT", help="part of the sender's address"
    )
    parser.add_argument("--agent", default="", metavar="LABEL", help="what this agent did")
    parser.add_argument("--uid", type=_number, help="one mail")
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


def add_retry(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no UID, it has refused and unsent answers sent again."
    parser.add_argument("uids", nargs="*", type=_number, metavar="UID", help="as `log` shows it")
    parser.add_argument("--all", action="store_true", help="all ignored and left mail, and the answers too")


def run_retry(args: argparse.Namespace) -> Result:
    from claude_mail.service import retry

    owner_only("retry", identity_of(args))
    if args.uids and args.all:
        raise UsageError("give UIDs or --all, not both")
    with Journal(load_settings(args)) as journal:
        uids = retry.mail(journal, args.uids or None) if args.uids or args.all else []
        answers = 0 if args.uids else outgoing.retry(journal)
        plans = [f"gate {count(len(uids), 'mail')} again"] if uids else []
        plans += [f"send {count(answers, 'answer')} again"] if answers else []
    nothing = (
        "Nothing to retry." if args.all else "No answer is unsent. For ignored mail, give its UID or --all."
    )
    text = f"The next pass will {' and '.join(plans)}." if plans else nothing
    return Result({"uids": uids, "answers": answers}, text)


def _number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
