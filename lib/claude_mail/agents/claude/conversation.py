"""One process of claude, over stream-json: send the mail, answer each tool call, keep what it reports.

Unknown events are skipped. If we die, claude's stdin closes and it denies every later call by itself.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from claude_mail.agents.claude import endings
from claude_mail.policy.decide import Policy
from claude_mail.process.child import MAX_OUTPUT, Child

Event = dict[str, Any]

_LINGER = 5.0  # after its result, claude has only its session to save
_MUTE = 3.0
_LONGEST_RETRY = 600.0


class Conversation:
    def __init__(self, child: Child, policy: Policy) -> None:
        self.result: Event = {}
        self.session = ""  # as claude reported it
        self.error_kind = ""
        self.limit: Event = {}  # the usage limit that refused it
        self.too_old = False
        self.cut_off = False  # it wanted a tool after we had closed its stdin
        self._child, self._policy = child, policy
        self._heard = self._hung_up = False
        self._progress = 0.0  # the clock when the API last answered, or a tool finished

    def hold(self, prompt: str, patient: bool) -> None:
        """claude needs its stdin kept open, but a stand-in for it may read to the end before it answers.

        That is done for a program that is seen to wait for it and, unless `patient`, for a long mute one.
        """
        # `client_composed` keeps the mail text: without it, `@path` inlines a file and `/x` runs a command.
        self._send({"type": "user", "client_composed": True, "message": {"role": "user", "content": prompt}})
        for event in self._events():
            if event:
                self._heard = True
                self._take(event)
            elif self._child.starved():
                self._child.send(b"", last=True)
            elif not (patient or self._heard) and self._child.clock.seconds > _MUTE:
                self._hung_up = True
                self._child.send(b"", last=True)
            if not patient:
                self._child.beat = 0.005 + self._child.clock.seconds / 10
            if self.too_old or self.cut_off:
                return
            if self.result and self._child.clock.seconds > self._progress + _LINGER:
                return

    def _events(self) -> Iterator[Event]:
        """One to a line, or spread over lines; and an empty one for each quiet beat."""
        pending = bytearray()
        for line in self._child.lines():
            if line.startswith((b"{", b"[")):
                pending.clear()
            if len(pending) < MAX_OUTPUT:
                pending += line
            events = None
            if line[:1].strip() and line.rstrip().endswith((b"}", b"]")):
                try:
                    events = json.loads(pending.decode(errors="replace"))
                    pending.clear()
                except (ValueError, RecursionError):
                    pass
            for event in events if isinstance(events, list) else [events]:
                yield event if isinstance(event, dict) else {}

    def _take(self, event: Event) -> None:
        kind, subtype, clock = event.get("type"), event.get("subtype"), self._child.clock
        if re.fullmatch(r"\w[\w-]{0,99}", session := str(event.get("session_id") or "")):
            self.session = session
        if subtype == "api_retry":  # neither the failed try nor the wait is the request's doing
            delay = event.get("retry_delay_ms")
            clock.set(
                self._progress, min(delay / 1000, _LONGEST_RETRY) if isinstance(delay, int | float) else 0
            )
            return
        if subtype == "init":
            self.too_old = endings.too_old(str(event.get("claude_code_version")))
        elif kind == "control_request":
            self.cut_off = self._hung_up
            if not self.cut_off:
                self._answer(event)
        elif kind == "assistant":
            self.error_kind = str(event.get("error") or "")
            self.cut_off = self._hung_up and "'tool_use'" in str(event.get("message"))
        elif kind == "rate_limit_event":
            limit = _table(event, "rate_limit_info")
            self.limit = limit if limit.get("status") == "rejected" else {}
        elif kind == "result" or (kind is None and "result" in event):
            self.result = event
            self._child.send(b"", last=True)
        self._progress = clock.tick()
        clock.set(self._progress)

    def _answer(self, event: Event) -> None:
        request = _table(event, "request")
        answer: Event = {"subtype": "error", "error": "not supported"}
        if request.get("subtype") == "can_use_tool":
            protected = request.get("decision_reason_type") == "safetyCheck"
            tool, input = str(request.get("tool_name")), _table(request, "input")
            with self._child.clock.stopped():  # it may wait for the workspace
                decision = self._policy.decide(tool, input, protected)
            verdict: Event = {"behavior": "deny", "message": decision.reason}
            if decision.kind == "allowed":
                verdict = {"behavior": "allow", "updatedInput": decision.input}
            answer = {"subtype": "success", "response": verdict}
        self._send(
            {"type": "control_response", "response": {**answer, "request_id": event.get("request_id")}}
        )

    def _send(self, event: Event) -> None:
        self._child.send(json.dumps(event).encode() + b"\n")


def _table(event: Event, key: str) -> Event:
    return value if isinstance(value := event.get(key), dict) else {}
