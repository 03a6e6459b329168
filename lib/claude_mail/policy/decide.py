"""The one policy that answers every tool call, a subagent's too. What it does not know, it denies."""

import json
import os
import re
from collections.abc import Callable
from urllib.parse import unquote_plus

from claude_mail.errors import Problem
from claude_mail.job import Job, Supervisor
from claude_mail.policy import gated, grants, secrets
from claude_mail.policy.commands import Commands
from claude_mail.policy.decision import Decision, Input
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.sandbox import Sandbox
from claude_mail.records import Action, ActionKind, Grant
from claude_mail.text import one_line

READING_TOOLS = ("Read", "Grep", "Glob")
EDITING_TOOLS = ("Edit", "Write", "NotebookEdit")
TOOLS = (*READING_TOOLS, "Bash", *EDITING_TOOLS, "Agent", "WebFetch", "WebSearch")
MAX_HELD = 20
MAX_SHOWN = 50_000  # characters of one held action: the owner is shown all of it
_CONNECTION = "SandboxNetworkAccess"
# A registry's files come from another host, which would otherwise cost a second go.
_USED_WITH = {
    "pypi.org": ("files.pythonhosted.org",),
    "index.crates.io": ("static.crates.io",),
    "proxy.golang.org": ("sum.golang.org",),
    "rubygems.org": ("index.rubygems.org",),
    "index.rubygems.org": ("rubygems.org",),
}
# Other programs run what these say, outside any sandbox.
_PROTECTED = (
    r"(?i)(^|/)\.(git|githooks|husky|claude|codex|vscode|idea|mcp\.json|gitconfig|gitmodules|envrc|ripgreprc"
    r"|bashrc|bash_profile|profile|zshrc|zprofile)(/|$)"
)
_HELD = (
    "Held for the owner's approval: it {}. It has not run. It will be listed below your reply, and you will "
    "be told what came of it. Do not repeat it, work around it or ask about it; finish whatever does not "
    "depend on it."
)


class Policy:
    """For one run."""

    def __init__(self, job: Job, supervisor: Supervisor, reach: Reach, sandbox: Sandbox) -> None:
        self.has_turn = False  # no other thread can be running a command in the workspace
        self.approved = list(job.approved)
        self._job, self._supervisor, self._reach, self._sandbox = job, supervisor, reach, sandbox
        self._settings = job.settings
        self._commands = Commands(job, supervisor, reach, sandbox, self._change, self._hold_command)
        self._redact: Callable[[str], str] = job.settings.redact

    def decide(self, tool: str, input: Input, protected: bool = False) -> Decision:
        """`protected`: claude itself says so of the file. A refusal's reason is worded for the model."""
        try:
            decision = self._judge(tool, input, protected)
        except (KeyError, TypeError, ValueError):
            decision = Decision("denied", "its input is malformed")
        return self._conclude(tool, input, decision)

    def attend(self) -> None:
        """Call often while a command runs: it may be waiting for us to read a remote, or to push."""
        self._commands.pipes.attend()

    def _hold_command(self, script: str, reason: str) -> str:
        return self._conclude("Bash", {"command": script}, Decision("held", reason)).reason

    def _conclude(self, tool: str, input: Input, decision: Decision) -> Decision:
        if self._supervisor.halt.is_set():  # perhaps while it waited for the workspace
            decision = Decision("denied", "the run is being stopped")
        if decision.kind == "held":
            decision = self._hold(tool, input, decision)
        detail = f"{tool} {_subject(input)}" + (f" ({decision.reason})" if decision.reason else "")
        self._supervisor.record(decision.kind, one_line(self._redact(detail)))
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
        if tool in EDITING_TOOLS:
            return self._edit(tool, input, protected)
        if tool in ("Agent", "Task"):
            if input.get("isolation"):
                return Decision("denied", "a subagent works right here; leave out `isolation`")
            return Decision("allowed")
        if tool == "Skill":  # it only loads our own copy of the owner's text
            return Decision("allowed")
        if tool in ("WebSearch", "WebFetch"):
            return self._web(tool, input)
        if tool.startswith(grants.OWN_TOOLS):
            return self._own_tool(tool.removeprefix(grants.OWN_TOOLS), input)
        if tool.startswith("mcp__"):
            return self._server_tool(tool, input)
        if tool == _CONNECTION:
            return self._connection(_host(_text(input, "host")))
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
        return Decision("held", action.reason, actions=(action,))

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
        if self._is_own_output(folder):
            return Decision("allowed", input=input)
        if not self._reach.readable(folder) or (closed and self._job.desk.kind == "answer"):
            return Decision("denied", f"{folder} is private")
        within = inside(folder, self._reach.workspace) and not inside(self._reach.home, folder)
        if within or not closed:
            keys = self._reach.secrets_below(folder) if tool == "Grep" else []  # Glob shows only names
            places = [*filter(os.path.lexists, closed), *(keys or ())]
            if keys is not None and (narrowed := _without(places, tool, input)):
                return Decision("allowed", input=narrowed)
        cure = ", or use grep or find in Bash" * (within and self._sandbox.mode == "sandbox")
        return Decision("denied", f"{folder} may hold private files; search a narrower folder{cure}")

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
        if protected or is_protected(self._reach, path):
            return Decision("held", "changes a protected file", input)
        decision = self._change(input)
        if any(inside(path, place) for place in self._supervisor.read_only()):
            return Decision("held", "changes what is too large to keep a copy of", input)
        return decision

    def _command(self, input: Input) -> Decision:
        """`allowed_domains` opens nothing by itself, but lets the model ask for several hosts at once."""
        opened, asked = grants.hosts(self._job), input.get("allowed_domains") or ()
        closed = [_host(host) for host in asked if not gated.is_reachable(f"//{host}", opened)]
        unless = self._ask_for(closed) if closed and self._sandbox.mode == "sandbox" else None
        return self._commands.decide(_text(input, "command"), input, unless)

    def _connection(self, host: str) -> Decision:
        """claude asks once for each host that its own settings do not list, and again after a refusal."""
        if self._use(grants.for_host(host), host):
            return Decision("allowed", "granted")
        return self._ask_for([host])

    def _ask_for(self, hosts: list[str]) -> Decision:
        opened = grants.hosts(self._job)
        more = (other for host in hosts for other in _USED_WITH.get(host, ()))
        actions = []
        for host in dict.fromkeys([*hosts, *(h for h in more if not gated.is_reachable(f"//{h}", opened))]):
            details = ["A go opens it to this thread's commands, which stay in the sandbox"]
            details += ["This is your own machine: a go opens all its ports"] * grants.is_this_machine(host)
            call = (self._reach.workspace, gated.NETWORK, _CONNECTION, {"host": host})
            actions.append(
                Action(ActionKind.HOST, f"reach {host}", *call, tuple(details), "", (grants.for_host(host),))
            )
        return Decision("held", f"needs to reach {', '.join(hosts)}", actions=tuple(actions))

    def _web(self, tool: str, input: Input) -> Decision:
        if self._holds_secret(_spelled_out(tool, input)):
            return Decision("denied", "it holds a secret, which must not leave this machine")
        if tool == "WebSearch":
            return self._unless(self._job.by_owner, "searches the web", tool, input)
        url = _text(input, "url")
        if gated.is_reachable(url, self._settings.sandbox_hosts):
            return Decision("allowed")
        grant = grants.for_host(host) if (host := gated.host_of(url)) else None
        return self._unless(False, gated.NETWORK, tool, input, grant)

    def _server_tool(self, tool: str, input: Input) -> Decision:
        listed = grants.lists_tool(self._job, tool)
        decision = self._unless(listed, "calls an MCP server", tool, input, grants.for_tool(tool))
        if decision.kind == "allowed":  # it may write in the workspace; the owner has answered any objection
            self._supervisor.before_change()
        return decision

    def _use(self, wanted: Grant, detail: str) -> bool:
        if grant := grants.stored(self._job, wanted):
            self._supervisor.use(grant, one_line(self._redact(detail)))
        return bool(grant)

    def _holds_secret(self, text: str) -> bool:
        """Looks for the workspace's secrets afresh: the run may have just copied or made one."""
        self._redact = secrets.redactor(self._settings, self._job.workspace)
        return any(self._redact(spelling) != spelling for spelling in (text, unquote_plus(text)))

    def _change(self, input: Input) -> Decision:
        reason = self._supervisor.before_change()
        self.has_turn |= not reason
        if reason := reason or (self._sandbox.begin() if "command" in input else ""):
            return Decision("held", f"could not be undone: {reason}", input)
        return Decision("allowed", input=input)

    def _unless(
        self, free: bool, reason: str, tool: str, input: Input, grant: Grant | None = None
    ) -> Decision:
        """`grant` is the one that would cover this call."""
        if free:
            return Decision("allowed")
        if self._spend_approval(tool, input):
            return Decision("allowed", "approved")
        if grant and self._use(grant, f"{tool} {_subject(input)}"):
            return Decision("allowed", "granted")
        action = self._action(tool, input, reason)._replace(grants=(grant,) if grant else ())
        return Decision("held", reason, actions=(action,))

    def _spend_approval(self, tool: str, input: Input) -> bool:
        for call in self.approved:
            if call.tool == tool and _canonical(call.input) == _canonical(input):
                self.approved.remove(call)
                return True
        return False

    def _hold(self, tool: str, input: Input, decision: Decision) -> Decision:
        held = self._supervisor.held
        actions = decision.actions or [self._action(tool, decision.input or input, decision.reason)]
        new = [action for action in actions if not any(map(action.same_as, held))]
        if len(held) + len(new) > MAX_HELD:
            return Decision("denied", f"at most {MAX_HELD} actions can wait for approval")
        if any(len(action.text) > MAX_SHOWN for action in new):
            return Decision("denied", f"it {decision.reason}, and is too long to approve by mail")
        if new and self._holds_secret("\n".join(action.text for action in new)):
            return Decision("denied", "it holds a secret, so it cannot be shown for approval")
        for action in new:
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


def is_protected(reach: Reach, path: str) -> bool:
    """For a path in the workspace: whether changing it takes a go."""
    named = re.search(_PROTECTED, path[len(reach.workspace) :])
    return bool(named) or reach.is_git_file(path) or not reach.writable(path)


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


def _host(given: str) -> str:
    """One name or address: never a pattern, and without a port."""
    bracketed = f"[{given}]" if given.count(":") > 1 and "[" not in given else given
    if not re.fullmatch(r"[\w.:\[\]-]{1,260}", given) or not (host := gated.host_of(f"//{bracketed}")):
        raise ValueError(given)
    return host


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
