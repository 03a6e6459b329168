"""The door to `apply`, as a word and as a held action: no other request loads it."""

from claude_mail.job import Outcome
from claude_mail.policy.approved import Done
from claude_mail.records import Action
from claude_mail.runs.supervisor import Run


def apply(run: Run) -> Outcome:
    from claude_mail.runs import apply_steps

    return apply_steps.apply(run)


def refresh(action: Action, run: Run) -> Action:
    from claude_mail.runs import apply_steps

    return apply_steps.refresh(action, run)


def carry_out(action: Action, run: Run) -> Done:
    from claude_mail.runs import apply_steps

    return apply_steps.carry_out(action, run)
