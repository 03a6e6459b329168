"""The table of commands, and the options that they all take."""

import argparse
import importlib
import re
from types import SimpleNamespace
from typing import cast

from claude_mail import __version__, logs
from claude_mail.cli.output import as_typed, show
from claude_mail.config import places, settings
from claude_mail.config.values import hint
from claude_mail.errors import UsageError

# group: {command: (its module in this package, what it does)}
GROUPS = {
    "Get started": {
        "demo": ("demo", "see the whole loop, with no account"),
        "setup": ("service", "connect a mailbox and write the settings"),
        "install": ("service", "have the system run a pass every POLL_INTERVAL"),
        "uninstall": ("service", "remove that scheduled job"),
        "doctor": ("service", "check everything, and name each cure"),
    },
    "Answer mail": {
        "poll": ("running", "one pass: answer what is waiting"),
        "watch": ("running", "stay up, and answer at once"),
        "check": ("check", "show unseen mail and each lock's verdict; change nothing"),
        "status": ("reports", "what is running, held and unsent"),
        "log": ("reports", "each mail's fate, and why"),
        "report": ("report_page", "what happened while you were away, as one HTML page"),
        "retry": ("retry", "gate ignored mail again, or resend refused answers"),
        "approve": ("approvals", "show a list of held actions, and answer go"),
        "refuse": ("approvals", "show such a list, and answer no"),
        "grants": ("approvals", "list or remove standing grants"),
        "schedules": ("schedules", "list, add, remove, run or resume scheduled tasks"),
        "handoff": ("handoff", "mail yourself a thread that continues a desk session"),
        "undo": ("undo", "put back what a run changed"),
        "redo": ("undo", "take back an undo"),
        "checkouts": ("checkouts", "list or remove threads' own clones"),
    },
    "Read the mailbox": {
        "list": ("reading", "the newest mail"),
        "search": ("reading", "find mail, on the server"),
        "read": ("reading", "one mail"),
        "thread": ("reading", "a mail's conversation"),
        "attachments": ("reading", "a mail's files"),
        "save-attachment": ("reading", "save one of them"),
        "folders": ("reading", "the folders"),
        "stats": ("reading", "counts of mail"),
        "sql": ("reading", "a read-only query over headers"),
    },
    "Write and sort": {
        "send": ("writing", "send a mail"),
        "reply": ("writing", "answer a mail in its thread"),
        "draft": ("writing", "save a mail in Drafts"),
        "mark": ("sorting", "mark mail read, unread or flagged"),
        "tag": ("sorting", "add or remove keywords"),
        "move": ("sorting", "move mail to a folder"),
        "archive": ("sorting", "move mail to Archive"),
        "delete": ("sorting", "move mail to Trash"),
    },
    "People, pipelines and agents": {
        "contacts": ("people", "list, find, add or remove contacts"),
        "whoami": ("people", "which identity is active; pin one to this repository"),
        "commands": ("pipelines", "list, sign, verify or run signed commands"),
        "mcp": ("agents", "serve the mailbox tools over stdio"),
        "enable": ("agents", "add a short guide to this repository's CLAUDE.md"),
        "disable": ("agents", "remove that guide"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
_EXAMPLES = """\
Examples:
  claude-mail setup
  claude-mail check
  make test 2>&1 | claude-mail send me@example.org "Test report"
  claude-mail search invoice --since 2027-01-01 --json

Every command takes --help, --json, --identity NAME, --verbose and --quiet."""


def load_settings(args: argparse.Namespace) -> settings.Settings:
    return settings.load(identity_of(args))


def identity_of(args: argparse.Namespace) -> places.Identity:
    return places.choose(args.identity, args.checkout)


def advice(text: str, args: argparse.Namespace) -> str:
    return as_typed(text, args.checkout, args.identity)


def whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def add_shared(parser: argparse.ArgumentParser) -> None:
    """These may stand before or after a command or subcommand, so none has a default here."""
    group = parser.add_argument_group("every command takes", argument_default=argparse.SUPPRESS)
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("--identity", metavar="NAME", help="which of this machine's mailboxes")
    group.add_argument("-v", "--verbose", action="store_true", help="log more to stderr")
    group.add_argument("-q", "--quiet", action="store_true", help="log only errors")


def run(words: list[str], options: SimpleNamespace) -> int:
    """`options` holds the shared options' defaults. It is filled in, for the caller's error message."""
    args = cast(argparse.Namespace, options)
    top = argparse.ArgumentParser("claude-mail", usage="claude-mail COMMAND [options]", add_help=False)
    top.add_argument("-h", "--help", action="store_true")
    top.add_argument("--version", action="version", version=f"claude-mail {__version__}")
    add_shared(top)
    top.add_argument("command", nargs=argparse.REMAINDER)
    top.parse_args(words, args)
    if args.checkout and not (args.help or args.command):  # `./run.sh --quiet`
        args.command = ["poll"]
    if args.help or args.command in ([], ["help"]):
        print(_help())
        return 0
    name, *rest = [*args.command[1:], "--help"] if args.command[0] == "help" else args.command
    if name not in COMMANDS:
        raise UsageError(f"there is no command {name!r}{hint(name, list(COMMANDS))}: see --help")
    module = importlib.import_module(f"claude_mail.cli.{COMMANDS[name][0]}")
    parser = argparse.ArgumentParser(f"claude-mail {name}", description=COMMANDS[name][1], allow_abbrev=False)
    if add := getattr(module, f"add_{name.replace('-', '_')}", None):
        add(parser)
    add_shared(parser)
    # Lets `mark 1 --flag 2` through, but cannot be used with subcommands.
    (parser.parse_args if parser._subparsers else parser.parse_intermixed_args)(rest, args)
    logs.to_stderr(verbose=args.verbose, quiet=args.quiet)
    if args.verbose and name != "demo":
        identity = identity_of(args)
        logs.log.debug("settings: %s (chosen by: %s)", identity.env_file, identity.chosen_by)
    result = getattr(module, f"run_{name.replace('-', '_')}")(args)
    return show(result, args.json) if result else 0


def _help() -> str:
    lines = ["Email your own machine.", "", "usage: claude-mail COMMAND [options]", ""]
    for title, group in GROUPS.items():
        lines += [f"{title}:", *(f"  {name:<17}{what}" for name, (_, what) in group.items()), ""]
    return "\n".join([*lines, _EXAMPLES])
