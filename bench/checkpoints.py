"""A checkpoint beside `git status`, in one repository and in many."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from rig import Cost, Row, side_by_side

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.workspace.checkpoints.store import Store

FILES = 50_000
ROUNDS = 9
FILES_PER_FOLDER = 20
SETTLE_SECONDS = 2.1  # files newer than this are checked twice, by git and by us


def checkpoints(delay: float = 0) -> Iterator[Row]:
    """No network is used, so `delay` changes nothing."""
    for repositories in (1, 40):
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure(Path(scratch), repositories)


def _measure(scratch: Path, repositories: int) -> Iterator[Row]:
    """With several repositories, `git status` runs in each in turn."""
    workspace, each, edits = scratch / "work", FILES // repositories, count()
    roots = [workspace / f"project{n}" for n in range(repositories)] if repositories > 1 else [workspace]
    for root in roots:
        _fill(root, each)
    values = {"MAIL_ADDRESS": "bot@example.org", "STATE_DIR": f"{scratch}/state"}
    store = Store(Settings(Identity("default", scratch / ".env", "default"), values, {}), workspace)

    def status() -> None:
        for root in roots:
            _git(root, "status")

    def edit() -> None:
        number = next(edits)
        _edit(roots[number % repositories], number, each)

    def after_edits() -> Cost:
        edit()
        return _timed(store.take)

    time.sleep(SETTLE_SECONDS)
    first = _timed(store.take)
    os.sync()
    contenders = {
        "git": lambda: _timed(status),
        "no change": lambda: _timed(store.take),
        "12 changes": after_edits,
    }
    costs = side_by_side(contenders, ROUNDS)
    git = costs.pop("git")
    size = f"{FILES:,} files in {repositories} {'repository' if repositories == 1 else 'repositories'}"
    yield Row(f"First checkpoint, {size}", f"{first.ms / 1000:.2f} s", "", "")
    for name, cost in costs.items():
        yield Row(
            f"Checkpoint after {name}, {size}",
            f"{cost.ms:.0f} ms",
            f"git status: {git.ms:.0f} ms",
            f"{cost.ms / git.ms:.2f}x",
        )
    before = store.take()
    edit()
    spans = [(before, store.take())]
    assert len(store.changes(spans).lines) == 12
    yield Row(f"Undo of 12 changes, {size}", f"{_timed(lambda: store.undo(spans)).ms:.0f} ms", "", "")


def _file(root: Path, number: int) -> Path:
    folder = number // FILES_PER_FOLDER
    return root / f"package{folder // 25}" / f"module{folder}" / f"file{number}.py"


def _fill(root: Path, files: int) -> None:
    for number in range(files):
        file = _file(root, number)
        if number % FILES_PER_FOLDER == 0:
            file.parent.mkdir(parents=True)
        file.write_text(f"# {root.name} {number}\n" * 20)
    (root / ".gitignore").write_text(".env\nnode_modules/\n*.pyc\n")
    (root / ".env").write_text("KEY=value\n")
    (root / "node_modules").mkdir()
    (root / "node_modules" / "index.js").touch()
    _git(root, "init")
    _git(root, "add", "-A")
    _git(root, "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "gc.auto=0", "commit", "-qmStart")


def _edit(root: Path, number: int, files: int) -> None:
    """Ten edits, an addition and a deletion."""
    for other in range(files - 1, files // 2, -(files // 20))[:10]:
        _file(root, other).write_text(f"edit {number}\n")
    (root / f"new{number}.py").write_text("new\n")
    _file(root, number).unlink()


def _git(root: Path, *args: str) -> None:
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *args], cwd=root, env=environ, check=True, capture_output=True)


def _timed(work: Callable[[], object]) -> Cost:
    start = time.perf_counter()
    work()
    return Cost((time.perf_counter() - start) * 1000, 0)
