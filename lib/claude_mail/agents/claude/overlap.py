"""Keeps a command from swapping a link under a file tool, which works outside the sandbox.

The two never run at the same time: whichever asks later is judged once the other has ended. Against the
commands of other runs, claude refuses a path that no longer leads where it did when it asked.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from claude_mail.agents.claude.profile import table
from claude_mail.policy.decide import READING_TOOLS
from claude_mail.policy.paths import real

Event = dict[str, Any]

_FILE_TOOLS = (*READING_TOOLS, "Edit", "Write", "NotebookEdit")
_LONGEST_FILE_CALL = 60.0  # seconds. The line that tells of its end may be too long to read


class Questions:
    """claude's control requests that have yet to be answered."""

    def __init__(self) -> None:
        self.waiting: list[Event] = []
        self._commands: set[str] = set()
        self._file_calls: dict[str, float] = {}  # with when each began

    def due(self) -> Iterator[Event]:
        """Call `allowed` before taking the next."""
        for event in list(self.waiting):
            tool, lately = table(event, "request").get("tool_name"), time.monotonic() - _LONGEST_FILE_CALL
            files_in_use = any(began > lately for began in self._file_calls.values())
            if not (files_in_use if tool == "Bash" else tool in _FILE_TOOLS and self._commands):
                self.waiting.remove(event)
                yield event

    def allowed(self, tool: str, call: str) -> None:
        if tool == "Bash":
            self._commands.add(call)
        elif tool in _FILE_TOOLS:
            self._file_calls[call] = time.monotonic()

    def ended(self, calls: Iterable[str]) -> None:
        for call in calls:
            self._commands.discard(call)
            self._file_calls.pop(call, None)


def has_moved(request: Event, allowed: Event) -> bool:
    """Whether claude followed a link to another place than the one that the policy then judged."""
    seen = request.get("blocked_path")
    if not isinstance(seen, str) or request.get("tool_name") not in _FILE_TOOLS:
        return False
    judged = allowed.get("file_path") or allowed.get("notebook_path") or allowed.get("path")
    return real(seen) != judged
