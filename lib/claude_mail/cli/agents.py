"""Commands that connect agents, and how every mailbox command learns who is calling."""

import argparse
from typing import TYPE_CHECKING

from claude_mail.cli.output import Result
from claude_mail.cli.parser import identity_of, load_settings
from claude_mail.config import places, settings
from claude_mail.errors import Problem
from claude_mail.mailbox import repository
from claude_mail.mailbox.caller import agent_label

if TYPE_CHECKING:
    from claude_mail.mailbox.connection import Mailbox


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", default="", help="a name, or sent, drafts, archive, trash or junk")


def open_mailbox(args: argparse.Namespace) -> "Mailbox":
    from claude_mail.mailbox.connection import Mailbox

    agent = agent_label()
    if agent and args.identity:
        from claude_mail.mailbox.people import choose_identity

        usual = places.choose(None, args.checkout)
        if usual.env_file.exists() and usual.env_file != identity_of(args).env_file:
            with Mailbox(settings.load(usual), agent) as home:
                choose_identity(home, args.identity)
    return Mailbox(load_settings(args), agent)


def run_mcp(args: argparse.Namespace) -> None:
    try:
        from claude_mail.mcp.server import serve
    except ModuleNotFoundError as missing:
        raise Problem(f"{missing}: install claude-mail with its extra, as claude-mail[mcp]") from None
    serve(identity_of(args))


def add_enable(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-repos", action="store_true", help="keep listing all mail in this repository")


def run_enable(args: argparse.Namespace) -> Result:
    result = repository.set_enabled(True, scoped=not args.all_repos)
    text = f"{'Added the guide to' if result['changed'] else 'The guide is already in'} {result['file']}."
    if result["scope"]:
        text += f" Here, `list` shows only mail tagged [{result['scope']}], unless you add --all-repos."
    return Result(result, text)


def run_disable(args: argparse.Namespace) -> Result:
    result = repository.set_enabled(False, scoped=False)
    return Result(
        result, f"{'Removed the guide from' if result['changed'] else 'No guide is in'} {result['file']}."
    )
