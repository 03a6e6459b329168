"""`commands list|sign|verify|run`. An agent may look, but only a person signs or runs."""

import argparse
import codecs
import os
import re
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from claude_mail.cli.output import Result, paint, table
from claude_mail.cli.parser import add_shared, identity_of, load_settings
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, UsageError
from claude_mail.job import Ending
from claude_mail.logs import log
from claude_mail.pipelines import line, local, plan
from claude_mail.pipelines.command import Command
from claude_mail.pipelines.shelf import Shelf, Signed
from claude_mail.service.owner import owner_only
from claude_mail.text import one_line, visible
from claude_mail.workspace import lock

MAX_INPUT = 50_000_000
_SHELL = r"(.*/)?(ba|da|z|k|fi)?sh"
_SCRIPT = r"\./[\w./-]+|\w[\w./-]*\.(sh|py|js|pl|rb)"


class ListedCommand(NamedTuple):
    name: str
    ok: bool  # it is signed, and so is all that it calls
    problem: str
    kind: str = ""
    usage: str = ""
    description: str = ""
    unattended: bool = False  # a model's plan may run it without a go


def add_commands(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="every command, and whether its signatures hold (the default)")
    sign = actions.add_parser("sign", help="sign commands/NAME.yaml with OWNER_PGP_KEY")
    sign.add_argument("names", metavar="NAME", nargs="+")
    verify = actions.add_parser("verify", help="check these commands, or all; fail if one is refused")
    verify.add_argument("names", metavar="NAME", nargs="*")
    run = actions.add_parser("run", help="run a pipeline on standard input, such as 'a lines=3 | b'")
    run.add_argument("words", metavar="PIPELINE", nargs="+")
    for action in actions.choices.values():
        add_shared(action)


def run_commands(args: argparse.Namespace) -> Result:
    if args.action in ("sign", "run"):
        owner_only(f"commands {args.action}", identity_of(args))
    settings = load_settings(args)
    if args.action == "run":
        return _run(settings, args.words, args.json)
    shelf = Shelf(settings)
    names = [shelf.name_of(_bare(name, shelf)) for name in getattr(args, "names", ())]
    if args.action == "sign":
        return _sign(settings, shelf, names)
    entries = [_entry(shelf, name) for name in shelf.verdicts(names or shelf.names)]
    if not entries:
        return Result([], f"No commands yet: put NAME.yaml in {shelf.folder}.")
    if args.action == "verify":
        lines = (f"{paint('ok', 'green')}   {e.name}" if e.ok else _fault(e) for e in entries)
        return Result(entries, "\n".join(lines), all(entry.ok for entry in entries))
    rows = [(e.usage or e.name, e.kind, _state(e), e.description) for e in entries]
    listing = table(rows, ("COMMAND", "KIND", "STATE", "DESCRIPTION"))
    return Result(entries, "\n".join([listing, *(_fault(entry) for entry in entries if not entry.ok)]))


def _bare(typed: str, shelf: Shelf) -> str:
    """`sign commands/*.yaml` works, but a file from elsewhere is never taken for its namesake here."""
    folder, name = os.path.split(typed)
    return name if folder and os.path.realpath(folder) == os.path.realpath(shelf.folder) else typed


def _entry(shelf: Shelf, name: str) -> ListedCommand:
    try:
        entry = ListedCommand(name, True, "", unattended=not plan.check_command(shelf, name).attended)
    except Problem as problem:
        entry = ListedCommand(name, False, str(problem))
    verdict = shelf.verdicts([name])[name]
    try:
        command = verdict.command if isinstance(verdict, Signed) else shelf.draft(name)[0]
    except Problem as problem:
        return entry._replace(problem=str(problem))
    return entry._replace(kind=command.kind, usage=command.usage, description=command.description)


def _state(entry: ListedCommand) -> str:
    return "refused" if not entry.ok else "signed, unattended" if entry.unattended else "signed"


def _fault(entry: ListedCommand) -> str:
    return f"{paint('FAIL', 'red')} {one_line(f'{entry.name}: {entry.problem}', 2000)}"


def _sign(settings: Settings, shelf: Shelf, names: Sequence[str]) -> Result:
    shelf.require_key()
    drafts = [shelf.draft(name) for name in dict.fromkeys(names)]  # a fault in one signs none
    for command, files in drafts:
        _require_unix_lines(command, files)
    signed, lines = [], []
    for command, files in drafts:
        shelf.sign(command, files)
        signed.append({"name": command.name, "files": sorted(files), "key": settings.owner_pgp_key})
        lines.append(visible(f"Signed {command.name} ({', '.join(sorted(files))}): {_meaning(command)}"))
    shelf = Shelf(settings)  # with the new signatures, since one of these may call another
    for command, files in drafts:
        for doubt in _doubts(settings, shelf, command, files):
            log.warning("%s: %s", command.name, doubt)
    return Result(signed, "\n".join(lines))


def _require_unix_lines(command: Command, files: Mapping[str, bytes]) -> None:
    """To the kernel and to shells, a carriage return or a byte-order mark is part of a word."""
    for name, data in files.items():
        by_kernel = bool(command.run) and os.path.normpath(command.run[0]) == name and "/" in command.run[0]
        by_shell = name.endswith(".sh") or any(re.fullmatch(_SHELL, word) for word in command.run[:2])
        if not name.endswith(".yaml") and (by_kernel or by_shell) and b"\0" not in data:
            if b"\r" in data.partition(b"\n")[0]:
                raise Problem(f"{name} has Windows line ends (CRLF), so it cannot run: save it with LF")
            if data.startswith(codecs.BOM_UTF8):
                raise Problem(f"{name} starts with a byte-order mark, so it cannot run: save it without one")


def _doubts(settings: Settings, shelf: Shelf, command: Command, files: Container[str]) -> Iterator[str]:
    """Better heard at the keyboard than in a reply. None is a refusal, since each could be meant."""
    try:
        plan.check_command(shelf, command.name)
    except Problem as problem:
        yield f"it cannot run yet: {problem}"
    writable = (settings.layout.checkouts, *(desk.workspace for desk in settings.desks))
    for word in command.run:
        if any(os.path.expanduser(word).startswith(f"{folder}/") for folder in writable):
            yield f"agents can write {word}: take it as data, never as code"
        elif word in ("|", ">", ">>", "<", "&&", "||", "2>&1"):
            yield f"no shell reads {word}, so it is a plain argument: use a pipeline or a script"
        elif re.fullmatch(_SCRIPT, word) and os.path.normpath(word) not in files:
            yield f"{word} is not in {shelf.folder}: if it is a script, put it there and sign again"


def _meaning(command: Command) -> str:
    """What YAML made of it, which is not always what was meant."""
    if command.pipeline:
        return " | ".join(call.name for call in command.pipeline)
    return f"runs {list(command.run)}" if command.run else f"asks {command.prompt!r}"


def _run(settings: Settings, words: Sequence[str], as_json: bool) -> Result:
    try:
        calls = line.parse(words[0]) if len(words) == 1 else line.from_argv(words)
    except Problem as problem:
        raise UsageError(str(problem)) from None
    outcome = local.run(settings, calls, _standard_input, lock.take)
    held = [action.text for action in outcome.held]
    for note in (*outcome.notes, *(f"not carried out, since it needs a go: {text}" for text in held)):
        log.warning("%s", note)
    ok = outcome.ending is Ending.DONE
    if not ok and not as_json:
        raise Problem(outcome.text)
    data = {
        "ok": ok,
        "output": outcome.text if ok else None,
        "problem": "" if ok else outcome.text,
        "held": held,
        "seconds": round(outcome.seconds, 3),
        "cost": outcome.session_cost,
    }
    return Result(data, outcome.text.removesuffix("\n"), ok)


def _standard_input() -> str:
    data = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read(MAX_INPUT + 1)
    if len(data) > MAX_INPUT:
        raise Problem(f"the input is over the limit of {MAX_INPUT:,} bytes")
    return data.decode("utf-8-sig", "replace")
