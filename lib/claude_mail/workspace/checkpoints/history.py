"""What one request did, put together from the checkpoints around each stretch of its work."""

import os
from pathlib import Path

from claude_mail.workspace.checkpoints.git import Git
from claude_mail.workspace.checkpoints.repositories import Marks, Repository, enclosing
from claude_mail.workspace.checkpoints.snapshot import BULKY, UNWATCHED, Change, Snapshot, compare, parents


class History:
    def __init__(self, git: Git, workspace: Path, spans: list[tuple[Snapshot, Snapshot]]) -> None:
        self.started = spans[0][0].time if spans else 0.0
        # A path has more than one step only if someone else changed it between two stretches.
        self.steps: dict[str, list[Change]] = {}
        self.ends: dict[Change, int] = {}  # the span with which each step ended
        self.afters = [after for _, after in spans]
        self.uncovered: dict[str, str] = {}  # what happened beyond undo's reach, such as "deleted"
        self.moved: dict[str, str] = {}  # the new name of each of those that was "renamed"
        self.commits: list[tuple[str, str, str]] = []  # repository, id, subject
        self.ignored: set[str] = set()
        self.occupied: set[str] = set()  # folders that hold something that is left out
        self.lost_sight = False  # something that was left out may have been moved to where it is covered
        for number, (before, after) in enumerate(spans):
            differences = compare(git, before, after)
            self._add_files(before, after, differences, number)
            self._add_left_out(before, after, differences)
            self._add_repositories(git, workspace, before, after)

    def _add_files(
        self, before: Snapshot, after: Snapshot, differences: dict[str, Change], span: int
    ) -> None:
        self.ignored.update(before.ignored, after.ignored)
        for path, change in differences.items():
            if (change.old or before.covers(path)) and (change.new or after.covers(path)):
                steps = self.steps.pop(path, [])
                old = steps.pop().old if steps and steps[-1].new == change.old else change.old
                if old != change.new:
                    steps.append(Change(path, old, change.new))
                    self.ends[steps[-1]] = span
                if steps:
                    self.steps[path] = steps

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
        arrivals = {folder: Repository(git, workspace, folder, top) for folder in new if folder not in old}
        for folder, log in list(old.items()):
            # With no reflog, an orphan branch has no mark either.
            if folder not in new and (" " in log or not os.path.lexists(workspace / folder / ".git")):
                heirs = (name for name, heir in arrivals.items() if new[name] == log or heir.has_logged(log))
                if (name := next(heirs, None)) is not None:
                    old[name] = log  # so that its earlier commits are not taken for new ones
                self._add_gone(f"{folder}.git/", None if name is None else f"{name}.git/")
        for folder, log in new.items():
            if log != old.get(folder):
                made = Repository(git, workspace, folder, top).commits(old.get(folder, ""), log, before.time)
                self.commits += [(folder, *commit) for commit in made]


def _identity(path: str, verdict: str) -> tuple[str, ...]:
    """What a move leaves as it is: all of a stamp but its ctime."""
    parts = verdict.split()
    return (os.path.basename(path),) if verdict == BULKY else (*parts[:2], *parts[3:])
