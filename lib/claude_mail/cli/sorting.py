"""Commands that mark, tag and move mail."""

import argparse
import re

from claude_mail.cli.agents import add_folder, open_mailbox
from claude_mail.cli.output import Result
from claude_mail.errors import UsageError
from claude_mail.mailbox import sorting
from claude_mail.mailbox.connection import Data
from claude_mail.text import count

_MARKS = ("read", "unread", "flag", "unflag")


def _add_uids(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument("uids", nargs="+", metavar="UID", help=f"with spaces or commas between{more}")
    add_folder(parser)


def _split(args: argparse.Namespace, allowed: str = "(?!)") -> tuple[list[int], list[str]]:
    """The UIDs, and the words among them, which must match `allowed`."""
    uids, words = [], []
    for word in " ".join(args.uids).replace(",", " ").split():
        if re.fullmatch("[0-9]{1,10}", word):
            uids.append(int(word))
        elif re.fullmatch(allowed, word):
            words.append(word)
        else:
            raise UsageError(f"{word!r} is not a UID: give each as a number, and see --help for the rest")
    return uids, words


def _uids(args: argparse.Namespace) -> list[int]:
    return _split(args)[0]


def _report(result: Data, verb: str) -> Result:
    text = f"{verb} {count(result['changed'], 'mail')}{' to ' + result['to'] if 'to' in result else ''}."
    if result["missing"]:
        text += f" Not in {result['folder']}: {', '.join(map(str, result['missing']))}."
    return Result(result, text)


add_archive = add_delete = _add_uids


def add_mark(parser: argparse.ArgumentParser) -> None:
    _add_uids(parser, "; a mark may stand among them, as in: 3 4 read")
    for name in _MARKS:
        parser.add_argument(f"--{name}", action="store_true")


def run_mark(args: argparse.Namespace) -> Result:
    uids, words = _split(args, "|".join(_MARKS))
    marks = {name: getattr(args, name) or name in words for name in _MARKS}
    with open_mailbox(args) as box:
        return _report(sorting.mark(box, uids, folder=args.folder, **marks), "Changed")


def add_tag(parser: argparse.ArgumentParser) -> None:
    _add_uids(parser, "; a word among them is a tag to add, as in: 3 4 urgent")
    for name in ("--add", "--remove"):
        parser.add_argument(name, action="append", default=[], metavar="TAG", help="may be repeated")


def run_tag(args: argparse.Namespace) -> Result:
    # Neither a mistyped UID nor `tag 3 remove urgent` may end as a new tag.
    uids, words = _split(args, "(?!(?:add|remove)$)[A-Za-z$].*")
    with open_mailbox(args) as box:
        result = sorting.tag(box, uids, folder=args.folder, add=words + args.add, remove=args.remove)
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
