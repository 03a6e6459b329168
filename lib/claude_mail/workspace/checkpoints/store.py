"""The checkpoints of one workspace, in a bare git repository under STATE_DIR.

Every use holds the store's lock. A checkpoint exists once its JSON file does, and is made on a copy of the
last one's index, so a kill at any point leaves nothing to repair.
"""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing as closed
from contextlib import contextmanager, suppress
from pathlib import Path

from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints import coverage, location, snapshot
from claude_mail.workspace.checkpoints.committed import new_texts
from claude_mail.workspace.checkpoints.compare import compare
from claude_mail.workspace.checkpoints.copies import BadListing, Copies, ListedFolder
from claude_mail.workspace.checkpoints.git import Git, GitFailed, NoCheckpoint
from claude_mail.workspace.checkpoints.history import History, shown
from claude_mail.workspace.checkpoints.rebuildable import is_rebuildable
from claude_mail.workspace.checkpoints.report import Changes, apart_lines, describe, unwatched_lines
from claude_mail.workspace.checkpoints.restore import Undo, Undone
from claude_mail.workspace.checkpoints.scan import Scan
from claude_mail.workspace.checkpoints.snapshot import HIDDEN, Snapshot

__all__ = ["Changes", "NoCheckpoint", "Store", "Undone", "prune"]

Spans = Sequence[Span]

KEEP_SECONDS = 14 * 86400
KEEP_BYTES = 20_000_000_000  # for each workspace
KEEP_COUNT = 2000
_SPARED_SECONDS = 86400  # whatever the size: a run may still need the checkpoint that it started from
_PRUNE_EVERY = 3600
_SWEEP_BYTES = 100_000_000  # such as a database that each call rewrites: its copies must not pile up


class Store:
    def __init__(self, settings: Settings, workspace: Path) -> None:
        self._settings = settings
        self._workspace = workspace.resolve()
        self.folder = location.folder(settings, workspace)
        self._copies = Copies(self.folder)

    def take(self, like: str = "", closing: bool = False) -> str:
        """Returns `like` if all is as it was at that checkpoint."""
        with self._open() as git:
            if closing:
                self._reopen()
            name, taken = self._take(git, like, closing)
            with suppress(NoCheckpoint):  # another may have been taken since, only to look
                if like and name != like and like != _names(self.folder)[-2:][0]:
                    return like if self._is_same(git, _load(self.folder, like), taken) else name
            return name

    def drop(self, name: str) -> None:
        """A checkpoint that nothing needs any more. The newest stays, for the next to carry on from."""
        with self._open() as git:
            if name != (newest := "".join(_names(self.folder)[-1:])):
                dropped, kept = ({*_load(self.folder, each).copies.values()} for each in (name, newest))
                (self.folder / f"{name}.json").unlink()
                places = {
                    row[2]: row[0][1]
                    for listed in dropped - kept
                    for row in self._copies.listing(listed).values()
                }
                for listed in kept - dropped:
                    for _, _, place in self._copies.listing(listed).values():
                        places.pop(place, None)
                if sum(places.values()) > _SWEEP_BYTES:
                    _sweep(git)

    def changes(self, spans: Spans, apart: bool = False) -> Changes:
        """A span that is still open counts until now. `apart` asks for what changed between them too."""
        with self._open() as git:
            history = self._history(git, spans)
            return describe(git, history)._replace(apart=apart_lines(history) if apart else ())

    def written(self, spans: Spans) -> list[str]:
        """The files that were added or changed."""
        with self._open() as git:
            last = (steps[-1] for steps in self._history(git, spans).steps.values())
            return [change.path for change in last if change.new and change.new.blob]

    def committed(self, spans: Spans) -> list[tuple[str, bytes]]:
        """The texts that the spans put into commits or stashes, whether or not a file holds them now."""
        with self._open() as git:
            return list(new_texts(git, self._workspace, self._history(git, spans)))

    def touched_after(self, span: Span, moment: float) -> list[str]:
        """Of what differs in that span, which has just been closed. A deletion leaves no time to go by."""
        with self._open() as git:
            return self._history(git, [span]).touched_after(moment)

    def kept(self, spans: Spans) -> list[Span]:
        """Those whose checkpoints have not been pruned."""
        return [span for span in spans if (self.folder / f"{span.before}.json").exists()]

    def unwatched_since(self, moment: float) -> tuple[str, ...]:
        """A line for each cache, dependency folder or build output in which something is newer than that."""
        with self._open() as git:
            now = self._take(git, "".join(_names(self.folder)[-1:]), closing=True)[1]
        return unwatched_lines(self._workspace, now, moment)

    def made(self, spans: Spans) -> Callable[[str | Path], bool]:
        """Tells whether all that is at a path now came about in those spans."""
        made: set[str] = set()
        if spans := self.kept(spans):
            with suppress(NoCheckpoint), self._open() as git:
                now = self._take(git, spans[-1].after, closing=True)[1]
                made = self._history(git, spans, now).made(now)
        return lambda path: self._inside(path) in made

    def undo(self, spans: Spans, redo: bool = False) -> Undone:
        """Changes nothing unless it can first take a checkpoint."""
        with self._open() as git:
            before, now = self._take(git, closing=True)
            undone = Undo(git, self._workspace, self._history(git, spans, now), now).carry_out(redo)
            if not (undone.restored or undone.removed or undone.in_git):
                return undone
            span = Span(before, "", time.time())
            with suppress(NoCheckpoint, OSError):
                span = span._replace(after=self._take(git, closing=True)[0], ended=0.0)
            return undone._replace(span=span)

    def rebuildable(self, path: str | Path) -> bool:
        """Whether that is, or lies in, a tool's cache, dependencies or build output, with nothing tracked."""
        with suppress(NoCheckpoint), self._open() as git:
            return bool(name := self._inside(path)) and is_rebuildable(git, self._workspace, name)
        return False

    def _inside(self, path: str | Path) -> str:
        """As a checkpoint spells it, or nothing if it lies elsewhere. A link is taken as itself."""
        folder, name = os.path.split(os.fspath(path).removesuffix("/."))
        place = Path(os.path.normpath(os.path.join(os.path.realpath(folder), name)))
        if self._workspace not in place.parents:
            return ""
        return f"{place.relative_to(self._workspace)}{'/' * (place.is_dir() and not place.is_symlink())}"

    @contextmanager
    def _open(self) -> Iterator[Git]:
        try:
            git = Git(self.folder, self._workspace, _search_path(self._settings))
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _locked(self.folder, fcntl.LOCK_EX):
                git.create()
                for stale in self.folder.glob("*.lock"):  # git's own, from a pass that was killed
                    stale.unlink(missing_ok=True)
                self._copies = Copies(self.folder)  # what it knew may have been pruned since
                with closed(self._copies):
                    yield git
        except OSError as error:
            raise NoCheckpoint(f"{error.strerror}: {error.filename or self.folder}") from error

    def _history(self, git: Git, spans: Spans, now: Snapshot | None = None) -> History:
        loaded = []
        for span in spans:
            if span.after:
                after = _load(self.folder, span.after)
            else:
                after = now = now or self._take(git, closing=True)[1]
            loaded.append((_load(self.folder, span.before), after, span))
        return History(git, self._copies, self._workspace, loaded)

    def _take(self, git: Git, like: str = "", closing: bool = False) -> tuple[str, Snapshot]:
        settings = self._settings
        is_checkout = settings.layout.checkouts.resolve() in self._workspace.parents
        if not is_checkout and any(self._workspace.is_relative_to(path) for path in settings.own_paths):
            raise NoCheckpoint("the workspace lies among our own settings or state: move WORKSPACE elsewhere")
        private = sorted(
            str(p.relative_to(self._workspace)) for p in _closed(settings) if self._workspace in p.parents
        )
        names = _names(self.folder)
        name = f"{max(time.time_ns(), int(names[-1]) + 1 if names else 0):020}"  # the clock may be set back
        index = self.folder / f"index-{name}"
        blank = Snapshot(0, "", 0, 0o644, {}, {}, [], {}, {}, {}, private)
        last = blank
        with suppress(IndexError, NoCheckpoint):
            last = _load(self.folder, names[-1])
        try:
            taken = None
            if last.tree and last.private == private:
                with suppress(GitFailed, BadListing, FileNotFoundError):
                    shutil.copy2(
                        self.folder / f"index-{names[-1]}", index
                    )  # with its time, which git relies on
                    taken = Scan(git, self._copies, self._workspace, last, index, closing).take()
            if not taken:  # every file has to be read
                index.unlink(missing_ok=True)
                blank = blank._replace(usual_mode=last.usual_mode, ignored=last.ignored, time=last.time)
                taken = Scan(git, self._copies, self._workspace, blank, index, closing).take()
            self._copies.close()
            if like and like in names[-1:] and self._is_same(git, last, taken):
                name, taken = like, taken._replace(time=last.time)
            taken.save(self.folder / f"{name}.json")
            with suppress(FileNotFoundError):  # git writes none for an empty workspace
                index.rename(self.folder / f"index-{name}")
            names = [name]
        finally:
            for file in self.folder.glob("index-*"):
                if file.name.removeprefix("index-") not in names[-1:]:
                    file.unlink(missing_ok=True)
        if len(taken.unkept) > coverage.MAX_READ_ONLY and not closing:
            raise NoCheckpoint(
                f"{len(taken.unkept):,} files and folders, such as {shown(taken.unkept[0])}, are too large "
                "to keep a copy of: free space where STATE_DIR is, or choose a smaller WORKSPACE"
            )
        location.note_read_only(self.folder, self._workspace, taken.unkept[: coverage.MAX_READ_ONLY])
        return name, taken

    def _reopen(self) -> None:
        """A folder that the run has shut to its own user would hide what the run deleted in it."""
        with suppress(IndexError, NoCheckpoint):
            last = _load(self.folder, _names(self.folder)[-1])
            for folder in sorted({"", *last.folders, *last.copies}):
                path = os.path.normpath(f"{self._workspace}/{folder}")
                if (
                    not os.access(path, os.R_OK | os.X_OK)
                    and os.path.isdir(path)
                    and os.path.realpath(path) == path
                ):
                    with suppress(OSError):
                        os.chmod(path, os.stat(path).st_mode | stat.S_IRUSR | stat.S_IXUSR)

    def _is_same(self, git: Git, old: Snapshot, new: Snapshot) -> bool:
        was, now = ((s.tree, s.left_out, {*s.ignored}, {*s.copied}, s.version) for s in (old, new))
        return was == now and not compare(git, self._copies, old, new)


def prune(settings: Settings) -> None:
    """Drop checkpoints by age and size. Works at most once an hour, and skips a store that is in use."""
    home = settings.layout.checkpoints.resolve()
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

    if younger(_PRUNE_EVERY) != _names(git.folder):  # a new store has little to lose
        _sweep(git)  # a long run drops checkpoints as it goes
    kept, spared = younger(KEEP_SECONDS)[-KEEP_COUNT:], younger(_SPARED_SECONDS)
    while kept:
        if dropped := set(_names(git.folder)) - {*kept, *spared}:
            for name in dropped:
                (git.folder / f"{name}.json").unlink()
            _sweep(git)
        if len(kept) <= len(spared) or _size(git) <= KEEP_BYTES:
            return
        kept = kept[(len(kept) - len(spared) + 1) // 2 :]
    (git.folder / "info" / "attributes").unlink(missing_ok=True)  # first: half a store is then made anew
    shutil.rmtree(git.folder)


def _sweep(git: Git) -> None:
    """Delete what no checkpoint needs. Nothing to do if they are the same as last time."""
    names, mark = _names(git.folder), git.folder / "swept"
    if mark.exists() and mark.read_text().split() == names:
        return
    trees, listings = set(), set[ListedFolder]()
    for name in names:
        with suppress(NoCheckpoint):
            kept = _load(git.folder, name)
            trees.add(kept.tree)
            listings.update(kept.copies.values())
    git.run("prune", "--expire=now", *trees)
    Copies(git.folder).sweep(listings)
    mark.write_text(" ".join(names))


def _size(git: Git) -> int:
    kilobytes = int(git.run("count-objects").split()[2])
    files = (*git.folder.iterdir(), *git.folder.glob("copies/*"))
    return kilobytes * 1024 + sum(file.stat().st_size for file in files)


def _names(folder: Path) -> list[str]:
    """Oldest first: a checkpoint is named for its time."""
    return sorted(
        name[:-5] for name in os.listdir(folder) if name.endswith(".json") and name[:-5].isdecimal()
    )


def _load(folder: Path, name: str) -> Snapshot:
    return snapshot.load(folder / f"{name}.json")


def _closed(settings: Settings) -> set[Path]:
    """Where we and other programs keep secrets, which a diff must not mail and no run may change."""
    home = Path.home().resolve()
    # HIDDEN stands for the dotted names, also for those that do not exist yet.
    others = (path for path in places.hidden_paths() if path.parent != home or path.name[0] != ".")
    return {*settings.private_paths, *others, home / HIDDEN}


def _search_path(settings: Settings) -> str:
    return os.pathsep.join((os.environ.get("PATH", os.defpath), settings.agent_path))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    with open(folder.with_suffix(".lock"), "a") as file:
        fcntl.flock(file, how)
        yield
