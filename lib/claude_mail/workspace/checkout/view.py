"""Reading a checkout, all of which a run may have written.

git works in a passing repository of ours. That has copies of the checkout's refs and index, and borrows its
objects once they are seen to be plain files. So it meets no setting, hook or link of the checkout's.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk
from claude_mail.workspace.checkout.git import lines
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import HEADS, Source
from claude_mail.workspace.checkpoints.git import joined

_UNDER_WAY = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer")


class Files(NamedTuple):
    tree: str  # with all that is uncommitted
    repositories: list[str]  # further ones in the checkout, which a tree cannot hold


class CheckoutView:
    def __init__(self, record: Record, source: Source, ours: Path, submodule: str) -> None:
        self.record, self.source, self.ours, self.top = record, source, ours, record.path / submodule
        self.submodule, self.prefix = submodule, submodule and f"{submodule}/"
        name, self.start = record.submodules[submodule] if submodule else (".git", record.start)
        self.theirs = record.path / name
        if any(place.resolve() != place for place in (self.top, self.theirs / "objects")):
            raise Problem("a link stands in the place of the checkout's git folder")
        for entry in disk.walk(self.theirs / "objects"):
            plain = entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)
            if not plain or (entry.name.lower() == "alternates" and entry.stat().st_size):
                raise Problem(f"the checkout's {os.path.relpath(entry.path, record.path)} leads elsewhere")
        git = source.git.apart(ours, source.file_rules(source.lfs))
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={source.hashing}")
        self.git = git._replace(folder=self.top).using(GIT_DIR=ours, GIT_WORK_TREE=self.top)
        # The owner's come first: a run can store anything under the name of one of theirs.
        borrowed = [source.common / "objects", *record.folder.glob("objects"), self.theirs / "objects"]
        (ours / "objects/info/alternates").write_bytes(lines(map(str, borrowed)))
        refs = (os.path.relpath(entry.path, self.theirs) for entry in disk.walk(self.theirs / "refs"))
        for name in ("HEAD", "packed-refs", "shallow", "index", "info/exclude", *refs):
            self._copy(name)
        self.head = self.git.commit("HEAD")
        if not self.head:
            raise Problem("the checkout's repository is damaged, or is on a branch with no commit")

    @property
    def branch(self) -> str:
        return self.git.find("symbolic-ref", "--quiet", "HEAD").removeprefix(HEADS)

    @cached_property
    def tip(self) -> str:
        """The thread's last commit: where it is, unless it has left its work behind on a branch."""
        if self.submodule:
            return self.head
        own, old = self.git.commit(HEADS + self.record.branch), {self.record.start, *self.record.inherited}
        if own not in ("", self.record.start):
            return self.head if self.git.descends(self.head, own) else own
        newest = self.git.ask("for-each-ref", "--sort=-committerdate", "--format=%(objectname)", HEADS)
        return next((commit for commit in (self.head, *newest.split()) if commit not in old), self.head)

    @property
    def is_midway(self) -> bool:
        """In a merge or a rebase."""
        marked = any(os.path.lexists(self.theirs / name) for name in _UNDER_WAY)
        return marked or bool(self.git.run("ls-files", "--unmerged"))

    @property
    def has_work(self) -> bool:
        return {self.head, self.tip} != {self.start} or self.files() != (self.tree_of(self.start), [])

    def files(self) -> Files:
        """Not by `git add`, which starts another git in each submodule, with that one's settings."""
        git = self.git
        if not (self.ours / "index").exists():
            git.run("read-tree", self.head)
        self._unmask()
        rows = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=all")
        changed = dict(zip(rows[1::2], rows[::2], strict=True))
        gone = [name for name, how in changed.items() if how == "D" or _is_folder(self.top / name)]
        git.run("update-index", "--force-remove", "-z", "--stdin", feed=joined(gone))
        new = git.fields("ls-files", "-z", "--others", "--exclude-standard")
        names = [*(changed.keys() - gone), *(name for name in new if not name.endswith("/"))]
        git.run("update-index", "--add", "--replace", "-z", "--stdin", feed=joined(names))
        return Files(git.ask("write-tree", "--missing-ok"), [name for name in new if name.endswith("/")])

    def tree_of(self, commit: str) -> str:
        return self.git.ask("rev-parse", f"{commit}^{{tree}}")

    def offer_owners_commits(self, bundle: Path) -> bool:
        """Those that the thread lacks, if there are any, as a file that it can read."""
        if not self.source.head or self.git.descends(self.head, self.source.head):
            return False
        self.git.run("update-ref", "--no-deref", "refs/desk", self.source.head)
        self.git.run("bundle", "create", "--quiet", bundle, "refs/desk", f"^{self.head}")
        return True

    def _unmask(self) -> None:
        """git does not look at a file that is assumed unchanged, or lies outside a sparse checkout."""
        masked = [row for row in self.git.fields("ls-files", "-z", "-v") if row[0] not in "HM"]
        if there := [row[2:] for row in masked if row[0] == "h" or os.path.lexists(self.top / row[2:])]:
            for option in ("--no-assume-unchanged", "--no-skip-worktree"):
                self.git.run("update-index", option, "-z", "--stdin", feed=joined(there))

    def _copy(self, name: str) -> None:
        file = self.theirs / name
        if os.path.lexists(file) and stat.S_ISREG(file.lstat().st_mode) and disk.is_direct(self.theirs, name):
            (self.ours / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, self.ours / name)  # with its time, which git relies on for the index


@contextmanager
def of(record: Record, source: Source, submodule: str = "") -> Iterator[CheckoutView]:
    """With the record's lock, and no run at work in the checkout. `source` is that of the whole."""
    source = (submodule and source.inner(submodule)) or source
    try:
        with tempfile.TemporaryDirectory(dir=record.scratch) as ours:
            yield CheckoutView(record, source, Path(ours), submodule)
    except OSError as error:
        raise Problem(f"{error.strerror}: {error.filename or record.path}") from None


def changed_submodules(
    record: Record, source: Source, has_changed: Callable[[CheckoutView], bool] = lambda inner: inner.has_work
) -> list[str]:
    """With those that cannot be read."""

    def counts(path: str) -> bool:
        try:
            with of(record, source, path) as inner:
                return has_changed(inner)
        except Problem:
            return os.path.lexists(record.path / path)

    return list(filter(counts, record.submodules))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
