"""The codex worker: `codex exec` in codex's own sandbox, with resume.

codex cannot be asked before each call as claude is, so nothing is ever held for a go. What it cannot
promise is refused here, or said in the reply's notes.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from claude_mail import process
from claude_mail.agents import remarks, takeover
from claude_mail.agents.codex import profile
from claude_mail.agents.codex.calls import Calls
from claude_mail.agents.instructions import Instructions
from claude_mail.config import atomic
from claude_mail.errors import Problem
from claude_mail.job import Ending, Job, Outcome, Supervisor
from claude_mail.logs import log
from claude_mail.policy.paths import Reach, inside
from claude_mail.policy.sandbox import Sandbox
from claude_mail.process.child import Overlong
from claude_mail.text import one_line

TESTED_VERSION = "0.177"
_NO_APPROVALS = (
    "This desk runs codex, which cannot hold an action for a go. Its commands reach only granted hosts and "
    "write only in the workspace, where deletes run unasked."
)
# The first pattern that matches codex's last complaint decides.
_FAILURES = (
    (r"no rollout found|thread not found", Ending.NO_SESSION, "codex no longer has this thread's session."),
    (
        r"unexpected argument|unknown (configuration )?field|unknown feature",
        Ending.LOGGED_OUT,
        f"This version of codex cannot enforce our limits: install {TESTED_VERSION} on that machine.",
    ),
    (r"hit your usage limit", Ending.LIMITED, "codex has reached a usage limit."),
    (r"quota exceeded|out of credits", Ending.LOGGED_OUT, "codex's account cannot pay for the run."),
    (
        r"\b401\b|not logged in|(sign|log) in again",
        Ending.LOGGED_OUT,
        "codex is logged out. Run `codex login` on that machine.",
    ),
    (
        r"context window|context_length_exceeded",
        Ending.FAILED,
        "This is more than codex can read at once. Send less, in a new thread.",
    ),
    (
        r"status:? (408|429|5\d\d)|high demand|at capacity|disconnected|connection failed|sending request",
        Ending.OUTAGE,
        "codex could not get through to its API.",
    ),
)


def run(job: Job, supervisor: Supervisor) -> Outcome:
    """Never raises. The thread's id is put in `job.scratch / "session"` as soon as codex names it."""
    try:
        outcome = _run(job, supervisor)
    except Exception as error:
        if not isinstance(error, Problem | OSError):
            log.debug("the codex worker failed", exc_info=True)
        outcome = Outcome(Ending.FAILED, one_line(f"codex could not be run: {error}"))
    if outcome.ending is not Ending.NO_SESSION and job.resume and not outcome.session:
        outcome = outcome._replace(session=job.session)
    with suppress(Problem):  # fetching a secret may be what failed
        outcome = outcome._replace(text=job.settings.redact(outcome.text))
    return outcome


def _run(job: Job, supervisor: Supervisor) -> Outcome:
    env = process.environment(job.settings)
    program = process.find(job.settings.codex_bin, job.settings)
    if not program:
        cure = "Install it on that machine, or set CODEX_BIN to its path."
        return Outcome(Ending.LOGGED_OUT, f"codex was not found (as {job.settings.codex_bin}). {cure}")
    codex_home = Path(job.settings.values.text("CODEX_HOME", "~/.codex")).expanduser()
    for folder in (job.scratch, job.files, job.outbox, job.workspace.path, codex_home):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # the rules list only what exists
    reach = Reach(job)
    _refuse_what_cannot_be_kept(job, reach)
    no_changes = supervisor.before_change()  # now: what it may write is settled when it starts
    sandbox = Sandbox(job, reach, supervisor, mode="codex")
    sandbox.set_up_git()
    instructions = Instructions(job, supervisor, reach)
    rules = profile.filesystem(reach, sandbox, program, read_only=bool(no_changes))
    argv = [program, "exec", "--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules"]
    calls = None if no_changes else Calls(job.scratch, supervisor, sandbox)
    hooks = calls.config() if calls else {}
    argv += ["--strict-config", *profile.options(job, instructions, sandbox, rules, codex_home, hooks)]
    argv += ["resume", job.session, "-"] if job.resume else ["-"]
    # codex runs git outside its sandbox, and git would run any program that the repository names.
    env |= {
        "CODEX_HOME": str(_home_for(job, codex_home)),
        "CLAUDE_MAIL_AGENT": "poller",
        "GIT_DIR": os.devnull,
    }
    turn = _Turn(job, supervisor)
    with (
        _guarded(sandbox, not no_changes),
        _placeholders_removed(reach, rules, supervisor),
        process.Child(
            argv,
            cwd=job.workspace.path,
            env=env,
            scratch=job.scratch,
            halt=supervisor.halt,
            timeout=job.timeout,
        ) as child,
    ):
        child.send(job.prompt.encode(errors="replace"), last=True)
        for line in child.lines():
            if isinstance(line, Overlong) and line.count(b'"agent_message"'):
                turn.texts.append(remarks.TOO_LARGE)
            with suppress(ValueError, LookupError, TypeError):  # newer versions may say new things
                turn.hear(json.loads(line))
            if calls:
                calls.attend(child)
    supervisor.after_change()
    ending, text = turn.ending(child)
    return Outcome(
        ending,
        text.encode(errors="replace").decode(),  # JSON can spell half a character
        child.clock.seconds,
        turn.session,
        notes=(*_notes(job, rules, no_changes), *sandbox.notes),
        resume_command=takeover.command("codex", job.workspace.path, turn.session),
    )


def _refuse_what_cannot_be_kept(job: Job, reach: Reach) -> None:
    cure = 'give this desk agent = "claude"'
    if job.desk.kind == "answer":
        raise Problem(f"it cannot be kept from running commands, as an answer desk must be: {cure}")
    if job.settings.mode == "acceptEdits":
        raise Problem(f"CLAUDE_PERMISSION_MODE=acceptEdits holds each command, which codex cannot do: {cure}")
    if inside(reach.home, reach.workspace):
        raise Problem(
            f"it could add hidden files to the home folder: choose a workspace below that, or {cure}"
        )
    if odd := reach.unspellable:
        raise Problem(f"it would take {odd} for a pattern, and not protect it: rename that, or {cure}")


def _notes(job: Job, rules: dict[str, str], no_changes: str) -> Iterator[str]:
    settings = job.settings
    yield (
        f"codex ran read-only, as its changes could not have been undone: {no_changes}"
        if no_changes
        else _NO_APPROVALS
    )
    unused = {
        "SANDBOX_PORTS": settings.sandbox_ports,
        "APPROVED_COMMANDS": settings.approved_commands,
        "mcp.json": (settings.home / "mcp.json").exists(),
        "bypassPermissions": settings.mode == "bypassPermissions",
    }
    if names := [name for name, is_set in unused.items() if is_set]:
        yield f"Not applied to codex: {', '.join(names)}."
    denied = [path for path, access in rules.items() if access == "deny"]
    wanted = (p for p, access in rules.items() if access == "read" and not p.endswith("/persona.md"))
    if lost := [path for path in wanted if any(inside(path, place) for place in denied)]:
        yield (
            f"codex could not read {', '.join(lost[:3])}. "
            "Give it a workspace that does not hold our settings or state."
        )


def _home_for(job: Job, owners: Path) -> Path:
    """codex always loads the AGENTS.md of its home, so other senders get one with only the login."""
    if job.by_owner or not any(owners.glob("AGENTS*.md")):
        return owners
    home = job.settings.state_dir / "codex"
    for folder in (home, owners / "sessions"):
        folder.mkdir(0o700, exist_ok=True)
    for name in ("auth.json", "sessions"):
        with suppress(FileExistsError):
            (home / name).symlink_to(owners / name)
    return home


@contextmanager
def _guarded(sandbox: Sandbox, writes: bool) -> Iterator[None]:
    if writes:
        sandbox.begin()
    try:
        yield
    finally:
        if writes:
            sandbox.tidy()


@contextmanager
def _placeholders_removed(reach: Reach, rules: dict[str, str], supervisor: Supervisor) -> Iterator[None]:
    """To guard a path that does not exist, codex's sandbox makes an empty one, and may leave it."""
    own = (
        f"{folder}/{name}"
        for folder, access in rules.items()
        if access == "write"
        for name in (".agents", ".aws", ".codex", ".git")
    )
    guarded = (*own, *(path for path in rules if inside(path, reach.workspace)))
    missing = [path for path in guarded if not os.path.lexists(path)]
    for path in rules.keys() & missing:  # or two of its sandboxes race to make and remove it
        with suppress(OSError):
            Path(path).touch(0o444)  # as claude's are, so that they go after a kill too
    try:
        yield
    finally:
        if any(os.path.isdir(path) and inside(path, reach.workspace) for path in missing):
            supervisor.before_change()  # or they would be listed as added
        for path in missing:
            with suppress(OSError):
                if os.path.isdir(path):
                    os.rmdir(path)
                elif not os.lstat(path).st_size:
                    os.unlink(path)


class _Turn:
    def __init__(self, job: Job, supervisor: Supervisor) -> None:
        self.session = ""
        self._job, self._supervisor = job, supervisor
        self.texts: list[str] = []
        self._complaint = ""
        self._completed = False

    def hear(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(name)} if re.fullmatch(r"\w[\w-]*", name):
                self.session = name
                if not self._job.stage:
                    atomic.write(self._job.scratch / "session", name.encode())
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.texts.append(text.strip())
                self._supervisor.hear(text)
            case {"type": "item.started", "item": {"type": "command_execution", "command": str(command)}}:
                self._record(command)
            case {"type": "item.completed", "item": {"type": "file_change", "changes": list(changes)}}:
                self._record(", ".join(f"{change['kind']} {change['path']}" for change in changes))
            case {"type": "error", "message": str(said)} | {"error": {"message": str(said)}}:
                self._complaint = said
            case {"type": "turn.completed"}:
                self._completed = True

    def ending(self, child: process.Child) -> tuple[Ending, str]:
        if self._completed:
            last = "".join(self.texts[-1:])
            return Ending.DONE, last if self._job.stage else remarks.answer(self.texts, last)
        if child.stopped:
            return child.stopped, self._job.why_stopped("codex", child.stopped)
        if child.code < 0 or child.code > 128:
            return Ending.KILLED, "Something else on that machine ended codex before it finished."
        said = self._job.settings.redact(self._complaint or child.stderr.decode(errors="replace"))
        quoted = f" It said: {one_line(said[-500:])}" if said.strip() else ""
        for pattern, ending, text in _FAILURES:
            if re.search(pattern, said, re.IGNORECASE):
                return ending, text + quoted
        return Ending.FAILED, f"codex ended with exit status {child.code} and no answer.{quoted}"

    def _record(self, what: str) -> None:
        self._supervisor.record("allowed", one_line(f"codex: {self._job.settings.redact(what)}"))
