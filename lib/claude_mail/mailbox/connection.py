"""One caller's line to one mailbox, and the frame around every operation.

Results are plain lists and dicts, which both faces print as they are. For an agent, `operation` writes
the audit row and takes our secrets out of every string, so that no single operation can forget to.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, UsageError
from claude_mail.mail.dial import Connection, Dial
from claude_mail.text import one_line, printable

if TYPE_CHECKING:
    from claude_mail.gate.resolver import Resolver
    from claude_mail.journal.db import Journal
    from claude_mail.mail.imap import Imap

POLLER = "poller"  # the label of the agent that answers mail, which gets none of these tools
PAGE = 20  # mails in a list
BODY_BYTES = 50_000  # of a mail that is read
USES = ("Sent", "Drafts", "Trash", "Archive", "Junk")
_NOT_FOR_THE_POLLER = "a mailed request has no mailbox tools: to send mail, ask for the command to be held"
Data = dict[str, Any]
P = ParamSpec("P")
T = TypeVar("T")


class Refused(Problem):
    """An agent may not do this."""


class Mailbox:
    """Connects on first use, and again when the connection has gone. For one thread at a time."""

    def __init__(self, settings: Settings, agent: str | None) -> None:
        self.settings = settings
        self.agent = agent
        self._connection = Connection(lambda: self.settings.imap)
        self._stack = ExitStack()

    def __enter__(self) -> "Mailbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._stack.close()

    def dial(self) -> Dial:
        """Start to connect, so that the caller can import its operation meanwhile."""
        return self._connection.dial()

    @property
    def imap(self) -> "Imap":
        if not self._connection.kept and self.dial().is_alive():
            with suppress(Problem):
                _ = self.journal  # most operations end there, and now it costs nothing
        return self._connection.imap

    @cached_property
    def journal(self) -> "Journal":
        from claude_mail.journal.db import Journal

        return self._stack.enter_context(Journal(self.settings))

    @cached_property
    def resolver(self) -> "Resolver":
        from claude_mail.gate.resolver import Resolver

        return Resolver(self.settings.dns_server)

    def connected(self, work: Callable[[], T]) -> T:
        """`work` must be safe to repeat: it is, once, if a kept connection turns out to be dead."""
        if self._connection.kept:
            self._connection.kept.forget_folders()
        return self._connection.run(work)

    def folder(self, name: str = "") -> str:
        """`sent`, `trash` and so on mean the folder with that use, whatever the server calls it."""
        name = name or self.settings.folder
        if name.upper() == "INBOX":
            return "INBOX"
        if name != printable(name) or "\n" in name:
            raise UsageError(f"{one_line(name, 80)!r} is not a folder's name: see `claude-mail folders`")
        return (name.title() in USES and self.special(name.title())) or name

    def special(self, use: str, create: bool = False) -> str:
        """Gmail has no Archive: it archives into All Mail."""
        everything = (name for name, flags in self.imap.folders() if use == "Archive" and "\\All" in flags)
        return self.imap.special(use) or next(everything, "") or self.imap.special(use, create)

    def shown(self, value: Any) -> Any:
        """`value` as this caller may have it. Call it before cutting a text, or half a secret remains."""
        if isinstance(value, str):
            return printable(self.settings.redact(value) if self.agent else value)
        if isinstance(value, dict):
            return {name: self.shown(item) for name, item in value.items()}
        return [self.shown(item) for item in value] if isinstance(value, list | tuple) else value

    def require(self, allowed: object, otherwise: str) -> None:
        """A rule for agents alone."""
        if self.agent and not allowed:
            raise Refused(otherwise)

    def audit(self, kind: str, detail: str) -> None:
        if self.agent:
            self.journal.note(kind, detail, agent=self.agent, level=logging.DEBUG)


Operation = Callable[Concatenate[Mailbox, P], T]


def operation(name: str, repeatable: bool = True) -> Callable[[Operation[P, T]], Operation[P, T]]:
    def frame(function: Operation[P, T]) -> Operation[P, T]:
        @wraps(function)
        def framed(box: Mailbox, /, *args: P.args, **options: P.kwargs) -> T:
            def work() -> T:
                return function(box, *args, **options)

            given = (f"{option}={value}" for option, value in options.items() if value)
            asked = one_line(box.shown(" ".join([name, *map(str, args), *given])), 600)
            try:
                box.require(box.agent != POLLER, _NOT_FOR_THE_POLLER)
                result = box.connected(work) if repeatable else work()
            except Problem as problem:
                refused = isinstance(problem, Refused)
                box.audit("tool refused" if refused else "tool", f"{asked}: {problem}")
                raise type(problem)(box.shown(str(problem))) from None
            box.audit("tool", asked)
            shown: T = box.shown(result)
            return shown

        return framed

    return frame
