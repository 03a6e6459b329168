"""A checkpoint beside `git status`, the first edit beside a later one, and what ignored data adds."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from rig import INSTALLED, Cost, Row, mailbox, run, side_by_side

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints.store import Store
from support import stand_in

FILES = 50_000
COMMITTED_FILES = 20_000
DATA = ((40, 100_000_000), (2000, 500_000))  # how many files of which size: 5 GB
ROUNDS = 9
FILES_PER_FOLDER = 20
SETTLE_SECONDS = 2.1  # files newer than this are checked twice, by git and by us


def checkpoints(delay: float = 0) -> Iterator[Row]:
    """No network is used, so `delay` changes nothing."""
    for repositories in (1, 40):
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure(Path(scratch), repositories)


def first_edit(delay: float = 0) -> Iterator[Row]:
    """A whole pass whose agent edits one file. Left to itself, git packs a repository of this size."""
    with mailbox(delay) as world:
        stand_in.install(world)
        _fill(world.workspace, COMMITTED_FILES)
        edits = count()

        def edit(first: bool) -> Cost:
            if first:
                shutil.rmtree(world.state_dir / "checkpoints", ignore_errors=True)
            number, file = next(edits), str(_file(world.workspace, 1))
            stand_in.script(world, stand_in.call("Write", file_path=file, content=f"edit {number}\n"))
            world.ask(f"Make edit {number}")
            os.sync()
            cost = run([INSTALLED, "poll"], world.environ())
            assert "file1.py (+1" in world.sent[-1].get_body(("plain",)).get_content()
            return cost

        for objects, command in (("loose", "status"), ("packed", "gc")):
            _git(world.workspace, command)
            time.sleep(SETTLE_SECONDS)
            costs = side_by_side({"first": lambda: edit(True), "later": lambda: edit(False)}, 5)
            first, later = costs["first"].ms, costs["later"].ms
            work = f"First edit by mail, {COMMITTED_FILES:,} committed files, {objects} objects"
            yield Row(work, f"{first:.0f} ms", f"A later edit: {later:.0f} ms", f"{first / later:.2f}x")


def with_data(delay: float = 0) -> Iterator[Row]:
    """The two checkpoints around one edit. The copies need 5 GB too, unless the disk can clone."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace, edits = Path(scratch, "work"), count()
        _fill(workspace, FILES)
        _git(workspace, "gc")
        for kind, (files, size) in enumerate(DATA):
            (workspace / "data" / str(kind)).mkdir(parents=True)
            content = os.urandom(size)
            for number in range(files):
                (workspace / "data" / str(kind) / str(number)).write_bytes(b"%8d" % number + content[8:])
        os.sync()
        store, size = _store(Path(scratch), workspace), f"{FILES:,} files and 5 GB of ignored data"
        first = _timed(store.take)
        yield Row(f"First checkpoint, {size}", f"{first.ms / 1000:.1f} s", "", "")
        os.sync()

        def edit() -> None:
            before = store.take()
            _file(workspace, 1).write_text(f"edit {next(edits)}\n")
            store.take(like=before, closing=True)

        contenders = {"git": lambda: _timed(lambda: _git(workspace, "status")), "edit": lambda: _timed(edit)}
        git, ours = (cost.ms for cost in side_by_side(contenders, ROUNDS).values())
        yield Row(
            f"Added to an edit, {size}", f"{ours:.0f} ms", f"git status: {git:.0f} ms", f"{ours / git:.2f}x"
        )
        before = store.take()
        shutil.rmtree(workspace / "data")
        spans = [Span(before, store.take(closing=True))]
        yield Row(
            "Undo of deleting those 5 GB", f"{_timed(lambda: store.undo(spans)).ms / 1000:.1f} s", "", ""
        )
        assert len(os.listdir(workspace / "data" / "1")) == DATA[1][0]


def _store(scratch: Path, workspace: Path) -> Store:
    values = {"MAIL_ADDRESS": "bot@example.org", "STATE_DIR": f"{scratch}/state"}
    return Store(Settings(Identity("default", scratch / ".env", "default"), values, {}), workspace)


def _measure(scratch: Path, repositories: int) -> Iterator[Row]:
    """With several repositories, `git status` runs in each in turn."""
    workspace, each, edits = scratch / "work", FILES // repositories, count()
    roots = [workspace / f"project{n}" for n in range(repositories)] if repositories > 1 else [workspace]
    for root in roots:
        _fill(root, each)
        _git(root, "gc")
    store = _store(scratch, workspace)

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
    spans = [Span(before, store.take())]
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
    (root / ".gitignore").write_text(".env\ndata/\nnode_modules/\n*.pyc\n")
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
