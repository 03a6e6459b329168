"""Runs in flight: which request may start, and what becomes of those that a dead pass left running."""

import threading
import time

from claude_mail.errors import JournalProblem, Problem
from claude_mail.journal import requests, threads, transitions
from claude_mail.poll.state import PassState
from claude_mail.records import Mail, Request, State, Task, Wait, WaitReason
from claude_mail.runs import approvals, controls, progress
from claude_mail.runs.context import Context, Mailer
from claude_mail.runs.handle import handle
from claude_mail.runs.supervisor import Run

PROGRESS_AFTER = 120
HOUR = 3600


def _is_task(request: Request) -> bool:
    return isinstance(request.origin, Task)


class Slots:
    def __init__(self, state: PassState, mailer: Mailer) -> None:
        self._state, self._mailer = state, mailer
        self.active: dict[int, tuple[Run, threading.Thread]] = {}

    def __enter__(self) -> "Slots":
        self._recover()
        return self

    def __exit__(self, *_: object) -> None:
        """Whatever ends the pass ends its agents. Their requests stay running, for the next pass."""
        active = list(self.active.values())
        for run, _thread in active:
            run.halt.set()
        for _run, thread in active:
            if thread.is_alive():  # a signal may have come just before its start
                thread.join(20)

    def by_thread(self) -> dict[int, Run]:
        return {run.context.thread.id: run for run, _thread in list(self.active.values())}

    def start_due(self, mail_too: bool) -> bool:
        """Returns whether any was started."""
        state, started = self._state, False
        if state.broken:
            return False
        self._recover()
        for request in sorted(requests.due(state.journal), key=_is_task):  # a person is waiting for mail
            if isinstance(request.origin, Mail) and not mail_too:
                continue
            desk = state.settings.desk(threads.get(state.journal, request.thread).desk)
            public = desk.name if desk is not None and desk.kind == "answer" else ""
            free = state.settings.max_parallel - len(self.active)
            if request.id in self.active or request.word in controls.AT_ONCE:
                continue
            if request.stopped or (free > bool(public) and self._allowed(request, public)):
                self._start(request.id)
                started = True
        for run in self.by_thread().values():
            progress.report(run, PROGRESS_AFTER)
        return started

    def _allowed(self, request: Request, public: str) -> bool:
        """The hourly limit: for each sender, or for all the senders of the answer desk `public` together."""
        settings, journal = self._state.settings, self._state.journal
        if request.started or self._needs_a_person(request):
            return True
        answer_desks = [desk.name for desk in settings.desks if desk.kind == "answer"]
        starts = [
            started
            for started, sender, desk in requests.starts_since(journal, time.time() - HOUR)
            if (desk == public if public else sender == request.sender and desk not in answer_desks)
        ]
        limit = settings.max_runs_per_hour
        if _is_task(request):
            limit -= limit // 4  # kept for mail, which a busy schedule would otherwise shut out
        if len(starts) < limit:
            return True
        frees_at = min(starts[-limit] + HOUR, time.time() + 60)
        requests.put_off(journal, request.id, Wait(WaitReason.HOURLY_LIMIT, frees_at))
        if not request.wait:
            detail = f"over MAX_RUNS_PER_HOUR ({settings.max_runs_per_hour}); it runs when the hour allows"
            requests.note(journal, request, "waiting", detail)
        return False

    def _needs_a_person(self, request: Request) -> bool:
        """Each time, so it cannot be part of a loop: one of our words, unless it is only for the agent."""
        if request.word in ("go", "no"):
            return approvals.concerns_a_list(self._context(request.id))
        return bool(request.word)

    def _context(self, request: int) -> Context:
        return Context(self._state.settings, self._state.journal, request)

    def _start(self, request: int) -> None:
        again = transitions.start(self._state.journal, request).started is not None
        run = Run(self._mailer, self._context(request), again)
        thread = threading.Thread(target=self._handle, args=(run,), daemon=True)
        self.active[request] = run, thread
        thread.start()

    def _handle(self, run: Run) -> None:
        try:
            handle(run)
        except Exception as error:  # no answer could be stored: the next pass resumes the request
            self._state.broken = (
                error if isinstance(error, Problem) else Problem(f"cannot store an answer: {error}")
            )
        finally:
            del self.active[run.context.id]
            self._state.wake()

    def _recover(self) -> None:
        """A request that is running with no thread was interrupted. Its agent may still be alive."""
        in_flight = set(self.active)
        for request in requests.in_state(self._state.journal, State.RUNNING):
            if request.id not in in_flight:
                try:
                    Run(self._mailer, self._context(request.id), again=True).recover()
                except JournalProblem:
                    raise
                except Exception as error:  # it would stop every pass
                    requests.note(
                        self._state.journal, request, "error", f"cannot tidy up after it: {error!r}"
                    )
                transitions.interrupt(self._state.journal, request.id)
