"""One request with its thread, desk and folders, and the little that `runs/` asks of the pass."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.job import Job, session_id
from claude_mail.journal import grants, requests, threads
from claude_mail.journal.db import Journal
from claude_mail.policy import secrets
from claude_mail.records import Workspace


class Mailer(Protocol):
    def expect(self) -> None:
        """An answer is coming."""

    def send_due(self) -> None:
        """A mail has been stored."""

    def size_limit(self) -> int: ...


class Context:
    """`request` and `thread` are as they were at the last `reload`."""

    def __init__(self, settings: Settings, journal: Journal, request: int) -> None:
        self.settings, self.journal, self.id = settings, journal, request
        self.reload()
        self.contents = requests.contents(journal, request)
        self.scratch = scratch_of(settings, self.request.key)
        self.files = files_of(settings, self.thread.key)
        self.outbox = self.files / self.request.key / "outbox"

    def reload(self) -> None:
        self.request = requests.get(self.journal, self.id)
        self.thread = threads.get(self.journal, self.request.thread)

    @property
    def desk(self) -> Desk:
        """If its desk has been removed since, `admissible` is false and nothing runs."""
        desk = self.settings.desk(self.thread.desk) or self.settings.desks[-1]
        return desk._replace(model=self.thread.model or desk.model)

    @property
    def workspace(self) -> Workspace:
        return self.thread.workspace(self.desk.workspace)

    @property
    def by_owner(self) -> bool:
        return self.request.sender == self.settings.owner

    def redactor(self) -> Callable[[str], str]:
        """For all that is mailed. It knows the workspace's secrets as they are now, so it costs a walk."""
        return secrets.redactor(self.settings, self.workspace)

    def admissible(self) -> bool:
        """The settings may have changed while it waited."""
        desk, people = self.settings.desk(self.thread.desk), (self.thread.sender, self.request.sender)
        if desk is None or not desk.serves(self.thread.sender):
            return False
        return desk.kind == "answer" or all(self.settings.contacts.may(person, "x") for person in people)

    def note(self, kind: str, detail: str) -> None:
        requests.note(self.journal, self.request, kind, detail)

    def tell_session(self, news: str) -> None:
        """On its next turn."""
        threads.tell(self.journal, self.thread.id, news)

    @property
    def session(self) -> str:
        """That of an earlier attempt, else the thread's, else one that follows from the mail alone."""
        marker = marker_of(self.settings, self.request.key)
        started = marker.read_text().strip() if marker.exists() else ""
        return started or self.thread.session or session_id(self.request.key)

    def job(self) -> Job:
        """Its thread's next turn, with nothing asked yet."""
        return Job(
            settings=self.settings,
            desk=self.desk,
            workspace=self.workspace,
            sender=self.thread.sender,
            prompt="",
            text="",
            session=self.session,
            resume=bool(self.thread.session),
            scratch=self.scratch,
            files=self.files,
            outbox=self.outbox,
            timeout=max(self.settings.run_timeout - self.request.seconds, 1),
            grants=grants.for_thread(self.journal, self.thread),
            fork_of="" if self.thread.session else self.thread.fork_of,
        )

    def forget_session(self) -> None:
        """The thread has been given another."""
        marker_of(self.settings, self.request.key).unlink(missing_ok=True)
        self.reload()


def scratch_of(settings: Settings, key: str) -> Path:
    return settings.layout.runs / key


def marker_of(settings: Settings, key: str) -> Path:
    """Holds the session of a request that has started, and outlives a lost journal."""
    return scratch_of(settings, key) / "session"


def files_of(settings: Settings, thread_key: str) -> Path:
    return settings.layout.files / thread_key
