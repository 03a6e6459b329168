"""Our own tools, which the agent has as the MCP server `mail`."""

from functools import partial
from typing import Any

from claude_mail.errors import Problem
from claude_mail.job import OwnTool
from claude_mail.journal import approvals
from claude_mail.records import HeldState
from claude_mail.runs import follow_ups, schedules, tasks
from claude_mail.runs.supervisor import Run
from claude_mail.text import one_line

_SCHEDULE = """\
Have a prompt run again and again, when the sender asks for that. It is held for the owner's go. Each run is \
a new session that knows nothing of this thread, starts in {workspace}, and is mailed to the owner: so write \
a prompt that is complete in itself. An existing name is replaced. For a single time, use follow_up."""
_FOLLOW_UP = f"""\
Come back to this thread and session once, later, with no go: to check on something, or to remind the \
sender. That run's answer is always mailed. At most {follow_ups.MAX_IN_A_ROW} in a row without a mail from \
the sender. Your reply shows it, so you need not repeat it."""


def of(run: Run) -> list[OwnTool]:
    context = run.context
    if context.desk.kind != "work":
        return []
    withdraw = OwnTool(
        "withdraw",
        "Take an action that you no longer want off the list that waits for the owner's go, "
        "or cancel a follow-up.",
        _schema(action='Its number or its whole text, or "follow-up N"'),
        partial(_withdraw, run),
    )
    if tasks.schedule_of(context.request):  # or tasks could breed
        return [withdraw]
    schedule = _schema(
        name="Short, such as standup",
        cron='Five fields, such as "0 8 * * 1-5"',
        prompt="What each run is to do",
        timezone="Such as Europe/Berlin. Leave it out for this machine's",
    )
    follow_up = _schema(
        minutes=f"From now: 1 to {follow_ups.MAX_MINUTES}", prompt="Your note to yourself: what to do then"
    )
    return [
        withdraw,
        OwnTool(
            "schedule",
            _SCHEDULE.format(workspace=context.desk.workspace),
            schedule,
            partial(schedules.to_make, context),
            needs_go=True,
        ),
        OwnTool(
            "unschedule",
            "Remove a schedule. It is held for the owner's go.",
            _schema(name="The schedule's"),
            partial(schedules.to_remove, context),
            needs_go=True,
        ),
        OwnTool("follow_up", _FOLLOW_UP, follow_up, partial(follow_ups.make, context)),
    ]


def _schema(**described: str) -> dict[str, Any]:
    properties = {
        name: {"type": "number" if name == "minutes" else "string", "description": description}
        for name, description in described.items()
    }
    required = [name for name in described if name != "timezone"]
    return {"type": "object", "properties": properties, "required": required}


def _withdraw(run: Run, given: dict[str, Any]) -> str:
    context, named = run.context, str(given.get("action", "")).strip()
    if follow_ups.withdraw(context, named):
        return "It is cancelled."
    waiting = approvals.waiting(context.journal, context.thread.id)
    found = [held for held in waiting if named in (str(held.number), held.action.text.strip())]
    if not found:
        lines = [f"{held.number}. {one_line(held.action.text, 300)}" for held in waiting]
        raise Problem("\n".join(["no such action waits. These do:", *lines]) if lines else "no action waits")
    approvals.end(context.journal, found, HeldState.WITHDRAWN)
    for held in found:
        run.held[:] = [action for action in run.held if not action.same_as(held.action)]
        context.note("approval", f"withdrawn: {held.action.text}")
        if held.shown:
            run.note(f"The agent withdrew action {held.number}: {one_line(held.action.text, 200)}")
    return "It is withdrawn."
