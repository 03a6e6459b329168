"""Keeps a command from changing what another call was judged by, such as a link in a file tool's path.

No command runs beside a file tool, or while we use the owner's remote: whichever call asks later is judged
once the other has ended. Against the commands of other runs, claude refuses a path that no longer leads
where it did when it asked.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from claude_mail.agents.claude.profile import table
from claude_mail.policy.commands import may_use_remote
from claude_mail.policy.decide import EDITING_TOOLS, READING_TOOLS
from claude_mail.policy.paths import real

Event = dict[str, Any]

_FILE_TOOLS = (*READING_TOOLS, *EDITING_TOOLS)
_LONGEST_FILE_CALL = 60.0  # seconds. The line that tells of its end may be too long to read
_START = 3.0  # seconds within which a call that is still at work has a process


class Questions:
    """The control requests of the process `pid` that have yet to be answered."""

    def __init__(self, pid: int) -> None:
        self.waiting: list[Event] = []
        self._pid = pid
        self.announces = False  # its calls, as claude does. A plain CLAUDE_BIN never says that one has ended
        self._calls: dict[str, tuple[str, float]] = {}  # each with its tool, and when it began

    def due(self) -> Iterator[Event]:
        """Call `allowed` before taking the next."""
        for event in list(self.waiting):
            request, rivals = table(event, "request"), list[str]()
            if (tool := request.get("tool_name")) == "Bash":
                rivals = [*_FILE_TOOLS, *["Bash"] * may_use_remote(table(request, "input").get("command"))]
            elif tool in _FILE_TOOLS:
                rivals = ["Bash"]
            if not any(call[0] in rivals and self._is_at_work(*call) for call in self._calls.values()):
                self.waiting.remove(event)
                yield event

    def allowed(self, tool: str, call: str) -> None:
        if self.announces:
            self._calls[call] = tool, time.monotonic()

    def ended(self, calls: Iterable[str]) -> None:
        for call in calls:
            self._calls.pop(call, None)

    def _is_at_work(self, tool: str, began: float) -> bool:
        """Its result has not come, but a CLAUDE_BIN need not tell of one."""
        if (age := time.monotonic() - began) < _START:
            return True
        import psutil  # a door: hardly any run gets here

        with suppress(psutil.Error):
            return (tool == "Bash" or age < _LONGEST_FILE_CALL) and bool(psutil.Process(self._pid).children())
        return False


def has_moved(request: Event, allowed: Event) -> bool:
    """Whether claude followed a link to another place than the one that the policy then judged."""
    seen = request.get("blocked_path")
    if not isinstance(seen, str) or request.get("tool_name") not in _FILE_TOOLS:
        return False
    judged = allowed.get("file_path") or allowed.get("notebook_path") or allowed.get("path")
    return real(seen) != judged
