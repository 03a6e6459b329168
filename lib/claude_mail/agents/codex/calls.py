"""Knowing when codex's calls are alive, so that what the owner changes between them is not the run's.

A hook of ours stops each call until a checkpoint is taken. It leaves a file, and waits for our answer.
The span that was opened before codex started ends only once a hook has been heard: if codex runs none, the
whole turn is the run's.
"""

import hashlib
import json
import os
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_mail.config import atomic
from claude_mail.job import Supervisor
from claude_mail.policy.sandbox import Sandbox
from claude_mail.process import Child

_EVENTS = {
    "UserPromptSubmit": "user_prompt_submit",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
}
_PATIENCE = 86400  # seconds, after which codex would go on without us
_RECHECK = 0.1
# Status 2 refuses the call.
_HOOK = """call=$(mktemp "$1/XXXXXXXX") && cat >"$call" && mv "$call" "$call.asked" || exit 2
until [ -e "$call.answer" ]; do kill -0 "$2" || exit 2; sleep 0.02; done
[ ! -s "$call.answer" ] || { cat "$call.answer" >&2; exit 2; }"""
_SCRIPT_HOST = "codex-code-mode"  # stays once it is started, and itself reaches no file


class Calls:
    def __init__(self, scratch: Path, supervisor: Supervisor, sandbox: Sandbox) -> None:
        self._folder, self._supervisor, self._sandbox = scratch / "calls", supervisor, sandbox
        self._alive: set[str] = set()
        self._own: set[int] = set()  # codex's processes before any call
        self._changing, self._next_look = True, 0.0
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(0o700)

    def config(self) -> dict[str, Any]:
        """codex runs only hooks whose hash it is given, and so none of the user's or a project's."""
        command = shlex.join(["/bin/sh", "-c", _HOOK, "sh", str(self._folder), str(os.getpid())])
        hooks = [{"type": "command", "command": command, "timeout": _PATIENCE, "async": False}]
        trusted = {}
        for name in _EVENTS.values():
            spelled = json.dumps(
                {"event_name": name, "hooks": hooks},
                sort_keys=True,
                separators=(",", ":"),
                ensure_ascii=False,
            )
            digest = hashlib.sha256(os.fsencode(spelled)).hexdigest()
            trusted[f"/<session-flags>/config.toml:{name}:0:0"] = {"trusted_hash": f"sha256:{digest}"}
        return {event: [{"hooks": hooks}] for event in _EVENTS} | {"state": trusted}

    def attend(self, child: Child) -> None:
        """Call on every beat."""
        for file in self._folder.glob("*.asked"):
            self._own = self._own or _processes(child)
            with child.clock.stopped():
                refusal = self._hear(json.loads(file.read_bytes()))
            file.unlink()
            atomic.write(file.with_suffix(".answer"), refusal.encode())
        if self._changing and self._own and not self._alive and time.monotonic() > self._next_look:
            self._changing = not _processes(child) <= self._own or child.has_strays()
            self._next_look = time.monotonic() + _RECHECK * self._changing
            if not self._changing:
                with child.clock.stopped():
                    self._supervisor.after_change()

    def _hear(self, event: dict[str, Any]) -> str:
        call = str(event.get("tool_use_id"))
        if event.get("hook_event_name") != "PreToolUse":
            self._alive.discard(call)
            return ""
        self._changing = True
        if reason := self._supervisor.before_change() or self._sandbox.begin():
            return f"It could not be undone: {reason}"
        self._alive.add(call)
        return ""


def _processes(child: Child) -> set[int]:
    import psutil  # a door: a pass that runs no agent needs none

    found = {child.pid}
    with suppress(psutil.Error):
        for process in psutil.Process(child.pid).children(recursive=True):
            with suppress(psutil.Error):
                found.update([process.pid] * (not process.name().startswith(_SCRIPT_HOST)))
    return found
