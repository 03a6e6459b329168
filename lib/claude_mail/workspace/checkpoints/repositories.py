"""What we ask of the user's repositories: what they ignore, what they track, and which commits are new.

They are only read, and never with their own configuration, which the agent could have written.
"""

import os
import re
import stat
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from claude_mail.workspace.checkpoints.git import Git, GitFailed, joined, split
from claude_mail.workspace.checkpoints.gitfolder import ID

_MOST_READ = 1 << 20
_MOST_REFS = 1 << 26  # bytes
_MADE = re.compile(
    rb"\w+ (\w+) [^\t]* (\d{1,12}) [-+]\d+\t"
    rb"(?:commit|cherry-pick|revert|am|rebase[^:(]*\((?:pick|reword|squash|fixup|continue)\)"
    rb"|(?:merge|pull)(?=[^:]*: Merge made))[^:]*: (.*)"
)


class Marks(NamedTuple):
    """Each changes when a part of a repository does."""

    rules: str
    tracked: str
    log: str  # the reflog's last line or, with no reflog, the commit that is checked out


def stamp(facts: os.stat_result) -> str:
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {facts.st_ino}"


def users_rules(git: Git) -> bytes:
    """The ignore rules that the user has for every repository. Their configuration is read as data only."""
    home = os.path.expanduser("~")
    folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")
    named = b""
    for file in filter(os.path.isfile, (f"{folder}/config", f"{home}/.gitconfig")):
        with suppress(GitFailed):  # as it does if the setting is not there
            query = ("config", "--file", file, "--includes", "--path", "core.excludesFile")
            named = git.run(*query, HOME=home, GIT_CONFIG_GLOBAL=os.devnull).rstrip(b"\n")
    return _read(os.path.realpath(os.fsdecode(named) or f"{folder}/ignore"))


def enclosing(workspace: Path) -> Path:
    """The repository that the workspace is, or is a part of. Failing that, the workspace."""
    return next((top for top in (workspace, *workspace.parents) if os.path.lexists(top / ".git")), workspace)


class UsersRepository:
    """The one that holds `folder` of the workspace. A plain folder is one that tracks nothing."""

    def __init__(self, git: Git, workspace: Path, folder: str, top: Path) -> None:
        self._git = git
        self._folder = folder
        self._root = f"{workspace}/{folder}".rstrip("/") if folder else str(top)
        self._above = "" if folder or top == workspace else f"{workspace.relative_to(top)}/"
        self._own = _git_folder(self._root, str(top))

    @property
    def shared_folder(self) -> str:
        """The one with its objects and branches, which a linked worktree shares. Empty if there is none."""
        return os.path.dirname(self._file("HEAD", shared=True))

    def marks(self) -> Marks:
        above = (f"{self._root}/{part}/.gitignore" for part in Path(self._above).parents)
        rules = " ".join(_stamp_of(file) for file in (self._file("info/exclude", shared=True), *above))
        newest = _read(self._file("logs/HEAD"), 4096).splitlines()[-1:]
        return Marks(rules, _stamp_of(self._file("index")), os.fsdecode(b"".join(newest)) or self._head())

    def ignored(self, paths: list[str], rules: bytes) -> set[str]:
        """Those that match an ignore rule, tracked or not. `rules` rank below the repository's own."""
        file = self._git.folder / "rules"
        file.write_bytes(rules + b"\n" + _read(self._file("info/exclude", shared=True)))
        asked = {f"./{self._inside(path)}".rstrip("/"): path for path in paths}  # ./ disarms a leading colon
        command = ("-c", f"core.excludesFile={file}", "check-ignore", "--no-index", "-z", "--stdin")
        output = self._git.run(
            *command, feed=joined(asked), tree=self._root, may_find_nothing=True, GIT_FLUSH="0"
        )
        return {asked[name] for name in split(output)}

    def tracks(self, path: str) -> bool:
        """That file, or anything in that folder."""
        name = os.fsencode(self._inside(path))
        at = bisect_left(self._tracked, name)
        found = b"".join(self._tracked[at : at + 1])
        return found.startswith(name) if path.endswith("/") else found == name

    def commits(self, after: str, until: str, since: float) -> list[tuple[str, str]]:
        """Ids and subjects, between two `Marks.log`. The reflog tells making a commit from fetching one."""
        if ID.fullmatch(until):
            return self._ancestors(after, until, since)
        lines = _read(self._file("logs/HEAD")).splitlines()
        place = {os.fsdecode(line): number + 1 for number, line in enumerate(lines)}
        made = filter(None, map(_MADE.match, lines[place.get(after, 0) : place.get(until)]))
        # With no mark to start from, as in a repository that was moved here, the clock decides.
        new = (found for found in made if after in place or int(found[2]) >= int(since))
        return [(found[1][:8].decode(), found[3].decode(errors="replace")) for found in new]

    def has_logged(self, mark: str) -> bool:
        return os.fsencode(mark) in _read(self._file("logs/HEAD")).splitlines()

    def _head(self) -> str:
        head = _read(self._file("HEAD"), 4096).strip()
        if (ref := head.removeprefix(b"ref: ")).startswith(b"refs/") and b".." not in ref and 0 not in ref:
            head = _read(self._file(os.fsdecode(ref), shared=True), 4096).strip()
            if not head:
                earlier, found, _ = _read(self._file("packed-refs", shared=True), _MOST_REFS).partition(
                    b" %s\n" % ref
                )
                head = earlier.rpartition(b"\n")[2] if found else b""
        return head.decode() if ID.fullmatch(os.fsdecode(head)) else ""

    def _ancestors(self, after: str, until: str, since: float) -> list[tuple[str, str]]:
        """With no reflog, those that were gained and are dated in the run."""
        known = [f"^{after}"] if ID.fullmatch(after) else []
        command = ("log", "--reverse", "--ignore-missing", "-z", "--format=%H %s", f"--max-age={int(since)}")
        if objects := os.path.dirname(self._file("objects/info", shared=True)):
            with suppress(GitFailed):
                rows = self._git.run(
                    *command, until, *known, "--", GIT_OBJECT_DIRECTORY=objects, GIT_DIR=self._reader
                )
                return [(row[:8], row.partition(" ")[2]) for row in split(rows)]
        return []

    @cached_property
    def _tracked(self) -> list[bytes]:
        if not _stamp_of(self._file("index")):
            return []
        try:  # configuration and hooks come from the common folder, which is ours
            names = self._git.run(
                "ls-files", "-z", tree=self._root, GIT_DIR=self._own, GIT_COMMON_DIR=self._reader
            )
        except GitFailed:  # a damaged repository is still a folder of files
            return []
        return names.split(b"\0")[:-1]

    @property
    def _reader(self) -> str:
        return self._git.folder_for(_read(self._file("config", shared=True)))

    def _inside(self, path: str) -> str:
        return self._above + path[len(self._folder) :]

    def _file(self, name: str, shared: bool = False) -> str:
        """Empty if there is no repository, or if a link leads there."""
        if not self._own:
            return ""
        holder = os.path.dirname(self._own)
        is_worktree = os.path.basename(holder) == "worktrees" and not self._own.endswith("/.git")
        file = f"{os.path.dirname(holder) if shared and is_worktree else self._own}/{name}"
        return "" if os.path.islink(os.path.dirname(file)) else file


def _git_folder(root: str, top: str) -> str:
    """A `.git` that leads out of `top` counts only for a worktree, whose repository points back at it."""
    dot_git = f"{root}/.git"
    if os.path.isdir(dot_git) and not os.path.islink(dot_git):
        return dot_git
    target = _pointer(dot_git, root)
    if target.startswith(f"{top}/") or (target and _pointer(f"{target}/gitdir", target) == dot_git):
        return target
    return ""


def _pointer(file: str, base: str) -> str:
    named = os.fsdecode(_read(file, 4096)).removeprefix("gitdir: ").rstrip("\r\n")
    return os.path.realpath(os.path.join(base, named)) if named and "\0" not in named else ""


def _stamp_of(file: str) -> str:
    """Empty unless it is a plain file."""
    try:
        facts = os.lstat(file)
    except OSError:
        return ""
    return stamp(facts) if stat.S_ISREG(facts.st_mode) else ""


def _read(file: str, most: int = _MOST_READ) -> bytes:
    """The end of a plain file; nothing of a link, a pipe or a device."""
    if not _stamp_of(file) or not os.access(file, os.R_OK):
        return b""
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        stream.seek(max(0, os.fstat(stream.fileno()).st_size - most))
        return stream.read(most)
