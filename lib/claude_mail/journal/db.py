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
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from claude_mail.config.settings import Settings
from claude_mail.errors import JournalProblem, Problem
from claude_mail.logs import log
from claude_mail.text import one_line

FORMAT = 1
FILE_NAME = "journal.sqlite"
IN_HAND = "state IN ('waiting', 'running', 'done')"  # requests whose mail is not marked seen yet
Row = sqlite3.Row

_SCHEMA = """
CREATE TABLE threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sender TEXT NOT NULL, desk TEXT NOT NULL, touched REAL NOT NULL,
    key TEXT NOT NULL,                      -- its first request's; names its folder
    session TEXT NOT NULL DEFAULT '',
    cost REAL NOT NULL DEFAULT 0,           -- of the session so far
    news TEXT NOT NULL DEFAULT ''           -- for the session's next turn
);
CREATE TABLE message_ids (                  -- by which a sender's next mail finds its thread
    message_id TEXT NOT NULL, sender TEXT NOT NULL,
    thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    PRIMARY KEY (message_id, sender)
) WITHOUT ROWID;
CREATE INDEX message_ids_by_thread ON message_ids (thread);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    key TEXT NOT NULL,                      -- names the mail's content, and the run's folders
    uidvalidity INTEGER NOT NULL, uid INTEGER NOT NULL, received REAL NOT NULL,
    sender TEXT NOT NULL, subject TEXT NOT NULL, message_id TEXT NOT NULL,
    word TEXT NOT NULL,                     -- go, no, stop, status, undo, or empty
    state TEXT NOT NULL DEFAULT 'waiting',  -- running, done (answer stored), closed (mail marked)
    started REAL, not_before REAL NOT NULL DEFAULT 0, paused_since REAL,
    why_waiting TEXT NOT NULL DEFAULT '',
    told TEXT NOT NULL DEFAULT '',          -- which notices the sender has had
    pauses INTEGER NOT NULL DEFAULT 0, interruptions INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0, cost REAL,
    spans TEXT NOT NULL DEFAULT '[]',       -- JSON: checkpoints before and after each stretch of changes
    held TEXT NOT NULL DEFAULT '[]',        -- JSON: actions held so far
    results TEXT                            -- JSON: what came of the actions that this mail approved
);
CREATE TABLE texts (                        -- apart, since a request's row is rewritten at each step
    id INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    mail TEXT NOT NULL,                     -- JSON: what was read from the mail
    answer TEXT NOT NULL DEFAULT ''
);
CREATE INDEX requests_by_state ON requests (state);
CREATE INDEX requests_by_thread ON requests (thread);
CREATE INDEX requests_by_start ON requests (started);
CREATE TABLE letters (                      -- what we send
    id INTEGER PRIMARY KEY AUTOINCREMENT, request INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
    kind TEXT NOT NULL,                     -- answer, notice
    recipient TEXT NOT NULL, message_id TEXT NOT NULL UNIQUE, created REAL NOT NULL,
    state TEXT NOT NULL,                    -- unsent, sent, refused, draft, filed
    tries INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT ''
);
CREATE INDEX letters_by_state ON letters (state);
CREATE INDEX letters_by_request ON letters (request);
CREATE TABLE letter_bytes (                 -- until the letter is filed
    letter INTEGER PRIMARY KEY REFERENCES letters ON DELETE CASCADE, raw BLOB NOT NULL
);
CREATE TABLE lists (                        -- held actions, as they were mailed to the owner
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    code TEXT NOT NULL, message_id TEXT NOT NULL, created REAL NOT NULL,
    actions TEXT NOT NULL,                  -- JSON
    state TEXT NOT NULL DEFAULT 'open'      -- used, refused, replaced, stopped
);
CREATE INDEX lists_by_thread ON lists (thread);
CREATE TABLE seen (                         -- against replays
    digest TEXT PRIMARY KEY, request INTEGER NOT NULL, time REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE skipped (                      -- unseen mail that is deferred, or left for a person
    uidvalidity INTEGER NOT NULL, uid INTEGER NOT NULL, since REAL NOT NULL, tries INTEGER NOT NULL,
    not_before REAL,                        -- none: left
    PRIMARY KEY (uidvalidity, uid)
) WITHOUT ROWID;
CREATE TABLE events (                       -- each mail's fate, each decision, each agent's action
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL,
    sender TEXT NOT NULL, subject TEXT NOT NULL, uid INTEGER, lock TEXT NOT NULL, trust TEXT NOT NULL,
    agent TEXT NOT NULL
);
CREATE INDEX events_by_kind ON events (kind, sender, time);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL, expires REAL) WITHOUT ROWID;
"""


class Damaged(JournalProblem):
    """The file is no longer a database. The pass sets it aside."""


class Journal:
    def __init__(self, settings: Settings, create: bool = True) -> None:
        """A reader passes create=False, and sees an empty journal where there is none yet."""
        self.settings = settings
        self.path = settings.state_dir / FILE_NAME
        self.noted: dict[str, int] = {}  # events of each kind since it was opened
        self._lock = threading.RLock()
        with self._errors():
            if create and not self.path.exists():
                settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
            self._inode = self.path.stat().st_ino if self.path.exists() else None
            file = self.path if self._inode else ":memory:"
            self._db = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
            self._db.row_factory = Row
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -500")
            if self._format() == 0:
                self._create()
            if self._format() != FORMAT:
                raise Problem(f"{self.path} has format {self._format()}, from a newer claude-mail: upgrade")

    def _format(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def _create(self) -> None:
        self._db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
        with self.transaction():
            if self._format() == 0:  # another process may have been first
                for statement in f"{_SCHEMA}PRAGMA user_version = {FORMAT}".split(";\n"):
                    self._db.execute(statement)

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

    def filed(self, letter: int) -> None:
        """The mailbox has this letter now, so its bytes can go."""
        with self.transaction():
            self.update("letters", letter, state="filed", error="")
            self.rows("DELETE FROM letter_bytes WHERE letter = ?", letter)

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
    ) -> None:
        """One event, as a row and as a log line, with our secrets taken out."""
        texts = {"detail": detail, "sender": sender, "subject": subject, "trust": trust, "agent": agent}
        redact = self.settings.redact
        clean = {name: text and one_line(redact(text[:8000]), 1000) for name, text in texts.items()}
        self.insert("events", time=time.time(), kind=kind, uid=uid, lock=lock, **clean)
        self.noted[kind] = self.noted.get(kind, 0) + 1
        about = [kind, f"uid {uid}" if uid else "", f"from {clean['sender']}" if sender else ""]
        log.log(level, "%s: %s", " ".join(filter(None, about)), clean["detail"])

    def note_on(self, request: Row, kind: str, detail: str, level: int = logging.INFO) -> None:
        who, subject, uid = request["sender"], request["subject"], request["uid"]
        self.note(kind, detail, sender=who, subject=subject, uid=uid, level=level)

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
