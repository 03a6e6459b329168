"""The policy's answer to one tool call."""

from typing import Any, NamedTuple

from claude_mail.records import Action

Input = dict[str, Any]


class Decision(NamedTuple):
    kind: str  # "allowed", "held" or "denied"
    reason: str = ""
    input: Input | None = None  # to run in place of what was asked for
    actions: tuple[Action, ...] = ()  # to hold in place of the call itself
