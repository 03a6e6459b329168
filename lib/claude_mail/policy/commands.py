"""How one shell command is decided, and what runs in its place where we have done a part of it ourselves."""

import os
import re
import shlex
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from claude_mail.job import Job, Supervisor
from claude_mail.policy import approved, gated, grants, remote_reads, shell, standing_push
from claude_mail.policy.decision import Decision, Input
from claude_mail.policy.deletes import Deletes
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.pipes import Pipes
from claude_mail.policy.remote import RemoteFailed, Work
from claude_mail.policy.repository import Repository
from claude_mail.policy.sandbox import Sandbox
from claude_mail.records import GrantKind

MAX_COMMAND = 200_000
_OUTSIDE = "dangerouslyDisableSandbox"
# What goes with a read or a push in one line, and has no need to leave the sandbox.
_LOCAL = (
    r"(git|cd|echo|printf|true|test|ls|pwd|date|sleep"
    r"|cat|head|tail|grep|jq|wc|sort|uniq|sed|awk|cut|tr|tee)( |$)"
)
_WITH_REMOTE = r"(gh|git (fetch|pull|ls-remote|push))( |$)"
_ELSEWHERE = "claude-mail could not tell in which folder this runs: give it a call of its own."


class Commands:
    """`change` and `hold` are the policy's.

    The first allows that input once what it changes can be undone. The second holds a command for a reason,
    and returns what the model is to be told.
    """

    def __init__(
        self,
        job: Job,
        supervisor: Supervisor,
        reach: Reach,
        sandbox: Sandbox,
        change: Callable[[Input], Decision],
        hold: Callable[[str, str], str],
    ) -> None:
        self._job, self._supervisor, self._reach, self._sandbox = job, supervisor, reach, sandbox
        self._change, self._hold = change, hold
        self.pipes = Pipes(reach.shell_files)
        self._failures = f"{reach.temp}/failed-{os.urandom(4).hex()}"

    def decide(self, script: str, input: Input, closed: Decision | None) -> Decision:
        """`closed` is the answer if it is to run in the sandbox, which lacks a host that it names."""
        if len(script) > MAX_COMMAND or "\0" in script:
            return Decision("denied", "that is too long for a command, or holds a NUL; write a file")
        plain: Input = {key: input[key] for key in ("command", "timeout", "description") if key in input}
        if listed := self._listed(script, plain):
            return listed
        commands = shell.commands(script, self._reach.workspace)
        ours = [command for command in commands if self._is_ours(command)]
        others = [command for command in commands if command not in ours]
        unserved = self._gated(ours, script)
        if reason := self._gated(others, script):
            return Decision("held", unserved or reason)
        local = all(re.match(_LOCAL, gated.as_line(command.words)) for command in others)
        local &= not any(os.path.exists(self._mark(command)) for command in ours)
        leaves = input.get(_OUTSIDE)
        if ours and (local or not leaves) and (served := self._serve(script, ours, plain)):
            return (
                Decision("held", unserved or gated.NETWORK) if served.kind == "denied" and leaves else served
            )
        if unserved or leaves:
            return Decision("held", unserved or "asks to run outside the sandbox")
        if self._sandbox.prepare() == "acceptEdits":
            return Decision("held", "runs a command with no sandbox")
        return closed or self._change(plain)

    def _listed(self, script: str, plain: Input) -> Decision | None:
        """One of APPROVED_COMMANDS, in any folder of the workspace but a repository that a run made."""
        workspace = self._reach.workspace
        if not self._job.settings.approved_commands or not (found := shell.alone(script, workspace)):
            return None
        words, folder = shell.without_folder(*found)
        folder = real(folder)
        anywhere = inside(folder, workspace) and grants.lists_command(self._job, words)
        if not anywhere and not (found[1] == workspace and grants.lists_command(self._job, found[0])):
            return None
        line = approved.as_owner(f"cd {shlex.quote(folder)} && {shlex.join(words)}", self._job)
        decision = self._before_leaving(plain | {"command": line, _OUTSIDE: True})
        return None if Repository(folder, self._job.settings).made_by_run else decision

    def _before_leaving(self, input: Input) -> Decision:
        """Before anything runs outside the sandbox: no other run is at work, and ours has planted nothing."""
        decision = self._change(input)
        self._sandbox.restore_gits()
        return decision

    def _gated(self, commands: list[shell.ShellCommand], script: str) -> str:
        """Why the first of them that needs a go does."""
        hosts, confined = grants.hosts(self._job), self._sandbox.mode == "sandbox"
        deletes = Deletes(script, commands, self._job, self._supervisor, self._reach, confined)
        for command in commands:
            reason = gated.why(command.words, hosts)
            if reason and not deletes.are_free(command, reason):
                return reason
        return gated.why_not_in_sandbox(command.words for command in commands) if confined else ""

    def _is_ours(self, command: shell.ShellCommand) -> bool:
        """Whether it has the form of a read or a push that we might make ourselves."""
        if not (command.span and command.folders):
            return False
        words, _ = shell.without_folder(command.words, "")
        if words[:2] == ["git", "push"]:
            return any(grant.kind == GrantKind.PUSH for grant in self._job.grants)
        return self._job.by_owner and self._job.settings.read_remotes and remote_reads.is_plain(words)

    def _mark(self, pull: shell.ShellCommand) -> str:
        """Left by a pull that failed, as one does that changes a protected file. It may then ask to leave."""
        return f"{self._failures}-{zlib.crc32(ascii(shell.without_folder(pull.words, '')[0]).encode())}"

    def _serve(self, script: str, ours: list[shell.ShellCommand], plain: Input) -> Decision | None:
        """None if one of them is not for the owner's remote, or comes first and is not covered."""
        merges = "pull" in ours[0].words  # which runs the project's filters
        if self._sandbox.prepare() == "acceptEdits" and (merges or not shell.alone(script, "")):
            return None
        if (decision := self._before_leaving(plain)).kind != "allowed":
            return decision
        every = [self._works(command) for command in ours]  # now, before the line can change a setting
        if not all(every):
            return None
        lines = {}
        for command, works in zip(ours, every, strict=True):
            try:
                first = shell.is_first(command, script)
                rest = works[command.folders[0]]() if first else self._when_reached(command, works)
            except RemoteFailed as error:
                return Decision("denied", self._unread(error))
            if rest is None or command.span is None:
                return None
            if "pull" in command.words:
                mark = shlex.quote(self._mark(command))
                rest = f"{self.pipes.script(rest)} || {{ code=$?; touch {mark} 2>/dev/null; exit $code; }}"
            lines[command.span] = self.pipes.script(rest)
        return Decision(
            "allowed", "with the owner's remote", plain | {"command": shell.replace(script, lines)}
        )

    def _works(self, command: shell.ShellCommand) -> dict[str, Work]:
        """For each folder in which it may start. Empty unless we can do it in the likeliest."""
        job, supervisor, works = self._job, self._supervisor, {}
        for start in filter(os.path.isdir, reversed(command.folders)):
            words, folder = shell.without_folder(command.words, start)
            repository = Repository(os.path.abspath(folder), job.settings)
            if words[1] == "push":
                work = self._push(repository, words[2:], partial(self._held, command, start))
            else:
                work = remote_reads.prepare(words, repository, self.pipes.place, job, supervisor)
            if work:
                works[start] = work
            elif not works:
                break
        return works

    def _push(self, repository: Repository, words: list[str], held: Callable[[], str]) -> Work | None:
        if not (push := standing_push.prepare(repository, words, self._job, self._supervisor)):
            return None
        if not repository.pre_push:
            return push.make
        if self._sandbox.mode != "sandbox":  # the hook runs the project's code
            return None

        def after_hook() -> str | None:
            if not (hook := push.hook()):
                return None
            passed, failed = (self.pipes.when_reached(w) for w in (lambda: push.make() or held(), held))
            return f"if {hook}; then {passed}; else {failed}; fi"

        return after_hook

    def _when_reached(self, command: shell.ShellCommand, works: dict[str, Work]) -> str:
        """The line is at work meanwhile and can swap any link, so we write nothing in the workspace."""

        def attempt(start: str) -> str:
            try:
                return works[start]() or self._held(command, start)
            except RemoteFailed as error:
                return _failing(self._unread(error))

        cases = (
            f"{shlex.quote(real(start))}) {self.pipes.when_reached(partial(attempt, start))};;"
            for start in works
        )
        return "\n".join(['case "$(pwd -P)" in', *cases, f"*) {_failing(_ELSEWHERE)};;", "esac"])

    def _held(self, push: shell.ShellCommand, start: str) -> str:
        """Only the push: the rest of its line has run."""
        words, folder = shell.without_folder(push.words, start)
        there = os.path.relpath(real(folder), self._reach.workspace)
        line = shlex.join(["git", *["-C", there] * (there != "."), *words[1:]])
        return _failing(f"{line}: {self._hold(line, gated.why(words, ()))}")

    def _unread(self, error: RemoteFailed) -> str:
        return self._job.settings.redact(f"the remote could not be read: {error}")


def may_use_remote(script: object) -> bool:
    """Then decide it while no other command runs: that one could forge the settings by which we connect."""
    with suppress(ValueError):
        found = shell.commands(script) if isinstance(script, str) and len(script) <= MAX_COMMAND else []
        return any(re.match(_WITH_REMOTE, gated.as_line(command.words)) for command in found)
    return False


def _failing(message: str) -> str:
    return f"printf '%s\\n' {shlex.quote(message)} >&2; exit 1"
