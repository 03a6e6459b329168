"""The checkpoints of one workspace, in a bare git repository under STATE_DIR.

Every use holds the store's lock. A checkpoint exists once its JSON file does, and is made on a copy of the
last one's index, so a kill at any point leaves nothing to repair.
"""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.workspace.checkpoints import snapshot
from claude_mail.workspace.checkpoints.git import Git, GitFailed, NoCheckpoint
from claude_mail.workspace.checkpoints.history import History
from claude_mail.workspace.checkpoints.rebuildable import is_rebuildable
from claude_mail.workspace.checkpoints.report import Changes, describe
from claude_mail.workspace.checkpoints.restore import Undo, Undone
from claude_mail.workspace.checkpoints.scan import Scan
from claude_mail.workspace.checkpoints.snapshot import HIDDEN, Snapshot

__all__ = ["Changes", "NoCheckpoint", "Store", "Undone", "prune"]

Spans = Sequence[Sequence[str]]  # the checkpoints before and after each stretch of one request's work

KEEP_SECONDS = 14 * 86400
KEEP_BYTES = 10_000_000_000  # for each workspace
KEEP_COUNT = 2000
_SPARED_SECONDS = 86400  # whatever the size: a run may still need the checkpoint that it started from
_PRUNE_EVERY = 3600


class Store:
    def __init__(self, settings: Settings, workspace: Path) -> None:
        self._settings = settings
        self._workspace = workspace.resolve()
        name = hashlib.sha256(os.fsencode(self._workspace)).hexdigest()[:16]
        self.folder = settings.state_dir.resolve() / "checkpoints" / f"{name}.git"

    def take(self) -> str:
        with self._open() as git:
            return self._take(git)[0]

    def changes(self, spans: Spans) -> Changes:
        with self._open() as git:
            return describe(git, self._history(git, spans))

    def undo(self, spans: Spans) -> Undone:
        """Changes nothing unless it can first take a checkpoint."""
        with self._open() as git:
            history = self._history(git, spans)
            name, now = self._take(git)
            return Undo(git, self._workspace, history, now).carry_out(name)

    def rebuildable(self, path: str | Path) -> bool:
        """Whether that is, or lies in, a tool's cache, dependencies or build output, with nothing tracked."""
        folder, name = os.path.split(os.path.abspath(path))  # a link is judged as itself
        place = Path(os.path.realpath(folder), name)
        with suppress(NoCheckpoint), self._open() as git:
            return self._workspace in place.parents and is_rebuildable(git, self._workspace, place)
        return False

    @contextmanager
    def _open(self) -> Iterator[Git]:
        try:
            git = Git(self.folder, self._workspace, _search_path(self._settings))
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _locked(self.folder, fcntl.LOCK_EX):
                git.create()
                for stale in self.folder.glob("*.lock"):  # git's own, from a pass that was killed
                    stale.unlink(missing_ok=True)
                yield git
        except OSError as error:
            raise NoCheckpoint(f"{error.strerror}: {error.filename or self.folder}") from error

    def _history(self, git: Git, spans: Spans) -> History:
        loaded = [(_load(self.folder, before), _load(self.folder, after)) for before, after in spans]
        return History(git, self._workspace, loaded)

    def _take(self, git: Git) -> tuple[str, Snapshot]:
        ours, state = self._settings.private_paths, self._settings.state_dir.resolve()
        is_checkout = self._workspace.is_relative_to(state / "checkouts") and self._workspace.parent != state
        if not is_checkout and any(self._workspace.is_relative_to(path) for path in ours):
            raise NoCheckpoint("the workspace lies among our own settings or state: move WORKSPACE elsewhere")
        closed = {*ours, *_logins(self._settings)}
        private = sorted(str(p.relative_to(self._workspace)) for p in closed if self._workspace in p.parents)
        names = _names(self.folder)
        name = f"{max(time.time_ns(), int(names[-1]) + 1 if names else 0):020}"  # the clock may be set back
        index = self.folder / f"index-{name}"
        last = Snapshot(0, "", 0, 0o644, {}, {}, [], {}, {}, {}, private)
        with suppress(IndexError, NoCheckpoint):
            newest = _load(self.folder, names[-1])
            last = last._replace(usual_mode=newest.usual_mode, ignored=newest.ignored, time=newest.time)
        try:
            taken = self._carry_on(git, names[-1], private, index) if names else None
            if not taken:
                index.unlink(missing_ok=True)
                taken = Scan(git, self._workspace, last, index).take()
            taken.save(self.folder / f"{name}.json")
            names = [name]
        finally:
            for file in self.folder.glob("index-*"):
                if file.name.removeprefix("index-") not in names[-1:]:
                    file.unlink(missing_ok=True)
        return name, taken

    def _carry_on(self, git: Git, name: str, private: list[str], index: Path) -> Snapshot | None:
        """From the last checkpoint. None if that is of no use, and every file has to be read."""
        try:
            last = _load(self.folder, name)
            shutil.copy2(self.folder / f"index-{name}", index)  # with its time, which git relies on
        except (NoCheckpoint, FileNotFoundError):
            return None
        with suppress(GitFailed):
            return Scan(git, self._workspace, last, index).take() if last.private == private else None
        return None


def prune(settings: Settings) -> None:
    """Drop checkpoints by age and size. Works at most once an hour, and skips a store that is in use."""
    home = settings.state_dir.resolve() / "checkpoints"
    mark = home / "pruned"
    if not home.is_dir() or (mark.exists() and abs(time.time() - mark.stat().st_mtime) < _PRUNE_EVERY):
        return
    for folder in home.glob("*.git"):
        with suppress(OSError, NoCheckpoint), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _prune(Git(folder, settings.workspace.resolve(), _search_path(settings)))
    with suppress(OSError):
        mark.touch()


def _prune(git: Git) -> None:
    def younger(seconds: int) -> list[str]:
        return [name for name in _names(git.folder) if int(name) / 1e9 > time.time() - seconds]

    kept, spared = younger(KEEP_SECONDS)[-KEEP_COUNT:], younger(_SPARED_SECONDS)
    while kept:
        if dropped := set(_names(git.folder)) - {*kept, *spared}:
            for name in dropped:
                (git.folder / f"{name}.json").unlink()
            trees = set()
            for name in _names(git.folder):
                with suppress(NoCheckpoint):
                    trees.add(_load(git.folder, name).tree)
            git.run("prune", "--expire=now", *trees)
        if len(kept) <= len(spared) or _size(git) <= KEEP_BYTES:
            return
        kept = kept[(len(kept) - len(spared) + 1) // 2 :]
    (git.folder / "info" / "attributes").unlink(missing_ok=True)  # first: half a store is then made anew
    shutil.rmtree(git.folder)


def _size(git: Git) -> int:
    kilobytes = int(git.run("count-objects").split()[2])
    return kilobytes * 1024 + sum(file.stat().st_size for file in git.folder.iterdir())


def _names(folder: Path) -> list[str]:
    """Oldest first: a checkpoint is named for its time."""
    return sorted(
        name[:-5] for name in os.listdir(folder) if name.endswith(".json") and name[:-5].isdecimal()
    )


def _load(folder: Path, name: str) -> Snapshot:
    return snapshot.load(folder / f"{name}.json")


def _logins(settings: Settings) -> list[Path]:
    """Where other programs keep secrets, which a diff must not mail. No run may change these either."""
    home = Path.home().resolve()
    # HIDDEN stands for the dotted names, but dotfile managers keep the real files elsewhere.
    others = [path for path in places.hidden_in(home) if os.path.islink(path) or path.name[0] != "."]
    targets = (Path(os.path.realpath(path)) for path in (*others, *settings.login_folders))
    return [home / HIDDEN, *(path for path in targets if not home.is_relative_to(path))]


def _search_path(settings: Settings) -> str:
    return os.pathsep.join((os.environ.get("PATH", os.defpath), settings.agent_path))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    with open(folder.with_suffix(".lock"), "a") as file:
        fcntl.flock(file, how)
        yield
