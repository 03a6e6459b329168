"""retry: a second chance, once a cause is fixed."""

import argparse

from claude_mail.cli.output import Result
from claude_mail.cli.parser import identity_of, load_settings, whole_number
from claude_mail.errors import UsageError
from claude_mail.journal import outgoing
from claude_mail.journal.db import Journal
from claude_mail.service import retry
from claude_mail.service.owner import owner_only
from claude_mail.text import count


def add_retry(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no UID, it has refused and unsent answers sent again."
    parser.add_argument("uids", nargs="*", type=whole_number, metavar="UID", help="as `log` shows it")
    parser.add_argument("--all", action="store_true", help="all ignored and left mail, and the answers too")


def run_retry(args: argparse.Namespace) -> Result:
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
