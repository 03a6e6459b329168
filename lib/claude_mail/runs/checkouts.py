"""The door to a thread's checkout. What lies behind it takes 10 ms to load, which a shared tree is spared."""

from contextlib import suppress

from claude_mail.errors import Problem
from claude_mail.runs.context import Context
from claude_mail.runs.supervisor import Run


def prepare(run: Run) -> None:
    """Before anything touches the workspace. Raises a Problem, worded for the sender."""
    if _may_have_one(run.context):
        from claude_mail.runs import checkout_steps

        checkout_steps.prepare(run)


def bring_home(run: Run) -> str:
    """After a request's work. Returns the footer's words on where that now is."""
    if not _may_have_one(run.context):
        return ""
    from claude_mail.runs import checkout_steps

    return checkout_steps.bring_home(run)


def discard(run: Run) -> None:
    """After a scheduled run that sent no mail: no reply can want its clone, and the next may come soon."""
    if run.context.thread.checkout:
        from claude_mail.workspace.checkout import upkeep

        with suppress(Problem, OSError):  # it then expires like any other
            upkeep.remove(run.context.journal, run.context.thread.checkout.name, force=False)


def _may_have_one(context: Context) -> bool:
    return context.desk.kind == "work" and (
        bool(context.thread.checkout) or context.desk.checkout == "thread"
    )
