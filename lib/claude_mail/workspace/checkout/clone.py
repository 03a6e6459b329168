"""Making a checkout. It is built aside and then moved into place, so a kill leaves no half of one.

It shares no object with the owner's repository. A worktree would let runs write the owner's refs, hard links
their objects, and a borrowing clone breaks when they prune.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk, extras, lfs
from claude_mail.workspace.checkout.git import InertGit, lines
from claude_mail.workspace.checkout.program import Stop
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import HEADS, Source

Entries = list[tuple[str, str]]

_COPIED_REFS = r"refs/(heads/(?!mail/)|tags/|remotes/|notes/)"
_OF_ITS_FOLDER = (
    r"core\.(repositoryformatversion|bare|worktree|fsmonitor|splitindex|untrackedcache|sparsecheckout\w*)"
    r"|(extensions|index|feature|maintenance|include|includeif)\..*|lfs\.storage|branch\.mail/.*"
)
_SPARSE = ("core.sparsecheckout", "core.sparsecheckoutcone")
# The owner's files may set these by folder, and the checkout lies in another.
_WHO = ("user.name", "user.email")
_OWNERS_KEYS = ("user.signingkey", "core.sshcommand")


class Terms(NamedTuple):
    """What the thread's sender may be given."""

    may_copy: extras.MayCopy
    may_clone: Callable[[Source], bool]
    by_owner: bool
    spell: Callable[[Entries], bytes]  # as a file of git's settings
    stop: Stop | None = None


class Made(NamedTuple):
    uncommitted: list[str]  # in the owner's tree, and so not in the checkout
    missing: list[str]  # each a phrase
    lost: bool  # the thread's earlier commits are no longer in the owner's repository


def make(record: Record, source: Source, terms: Terms) -> Made:
    """Where the thread left off, if it has work, and else at the owner's commit."""
    disk.delete(record.scratch)
    disk.need(record.folder, source.size)
    had_work = record.saved or record.brought not in ("", record.start)
    earlier = source.git.commit(record.saved or record.brought) if had_work else ""
    if not earlier:
        record.start, record.brought, record.saved, record.head = source.head, source.head, "", ""
    record.submodules, record.given, record.furnished, record.kept_for = {}, [], False, []
    record.inherited = sorted({*source.branches().values()})
    tree = Path(tempfile.mkdtemp(dir=record.scratch)) / record.name
    try:
        with record.giving():
            builder = _Builder(record, terms, tree)
            builder.build(source, tree, tree / ".git", earlier or source.head)
            uncommitted, ignored = source.status()
            extras.bring(record, tree, extras.included(source, ignored), terms.may_copy, terms.stop)
        disk.need(tree)
        record.save()
        os.rename(tree, record.path)
    except (Problem, OSError):
        disk.need(record.folder)  # the likeliest cause, in better words than git's
        raise
    finally:
        disk.delete(record.scratch)
    return Made(uncommitted, builder.missing, bool(had_work and not earlier))


class _Builder:
    def __init__(self, record: Record, terms: Terms, top: Path) -> None:
        self.missing: list[str] = []
        self._record, self._terms, self._top = record, terms, top

    def build(self, source: Source, tree: Path, folder: Path, commit: str) -> None:
        """The owner's settings and hooks come last, so that none of them runs here."""
        record, is_top = self._record, tree == self._top
        options = ("--quiet", "--mirror", "--no-hardlinks", "--dissociate", "--template=")
        cloning = source.git._replace(stop=self._terms.stop)
        if cloning.attempt("clone", *options, "--", source.top, folder).returncode:
            disk.delete(folder)  # the owner's git may just have repacked or removed a temporary file
            cloning.run("clone", *options, "--", source.top, folder)
        own = [("core.repositoryformatversion", "0" if source.hashing == "sha1" else "1")]
        own += [("extensions.objectformat", source.hashing)] * (source.hashing != "sha1")
        own += [
            ("core.bare", "false"),
            *((key, source.config[key]) for key in _SPARSE if key in source.config),
        ]
        if not is_top:
            own.append(("core.worktree", os.path.relpath(tree, folder)))
            (tree / ".git").write_bytes(os.fsencode(f"gitdir: {os.path.relpath(folder, tree)}\n"))
        (folder / "config").write_bytes(self._terms.spell(own))
        info = [source.common / "info/exclude", source.common / "info/attributes"]
        info += [source.own / "info/sparse-checkout"]
        disk.copy([file for file in info if file.is_file() and not file.is_symlink()], folder / "info")

        git = source.git.apart(tree, {**source.file_rules(folder / "lfs"), "checkout.workers": "0"})
        git = git.using(GIT_LFS_SKIP_SMUDGE="1")
        self._set_refs(source, git, commit, is_top)
        git._replace(stop=self._terms.stop).run("read-tree", "--reset", "-u", commit)
        self.missing += lfs.fill(source, git, folder)
        if os.path.lexists(tree / ".gitmodules"):
            self._submodules(source, git, folder)
        if is_top and commit == record.saved:
            git.run("reset", "--quiet", record.brought)  # uncommitted again
        (folder / "config").write_bytes(self._terms.spell([*own, *self._settings(source)]))
        self._hooks(source, folder)

    def _set_refs(self, source: Source, git: InertGit, commit: str, is_top: bool) -> None:
        refs = git.ask("for-each-ref", "--format=%(refname)").split("\n")
        unwanted = (f"delete {ref}" for ref in refs if ref and not re.match(_COPIED_REFS, ref))
        git.run("update-ref", "--no-deref", "--stdin", feed=lines(unwanted))
        for ref in refs:
            if ref.endswith("/HEAD") and (target := source.git.find("symbolic-ref", ref)):
                git.run("symbolic-ref", ref, target)
        if is_top:
            git.run("symbolic-ref", "HEAD", HEADS + (self._record.head or self._record.branch))
        git.run("update-ref", *["--no-deref"] * (not is_top), "HEAD", commit)

    def _submodules(self, source: Source, git: InertGit, folder: Path) -> None:
        for row in git.fields("ls-files", "-z", "--stage"):
            if not row.startswith("160000 "):
                continue
            commit, name = row.split()[1], row.partition("\t")[2]
            tree = git.folder / name
            inner = source.inner(name) if tree.is_dir() else None
            path = str(tree.relative_to(self._top))
            if inner and self._terms.may_clone(inner) and inner.git.commit(commit):
                self.build(inner, tree, own := folder / "modules" / name, commit)
                self._record.submodules[path] = [str(own.relative_to(self._top)), commit]
            else:
                self.missing.append(f"the submodule {path}, which is not checked out at the desk")

    def _settings(self, source: Source) -> Iterator[tuple[str, str]]:
        for key, value in source.local_config:
            is_path = re.fullmatch(r"(remote|submodule)\..+\.(push)?url", key) and ":" not in value
            if is_path and not value.startswith("~"):
                value = os.path.normpath(source.top / value)
            if not re.fullmatch(_OF_ITS_FOLDER, key):
                yield key, value
        for key in (*_WHO, *_OWNERS_KEYS * self._terms.by_owner):
            if key in source.config and (key, source.config[key]) not in source.local_config:
                yield key, source.config[key]

    def _hooks(self, source: Source, folder: Path) -> None:
        """A commit is checked, and a push uploads its LFS files, as at the desk."""
        hooks = [file for file in source.common.glob("hooks/*") if file.suffix not in (".sample", ".held")]
        disk.copy([file for file in hooks if self._terms.may_copy(file)], folder / "hooks")
        extras.repoint(folder / "hooks", source.common / "hooks", self._record)
