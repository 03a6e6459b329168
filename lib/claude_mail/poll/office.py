"""What the threads of one pass share."""

import os
import select
from contextlib import suppress

from claude_mail.config.settings import Settings, load
from claude_mail.errors import Problem
from claude_mail.journal.db import Journal
from claude_mail.poll.delivery import Courier


class Office:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.settings = settings
        self.journal = journal
        self.broken: Problem | None = None  # a thread could not write to the journal
        self.marked_started: set[int] = set()  # UIDs
        self.courier = Courier(self)
        self._stamp = _stamp(settings)
        self._moved = False
        self.bell, self._clapper = os.pipe()
        os.set_blocking(self.bell, False)
        os.set_blocking(self._clapper, False)

    def __enter__(self) -> "Office":
        self.courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.courier.stop()
        clapper, self._clapper = self._clapper, -1
        os.close(clapper)
        os.close(self.bell)

    def ring(self) -> None:
        """Wake the main thread."""
        with suppress(OSError):
            os.write(self._clapper, b".")

    def wait(self, seconds: float) -> bool:
        return seconds > 0 and bool(select.select([self.bell], [], [], seconds)[0])

    def hush(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.bell, 65536)

    def reread_settings(self) -> Settings:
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
        return self.settings

    def outdated(self) -> bool:
        return self._moved or self.broken is not None or self.journal.vanished()


def _mailbox(settings: Settings) -> object:
    return settings.address, settings.folder, settings.state_dir


def _stamp(settings: Settings) -> list[object]:
    files = [settings.identity.env_file, settings.contacts.path, *settings.home.glob("desks/*/desk.toml")]
    files += [secret.file for secret in settings.secrets.values() if secret.file]
    return [(file, file.stat().st_mtime_ns) for file in files if file.exists()]
