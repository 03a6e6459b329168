"""What the journal keeps, as immutable values that hold no journal."""

from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple


class Workspace(NamedTuple):
    path: Path  # where runs work
    source: Path  # the owner's folder: the same, unless `path` is a thread's checkout of it

    @property
    def is_checkout(self) -> bool:
        return self.path != self.source


class GrantKind(StrEnum):
    HOST = "host"  # sandboxed commands may reach it
    TOOL = "tool"  # of an MCP server
    PUSH = "push"  # to one repository's remote


class Grant(NamedTuple):
    """Something that needs no go any more. Only the owner's go makes one."""

    kind: GrantKind
    pattern: str  # which host, tool or remote: only `policy/grants` reads it
    meaning: str  # all that it allows, for the owner
    id: int = 0  # the rest is the journal's
    sender: str = ""
    desk: str = ""
    thread: int | None = None  # none: it stands, in each of that sender's threads at that desk


class ActionKind(StrEnum):
    COMMAND = "command"  # we run it, outside the sandbox
    PIPELINE = "pipeline"  # we run it
    CALL = "call"  # the agent may make it once
    HOST = "host"  # its `grants` are kept for the thread
    OWN = "own"  # one of our own tools or words, named by `tool`


class Action(NamedTuple):
    """Something that waits for the owner's go."""

    kind: ActionKind
    text: str  # exactly what will happen, whole
    folder: str
    reason: str  # why it is held, in a few words
    tool: str
    input: dict[str, Any]
    details: tuple[str, ...] = ()  # what else the owner should see, such as a push's remote and commits
    seal: str = ""  # a digest of what the details rest on, to tell whether that has changed since
    grants: tuple[Grant, ...] = ()  # what `go always` would keep

    def same_as(self, other: "Action") -> bool:
        return (self.tool, self.text, self.folder) == (other.tool, other.text, other.folder)


class HeldState(StrEnum):
    WAITING = "waiting"
    USED = "used"
    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    STOPPED = "stopped"
    EXPIRED = "expired"


class Held(NamedTuple):
    """One action on a thread's list. Held again after a go or a no, it is a new one."""

    id: int
    number: int  # which it keeps while it waits
    action: Action
    state: HeldState
    shown: bool  # the owner has been mailed it


class Approval(NamedTuple):
    """A list as one mail showed it to the owner. A go in answer to that mail counts for this and no more."""

    thread: int
    code: str
    message_id: str
    actions: tuple[Held, ...]  # each as it was shown, with the state that it has now
    changes_until: float  # what runs had changed in the workspace by then was shown too
    takes_yes: bool = False  # "yes" can mean nothing else there
    excused: str = ""  # words that it quoted as being in the way: its own code counts in spite of them
    id: int = 0


class Carried(NamedTuple):
    """What came of one approved action."""

    number: int
    text: str
    state: str  # runs/approvals has their meanings
    output: str = ""


class Thread(NamedTuple):
    id: int
    key: str  # its first request's; names its folder
    sender: str
    desk: str
    session: str
    cost: float  # of the session so far
    news: str  # for the session's next turn
    source: Path | None  # its project; none for the desk's workspace
    checkout: Path | None
    model: str
    fork_of: str  # the desk session that it continues

    def workspace(self, of_desk: Path) -> Workspace:
        source = self.source or of_desk
        return Workspace(self.checkout or source, source)


class Mail(NamedTuple):
    uidvalidity: int
    uid: int
    message_id: str


class Task(NamedTuple):
    id: str
    due: float


Origin = Mail | Task | None  # none: a command at the desk


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    JOINED = "joined"  # it steers another request's run
    DONE = "done"  # its answer is stored
    CLOSED = "closed"  # its mail is marked


OWED = (State.WAITING, State.RUNNING, State.JOINED)  # an answer


class WaitReason(StrEnum):
    HOURLY_LIMIT = "hourly_limit"
    OUTAGE = "outage"
    LOGIN = "login"
    USAGE_LIMIT = "usage_limit"
    WORKSPACE = "workspace"  # of a request that is running

    @property
    def meaning(self) -> str:
        return {
            "hourly_limit": "the hourly limit",
            "outage": "the network or the API",
            "login": "the agent's login",
            "usage_limit": "the usage limit",
            "workspace": "the workspace",
        }[self]


class Wait(NamedTuple):
    reason: WaitReason
    until: float


class Request(NamedTuple):
    id: int
    key: str  # from its content, so that its folders are found again even if the journal is lost
    thread: int
    origin: Origin
    sender: str  # the owner, when they answer a list in someone else's thread
    subject: str
    word: str  # one that we act on ourselves, or empty
    state: State
    wait: Wait | None
    stopped: bool
    received: float
    started: float | None
    paused_since: float | None
    pauses: int
    interruptions: int
    told: tuple[str, ...]  # the notices that its sender has had
    seconds: float
    cost: float | None
    results: tuple[Carried, ...] | None  # once it has spent an approval


class Contents(NamedTuple):
    """What was read from a request's mail, so that the request outlives it. No secret is in the texts."""

    subject: str  # as the sender wrote it, phrase and all: for the reply alone
    topic: str  # the subject as the agent may see it
    text: str
    references: tuple[str, ...] = ()
    in_reply_to: str = ""
    sent: float | None = None  # when it reached the mailbox
    files: tuple[str, ...] = ()
    history: str = ""  # a file with quoted text that is not ours
    notes: tuple[str, ...] = ()  # for the reply
    unreadable: str = ""  # why there is no text
    lost: bool = False  # it had been started under a journal that is gone
    picks: tuple[int, ...] = ()  # of `go 1, 3`
    always: bool = False  # `go always`
    argument: str = ""  # of another word
    approval: int | None = None  # which a go or a no is tied to
    refusal: str = ""  # why its word does nothing
    doubted: str = ""  # the word that it looks like,
    doubt: str = ""  # and the sender's words that keep it from counting


class Button(NamedTuple):
    """A `mailto:` link in a mail of ours. Its code cannot be guessed, and works once, for its recipient."""

    code: str
    word: str
    recipient: str
    subject: str  # of the mail that it opens, without the phrase
    request: int
    message_id: str = ""  # of the mail that has it
    used: bool = False
    excused: str = ""  # as for an approval


class Sending(StrEnum):
    UNSENT = "unsent"
    SENT = "sent"
    DRAFT = "draft"
    FILED = "filed"  # in Sent or Drafts
    REFUSED = "refused"


class Outgoing(NamedTuple):
    id: int
    request: int
    kind: str  # answer or notice
    recipient: str
    message_id: str
    created: float
    state: Sending
    tries: int
    error: str


class Ready(NamedTuple):
    """A mail of ours that is composed, and not yet stored."""

    recipient: str
    message_id: str
    raw: bytes
    subject: str  # these two as a reply would quote them, with our secrets hidden
    text: str
    draft: bool = False
    buttons: tuple[Button, ...] = ()


class Event(NamedTuple):
    id: int
    time: float
    kind: str
    uid: int | None
    sender: str
    subject: str
    detail: str
    lock: str
    trust: str
    agent: str
