"""Puts files back. Each folder on the way is opened without following links, and a file is replaced
by renaming a new one over it, so neither kind of link can carry a write out of the workspace."""

import errno
import os
import shlex
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from claude_mail.text import count
from claude_mail.workspace.checkpoints.git import Git
from claude_mail.workspace.checkpoints.history import History
from claude_mail.workspace.checkpoints.report import commit_lines, shortened, shown
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot, compare

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CLOCK_SLACK = 0.01  # seconds: files are stamped from a coarser clock
_IN_THE_WAY = (errno.ENOTDIR, errno.ELOOP, errno.EEXIST, errno.EISDIR, errno.ENOTEMPTY)


class Undone(NamedTuple):
    """Names are as `report.shown` spells them."""

    text: str
    restored: tuple[str, ...]
    removed: tuple[str, ...]
    left_alone: dict[str, str]  # with the reason
    checkpoint: str  # taken just before


class Undo:
    def __init__(self, git: Git, workspace: Path, history: History, now: Snapshot) -> None:
        self._git, self._workspace, self._history, self._now = git, workspace, history, now
        self._done: list[Change] = []
        self._left = dict.fromkeys(history.uncovered, "no checkpoint covers it")
        self._left |= {
            old: f"it is now {shown(new)}: move it back yourself" for old, new in history.moved.items()
        }

    def carry_out(self, checkpoint: str) -> Undone:
        due = sorted(self._losing_nothing(list(self._due())))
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
        return self._report(checkpoint)

    def _due(self) -> Iterator[Change]:
        since = [compare(self._git, after, self._now) for after in self._history.afters]
        for path, steps in self._history.steps.items():
            change = steps[-1]
            current = since[self._history.ends[change]].get(path, change).new
            if not current and not self._now.covers(path):
                self._left[path] = "it has changed since, and no checkpoint covers it now"
            elif current == change.old or path in self._history.uncovered:
                continue
            elif current != change.new:
                self._left[path] = "it has changed since"
            else:
                if len(steps) > 1:
                    self._left[path] = "only the last change was put back: someone else's came before it"
                yield change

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
                _create(draft, parent, change.old, _content(reader, change.old.blob))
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

    def _report(self, checkpoint: str) -> Undone:
        files = [change for change in self._done if not change.path.endswith("/")]
        noun = "file" if files else "folder"
        restored = tuple(shown(change.path) for change in files or self._done if change.old)
        removed = tuple(shown(change.path) for change in files or self._done if not change.old)
        left = {shown(path): reason for path, reason in sorted(self._left.items())}
        lists = {
            f"Restored {count(len(restored), noun)}:": shortened(restored, noun),
            f"Removed {count(len(removed), noun)} that the run had added:": shortened(removed, noun),
            "Left alone:": shortened([f"{name} ({reason})" for name, reason in left.items()], "file"),
            "These commits stay in history:": commit_lines(self._history),
        }
        # Indented, so that a mail's Markdown leaves the names as they are.
        parts = ["\n    ".join((f"{title}\n", *rows)) for title, rows in lists.items() if rows]
        if not self._done:
            parts.insert(
                0, "Nothing was put back." if left else "Nothing to undo: the files are as they were."
            )
        parts.append("Undo changes files only: commits stay in history, and approved actions have happened.")
        if any(change.new for change in files):
            command = f"git --git-dir={shlex.quote(str(self._git.folder))} show {self._now.tree[:12]}:PATH"
            parts.append(f"To get back a file as it was just before this undo:\n\n    {command}")
        return Undone("\n\n".join(parts), restored, removed, left, checkpoint)


def _content(reader: subprocess.Popen[bytes], blob: str) -> bytes:
    assert reader.stdin and reader.stdout
    os.write(reader.stdin.fileno(), f"{blob}\n".encode())
    header = reader.stdout.readline().split()
    if len(header) == 3 and len(data := reader.stdout.read(int(header[2]) + 1)) > int(header[2]):
        return data[:-1]
    raise OSError(errno.EIO, "the checkpoint's copy is damaged")


def _create(name: str, parent: int, entry: Entry, content: bytes) -> None:
    if stat.S_ISLNK(entry.mode):
        os.symlink(content, name, dir_fd=parent)
        return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
