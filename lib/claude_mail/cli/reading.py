"""Commands that read the mailbox. Each imports its operation late, while the connection is being made."""

import argparse
import gc
import os
import re
import stat
import sys
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from claude_mail.cli.agents import add_folder, open_mailbox
from claude_mail.cli.output import Result, paint, table
from claude_mail.config import moment
from claude_mail.errors import UsageError
from claude_mail.logs import log
from claude_mail.mailbox.connection import BODY_BYTES, PAGE, Data, Mailbox
from claude_mail.text import one_line, printable

if TYPE_CHECKING:
    from claude_mail.mailbox.search import Query

_TRUST_COLOURS = {"trusted": "green", "verified": "green", "untrusted": "red", "unverified": "dim"}


def _connecting(
    command: Callable[[Mailbox, argparse.Namespace], Result | None],
) -> Callable[[argparse.Namespace], Result | None]:
    def run(args: argparse.Namespace) -> Result | None:
        with open_mailbox(args) as box:
            gc.set_threshold(100_000)  # imports make objects that live to the end
            box.dial()
            result = command(box, args)
        gc.freeze()  # nor need they be searched for garbage on the way out
        return result

    return run


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="TEXT", help="found as one phrase, in headers or body")
    _add_filters(parser)


def add_list(parser: argparse.ArgumentParser) -> None:
    _add_filters(parser)


def _add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--from", dest="sender", default="", help="a contact, or part of a From header")
    parser.add_argument("--subject", default="", help="part of the subject")
    parser.add_argument("--text", default="", help="part of the headers or body")
    parser.add_argument("--since", default="", metavar="DAY", help=f"from the day of {moment.FORMS}")
    parser.add_argument("--before", default="", metavar="DAY", help="up to, but without, that day")
    parser.add_argument("--unread", action="store_true", help="only unread mail")
    parser.add_argument("-n", "--limit", type=int, default=PAGE, help="default: %(default)s")
    parser.add_argument("--offset", type=int, default=0, help="skip this many of the newest")
    parser.add_argument("--all-repos", action="store_true", help="not only this repository's mail")
    add_folder(parser)


def _query(args: argparse.Namespace) -> "Query":
    from claude_mail.mailbox.search import Query

    return Query(*(getattr(args, name) for name in Query._fields))


@_connecting
def run_list(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import repository, search

    mails = search.list_mail(box, _query(args))
    if not mails and not args.all_repos and (repo := repository.scope()):
        log.info("only mail tagged [%s] is listed here: add --all-repos for the rest", repo)
    return _listing(mails)


@_connecting
def run_search(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import search

    if args.words and args.text:
        raise UsageError("give the text once: either as TEXT or with --text")
    args.text = args.text or " ".join(args.words)
    return _listing(search.search(box, _query(args)))


def _listing(mails: list[Data]) -> Result:
    rows = [
        (
            mail["uid"],
            "N" * mail["unread"] + "!" * mail["flagged"],
            _when(mail),
            one_line(mail["from"], 40),
            paint(mail["trust"], _TRUST_COLOURS[mail["trust"]]),
            " ".join([one_line(mail["subject"], 100), *(f"#{tag}" for tag in mail["tags"])]),
        )
        for mail in mails
    ]
    text = table(rows, ("UID", "", "Date", "From", "Trust", "Subject")) if rows else "No mail."
    notice = next((f"({mail['notice']})\n" for mail in mails if "notice" in mail), "")
    return Result(mails, notice + text)


def _when(mail: Data) -> str:
    return f"{datetime.fromisoformat(mail['date']).astimezone():%Y-%m-%d %H:%M}"


def _add_uid(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("uid", type=int, metavar="UID", help="as `list` shows it")
    add_folder(parser)


add_thread = add_attachments = _add_uid
add_folders = add_stats = add_folder


def add_read(parser: argparse.ArgumentParser) -> None:
    _add_uid(parser)
    parser.add_argument("--mark-read", action="store_true", help="otherwise the mail stays unread")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--max-bytes", type=int, metavar="N", help=f"default: {BODY_BYTES}; with --raw, all")
    length.add_argument("--full", action="store_true", help="the whole body, however long")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--raw", action="store_true", help="the whole mail, as the server holds it")
    form.add_argument("--headers-only", action="store_true", help="every header, and no body")
    form.add_argument("--html", action="store_true", help="the HTML part's source")


@_connecting
def run_read(box: Mailbox, args: argparse.Namespace) -> Result | None:
    from claude_mail.mailbox import fetching, reading

    if box.dial().is_alive():  # the server is far away, so this costs nothing
        fetching.warm_up()
    if args.raw:
        options = {name: getattr(args, name) for name in ("folder", "max_bytes", "mark_read")}
        return _raw(*reading.raw(box, args.uid, **options), args.json)
    names = ("folder", "max_bytes", "full", "headers_only", "html", "mark_read")
    mail = reading.read(box, args.uid, **{name: getattr(args, name) for name in names})
    every = [
        (field["name"].title(), field["value"]) for field in mail.get("headers", ()) if args.headers_only
    ]
    files = [("Attachment", _file(file)) for file in mail.get("attachments", ())]
    lines = [
        f"{name}: {one_line(value, 5000)}"
        for name, value in (*(every or _fields(mail)), _trust(mail), *files)
    ]
    if "\n" in mail.get("mime_tree", ""):
        lines += ["Parts:", *(f"  {line}" for line in mail["mime_tree"].splitlines())]
    return Result(mail, "\n".join([*lines, *_body(mail, "add --full for the rest")]))


def _raw(summary: Data, raw: bytes, as_json: bool) -> Result | None:
    """Exact only in a file: a pipe may well end at a terminal."""
    if as_json:
        return Result(summary | {"body": printable(raw.decode(errors="replace"))}, "")
    if not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        raw = re.sub(rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]", b"?", raw)
    sys.stdout.buffer.write(raw.decode(errors="replace").encode() if sys.stdout.isatty() else raw)
    sys.stdout.buffer.flush()
    return None


def _fields(mail: Data) -> list[tuple[str, str]]:
    sender = f"{mail['from_name']} <{mail['from']}>" if mail["from_name"] else mail["from"]
    fields = {"From": sender, "To": mail["to"], "Cc": mail.get("cc"), "Date": _when(mail)}
    fields |= {"Subject": mail["subject"], "Tags": " ".join(mail["tags"]), "Redacted": mail.get("redacted")}
    return [(name, value) for name, value in (fields | {"Notice": mail.get("notice")}).items() if value]


def _trust(mail: Data) -> tuple[str, str]:
    signer = mail.get("signer") and f"signer {mail['signer']}"
    details = "; ".join(filter(None, (mail.get("trust_evidence"), signer)))
    return "Trust", mail["trust"] + (details and f" ({details})")


def _file(file: Data) -> str:
    return f"{file['index']}. {file['name']} ({file['content_type']}, {file['size']:,} bytes)"


def _body(mail: Data, cure: str) -> list[str]:
    cut = [paint(f"[cut short: {cure}]", "dim")] if mail.get("truncated") else []
    return ["", mail["body"], *cut] if mail.get("body") else []


@_connecting
def run_thread(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import search

    mails = search.thread(box, args.uid, folder=args.folder)
    lines = []
    for mail in mails:
        about = (_when(mail), mail["from"], mail["trust"], mail["subject"])
        title = "  ".join([f"{mail['folder']} {mail['uid']}", *about])
        lines += [paint(title, "bold"), *_body(mail, "`read` shows the rest"), ""]
    return Result(mails, "\n".join(lines).rstrip())


@_connecting
def run_attachments(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import reading

    files = reading.attachments(box, args.uid, folder=args.folder)
    return Result(files, "\n".join(one_line(_file(file)) for file in files) or "No attachments.")


def add_save_attachment(parser: argparse.ArgumentParser) -> None:
    _add_uid(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--index", type=int, metavar="N", help="from 1, as `attachments` shows it")
    which.add_argument("--name", help="the attachment's name")
    parser.add_argument(
        "--out", default=".", metavar="PATH", help="a new file, or a folder (default: this one)"
    )


@_connecting
def run_save_attachment(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import reading

    saved = reading.save_attachment(
        box, args.uid, out=args.out, index=args.index, name=args.name, folder=args.folder
    )
    return Result(saved, f"{'Saved' if saved['changed'] else 'Already saved as'} {saved['path']}")


@_connecting
def run_folders(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import search

    folders = search.folders(box, folder=args.folder)
    return Result(folders, table([(folder["name"], folder["use"]) for folder in folders], ("Folder", "Use")))


@_connecting
def run_stats(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import search

    stats = search.stats(box, folder=args.folder)
    return Result(
        stats, table([(name.replace("_", " ").capitalize(), value) for name, value in stats.items()])
    )


def add_sql(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", help="one SELECT over the table `mail`")
    add_folder(parser)


@_connecting
def run_sql(box: Mailbox, args: argparse.Namespace) -> Result:
    from claude_mail.mailbox import sql

    result = sql.sql(box, args.query, folder=args.folder)
    if result["truncated"]:
        log.warning("only the first %d rows are shown", sql.MAX_ROWS)
    if result["older_mail_left_out"]:
        log.warning("only the newest %d mails were read", sql.MAX_MAILS)
    notice = f"({result['notice']})\n" if "notice" in result else ""
    return Result(result, notice + table(result["rows"], result["columns"]))
