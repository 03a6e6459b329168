"""handoff: take a desk session along."""

import argparse
from pathlib import Path

from claude_mail.agents.claude import sessions
from claude_mail.cli.output import Result
from claude_mail.cli.parser import identity_of, load_settings
from claude_mail.journal import threads
from claude_mail.journal.db import Journal
from claude_mail.mailbox.caller import agent_label
from claude_mail.poll.start import hand_over
from claude_mail.runs import handoff
from claude_mail.service.owner import owner_only


def add_handoff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session",
        nargs="?",
        metavar="SESSION",
        help="any unique start of its id (default: this folder's latest)",
    )


def run_handoff(args: argparse.Namespace) -> Result:
    if agent_label() not in (None, "claude-code"):  # the owner's own, which runs the plugin's /handoff
        owner_only("handoff", identity_of(args))
    settings = load_settings(args)
    settings.require_locks()
    with Journal(settings) as journal:
        if args.session:
            session = sessions.find(settings, args.session)
        else:
            session = sessions.latest(settings, Path.cwd(), threads.sessions(journal))
        request = handoff.hand_off(journal, session)
    hand_over(settings)
    data = {"request": request.id, "session": session.id, "folder": session.folder, "to": settings.owner}
    return Result(data, f"Session {session.id[:8]} is on its way to {settings.owner}. Reply there to go on.")
