"""One process of claude, over stream-json: send the mail and later ones, answer each call, keep its words.

Unknown events are skipped. If we die, claude's stdin closes and it denies every later call by itself.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from claude_mail.agents import remarks
from claude_mail.agents.claude import endings, overlap, own_tools
from claude_mail.agents.claude.profile import table
from claude_mail.agents.claude.sessions import blocks, texts
from claude_mail.agents.claude.steering import Steering
from claude_mail.job import Job, Supervisor, session_id
from claude_mail.policy.decide import EDITING_TOOLS, Policy
from claude_mail.process.child import MAX_OUTPUT, Child, Overlong

Event = dict[str, Any]

_LINGER = 5.0  # after its result, claude has only its session to save, or a correction to start on
_LONGEST_RETRY = 600.0
_RECHECK = 1.0  # seconds between looks at what a command left running
_CHANGING = ("Bash", *EDITING_TOOLS)


class Conversation:
    def __init__(self, child: Child, job: Job, supervisor: Supervisor, policy: Policy) -> None:
        self.result: Event = {}  # empty while a turn is under way
        self.answers: list[str] = []  # one for each turn that ended well
        self.last_words = ""  # of the last such turn
        self.cost: float | None = None
        self.session = ""  # as claude reported it
        self.error_kind = ""
        self.limit: Event = {}  # the usage limit that refused it
        self.too_old = False
        self.changing = False  # `after_change` is due
        self._child, self._job, self._supervisor, self._policy = child, job, supervisor, policy
        self._remarks: list[str] = []
        self._calls: set[str] = set()  # edits and commands that have not ended
        self._questions = overlap.Questions(child.pid)
        self._next_look = 0.0
        self._progress = 0.0  # the clock when the API last answered, or a tool finished

    def hold(self, prompt: str, steering: Steering) -> None:
        self._say(session_id(), "\n\n".join(filter(None, (steering.reminder, prompt))))
        for event in self._events():
            # First, so that one which came while a call was asked for is there when that call ends.
            for uuid, correction in steering.due().items() if self._can_steer else ():
                self._say(uuid, correction)
            if event:
                self._take(event, steering)
            for question in self._questions.due():
                self._answer(question)
            if self._calls:
                with self._child.clock.stopped():
                    self._policy.attend()
            self._look_for_quiet()
            if self.too_old:
                return
            if self.result:
                # With stdin closed, a correction that is still queued would run with its tools denied.
                if not steering.unanswered:
                    self._child.send(b"", last=True)
                elif endings.failed(self.result):
                    return
                if self._child.clock.seconds > self._progress + _LINGER:
                    return

    @property
    def _can_steer(self) -> bool:
        return not self.result and self._child.listening

    def _events(self) -> Iterator[Event]:
        """One to a line, or spread over lines; and an empty one for each quiet beat."""
        pending = bytearray()
        for line in self._child.lines():
            if isinstance(line, Overlong):
                if re.search(rb'"type": ?"result"', line):
                    yield {"type": "result", "result": remarks.TOO_LARGE}
                continue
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

    def _take(self, event: Event, steering: Steering) -> None:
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
            steering.reports |= "msg_lifecycle_v1" in str(event.get("capabilities"))
        elif kind == "command_lifecycle":
            if steering.follow(str(event.get("command_uuid")), event.get("state")):
                self.result = {}
        elif kind == "control_request":
            self._questions.waiting.append(event)
        elif kind == "assistant":
            self._questions.announces |= any(blocks(table(event, "message"), "tool_use"))
            self._hear(event)
        elif kind == "user":
            ended = {
                str(block.get("tool_use_id")) for block in blocks(table(event, "message"), "tool_result")
            }
            self._calls -= ended
            self._questions.ended(ended)
        elif kind == "rate_limit_event":
            limit = table(event, "rate_limit_info")
            self.limit = limit if limit.get("status") == "rejected" else {}
        elif kind == "result" or (kind is None and "result" in event):
            steering.settle(event)
            self._end_turn(event)
        self._progress = clock.tick()
        clock.set(self._progress)

    def _hear(self, event: Event) -> None:
        self.error_kind = str(event.get("error") or "")
        if not (self.error_kind or event.get("parent_tool_use_id")):
            for words in filter(str.strip, texts(table(event, "message"))):
                self._remarks.append(words)
                self._supervisor.hear(words)

    def _end_turn(self, result: Event) -> None:
        self.result = result
        if isinstance(cost := result.get("total_cost_usd"), int | float):
            self.cost = cost
        if not endings.failed(result):
            self.last_words = str(result.get("result") or "").strip()
            self.answers.append(remarks.answer(self._remarks, self.last_words))
        self._remarks = []

    def _look_for_quiet(self) -> None:
        clock = self._child.clock
        if self.changing and not self._calls and clock.seconds >= self._next_look:
            with clock.stopped():
                self.changing = self._child.has_strays()
                if not self.changing:
                    self._supervisor.after_change()
            self._next_look = clock.seconds + _RECHECK * self.changing

    def _answer(self, event: Event) -> None:
        answer: Event = {"subtype": "error", "error": "not supported"}
        with self._child.clock.stopped():  # it may wait for the workspace
            match request := table(event, "request"):
                case {"subtype": "can_use_tool"}:
                    answer = {"subtype": "success", "response": self._permission(request)}
                case {"subtype": "mcp_message", "server_name": own_tools.SERVER, "message": dict(message)}:
                    tools = self._supervisor.tools if self._job.desk.kind == "work" else ()
                    response = own_tools.respond(message, tools)
                    answer = {"subtype": "success", "response": {"mcp_response": response}}
        self._send(
            {"type": "control_response", "response": {**answer, "request_id": event.get("request_id")}}
        )

    def _permission(self, request: Event) -> Event:
        tool, protected = str(request.get("tool_name")), request.get("decision_reason_type") == "safetyCheck"
        decision = self._policy.decide(tool, table(request, "input"), protected)
        if decision.kind != "allowed":
            return {"behavior": "deny", "message": decision.reason}
        if overlap.has_moved(request, decision.input or {}):
            return {"behavior": "deny", "message": "Denied: a link in that path has just changed."}
        self._questions.allowed(tool, str(request.get("tool_use_id")))
        if tool in _CHANGING:
            self.changing = True
            self._calls.add(str(request.get("tool_use_id")))
        return {"behavior": "allow", "updatedInput": decision.input}

    def _say(self, uuid: str, text: str) -> None:
        # `client_composed` keeps the mail text: without it, `@path` inlines a file and `/x` runs a command.
        message = {"role": "user", "content": text}
        self._send({"type": "user", "uuid": uuid, "client_composed": True, "message": message})

    def _send(self, event: Event) -> None:
        self._child.send(json.dumps(event).encode() + b"\n")
