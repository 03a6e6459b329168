"""What one run changes: it holds the workspace's lock, with a checkpoint before and after."""

import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

from claude_mail.errors import Problem
from claude_mail.journal import changes, requests
from claude_mail.runs.context import Context
from claude_mail.workspace import lock

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Store


class Tracker:
    def __init__(self, context: Context, halt: threading.Event, notes: list[str]) -> None:
        self.spans = changes.spans(context.journal, context.id)  # the last may lack its end
        self._context, self._halt, self._notes = context, halt, notes
        self._workspace_lock: ExitStack | None = None
        self._no_checkpoint = ""
        self._guard = threading.Lock()

    @property
    def store(self) -> "Store":
        from claude_mail.workspace.checkpoints.store import Store

        return Store(self._context.settings, self._context.workspace.path)

    @property
    def changing(self) -> bool:
        return bool(self.spans) and len(self.spans[-1]) == 1

    def lock_workspace(self) -> bool:
        """The lock is kept until `end`. False if the run was halted first."""
        if not self._workspace_lock:
            context, folder = self._context, self._context.workspace.path
            requests.set_lock(context.journal, context.id, folder, waiting=True)
            self._workspace_lock = lock.take(folder, self._halt)
            requests.set_lock(context.journal, context.id, folder if self._workspace_lock else None)
        return self._workspace_lock is not None

    def before_change(self) -> str:
        with self._guard:
            if not self.lock_workspace():
                return "the run is being stopped"
            if not self._no_checkpoint and not self.changing:
                try:
                    self.spans.append([self.store.take()])
                except Problem as problem:
                    self._no_checkpoint = f"no checkpoint can be taken: {problem}"
                    self._notes.append(f"Nothing may be changed unasked, because {self._no_checkpoint}.")
                else:
                    self._save()
            return self._no_checkpoint

    def after_change(self) -> None:
        pass

    def read_only(self) -> tuple[str, ...]:
        return ()

    def made_here(self, path: str) -> bool:
        return False

    def written_by_other(self, path: str) -> bool:
        return False

    def end(self) -> None:
        """Take the closing checkpoint, if there was an opening one, and give up the lock."""
        with self._guard, self._workspace_lock or ExitStack():
            self._workspace_lock = None
            if self.changing:
                try:
                    self.spans[-1].append(self.store.take())
                except Problem as problem:
                    self.spans.pop()
                    self._notes.append(f"What this run changed cannot be listed or undone: {problem}.")
                self._save()

    def listed(self) -> tuple[tuple[str, ...], bytes]:
        """After `end`: the lines and the diff for the reply."""
        if not self.spans:
            return (), b""
        try:
            found = self.store.changes([(before, after) for before, after in self.spans])
        except Problem as problem:
            self._notes.append(f"What this run changed cannot be listed: {problem}.")
            return (), b""
        if not found.lines:
            self.spans = []  # there is nothing to undo
            self._save()
        return found.lines, found.diff

    def _save(self) -> None:
        changes.save(self._context.journal, self._context.id, self.spans)
