"""A recorded request: its rows in the journal, and its folders."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.job import session_id
from claude_mail.journal.db import Journal
from claude_mail.text import printable


class Mail(NamedTuple):
    """What was read from the mail, so that the request outlives it. Our secrets are out of the texts."""

    subject: str  # as the sender wrote it, phrase and all: for the reply alone
    topic: str  # the subject as the agent may see it
    text: str
    references: Sequence[str]
    in_reply_to: str
    files: Sequence[str] = ()
    unreadable: str = ""  # why there is no text
    picks: Sequence[int] = ()  # of `go 1, 3`
    held_list: int | None = None  # the list that a go or no is tied to
    lost: bool = False  # it had been started under a journal that is gone


class Request:
    """A snapshot: `update` writes through and takes a new one."""

    def __init__(self, settings: Settings, journal: Journal, request_id: int) -> None:
        self.settings, self.journal, self.id = settings, journal, request_id
        self.row = journal.get("requests", request_id)
        self.thread = journal.get("threads", self.row["thread"])
        self.mail = Mail(**json.loads(journal.get("texts", request_id)["mail"]))
        self.sender: str = self.row["sender"]  # the owner, when they answer a list in someone else's thread
        self.scratch = scratch_of(settings, self.row["key"])
        self.files = files_of(settings, self.thread["key"])
        self.outbox = self.files / self.row["key"] / "outbox"

    @property
    def desk(self) -> Desk:
        """If its desk has been removed since, `admissible` is false and nothing runs."""
        return self.settings.desk(self.thread["desk"]) or self.settings.desks[-1]

    def admissible(self) -> bool:
        """The settings may have changed while it waited."""
        desk, sender = self.settings.desk(self.thread["desk"]), self.thread["sender"]
        if desk is None or not desk.serves(sender):
            return False
        return desk.kind == "answer" or all(self.settings.contacts.may(a, "x") for a in (sender, self.sender))

    def update(self, **columns: object) -> None:
        self.journal.update("requests", self.id, **columns)
        self.reload()

    def reload(self) -> None:
        self.row = self.journal.get("requests", self.id)

    def update_thread(self, **columns: object) -> None:
        self.journal.update("threads", self.thread["id"], **columns)
        self.thread = self.journal.get("threads", self.thread["id"])

    def note(self, kind: str, detail: str) -> None:
        self.journal.note_on(self.row, kind, detail)

    def tell_session(self, news: str) -> None:
        """On its next turn."""
        self.journal.rows(
            "UPDATE threads SET news = news || ? WHERE id = ?", f"{printable(news)}\n\n", self.thread["id"]
        )

    @property
    def session(self) -> str:
        """That of an earlier attempt, else the thread's, else one that follows from the mail alone."""
        marker = marker_of(self.settings, self.row["key"])
        started = marker.read_text().strip() if marker.exists() else ""
        return started or self.thread["session"] or session_id(self.row["key"])


def scratch_of(settings: Settings, key: str) -> Path:
    return settings.state_dir / "runs" / key


def marker_of(settings: Settings, key: str) -> Path:
    """Holds the session of a request that has started, and outlives a lost journal."""
    return scratch_of(settings, key) / "session"


def files_of(settings: Settings, thread_key: str) -> Path:
    return settings.state_dir / "files" / thread_key
