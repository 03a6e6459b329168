"""The owner's repository, as far as a checkout depends on it."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk
from claude_mail.workspace.checkout.git import Config, InertGit

HEADS = "refs/heads/"
_OF_FILES = r"core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile|attributesfile)"


class Source:
    def __init__(self, git: InertGit) -> None:
        self.git, self.top = git, git.folder
        asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        top, own, common, self.hashing = git.ask("rev-parse", "--path-format=absolute", *asked).split("\n")
        self.own, self.common = Path(own).resolve(), Path(common).resolve()  # they differ for a worktree
        self.is_repository = Path(top).resolve() == self.top.resolve()

    @cached_property
    def head(self) -> str:
        """Empty before its first commit."""
        return self.git.commit("HEAD")

    @cached_property
    def config(self) -> dict[str, str]:
        """What is in force there, from all the owner's files."""
        return dict(self._entries("config", "--list", "-z"))

    @cached_property
    def local_config(self) -> list[tuple[str, str]]:
        """Its own file alone, which any run in the repository can read."""
        return self._entries("config", "--local", "--no-includes", "--list", "-z")

    @cached_property
    def has_lfs(self) -> bool:
        return bool(shutil.which("git-lfs", path=self.git.env["PATH"]))

    def file_rules(self, lfs_storage: Path) -> Config:
        """How files become blobs and back. Of all filters only LFS is run, and it asks no server."""
        rules = {key: value for key, value in self.config.items() if re.fullmatch(_OF_FILES, key)}
        if self.has_lfs:
            rules |= {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}
            rules |= {"filter.lfs.clean": "git-lfs clean -- %f"}  # by which it knows that it is installed
            rules |= {"lfs.storage": str(lfs_storage), "lfs.url": f"file://{os.devnull}"}
        return rules

    @property
    def lfs(self) -> Path:
        return self.common / self.config.get("lfs.storage", "lfs")

    @property
    def size(self) -> int:
        """Of a clone: its objects and, unless it is sparse, its files."""
        whole = self.config.get("core.sparsecheckout") != "true"
        listed = self.git.attempt("ls-tree", "-r", "-l", "HEAD").stdout if whole else b""
        return disk.size(self.common / "objects") + sum(map(int, re.findall(rb" (\d+)\t", listed)))

    @property
    def borrowed(self) -> list[Path]:
        """The folders in which it finds further objects."""
        file = self.common / "objects/info/alternates"
        named = os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []
        return [(self.common / "objects" / name).resolve() for name in named]

    @property
    def obstacle(self) -> str:
        """Why a clone of it would be of no use."""
        if not self.head:
            return "it has no commit yet"
        for key, value in self.local_config:
            found = re.fullmatch(r"filter\.(.+)\.(smudge|process)", key)
            if found and found[1] != "lfs" and value != "cat":
                return f"its files pass through the git filter {found[1]}, which a clone would lack"
        return ""

    def inner(self, name: str) -> "Source | None":
        """The submodule there, if it is checked out."""
        place = self.top / name
        with suppress(Problem):
            if os.path.lexists(place / ".git") and place.resolve() == self.top.resolve() / name:
                found = Source(self.git._replace(folder=place))
                return found if found.is_repository else None
        return None

    def refs(self, *patterns: str) -> dict[str, str]:
        listed = self.git.ask("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in listed.split("\n") if line)

    def branches(self) -> dict[str, str]:
        return {ref.removeprefix(HEADS): commit for ref, commit in self.refs(HEADS).items()}

    def branch_names(self) -> set[str]:
        """Its remotes' too: a push to a name that is taken there would mix two threads' work."""
        return {re.sub(r"refs/(heads|remotes/[^/]+)/", "", ref) for ref in self.refs(HEADS, "refs/remotes/")}

    def is_at_work_on(self, branch: str) -> bool:
        """Whether one of its worktrees has that checked out, or is rebasing or bisecting it."""
        if f"branch {HEADS}{branch}" in self.git.ask("worktree", "list", "--porcelain").split("\n"):
            return True
        folders = (self.common, *self.common.glob("worktrees/*"))
        names = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
        files = filter(Path.is_file, (folder / name for folder in folders for name in names))
        return any(os.fsdecode(file.read_bytes()).strip().removeprefix(HEADS) == branch for file in files)

    def status(self) -> tuple[list[str], list[str]]:
        """What is not committed, and what is ignored. A folder ends in a slash."""
        filters = (key for key in self.config if re.fullmatch(r"filter\.(?!lfs\.).+", key))
        git = self.git._replace(config={**self.git.config, **dict.fromkeys(filters, "")})
        options = (
            "--no-renames",
            "--untracked-files=normal",
            "--ignored=matching",
            "--ignore-submodules=dirty",
        )
        rows = git.fields("status", "--porcelain", "-z", *options)
        return [row[3:] for row in rows if row[0] != "!"], [row[3:] for row in rows if row[0] == "!"]

    def _entries(self, *words: str) -> list[tuple[str, str]]:
        parts = (entry.partition("\n") for entry in self.git._replace(config={}).fields(*words))
        return [(key, value if given else "true") for key, given, value in parts]
