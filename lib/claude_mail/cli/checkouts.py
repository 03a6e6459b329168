"""checkouts: threads' own clones."""

import argparse

from claude_mail.cli.output import Result, table
from claude_mail.cli.parser import add_shared, identity_of, load_settings
from claude_mail.journal.db import Journal
from claude_mail.service.owner import owner_only
from claude_mail.text import count
from claude_mail.workspace.checkout import upkeep
from claude_mail.workspace.checkout.disk import megabytes
from claude_mail.workspace.checkout.naming import some


def add_checkouts(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="each with its size (the default)")
    remove = actions.add_parser("remove", help="save its work to its branch, and delete it")
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--force", action="store_true", help="also if some of it cannot be saved")
    for action in actions.choices.values():
        add_shared(action)


def run_checkouts(args: argparse.Namespace) -> Result:
    if args.action == "remove":
        owner_only("checkouts remove", identity_of(args))
        with Journal(load_settings(args)) as journal:
            removed = upkeep.remove(journal, args.name, args.force)
        branch = removed.home if removed.placed else None
        where = f" Its work is on {branch} in {removed.source}." * bool(branch)
        return Result({"name": removed.name, "branch": branch}, f"Removed {removed.name}.{where}")
    with Journal(load_settings(args), create=False) as journal:
        found = upkeep.listed(journal)
    rows = [(c.name, megabytes(c.size), count(c.idle_days, "day"), c.branch, c.source) for c in found]
    kept = [f"{c.name} is kept for {some(c.kept_for)}." for c in found if c.kept_for]
    text = "\n".join([table(rows, ("NAME", "SIZE", "IDLE", "BRANCH", "OF")), *kept])
    return Result(found, text if found else "No thread has a checkout.")
