"""What a request did, put together from the checkpoints around each span of its work."""

import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from claude_mail.journal.changes import Span
from claude_mail.text import visible
from claude_mail.workspace.checkpoints.compare import compare
from claude_mail.workspace.checkpoints.copies import NOT_KEPT, Copies, blob_of
from claude_mail.workspace.checkpoints.git import Git
from claude_mail.workspace.checkpoints.gitfolder import GitFolder, holder, shared_by
from claude_mail.workspace.checkpoints.repositories import Marks, UsersRepository, enclosing
from claude_mail.workspace.checkpoints.snapshot import BULKY, UNWATCHED, Change, Entry, Snapshot, parents

_MAX_NAME = 300
# While a command runs, claude's sandbox has made such files to mount on, and these folders.
_PLACEHOLDER = Entry(stat.S_IFREG | 0o444, blob_of(b""))
_PLACEHOLDER_FOLDERS = ("/.claude/", "/.claude/.cc-writes/")


def shown(path: str) -> str:
    name = visible(path).replace("\n", "<U+000A>")
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME // 2]}…{name[-_MAX_NAME // 2 :]}"


class History:
    def __init__(
        self, git: Git, copies: Copies, workspace: Path, spans: Sequence[tuple[Snapshot, Snapshot, Span]]
    ) -> None:
        """Each with its checkpoints. Where one has `ended`, its second was taken only later."""
        self._git, self.copies, self._workspace = git, copies, workspace
        self.started = spans[0][0].time if spans else 0.0
        # A path has more than one step only if someone else changed it between two spans.
        self.steps: dict[str, list[Change]] = {}
        self.git_steps: dict[str, list[Change]] = {}  # the same, in the folders of `gits`
        self.gits = {folder for span in spans for side in span[:2] for folder in side.gits}
        self.ends: dict[Change, int] = {}  # the span with which each step ended
        self.afters = [after for _, after, _ in spans]
        self._others = {path for _, _, span in spans for path in span.others}
        self._befores = [before for before, _, _ in spans]
        self.uncovered: dict[str, str] = {}  # what happened beyond undo's reach, such as "deleted"
        self.moved: dict[str, str] = {}  # the new name of each of those that was "renamed"
        self.commits: list[tuple[str, str, str]] = []  # repository, id, subject
        self.ignored: set[str] = set()
        self.copied: set[str] = set()  # files and folders, whose content is not shown either
        self.occupied: set[str] = set()  # folders that hold something that is left out
        self.lost_sight = False  # something that was left out may have been moved to where it is covered
        self._placeholders: set[str] = set()  # codex's last from one span to another
        self._since: dict[int, dict[str, Change]] = {}
        for number, (before, after, span) in enumerate(spans):
            differences = compare(git, copies, before, after)
            foreign = self._in_other_worktrees(before, after, differences).union(span.others)
            own = [
                c for c in differences.values() if c.path not in foreign and not self._is_later(c, span.ended)
            ]
            self._add_files(before, after, own, number)
            self._add_left_out(before, after, differences)
            self._add_repositories(git, workspace, before, after)

    def since(self, change: Change, now: Snapshot) -> dict[str, Change]:
        """What differs between the end of that step and `now`, which must be the same in each call."""
        span = self.ends[change]
        if span not in self._since:
            self._since[span] = compare(self._git, self.copies, self.afters[span], now)
        return self._since[span]

    def made(self, now: Snapshot) -> set[str]:
        """The files that the spans made out of nothing that was there, and folders of only those."""
        known = {} if self.lost_sight else self.steps | self.git_steps
        olds = {step.old.blob for steps in known.values() for step in steps if step.old} - {"", blob_of(b"")}
        whole = compare(self._git, self.copies, self._befores[0], now)
        made = {
            path
            for path, (step, *later) in known.items()
            if step.new and not (later or step.old or step.new.blob in olds) and whole.get(path) == step
        }
        # Anything else that has come or changed is somebody's, and so is what cannot be seen.
        others = [path for path, change in whole.items() if change.new not in (None, _PLACEHOLDER)]
        others += [path for path, verdict in now.left_out.items() if verdict]
        return made.difference(folder for path in others if path not in made for folder in parents(path))

    def changes_in_tables(self, folder: str) -> dict[str, Change]:
        """The refs that differ between the first checkpoint and the last, where reftable holds them."""
        ends = (self._befores[0], self.afters[-1])
        old, new = (GitFolder(self._git, self.copies, side, folder).refs_in_tables() for side in ends)
        names = {name for name, _ in old.items() ^ new.items()}
        return {name: Change(folder + name, old.get(name), new.get(name)) for name in names}

    def moves(self, folders: Iterable[str]) -> dict[str, str]:
        """Those that went whole, each with the one that came with the same content."""
        known = self.steps | self.git_steps
        sides: tuple[dict[object, str], dict[object, str]] = ({}, {})
        for folder in folders:
            if (top := known.get(folder)) and not (top[0].old and top[-1].new):
                inner = (
                    (path[len(folder) :], steps) for path, steps in known.items() if path.startswith(folder)
                )
                content = frozenset((name, steps[0].old or steps[-1].new) for name, steps in inner)
                sides[not top[0].old][content] = folder
        return {folder: sides[1][content] for content, folder in sides[0].items() if content in sides[1]}

    def apart(self) -> list[str]:
        """The files that changed between the spans, and so not by the request."""
        between = {
            path
            for old, new in zip(self.afters, self._befores[1:], strict=False)
            for path, change in compare(self._git, self.copies, old, new).items()
            if old.covers(path) and new.covers(path) and _PLACEHOLDER not in change
        }
        return sorted(p for p in between | self._others if not p.endswith("/") and not holder(p, self.gits))

    def touched_after(self, moment: float) -> list[str]:
        """The files, and the new folders that hold only those. A hook that we set aside is the run's."""
        last = [steps[-1] for steps in (self.steps | self.git_steps).values()]
        later = {c.path for c in last if self._is_later(c, moment) and not c.path.endswith(".held")}
        own = {f for c in last if c.path not in later and not c.path.endswith("/") for f in parents(c.path)}
        return sorted(later | {*filter(self._is_new, {f for path in later for f in parents(path)} - own)})

    def _is_new(self, folder: str) -> bool:
        steps = self.steps.get(folder) or self.git_steps.get(folder)
        return bool(steps and not steps[0].old)

    def first(self, folder: str) -> GitFolder:
        return GitFolder(self._git, self.copies, self._befores[0], folder)

    def _in_other_worktrees(self, before: Snapshot, after: Snapshot, found: dict[str, Change]) -> set[str]:
        """What work in the repository's other worktrees changed. No run can write their index."""
        outside = [GitFolder(self._git, self.copies, after, f) for f in before.gits if f.startswith("../")]
        pointer = f"{enclosing(self._workspace)}/.git"
        others = [each for each in outside if each.text("gitdir").strip() != pointer]
        foreign: set[str] = set()
        for other in others if others != outside else ():
            if (index := found.get(f"{other.folder}index")) and index.new:
                shared = shared_by(other.folder)
                foreign.update(other.folder + name for name in ("HEAD", "index", "logs/HEAD"))
                if (move := found.get(shared + other.branch)) and move.new:
                    foreign.update((move.path, f"{shared}logs/{other.branch}"))
        return foreign

    def _is_later(self, change: Change, ended: float) -> bool:
        if not (ended and change.new and change.new.blob):
            return False
        file = self._workspace / change.path
        return os.path.lexists(file) and file.lstat().st_ctime > ended

    def _add_files(self, before: Snapshot, after: Snapshot, changes: list[Change], span: int) -> None:
        self.ignored.update(before.ignored, after.ignored)
        self.copied.update(before.copied, after.copied)
        for change in changes:
            path = change.path
            if not change.old and (change.new == _PLACEHOLDER or f"/{path}".endswith(_PLACEHOLDER_FOLDERS)):
                self._placeholders.add(path)
                continue
            if path in self._placeholders and change.old == _PLACEHOLDER and not change.new:
                continue
            if change.old and change.old.blob.startswith(NOT_KEPT):
                if not (change.new and _is_same(before, after, self.copies, path)):
                    self.uncovered[path] = "changed" if change.new else "deleted"
                    self.lost_sight = True
            elif (change.old or before.covers(path)) and (change.new or after.covers(path)):
                known = self.git_steps if holder(path, self.gits) else self.steps
                steps = known.pop(path, [])
                old = steps.pop().old if steps and steps[-1].new == change.old else change.old
                if old != change.new:
                    steps.append(Change(path, old, change.new))
                    self.ends[steps[-1]] = span
                if steps:
                    known[path] = steps

    def _add_left_out(self, before: Snapshot, after: Snapshot, differences: dict[str, Change]) -> None:
        self.occupied.update(folder for path in after.left_out for folder in parents(path))
        self.lost_sight |= any(verdict and path.endswith("/") for path, verdict in before.left_out.items())
        differing = sorted({path for path, _ in before.left_out.items() ^ after.left_out.items()})
        new = {
            path: after.left_out[path]
            for path in differing
            if before.covers(path) and path not in differences and path not in before.folders
        }
        arrivals = {_identity(path, verdict): path for path, verdict in new.items() if verdict}
        added = {path for path, verdict in new.items() if verdict not in (UNWATCHED, BULKY)}
        for path in differing:
            was, now = before.left_out.get(path), after.left_out.get(path)
            if now is None and path not in differences and after.covers(path):
                target = arrivals.pop(_identity(path, was), None) if was else None
                self.lost_sight |= not target
                if was:
                    self._add_gone(path, target)
            elif {was, now} <= {None, UNWATCHED, BULKY}:
                continue
            elif path not in new and (was is not None or before.covers(path)):
                self.uncovered[path] = "changed"
        self.uncovered.update((path, "added") for path in added.difference(self.moved.values()))

    def _add_gone(self, path: str, target: str | None) -> None:
        self.uncovered[path] = "renamed" if target else "deleted"
        if target:
            self.moved[path] = target

    def _add_repositories(self, git: Git, workspace: Path, before: Snapshot, after: Snapshot) -> None:
        old, new = (
            {folder: log for folder, marks in side.repositories.items() if (log := Marks(*marks).log)}
            for side in (before, after)
        )
        top = enclosing(workspace)
        arrivals = {
            folder: UsersRepository(git, workspace, folder, top) for folder in new if folder not in old
        }
        for folder, log in list(old.items()):
            # With no reflog, an orphan branch has no mark either.
            if folder not in new and (" " in log or not os.path.lexists(workspace / folder / ".git")):
                heirs = (name for name, heir in arrivals.items() if new[name] == log or heir.has_logged(log))
                if (name := next(heirs, None)) is not None:
                    old[name] = log  # so that its earlier commits are not taken for new ones
                if not before.version:
                    self._add_gone(f"{folder}.git/", None if name is None else f"{name}.git/")
        for folder, log in new.items():
            if log != old.get(folder):
                made = UsersRepository(git, workspace, folder, top).commits(
                    old.get(folder, ""), log, before.time
                )
                self.commits += [(folder, *commit) for commit in made]


def _is_same(before: Snapshot, after: Snapshot, copies: Copies, path: str) -> bool:
    """It only got a copy, now that there is room."""
    folder = next(parents(path), "")
    was, now = (copies.listing(side.copies.get(folder)).get(path[len(folder) :]) for side in (before, after))
    return bool(was and now and was[0] == now[0])


def _identity(path: str, verdict: str) -> tuple[str, ...]:
    """What a move leaves as it is: all of a stamp but its ctime."""
    parts = verdict.split()
    return (os.path.basename(path),) if verdict == BULKY else (*parts[:2], *parts[3:])
