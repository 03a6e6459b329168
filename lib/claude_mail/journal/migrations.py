"""Numbered steps on `user_version`: `formats/N.sql` makes format N from the one before.

All steps are one transaction, so a kill leaves the old format whole. New journals are built the same way.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

_STEPS = Path(__file__).with_name("formats")


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, to: int) -> None:
    if format_of(db) == 0:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    db.execute("PRAGMA foreign_keys = OFF")  # or rebuilding `requests` would delete unsent answers
    db.execute("PRAGMA legacy_alter_table = OFF")  # with Apple's default, references keep a table's old name
    db.execute("BEGIN IMMEDIATE")
    try:
        for number in range(format_of(db) + 1, to + 1):  # another process may have been first
            statement = ""
            for line in (_STEPS / f"{number}.sql").read_text("utf-8").splitlines(keepends=True):
                statement += line
                if sqlite3.complete_statement(statement):  # executescript would commit first
                    db.execute(statement)
                    statement = ""
            db.execute(f"PRAGMA user_version = {number}")
        db.commit()
    finally:
        db.rollback()


def back_up(db: sqlite3.Connection, folder: Path) -> None:
    """As `journal-format-N.sqlite`, which the release that wrote it can open."""
    kept = folder / f"journal-format-{format_of(db)}.sqlite"
    partial = kept.with_suffix(".new")
    partial.unlink(missing_ok=True)
    partial.touch(0o600)
    try:
        db.execute("VACUUM INTO ?", (str(partial),))
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(kept)
    finally:
        partial.unlink(missing_ok=True)


def in_memory(db: sqlite3.Connection, to: int) -> sqlite3.Connection:
    """A migrated copy, for a reader. `db` is closed."""
    copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    with closing(db):
        db.backup(copy)
    migrate(copy, to)
    return copy
