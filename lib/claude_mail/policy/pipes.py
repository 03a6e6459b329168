"""Work of ours that a command line waits for half way, such as the push in `git commit && git push`.

The line reads a named pipe, which the sandbox lets it do, and is given a script to go on with. It chooses
only the moment: we read nothing from it.
"""

import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_mail.policy import owner


class Pipes:
    """The sandbox can read `folder`, and cannot write there."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._work: dict[Path, Callable[[], str]] = {}

    def place(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    def script(self, text: str) -> str:
        """As one word for the shell."""
        return shlex.quote(str(owner.write_script(self.place() / "rest", text)))

    def when_reached(self, work: Callable[[], str]) -> str:
        """A command that runs the script which `work` then returns, as often as it is run itself."""
        os.mkfifo(pipe := self.place() / "pipe", 0o600)
        self._work[pipe] = work
        return f'eval "$(cat {shlex.quote(str(pipe))} || echo false)"'

    def attend(self) -> None:
        for pipe, work in list(self._work.items()):
            try:
                end = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:  # nobody is waiting
                continue
            with open(end, "wb", 0) as reader:
                os.mkfifo(fresh := pipe.with_name("next"), 0o600)  # or a slow reader would seem to ask again
                fresh.replace(pipe)
                command = self.script(work())
                with suppress(BrokenPipeError, BlockingIOError):
                    reader.write(os.fsencode(command))
