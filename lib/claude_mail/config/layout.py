"""Every folder of STATE_DIR. Nothing here makes one: each is made by whoever first writes in it."""

from pathlib import Path
from typing import NamedTuple


class Layout(NamedTuple):
    runs: Path  # a scratch folder for each request
    files: Path  # for each thread: its attachments and its outbox
    caches: Path  # the sandbox's package caches
    templates: Path  # compiled ones, which may be deleted at any time
    checkpoints: Path  # a store for each workspace
    checkouts: Path  # threads' clones
    guards: Path  # a run's note of its workspace's repositories
    secrets: Path  # past values of a workspace's secrets, to keep them hidden

    @classmethod
    def under(cls, state_dir: Path) -> "Layout":
        return cls(*(state_dir / name for name in cls._fields))._replace(templates=state_dir / "compiled")
