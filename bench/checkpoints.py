"""What a checkpoint costs beside `git status`: `python bench/checkpoints.py [FILES [REPOSITORIES]]`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.workers.checkpoints.store import Store

FILES_PER_FOLDER = 20
SETTLE_SECONDS = 2.1  # files newer than this are checked twice, by git and by us


def measure(files: int = 50_000, repositories: int = 1, rounds: int = 9) -> dict[str, float]:
    """Median milliseconds on the clock. With several repositories, `git status` runs in each in turn."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch, "work")
        roots = [workspace / f"project{n}" for n in range(repositories)] if repositories > 1 else [workspace]
        for root in roots:
            _fill(root, files // repositories)
        values = {"MAIL_ADDRESS": "bot@example.org", "STATE_DIR": f"{scratch}/state"}
        store = Store(Settings(Identity("default", Path(scratch, ".env"), "default"), values, {}), workspace)

        def status() -> None:
            for root in roots:
                _git(root, "status")

        time.sleep(SETTLE_SECONDS)
        status()
        first = _timed(store.take)
        os.sync()
        times: dict[str, list[float]] = {"git_status": [], "unchanged": [], "after_edits": []}
        for number in range(rounds):
            times["git_status"].append(_timed(status))
            times["unchanged"].append(_timed(store.take))
            before = store.take()
            _edit(roots[number % repositories], number)
            times["after_edits"].append(_timed(store.take))
        spans = [(before, store.take())]
        result = {f"{name}_ms": statistics.median(values) for name, values in times.items()}
        result |= {
            "ratio": max(result["unchanged_ms"], result["after_edits_ms"]) / result["git_status_ms"],
            "first_ms": first,
            "changes_ms": _timed(lambda: store.changes(spans)),
            "undo_ms": _timed(lambda: store.undo(spans)),
        }
    return {"files": files, "repositories": repositories} | {k: round(v, 2) for k, v in result.items()}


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


def _edit(root: Path, number: int) -> None:
    """Ten edits, an addition and a deletion."""
    for other in range(100, 600, 50):
        _file(root, other).write_text(f"edit {number}\n")
    (root / f"new{number}.py").write_text("new\n")
    _file(root, number).unlink()


def _git(root: Path, *args: str) -> None:
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *args], cwd=root, env=environ, check=True, capture_output=True)


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


if __name__ == "__main__":
    given = tuple(map(int, sys.argv[1:]))
    for case in [given] if given else [(50_000, 1), (50_000, 40)]:
        print(json.dumps(measure(*case)), flush=True)
