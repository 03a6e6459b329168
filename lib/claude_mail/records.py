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
