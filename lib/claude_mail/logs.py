"""Where log lines go: stderr for every command, and for a pass also a file that rotates itself."""

import logging
import os
from contextlib import suppress
from pathlib import Path

FILE_NAME = "claude-mail.log"
MAX_BYTES = 2_000_000  # and one older file is kept
log = logging.getLogger("claude_mail")


def to_stderr(verbose: bool = False, quiet: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.ERROR if quiet else logging.DEBUG if verbose else logging.INFO)
    log.handlers = [handler]
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False  # a full disk must not turn each line into a traceback


def to_file(state_dir: Path) -> None:
    """Only the holder of the pass's lock may call this."""
    if not any(isinstance(handler, _LogFile) for handler in log.handlers):
        log.addHandler(_LogFile(state_dir / FILE_NAME))


class _LogFile(logging.FileHandler):
    """Not RotatingFileHandler, whose module loads pickle and queue for other handlers' sake."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, encoding="utf-8", delay=True)
        self.setLevel(logging.INFO)
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)
            if self.stream and self.stream.tell() > MAX_BYTES:
                self.stream.close()
                self.stream = None
                os.replace(self.baseFilename, f"{self.baseFilename}.1")
