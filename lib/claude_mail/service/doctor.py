"""Why would a mail go unanswered? Each check stands alone, sends nothing and changes no mail."""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from claude_mail.agents import claude
from claude_mail.config import envfile, mcpfile, values
from claude_mail.config import settings as loader
from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, SettingsError, Unreachable
from claude_mail.gate.resolver import DnsOutage, Resolver
from claude_mail.journal import lock, outgoing
from claude_mail.journal.db import Journal
from claude_mail.logs import log
from claude_mail.mail.imap import Imap
from claude_mail.poll import lingering
from claude_mail.reports import schedules
from claude_mail.service import cron, install, keys, latest, launchd, trials
from claude_mail.service.diagnosis import FAIL, NOTE, OK, Finding
from claude_mail.service.scheduler import name_of
from claude_mail.text import count, duration

Check = Callable[[Settings], Iterator[Finding]]
_MAX_LISTED = 30
_TICK_SLACK = 600  # seconds past two intervals: a pass that waits on a slow server has no heartbeat


def examine(identity: Identity) -> list[Finding]:
    try:
        settings = loader.load(identity)
    except Problem as problem:
        cure = f"the settings are in {identity.env_file}" if identity.env_file.exists() else ""
        return [Finding("settings", FAIL, str(problem), cure)]
    first = _run("settings", _settings, settings)  # alone, so that a password manager is asked only once
    checks: dict[str, Check] = {
        "files": _files,
        "imap": _imap,
        "smtp": _smtp,
        "dns": _dns,
        "keys": keys.keys,
        "commands": keys.commands,
        "claude": _claude,
        "your claude": _inventory,
        "scheduler": _scheduler,
        "journal": _journal,
        "schedules": _schedules,
    }
    if sys.platform == "darwin":
        checks["folders"] = _folders
    with ThreadPoolExecutor(len(checks)) as pool:  # so that three mute servers cost one timeout
        reports = list(pool.map(lambda name: _run(name, checks[name], settings), checks))
    return first + [finding for report in reports for finding in report]


def examine_agent(settings: Settings) -> list[Finding]:
    return _run("claude", _claude, settings)


def _run(name: str, check: Check, settings: Settings) -> list[Finding]:
    found: list[Finding] = []
    started = time.monotonic()
    try:
        found.extend(check(settings))
    except Unreachable as error:
        cure = f"check the network, {name.upper()}_HOST and {name.upper()}_PORT"
        found.append(Finding(name, FAIL, str(error), cure))
    except (Problem, OSError) as error:
        found.append(Finding(name, FAIL, str(error)))
    log.debug("checked %s in %s", name, duration(time.monotonic() - started))
    return found


def _settings(settings: Settings) -> Iterator[Finding]:
    settings.require_locks()
    _ = settings.phrase, settings.redact  # which fetches every secret
    yield Finding("settings", OK, f"{settings.identity.env_file}: {settings.address}, for {settings.owner}")
    if not settings.require_auth:
        detail = "REQUIRE_AUTH_PASS is false, so anyone who learns the phrase can forge your address"
        yield Finding("settings", NOTE, detail, "remove that line")
    if warning := install.shell_warning(settings):
        yield Finding("settings", NOTE, warning)
    stored = envfile.stored(settings.identity.env_file)
    if stored.get("GNUPGHOME") and "GNUPGHOME" not in os.environ:
        cure = "export it in your shell, then run `claude-mail install` again"
        yield Finding("settings", NOTE, "gpg does not see the GNUPGHOME in the settings file", cure)
    known = {*loader.ALL_NAMES, *settings.agent_env, *keys.variables(settings), "GNUPGHOME"}
    if unused := [name for name in stored if name not in known]:
        cure = "docs/settings.md has the names; to hand a variable to the agent, list it in AGENT_ENV"
        yield Finding("settings", NOTE, f"not a setting, so ignored: {', '.join(unused)}", cure)


def _files(settings: Settings) -> Iterator[Finding]:
    found = []
    # The journal is private in any folder, so an open STATE_DIR gives away less.
    for path, state in ((settings.identity.env_file, FAIL), (settings.state_dir, NOTE)):
        if path.exists() and path.stat().st_mode & 0o077:
            cure = f"run `chmod {700 if path.is_dir() else 600} {shlex.quote(str(path))}`"
            found.append(Finding("files", state, f"other users can open {path}", cure))
    for name, folder in (("WORKSPACE", settings.workspace), ("STATE_DIR", settings.state_dir)):
        if not values.usable_folder(folder):
            found.append(Finding("files", FAIL, f"cannot write in {folder}", f"choose another {name}"))
    found += _unreadable(settings)
    yield from found or [Finding("files", OK, "settings and state are private; the workspace is writable")]


def _unreadable(settings: Settings) -> Iterator[Finding]:
    """Of the files that only a run reads, so that loading the settings did not."""
    prose = [
        settings.home / "rails.md",
        *(desk.folder / "persona.md" for desk in settings.desks if desk.folder),
    ]
    readers: dict[Path, Callable[[Path], object]] = dict.fromkeys(prose, envfile.optional_text)
    for file, read in (readers | {settings.home / mcpfile.FILE_NAME: mcpfile.servers}).items():
        try:
            read(file)
        except SettingsError as error:
            yield Finding("files", FAIL, str(error))


def _imap(settings: Settings) -> Iterator[Finding]:
    with trials.switches_named(settings, settings.imap), Imap(settings.imap) as imap:
        try:
            imap.open(settings.folder, readonly=True)
        except SettingsError as error:
            names = ", ".join(name for name, _ in imap.folders()[:20])
            yield Finding("imap", FAIL, str(error), f"make it, or set MAIL_FOLDER to one of: {names}")
            return
        unseen = count(len(imap.unseen()), "unseen mail")
        yield Finding("imap", OK, f"logged in to {imap.server.host}; {unseen} in {settings.folder}")
        if settings.owner:
            yield from latest.examine(settings, imap)


def _smtp(settings: Settings) -> Iterator[Finding]:
    for server in settings.smtp:
        if put_off := trials.envelope(settings, server):
            yield Finding("smtp", NOTE, put_off, "answers are kept and tried again, so this may pass")
        else:
            yield Finding(
                "smtp", OK, f"logged in to {server.host}, which takes our envelope; nothing was sent"
            )


def _dns(settings: Settings) -> Iterator[Finding]:
    if settings.require_auth and settings.owner:
        try:
            Resolver(settings.dns_server).txt(f"_dmarc.{settings.owner.rpartition('@')[2]}")
            yield Finding("dns", OK, "the resolver answers, so signatures can be checked")
        except DnsOutage as error:
            cure = "check the network, or name a resolver in DNS_SERVER; signed mail waits until then"
            yield Finding("dns", FAIL, str(error), cure)


def _claude(settings: Settings) -> Iterator[Finding]:
    probe = claude.probe(settings)
    if not probe.path:
        cure = "install Claude Code, or set CLAUDE_BIN to its whole path"
        yield Finding("claude", FAIL, f"cannot find {settings.claude_bin}", cure)
    elif not probe.version:
        yield Finding("claude", FAIL, f"{probe.path} gives no version", "run it by hand, or fix CLAUDE_BIN")
    elif probe.too_old:
        yield Finding("claude", FAIL, f"version {probe.version} is too old", "run `claude update`")
    elif not probe.logged_in:
        cure = "run `claude auth login`, or put what `claude setup-token` prints in CLAUDE_CODE_OAUTH_TOKEN"
        yield Finding("claude", FAIL, f"{probe.path} is not logged in", cure)
    else:
        yield Finding("claude", OK, f"{probe.path}, version {probe.version}")
    if settings.mode != "sandbox":
        yield Finding("sandbox", NOTE, f"not used, since CLAUDE_PERMISSION_MODE is {settings.mode}")
    elif probe.sandbox_problem:
        cure = "fix that, or set CLAUDE_PERMISSION_MODE=acceptEdits, where each command waits for a go"
        yield Finding("sandbox", FAIL, probe.sandbox_problem, cure)
    else:
        yield Finding("sandbox", OK, "available for the agent's commands")
        if settings.sandbox_ports and sys.platform == "darwin":
            yield Finding(
                "sandbox", NOTE, "on a Mac, SANDBOX_PORTS opens every port of this machine to commands"
            )


def _inventory(settings: Settings) -> Iterator[Finding]:
    with suppress(SettingsError):  # a file that does not load is a finding of `_files`
        loaded, left_out = claude.take_inventory(settings)
        yield Finding("your claude", OK, f"runs load {_listed(loaded) or 'nothing: no set-up was found'}")
        if left_out:
            yield Finding("your claude", NOTE, f"left out: {_listed(left_out)}", "docs/claude.md says why")


def _listed(items: Sequence[str]) -> str:
    more = [f"{len(items) - _MAX_LISTED} more"] if len(items) > _MAX_LISTED else []
    return "; ".join([*items[:_MAX_LISTED], *more])


def _folders(settings: Settings) -> Iterator[Finding]:
    return (Finding("folders", NOTE, warning) for warning in launchd.protected_folders(settings))


def _scheduler(settings: Settings) -> Iterator[Finding]:
    name, found = name_of(settings.identity), install.holding(settings.identity)
    if not found:
        yield Finding("scheduler", NOTE, "no job is installed", "run `claude-mail install`")
        return
    scheduler, tick, now = found[0], lock.last_tick(settings) or 0, time.time()
    with Journal(settings, create=False) as journal:
        installed = journal.fact("installed") or 0  # unknown for a job that was written by hand
    late = 0 < max(tick, installed) < now - 2 * settings.poll_interval - _TICK_SLACK
    look = f"see {scheduler.errors(name, settings.state_dir)}, then run `claude-mail install` again"
    if scheduler is cron and not cron.daemon_runs():
        look = cron.START_DAEMON
    if settings.linger and not re.search(r"--linger|[ >]watch[ <\n]", scheduler.text(name)):
        detail = "the job has no --linger, so each follow-up and go waits for a tick"
        yield Finding("scheduler", NOTE, detail, "run `claude-mail install` again")
    if not scheduler.active(name):
        yield Finding("scheduler", FAIL, f"{scheduler.NAME} has the job {name}, but it is switched off", look)
    elif (leaves := lingering.until(settings) or 0) > now:  # launchd and systemd start no tick meanwhile
        detail = f"{scheduler.NAME} runs {name}; a pass lingers for {duration(leaves - now)} more"
        yield Finding("scheduler", OK, detail)
    elif tick < installed and late:
        detail = f"{scheduler.NAME} has not started {name} in the {duration(now - installed)} since `install`"
        yield Finding("scheduler", FAIL, detail, look)
    elif tick <= installed:
        detail = f"{scheduler.NAME} has the job {name}, which has not ticked yet"
        yield Finding("scheduler", NOTE, detail, f"if that lasts, {look}")
    elif late:
        detail = f"the last tick was {duration(now - tick)} ago"
        yield Finding("scheduler", FAIL, detail, f"unless the machine has just woken, {look}")
    else:
        yield Finding("scheduler", OK, f"{scheduler.NAME} runs {name}; last tick {duration(now - tick)} ago")


def _schedules(settings: Settings) -> Iterator[Finding]:
    with Journal(settings, create=False) as journal:
        found = schedules.listed(journal)
    for each in found:
        if each.paused:
            cure = f"run `claude-mail schedules resume {shlex.quote(each.name)}`"
            yield Finding("schedules", FAIL, f"{each.name} is {each.problem}", cure)
        elif each.problem:
            yield Finding("schedules", FAIL, each.problem)
    if good := sum(not each.problem for each in found):
        yield Finding("schedules", OK, f"{count(good, 'schedule')} in {settings.schedules_file}")


def _journal(settings: Settings) -> Iterator[Finding]:
    with Journal(settings, create=False) as journal:
        trouble = journal.fact("trouble")
        refused = outgoing.count_refused(journal)
    if trouble:
        cure = "a pass that works clears this; if only scheduled ones fail, see docs/service.md"
        yield Finding("last pass", FAIL, str(trouble), cure)
    if refused:
        detail = f"the server refused {count(refused, 'answer')}"
        yield Finding("answers", FAIL, detail, "`claude-mail status` says why; then `claude-mail retry`")
