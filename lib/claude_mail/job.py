"""What passes between the pass and a worker."""

import os
import threading
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.text import duration


class Action(NamedTuple):
    """Something that waits for the owner's go. The journal stores it as JSON."""

    kind: str  # "command" and "pipeline" are carried out by us; a "call" is granted to the agent once
    text: str  # exactly what will happen, whole
    folder: str
    reason: str  # why it is held, in a few words
    tool: str
    input: dict[str, Any]
    details: tuple[str, ...] = ()  # what else the owner should see, such as a push's remote and commits
    seal: str = ""  # a digest of what the details rest on, to tell whether that has changed since


class Job(NamedTuple):
    """One turn of one thread. No text in it holds a secret of ours."""

    settings: Settings
    desk: Desk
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
    grants: tuple[Action, ...] = ()  # calls that the owner approved: allow each once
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


class Outcome(NamedTuple):
    ending: Ending
    text: str = ""
    seconds: float = 0.0  # on the clock: without sleep, waits for the workspace, or waits for the API
    session: str = ""  # the session to resume next time; empty if this run had none
    session_cost: float | None = None  # in dollars, over the session's whole life
    held: tuple[Action, ...] = ()
    unused_grants: int = 0
    notes: tuple[str, ...] = ()  # ours, for the reply
    resets_at: float = 0.0
    resume_command: str = ""  # continues the session at the desk
    news: str = ""  # for the session's next turn: what happened after this one


class Supervisor:
    """A worker's line to whoever started it. The pass overrides these; alone, they do nothing."""

    def __init__(self) -> None:
        self.halt = threading.Event()

    def before_change(self) -> str:
        """Call before every edit or command, with the clock stopped: it may wait for the workspace.

        Returns nothing when the change can be undone, and otherwise why it has to be held.
        """
        return ""

    def record(self, kind: str, detail: str) -> None:
        """A row in the journal: a tool call "allowed", "held" or "denied", or a pipeline's "stage"."""

    def spend(self, dollars: float) -> None:
        """A cost outside the thread's session: that of a pipeline's agent stage."""

    def hold(self, action: Action) -> None:
        """Told at once of each action that will be in `Outcome.held`, in case the run never gets there."""
