"""A pipeline that the owner starts at the keyboard: the same checks and journal rows, with no mail."""

import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from claude_mail.config.settings import Settings
from claude_mail.job import Job, Outcome, Supervisor
from claude_mail.journal.db import Journal
from claude_mail.pipelines import worker
from claude_mail.pipelines.command import Call
from claude_mail.pipelines.progress import Progress
from claude_mail.pipelines.runner import Runner
from claude_mail.records import Workspace

TakeTurn = Callable[[Path, Event], ExitStack | None]


class _Keyboard(Supervisor):
    def __init__(self, journal: Journal, stack: ExitStack, take_turn: TakeTurn) -> None:
        super().__init__()
        self._journal, self._stack, self._take_turn = journal, stack, take_turn
        self._turn: ExitStack | None = None
        self.cost: float | None = None

    def before_change(self) -> str:
        """No checkpoint: undo goes by mail requests, and this is none."""
        if not self._turn and (turn := self._take_turn(self._journal.settings.workspace, self.halt)):
            self._turn = self._stack.enter_context(turn)
        return "" if self._turn else "the run is being stopped"

    def spend(self, dollars: float) -> None:
        self.cost = (self.cost or 0) + dollars

    def record(self, kind: str, detail: str) -> None:
        self._journal.note(kind, detail, subject="commands run")


def run(settings: Settings, calls: Sequence[Call], read: Callable[[], str], take_turn: TakeTurn) -> Outcome:
    """`read` gives the input, once the pipeline is known to be good. Agent stages use the last desk."""
    with ExitStack() as stack:
        keyboard = _Keyboard(stack.enter_context(Journal(settings)), stack, take_turn)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=settings.state_dir)))
        job = Job(
            settings=settings,
            desk=settings.desks[-1],
            workspace=Workspace(settings.workspace, settings.workspace),
            sender=settings.owner,
            prompt="",
            text="",
            session="",
            resume=False,
            scratch=folder / "scratch",
            files=folder / "files",
            outbox=folder / "files" / "outbox",
            timeout=settings.run_timeout,
        )
        checked, text = worker.prepare(calls, job), settings.redact(read())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a stage has a session of its own
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: keyboard.halt.set()))
        outcome = Runner(checked, job, keyboard, Progress(job.scratch, False)).run(text)
        return outcome._replace(session_cost=keyboard.cost)
