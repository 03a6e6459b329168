"""The pass. `poll` makes one and ends when all is done; `watch` makes the same one and stays."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from claude_mail import logs
from claude_mail.config.settings import Settings, load
from claude_mail.errors import Problem
from claude_mail.journal import lock
from claude_mail.logs import log
from claude_mail.mail.dial import Dial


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
        dial = Dial(settings.imap)
        from claude_mail.poll.look import look  # SQLite loads while the server checks our login

        return Summary(*look(settings, stay, dial))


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
