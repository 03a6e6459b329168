"""A scripted Messages API on loopback, so that the real claude runs with no account and no network.

    with MockApi() as api:
        api.attach(world, real_claude)
        api.script(bash("git push"), "The push waits for your go.")

Each request takes the next step: text, a tool call, a list of those, a `Failure`, or a function of
the request that returns one. When the script has run out, the model says "Done."
Our own tools are called like any other: `tool("mcp__mail__follow_up", minutes=5, prompt="Look again")`.
A function can hold the model back, or mail a correction, before it returns its step.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Failure(NamedTuple):
    status: int
    type: str = "api_error"
    message: str = "made up by the mock"
    headers: tuple = ()  # of (name, value)
    lasting: bool = True  # answer every later request in the same way, until `script` is called again


def tool(name, /, **input):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": input}


def bash(command, **input):
    return tool("Bash", command=command, **input)


class MockApi:
    def __init__(self):
        self.requests = []  # the JSON body of each
        self.headers = []
        self._steps = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def settings(self, claude):
        """The settings that send the real CLI here."""
        env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy-key-for-the-mock",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return {"CLAUDE_BIN": str(claude), "AGENT_ENV": " ".join(env), **env}

    def attach(self, world, claude):
        world.configure(**self.settings(claude))

    def script(self, *steps):
        self._steps = list(steps)

    @property
    def seen(self):
        """Everything that ever reached the model, as one text to search."""
        return json.dumps(self.requests, ensure_ascii=False)

    def result(self, call):
        """What the model was told came of a tool call."""
        for request in reversed(self.requests):
            for message in request["messages"]:
                for block in message["content"] if isinstance(message["content"], list) else ():
                    if block.get("tool_use_id") == call["id"]:
                        content = block.get("content", "")
                        return content if isinstance(content, str) else json.dumps(content)
        raise AssertionError(f"no result reached the model for {call}")

    def _next(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            step = self._steps[0] if self._steps else "Done."
            if not (isinstance(step, Failure) and step.lasting):
                del self._steps[:1]
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self._answer(404, "application/json", "{}")
        step = self.server.api._next(request, {name.lower(): value for name, value in self.headers.items()})
        if isinstance(step, Failure):
            error = {"type": "error", "error": {"type": step.type, "message": step.message}}
            return self._answer(step.status, "application/json", json.dumps(error), step.headers)
        events = _events(request["model"], step if isinstance(step, list) else [step])
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._answer(200, "text/event-stream", stream)

    def _answer(self, status, kind, body, headers=()):
        try:
            self.send_response(status)
            for name, value in (("Content-Type", kind), ("Content-Length", len(body)), *headers):
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())
        except ConnectionError:  # the test ended claude meanwhile
            pass

    def log_message(self, *_):
        pass


def _events(model, blocks):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    for index, block in enumerate(blocks):
        if isinstance(block, str):
            start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": block}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if all(isinstance(block, str) for block in blocks) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}
