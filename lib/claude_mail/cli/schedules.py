"""schedules: tasks that run at set times."""

import argparse

from claude_mail.cli.output import Result, progress, tell
from claude_mail.cli.parser import add_shared, advice, identity_of, load_settings
from claude_mail.config import schedules as entries
from claude_mail.config.schedules import Schedule
from claude_mail.errors import Problem, SettingsError, UsageError
from claude_mail.journal import lock
from claude_mail.journal.db import Journal
from claude_mail.journal.schedules import RunResult
from claude_mail.poll.start import hand_over
from claude_mail.reports import schedules as report
from claude_mail.runs import schedules, timekeeping
from claude_mail.service.owner import owner_only


def add_schedules(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="each with its next run, last result and cost (the default)")
    add = actions.add_parser("add", help="write a new one into schedules.toml")
    add.add_argument("--cron", required=True, metavar="EXPR", help='such as "0 8 * * 1-5"')
    add.add_argument(
        "--prompt", required=True, metavar="TEXT", help='what to do, or a line like "/run brief"'
    )
    add.add_argument("--timezone", default="", metavar="ZONE", help="default: this machine's")
    add.add_argument("--desk", default="", metavar="NAME", help="where it works")
    add.add_argument("--replace", action="store_true", help="change one that exists")
    actions.add_parser("remove", help="take one out of the file")
    actions.add_parser("run", help="run one now, besides its times")
    actions.add_parser("resume", help="have a paused one go on")
    for name, action in actions.choices.items():
        if name != "list":
            action.add_argument("name", metavar="NAME")
        add_shared(action)


def run_schedules(args: argparse.Namespace) -> Result:
    if args.action in (None, "list"):
        with Journal(load_settings(args), create=False) as journal:
            found, coming = report.listed(journal), report.follow_ups(journal)
        lines = report.lines(found, coming) or [advice("None: see `claude-mail schedules add --help`.", args)]
        if any(each.paused for each in found):
            lines.append(advice("`claude-mail schedules resume NAME` has a paused one go on.", args))
        return Result(found, "\n".join(lines))
    owner_only(f"schedules {args.action}", identity_of(args))
    with Journal(load_settings(args)) as journal:
        result = {"add": _add, "remove": _remove, "run": _run, "resume": _resume}[args.action](journal, args)
    lock.wake(journal.settings)  # a pass that stays up sleeps by the times that it knew
    return result


def _add(journal: Journal, args: argparse.Namespace) -> Result:
    settings, fields = journal.settings, {key: getattr(args, key) for key in Schedule._fields}
    try:
        new = entries.checked(settings, fields, "this cannot be scheduled")
    except SettingsError as error:
        raise UsageError(str(error)) from None
    if not args.replace and new.name in entries.read(settings).good:
        raise Problem(f"there is a schedule {new.name!r} already: to change it, add --replace")
    timekeeping.write(journal, new.name, new)
    for warning in schedules.warnings(settings, new):
        tell(warning)
    return _shown(journal, new.name)


def _remove(journal: Journal, args: argparse.Namespace) -> Result:
    timekeeping.write(journal, args.name, None)
    return Result({"name": args.name}, f"Removed {args.name}.")


def _resume(journal: Journal, args: argparse.Namespace) -> Result:
    return _shown(journal, timekeeping.resume(journal, args.name).name)


def _run(journal: Journal, args: argparse.Namespace) -> Result:
    settings = journal.settings
    settings.require_locks()
    request = timekeeping.run_now(journal, args.name)
    with progress(f"Running {args.name}"):
        problem = hand_over(settings).problem
    result = _find(journal, args.name).last_result
    said = {
        RunResult.ANSWERED.value: f"ran, and its answer goes to {settings.owner}",
        RunResult.QUIET.value: "ran, and had nothing to report, so no mail is sent",
        RunResult.FAILED.value: advice("failed: `claude-mail log` says why", args),
        "running": "is with the pass that is running",
    }.get(result, result if result.startswith("waits") else "has ended")
    text = f"{args.name} {said}." + (f" But: {problem}." if problem else "")
    data = {"name": args.name, "request": request.id, "result": result}
    return Result(data, text, ok=result != RunResult.FAILED)


def _find(journal: Journal, name: str) -> report.Scheduled:
    return next((each for each in report.listed(journal) if each.name == name), report.Scheduled(name))


def _shown(journal: Journal, name: str) -> Result:
    found = _find(journal, name)
    return Result(found, "\n".join(report.lines([found], [])))
