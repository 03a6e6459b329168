"""Commands that mark, tag and move mail."""

import argparse
import re

from claude_mail.cli.agents import add_folder, open_mailbox
from claude_mail.cli.output import Result
from claude_mail.mailbox import sorting
from claude_mail.mailbox.session import Data
from claude_mail.text import count

_MARKS = ("read", "unread", "flag", "unflag")


def _add_uids(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("uids", nargs="+", type=_numbers, metavar="UID", help="with spaces or commas between")
    add_folder(parser)


def _numbers(text: str) -> list[int]:
    if not re.fullmatch(r"[\s,]*(?:[0-9]{1,10}(?:[\s,]+|$))*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a UID; all else is given by an option")
    return [int(number) for number in re.findall("[0-9]+", text)]


def _uids(args: argparse.Namespace) -> list[int]:
    return [uid for group in args.uids for uid in group]


def _report(result: Data, verb: str) -> Result:
    text = f"{verb} {count(result['changed'], 'mail')}{' to ' + result['to'] if 'to' in result else ''}."
    if result["missing"]:
        text += f" Not in {result['folder']}: {', '.join(map(str, result['missing']))}."
    return Result(result, text)


add_archive = add_delete = _add_uids


def add_mark(parser: argparse.ArgumentParser) -> None:
    _add_uids(parser)
    for name in _MARKS:
        parser.add_argument(f"--{name}", action="store_true")


def run_mark(args: argparse.Namespace) -> Result:
    marks = {name: getattr(args, name) for name in _MARKS}
    with open_mailbox(args) as box:
        return _report(sorting.mark(box, _uids(args), folder=args.folder, **marks), "Changed")


def add_tag(parser: argparse.ArgumentParser) -> None:
    _add_uids(parser)
    for name in ("--add", "--remove"):
        parser.add_argument(
            name, action="extend", type=_tags, default=[], metavar="TAG", help="may be repeated"
        )


def _tags(text: str) -> list[str]:
    return [tag.strip() for tag in text.split(",")]


def run_tag(args: argparse.Namespace) -> Result:
    with open_mailbox(args) as box:
        result = sorting.tag(box, _uids(args), folder=args.folder, add=args.add, remove=args.remove)
    return _report(result, "Changed")


def add_move(parser: argparse.ArgumentParser) -> None:
    _add_uids(parser)
    parser.add_argument("--to", required=True, metavar="FOLDER", help="one that exists")


def run_move(args: argparse.Namespace) -> Result:
    with open_mailbox(args) as box:
        return _report(sorting.move(box, _uids(args), to=args.to, folder=args.folder), "Moved")


def run_archive(args: argparse.Namespace) -> Result:
    with open_mailbox(args) as box:
        return _report(sorting.archive(box, _uids(args), folder=args.folder), "Moved")


def run_delete(args: argparse.Namespace) -> Result:
    with open_mailbox(args) as box:
        return _report(sorting.delete(box, _uids(args), folder=args.folder), "Moved")
