"""How far one request's pipeline has got. It outlasts a crash, so that no stage is started twice."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

FILE_NAME = "pipeline.jsonl"


class Progress:
    """Facts by name. Each line of the file replaces some; a line that a crash tore is skipped."""

    def __init__(self, scratch: Path, resume: bool) -> None:
        self._file = scratch / FILE_NAME
        self.facts: dict[str, Any] = {}
        with suppress(FileNotFoundError):
            if not resume:
                self._file.unlink()
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):
                    self.facts |= json.loads(line)
        self._listed = False

    def save(self, facts: dict[str, Any], sync: bool = False) -> None:
        """`sync` before an effect. Losing any other line only makes a stage look interrupted."""
        self.facts |= facts
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self._file.open("ab") as file:
            file.write(b"\n" + json.dumps(facts).encode())
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if sync and not self._listed:
            folder = os.open(self._file.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            self._listed = True
