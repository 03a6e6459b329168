"""A repository's own folder, as one checkpoint has it among its copies.

Git rewrites files without changing what they mean: `gc` packs refs, and `status` refreshes the index. So a
ref counts as a file of its own wherever it is stored, and an index is named for what it has staged.
"""

import hashlib
import os
import re
import stat
import zlib
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from claude_mail.workspace.checkpoints.copies import LITERAL, Copies
from claude_mail.workspace.checkpoints.git import Git, GitFailed
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot, parents

PACKED, TABLES = "packed-refs", "reftable/tables.list"
STASH, STASH_LOG, REMOTES = "refs/stash", "logs/refs/stash", "refs/remotes/"
STORED = re.compile(r"(objects|lfs)/(?!info/alternates)")  # files that git adds and never changes
ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_OBJECT = re.compile(r"/objects/(?:(\w\w/[0-9a-f]{38,62})|pack/pack-([0-9a-f]{40,64})\.(?:pack|idx))$")
_FILE = stat.S_IFREG | 0o644
_REF = r"refs(?:/(?!\.)[^/\x00-\x20]+)+"
_PACKED_REF = re.compile(rf"(?m)^([0-9a-f]{{40,64}}) ({_REF})\n(?:\^[0-9a-f]{{40,64}}\n)?|\A# pack-refs.*\n")


Names = dict[str, Change]  # by their names in one repository's folder


def holder(path: str, gits: Container[str]) -> str:
    """The repository's own folder that this is or lies in, if any."""
    return next((folder for folder in (path, *parents(path)) if folder in gits), "")


def shared_by(folder: str) -> str:
    """The folder that has a linked worktree's objects and branches."""
    return re.sub(r"worktrees/[^/]+/$", "", folder)


def by_repository(changes: Iterable[Change], gits: Container[str]) -> dict[str, Names]:
    found: dict[str, Names] = {}
    for change in changes:
        folder = holder(change.path, gits)
        found.setdefault(folder, {})[change.path[len(folder) :]] = change
    return found


def literal(text: str) -> Entry:
    return Entry(_FILE, f"{LITERAL}{text}")


def value(entry: Entry | None) -> str:
    """Of a ref: an id, or `ref: ` and the name of another."""
    return entry.blob.removeprefix(LITERAL).strip() if entry else ""


def is_ref(name: str) -> bool:
    return name == "HEAD" or (name.startswith("refs/") and not name.endswith(("/", ".lock")))


def is_damaged(path: str, chunks: Iterable[bytes]) -> bool:
    """A loose object is named for its content's hash, and a pack and its index end in theirs."""
    if not (named := _OBJECT.search(path)):
        return False
    name = (named[1] or named[2]).replace("/", "")
    digest, inflater = hashlib.new("sha1" if len(name) == 40 else "sha256"), zlib.decompressobj()
    if named[2]:
        tail = b""
        for chunk in chunks:
            digest.update((tail + chunk)[: -digest.digest_size])
            tail = (tail + chunk)[-digest.digest_size :]
        return digest.digest() != tail
    with suppress(zlib.error):
        for chunk in chunks:
            digest.update(inflater.decompress(chunk))
    return digest.hexdigest() != name


class GitFolder:
    def __init__(self, git: Git, copies: Copies, snapshot: Snapshot, folder: str) -> None:
        self._git, self._copies, self._snapshot, self.folder = git, copies, snapshot, folder

    def text(self, name: str) -> str:
        return self._content(name).decode(errors="surrogateescape")

    @cached_property
    def refs(self) -> dict[str, str]:
        found = {ref[2]: ref[1] for ref in _PACKED_REF.finditer(self.text(PACKED)) if ref[2]}
        top = f"{self.folder}refs/"
        for folder, listed in self._snapshot.copies.items():
            if folder == self.folder or folder.startswith(top):
                names = (folder[len(self.folder) :] + name for name in self._copies.listing(listed))
                found.update((name, self.text(name).strip()) for name in names if is_ref(name))
        return found

    def refs_in_tables(self) -> dict[str, Entry]:
        """Of a repository that uses reftable. Nothing if our git is older than 2.45, and so cannot."""
        with TemporaryDirectory(dir=self._git.folder) as scratch, suppress(GitFailed):
            hashed = "sha1" if self.reader == str(self._git.folder) else "sha256"
            formats = ("--ref-format=reftable", f"--object-format={hashed}")
            self._git.run("init", "--quiet", "--bare", "--template=", *formats, GIT_DIR=scratch)
            for name in filter(
                None, self._copies.listing(self._snapshot.copies.get(f"{self.folder}reftable/"))
            ):
                Path(scratch, "reftable", name).write_bytes(self._content(f"reftable/{name}"))
            form = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
            rows = self._git.run("for-each-ref", "--include-root-refs", form, GIT_DIR=scratch)
            refs = (row.partition(" ") for row in os.fsdecode(rows).splitlines())
            return {name: literal(ref) for name, _, ref in refs if is_ref(name)}
        return {}

    @cached_property
    def reader(self) -> str:
        """A GIT_DIR in which git can read its objects and its index."""
        common = GitFolder(self._git, self._copies, self._snapshot, shared_by(self.folder))
        return self._git.folder_for(common._content("config"))

    def variables(self, workspace: Path) -> dict[str, Any]:
        """With which our git reads the objects that the repository has now."""
        own = os.path.normpath(workspace / shared_by(self.folder))
        shallow = f"{own}/shallow" * os.path.isfile(f"{own}/shallow")
        return {"GIT_DIR": self.reader, "GIT_OBJECT_DIRECTORY": f"{own}/objects", "GIT_SHALLOW_FILE": shallow}

    @property
    def branch(self) -> str:
        return self.text("HEAD").strip().removeprefix("ref: ")

    def packed_without(self, names: Container[str]) -> str:
        """And without whatever git could not read."""
        return "".join(ref[0] for ref in _PACKED_REF.finditer(self.text(PACKED)) if ref[2] not in names)

    def explain(self, entries: dict[str, Entry], with_index: bool) -> None:
        """Replace its files among `entries` by what they mean. Of `packed-refs` only damage remains."""
        entries.update((self.folder + name, literal(f"{ref}\n")) for name, ref in self.refs.items())
        entries.pop(self.folder + PACKED, None)
        if damage := _PACKED_REF.sub("", self.text(PACKED)):
            entries[self.folder + PACKED] = literal(damage)
        index = entries.get(f"{self.folder}index")
        if with_index and index and index.blob in self._copies.places:
            entries[f"{self.folder}index"] = Entry(_FILE, self._staged(index.blob))

    def _staged(self, blob: str) -> str:
        file = self._git.folder / "index-staged"
        file.write_bytes(self._copies.content(blob))
        with suppress(GitFailed):  # a split or damaged one goes by its bytes
            rows = self._git.run("ls-files", "--stage", "-z", GIT_INDEX_FILE=str(file), GIT_DIR=self.reader)
            place, blob = self._copies.places[blob], f"staged {hashlib.sha1(rows).hexdigest()}"
            self._copies.places[blob] = place
        return blob

    def _content(self, name: str) -> bytes:
        folder, _, name = f"{self.folder}{name}".rpartition("/")
        row = self._copies.listing(self._snapshot.copies.get(f"{folder}/")).get(name)
        return self._copies.read(row[2]) if row and row[2] else b""
