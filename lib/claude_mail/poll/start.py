"""The pass. `poll` makes one and ends when all is done; `watch` makes the same one and stays."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from claude_mail import logs
from claude_mail.config.settings import Settings, load
from claude_mail.errors import Problem, Unreachable
from claude_mail.journal import lock
from claude_mail.logs import log
from claude_mail.mail.dial import Dial

_ANEW = "Unseen mail is taken up; older threads start anew"


class Summary(NamedTuple):
    events: dict[str, int]  # how many mails were answered, ignored, deferred, left and so on
    problem: Problem | None = None
    skipped: bool = False  # another pass is at work


class Terminated(BaseException):
    """Raised wherever the main thread happens to be. That is safe, because being killed there is too."""


def poll(settings: Settings) -> Summary:
    try:
        with _signals_raise():
            return _locked_pass(settings, stay=False)
    except Terminated:
        return Summary({}, Problem("stopped by a signal; the next pass takes up what was running"))


def watch(settings: Settings) -> None:
    """A pass that stays ends only to be made anew: its journal was lost, or its mailbox changed."""
    try:
        with _signals_raise(), lock.held(settings, lock.WATCH) as alone:
            if not alone:
                log.info("another watch is already running")
            while alone:
                if problem := _locked_pass(settings, stay=True).problem:
                    raise problem
                time.sleep(1)
                settings = load(settings.identity)
    except Terminated:
        log.info("stopped")


def _locked_pass(settings: Settings, stay: bool) -> Summary:
    settings.require_locks()
    _ = settings.smtp  # a mistake there must show before any mail is touched
    with lock.held(settings, wait=stay) as ours:
        if not ours:
            return Summary({}, skipped=True)
        lock.beat(settings)
        logs.to_file(settings.state_dir)
        if stay:
            log.info("watching %s for mail to %s", settings.folder, settings.address)
        return _survive_damage(settings, stay, Dial(settings.imap))


def _survive_damage(settings: Settings, stay: bool, dial: Dial) -> Summary:
    from claude_mail.journal.db import (  # loads while the server checks our login
        FILE_NAME,
        Damaged,
        set_aside,
    )

    if not (settings.state_dir / FILE_NAME).exists() and (settings.state_dir / logs.FILE_NAME).exists():
        log.warning("the journal is gone from %s. %s", settings.state_dir, _ANEW)
    try:
        return _pass(settings, stay, dial)
    except Damaged as damage:
        log.error("%s: it is kept as %s. %s", damage, set_aside(settings.state_dir), _ANEW)
        return _pass(settings, stay, None)


def _pass(settings: Settings, stay: bool, dial: Dial | None) -> Summary:
    """Most end here, before any work is imported."""
    from claude_mail.journal import queue
    from claude_mail.journal.db import Damaged, Journal
    from claude_mail.poll import trouble
    from claude_mail.poll.inbox import Inbox

    with Journal(settings, locked=True) as journal, Inbox(settings, journal, dial) as inbox:
        queue.new_pass(journal)
        problem, new_mail = None, []
        try:
            new_mail = inbox.new_mail()
            trouble.end(journal)
        except Damaged:
            raise
        except Problem as error:
            trouble.begin(journal, problem := error)
            stay = stay and isinstance(error, Unreachable)  # a wrong password does not mend itself
        if new_mail or stay or queue.anything_due(journal):
            from claude_mail.poll.loop import Loop

            problem = Loop(settings, journal, inbox, stay).work(new_mail, problem)
        elif not journal.fact("pruned"):
            from claude_mail.poll.prune import prune

            prune(settings, journal)
        return Summary(journal.noted, problem)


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
