"""The one policy that answers every tool call, a subagent's too. What it does not know, it denies."""

import json
import os
import re
from typing import Any, NamedTuple

from claude_mail.errors import Problem
from claude_mail.job import Job, Supervisor
from claude_mail.policy import approved, gated, grants, shell
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.sandbox import Sandbox
from claude_mail.records import Action, ActionKind
from claude_mail.text import one_line

Input = dict[str, Any]

READING_TOOLS = ("Read", "Grep", "Glob")
TOOLS = (*READING_TOOLS, "Bash", "Edit", "Write", "NotebookEdit", "Agent", "WebFetch", "WebSearch")
MAX_HELD = 20
MAX_SHOWN = 50_000  # characters of one held action: the owner is shown all of it
MAX_COMMAND = 200_000
# Other programs run what these say, outside any sandbox.
_PROTECTED = (
    r"(?i)(^|/)\.(git|githooks|husky|claude|codex|vscode|idea|mcp\.json|gitconfig|gitmodules|envrc|ripgreprc"
    r"|bashrc|bash_profile|profile|zshrc|zprofile)(/|$)"
)
_HELD = (
    "Held for the owner's approval: it {}. It has not run. It will be listed below your reply, and you will "
    "be told what came of it. Do not repeat it or work around it; finish whatever does not depend on it."
)


class Decision(NamedTuple):
    kind: str  # "allowed", "held" or "denied"
    reason: str = ""
    input: Input | None = None  # to run in place of what was asked for
    action: Action | None = None  # to hold in place of the call itself


class Policy:
    """For one run."""

    def __init__(self, job: Job, supervisor: Supervisor, reach: Reach, sandbox: Sandbox) -> None:
        self.held: list[Action] = []
        self.has_turn = False  # no other thread can be running a command in the workspace
        self.approved = list(job.approved)
        self._job, self._supervisor, self._reach, self._sandbox = job, supervisor, reach, sandbox
        self._settings = job.settings

    def decide(self, tool: str, input: Input, protected: bool = False) -> Decision:
        """`protected`: claude itself says so of the file. A refusal's reason is worded for the model."""
        try:
            decision = self._judge(tool, input, protected)
        except (KeyError, TypeError, ValueError):
            decision = Decision("denied", "its input is malformed")
        if self._supervisor.halt.is_set():  # perhaps while it waited for the workspace
            decision = Decision("denied", "the run is being stopped")
        if decision.kind == "held":
            decision = self._hold(tool, input, decision)
        detail = f"{tool} {_subject(input)}" + (f" ({decision.reason})" if decision.reason else "")
        self._supervisor.record(decision.kind, one_line(self._settings.redact(detail)))
        if decision.kind == "allowed":
            return decision._replace(input=decision.input or input)
        wording = _HELD if decision.kind == "held" else "Denied: {}."
        return Decision(decision.kind, wording.format(decision.reason))

    def _judge(self, tool: str, input: Input, protected: bool) -> Decision:
        if tool == "Read":
            return self._read(input)
        if tool in ("Grep", "Glob"):
            return self._search(tool, input)
        if self._job.desk.kind == "answer":
            return Decision("denied", "this desk only reads its own folder")
        if tool == "Bash":
            return self._command(input)
        if tool in ("Edit", "Write", "NotebookEdit"):
            return self._edit(tool, input, protected)
        if tool in ("Agent", "Task"):
            if input.get("isolation"):
                return Decision("denied", "a subagent works right here; leave out `isolation`")
            return Decision("allowed")
        if tool == "WebSearch":
            return self._unless(self._job.by_owner, "searches the web", tool, input)
        if tool == "WebFetch":
            listed = gated.is_reachable(_text(input, "url"), self._settings.sandbox_hosts)
            return self._unless(listed, gated.NETWORK, tool, input)
        if tool.startswith(grants.OWN_TOOLS):
            return self._own_tool(tool.removeprefix(grants.OWN_TOOLS), input)
        if tool.startswith("mcp__"):
            return self._unless(grants.lists_tool(self._job, tool), "calls an MCP server", tool, input)
        if tool == "SandboxNetworkAccess":
            return Decision("denied", "the sandbox has no network")
        return Decision("denied", "this tool is not available by mail")

    def _own_tool(self, name: str, input: Input) -> Decision:
        tool = next((tool for tool in self._supervisor.tools if tool.name == name), None)
        if tool is None:
            return Decision("denied", "this tool is not available in this run")
        if not tool.needs_go:
            return Decision("allowed")
        try:
            action = tool.call(input)
        except Problem as problem:
            return Decision("denied", str(problem).rstrip("."))
        assert isinstance(action, Action)
        return Decision("held", action.reason, action=action)

    def _read(self, input: Input) -> Decision:
        path = self._path(_text(input, "file_path"))
        if not self._reach.readable(path) and not self._is_own_output(path):
            return Decision("denied", "that file is private, and no approval opens it")
        # The path that was judged, not the one that was given: /proc/self means another process to claude.
        return Decision("allowed", input={**input, "file_path": path})

    def _search(self, tool: str, input: Input) -> Decision:
        folder = self._path(input.get("path") or ".")
        if tool == "Glob":
            pattern = _text(input, "pattern")
            if pattern.startswith(("/", "~")):  # it then brings its own folder
                start = re.split(r"[*?\[{]", pattern)[0].rpartition("/")[0]
                folder, pattern = self._path(start or "/"), pattern[len(start) :].lstrip("/")
            if ".." in pattern or pattern.startswith("~"):
                return Decision("denied", "give the folder as `path`, and a pattern below it")
            input = {**input, "pattern": pattern}
        if self._job.desk.kind == "answer" and folder == self._reach.workspace:
            folder = self._path("knowledge")  # desk.toml, beside it, names the desk's other customers
        input, closed = {**input, "path": folder}, self._reach.closed_below(folder)
        if self._is_own_output(folder) or (self._reach.readable(folder) and not closed):
            return Decision("allowed", input=input)
        if self._job.desk.kind == "answer" or not self._reach.readable(folder):
            return Decision("denied", f"{folder} is private")
        within = inside(folder, self._reach.workspace) and not inside(self._reach.home, folder)
        if within and (narrowed := _without(list(filter(os.path.lexists, closed)), tool, input)):
            return Decision("allowed", input=narrowed)
        cure = ", or use grep or find in Bash, which skip those" * (self._sandbox.mode == "sandbox")
        return Decision("denied", f"{folder} holds private files; search a narrower folder{cure}")

    def _edit(self, tool: str, input: Input, protected: bool) -> Decision:
        key = "notebook_path" if tool == "NotebookEdit" else "file_path"
        path = self._path(_text(input, key))
        input = {**input, key: path}
        if self._reach.never_writable(path):
            return Decision("denied", "that file is private or part of claude-mail, and no approval opens it")
        if inside(path, self._reach.outbox):
            return Decision("allowed", input=input)
        if self._spend_approval(tool, input):
            self._supervisor.before_change()
            return Decision("allowed", "approved", input)
        if not inside(path, self._reach.workspace):
            return Decision("held", "writes outside the workspace", input)
        below = path[len(self._reach.workspace) :]
        if protected or re.search(_PROTECTED, below) or not self._reach.writable(path):
            return Decision("held", "changes a protected file", input)
        return self._change(input)

    def _command(self, input: Input) -> Decision:
        script = _text(input, "command")
        if len(script) > MAX_COMMAND or "\0" in script:
            return Decision("denied", "that is too long for a command, or holds a NUL; write a file")
        plain: Input = {key: input[key] for key in ("command", "timeout", "description") if key in input}
        if shell.is_listed(script, self._settings.approved_commands):
            outside = {"command": approved.as_owner(script, self._job), "dangerouslyDisableSandbox": True}
            decision = self._change(plain | outside)
            self._sandbox.restore_gits()
            return decision
        hosts = self._settings.sandbox_hosts
        if reason := gated.why(script, hosts):
            return Decision("held", reason)
        if input.get("dangerouslyDisableSandbox"):
            return Decision("held", "asks to run outside the sandbox")
        if not all(gated.is_reachable(f"//{host}", hosts) for host in input.get("allowed_domains") or ()):
            return Decision("held", gated.NETWORK)
        if self._sandbox.prepare() == "acceptEdits":
            return Decision("held", "runs a command with no sandbox")
        return self._change(plain)

    def _change(self, input: Input) -> Decision:
        if reason := self._supervisor.before_change():
            return Decision("held", f"could not be undone: {reason}", input)
        self.has_turn = True
        return Decision("allowed", input=input)

    def _unless(self, free: bool, reason: str, tool: str, input: Input) -> Decision:
        if free:
            return Decision("allowed")
        return (
            Decision("allowed", "approved") if self._spend_approval(tool, input) else Decision("held", reason)
        )

    def _spend_approval(self, tool: str, input: Input) -> bool:
        for call in self.approved:
            if call.tool == tool and _canonical(call.input) == _canonical(input):
                self.approved.remove(call)
                return True
        return False

    def _hold(self, tool: str, input: Input, decision: Decision) -> Decision:
        action = decision.action or self._action(tool, decision.input or input, decision.reason)
        if not any(map(action.same_as, self.held)):
            if len(self.held) >= MAX_HELD:
                return Decision("denied", f"{MAX_HELD} actions are waiting for approval already")
            if len(action.text) > MAX_SHOWN:
                return Decision("denied", f"it {decision.reason}, and is too long to approve by mail")
            if self._settings.redact(action.text) != action.text:
                return Decision("denied", "it holds a secret, so it cannot be shown for approval")
            self.held.append(action)
        self._supervisor.hold(action)
        return decision

    def _action(self, tool: str, input: Input, reason: str) -> Action:
        folder = self._reach.workspace
        if tool == "Bash":
            script = input["command"]
            return Action(ActionKind.COMMAND, script, folder, reason, tool, {"command": script})
        return Action(ActionKind.CALL, _spelled_out(tool, input), folder, reason, tool, input)

    def _path(self, given: str) -> str:
        path = real(os.path.join(self._reach.workspace, os.path.expanduser(given)))
        if path != path.strip():  # claude would trim it, and open another file than the one we judged
            raise ValueError(path)
        return path

    def _is_own_output(self, path: str) -> bool:
        """claude saves a long tool result among its own private files, and has the model read it there."""
        folder = self._settings.agent_env.get("CLAUDE_CONFIG_DIR", f"{self._reach.home}/.claude")
        pattern = rf"{re.escape(real(folder))}/projects/[^/]+/{re.escape(self._job.session)}/tool-results/.+"
        return bool(re.fullmatch(pattern, path))


def _without(places: list[str], tool: str, input: Input) -> Input | None:
    """The same search, leaving out these places below its folder; or None if it cannot be made to."""
    if tool == "Glob":  # it shows only names, as `ls` does
        return None if any(map(os.path.isdir, places)) else input
    globs = [input.get("glob") or ""]
    if not re.fullmatch(r"([\w*?./!, -]|\{[\w*?./,-]*\})*", globs[0]):  # it could swallow ours
        return None
    for place in places:
        below = "/".join(place.split("/")[input["path"].count("/") + 1 :])
        if os.path.isdir(place) and "/" not in below and below[0] != ".":
            return None  # every other `templates` would be left out too
        # The last pattern that matches decides. These do wherever ripgrep starts, and in either letter case.
        spelled = re.sub(r"[^A-Za-z0-9_./-]+", "*", below)
        globs.append("!**/" + re.sub("[A-Za-z]", lambda c: f"[{c[0].lower()}{c[0].upper()}]", spelled))
    return {**input, "glob": " ".join(globs).strip()} if places else input


def _text(input: Input, key: str) -> str:
    if not isinstance(value := input[key], str):
        raise TypeError(key)
    return value


def _canonical(input: Input) -> str:
    """In Python, 1 equals True; to a tool it need not."""
    return json.dumps(input, sort_keys=True)


def _subject(input: Input) -> str:
    keys = ("command", "file_path", "notebook_path", "url", "query", "pattern", "host", "description")
    return next((str(input[key]) for key in keys if key in input), "")


def _spelled_out(tool: str, input: Input) -> str:
    """Every field, whole. A value's further lines are indented, so that none can pose as a field."""
    lines = [tool]
    for key, value in input.items():
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{key}: {shown}".replace("\n", "\n    "))
    return "\n".join(lines)
