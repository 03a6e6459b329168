"""How one shell command is decided, and what runs in its place where we have done a part of it ourselves."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path

from claude_mail.job import Job, Supervisor
from claude_mail.policy import approved, gated, grants, owner, remote_reads, shell, standing_push
from claude_mail.policy.decision import Decision, Input
from claude_mail.policy.deletes import Deletes
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.pipes import Pipes
from claude_mail.policy.remote import GitFailed
from claude_mail.policy.repository import Repository
from claude_mail.policy.sandbox import Sandbox
from claude_mail.records import GrantKind

MAX_COMMAND = 200_000
_OUTSIDE = "dangerouslyDisableSandbox"
# What goes with a read in one line, and neither changes what that reads nor needs to leave the sandbox.
_ONLY_SHOWS = r"(cd|echo|printf|true|cat|head|tail|grep|jq|wc|sort|git (status|log|diff|show|rev-parse))( |$)"


class Commands:
    """`change` is the policy's: it allows that input once what it changes can be undone."""

    def __init__(
        self,
        job: Job,
        supervisor: Supervisor,
        reach: Reach,
        sandbox: Sandbox,
        change: Callable[[Input], Decision],
    ) -> None:
        self._job, self._supervisor, self._reach, self._sandbox = job, supervisor, reach, sandbox
        self._change = change
        self.pipes = Pipes(reach.shell_files)
        self._pulled: set[str] = set()  # folders

    def decide(self, script: str, input: Input, closed: Decision | None) -> Decision:
        """`closed` is the answer if it is to run in the sandbox, which lacks a host that it names."""
        if len(script) > MAX_COMMAND or "\0" in script:
            return Decision("denied", "that is too long for a command, or holds a NUL; write a file")
        plain: Input = {key: input[key] for key in ("command", "timeout", "description") if key in input}
        if listed := self._listed(script, plain):
            return listed
        commands = shell.commands(script, self._reach.workspace)
        ours = [command for command in commands if self._is_ours(command, script)]
        others = [command for command in commands if command not in ours]
        unserved = self._gated(ours, script)
        if reason := self._gated(others, script):
            return Decision("held", unserved or reason)
        local = all(re.match(f"git |{_ONLY_SHOWS}", gated.as_line(command.words)) for command in others)
        leaves = input.get(_OUTSIDE)
        pulls = {real(shell.without_folder(c.words, c.folders[-1])[1]) for c in ours if "pull" in c.words}
        local &= self._pulled.isdisjoint(pulls)  # the sandbox refuses a merge that changes a protected file
        self._pulled |= pulls
        if ours and (local or not leaves) and (served := self._serve(script, ours, commands, plain)):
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

    def _gated(self, commands: list[shell.Command], script: str) -> str:
        """Why the first of them that needs a go does."""
        hosts, confined = grants.hosts(self._job), self._sandbox.mode == "sandbox"
        deletes = Deletes(script, self._job, self._supervisor, self._reach, confined)
        # After a move, a name no longer stands for the file that we would judge.
        moves = any(re.match(r"(mv|ln|git mv)( |$)", gated.as_line(command.words)) for command in commands)
        judged = self._job.workspace.is_checkout or not moves
        for command in commands:
            reason = gated.why(command.words, hosts)
            if reason and not (reason == gated.DELETES and judged and deletes.are_free(command)):
                return reason
        return gated.why_not_in_sandbox(command.words for command in commands) if confined else ""

    def _is_ours(self, command: shell.Command, script: str) -> bool:
        """Whether it has the form of a read or a push that we might make ourselves."""
        if not (command.span and command.folders):
            return False
        words, _ = shell.without_folder(command.words, "")
        if words[:2] == ["git", "push"]:  # it is made before the line starts, so it must come first
            standing = any(grant.kind == GrantKind.PUSH for grant in self._job.grants)
            return standing and shell.is_first(command, script)
        return self._job.by_owner and self._job.settings.read_remotes and remote_reads.is_plain(words)

    def _serve(
        self, script: str, ours: list[shell.Command], every: list[shell.Command], plain: Input
    ) -> Decision | None:
        """None if one of them is not for the owner's remote, or not covered."""
        job, supervisor = self._job, self._supervisor
        merges = "pull" in ours[0].words  # which runs the project's filters
        if self._sandbox.prepare() == "acceptEdits" and (merges or not shell.alone(script, "")):
            return None
        views = [command for command in ours if command.words[0] == "gh"]
        earlier = [c for c in every[: every.index(views[-1])] if c not in ours] if views else []
        if not all(re.match(_ONLY_SHOWS, gated.as_line(c.words)) for c in earlier):
            return Decision(
                "denied", "gh is asked before the rest of the line runs, so give it a call of its own"
            )
        if (decision := self._before_leaving(plain)).kind != "allowed":
            return decision
        lines = {}
        for command in sorted(ours, key=lambda command: "push" in command.words):  # no failure may follow one
            words, folder = shell.without_folder(command.words, command.folders[-1])
            repository = Repository(os.path.abspath(folder), job.settings)
            place = Path(tempfile.mkdtemp(dir=self._reach.shell_files))
            try:
                if words[1] == "push":
                    rest = standing_push.attempt(repository, words[2:], job, supervisor)
                else:
                    rest = remote_reads.serve(words, repository, place, job, supervisor)
            except GitFailed as error:
                return Decision("denied", job.settings.redact(f"the remote could not be read: {error}"))
            if rest is None or command.span is None:
                return None
            lines[command.span] = shlex.quote(str(owner.write_script(place / "rest", rest)))
        return Decision(
            "allowed", "with the owner's remote", plain | {"command": shell.replace(script, lines)}
        )
