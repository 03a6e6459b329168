"""Where a workspace's checkpoints are, and the one thing that is asked of them before every run."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.config.settings import Settings


def folder(settings: Settings, workspace: Path) -> Path:
    name = hashlib.sha256(os.fsencode(workspace.resolve())).hexdigest()[:16]
    return settings.layout.checkpoints.resolve() / f"{name}.git"


def read_only(store: Path) -> list[str]:
    """What the newest checkpoint has no copy of, as absolute paths."""
    with suppress(OSError, ValueError):
        return list(json.loads((store / "read-only").read_bytes()))
    return []


def note_read_only(store: Path, workspace: Path, unkept: Iterable[str]) -> None:
    paths = [os.path.normpath(workspace / path) for path in unkept]
    if paths != read_only(store):
        atomic.write(store / "read-only", json.dumps(paths).encode())
