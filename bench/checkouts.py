"""A new checkout beside `git clone`."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig import Cost, Row, side_by_side

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.policy import git_files
from claude_mail.workspace.checkout import clone, record
from claude_mail.workspace.checkout.git import InertGit
from claude_mail.workspace.checkout.source import Source

FILES, FILE_BYTES, FILES_PER_FOLDER = 50_000, 3000, 20
ROUNDS = 3


def checkouts(delay: float = 0) -> Iterator[Row]:
    """No network is used, so `delay` changes nothing. `git clone` hard-links its objects; we copy."""
    with tempfile.TemporaryDirectory() as folder:
        scratch, top = Path(folder), Path(folder, "work")
        for number in range(FILES):
            (place := top / f"part{number // FILES_PER_FOLDER}").mkdir(parents=True, exist_ok=True)
            (place / f"file{number}.py").write_text(os.urandom(FILE_BYTES // 2).hex())
        for words in (["init"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-m", "Start"]):
            _git(top, *words)
        values = {"MAIL_ADDRESS": "bot@example.org", "STATE_DIR": f"{scratch}/state"}
        settings = Settings(Identity("default", scratch / ".env", "default"), values, {})

        def timed(ours: bool) -> Cost:
            os.sync()
            began, name = time.perf_counter(), os.urandom(4).hex()
            if ours:
                source = Source(InertGit.of_owner(top, settings))
                made = record.claim(settings, name, top, name, source.branch_names())
                clone.make(made, source, clone.Terms(bool, bool, True, git_files.spelled))
            else:
                _git(scratch, "clone", "work", name)
            cost = Cost((time.perf_counter() - began) * 1000, 0)
            tree = made.path if ours else scratch / name
            assert sum(1 for _ in tree.glob("part*/*.py")) == FILES
            return cost

        for objects, command in (("loose", "status"), ("packed", "gc")):
            _git(top, command)
            costs = side_by_side({"git": lambda: timed(False), "ours": lambda: timed(True)}, ROUNDS)
            git, ours = (cost.ms / 1000 for cost in costs.values())
            work = f"A new checkout, {FILES:,} files, {objects} objects"
            yield Row(work, f"{ours:.1f} s", f"git clone: {git:.1f} s", f"{ours / git:.2f}x")


def _git(folder: Path, *words: str) -> None:
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@home.example"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *who, *words], cwd=folder, env=env, check=True, capture_output=True)
