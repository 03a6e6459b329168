"""What format 1 stored opens whole. `format-1.sql` is a dump of what `released.store_state` left."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from claude_mail.errors import Problem
from claude_mail.journal import approvals, lock, migrations, outgoing, requests
from claude_mail.journal.db import FORMAT, Journal
from claude_mail.records import HeldState, Sending, WaitReason
from support import released
from support import stand_in as agent
from support.talk import answer, poll, sql, text

KILLED_AT = """
import os, sqlite3, sys
from claude_mail.config import places, settings
from claude_mail.journal.db import Journal
left, connect = int(sys.argv[1]), sqlite3.connect
def count(statement):
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), 9)
def traced(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(count)
    return db
sqlite3.connect = traced
Journal(settings.load(places.choose()))
"""


@pytest.fixture
def old(rig):
    settings = rig.settings()
    settings.state_dir.mkdir(parents=True)
    with closing(sqlite3.connect(settings.state_dir / "journal.sqlite")) as db:
        db.executescript("PRAGMA journal_mode = WAL;" + Path(__file__).with_name("format-1.sql").read_text())
        db.executescript(
            "UPDATE lists SET created = strftime('%s'); UPDATE requests SET started = strftime('%s')"
        )
    return settings


def format_of(settings, name="journal.sqlite"):
    with closing(sqlite3.connect(settings.state_dir / name)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(journal):
    [unsent] = outgoing.failing(journal)
    assert unsent.state is Sending.UNSENT and b"The unsent answer." in outgoing.raw(journal, unsent)
    [(approval, _)] = approvals.all_open(journal)
    assert [(h.number, h.action.text) for h in approval.actions] == [
        (1, "echo one >> ../ran"),
        (2, "echo two >> ../ran"),
    ]
    used = approvals.get(journal, requests.contents(journal, 3).approval)
    assert used.actions[0].state is HeldState.USED and requests.get(journal, 3).results[0].state == "done"
    paused = requests.get(journal, 4)
    assert paused.wait.reason is WaitReason.USAGE_LIMIT and paused.told == ("usage_limit",)
    assert [held.action.text for held in approvals.waiting(journal, paused.thread)] == [
        "echo three >> ../ran"
    ]
    assert not journal.rows("PRAGMA foreign_key_check")


def test_a_reader_changes_nothing_and_a_writer_migrates_after_a_backup(old):
    with Journal(old, create=False) as journal:
        assert_whole(journal)
    assert format_of(old) == 1
    with Journal(old) as journal:
        assert_whole(journal)
    assert (format_of(old), format_of(old, "journal-format-1.sqlite")) == (FORMAT, 1)
    assert (old.state_dir / "journal-format-1.sqlite").stat().st_mode & 0o777 == 0o600


def test_nothing_is_migrated_under_a_running_pass(old):
    with lock.held(old), Journal(old) as journal:
        journal.remember("sent", 1)
        journal.note("tool", "send")
        with pytest.raises(Problem, match="older claude-mail"):
            outgoing.retry(journal)
    assert format_of(old) == 1


def test_a_kill_anywhere_in_the_migration_loses_nothing(rig, old):
    env = rig.values | {"HOME": os.environ["HOME"], "CLAUDE_MAIL_ENV": str(old.identity.env_file)}
    kills = 0
    while (
        subprocess.run([sys.executable, "-c", KILLED_AT, str(3 + 11 * kills)], env=env).returncode
        == -signal.SIGKILL
    ):
        kills += 1
        with Journal(old, create=False) as journal:
            assert_whole(journal)
    assert kills >= 5 and format_of(old) == FORMAT


def test_all_that_the_released_code_stored_works_afterwards(world, tmp_path):
    first = released.store_state(world, released.unpack(tmp_path / "released"))
    edited, _, held, _ = world.sent
    assert sql(world, "PRAGMA user_version") == [(1,)]
    assert "ignored" in [event["kind"] for event in json.loads(world.run("log", "--json").stdout)]
    world.deliver(first)  # a replay
    poll(world)
    assert len(world.sent) == 5 and "The unsent answer." in text(world.sent[-1])
    answer(world, held, "go")
    assert (world.folder / "ran").read_text().split() == ["used", "one", "two"]
    assert agent.runs(world)[-1].session == agent.runs(world)[1].session
    answer(world, edited, "undo")
    assert (world.workspace / "notes").read_text() == "old\n"
    sql(world, "UPDATE requests SET not_before = 0")
    poll(world)
    assert agent.runs(world)[-1].session == agent.runs(world)[3].session and "1. Held" in text(world.sent[-1])
    assert world.unseen() == []


def test_references_follow_a_renamed_table_with_apples_default_too():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("PRAGMA legacy_alter_table = ON")
        migrations.migrate(db, FORMAT)
        assert [row[2] for row in db.execute("PRAGMA foreign_key_list(outgoing_bytes)")] == ["outgoing"]
