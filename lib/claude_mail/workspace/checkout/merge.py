"""Merging a checkout's files into the owner's tree. Their index and branches are left alone.

It is planned whole before a file is written. A file's version is its mode and blob, or "" if it is absent.
"""

import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk, lfs
from claude_mail.workspace.checkout.git import InertGit, lines
from claude_mail.workspace.checkout.view import CheckoutView
from claude_mail.workspace.checkpoints.git import joined

Versions = dict[str, str]  # by path

_SUBMODULE = "160000"
_NEVER = r"(?i)(^|/)(\.git|\.\.?|)(/|$)"


class Merge:
    def __init__(self, view: CheckoutView, applied: Mapping[str, str], access: Callable[[str], str]) -> None:
        """`applied` is what earlier merges brought. `access` calls a path "free", "held" or "closed"."""
        if view.is_midway:
            raise Problem("the checkout is in the middle of a merge or a rebase. Ask for that to be finished")
        self.view, self._top, self.access = view, view.source.top, cache(access)
        self._git = view.git._replace(folder=self._top).using(
            GIT_WORK_TREE=self._top, GIT_INDEX_FILE=view.ours / "owners"
        )
        files, known = view.files(), filter(None, map(view.git.commit, (view.source.head, view.start)))
        last, tree = view.head, files.tree
        if tree == view.tree_of(last):
            last, tree = view.tip, view.tree_of(view.tip)
        # From the thread's start, if the owner has since left or rewritten that: only its own work is wanted.
        if not (fork := view.git.find("merge-base", last, *known)):
            raise Problem("the checkout has no history in common with your repository")
        base, self._theirs = self._versions(fork), self._versions(tree)
        if view.source.head:
            self._follow_owners_renames(fork, base)
        changed = {p for p in (*base, *self._theirs) if base.get(p) != self._theirs.get(p)} | applied.keys()
        linked = {p for p in changed if _SUBMODULE in (base.get(p, "")[:6], self._theirs.get(p, "")[:6])}
        closed = {p for p in changed if re.search(_NEVER, p) or self.access(p) == "closed"}
        self.left_out = sorted({*linked, *closed, *files.repositories})
        paths = sorted(changed - linked - closed)
        self._owners = self._read_owners(paths, base)
        ours = dict(self._owners)
        for old, new in self._renames(fork, tree):
            if old in ours and new in paths and new not in ours and new not in applied:
                base[new], ours[new], ours[old] = base[old], ours[old], base[old]
        merged = {p: self._merge(base.get(p, ""), applied.get(p), ours.get(p, ""), p) for p in paths}
        self.result = {p: v for p, v in merged.items() if v is not None and v != self._owners.get(p, "")}
        blocked = (path for path, version in self.result.items() if version and self._is_blocked(path))
        self.conflicts = sorted({*(p for p, version in merged.items() if version is None), *blocked})

    def diff(self, paths: Iterable[str]) -> str:
        trees = self._git.ask("write-tree"), self._tree_with(paths)
        sides = f"--src-prefix=a/{self.view.prefix}", f"--dst-prefix=b/{self.view.prefix}"
        patch = self._git.run("diff-tree", "-p", "--full-index", "--no-ext-diff", *sides, *trees)
        return patch.decode(errors="replace")

    def write(self, paths: list[str]) -> Versions:
        """git first checks that none has changed since the plan. Returns the thread's versions of them."""
        lfs.bring_home(self.view.source, self.view.theirs)
        brought = {path: self._theirs.get(path, "") for path in paths}
        packs = self.view.record.folder / "objects/pack"  # for the next merge, whatever becomes of the clone
        packs.mkdir(parents=True, exist_ok=True)
        self._git.run("pack-objects", "-q", packs / "pack", feed=lines(v[7:] for v in brought.values() if v))
        same_kind = (p for p in paths if _is_file(self.result[p]) and _is_file(self._owners.get(p, "")))
        modes = {path: stat.S_IMODE((self._top / path).lstat().st_mode) for path in same_kind}
        self._git.run("read-tree", "-m", "-u", self._git.ask("write-tree"), self._tree_with(paths))
        for path, mode in modes.items():  # git knows only whether a file can be run
            if self.result[path][:6] != self._owners[path][:6]:
                mode = mode | (mode & 0o444) >> 2 if self.result[path][:6] == "100755" else mode & ~0o111
            (self._top / path).chmod(mode)
        return brought

    def _versions(self, tree: str) -> Versions:
        rows = (row.partition("\t") for row in self._git.fields("ls-tree", "-r", "-z", tree))
        return {path: f"{facts[:6]} {facts.rpartition(' ')[2]}" for facts, _, path in rows}

    def _renames(self, before: str, after: str) -> list[tuple[str, str]]:
        """Only those that can be carried out at once: half of one would lose an edit."""
        rows = self._git.fields(
            "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", before, after
        )
        pairs = zip(rows[1::3], rows[2::3], strict=True)
        return [(old, new) for old, new in pairs if self.access(old) == self.access(new) == "free"]

    def _follow_owners_renames(self, fork: str, base: Versions) -> None:
        for old, new in self._renames(fork, self.view.source.head):
            if old in self._theirs and new not in self._theirs:
                base[new], self._theirs[new] = base.pop(old), self._theirs.pop(old)

    def _read_owners(self, paths: list[str], base: Versions) -> Versions:
        @cache
        def names(folder: Path) -> set[str]:  # a Mac's disk would also find a file under another spelling
            return {unicodedata.normalize("NFC", name) for name in os.listdir(folder)}

        def is_there(path: str) -> bool:
            file = self._top / path
            is_blob = disk.is_direct(self._top, path) and (file.is_symlink() or file.is_file())
            return is_blob and unicodedata.normalize("NFC", file.name) in names(file.parent)

        there = list(filter(is_there, paths))
        self._set(self._git, {path: base[path] for path in there if path in base})  # decides line ends
        self._git.run("update-index", "--add", "-z", "--stdin", feed=joined(there))
        return self._versions(self._git.ask("write-tree"))

    def _merge(self, base: str, applied: str | None, ours: str, path: str) -> str | None:
        """An earlier merge is the base, unless the owner has thrown all of it away."""
        if applied is not None and self._three_way(applied, ours, base) != ours:
            base = applied
        return self._three_way(base, ours, self._theirs.get(path, ""))

    def _three_way(self, base: str, ours: str, theirs: str) -> str | None:
        """None for a conflict."""
        if (plain := _pick(base, ours, theirs)) is not None or not all(map(_is_file, (base, ours, theirs))):
            return plain
        mode, blob = _pick(base[:6], ours[:6], theirs[:6]), _pick(base[7:], ours[7:], theirs[7:])
        if blob is None:
            files = [self.view.ours / f"version-{number}" for number in range(3)]
            for file, version in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(self._git.run("cat-file", "blob", version[7:]))
            if self._git.attempt("merge-file", *files).returncode:
                return None
            blob = self._git.ask("hash-object", "-w", "--no-filters", files[0])
        return f"{mode} {blob}"

    def _is_blocked(self, path: str) -> bool:
        """By something of the owner's that would have to give way: a link or file above, or a folder."""

        def stays(place: str | Path) -> bool:
            return self.result.get(os.path.relpath(place, self._top)) != ""

        for above in (self._top / parent for parent in reversed(Path(path).parents[:-1])):
            if above.is_symlink() or (above.exists() and not above.is_dir()):
                return stays(above)
        below = (e for e in disk.walk(self._top / path) if not e.is_dir(follow_symlinks=False))
        return any(stays(entry.path) for entry in below)

    def _tree_with(self, paths: Iterable[str]) -> str:
        git = self._git.using(GIT_INDEX_FILE=self.view.ours / "merged")
        git.run("read-tree", "--empty")
        versions = self._owners | {path: self.result[path] for path in paths}
        self._set(git, {path: version for path, version in versions.items() if version})
        return git.ask("write-tree")

    @staticmethod
    def _set(git: InertGit, versions: Versions) -> None:
        git.run("update-index", "-z", "--index-info", feed=joined(f"{v}\t{p}" for p, v in versions.items()))


def _pick(base: str, ours: str, theirs: str) -> str | None:
    return ours if theirs in (base, ours) else theirs if ours == base else None


def _is_file(version: str) -> bool:
    return version.startswith("100")
