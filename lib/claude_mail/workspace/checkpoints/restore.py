"""Puts files back. Each folder on the way is opened without following links, and a file is replaced
by renaming a new one over it, so neither kind of link can carry a write out of the workspace."""

import errno
import os
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from claude_mail.journal.changes import Span
from claude_mail.text import count
from claude_mail.workspace.checkpoints import gitlines
from claude_mail.workspace.checkpoints.branches import Branches
from claude_mail.workspace.checkpoints.copies import LITERAL, READING, clone, not_kept, stamp_of
from claude_mail.workspace.checkpoints.git import Git
from claude_mail.workspace.checkpoints.history import History, shown
from claude_mail.workspace.checkpoints.report import commit_lines, shortened
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CLOCK_SLACK = 0.01  # seconds: files are stamped from a coarser clock
_IN_THE_WAY = (errno.ENOTDIR, errno.ELOOP, errno.EEXIST, errno.EISDIR, errno.ENOTEMPTY)


class Undone(NamedTuple):
    """Names are as `history.shown` spells them."""

    text: str
    restored: tuple[str, ...]
    removed: tuple[str, ...]
    left_alone: dict[str, str]  # with the reason
    in_git: tuple[str, ...] = ()  # what was put back in repositories' own folders
    span: Span | None = None  # of the undo itself, if it changed anything: to undo that is to redo

    def joined(self, others: Iterable["Undone"]) -> "Undone":
        """With what was put back in other folders."""
        for other in others:
            self = self._replace(
                text=f"{self.text}\n\n{other.text}",
                restored=self.restored + other.restored,
                removed=self.removed + other.removed,
                left_alone=self.left_alone | other.left_alone,
                in_git=self.in_git + other.in_git,
            )
        return self


class Undo:
    def __init__(self, git: Git, workspace: Path, history: History, now: Snapshot) -> None:
        self._git, self._workspace, self._history, self._now = git, workspace, history, now
        self._copies = history.copies
        self._done: list[Change] = []
        self._left = dict.fromkeys(history.uncovered, "no checkpoint covers it")
        self._left |= {
            old: f"it is now {shown(new)}: move it back yourself" for old, new in history.moved.items()
        }

    def carry_out(self, redo: bool) -> Undone:
        history = self._history
        if redo:
            history.commits.clear()  # an undo makes none, though it may bring back a log of old ones
        due = list(self._losing_nothing(list(self._due(history.steps, self._left))))
        self._put_back(due)
        files, self._done = self._done, []

        branches = Branches(
            self._git, self._workspace, history, self._now, [*self._due(history.git_steps, {})]
        )
        self._put_back(branches.objects())
        self._put_back(list(branches.rest(files_left=bool(self._left))))
        in_git = gitlines.put_back(history, self._done)
        if in_git:  # a new folder may have held nothing else
            self._put_back([change for change in due if change.path.endswith("/") and not change.old])
        staying = [c for c in history.commits if c[1] in branches.staying or not history.git_steps]
        return self._report(files, in_git, branches.left, commit_lines(staying), redo)

    def _put_back(self, due: list[Change]) -> None:
        due.sort(key=lambda change: change.path)
        folders = [change for change in due if change.path.endswith("/")]
        files = [change for change in due if not change.path.endswith("/")]
        with self._git.start("cat-file", "--batch") as reader:
            # In this order, since a file may have given way to a folder, or a folder to a file.
            for change in folders:
                if change.old and change.new:
                    self._set_mode(change, stat.S_IRWXU)
            for change in [c for c in files if not c.old] + [c for c in reversed(folders) if not c.old]:
                self._remove(change)
            for change in folders:
                self._set_mode(change, stat.S_IRWXU)
            for change in files:
                self._write(change, reader)
            for change in reversed(folders):
                self._set_mode(change, 0)

    def _due(self, known: dict[str, list[Change]], left: dict[str, str]) -> Iterator[Change]:
        for path, steps in known.items():
            change = steps[-1]
            current = self._history.since(change, self._now).get(path, change).new
            if not current and not self._now.covers(path):
                left[path] = "it has changed since, and no checkpoint covers it now"
            elif current == change.old or path in self._history.uncovered:
                continue
            elif current != change.new and not self._only_got_a_copy(change):
                left[path] = "it has changed since"
            else:
                if len(steps) > 1:
                    left[path] = "only the last change was put back: someone else's came before it"
                yield change

    def _only_got_a_copy(self, change: Change) -> bool:
        """There was no room for what the run wrote, and there is now."""
        with suppress(OSError):
            return change.new is not None and change.new.blob == not_kept(
                stamp_of(os.lstat(self._workspace / change.path))
            )
        return False

    def _losing_nothing(self, due: list[Change]) -> Iterator[Change]:
        """Without those that would take away what the run moved, packed or copied, if that cannot go back."""
        history = self._history
        olds = {path: steps[-1].old.blob for path, steps in history.steps.items() if steps[-1].old}
        returning = {blob for path, blob in olds.items() if path not in self._left}
        stranded = {*olds.values()} - returning
        deleted = "deleted" in history.uncovered.values()
        for change in due:
            blob = change.new.blob if change.new else ""
            if not blob or blob in returning:
                yield change
            elif blob in stranded or (deleted and not change.old) or self._moved_in(change.path):
                self._left[change.path] = "it may be the only copy of something that undo cannot put back"
            else:
                yield change

    def _moved_in(self, path: str) -> bool:
        history = self._history
        return (
            history.lost_sight and os.lstat(self._workspace / path).st_mtime < history.started - _CLOCK_SLACK
        )

    def _remove(self, change: Change) -> None:
        with self._trying(change), self._parent(change.path, create=False) as (parent, name):
            with suppress(FileNotFoundError):  # a ref that is packed
                (os.rmdir if change.path.endswith("/") else os.unlink)(name, dir_fd=parent)
            self._done.append(change)

    def _set_mode(self, change: Change, extra: int) -> None:
        """Of a folder, which is made if need be. `extra` lets us write in one that is to be read-only."""
        if not change.old:
            return
        with self._trying(change), self._parent(change.path) as (parent, name):
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=parent)
            folder = os.open(name, _FOLDER, dir_fd=parent)
            try:
                os.fchmod(folder, stat.S_IMODE(change.old.mode) | extra)
            finally:
                os.close(folder)
            if not extra:
                self._done.append(change)

    def _write(self, change: Change, reader: subprocess.Popen[bytes]) -> None:
        if not change.old:
            return
        with self._trying(change), self._parent(change.path) as (parent, name):
            if not change.new and os.access(name, os.F_OK, dir_fd=parent, follow_symlinks=False):
                raise FileExistsError(errno.EEXIST, "")
            draft = f".claude-mail-{os.urandom(8).hex()}"
            try:
                self._create(draft, parent, change.old, reader)
                os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
            self._done.append(change)

    @contextmanager
    def _trying(self, change: Change) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno == errno.ENOTEMPTY and not change.old:
                return  # a new folder stays for as long as it holds anything
            if error.errno == errno.ENOENT and not change.old:
                return
            in_the_way = error.errno in _IN_THE_WAY
            self._left[change.path] = "something else is in its place" if in_the_way else str(error.strerror)

    @contextmanager
    def _parent(self, path: str, create: bool = True) -> Iterator[tuple[int, str]]:
        *folders, name = path.rstrip("/").split("/")
        parent = os.open(self._workspace, _FOLDER)
        try:
            for folder in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder, 0o700, dir_fd=parent)
                outer, parent = parent, os.open(folder, _FOLDER, dir_fd=parent)
                os.close(outer)
            yield parent, name
        finally:
            os.close(parent)

    def _create(self, name: str, parent: int, entry: Entry, reader: subprocess.Popen[bytes]) -> None:
        place = self._copies.places.get(entry.blob, "")
        if place == entry.blob:
            with open(self._copies.folder / place, "rb") as file:
                clone(file.fileno(), name, parent)
            with open(os.open(name, READING, dir_fd=parent), "rb") as file:
                os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
            return
        is_copy = place or entry.blob.startswith(LITERAL)
        content = self._copies.content(entry.blob) if is_copy else _content(reader, entry.blob)
        if stat.S_ISLNK(entry.mode):
            os.symlink(content, name, dir_fd=parent)
            return
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as target:
            target.write(content)
            target.flush()
            os.fchmod(target.fileno(), stat.S_IMODE(entry.mode))

    def _report(
        self, done: list[Change], in_git: list[str], refs_left: dict[str, str], commits: list[str], redo: bool
    ) -> Undone:
        files = [change for change in done if not change.path.endswith("/")]
        noun = "file" if files else "folder"
        restored = tuple(shown(change.path) for change in files or done if change.old)
        removed = tuple(shown(change.path) for change in files or done if not change.old)
        left = {shown(path): reason for path, reason in sorted(self._left.items())} | refs_left
        adder = "undo had put back" if redo else "the run had added"
        lists = {
            f"Restored {count(len(restored), noun)}:": shortened(restored, noun),
            f"Removed {count(len(removed), noun)} that {adder}:": shortened(removed, noun),
            "In git:": shortened(in_git, "change"),
            "Left alone:": shortened([f"{name} ({reason})" for name, reason in left.items()], "file"),
            "These commits stay in history:": commits,
        }
        # Indented, so that a mail's Markdown leaves the names as they are.
        parts = ["\n    ".join((f"{title}\n", *rows)) for title, rows in lists.items() if rows]
        if not (done or in_git):
            nothing = f"Nothing to {'redo' if redo else 'undo'}: the files are as they were."
            parts.insert(0, "Nothing was put back." if left else nothing)
        elif redo:
            parts.insert(0, "The undo is taken back.")
        else:
            parts.append('"redo" takes this undo back. Neither reaches beyond the workspace.')
        return Undone("\n\n".join(parts), restored, removed, left, tuple(in_git))


def _content(reader: subprocess.Popen[bytes], blob: str) -> bytes:
    assert reader.stdin and reader.stdout
    os.write(reader.stdin.fileno(), f"{blob}\n".encode())
    header = reader.stdout.readline().split()
    if len(header) == 3 and len(data := reader.stdout.read(int(header[2]) + 1)) > int(header[2]):
        return data[:-1]
    raise OSError(errno.EIO, "the checkpoint's copy is damaged")
