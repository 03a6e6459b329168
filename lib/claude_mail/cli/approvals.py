"""approve, refuse and grants: the owner's answers, given at the desk."""

import argparse
import re

from claude_mail.cli.dialogue import Terminal
from claude_mail.cli.output import Result, table, tell
from claude_mail.cli.parser import add_shared, identity_of, load_settings
from claude_mail.errors import Problem, UsageError
from claude_mail.journal import approvals, grants, requests
from claude_mail.journal.db import Journal
from claude_mail.poll.start import hand_over
from claude_mail.records import Approval, Contents, Held
from claude_mail.runs import lists, local
from claude_mail.service.owner import owner_only
from claude_mail.text import count, visible


def add_refuse(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="the list's; needed when several wait")
    parser.add_argument(
        "--only", type=_picks, default=(), metavar="1,3", help="these actions; the rest waits"
    )


def add_approve(parser: argparse.ArgumentParser) -> None:
    add_refuse(parser)
    parser.add_argument("--always", action="store_true", help="and keep what can stand as a grant")


def run_approve(args: argparse.Namespace) -> Result:
    return _answer(args, "approve", "go", args.always)


def run_refuse(args: argparse.Namespace) -> Result:
    return _answer(args, "refuse", "no", False)


def _answer(args: argparse.Namespace, command: str, word: str, always: bool) -> Result:
    owner_only(command, identity_of(args))
    settings, terminal = load_settings(args), Terminal(not args.json)
    with Journal(settings) as journal:
        approval = _find(journal, args.code)
        waiting = lists.still_waiting(approval)
        if missing := set(args.only) - {held.number for held in waiting}:
            raise Problem(f"list {approval.code} has no action {min(missing)} that waits")
        picked = [held for held in waiting if held.number in args.only or not args.only]
        tell(_shown(journal, approval, picked))
        if terminal.present and not terminal.confirm(
            f"{command.title()} {count(len(picked), 'action')}?", False
        ):
            return Result({"request": None}, "Nothing was answered.", ok=False)
        first = requests.of_thread(journal, approval.thread)[0]
        contents = Contents("", first.subject, word, picks=args.only, always=always, approval=approval.id)
        request = local.accept(journal, approval.thread, settings.owner, contents, word)
    hand_over(settings)
    actions = [held.action.text for held in picked]
    data = {"request": request.id, "code": approval.code, "answer": word, "actions": actions}
    return Result(data, f'Answered "{word}" to list {approval.code}. The result is mailed in its thread.')


def _find(journal: Journal, code: str | None) -> Approval:
    if code:
        found = approvals.with_code(journal, [code.strip().upper()])
        if not found or not lists.still_waiting(found):
            raise Problem(f"nothing of list {code} waits" if found else f"there is no list {code}")
        return found
    waiting = [approval for approval, _ in approvals.all_open(journal)]
    if len(waiting) == 1:
        return waiting[0]
    for approval in waiting:
        tell(_shown(journal, approval, list(lists.still_waiting(approval))))
    raise Problem(f"{len(waiting)} lists wait: give the code of one" if waiting else "no list waits")


def _shown(journal: Journal, approval: Approval, actions: list[Held]) -> str:
    first = requests.of_thread(journal, approval.thread)[0]
    lines = [visible(f'List {approval.code}, in the thread "{first.subject}" of {first.sender}')]
    for held in actions:
        action = held.action
        marked = [("|", action.text), ("in", action.folder), *(("·", detail) for detail in action.details)]
        marked += [("--always keeps:", grant.meaning) for grant in action.grants]
        lines.append(f"{held.number}. Held: {visible(action.reason)}")
        lines += [f"   {mark} {line}" for mark, text in marked for line in visible(text).split("\n") if text]
    return "\n".join([*lines, ""])


def _picks(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,3}([ ,]+[0-9]{1,3})*", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 1,3")
    return tuple(sorted(set(map(int, re.findall("[0-9]+", text)))))


def add_grants(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="what needs no go any more (the default)")
    actions.add_parser("remove", help="have it need a go again").add_argument("id", metavar="ID")
    for action in actions.choices.values():
        add_shared(action)


def run_grants(args: argparse.Namespace) -> Result:
    if args.action == "remove":
        owner_only("grants remove", identity_of(args))
        if not re.fullmatch("[0-9]{1,9}", args.id):
            raise UsageError("give a grant's id, as `claude-mail grants list` shows it")
        with Journal(load_settings(args)) as journal:
            if not (removed := grants.remove(journal, int(args.id))):
                raise Problem(f"there is no grant {args.id}: see `claude-mail grants list`")
            journal.note("grant", f"removed {removed.id}: {removed.meaning}")
        return Result(removed, f"Removed: {removed.meaning}")
    with Journal(load_settings(args), create=False) as journal:
        found = grants.standing(journal)
    rows = [(grant.id, grant.sender, grant.desk or "-", grant.meaning) for grant in found]
    none = 'No standing grants. Replying "go always" to a list keeps one.'
    return Result(found, table(rows, ("ID", "SENDER", "DESK", "ALLOWS"), prose=True) if found else none)
