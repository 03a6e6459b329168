"""Threads in flight: which request may start, and what becomes of those that a dead pass left running."""

import threading
import time
from typing import TYPE_CHECKING

from claude_mail.errors import Problem
from claude_mail.journal.db import Row
from claude_mail.poll.office import Office
from claude_mail.runs.request import Request

if TYPE_CHECKING:
    from claude_mail.runs.supervisor import Run

PROGRESS_AFTER = 120
HOUR = 3600
_OVER_LIMIT = "the hourly limit"
# Of each thread only the oldest, so that its mails run in order.
_DUE = """
SELECT r.id, r.sender, r.word, r.started, r.stopped, r.why_waiting, t.desk
FROM requests r JOIN threads t ON t.id = r.thread
WHERE r.state = 'waiting' AND r.not_before <= ? AND NOT EXISTS (
    SELECT 1 FROM requests INDEXED BY requests_by_thread
    WHERE thread = r.thread AND id < r.id AND state IN ('waiting', 'running')
) ORDER BY r.id
"""


class Runs:
    def __init__(self, office: Office) -> None:
        self._office = office
        self.active: dict[int, tuple[Run, threading.Thread]] = {}

    def __enter__(self) -> "Runs":
        self._recover()
        return self

    def __exit__(self, *_: object) -> None:
        """Whatever ends the pass ends its agents. Their requests stay "running", for the next pass."""
        active = list(self.active.values())
        for run, _thread in active:
            run.halt.set()
        for _run, thread in active:
            if thread.is_alive():  # a signal may have come just before its start
                thread.join(20)

    def warm_up(self) -> None:
        from claude_mail.runs import handle

        handle.warm_up()

    def halt(self, request_id: int) -> None:
        if entry := self.active.get(request_id):
            entry[0].halt.set()

    def start_due(self) -> bool:
        """Returns whether any was started."""
        office, started = self._office, False
        if office.broken:
            return False
        self._recover()
        for row in office.journal.rows(_DUE, time.time()):
            desk = office.settings.desk(row["desk"])
            public = desk is not None and desk.kind == "answer"
            free = office.settings.max_parallel - len(self.active)
            if row["id"] not in self.active and (
                row["stopped"] or (free > public and self._allowed(row, public))
            ):
                self._start(row["id"])
                started = True
        for run, _thread in list(self.active.values()):
            run.report_progress(PROGRESS_AFTER)
        return started

    def _allowed(self, row: Row, public: bool) -> bool:
        """The hourly limit: for each sender, or for all the senders of an answer desk together."""
        settings, journal = self._office.settings, self._office.journal
        if row["started"] or row["word"] == "undo" or self._answers_a_list(row):
            return True
        answer_desks = [desk.name for desk in settings.desks if desk.kind == "answer"]
        recent = journal.rows(
            "SELECT started, desk FROM requests r JOIN threads t ON t.id = thread WHERE started > ?"
            " AND (word = '' OR seconds > 0 OR (state = 'running' AND word != 'undo'))"
            f" AND {'t.desk' if public else 'r.sender'} = ? ORDER BY started",
            time.time() - HOUR,
            row["desk" if public else "sender"],
        )
        starts = [started for started, desk in recent if public or desk not in answer_desks]
        if len(starts) < settings.max_runs_per_hour:
            return True
        frees_at = min(starts[-settings.max_runs_per_hour] + HOUR, time.time() + 60)
        journal.update("requests", row["id"], not_before=frees_at, why_waiting=_OVER_LIMIT)
        if row["why_waiting"] != _OVER_LIMIT:
            detail = f"over MAX_RUNS_PER_HOUR ({settings.max_runs_per_hour}); it runs when the hour allows"
            journal.note_on(journal.get("requests", row["id"]), "waiting", detail)
        return False

    def _answers_a_list(self, row: Row) -> bool:
        """Such a go or no needs a person each time, so it cannot be part of a loop."""
        if row["word"] not in ("go", "no"):
            return False
        from claude_mail.runs.approvals import concerns_a_list

        return concerns_a_list(Request(self._office.settings, self._office.journal, row["id"]))

    def _start(self, request_id: int) -> None:
        from claude_mail.runs.supervisor import Run

        office = self._office
        request = Request(office.settings, office.journal, request_id)
        run = Run(office, request)
        request.update(state="running", started=request.row["started"] or time.time(), why_waiting="")
        thread = threading.Thread(target=self._serve, args=(run,), daemon=True)
        self.active[request_id] = run, thread
        thread.start()

    def _serve(self, run: "Run") -> None:
        try:
            from claude_mail.runs.handle import serve

            serve(run)
        except Exception as error:  # no answer could be stored: the next pass resumes the request
            self._office.broken = (
                error if isinstance(error, Problem) else Problem(f"cannot store an answer: {error}")
            )
        finally:
            del self.active[run.request.id]
            self._office.ring()

    def _recover(self) -> None:
        """A request that is "running" with no thread was interrupted. Its agent may still be alive."""
        office, in_flight = self._office, set(self.active)
        for (request_id,) in office.journal.rows("SELECT id FROM requests WHERE state = 'running'"):
            if request_id not in in_flight:
                from claude_mail.runs.supervisor import Run

                Run(office, Request(office.settings, office.journal, request_id)).recover()
