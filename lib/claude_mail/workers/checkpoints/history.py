"""What one request did, put together from the checkpoints around each stretch of its work."""

from pathlib import Path

from claude_mail.workers.checkpoints.git import Git
from claude_mail.workers.checkpoints.repositories import Marks, Repository, enclosing
from claude_mail.workers.checkpoints.snapshot import BULKY, UNWATCHED, Change, Snapshot, compare, parents


class History:
    def __init__(self, git: Git, workspace: Path, spans: list[tuple[Snapshot, Snapshot]]) -> None:
        self.started = spans[0][0].time if spans else 0.0
        # A path has more than one step only if someone else changed it between two stretches.
        self.steps: dict[str, list[Change]] = {}
        self.ends: dict[Change, int] = {}  # the span with which each step ended
        self.afters = [after for _, after in spans]
        self.uncovered: dict[str, str] = {}  # what was "added", "changed" or "deleted" beyond undo's reach
        self.commits: list[tuple[str, str, str]] = []  # repository, id, subject
        self.ignored: set[str] = set()
        self.occupied: set[str] = set()  # folders that hold something that is left out
        self.lost_sight = False  # something that was left out has gone, and may only have been moved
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
        for path, _ in before.left_out.items() ^ after.left_out.items():
            was, now = before.left_out.get(path), after.left_out.get(path)
            if now is None and path not in differences and after.covers(path):
                self.lost_sight = True
                if was != UNWATCHED:
                    self.uncovered[path] = "deleted"
            elif not {was, now} <= {None, UNWATCHED, BULKY}:
                self.uncovered[path] = "added" if was is None and path not in differences else "changed"

    def _add_repositories(self, git: Git, workspace: Path, before: Snapshot, after: Snapshot) -> None:
        for folder, marks in before.repositories.items():
            had_history = Marks(*marks).log
            if had_history and not any(Marks(*now).log == had_history for now in after.repositories.values()):
                now = after.repositories.get(folder)
                if not (now and Marks(*now).log):
                    self.uncovered[f"{folder}.git/"] = "deleted"
        for folder, marks in after.repositories.items():
            first = Marks(*before.repositories[folder]).log if folder in before.repositories else ""
            if (last := Marks(*marks).log) != first:
                repository = Repository(git, workspace, folder, enclosing(workspace))
                self.commits += [(folder, *made) for made in repository.commits(first, last, before.time)]
