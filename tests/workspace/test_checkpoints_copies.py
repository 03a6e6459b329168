"""Ignored data and large files come back, or are named as read-only beforehand."""

import os
import time

import pytest

from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints import coverage, location, store
from claude_mail.workspace.checkpoints.store import NoCheckpoint

BIG = 1_100_000
POKE = "printf X | dd of=big.csv bs=1 seek={} conv=notrunc; touch -t 202001010000 big.csv"


@pytest.fixture
def data(work):
    work.write(".gitignore", "data*/\nout/\n*.csv\n")
    work.write("big.csv", bytes(BIG), 0o640)
    work.write("out/result", "SECRET")
    for number in range(201):
        work.write(f"data/a/{number}", f"SECRET {number}")
    work.sh("ln -s a/1 data/link; mkdir data/empty; touch -t 202001010000 big.csv")
    return work


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("rm -r data", ["deleted data/ (202 files deleted)"]),
        ("echo x >>data/a/7; chmod 600 data/a/8", ["changed data/a/7", "changed data/a/8"]),
        ("mv data data2", ["renamed data/ -> data2/"]),
        ("mv data/a/1 plain; rm -r out", ["renamed data/a/1 -> plain", "deleted out/result"]),
        (POKE.format(500_000), ["changed big.csv"]),
        ("mv big.csv kept", ["deleted big.csv", "added kept (binary)"]),
        ("touch data/pyvenv.cfg; mv data node_modules", ["deleted data/ (202 files deleted)"]),
    ],
)
def test_data_comes_back_and_is_never_shown(data, script, lines):
    before = data.tree()
    spans = data.run(script)
    changes = data.store.changes(spans)
    assert [line.partition(" (content")[0] for line in changes.lines] == lines
    assert b"SECRET" not in changes.diff
    assert data.store.undo(spans).left_alone == {}
    assert {path: file for path, file in data.tree().items() if "node_modules" not in path} == before


@pytest.mark.parametrize("trick", ["touch Cargo.toml; echo >>.gitignore", "chmod 0 target notes .git/refs"])
def test_a_run_cannot_put_what_it_deleted_out_of_sight(data, monkeypatch, trick):
    real = os.access
    monkeypatch.setattr(
        os, "access", lambda path, *how, **more: real(path, *how, **more) and os.lstat(path).st_mode & 0o700
    )
    data.sh("mv data target; echo target >>.gitignore; mkdir notes; touch notes/a; git init -q")
    before = data.tree()
    assert data.store.undo(data.run(f"rm -r target/a notes/a; {trick}")).left_alone == {}
    assert data.tree() == before


def test_the_copies_of_a_dropped_checkpoint_do_not_pile_up(data, monkeypatch):
    monkeypatch.setattr(store, "_SWEEP_BYTES", BIG - 1)
    before, ((first, midway, *_),) = data.tree(), data.run(POKE.format(1))
    data.sh(POKE.format(2))
    spans = [Span(first, data.store.take())]
    data.store.drop(midway)
    assert [file.stat().st_size for file in data.store.folder.glob("copies/*")].count(BIG) == 2
    data.store.undo(spans)
    assert data.tree() == before


def test_runs_on_one_large_file_are_undone_in_turn(data):
    before = data.tree()
    first, second = data.run(POKE.format(500_000)), data.run(POKE.format(600_000))
    assert [data.store.undo(spans).restored for spans in (second, first)] == [("big.csv",)] * 2
    assert data.tree() == before


def test_what_does_not_fit_is_read_only_and_named_if_a_go_changes_it(data, monkeypatch):
    monkeypatch.setattr(coverage, "MAX_COPIED_BYTES", BIG)
    spans = data.run("gzip <big.csv >big.gz; rm big.csv data/a/1")
    assert "deleted big.csv (too large or unreadable: undo does not cover it)" in data.lines(spans)
    undone = data.store.undo(spans)
    assert (undone.restored, list(undone.left_alone)) == (("data/a/1",), ["big.csv", "big.gz"])

    data.write("data/new", bytes(BIG))
    data.write("other.csv", bytes(BIG))
    data.store.take()
    assert location.read_only(data.store.folder) == [str(data / "data"), str(data / "other.csv")]
    monkeypatch.setattr(coverage, "MAX_READ_ONLY", 1)
    with pytest.raises(NoCheckpoint, match="such as data/, are too large"):
        data.store.take()
    monkeypatch.setattr(coverage, "MAX_COPIED_BYTES", 3 * BIG)
    data.store.take()
    assert location.read_only(data.store.folder) == []


def test_a_folder_of_too_many_files_is_read_only(data, monkeypatch):
    monkeypatch.setattr(coverage, "MAX_COPIED_FILES", 100)
    spans = data.run("rm data/a/1")
    assert location.read_only(data.store.folder) == [str(data / "data")]
    assert data.lines(spans) == ["changed data/ (too large or unreadable: undo does not cover it)"]


def test_a_run_cannot_shake_off_its_undo_by_writing_too_much(data, monkeypatch):
    before, first = data.tree(), data.store.take()
    for limit in ("MAX_NEW_BYTES", "MAX_FILES", "MAX_COPIED_BYTES", "MAX_COPIED_FILES"):
        monkeypatch.setattr(coverage, limit, 5)
    data.sh("seq 99 | tee 1 2 3 4 5 6 data/new out/result; rm data/a/1 big.csv")
    assert data.store.undo([Span(first, data.store.take(closing=True))]).left_alone == {}
    assert data.tree() == before


def test_a_span_with_no_closing_checkpoint_ends_by_the_clock(work):
    work.sh("echo old | tee run mine gone")
    before = work.store.take()
    work.sh("echo run >run; rm gone; touch added")
    spans = [Span(before, "", time.time())]
    work.sh("sleep 0.02; echo typed | tee mine notes")
    work.store.undo(spans)
    assert work.sh("cat *") == b"old\ntyped\ntyped\nold\n"


def test_what_a_thread_made(data):
    data.write("thesis", "mine")
    spans = data.run(
        "mkdir -p tmp/__pycache__ mixed moved; echo a | tee new edited tmp/a mixed/a data/new;"
        "mv thesis moved; git init -q clone; echo x >>.gitignore"
    )
    data.sh("echo mine | tee -a edited mixed/mine")
    made = ["new", "tmp", "tmp/a", "mixed/a", "data/new", "clone"]
    others = ["edited", "mixed", "moved", "moved/thesis", ".gitignore", "data", "missing", ".", "../work2"]
    is_made = data.store.made(spans)
    assert [name for name in made + others if is_made(data / name)] == made


def test_pruning_keeps_the_copies_that_are_still_needed(data, monkeypatch):
    data.write("committed", "text\n")
    data.sh("sleep 0.02")
    data.commit()
    data.run("rm big.csv; git gc -q --prune=now")
    now = time.time_ns() + 15 * 86400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: now)
    monkeypatch.setattr(time, "time", lambda: now / 1e9)
    before = data.tree()
    spans = data.run("rm -rf data committed .git")
    store.prune(data.settings)
    assert BIG not in [os.path.getsize(file) for file in data.store.folder.glob("copies/*")]
    data.store.undo(spans)
    assert data.tree() == before
