"""Takes one checkpoint, at a cost that follows what changed since the last.

Git compares the whole workspace with one index of ours, and only what it reports is looked at here.
(`git add` would stop at each nested repository.) What was covered once stays covered while it exists, so
a new ignore rule never looks like a deletion. What git cannot hold, or only slowly, is handed to `copying`.
No link is followed.
"""

import os
import shutil
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zlib import crc32

from claude_mail.workspace.checkpoints import coverage
from claude_mail.workspace.checkpoints.copies import Copies
from claude_mail.workspace.checkpoints.copying import Copying
from claude_mail.workspace.checkpoints.git import Git, NoCheckpoint, joined, split
from claude_mail.workspace.checkpoints.repositories import (
    Marks,
    UsersRepository,
    enclosing,
    stamp,
    users_rules,
)
from claude_mail.workspace.checkpoints.seed import Seed
from claude_mail.workspace.checkpoints.snapshot import BULKY, UNWATCHED, Snapshot, mode_of, parents

_RECENT_SECONDS = 2
_BLOCK = 4096
_CROWDED_OUT = "no room"  # a verdict that the next checkpoint does not take over
# Then only the entries that changed are written again, and git keeps the rest in one file beside them.
_SPLIT_INDEX = ("-c", "core.splitIndex=true", "-c", "splitIndex.sharedIndexExpire=now")


class Scan:
    def __init__(
        self, git: Git, copies: Copies, workspace: Path, last: Snapshot, index: Path, closing: bool
    ) -> None:
        """`index` agrees with `last`, and is brought up to date.

        A `closing` checkpoint is not refused for its size, or a run could shake off its undo by writing much.
        """
        self._copies, self._closing = copies, closing
        self._git, self._workspace, self._last, self._index = git, workspace, last, index
        self._base = f"{workspace}/"
        self._top = enclosing(workspace)
        self._started = time.time()
        self._rules = b""
        self._folders: dict[str, int] = {}
        self._repositories: dict[str, UsersRepository] = {}
        self._marks: dict[str, Marks] = {}
        self._stale: set[str] = set()  # repositories where what was left out has to be judged again
        self._ignored = set(last.ignored)
        self._left_out: dict[str, str] = {}
        self._recent: dict[str, str] = {}
        self._files = last.files
        self._read: dict[str, int] = {}  # files for git to read, with their modes
        self._bytes = 0
        self._dropped: set[str] = set()
        self._copying = Copying(copies, self._base, last)
        self._verdicts = {**last.left_out, **last.copied}

    def take(self) -> Snapshot:
        self._rules = users_rules(self._git)
        is_first = not self._last.time
        if is_first and not self._last.private:
            self._seed()
        with ThreadPoolExecutor() as pool:
            differing = None if is_first else pool.submit(self._indexed, "diff-files", "--name-only", "-z")
            others = pool.submit(self._indexed, "ls-files", "--others", "--directory", "-z")
            self._revisit_folders()
            self._copy_gits()
            changed = set(differing.result() if differing else ())
            unnoticed = self._unnoticed(changed)
            changed |= unnoticed
            unknown = {*others.result(), *self._revisit_files(changed)}
        self._apply_new_rules(changed | unknown)
        wave = list(unknown)
        while wave:
            wave = self._explore(wave)
        self._make_room()
        tree = self._store(forget=self._dropped | unnoticed)
        usual, modes = self._modes(self._read)
        copied = self._copy_the_rest()
        return Snapshot(
            time=self._started,
            tree=tree,
            files=self._files,
            usual_mode=usual,
            modes=modes,
            folders=self._folders,
            ignored=list(self._ignored - self._dropped),
            left_out={
                path: coverage.outline(self._base + path) if verdict and path.endswith("/") else verdict
                for path, verdict in self._left_out.items()
            },
            repositories={folder: list(marks) for folder, marks in self._marks.items()},
            recent=self._recent,
            private=self._last.private,
            version=1,
            scanned=self._started,
            copied=copied,
            copies=self._copying.listed,
            gits=sorted(self._copying.gits),
            unkept=sorted(self._copying.unkept | {path for path, why in self._left_out.items() if why}),
        )

    def _seed(self) -> None:
        """Carry on as if there had been a checkpoint of what git has hashed already."""
        self._revisit_folders()
        if not os.path.lexists(f"{self._base}.git"):
            for child in self._children(""):
                if child.endswith("/") and os.path.isdir(f"{self._base}{child}.git"):
                    self._add_folder(child, os.lstat(self._base + child))
        seed = Seed(self._git, self._copies, self._base, self._copying)
        if files := seed.write(self._index, list(self._repositories), self._folders, self._copy_gits):
            for path, facts in files.items():
                self._note_if_recent(path, facts)
            usual, modes = self._modes({path: facts.st_mode for path, facts in files.items()})
            marks = {folder: list(marks) for folder, marks in self._marks.items()}
            self._files = len(files)
            self._last = self._last._replace(
                time=self._started,
                files=self._files,
                usual_mode=usual,
                modes=modes,
                folders=dict(self._folders),
                repositories=marks,
            )

    def _copy_gits(self) -> None:
        """One outside the workspace stays covered even if the run cuts the workspace off from it."""
        roots = {
            f"{folder}.git/" for folder in self._repositories if not self._last.is_private(f"{folder}.git")
        }
        known = {root: os.path.normpath(self._base + root) for root in self._last.gits if root[:3] == "../"}
        roots.update(root for root, place in known.items() if os.path.realpath(place) == place)
        if shared := self._repositories[""].shared_folder:
            outside = f"{os.path.relpath(shared, self._workspace)}/"
            roots.update([outside] if outside.startswith("../") else [])
        self._copying.keep((root for root in roots if roots.isdisjoint(parents(root))), are_gits=True)

    def _copy_the_rest(self) -> dict[str, str]:
        self._copy_gits()
        copied = {path: verdict for path, verdict in self._left_out.items() if verdict}
        pointers = (f"{folder}.git" for folder in self._repositories)
        pointers = (path for path in pointers if os.path.lexists(self._base + path))
        self._copying.keep([*copied, *(p for p in pointers if not stat.S_ISDIR(os.lstat(self._base + p)[0]))])
        self._left_out = dict.fromkeys(self._left_out.keys() - copied.keys(), UNWATCHED)
        self._left_out |= self._copying.left_out
        return copied

    def _revisit_folders(self) -> None:
        """Git reports neither a folder's mode nor a `.git` that has appeared in it."""
        self._add_repository("")
        if self._top != self._workspace and self._repositories[""].ignored([""], self._rules):
            self._top = self._workspace  # such as a home folder under git, which ignores all but dotfiles
            self._add_repository("")
        for folder in self._last.folders:
            if (facts := self._look(folder[:-1])) and stat.S_ISDIR(facts.st_mode):
                self._add_folder(folder, facts)

    def _unnoticed(self, changed: set[str]) -> set[str]:
        """Files that changed twice in one second, which may be the same to git."""
        found = set()
        for path in self._last.recent.keys() - changed:
            if (facts := self._look(path)) and stamp(facts) == self._last.recent[path]:
                self._note_if_recent(path, facts)
            else:
                found.add(path)
        return found

    def _revisit_files(self, changed: set[str]) -> list[str]:
        """Returns the folders that now stand where a file did."""
        folders = []
        self._files -= len(changed)
        for path in changed:
            facts = self._look(path)
            if facts and stat.S_ISDIR(facts.st_mode):
                folders.append(f"{path}/")
            elif facts:
                self._add_file(path, facts)
            if path not in self._read:
                self._dropped.add(path)
        return folders

    def _apply_new_rules(self, touched: set[str]) -> None:
        """A covered file that is now ignored stays covered, but its content is no longer shown."""
        places = {path.removesuffix(".gitignore") for path in touched if f"/{path}".endswith("/.gitignore")}
        places = {place for place in places if f"{place}.gitignore" not in self._verdicts}
        for folder, marks in self._marks.items():
            if marks.rules != self._last.repositories.get(folder, [""])[0]:
                places.add(folder)
        self._stale.update(map(self._owner, places))
        places &= {"", *self._last.folders}  # what is in a new folder has yet to be judged anyway
        if places and self._last.files:
            starts = tuple(places)
            covered = (path for path in self._indexed("ls-files", "-z") if path.startswith(starts))
            self._ignored |= self._ignored_among(path for path in covered if path not in self._dropped)

    def _explore(self, wave: list[str]) -> list[str]:
        """Judge paths that are not in the index. Returns what lies one level below them."""
        new: dict[str, os.stat_result] = {}
        below: list[str] = []
        self._check_count(len(wave))
        for path in wave:
            name = path.rstrip("/")
            verdict = self._verdicts.get(path)
            if verdict and path.endswith("/"):
                verdict = BULKY  # its outline is drawn again at the end
            if self._last.is_private(name):
                self._left_out[path] = UNWATCHED
            elif verdict in (UNWATCHED, BULKY) and not (self._stale and self._owner(path) in self._stale):
                self._left_out[path] = verdict
            elif path in self._folders:
                below += self._children(path)
            elif facts := self._look(name):
                if verdict == stamp(facts) and self._owner(path) not in self._stale:
                    self._left_out[path] = stamp(facts)
                else:
                    new[f"{name}/" if stat.S_ISDIR(facts.st_mode) else name] = facts

        ignored = self._ignored_among(new)
        built = {path for path in ignored if self._is_built(path)}
        built.update(path for path in new if path.endswith("/") and self._is_generated(path))
        built -= self._last.copied.keys()  # or a run could have them judged again, and then delete them
        crowds = Counter(os.path.dirname(path) for path in ignored - built)
        for path, facts in new.items():
            folder, name = os.path.split(path)
            if path in built:
                self._left_out[path] = UNWATCHED
            elif name and path in ignored:
                crowded = crowds[folder] > coverage.MAX_IGNORED_FILES and not name.startswith(".")
                if crowded:
                    self._left_out[path] = BULKY
                elif facts.st_size > coverage.MAX_IGNORED_BYTES:
                    self._left_out[path] = stamp(facts)
                else:
                    self._add_file(path, facts)
                    self._ignored.add(path)
            elif name:
                self._add_file(path, facts)
            elif not _storable(self._base + path, facts) or (
                path in ignored and coverage.is_bulky(self._base + path)
            ):
                self._left_out[path] = BULKY
            else:
                self._add_folder(path, facts)
                below += self._children(path)
        return below

    def _is_built(self, path: str) -> bool:
        owner = self._owner(path)
        return coverage.is_built(self._base + owner, path[len(owner) :])

    def _is_generated(self, folder: str) -> bool:
        repository = self._repositories[self._owner(folder)]
        return coverage.is_generated(self._base + folder) and not repository.tracks(folder)

    def _children(self, folder: str) -> list[str]:
        try:
            with os.scandir(self._base + folder) as entries:
                wanted = (entry for entry in entries if entry.name != ".git")
                return [folder + entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in wanted]
        except (FileNotFoundError, PermissionError):
            self._left_out[folder] = BULKY
            return []

    def _look(self, path: str) -> os.stat_result | None:
        parent = path[: path.rfind("/") + 1]
        if parent and parent not in self._folders:  # it has gone, or is a link now
            return None
        try:
            return os.lstat(self._base + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:
            self._left_out[parent] = BULKY
            return None

    def _add_folder(self, folder: str, facts: os.stat_result) -> None:
        self._folders[folder] = facts.st_mode
        if os.access(f"{self._base}{folder}.git", os.F_OK, follow_symlinks=False):
            self._add_repository(folder)

    def _add_repository(self, folder: str) -> None:
        repository = self._repositories[folder] = UsersRepository(
            self._git, self._workspace, folder, self._top
        )
        marks = repository.marks()
        marks = self._marks[folder] = marks._replace(rules=f"{crc32(self._rules)} {marks.rules}")
        if [marks.rules, marks.tracked] != self._last.repositories.get(folder, [])[
            :2
        ] or not self._last.version:
            self._stale.add(folder)

    def _add_file(self, path: str, facts: os.stat_result) -> None:
        if not (stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode)):
            self._left_out[path] = UNWATCHED
        elif facts.st_size > coverage.MAX_FILE_BYTES or not _storable(self._base + path, facts):
            self._left_out[path] = stamp(facts)
        else:
            self._read[path] = facts.st_mode
            self._files += 1
            self._bytes += facts.st_size
            self._note_if_recent(path, facts)

    def _note_if_recent(self, path: str, facts: os.stat_result) -> None:
        if facts.st_ctime > self._started - _RECENT_SECONDS:
            self._recent[path] = stamp(facts)

    def _owner(self, path: str) -> str:
        return next((folder for folder in parents(path) if folder in self._repositories), "")

    def _ignored_among(self, paths: Iterable[str]) -> set[str]:
        """Each by the rules of its own repository, where nothing that is tracked counts as ignored."""
        groups = defaultdict(list)
        for path in paths:
            groups[self._owner(path)].append(path)
        found: set[str] = set()
        for folder, group in groups.items():
            repository = self._repositories[folder]
            found.update(
                path for path in repository.ignored(group, self._rules) if not repository.tracks(path)
            )
        return found

    def _check_count(self, more: int) -> None:
        if self._files + more > coverage.MAX_FILES and not self._closing:
            raise NoCheckpoint(
                f"the workspace has over {coverage.MAX_FILES:,} files: "
                "list some folders in a .gitignore, or choose a smaller WORKSPACE"
            )

    def _make_room(self) -> None:
        needed = self._bytes + _BLOCK * len(self._read) + coverage.SPARE_BYTES
        if self._bytes > coverage.MAX_NEW_BYTES:
            reason = (
                f"the workspace has over {coverage.MAX_NEW_BYTES / 1e9:g} GB of new files: "
                "list some folders in a .gitignore, or choose a smaller WORKSPACE"
            )
        elif needed > shutil.disk_usage(self._git.folder).free:
            reason = f"the disk is too full: free {needed / 1e6:,.0f} MB where STATE_DIR is"
        else:
            return
        if not self._closing:
            raise NoCheckpoint(reason)
        self._left_out.update(dict.fromkeys(self._read, _CROWDED_OUT))
        self._dropped.update(self._read)
        self._files -= len(self._read)
        self._read, self._recent = {}, {p: s for p, s in self._recent.items() if p not in self._read}

    def _store(self, forget: set[str]) -> str:
        # Each call rewrites the index, so plain deletions go along with the reading.
        missing = {path for path in forget if self._is_missing(path)}
        if forced := forget - missing:
            self._indexed("update-index", "--force-remove", "-z", "--stdin", feed=joined(forced))
        if self._read or missing:
            # Git then appends to its index, and moves nothing.
            in_order = joined(sorted(self._read.keys() | missing))
            self._indexed("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=in_order)
        return (
            self._git.write_tree(self._index)
            if forget or self._read or not self._last.tree
            else self._last.tree
        )

    def _is_missing(self, path: str) -> bool:
        parent = next(parents(path), "")
        return (
            (not parent or parent in self._folders) and not self._look(path) and parent not in self._left_out
        )

    def _modes(self, read: dict[str, int]) -> tuple[int, dict[str, int]]:
        kinds = Counter(filter(stat.S_ISREG, read.values()))
        usual = self._last.usual_mode
        if kinds and not self._last.time:  # fixed by the first checkpoint, so that any two compare
            usual = kinds.most_common(1)[0][0] & 0o666
        odd = {mode for mode in kinds if stat.S_IMODE(mode) != mode_of(usual, mode & 0o100)}
        modes = {p: mode for p, mode in self._last.modes.items() if p not in read and p not in self._dropped}
        return usual, modes | {path: stat.S_IMODE(mode) for path, mode in read.items() if mode in odd}

    def _indexed(self, *args: str, feed: bytes = b"") -> list[str]:
        return split(
            self._git.run(*_SPLIT_INDEX, *args, feed=feed, tree=self._base, GIT_INDEX_FILE=str(self._index))
        )


def _storable(path: str, facts: os.stat_result) -> bool:
    """We may read it, and its name is not one that git refuses."""
    name = os.path.basename(path.rstrip("/")).lower()
    if stat.S_ISLNK(facts.st_mode):
        return name != ".git" and "/.gitmodules/" not in f"{path.lower()}/"
    return name != ".git" and os.access(path, os.R_OK | (os.X_OK if path.endswith("/") else 0))
