"""Switches off the hooks and git settings that a run wrote, before anything outside the sandbox meets them.

A mount protects only what exists and was found. So every repository of the workspace is noted before the
run's commands, and compared once they have ended. The note is on disk meanwhile, for a run that is killed.
What is switched off is kept beside its place, as NAME.held.
"""

import fcntl
import hashlib
import json
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from claude_mail.config import atomic
from claude_mail.config.settings import Settings
from claude_mail.policy import git_files, tree
from claude_mail.policy.paths import inside, real
from claude_mail.policy.survey import Survey

Note = dict[str, Any]

MARK = "claude-mail.madebyrun"  # in a repository whose remotes a run chose
_CONFIGS = ("config", "config.worktree")
_REBASE = "rebase-merge/git-rebase-todo"
# Or set aside already, by us or by claude's sandbox.
_JUDGED_APART = r"(/(config|config\.worktree|commondir|hooks(/[^/]*)?)|\.held|-quarantine-\w+)$"
_HARMLESS = (  # of `key=value`
    r"(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|eol|sparsecheckout\w*)|extensions\.(objectformat|refstorage|worktreeconfig)|index\.sparse"
    r"|user\.(name|email)|pull\.(rebase|ff)|(commit|tag)\.gpgsign|lfs\.repositoryformatversion"
    r"|(branch|submodule)\.[^=]*\.(merge|rebase|active|description))=.*|branch\.[^=]*\.remote=(\.|\w[\w.-]*)"
)
_OF_A_CLONE = r"(remote|submodule)\.[^=]*\.(url|fetch|tagopt|promisor|partialclonefilter)=(?!-|[\w+.-]*::).*"


class Guard:
    def __init__(self, settings: Settings, workspace: str, before_change: Callable[[], object] = str) -> None:
        self._settings, self._workspace, self._before_change = settings, workspace, before_change
        self.gits: set[str] = set()  # as last found
        self._made: set[int] = set()  # by this run, and so judged as new each time: their inodes
        self._claim: BinaryIO | None = None
        name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
        self._file = settings.layout.guards / name

    def begin(
        self, mounted: Iterable[str], skipped: Iterable[str], elsewhere: Iterable[str], outer: str
    ) -> None:
        """Call with the workspace's lock.

        No run can change what is `mounted` or `skipped`, so a change there is the owner's. Runs also write
        `elsewhere`, which matters once a link in the workspace leads there, and in the `outer` git folder.
        """
        note: Note = {"mounted": list(mounted), "skipped": list(skipped), "elsewhere": list(elsewhere)}
        note["outer"] = [outer] * bool(outer)
        gits, pointers, links = self._find(note)
        note["gits"] = {
            git: {"inode": _inode(git), "files": _files(git)} for git in gits if _inode(git) not in self._made
        }
        note["pointers"] = {path: [git_files.target(path), _state(path)] for path in pointers}
        note["links"] = [[_inode(path), _state(path)] for path in links]
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        atomic.write(self._file, json.dumps(note).encode(), durable=True)
        self._claim = self._file.open("rb")
        fcntl.flock(self._claim, fcntl.LOCK_EX)

    def in_use(self) -> bool:
        """By a run that is alive. Its `begin` has dealt with what any earlier one left."""
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def sweep(self) -> list[str]:
        """What it switched off. Without a `begin` that has not ended, it does nothing."""
        try:
            note = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            return []
        gits, pointers, links = self._find(note)
        moved = {each["inode"]: each for git, each in note["gits"].items() if _inode(git) != each["inode"]}
        found, mounted = [], set(note["mounted"])
        for path in links:  # git would write its log, say, to wherever one leads
            if [_inode(path), _state(path)] not in note["links"]:
                found += self._replace(path)
        for git in gits:
            here = note["gits"].get(git)
            stayed = here and here["inode"] == _inode(git)
            if not (before := here if stayed else moved.get(_inode(git), here)):
                before = {"files": {}}
                self._made.add(_inode(git))
            for name, now in _files(git).items():
                earlier, path = before["files"].get(name), f"{git}/{name}"
                if now != earlier and not (stayed and f"{git}/{name.partition('/')[0]}" in mounted):
                    found += (
                        self._mend_config(path, now, earlier) if name in _CONFIGS else self._replace(path)
                    )
        for path in pointers:
            was, state = note["pointers"].get(path, (None, ""))
            if (target := git_files.target(path)) != was and (was or not _is_usual(path, target, gits)):
                found += self._replace(path, state)
        return found

    @property
    def rebasing(self) -> bool:
        """With commands still to run, which a sweep would take away."""
        return any(map(_rebase_runs_commands, self.gits))

    def end(self) -> list[str]:
        found = self.sweep()
        self._file.unlink(missing_ok=True)
        if self._claim:
            self._claim.close()
        return found

    def _find(self, note: Note) -> tuple[set[str], list[str], list[str]]:
        """Git folders, bare ones too, the files and links that lead to one, and other links inside one."""
        gits: set[str] = set()
        within: set[str] = set()
        pointers, links, skipped = [], [], set(note["skipped"])
        tops, survey = [self._workspace, *note.get("outer", ())], Survey(self._settings, self._workspace)
        for top in tops:  # grows as it is walked
            for folder, notable, symlinks in survey.walk(
                top, lambda path: _is_skipped(path, skipped, gits), True
            ):
                names = {name.lower() for name in notable}  # as a Mac's disk finds them
                if folder[-5:].lower() == "/.git" or (
                    "head" in names and ("commondir" in names or names >= {"objects", "refs"})
                ):
                    gits.add(folder)
                    pointers += [f"{folder}/commondir"] * os.path.lexists(f"{folder}/commondir")
                if ".git" in names and _state(f"{folder}/.git") not in ("", "folder"):
                    pointers.append(f"{folder}/.git")
                if folder in gits or folder.rpartition("/")[0] in within:
                    within.add(folder)
                    paths = (f"{folder}/{name}" for name in symlinks)
                    links += [path for path in paths if not re.search(_JUDGED_APART, path)]
                for link in (self._leads_to(folder, said) for said in symlinks.values()):
                    near = (p for p in note["elsewhere"] if inside(link, p) or inside(p, link))
                    tops += [place for place in near if place not in tops]
        survey.save()
        self.gits = gits
        return gits, pointers, links

    def _leads_to(self, folder: str, said: str) -> str:
        """Resolving is slow, and needless in the workspace: a further link there gets its own turn."""
        path = os.path.normpath(os.path.join(folder, said))
        is_plain = "/../" not in f"/{said.lstrip('./')}/" and "/.git/" not in path.lower()
        return (
            path if is_plain and path.startswith(f"{self._workspace}/") else real(os.path.join(folder, said))
        )

    def _mend_config(self, path: str, now: str, earlier: str | None) -> list[str]:
        entries = git_files.parsed(_content(now), self._settings)
        readable = now.startswith("file:") and len(_content(now)) < git_files.MAX_CONFIG
        if earlier:
            same = readable and _risky(entries) == _risky(git_files.parsed(_content(earlier), self._settings))
            return [] if same else self._replace(path, earlier)
        kept = [entry for entry in entries if self._suits_a_new_one(path, *entry)]
        whole = readable and kept == entries
        if (MARK, "true") not in kept and any(key.startswith("remote.") for key, _ in kept):
            kept.append((MARK, "true"))
        elif whole:
            return []
        return self._replace(path, "file:" + os.fsdecode(git_files.spelled(kept)), keep=not whole)

    def _suits_a_new_one(self, path: str, key: str, value: str) -> bool:
        if key == "core.worktree":  # of a submodule
            return inside(real(os.path.join(os.path.dirname(path), value)), self._workspace)
        of_a_clone = path.endswith("/config") and _fits(f"{_OF_A_CLONE}|{MARK}=true", key, value)
        return of_a_clone or _fits(_HARMLESS, key, value)

    def _replace(self, path: str, state: str = "", keep: bool = True) -> list[str]:
        self._before_change()
        folder = os.path.dirname(path)
        with suppress(OSError):  # the run may have locked it
            os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
        with suppress(OSError):
            if keep:
                taken = os.path.lexists(f"{path}.held")
                os.rename(path, f"{path}{f'.{os.urandom(4).hex()}' * taken}.held")
        with suppress(OSError):  # one that cannot be mended must not keep us from the rest
            if state.startswith("file:"):
                atomic.write(Path(path), _content(state), 0o644)
            else:
                Path(path).unlink(missing_ok=True)
            if state.startswith("link:"):
                os.symlink(state.removeprefix("link:"), path)
        return [path] * keep


def _risky(entries: list[git_files.Entry]) -> list[git_files.Entry]:
    return [entry for entry in entries if not _fits(_HARMLESS, *entry)]


def _fits(pattern: str, key: str, value: str) -> bool:
    return "=" not in key and bool(re.fullmatch(pattern, f"{key}={value}", re.DOTALL))


def _is_skipped(folder: str, skipped: set[str], gits: set[str]) -> bool:
    above, _, name = folder.rpartition("/")
    return folder in skipped or (name == "objects" and above in gits and above.endswith("/.git"))


def _is_usual(pointer: str, target: str, gits: set[str]) -> bool:
    """As git makes it for a submodule or a worktree, of a repository that has been swept."""
    in_place = pointer.endswith("/.git") or os.path.dirname(os.path.dirname(pointer)) == f"{target}/worktrees"
    return in_place and target in gits


def _rebase_runs_commands(git: str) -> bool:
    return bool(re.search(rb"(?m)^\s*(x|exec)\s", tree.read(f"{git}/{_REBASE}", -1)))


def _files(git: str) -> dict[str, str]:
    """Those that can make git run a program."""
    names = [*_CONFIGS, *[_REBASE] * _rebase_runs_commands(git)]
    if os.path.islink(f"{git}/hooks"):
        names.append("hooks")
    else:
        for _, entries in tree.walk(f"{git}/hooks", tree.is_tools, 1):
            names += [f"hooks/{e.name}" for e in entries if not e.name.endswith((".sample", ".held"))]
    return {name: state for name in names if (state := _state(f"{git}/{name}", name.startswith("hooks/")))}


def _state(path: str, is_hook: bool = False) -> str:
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return f"link:{os.readlink(path)}"
        if stat.S_ISDIR(mode):
            return "folder"
        if is_hook:
            return f"hook:{mode} {hashlib.sha256(tree.read(path, 100_000_000)).hexdigest()}"
        if os.lstat(path).st_size:  # the sandbox leaves empty ones
            return "file:" + os.fsdecode(tree.read(path, git_files.MAX_CONFIG))
    return ""


def _content(state: str) -> bytes:
    return os.fsencode(state.removeprefix("file:")) if state.startswith("file:") else b""


def _inode(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ino
    return 0
