"""One request in flight, as its worker sees it: the workspace's turn, checkpoints and the journal."""

import json
import threading
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from claude_mail.errors import Problem
from claude_mail.job import Ending, Supervisor
from claude_mail.poll.office import Office
from claude_mail.records import Action
from claude_mail.runs import lists
from claude_mail.runs.request import Request
from claude_mail.text import count, duration, one_line
from claude_mail.workspace import lock

if TYPE_CHECKING:
    from claude_mail.workspace.checkpoints.store import Store

PAUSES = (Ending.OUTAGE, Ending.LIMITED, Ending.LOGGED_OUT)


class Run(Supervisor):
    def __init__(self, office: Office, request: Request) -> None:
        super().__init__()
        self.office, self.request = office, request
        self.again = request.row["started"] is not None
        self.notes: list[str] = []
        self.held = lists.parse(request.row["held"])
        self.spans: list[list[str]] = json.loads(request.row["spans"])  # the last may lack its end
        self._began = time.monotonic()
        self._calls = 0
        self._last_call = ""
        self._turn: ExitStack | None = None
        self._no_checkpoint = ""
        self._lock = threading.Lock()

    @property
    def store(self) -> "Store":
        from claude_mail.workspace.checkpoints.store import Store

        return Store(self.request.settings, self.request.desk.workspace)

    def await_workspace(self) -> bool:
        """Take its turn, which is kept until `end_changes`. False if the run was halted first."""
        self._turn = self._turn or lock.take(self.request.desk.workspace, self.halt)
        return self._turn is not None

    def before_change(self) -> str:
        with self._lock:
            if not self.await_workspace():
                return "the run is being stopped"
            if not self._no_checkpoint and not self._changing():
                try:
                    self.spans.append([self.store.take()])
                except Problem as problem:
                    self._no_checkpoint = f"no checkpoint can be taken: {problem}"
                    self.notes.append(f"Nothing may be changed unasked, because {self._no_checkpoint}.")
                else:
                    self.request.update(spans=json.dumps(self.spans))
            return self._no_checkpoint

    def end_changes(self) -> None:
        """Take the closing checkpoint, if there was an opening one, and give up the turn."""
        with self._lock, self._turn or ExitStack():
            self._turn = None
            if self._changing():
                try:
                    self.spans[-1].append(self.store.take())
                except Problem as problem:
                    self.spans.pop()
                    self.notes.append(f"What this run changed cannot be listed or undone: {problem}.")
                self.request.update(spans=json.dumps(self.spans))

    def _changing(self) -> bool:
        return bool(self.spans) and len(self.spans[-1]) == 1

    def record(self, kind: str, detail: str) -> None:
        self._calls, self._last_call = self._calls + 1, detail
        self.request.note(kind, detail)

    def spend(self, dollars: float) -> None:
        self.request.update(cost=(self.request.row["cost"] or 0) + dollars)

    def hold(self, action: Action) -> None:
        known = {(held.tool, held.text, held.folder) for held in self.held}
        if (action.tool, action.text, action.folder) not in known:
            self.held.append(action)
            self.request.update(held=lists.dump(self.held))

    def report_progress(self, after: float) -> None:
        elapsed = time.monotonic() - self._began
        if elapsed > after:
            from claude_mail.runs import finish

            last = one_line(self.request.settings.redact(self._last_call), 160)
            steps = f", {count(self._calls, 'step')} so far. The last:\n\n    {last}" if self._calls else "."
            text = f'Still working after {duration(elapsed)}{steps}\n\nReply "stop" to end the run.'
            with suppress(Problem):
                finish.notify(self.office, self.request, "progress", text)

    def recover(self) -> None:
        """After an interruption: no second agent may start beside an orphan."""
        from claude_mail.policy.sandbox import remove_litter
        from claude_mail.process import end_orphans

        end_orphans(self.request.scratch)
        if self._changing():
            remove_litter(self.request.desk.workspace)
        self.end_changes()
        with self.request.journal.transaction():
            self.request.update(state="waiting", interruptions=self.request.row["interruptions"] + 1)
            self.request.note("interrupted", "its run was cut short")
