"""Commands that write mail."""

import argparse
import sys

from claude_mail.cli.agents import add_folder, open_mailbox
from claude_mail.cli.output import Result
from claude_mail.errors import UsageError
from claude_mail.logs import log
from claude_mail.mailbox import sending
from claude_mail.mailbox.connection import Data
from claude_mail.mailbox.letters import MAX_BODY, Message

_RECIPIENTS = "addresses or contacts' names, with commas between; `owner` is the owner"


def add_send(parser: argparse.ArgumentParser) -> None:
    add_draft(parser)
    _add_approval(parser)


def add_draft(parser: argparse.ArgumentParser) -> None:
    # With nargs="?", argparse would refuse an option between the two.
    parser.add_argument("recipient", metavar="TO", help=_RECIPIENTS).required = False
    parser.add_argument("title", metavar="SUBJECT", help="or give --to and --subject").required = False
    parser.add_argument("--reply", type=int, metavar="UID", help="as an answer to this mail of --folder")
    _add_message(parser)


def add_reply(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reply", type=int, metavar="UID", help="the mail to answer")
    parser.set_defaults(recipient=None, title=None)
    _add_message(parser)
    _add_approval(parser)


def _add_message(parser: argparse.ArgumentParser) -> None:
    for name in ("--to", "--cc", "--bcc"):
        parser.add_argument(name, action="append", default=[], metavar="WHO", help="may be repeated")
    parser.add_argument("--subject", help="a reply takes its own from the mail that it answers")
    body = parser.add_mutually_exclusive_group()
    body.add_argument("--body", metavar="TEXT", help="otherwise it is read from stdin")
    body.add_argument("--body-file", default="", metavar="PATH")
    parser.add_argument("--attach", action="append", default=[], metavar="PATH", help="may be repeated")
    parser.add_argument(
        "--markdown", action=argparse.BooleanOptionalAction, default=True, help="add an HTML version"
    )
    add_folder(parser)


def _add_approval(parser: argparse.ArgumentParser) -> None:
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--preview", action="store_true", help="send nothing; show the mail and a token")
    step.add_argument("--token", default="", help="from a preview of exactly this mail")


def _message(args: argparse.Namespace, draft: bool = False) -> Message:
    to = [args.recipient, *args.to] if args.recipient is not None else args.to
    if args.title is not None and args.subject is not None:
        raise UsageError("give the subject once: either as SUBJECT or with --subject")
    subject = args.subject if args.title is None else args.title
    if args.reply is None and (subject is None or not (to or draft)):
        raise UsageError('give a recipient and a subject, as in: owner "Build report" < report.md')
    body, file = args.body, "" if args.body_file == "-" else args.body_file
    if body is None and not file:
        if not sys.stdin or sys.stdin.isatty():
            raise UsageError("give the body on stdin, or with --body or --body-file")
        body = sys.stdin.buffer.read(4 * MAX_BODY + 4).decode("utf-8-sig", "replace")
        if "\ufffd" in body:  # a stray byte in a log must not cost the whole report
            log.warning("some of the body is not UTF-8, and became \ufffd")
    rest = {name: getattr(args, name) for name in ("cc", "bcc", "attach", "markdown", "reply", "folder")}
    return Message(to, subject or "", body or "", file, **rest)


def run_send(args: argparse.Namespace) -> Result:
    message = _message(args)
    with open_mailbox(args) as box:
        if args.preview:
            return _preview(sending.preview(box, message))
        sent = sending.send(box, message, token=args.token)
    return Result(sent, f"Sent to {', '.join(sent['to'] + sent['cc'] + sent['bcc'])}: {sent['subject']}")


run_reply = run_send


def _preview(mail: Data) -> Result:
    lines = [f"{name.title()}: {', '.join(mail[name])}" for name in ("to", "cc", "bcc") if mail[name]]
    lines += [f"{name.title()}: {mail[name]}" for name in ("subject", "notice") if name in mail]
    lines += [f"Attachment: {file['name']} ({file['size']:,} bytes)" for file in mail["attachments"]]
    lines += ["", mail["body"] + "…" * mail["truncated"], ""]
    lines += [f"Nothing was sent. To send it, put --token {mail['token']} in place of --preview."]
    return Result(mail, "\n".join(lines))


def run_draft(args: argparse.Namespace) -> Result:
    message = _message(args, draft=True)
    with open_mailbox(args) as box:
        saved = sending.draft(box, message)
    return Result(
        saved, f"{'Saved' if saved['changed'] else 'Already'} in {saved['folder']}: {saved['subject']}"
    )
