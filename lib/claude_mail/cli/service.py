"""setup, install, uninstall and doctor."""

import argparse
import sys
from pathlib import Path

from claude_mail.cli.dialogue import Terminal
from claude_mail.cli.output import Result, paint, progress, table, wrap
from claude_mail.cli.parser import advice, identity_of, load_settings
from claude_mail.config import mcpfile, providers, values
from claude_mail.config.settings import ALL_NAMES, Settings, name_hint
from claude_mail.errors import UsageError
from claude_mail.logs import log
from claude_mail.service import doctor, install, setup, welcome
from claude_mail.service.diagnosis import FAIL, NOTE, OK, Finding
from claude_mail.service.owner import owner_only
from claude_mail.service.scheduler import describe
from claude_mail.text import count

_COLOURS = {OK: "green", NOTE: "yellow", FAIL: "red"}
_SHORT_JOBS = dict.fromkeys(("y", "yes", "t", "tick"), "ticks") | {"w": "watch", "n": "no"}
_SETUP_FLAGS = {
    "--address": ("MAIL_ADDRESS", "the bot's own mailbox"),
    "--owner": ("ALLOWED_SENDERS", "who may give orders, the owner first"),
    "--provider": ("MAIL_PROVIDER", f"found from the address, or one of: {', '.join(providers.PROVIDERS)}"),
    "--workspace": ("WORKSPACE", "the agent's working folder"),
    "--password-command": ("MAIL_PASSWORD_COMMAND", "prints the password, such as 'pass show bot'"),
    "--oauth-command": ("MAIL_OAUTH_COMMAND", "prints an XOAUTH2 access token"),
}


def add_setup(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no terminal: claude-mail setup --address A --owner B --password-stdin < FILE"
    for flag, (name, what) in _SETUP_FLAGS.items():
        parser.add_argument(flag, dest=name, metavar=flag.rpartition("-")[2].upper(), help=what)
    parser.add_argument("--password-stdin", action="store_true", help="read the password from stdin")
    parser.add_argument("--keychain", action="store_true", help="keep the password in the OS keychain")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="any other setting")
    parser.add_argument("--take-over", action="store_true", help="use a mailbox that holds unread mail")
    either = argparse.BooleanOptionalAction
    parser.add_argument("--registries", action=either, help="open the package registries (default: ask)")
    parser.add_argument("--copy-mcp", action=either, help="copy your MCP servers to mcp.json (default: ask)")
    parser.add_argument("--welcome", action=either, help="mail the owner a welcome (default: once)")
    parser.add_argument("--install", action=either, help="install the scheduled job (default: ask)")
    _add_job_options(parser)


def run_setup(args: argparse.Namespace) -> Result:
    owner_only("setup", identity_of(args))
    terminal = Terminal(wanted=not args.json)
    given = _given(args, terminal)
    wishes = setup.Wishes(args.take_over, args.keychain, args.registries, args.copy_mcp)
    settings, changed, servers = setup.Setup(identity_of(args), given, terminal).run(wishes)
    file = settings.identity.env_file
    terminal.say(f"Wrote {', '.join(changed)} to {file}." if changed else f"Kept {file} as it was.")
    if terminal.present and "SECRET_PHRASE" in changed:
        terminal.say(f"Put this in the subject of each request: [ok:{settings.phrase}]")
    welcomed = False
    if args.welcome is not False:
        with progress(f"Mailing {settings.owner}"):
            welcomed = welcome.send(settings, again=bool(args.welcome))
    lines = [f"{settings.address} is set up, in {file}."]
    lines += [f"A welcome is on its way to {settings.owner}: reply to it with a request."] if welcomed else []
    lines += [f"Copied to {settings.home / mcpfile.FILE_NAME}: {', '.join(servers)}."] if servers else []
    installed = None
    if (job := _wanted_job(args, settings, terminal)) != "no":
        installed = _install(args, settings, watch=job == "watch")
        lines.append(installed.text)
    elif not install.holding(settings.identity):
        lines.append("Mail is answered once you run `claude-mail install`, or `claude-mail poll` by hand.")
    text = _prose(lines, args)
    with progress("Checking claude"):
        faults = [finding for finding in doctor.examine_agent(settings) if finding.state == FAIL]
    text += f"\n\nStill to fix:\n{_findings(faults, args)}" if faults else ""
    data: dict[str, object] = {
        "settings_file": file,
        "address": settings.address,
        "owner": settings.owner,
        "changed": changed,
        "mcp_servers": servers,
    }
    data |= {"welcomed": welcomed, "installed": installed and installed.data, "findings": faults}
    return Result(data, text)


def _given(args: argparse.Namespace, terminal: Terminal) -> dict[str, str]:
    given = {name: value for name, _ in _SETUP_FLAGS.values() if (value := getattr(args, name))}
    if "WORKSPACE" in given:
        given["WORKSPACE"] = str(values.path("--workspace", given["WORKSPACE"], Path.cwd()))
    for item in args.set:
        name, equals, given[name] = item.partition("=")
        if not equals:  # not repeated, since it may be a password
            raise UsageError(f"--set takes NAME=VALUE{name_hint(name)}")
        if name not in ALL_NAMES:
            cure = name_hint(name) or ": docs/settings.md has the names"
            raise UsageError(f"--set: {name[:80]!r} is not a setting{cure}")
    if args.password_stdin and sys.stdin.isatty():  # which would show what is typed
        given["MAIL_PASSWORD"] = terminal.ask_secret("The bot's password", "the password on a pipe")
    elif args.password_stdin:
        given["MAIL_PASSWORD"] = (
            sys.stdin.buffer.readline().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
        )
        if not given["MAIL_PASSWORD"]:
            raise UsageError("--password-stdin found no password on stdin")
    return given


def _wanted_job(args: argparse.Namespace, settings: Settings, terminal: Terminal) -> str:
    """One of ticks, watch and no."""
    if args.install is False:
        return "no"
    if args.install or args.watch or args.scheduler:
        return "watch" if args.watch else "ticks"
    if not terminal.present or install.holding(settings.identity):
        return "no"
    question = (
        f"Install the job? With ticks, a first mail waits up to {settings.poll_interval} s (POLL_INTERVAL). "
        "With --watch, a process stays up and answers at once, for 40 to 50 MB. Type ticks, watch or no"
    )
    return terminal.ask(question, "--install", _job, "ticks")


def _job(answer: str) -> str:
    word = answer.lower().lstrip("-")
    return values.choice("the answer", _SHORT_JOBS.get(word, word), ("ticks", "watch", "no"))


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="keep a process up, which answers at once")
    parser.add_argument("--scheduler", choices=install.SCHEDULERS, help="default: this system's own")


def add_install(parser: argparse.ArgumentParser) -> None:
    _add_job_options(parser)
    parser.add_argument("--print", action="store_true", help="write the files to stdout; change nothing")


def run_install(args: argparse.Namespace) -> Result:
    if not args.print:
        owner_only("install", identity_of(args))
        return _install(args, load_settings(args), args.watch)
    settings, scheduler = load_settings(args), install.choose(args.scheduler)
    files = scheduler.files(describe(settings, args.watch))
    if warning := install.shell_warning(settings):
        log.warning("%s", warning)
    # One file is printed bare, so that it can be redirected to its place.
    texts = [f"# {place}\n{text}" for place, text in files.items()] if len(files) > 1 else files.values()
    return Result({"scheduler": scheduler.NAME, "files": files}, "\n".join(texts).rstrip())


def _install(args: argparse.Namespace, settings: Settings, watch: bool) -> Result:
    with progress("Installing the job"):
        done = install.install(settings, install.choose(args.scheduler), watch)
    when = "and answers at once" if done.watch else f"every {done.interval} s"
    lines = [f"{done.scheduler} now runs {done.name} {when}.", *(f"  {place}" for place in done.files)]
    return Result(done, _prose([*lines, *(f"{note}." for note in done.notes)], args))


def _prose(lines: list[str], args: argparse.Namespace) -> str:
    return "\n".join(wrap(advice(line, args), sys.stdout) for line in lines)


def run_uninstall(args: argparse.Namespace) -> Result:
    identity = identity_of(args)
    owner_only("uninstall", identity)
    removed = install.uninstall(identity)
    text = f"Removed the job from {' and '.join(removed)}. The settings, journal and workspace are kept."
    return Result({"removed": removed}, text if removed else f"No job is installed for {identity.env_file}.")


def run_doctor(args: argparse.Namespace) -> Result:
    with progress("Checking the settings, the servers and claude"):
        findings = doctor.examine(identity_of(args))
    failures = sum(finding.state == FAIL for finding in findings)
    summary = f"{count(failures, 'failure')}." if failures else "Nothing is wrong."
    text = f"{_findings(findings, args)}\n\n{summary}"
    return Result({"ok": not failures, "findings": findings}, text, not failures)


def _findings(findings: list[Finding], args: argparse.Namespace) -> str:
    rows = []
    for check, state, detail, cure in findings:
        rows.append((paint(state, _COLOURS[state]), check, advice(detail, args)))
        rows += [("", "", f"-> {advice(cure, args)}")] if cure else []
    return table(rows, prose=True)
