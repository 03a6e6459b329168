"""Held actions of our own: each `tool` has a module that describes it anew and carries it out."""

from typing import Protocol

from claude_mail.errors import JournalProblem, Problem
from claude_mail.policy.approved import Done
from claude_mail.records import Action
from claude_mail.runs import apply, handoff, schedules
from claude_mail.runs.supervisor import Run


class _Kind(Protocol):
    def refresh(self, action: Action, run: Run) -> Action: ...

    def carry_out(self, action: Action, run: Run) -> Done: ...


_KINDS: dict[str, _Kind] = {"resume": handoff, "apply": apply, "schedule": schedules, "unschedule": schedules}


def refresh(action: Action, run: Run) -> Action:
    return _KINDS[action.tool].refresh(action, run)


def carry_out(action: Action, run: Run) -> Done:
    try:
        return _KINDS[action.tool].carry_out(action, run)
    except JournalProblem:
        raise
    except Problem as problem:
        return Done(False, f"{problem}.")
