"""The pass. `poll` makes one and ends when all is done; `watch` makes the same one and stays.

Most passes find nothing, so this is the door behind which the work is imported.
"""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from claude_mail import logs
from claude_mail.config.settings import Settings, load
from claude_mail.errors import Problem
from claude_mail.journal import lock
from claude_mail.logs import log
from claude_mail.mail.dial import Connection

if TYPE_CHECKING:
    from claude_mail.journal.db import Journal
    from claude_mail.poll.early import EarlyLogin
    from claude_mail.poll.inbox import Inbox

HEARD_WITHIN = 10  # seconds that a command waits for a running pass to take notice
_ANEW = "Unseen mail is taken up; older threads start anew"


class Summary(NamedTuple):
    events: dict[str, int]  # how many mails were answered, ignored, deferred, left and so on
    problem: Problem | None = None
    skipped: bool = False  # another pass is at work


class Terminated(BaseException):
    """Raised wherever the main thread happens to be. That is safe, because being killed there is too."""


def poll(settings: Settings, linger: bool = False) -> Summary:
    try:
        with _signals_raise():
            return _locked_pass(settings, 0, linger)
    except Terminated:
        return Summary({}, Problem("stopped by a signal; the next pass takes up what was running"))


def hand_over(settings: Settings) -> Summary:
    """Have a request that was just stored handled now: by the pass that is running, else by one of our own.

    The summary is `skipped` in the first case. That pass may be on its way out, so wait for its next round.
    """
    stored, give_up = time.time(), time.monotonic() + HEARD_WITHIN
    while (summary := poll(settings)).skipped and time.monotonic() < give_up:
        lock.wake(settings)
        time.sleep(0.05)
        if (lock.last_tick(settings) or 0) > stored:
            break
    return summary


def watch(settings: Settings) -> None:
    """A pass that stays ends only to be made anew: its journal was lost, or its mailbox changed."""
    try:
        with _signals_raise(), lock.held(settings, lock.WATCH) as alone:
            if not alone:
                log.info("another watch is already running")
            while alone:
                if problem := _locked_pass(settings, math.inf).problem:
                    raise problem
                time.sleep(1)
                settings = load(settings.identity)
    except Terminated:
        log.info("stopped")


def _locked_pass(settings: Settings, deadline: float, linger: bool = False) -> Summary:
    """It stays at least until `deadline`."""
    settings.require_locks()
    _ = settings.smtp  # a mistake there must show before any mail is touched
    with lock.held(settings, wait=deadline == math.inf) as ours:
        if not ours:
            return Summary({}, skipped=True)
        lock.beat(settings)
        logs.to_file(settings.state_dir)
        if deadline == math.inf:
            log.info("watching %s for mail to %s", settings.folder, settings.address)
        with closing(Connection(lambda: settings.imap)) as connection:
            connection.dial()
            return _survive_damage(settings, connection, deadline, linger)


def _survive_damage(settings: Settings, connection: Connection, deadline: float, linger: bool) -> Summary:
    from claude_mail.journal.db import FILE_NAME, Damaged, set_aside  # while the server checks our login

    file = settings.state_dir / FILE_NAME
    if file.exists() and not file.stat().st_size:
        log.warning("the journal %s is empty. %s", file, _ANEW)
    elif not file.exists() and (settings.state_dir / logs.FILE_NAME).exists():
        log.warning("the journal is gone from %s. %s", settings.state_dir, _ANEW)
    try:
        return _pass(settings, connection, deadline, linger)
    except Damaged as damage:
        log.error("%s: it is kept as %s. %s", damage, set_aside(settings.state_dir), _ANEW)
        connection.close()
        return _pass(settings, connection, deadline, linger)


def _pass(settings: Settings, connection: Connection, deadline: float, linger: bool) -> Summary:
    from claude_mail.journal import queue
    from claude_mail.journal.db import Damaged, Journal
    from claude_mail.poll import agenda, trouble
    from claude_mail.poll.inbox import Inbox

    with Journal(settings, locked=True) as journal:
        queue.new_pass(journal)
        inbox, due = Inbox(journal, connection), agenda.anything_due(journal) or deadline > time.time()
        problem, new_mail = None, []
        try:
            new_mail = inbox.new_mail()
            trouble.end(journal)
        except Damaged:
            raise
        except Problem as error:
            trouble.begin(journal, problem := error)
        if new_mail or due:
            return Summary(journal.noted, _work(journal, inbox, new_mail, problem, deadline, linger))
        if not problem:
            inbox.settle()
        if not journal.fact("pruned"):
            from claude_mail.poll.prune import prune

            prune(settings, journal)
        return Summary(journal.noted, problem)


def _work(
    journal: "Journal",
    inbox: "Inbox",
    new_mail: list[int],
    problem: Problem | None,
    deadline: float,
    linger: bool,
) -> Problem | None:
    """Each import is made while a server is awaited."""
    from claude_mail.poll.meanwhile import meanwhile

    @cache
    def login() -> "EarlyLogin":
        from claude_mail.poll.early import EarlyLogin

        return EarlyLogin(journal, bool(new_mail))

    with meanwhile(lambda: (login(), import_module("claude_mail.gate.locks"))):
        headers = inbox.fetch_ahead(new_mail) if new_mail else []
    smtp = login().decide(header for header in headers if not inbox.is_old(header))
    from claude_mail.poll.loop import Loop

    return Loop(journal, inbox, smtp, deadline, linger).work(new_mail, problem)


@contextmanager
def _signals_raise() -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

    def terminate(*_: object) -> None:
        for number in before:
            signal.signal(number, lambda *_: None)  # let the agents be ended in peace
        raise Terminated

    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}  # nohup
    for number in before:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
