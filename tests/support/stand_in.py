"""A stand-in for `claude` that starts in milliseconds and does what a test scripts.

The `world` fixtures make it their CLAUDE_BIN. It speaks stream-json, honours --session-id and --resume
(with the real "already in use" and "No conversation found"), and answers `--version` and `auth status`.
Unscripted, it answers "You said: " and the prompt. Each run adds $0.01 to its session's cost.

    from support import stand_in as agent

    agent.script(world, agent.call("Bash", command="git push"), agent.say("Done."))  # the next run
    agent.script(world, agent.wait_for(gate), when="slow")  # the next run whose prompt holds "slow"
    agent.script(world, agent.sleep(1), always=True)        # every run that has no other script
    world.run("poll")
    [run] = agent.runs(world)
    run.argv, run.prompt, run.env, run.cwd, run.pid, run.session, run.resumed, run.rails, run.started
    run.corrections (the prompts of those it took), run.forked_from, run.tools (names of ours, once called)
    run.calls[0].tool, .input, .allowed, .message, .output;  run.children (pids);  run.finished

It takes corrections as claude does: after each `call`, at `await_correction`, or else as a turn of their own,
which the next script plays. `ignore_corrections(world)` makes it a CLAUDE_BIN that knows nothing of them.

Steps are the functions from `sleep` to `crash` below. `say`, `structured` and the failures end the run.
Also `wait_for_runs(world, n)`, `forget_sessions(world)`, `set_version(world, v)` and `log_out(world)`.
"""

import json
import os
import select
import sys
import time
from types import SimpleNamespace

VERSION = "2.1.358"
COST = 0.01
PATIENCE = 120  # seconds: nothing that a failed test leaves behind may live for ever


def sleep(seconds):
    return ["sleep", seconds]


def wait_for(path):
    return ["wait_for", str(path)]


def await_correction(take=True):
    """Wait until one has come. Without `take` it stays queued, as during claude's last model call."""
    return ["await_correction", take]


def touch(path):
    """With no tool call: tells the test that the run has got this far."""
    return ["touch", str(path)]


def call(tool, request=None, **input):
    """Ask the host, then really do an allowed Write, Bash or `mcp__mail__NAME`.

    `request` adds fields to the question.
    In a text, {outbox} stands for the first path in the rails or prompt that ends in /outbox.
    """
    return ["call", tool, input, request or {}]


def spawn(own_session=True):
    """A child that sleeps. Like the real CLI's commands, it is outside the run's process group."""
    return ["spawn", own_session]


def emit(event, times=1):
    """Any line of output: a dict as JSON, a str as it is."""
    return ["emit", event, times]


def remark(text, times=1):
    return emit({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}, times)


def say(text, **fields):
    """The answer. `fields` go into the result event."""
    return ["finish", {"result": text, **fields}]


def structured(value):
    return say(json.dumps(value), structured_output=value)


def fail(text="API Error: 500", kind="server_error", status=500, **fields):
    return ["fail", kind, {"result": text, "is_error": True, "api_error_status": status, **fields}]


def usage_limit(resets_at):
    return ["usage_limit", int(resets_at)]


def logged_out():
    return fail("Not logged in · Please run /login", "authentication_failed", None)


def crash(status=1, stderr=""):
    """Exit with no result. A negative status is a signal."""
    return ["crash", status, stderr]


def install(world):
    import shlex

    folder = _folder(world)
    for part in ("scripts", "runs", "sessions"):
        (folder / part).mkdir(parents=True)
    program = folder / "claude"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", __file__, str(folder)])} "$@"\n')
    program.chmod(0o755)
    world.configure(CLAUDE_BIN=program)


def script(world, *steps, when="", always=False):
    name = f"always-{2**63 - time.time_ns()}" if always else str(time.time_ns())  # the latest `always` wins
    _save(f"{_folder(world)}/scripts/{name}.json", {"when": when, "always": always, "steps": steps})


def runs(world):
    """Every start with a prompt, oldest first, as far as it has got."""
    found = [json.loads(file.read_text()) for file in sorted(_folder(world).glob("runs/*.json"))]
    return [SimpleNamespace(**run | {"calls": [SimpleNamespace(**c) for c in run["calls"]]}) for run in found]


def wait_for_runs(world, count=1):
    from support.waiting import until

    return until(lambda: len(found := runs(world)) >= count and found)


def forget_sessions(world):
    for file in _folder(world).glob("sessions/*"):
        file.unlink()


def set_version(world, version):
    _save(f"{_folder(world)}/version", version)


def log_out(world, out=True):
    """Until `log_out(world, False)`, `auth status` and every run say so."""
    _save(f"{_folder(world)}/logged-out", out)


def ignore_corrections(world):
    _save(f"{_folder(world)}/deaf", True)


def _folder(world):
    return world.folder / "stand-in"


def _save(path, value):
    with open(f"{path}.new", "w") as file:
        json.dump(value, file)
    os.replace(f"{path}.new", path)


def _load(path, default=None):
    try:
        with open(path) as file:
            return json.load(file)
    except FileNotFoundError:
        return default


class _Run:
    """The stand-in's own process. Each step is the method of its name."""

    def __init__(self, folder, argv):
        self.folder, self.argv = folder, argv
        self.file = f"{folder}/runs/{time.time_ns()}-{os.getpid()}.json"
        self.session = self.option("--session-id") or self.option("--resume") or f"unnamed-{os.getpid()}"
        self.denials, self.queued, self.answering = [], [], []
        self.unread = bytearray()
        self.steerable = self.option("--input-format") == "stream-json" and not _load(f"{folder}/deaf")
        forked_from = self.option("--resume") if "--fork-session" in argv else ""
        rails = self.option("--append-system-prompt")
        if self.option("--append-system-prompt-file"):
            with open(self.option("--append-system-prompt-file"), encoding="utf-8") as file:
                rails = file.read()
        self.log = {"argv": argv, "prompt": self.read_prompt(), "env": dict(os.environ), "cwd": os.getcwd()}
        self.log |= {"pid": os.getpid(), "session": self.session, "corrections": [], "tools": []}
        self.log |= {"resumed": bool(self.option("--resume")) and not forked_from, "forked_from": forked_from}
        self.log |= {"rails": rails, "started": time.time(), "calls": [], "children": [], "finished": None}

    def option(self, name):
        for word, following in zip(self.argv, [*self.argv[1:], ""], strict=True):
            if word.partition("=")[0] == name:
                return word.partition("=")[2] if "=" in word else following
        return ""

    def read_prompt(self):
        if self.option("--input-format") != "stream-json":
            return sys.stdin.buffer.read().decode()
        content = self.read()["message"]["content"]
        return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)

    def read(self, wait=PATIENCE):
        """The next event, or None at the end of stdin or of the wait."""
        while b"\n" not in self.unread:
            if not (select.select([0], [], [], wait)[0] and (chunk := os.read(0, 1 << 20))):
                return None
            self.unread += chunk
        line, _, self.unread = self.unread.partition(b"\n")
        return json.loads(line)

    def listen(self, wait=PATIENCE):
        if (event := self.read(wait)) and event.get("type") == "user":
            self.queued.append(event)
            self.emit({"type": "command_lifecycle", "command_uuid": event["uuid"], "state": "queued"})
        return event

    def ask(self, request):
        self.emit({"type": "control_request", "request_id": str(time.time_ns()), "request": request})
        while (event := self.listen()) and event.get("type") == "user":
            pass
        return event["response"].get("response", {}) if event else {}  # closed stdin denies

    def await_correction(self, take):
        if not self.queued:
            self.listen()
        if take:
            self.take_corrections()

    def take_corrections(self):
        while self.listen(0):
            pass
        taken, self.queued = self.queued, []
        for event in taken:
            self.answering.append(event["uuid"])
            self.log["corrections"].append(event["message"]["content"])
            _save(self.file, self.log)
            self.emit({"type": "command_lifecycle", "command_uuid": event["uuid"], "state": "started"})
        return "\n".join(event["message"]["content"] for event in taken)

    def play(self):
        memory = f"{self.folder}/sessions/{self.session}"
        self.turns = _load(memory, 0)
        problem = ""
        if self.log["resumed"] and not self.turns:
            problem = f"No conversation found with session ID: {self.session}"
        elif self.turns and not self.log["resumed"]:
            problem = f"Error: Session ID {self.session} is already in use."
        else:
            self.turns += 1
            _save(memory, self.turns)
        steps = [] if problem else self.claim_script(self.log["prompt"])
        _save(self.file, self.log)
        if problem:
            print(problem, file=sys.stderr)
            if self.log["resumed"]:
                self.finish({"subtype": "error_during_execution", "is_error": True, "errors": [problem]})
            sys.exit(1)
        version = _load(f"{self.folder}/version", VERSION)
        init = {"type": "system", "subtype": "init", "claude_code_version": version, "cwd": os.getcwd()}
        self.emit(init | {"capabilities": ["msg_lifecycle_v1"] * self.steerable})
        self.turn(steps, self.log["prompt"])

    def turn(self, steps, prompt):
        for name, *arguments in [*steps, say(f"You said: {prompt}")]:
            getattr(self, name)(*arguments)

    def claim_script(self, prompt):
        if _load(f"{self.folder}/logged-out"):
            return [logged_out()]
        for name in sorted(os.listdir(f"{self.folder}/scripts")):
            path = f"{self.folder}/scripts/{name}"
            found = name.endswith(".json") and _load(path)
            if found and found["when"] in prompt:
                try:
                    if not found["always"]:
                        os.unlink(path)
                except FileNotFoundError:  # a parallel run got there first
                    continue
                return found["steps"]
        return []

    def sleep(self, seconds):
        time.sleep(seconds)

    def wait_for(self, path):
        deadline = time.monotonic() + PATIENCE
        while not os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.01)

    def touch(self, path):
        open(path, "w").close()

    def call(self, tool, input, extra):
        import re

        outbox = re.search(r"/[^\s`'\"]*/outbox\b", f"{self.log['rails']}\n{self.log['prompt']}")
        for key, value in input.items():
            if outbox and isinstance(value, str):
                input[key] = value.replace("{outbox}", outbox[0])
        if "file_path" in input:
            input["file_path"] = os.path.abspath(input["file_path"])
        use = f"toolu_{os.getpid()}_{len(self.log['calls'])}"
        block = {"type": "tool_use", "id": use, "name": tool, "input": input}
        self.emit({"type": "assistant", "message": {"content": [block]}})
        request = {"subtype": "can_use_tool", "tool_name": tool, "input": input, "tool_use_id": use, **extra}
        answer = self.ask(request)
        allowed, message = answer.get("behavior") == "allow", answer.get("message", "")
        if allowed:
            input = answer.get("updatedInput", input)
        else:
            self.denials.append({"tool_name": tool, "tool_use_id": use, "tool_input": input})
        done = {"tool": tool, "input": input, "allowed": allowed, "message": message}
        self.log["calls"].append(done | {"output": self.perform(tool, input) if allowed else ""})
        _save(self.file, self.log)
        block = {"type": "tool_result", "tool_use_id": use, "is_error": not allowed, "content": message}
        self.emit({"type": "user", "message": {"content": [block]}})
        self.take_corrections()

    def perform(self, tool, input):
        if tool == "Write":
            os.makedirs(os.path.dirname(input["file_path"]), exist_ok=True)
            with open(input["file_path"], "w", encoding="utf-8") as file:
                file.write(input["content"])
        elif tool == "Bash":
            import subprocess

            return subprocess.getoutput(f"exec </dev/null; {input['command']}")
        elif tool.startswith("mcp__mail__"):
            self.log["tools"] = [each["name"] for each in self.ask_mail("tools/list")["tools"]]
            called = self.ask_mail("tools/call", name=tool.removeprefix("mcp__mail__"), arguments=input)
            return called["content"][0]["text"]
        return ""

    def ask_mail(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self.ask({"subtype": "mcp_message", "server_name": "mail", "message": message})
        return answer["mcp_response"]["result"]

    def spawn(self, own_session):
        from subprocess import DEVNULL, Popen

        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
        self.log["children"].append(
            Popen(["sleep", str(PATIENCE)], start_new_session=own_session, **quiet).pid
        )
        _save(self.file, self.log)

    def emit(self, event, times=1):
        if self.option("--output-format") == "stream-json" or "total_cost_usd" in event:
            line = event if isinstance(event, str) else json.dumps({"session_id": self.session, **event})
            for _ in range(times):
                print(line, flush=True)

    def finish(self, fields):
        self.log["finished"] = time.time()
        _save(self.file, self.log)
        result = {"type": "result", "subtype": "success", "is_error": False, "num_turns": 1}
        result |= {"total_cost_usd": round(COST * self.turns, 2), "permission_denials": self.denials}
        result |= {"terminal_reason": "api_error" if fields.get("is_error") else "completed"}
        self.emit(result | {"user_message_uuids": self.answering} | fields)
        if self.steerable and not fields.get("is_error") and (self.queued or self.listen()):
            self.answering = []
            prompt = self.take_corrections()
            self.turn(self.claim_script(prompt), prompt)
        sys.exit(1 if fields.get("is_error") else 0)

    def fail(self, kind, fields):
        self.emit(remark(fields["result"])[1] | {"error": kind})
        self.finish(fields)

    def usage_limit(self, resets_at):
        info = {"status": "rejected", "resetsAt": resets_at, "rateLimitType": "five_hour"}
        self.emit({"type": "rate_limit_event", "rate_limit_info": info})
        self.fail(*fail("You've hit your 5-hour limit", "rate_limit", 429)[1:])

    def crash(self, status, stderr):
        print(stderr, file=sys.stderr, flush=True)
        if status < 0:
            os.kill(os.getpid(), -status)
        sys.exit(status)


def _main(folder, *argv):
    if argv == ("--version",):
        print(f"{_load(f'{folder}/version', VERSION)} (Claude Code)")
    elif argv[:2] == ("auth", "status"):
        out = _load(f"{folder}/logged-out", False)
        print(json.dumps({"loggedIn": not out, "authMethod": "none" if out else "claude.ai"}))
        sys.exit(int(out))
    else:
        _Run(folder, argv).play()


if __name__ == "__main__":
    _main(*sys.argv[1:])
