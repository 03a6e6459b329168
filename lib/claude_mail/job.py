"""What passes between the pass and a worker."""

import os
import threading
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.records import Action, Grant, Workspace
from claude_mail.text import duration


class Job(NamedTuple):
    """One turn of one thread. No text in it holds a secret of ours."""

    settings: Settings
    desk: Desk
    workspace: Workspace
    sender: str  # whose thread this is
    prompt: str  # what the agent is sent
    text: str  # what the sender newly wrote, for `/run`; empty when the turn is not a mail of theirs
    session: str  # a UUID
    resume: bool
    scratch: Path  # private to us, and the same on every attempt at this request
    files: Path  # the thread's own folder: the agent may read it, although it lies in STATE_DIR
    outbox: Path  # below `files`: the agent may write here what is to be attached
    timeout: float
    again: bool = False  # an earlier attempt at this request had started
    approved: tuple[Action, ...] = ()  # calls that the owner approved: allow each once
    grants: tuple[Grant, ...] = ()  # stored for this thread, or for its sender at its desk
    fork_of: str = ""  # a desk session, of which `session` starts as a copy
    stage: bool = False  # of a pipeline: its session is not the thread's

    @property
    def by_owner(self) -> bool:
        return self.sender == self.settings.owner

    def why_stopped(self, agent: str, stopped: "Ending") -> str:
        """For a run that we ended: HALTED or TIMED_OUT."""
        if stopped is Ending.HALTED:
            return "The run was stopped."
        return f"{agent} timed out after {duration(self.timeout)} (RUN_TIMEOUT). Reply to let it go on."


def session_id(digits: str = "") -> str:
    """A version 4 UUID, random or of 32 given hex digits. The uuid module takes 3 ms to load."""
    digits = digits or os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


class Ending(StrEnum):
    DONE = "done"
    FAILED = "failed"  # `text` says why, in plain words
    TIMED_OUT = "timed out"
    HALTED = "halted"  # by `Supervisor.halt`
    KILLED = "killed"  # by someone else's signal
    OUTAGE = "outage"  # no network, or the API is down: worth resuming soon
    LIMITED = "limited"  # a usage limit, until `resets_at`
    LOGGED_OUT = "logged out"  # or missing, or too old: the owner must act, and `text` says how
    NO_SESSION = "no session"  # `resume` named a session that is gone
    DECLINED = "declined"  # an answer desk leaves this mail for a person


PAUSES = (Ending.OUTAGE, Ending.LIMITED, Ending.LOGGED_OUT)


class Outcome(NamedTuple):
    ending: Ending
    text: str = ""
    seconds: float = 0.0  # on the clock: without sleep, waits for the workspace, or waits for the API
    session: str = ""  # the session to resume next time; empty if this run had none
    session_cost: float | None = None  # in dollars, over the session's whole life
    held: tuple[Action, ...] = ()
    unmade: int = 0  # of the approved calls
    notes: tuple[str, ...] = ()  # ours, for the reply
    resets_at: float = 0.0
    resume_command: str = ""  # continues the session at the desk
    news: str = ""  # for the session's next turn: what happened after this one
    silent: bool = False  # a pipeline had no output, and `text` only says so


class Correction(NamedTuple):
    """A later mail of the sender's, for the agent's next model call."""

    request: int
    prompt: str


class OwnTool(NamedTuple):
    """One of our own, which the agent calls as `mcp__mail__NAME`.

    `call` checks its input, and raises a Problem that is worded for the model. It returns what the model is
    told or, if `needs_go`, changes nothing and returns the action to hold.
    """

    name: str
    description: str
    schema: dict[str, Any]
    call: Callable[[dict[str, Any]], str | Action]
    needs_go: bool = False


class Supervisor:
    """A worker's line to whoever started it. The pass overrides these; alone, they do nothing."""

    def __init__(self) -> None:
        self.halt = threading.Event()
        self.held: list[Action] = []  # by this run
        self.when_quiet: list[Callable[[], None]] = []  # `after_change` calls each first
        self.tools: Sequence[OwnTool] = ()
        self._facts: dict[str, Any] = {}

    def before_change(self) -> str:
        """Call before every edit or command, with the clock stopped: it may wait for the workspace.

        Returns nothing when the change can be undone, and otherwise why it has to be held.
        """
        return ""

    def after_change(self) -> None:
        """Call once every allowed edit and command has ended, and no process that one left is alive."""
        for call in self.when_quiet:
            call()

    def read_only(self) -> Sequence[str]:
        """What is too large to keep a copy of, so changing it takes a go. Exact after `before_change`."""
        return ()

    def made_here(self, path: str) -> bool:
        """Whether this thread's runs made that file, or that folder and all that is in it."""
        return False

    def written_by_other(self, path: str) -> bool:
        """Whether another sender's run wrote what that file now holds, and the owner has not seen it."""
        return False

    def record(self, kind: str, detail: str) -> None:
        """A row in the journal: a tool call "allowed", "held" or "denied", or a pipeline's "stage"."""

    def spend(self, dollars: float) -> None:
        """A cost outside the thread's session: that of a pipeline's agent stage."""

    def hold(self, action: Action) -> None:
        """Call at once, in case the run never ends. The same action is held only once."""
        if not any(map(action.same_as, self.held)):
            self.held.append(action)

    def use(self, grant: Grant, detail: str) -> None:
        """A stored grant let something through, which is logged and listed in the reply."""

    def note(self, text: str) -> None:
        """A line of ours for the reply."""

    def hear(self, words: str) -> None:
        """The agent's latest words, for the progress mail."""

    def corrections(self) -> list[Correction]:
        """Those that have come since the last call. Ask only while the agent can still take one."""
        return []

    def took(self, correction: Correction) -> None:
        """The agent has this one in its conversation. Any other becomes the thread's next request."""

    def recall(self, name: str) -> Any:
        """What `remember` kept, or None."""
        return self._facts.get(name)

    def remember(self, name: str, value: Any) -> None:
        """Keep a JSON value for all later runs of any thread, where no run can change it."""
        self._facts[name] = value
