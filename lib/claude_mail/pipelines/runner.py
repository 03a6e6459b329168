"""Running a checked plan: each stage at most once, and none after a failure.

A later attempt walks the same plan, and takes from `Progress` what came of each stage that had started.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from claude_mail.job import Ending, Job, Outcome, Supervisor, session_id
from claude_mail.pipelines import agent, program
from claude_mail.pipelines.plan import Plan, Step
from claude_mail.pipelines.progress import Progress
from claude_mail.records import Action
from claude_mail.text import count, duration

PAUSES = (Ending.OUTAGE, Ending.LIMITED, Ending.LOGGED_OUT)
_INTERRUPTED = "was interrupted. It may or may not have taken effect, and was not run again."


class _Data(NamedTuple):
    text: str
    verbatim: bool = False  # a program wrote it, so it is no Markdown


class _Stop(Exception):
    def __init__(self, text: str, ending: Ending = Ending.FAILED, resets_at: float = 0.0) -> None:
        self.outcome = Outcome(ending, text, resets_at=resets_at)


class Runner:
    def __init__(self, plan: Plan, job: Job, supervisor: Supervisor, progress: Progress) -> None:
        self._plan, self._job, self._supervisor, self._progress = plan, job, supervisor, progress
        self._total = len(plan.stages)
        self._reached = 0
        self._seconds = 0.0  # of this attempt
        self._notes: list[str] = []
        self._held: list[Action] = []
        self.verbatim = False  # whether the outcome's text is a program's own output

    def run(self, text: str) -> Outcome:
        """The outcome names no session and no cost: the supervisor is told each stage's."""
        try:
            data = self._chain(self._plan.steps, _Data(text), self._job.timeout)
            outcome, self.verbatim = Outcome(Ending.DONE, data.text), data.verbatim
        except _Stop as stop:
            outcome = stop.outcome
            rest = [f"`{stage.command.name}`" for stage in self._plan.stages[self._reached :]]
            if rest and outcome.ending not in PAUSES:
                outcome = outcome._replace(text=f"{outcome.text}\n\nNot run: {', '.join(rest)}.")
        return outcome._replace(seconds=self._seconds, notes=tuple(self._notes), held=tuple(self._held))

    def _chain(self, steps: Sequence[Step], data: _Data, deadline: float) -> _Data:
        for step in steps:
            command = step.command
            until = min(deadline, self._seconds + (command.timeout or deadline))
            output = self._chain(step.inner, data, until) if step.inner else self._stage(step, data, until)
            if command.schema is not None:
                output = self._conforming(step, output)
            data = data if command.passthrough else output
        return data

    def _conforming(self, step: Step, output: _Data) -> _Data:
        from claude_mail.pipelines import schema

        try:
            return _Data(schema.conforming(output.text, step.command.schema), verbatim=True)
        except ValueError as wrong:
            self._supervisor.record("stage", f"{step.command.name}: its output {wrong}")
            raise _Stop(f"The output of `{step.command.name}` {wrong}.") from None

    def _stage(self, step: Step, data: _Data, until: float) -> _Data:
        if self._supervisor.halt.is_set():
            raise _Stop("The pipeline was stopped.", Ending.HALTED)
        self._reached += 1
        key = f"stage {self._reached}"
        title = f"Stage {self._reached} of {self._total}, `{step.command.name}`,"
        fact = self._progress.facts.get(key)
        if fact is None or fact["state"] == "paused":
            fact = self._start(key, title, step, data, until - self._seconds, fact and fact["session"])
        elif fact["state"] == "started":
            self._record(step, "interrupted, and not run again")
            raise _Stop(f"{title} {_INTERRUPTED}")
        if fact["state"] == "failed":
            raise _Stop(fact["text"])
        if fact["holds"] and self._reached < self._total:  # the next stage would pass on work half done
            raise _Stop(f"{fact['text']}\n{title} needs a go, so the pipeline ends there.")
        return _Data(fact["text"], bool(step.command.run))

    def _start(
        self, key: str, title: str, step: Step, data: _Data, limit: float, paused: str | None
    ) -> dict[str, Any]:
        if limit <= 0:
            raise _Stop(f"{title} was not started: the pipeline timed out.")
        session = paused or session_id()
        job = self._job._replace(session=session, resume=bool(paused), timeout=limit)
        self._progress.save({key: {"state": "started"}}, sync=True)
        if step.command.run:
            outcome = program.run(step, data.text, job, self._supervisor.halt)
        else:
            outcome = agent.run(step, data.text, job, self._supervisor)
            if outcome.ending is Ending.DONE:  # programs expect a last line to end
                outcome = outcome._replace(text=outcome.text + "\n")
        ending, text = outcome.ending, outcome.text
        self._seconds += outcome.seconds
        self._notes += outcome.notes
        self._held += outcome.held
        size = f", {count(len(text), 'character')}" if ending is Ending.DONE else ""
        price = "" if outcome.session_cost is None else f", ${outcome.session_cost:.2f}"
        self._record(step, f"{ending} after {duration(outcome.seconds)}{size}{price}")
        if ending in PAUSES:
            self._progress.save({key: {"state": "paused", "session": outcome.session or session}})
            raise _Stop(f"{title} cannot go on. {text}", ending, outcome.resets_at)
        if outcome.session_cost is not None:  # not at a pause: it will be that of the whole session
            self._supervisor.spend(outcome.session_cost)
        if ending is Ending.HALTED:
            self._notes.append(f"{title} was running, and may have done part of its work.")
            raise _Stop(f"{title} was stopped.", ending)
        if ending is Ending.TIMED_OUT:
            text = f"{title} timed out after {duration(limit)}. {text if step.command.run else ''}".strip()
        elif ending is not Ending.DONE:
            text = f"{title} failed. {text}"
        state = "done" if ending is Ending.DONE else "failed"
        fact = {"state": state, "text": text, "holds": bool(outcome.held)}
        self._progress.save({key: fact})
        return fact

    def _record(self, step: Step, what: str) -> None:
        self._supervisor.record("stage", f"{self._reached}/{self._total} {step.call}: {what}")
