"""The journal: one SQLite file for what a mailbox cannot hold.

Every write is on disk when it returns. Threads may share one `Journal`. Losing the file loses
threads' sessions and unsent answers, but never reruns a mail that is marked seen.
"""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from claude_mail.config.settings import Settings
from claude_mail.errors import JournalProblem, Problem
from claude_mail.journal import lock
from claude_mail.logs import log
from claude_mail.text import one_line

FORMAT = 2
FILE_NAME = "journal.sqlite"

Row = sqlite3.Row


class Damaged(JournalProblem):
    """The file is no longer a database. The pass sets it aside."""


class Journal:
    """Its methods that take SQL or give rows are for this package alone."""

    def __init__(self, settings: Settings, create: bool = True, locked: bool = False) -> None:
        """A reader passes create=False: it changes no file, and sees an empty journal where there is none.

        `locked` says that the caller holds the pass's lock.
        """
        self.settings = settings
        self.path = settings.state_dir / FILE_NAME
        self.noted: dict[str, int] = {}  # events of each kind since it was opened
        self._lock = threading.RLock()
        self._format = FORMAT
        with self._errors():
            if create and not self.path.exists():
                settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
            self._inode = self.path.stat().st_ino if self.path.exists() else None
            file = self.path if self._inode else ":memory:"
            self._db = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
            found = self.value("PRAGMA user_version")
            if found > FORMAT:
                raise Problem(f"{self.path} has format {found}, from a newer claude-mail: upgrade")
            if found < FORMAT:
                self._migrate(found, create, locked)
            self._db.row_factory = Row
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -500")

    def _migrate(self, found: int, create: bool, locked: bool) -> None:
        """Under the pass's lock, since a pass of the release before may be at work in the old format."""
        from claude_mail.journal import migrations

        if not create:
            self._db = migrations.in_memory(self._db, FORMAT)
            return
        with nullcontext(True) if locked or not found else lock.held(self.settings) as alone:
            if alone and 0 < migrations.format_of(self._db) < FORMAT:
                migrations.back_up(self._db, self.settings.state_dir)
            if alone:
                migrations.migrate(self._db, FORMAT)
        self._format = migrations.format_of(self._db)  # facts and events work in any

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise Damaged(f"the journal {self.path} is damaged ({error})") from None
            cure = "is the disk full, or STATE_DIR not writable? Waiting mail is kept"
            if self._format < FORMAT:
                cure = "an older claude-mail still uses it. End its `watch`, or let its pass finish"
            raise JournalProblem(f"cannot use the journal {self.path} ({error}): {cure}") from None

    def vanished(self) -> bool:
        """SQLite goes on writing to a file that was deleted."""
        return not self.path.exists() or self.path.stat().st_ino != self._inode

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and alone among threads and processes. An inner one joins the outer."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            try:  # around BEGIN too: a signal just after it must not leave other threads' writes uncommitted
                self.rows("BEGIN IMMEDIATE")
                yield
                self.rows("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.rollback()

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        with self._lock, self._errors():
            return self._db.execute(sql, parameters).fetchall()

    def row(self, sql: str, *parameters: object) -> Row | None:
        return next(iter(self.rows(sql, *parameters)), None)

    def value(self, sql: str, *parameters: object) -> Any:
        row = self.row(sql, *parameters)
        return row[0] if row else None

    def get(self, table: str, row_id: int) -> Row:
        return self.rows(f"SELECT * FROM {table} WHERE id = ?", row_id)[0]

    def insert(self, table: str, **columns: object) -> int:
        """Replaces a row with the same key. Returns the new row's id."""
        sql = f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({marks(list(columns))})"
        with self._lock, self._errors():
            return self._db.execute(sql, tuple(columns.values())).lastrowid or 0

    def update(self, table: str, row_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.rows(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), row_id)

    def note(
        self,
        kind: str,
        detail: str,
        *,
        sender: str = "",
        subject: str = "",
        uid: int | None = None,
        lock: str = "",
        trust: str = "",
        agent: str = "",
        level: int = logging.INFO,
        request: int | None = None,
        quiet: bool = False,
    ) -> None:
        """One event, as a row and as a log line, with our secrets taken out."""
        texts = {"detail": detail, "sender": sender, "subject": subject, "trust": trust, "agent": agent}
        redact = self.settings.redact
        clean = {name: text and one_line(redact(text[:8000]), 1000) for name, text in texts.items()}
        links = {name: value for name, value in {"request": request, "quiet": quiet}.items() if value}
        self.insert("events", time=time.time(), kind=kind, uid=uid, lock=lock, **clean, **links)
        self.noted[kind] = self.noted.get(kind, 0) + 1
        about = [kind, f"uid {uid}" if uid else "", f"from {clean['sender']}" if sender else ""]
        log.log(level, "%s: %s", " ".join(filter(None, about)), clean["detail"])

    def fact(self, name: str) -> Any:
        value = self.value(
            "SELECT value FROM facts WHERE name = ? AND ifnull(expires > ?, 1)", name, time.time()
        )
        return None if value is None else json.loads(value)

    def remember(self, name: str, value: object, seconds: float | None = None) -> None:
        expires = None if seconds is None else time.time() + seconds
        self.insert("facts", name=name, value=json.dumps(value), expires=expires)

    def forget(self, name: str) -> None:
        self.rows("DELETE FROM facts WHERE name = ?", name)


def marks(items: Sequence[object]) -> str:
    return ", ".join("?" * len(items))


def set_aside(state_dir: Path) -> Path:
    """Keep a damaged journal, whose unsent answers a person may still dig out."""
    kept = state_dir / f"journal-damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite"
    for suffix in ("-wal", "-shm", ""):
        if (file := state_dir / (FILE_NAME + suffix)).exists():
            os.replace(file, f"{kept}{suffix}")
    return kept
