"""One request in flight, as its worker sees it."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from claude_mail.job import Correction, Supervisor
from claude_mail.journal import approvals, requests, transitions
from claude_mail.policy import sandbox, secrets
from claude_mail.process import end_orphans
from claude_mail.records import Action, Grant
from claude_mail.runs import heartbeat
from claude_mail.runs.changes import Tracker
from claude_mail.runs.context import Context, Mailer

_NOTES_KEPT = 90 * 86400  # seconds for which those of a killed run wait for its answer


class Run(Supervisor):
    def __init__(self, mailer: Mailer, context: Context, again: bool) -> None:
        """`again`: an earlier attempt at this request had started."""
        super().__init__()
        self.mailer, self.context, self.again = mailer, context, again
        self.notes: list[str] = context.journal.fact(f"notes: {context.id}") or list(context.contents.notes)
        self.used: list[str] = []  # grants, with what each let through
        self.changes = Tracker(context, self.halt, self.notes)
        self.began = time.monotonic()
        self.calls = 0
        self.changing_calls = 0
        self.latest_words = ""
        self.newest_at_start = requests.newest_id(context.journal)  # only a later request can steer it
        self.offered: deque[Correction] = deque()

    def before_change(self) -> str:
        self.changing_calls += 1
        if not self.changes.spans:  # a value that the run then deletes stays hidden
            secrets.remember(self.context.settings, self.context.workspace)
        return self.changes.before_change()

    def after_change(self) -> None:
        super().after_change()
        self.changes.after_change()

    def read_only(self) -> Sequence[str]:
        return self.changes.read_only()

    def made_here(self, path: str) -> bool:
        return self.changes.made_here(path)

    def written_by_other(self, path: str) -> bool:
        return self.changes.written_by_other(path)

    def record(self, kind: str, detail: str) -> None:
        self.calls += 1
        self.context.note(kind, detail)

    def spend(self, dollars: float) -> None:
        requests.account(self.context.journal, self.context.id, dollars=dollars)

    def hold(self, action: Action) -> None:
        super().hold(action)
        approvals.hold(self.context.journal, self.context.thread.id, action)

    def use(self, grant: Grant, detail: str) -> None:
        line = f"{detail} ({'standing ' if grant.thread is None else ''}grant {grant.id})"
        self.used.append(line)
        self.context.note("granted", line)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def hear(self, words: str) -> None:
        self.latest_words = words

    def corrections(self) -> list[Correction]:
        return [self.offered.popleft() for _ in range(len(self.offered))]

    def took(self, correction: Correction) -> None:
        transitions.take(self.context.journal, correction.request, self.context.id)

    def recall(self, name: str) -> Any:
        return self.context.journal.fact(f"run: {name}")

    def remember(self, name: str, value: Any) -> None:
        self.context.journal.remember(f"run: {name}", value)

    def recover(self) -> None:
        """After an interruption: no second agent may start beside an orphan."""
        died = heartbeat.last(self.context.scratch) if self.changes.changing else 0
        end_orphans(self.context.scratch)
        context = self.context
        if self.changes.spans and (notes := sandbox.recover(context.settings, context.workspace)):
            context.journal.remember(f"notes: {context.id}", [*self.notes, *notes], _NOTES_KEPT)
        self.changes.end(died)
