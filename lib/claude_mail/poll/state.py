"""What the threads of one pass share."""

import os
import select
import signal
from contextlib import suppress

from claude_mail.config.settings import Settings, load
from claude_mail.errors import Problem
from claude_mail.journal import lock
from claude_mail.journal.db import Journal


class PassState:
    def __init__(self, settings: Settings, journal: Journal, linger: bool) -> None:
        self.settings = settings
        self.journal = journal
        self.linger = linger
        self.broken: Problem | None = None  # a thread could not write to the journal
        self.marked_started: set[int] = set()  # UIDs
        self._stamp = _stamp(settings)
        self._moved = False
        self.wakeup, self._waker = os.pipe()
        os.set_blocking(self.wakeup, False)
        os.set_blocking(self._waker, False)

    def __enter__(self) -> "PassState":
        signal.signal(lock.WAKE, lambda *_: self.wake())
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(lock.WAKE, signal.SIG_DFL)
        waker, self._waker = self._waker, -1
        os.close(waker)
        os.close(self.wakeup)

    def wake(self) -> None:
        """Wake the main thread."""
        with suppress(OSError):
            os.write(self._waker, b".")

    def wait(self, seconds: float) -> None:
        select.select([self.wakeup], [], [], seconds)

    def woken(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.wakeup, 65536)

    def reread_settings(self) -> None:
        """A pass can last for days, and someone taken off the allowlist must be off it at once."""
        if (stamp := _stamp(self.settings)) != self._stamp:
            new = load(self.settings.identity)
            new.require_locks()
            _ = new.smtp  # as at the start of a pass
            self._moved = _mailbox(new) != _mailbox(self.settings)
            if self._moved:
                raise Problem("the settings now name another mailbox: a new pass takes over after these runs")
            self.settings = self.journal.settings = new
            self._stamp = stamp

    def outdated(self) -> bool:
        return self._moved or self.broken is not None or self.journal.vanished()


def _mailbox(settings: Settings) -> object:
    return settings.address, settings.folder, settings.state_dir


def _stamp(settings: Settings) -> list[object]:
    files = [settings.identity.env_file, settings.contacts.path, *settings.home.glob("desks/*/desk.toml")]
    files += [secret.file for secret in settings.secrets.values() if secret.file]
    return [(file, file.stat().st_mtime_ns) for file in files if file.exists()]
