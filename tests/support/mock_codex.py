"""A loopback stand-in for the Responses API that the real codex CLI talks to.

`script` holds one step for each request: `say(text)`, `call(tool, ...)` or `fail(status, ...)`,
or a function that returns one. The last step repeats. `requests` keeps each request's JSON.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def say(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def call(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def shell(command, **arguments):
    return call("exec_command", cmd=command, yield_time_ms=30_000, **arguments)


def code(javascript):
    """Newer models reach apply_patch and view_image only from a script."""
    return {"type": "custom_tool_call", "name": "exec", "input": javascript}


def fail(status, **error):
    return {"status": status, "error": {"message": "mock failure", **error}}


class MockCodex(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = [say("Done.")]
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def outputs(self):
        """What the model has been shown of each tool call."""
        return [str(item["output"]) for item in self.requests[-1]["input"] if "output" in item]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self._send(426, "application/json", "{}")  # makes codex give up on WebSockets at once

    def do_POST(self):
        mock = self.server
        mock.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        step = mock.script.pop(0) if len(mock.script) > 1 else mock.script[0]
        step = step() if callable(step) else step
        if "status" in step:
            return self._send(step["status"], "application/json", json.dumps({"error": step["error"]}))
        name = f"r{len(mock.requests)}"
        events = [
            {"type": "response.created", "response": {"id": name}},
            {"type": "response.output_item.done", "item": {"call_id": name, **step}},
            {"type": "response.completed", "response": {"id": name}},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
