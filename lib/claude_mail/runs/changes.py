"""What runs change. One run holds the workspace's lock, with a checkpoint on each side of its calls.

What changes between two spans is not the run's. Where nothing does, the earlier span simply goes on.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from claude_mail.errors import Problem
from claude_mail.journal import changes, requests
from claude_mail.journal.changes import Span
from claude_mail.journal.db import Journal
from claude_mail.runs.context import Context
from claude_mail.runs.heartbeat import Heartbeat
from claude_mail.runs.unseen import Unseen
from claude_mail.text import one_line
from claude_mail.workspace import lock
from claude_mail.workspace.checkpoints import location

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Store

Listed = tuple[tuple[str, ...], bytes]  # a line for each change, and the diff

_PATIENCE = 2  # seconds for which the pass waits to hear what a run has changed so far
_ONE_COMMAND = 1  # seconds within which the paths of one deletion are asked about
_JUST_NOW = 0.05  # seconds: a checkpoint this new need not be taken again


class Tracker:
    def __init__(self, context: Context, halt: threading.Event, notes: list[str]) -> None:
        self.spans = spans_of(context)
        self.others: tuple[str, ...] = ()  # after `listed`: what changed meanwhile, but not by this run
        self._context, self._halt, self._notes = context, halt, notes
        self._elsewhere = Path(self.spans[-1].folder) if self.changing else None
        self._workspace_lock: ExitStack | None = None
        self._heartbeat: Heartbeat | None = None
        self._no_checkpoint = ""
        self._midway = ""  # the checkpoint at which the open span was taken up again
        self._closed_at = 0.0
        self._so_far: tuple[str, ...] = ()
        self._made: tuple[float, Callable[[str], bool]] | None = None
        self._unseen = Unseen(context)
        self._guard = threading.Lock()

    @property
    def folder(self) -> Path:
        return self._elsewhere or self._context.workspace.path

    @property
    def store(self) -> "Store":
        return store_of(self._context, self.folder)

    @property
    def changing(self) -> bool:
        return bool(self.spans) and self.spans[-1].is_open

    def move_to(self, folder: Path) -> None:
        """From now on the lock and the checkpoints are those of this folder."""
        if folder != self.folder:
            self.end()
            self._elsewhere, self._no_checkpoint = folder, ""

    def lock_workspace(self) -> bool:
        """The lock is kept until `end`. False if the run was halted first."""
        if not self._workspace_lock:
            context, folder = self._context, self.folder
            requests.set_lock(context.journal, context.id, folder, waiting=True)
            self._workspace_lock = lock.take(folder, self._halt)
            requests.set_lock(context.journal, context.id, folder if self._workspace_lock else None)
        return self._workspace_lock is not None

    def before_change(self) -> str:
        with self._guard:
            self._made = None
            if not self.lock_workspace():
                return "the run is being stopped"
            if not self._no_checkpoint and not self.changing:
                last = self._last_checkpoint()
                try:
                    now = self.store.take(like=last)
                except Problem as problem:
                    self._no_checkpoint = f"no checkpoint can be taken: {problem}"
                    self._notes.append(f"Nothing may be changed unasked, because {self._no_checkpoint}.")
                else:
                    self._midway = now
                    before = self.spans.pop().before if now == last and not self.spans[-1].others else now
                    self._heartbeat = self._heartbeat or Heartbeat(self._context.scratch)
                    self.spans.append(Span(before, folder=str(self.folder)))
                    self._save()
            return self._no_checkpoint

    def after_change(self) -> None:
        """If the checkpoint fails, the span lasts until the next one."""
        with self._guard:
            self._close()

    def read_only(self) -> list[str]:
        paths = location.read_only(location.folder(self._context.settings, self.folder))
        return list(filter(os.path.lexists, paths))

    def made_here(self, path: str) -> bool:
        if not self._made or time.monotonic() - self._made[0] > _ONE_COMMAND:
            if not (spans := _of_thread(self._context)):
                return False
            made = self.store.made(spans)
            self._made = time.monotonic(), made
        return self._made[1](path)

    def written_by_other(self, path: str) -> bool:
        return self._unseen.has(path)

    def end(self, died: float = 0) -> None:
        """Take the closing checkpoint, if there was an opening one, and give up the lock.

        `died` is when a killed run was last alive.
        """
        with self._guard, self._workspace_lock or ExitStack():
            was_at_work, self._workspace_lock = self.changing or bool(self._workspace_lock), None
            if not self.changing and was_at_work:
                self._look_again()
            elif problem := self._close(died):
                self.spans[-1] = self.spans[-1]._replace(ended=time.time())
                self._save()
                self._notes.append(
                    f"The checkpoint after this run failed: {problem}. The one before it is kept, so undo "
                    "works once that is cured."
                )
            if self._heartbeat:
                self._heartbeat.stop()
                self._heartbeat = None
            if was_at_work and (spans := by_folder(self.spans).get(self.folder)):
                self._unseen.note(
                    self.folder, lambda: self.store.written(spans), lambda: self.store.committed(spans)
                )
                if (context := self._context).thread.sender != context.settings.owner:
                    changes.note_visit(context.journal, context.id, str(self.folder))

    def listed(self) -> Listed:
        """After `end`: the lines and the diff for the reply."""
        lines: tuple[str, ...] = ()
        diff = b""
        try:
            for folder, spans in by_folder(self.spans).items():
                found = store_of(self._context, folder).changes(spans, apart=True)
                lines, diff, self.others = lines + found.lines, diff + found.diff, self.others + found.apart
        except Problem as problem:
            self._notes.append(f"What this run changed cannot be listed: {problem}.")
        else:
            if self.spans and not lines:
                self.spans = []  # there is nothing to undo
                self._save()
        return lines, diff + self._unseen.show(self._notes)

    def so_far(self) -> tuple[str, ...]:
        """From any thread. If the answer takes long, it is the last one that there was."""
        spans, store = by_folder(self.spans).get(self.folder), self.store

        def look() -> None:
            with suppress(Problem):
                self._so_far = store.changes(spans or ()).lines

        if spans:
            looking = threading.Thread(target=look, daemon=True)
            looking.start()
            looking.join(_PATIENCE)
        return self._so_far

    def _last_checkpoint(self) -> str:
        return self.spans[-1].after if self.spans and self.spans[-1].folder == str(self.folder) else ""

    def _close(self, died: float = 0) -> Problem | None:
        if not self.changing:
            return None
        span, midway = self.spans[-1], self._midway
        try:
            after = self.store.take(like=midway, closing=True)
            others = self.store.touched_after(span._replace(after=after), died) if died else ()
        except Problem as problem:
            return problem
        self.spans[-1], self._closed_at = span._replace(after=after, others=others), time.monotonic()
        self._save()
        if midway not in ("", span.before, after):
            with suppress(Problem):
                self.store.drop(midway)
        return None

    def _look_again(self) -> None:
        """So that the reply can name what changed after the last call."""
        if (last := self._last_checkpoint()) and time.monotonic() - self._closed_at > _JUST_NOW:
            try:
                now = self.store.take(like=last, closing=True)
            except Problem:
                return
            if now != last:
                self.spans.append(Span(now, now, folder=str(self.folder)))
                self._save()

    def _save(self) -> None:
        changes.save(self._context.journal, self._context.id, self.spans)


def store_of(context: Context, folder: Path) -> "Store":
    """The door behind which checkpoints load: a run that only reads and talks needs none."""
    from claude_mail.workspace.checkpoints.store import Store

    return Store(context.settings, folder)


def has_changes(journal: Journal, request: int) -> bool:
    """After `Tracker.listed`: whether there is something to undo."""
    return bool(changes.spans(journal, request))


def changed_elsewhere(context: Context) -> bool:
    """Whether it changed the owner's tree, from a checkout."""
    return any(span.folder != str(context.workspace.path) for span in spans_of(context))


def spans_of(context: Context) -> list[Span]:
    spans = changes.spans(context.journal, context.id)
    return [span._replace(folder=span.folder or str(context.workspace.path)) for span in spans]


def by_folder(spans: Iterable[Span]) -> dict[Path, list[Span]]:
    found: dict[Path, list[Span]] = {}
    for span in sorted(spans):
        found.setdefault(Path(span.folder), []).append(span)
    return found


def of_thread(context: Context) -> Listed:
    """All that its runs have changed in its workspace, less what was undone."""
    if not (spans := _of_thread(context)):
        return (), b""
    store = store_of(context, context.workspace.path)
    kept = store.kept(spans)
    lines, diff, _ = store.changes(kept)
    return lines + ("and what earlier runs changed, whose checkpoints are no longer kept",) * (
        kept != spans
    ), diff


def since(context: Context, moment: float, without_request: int = 0) -> Listed:
    """What any run, undo or redo has changed after that time, in this workspace or one that overlaps it."""
    journal, workspace = context.journal, context.workspace.path.resolve()
    found = (request for request in changes.changing(journal, since=moment) if request != without_request)
    folders = by_folder(span for span in _spans(context, found) if span.reaches_past(moment))
    # No checkpoint watches dependencies and build output, although a command may run them.
    shared = changes.visited(journal, moment, without_request)
    lines, diff = list[str](), b""
    for folder in dict.fromkeys((*folders, *map(Path, shared))):
        if not (workspace.is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(workspace)):
            continue
        where = "" if folder.resolve() == workspace else f"in {one_line(str(folder))}: "
        store = store_of(context, folder)
        try:
            own, patch, _ = store.changes(folders.get(folder, ()))
            own += store.unwatched_since(moment) if str(folder) in shared else ()
        except Problem as problem:
            own, patch = (f"a run may have changed files, which cannot be listed: {problem}",), b""
        lines, diff = lines + [where + line for line in own], diff + patch
    return tuple(lines), diff


def _of_thread(context: Context) -> list[Span]:
    spans = _spans(context, changes.changing(context.journal, context.thread.id))
    return by_folder(spans).get(context.workspace.path, [])


def _spans(context: Context, numbers: Iterable[int]) -> Iterator[Span]:
    """Of those requests, with those of their undoing."""
    for request in numbers:
        yield from spans_of(Context(context.settings, context.journal, request))
        yield from changes.undoings(context.journal, request)
