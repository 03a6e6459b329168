"""Our own tools, which the agent has as the MCP server `mail`."""

from typing import Any

from claude_mail.errors import Problem
from claude_mail.job import Tool
from claude_mail.journal import approvals
from claude_mail.records import HeldState
from claude_mail.runs.supervisor import Run
from claude_mail.text import one_line


def of(run: Run) -> list[Tool]:
    if run.context.desk.kind != "work":
        return []
    return [
        Tool(
            "withdraw",
            "Take an action that you no longer want off the list that waits for the owner's go.",
            {
                "type": "object",
                "properties": {"action": {"type": "string", "description": "Its number, or its whole text"}},
                "required": ["action"],
            },
            lambda given: _withdraw(run, given),
        )
    ]


def _withdraw(run: Run, given: dict[str, Any]) -> str:
    context, named = run.context, str(given.get("action", "")).strip()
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
