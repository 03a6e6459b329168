"""Installing and removing an identity's job. Both can be repeated, and neither ends a run."""

import getpass
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import envfile
from claude_mail.config.places import Identity
from claude_mail.config.settings import ALL_NAMES, Settings
from claude_mail.errors import Problem, SettingsError
from claude_mail.journal import lock
from claude_mail.journal.db import Journal
from claude_mail.poll import lingering
from claude_mail.reports import status
from claude_mail.service import cron, envwriter, launchd, systemd
from claude_mail.service.scheduler import Scheduler, Service, describe, name_of, shell_path

SCHEDULERS: dict[str, Scheduler] = {"launchd": launchd, "systemd": systemd, "cron": cron}
_FIRST_TICK = 5  # seconds to wait for it


class Installed(NamedTuple):
    scheduler: str
    name: str
    watch: bool
    interval: int
    files: list[str]
    ticked: bool  # the scheduler was seen to start a pass
    notes: list[str]


def choose(name: str | None) -> Scheduler:
    if name:
        return SCHEDULERS[name]
    return launchd if sys.platform == "darwin" else systemd if systemd.available() else cron


def holding(identity: Identity) -> list[Scheduler]:
    """The schedulers that have this identity's job."""
    return [scheduler for scheduler in SCHEDULERS.values() if scheduler.installed(name_of(identity))]


def as_scheduled(identity: Identity) -> Settings:
    """The settings as a job will see them: from the file, without this shell's variables."""
    return Settings(identity, envfile.read(identity.env_file), {})


def shell_warning(settings: Settings) -> str:
    """Names the settings that hold here but will not for a job. The interval is read here, so it counts."""
    stored = envfile.stored(settings.identity.env_file)
    given = (n for n in (*ALL_NAMES, *settings.agent_env) if n in os.environ and n != "POLL_INTERVAL")
    names = ", ".join(name for name in given if os.environ[name] != stored.get(name, ""))
    return names and f"A scheduled job will not see this shell's {names}: put that in the settings file"


def install(settings: Settings, scheduler: Scheduler, watch: bool) -> Installed:
    identity = settings.identity
    notes = [warning] if (warning := shell_warning(settings)) else []
    try:
        scheduled = as_scheduled(identity)
        scheduled.require_locks()
        _ = scheduled.imap, scheduled.smtp
    except SettingsError as error:
        raise SettingsError(". ".join([str(error), *notes])) from None
    wanted = describe(settings, watch)._replace(state_dir=scheduled.state_dir)
    files = scheduler.files(wanted)
    _require_idle(scheduled)
    if not scheduled.agent_path:
        envwriter.update(identity.env_file, {"AGENT_PATH": shell_path()})
        notes.append(f"This shell's PATH is now AGENT_PATH in {identity.env_file}, for the agent's tools")

    before, started = holding(identity), time.time()
    _end_crons_watcher(scheduled)
    scheduler.install(wanted)
    with Journal(scheduled) as journal:
        journal.remember("installed", started)
    for other in before:
        if other is not scheduler:
            other.remove(wanted.name)
            notes.append(f"The job that {other.NAME} had is removed")
    ticked = scheduler is not cron and _await_tick(scheduled, started)
    notes += _advice(scheduled, scheduler, wanted, ticked)
    return Installed(scheduler.NAME, wanted.name, watch, wanted.interval, list(files), ticked, notes)


def uninstall(identity: Identity) -> list[str]:
    """Returns the schedulers that had the job. Settings, journal and workspace stay."""
    found, settings = holding(identity), None
    with suppress(SettingsError):  # broken or deleted settings must not keep their job alive
        settings = as_scheduled(identity)
    if found and settings:
        _require_idle(settings)
        _end_crons_watcher(settings)
    for scheduler in found:
        scheduler.remove(name_of(identity))
    if found and settings:
        lingering.end(settings)  # one that was sending its answer a moment ago
    return [scheduler.NAME for scheduler in found]


def _require_idle(settings: Settings) -> None:
    """A pass that only lingers is ended, since no scheduler but launchd would end it."""
    if lock.running(settings):
        with Journal(settings, create=False) as journal:
            busy = bool(status.overview(journal).running)
        if busy or not lingering.end(settings):
            raise Problem(
                "a run is in flight, and changing the job would end it: try again when "
                '`claude-mail status` shows none, or reply "stop" in its thread'
            )


def _end_crons_watcher(settings: Settings) -> None:
    """Cron does not stop what it started, so its watcher would outlive its line."""
    if (pid := lock.watcher(settings)) and cron.watches(name_of(settings.identity)):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)


def _await_tick(settings: Settings, since: float) -> bool:
    deadline = time.monotonic() + _FIRST_TICK
    while (lock.last_tick(settings) or 0) < since:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _advice(settings: Settings, scheduler: Scheduler, wanted: Service, ticked: bool) -> list[str]:
    notes = []
    if scheduler is not cron and not ticked:
        notes.append(f"No pass has started yet: see {scheduler.errors(wanted.name, wanted.state_dir)}")
    if scheduler is launchd:
        notes += [*launchd.protected_folders(settings), "After a restart, nothing runs until you log in"]
    if scheduler is systemd and not Path("/var/lib/systemd/linger", getpass.getuser()).exists():
        notes.append("To keep it running while you are logged out, run `loginctl enable-linger`")
    if scheduler is cron:
        notes.append("Cron counts in whole minutes, and its jobs cannot open the keychain")
        notes += [] if cron.daemon_runs() else [cron.START_DAEMON.capitalize()]
    if {"uv", "archive-v0"} <= set(Path(sys.prefix).parts):
        notes.append(
            "This copy lies in uv's cache, which gets emptied: use `uv tool install`, and install again"
        )
    return notes
