"""What a checkpoint covers, and what the reply says about it."""

import os
import shutil
import subprocess
import threading
import time

import pytest

from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints import coverage, report, store
from claude_mail.workspace.checkpoints.store import NoCheckpoint, prune
from support.workspaces import Workspace, tree


def stored(work):
    git = ["git", f"--git-dir={work.store.folder}", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(git, capture_output=True, check=True).stdout


def test_an_idle_run_changes_nothing(work):
    assert work.store.changes(work.run("true")) == ((), b"", ())
    work.write("a")
    assert work.store.changes(work.run("touch a")) == ((), b"", ())
    assert work.store.changes([]) == ((), b"", ())


def test_the_list_and_the_diff(work):
    work.sh("printf 'a\\nb\\n' >Makefile; seq 9 >old; echo x >gone; echo y >tool; printf '\\0' >logo")
    spans = work.run(
        "printf 'a\\nc\\nd\\n' >Makefile; mv old new; rm gone; chmod 755 tool; printf '\\0\\1' >logo;"
        "mkdir src empty; echo n >src/n; ln -s new link"
    )
    changes = work.store.changes(spans)
    assert sorted(changes.lines) == [
        "added empty/",
        "added link (+1 -0, link)",
        "added src/n (+1 -0)",
        "changed Makefile (+2 -1)",
        "changed logo (binary)",
        "changed tool (mode 644 -> 755)",
        "deleted gone (+0 -1)",
        "renamed old -> new",
    ]
    assert b"--- a/Makefile\n+++ b/Makefile\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n" in changes.diff


def test_build_output_is_left_out_and_small_ignored_files_are_kept_unseen(work):
    work.write(".gitignore", "node_modules/\n*.o\n*.key\nsecrets/\ndata/\n")
    for name in ("node_modules/x/index.js", "a.o", *(f"data/{n}" for n in range(201))):
        work.write(name, "BUILT")
    for name in ("id.key", "secrets/token", ".env"):
        work.write(name, "hunter2", 0o600)
    spans = work.run(
        "for f in node_modules/x/index.js a.o data/1 id.key secrets/token .env; do echo X >>$f; done"
    )
    assert work.store.changes(spans) == (
        tuple(
            f"changed {name} (content not shown)" for name in (".env", "id.key", "data/1", "secrets/token")
        ),
        b"",
        (),
    )
    assert b"BUILT" not in stored(work)
    work.store.undo(spans)
    assert work.tree()["secrets/token"] == ("0o100600", b"hunter2")


@pytest.mark.parametrize(
    "rules", [".gitignore", ".git/info/exclude", "../home/.config/git/ignore", "../home/x"]
)
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("script", ["echo more >>key", "mv key plain"])
def test_ignored_content_stays_out_of_the_diff_even_if_the_run_drops_the_rule(work, rules, late, script):
    work.sh("git init -q")
    if rules.endswith("/x"):
        work.write("../home/.gitconfig", "[core]\nexcludesFile = ~/x\n")
    work.write("key", "hunter2\n")
    if late:
        work.store.take()
    work.write(rules, "key\n")
    changes = work.store.changes(work.run(f": >{rules}; {script}"))
    assert any("key" in line and "(content not shown)" in line for line in changes.lines)
    assert b"hunter2" not in changes.diff


def test_a_source_folder_may_be_named_like_build_output(work):
    work.write(".gitignore", ".env\n*.key\n")
    work.sh("mkdir -p cache/src; touch cache/.env cache/src/a.key")
    assert len(work.lines(work.run("rm cache/.env cache/src/a.key"))) == 2


def test_what_cannot_be_read_is_not_taken_for_deleted(work, monkeypatch):
    real = os.access

    def as_an_ordinary_user(path, mode, **options):
        return real(path, mode, **options) and (not mode & os.R_OK or os.stat(path).st_mode & 0o400)

    if os.geteuid() == 0:
        monkeypatch.setattr(os, "access", as_an_ordinary_user)
    work.sh("mkdir shut locked; echo a | tee file shut/a locked/a; chmod 0 shut")
    spans = work.run("chmod 0 file; chmod 755 shut; echo b >locked/a; chmod 555 locked")
    work.store.undo(spans)
    assert work.sh("chmod 755 shut; cat file shut/a locked/a") == b"a\na\na\n"


def test_tracked_files_count_although_a_rule_matches(work):
    work.write("dist/app.js", "one\n")
    work.write("dist/other.js", "two\n")
    work.sh("echo dist >.gitignore; git init -q; git add -f dist/app.js; git update-index --split-index")
    assert work.lines(work.run("echo x | tee -a dist/*")) == ["changed dist/app.js (+1 -0)"]
    work.sh("git add -f dist/other.js")
    assert work.lines(work.run("echo x >>dist/other.js")) == ["changed dist/other.js (+1 -0)"]


def test_a_nested_repository_goes_by_its_own_rules(work):
    work.write(".gitignore", "clones/\n*.txt\n")
    for number in range(201):
        work.write(f"clones/a/{number}.txt")
    work.sh("git init -q; git init -q clones/a")
    assert work.lines(work.run("echo x >>clones/a/1.txt")) == ["changed clones/a/1.txt (+1 -0)"]


@pytest.mark.parametrize(("rule", "line"), [("key", "(content not shown)"), ("*", "(+1 -0)")])
def test_a_workspace_inside_a_repository_has_its_rules_unless_they_ignore_it(work, rule, line):
    work.sh(f"echo a >key; cd ..; git init -q; echo '{rule}' >.gitignore")
    assert work.lines(work.run("echo x >>key")) == [f"changed key {line}"]


def test_commits_are_listed_but_not_those_that_were_fetched_or_moved(work):
    for name in ("a", "b", "c", "plain"):
        work.write(f"{name}/file", name)
    work.commit("a")
    work.commit("b")
    work.sh("cd c; git init -q; git add .; GIT_COMMITTER_DATE='2020-01-01T00:00' git commit -qm Old")
    work.sh("git -C b worktree add -q ../tree")
    spans = work.run(
        "cd a; git checkout -qb side; git commit -q --allow-empty -m 'On a branch'; git checkout -q -; cd ..;"
        "git -C tree commit -q --allow-empty -m 'In a worktree'; git clone -q a copy; mv c moved;"
        "cd plain; git init -q; git add .; git commit -qm First"
    )
    commits = {line.split(" ", 2)[2] for line in work.lines(spans) if line.startswith("commit")}
    assert commits == {"in a/: On a branch", "in tree/: In a worktree", "in plain/: First"}
    work.store.undo(spans)
    assert work.sh("for r in a tree c; do git -C $r log --all --format=%s; done") == b"Start\nStart\nOld\n"
    assert not {"copy", "moved", "plain/.git"} & set(work.sh("ls -d * */.git").decode().split())


def test_no_program_of_a_repository_runs_and_a_checkpoint_touches_nothing_of_it(work, tmp_path, monkeypatch):
    work.write("a", "one\n")
    work.write(".gitattributes", "* filter=x diff=x\n")
    work.write(".gitignore", "*.key\n")
    work.commit()
    work.sh("echo two >a; git stash -q; echo three >a; git add a; touch a.key")
    trap = f"#!/bin/sh\ntouch {tmp_path}/ran\n"
    keys = (
        "core.fsmonitor core.pager gpg.program filter.x.clean filter.x.smudge diff.x.textconv diff.external"
    )
    before = work.store.take()
    work.sh("git commit -qm Next; echo four >a; touch b.key")
    for name in ("bin/git", ".git/hooks/post-index-change", ".git/hooks/reference-transaction"):
        work.write(name, trap, 0o755)
    (tmp_path / "home").mkdir()
    for scope in ("--local", "--global"):
        work.sh(f"for key in {keys}; do git config {scope} $key $PWD/bin/git; done")
    work.sh(f"git config --global trace2.eventTarget {tmp_path}/ran")
    (tmp_path / "ran").unlink(missing_ok=True)
    monkeypatch.setenv("PATH", f"{work / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_INDEX_FILE", str(work / ".git/index"))
    theirs = tree(work / ".git")
    spans = [Span(before, work.store.take())]
    assert any(line.endswith(": Next") for line in work.lines(spans))
    assert tree(work / ".git") == theirs
    work.store.undo(spans)
    assert (work / "a").read_text() == "three\n"
    assert not (tmp_path / "ran").exists()


def test_nothing_is_read_through_a_link(work):
    work.write("../outside/file", "OUTSIDE")
    work.commit("../outside")
    work.write("folder/file")
    work.write("sub/file")
    spans = work.run(
        "rm -r folder; ln -s ../outside folder; ln -s ../outside/file link; mkfifo pipe;"
        "echo 'gitdir: ../../outside/.git' >sub/.git; ln -s ../outside/.git .git;"
        "git -C ../outside commit -q --allow-empty -m Elsewhere"
    )
    assert not any("Elsewhere" in line for line in work.lines(spans))
    assert b"OUTSIDE" not in stored(work)


def test_a_repository_outside_is_not_followed_through_a_later_link(work):
    work.write("../secret/keys/HEAD", "OUTSIDE")
    work.run(
        "mkdir -p ../cache/keys; echo $PWD/.git >../cache/keys/gitdir; echo 'gitdir: ../cache/keys' >.git"
    )
    work.run("rm -r ../cache; ln -s secret ../cache")
    assert not any(b"OUTSIDE" in file.read_bytes() for file in work.store.folder.glob("copies/*"))


@pytest.mark.usefixtures("work")
def test_our_settings_and_state_are_in_no_checkpoint(tmp_path):
    work = Workspace(tmp_path, env_file="work/tool/.env", state="work/var/state")
    for name in ("tool/.env", "tool/desks/a/persona.md", "var/state/journal"):
        work.write(name, "OURS")
    spans = work.run("echo OURS | tee -a tool/.env tool/contacts.toml; echo x >tool/code")
    assert work.lines(spans) == ["added tool/code (+1 -0)"]
    work.store.undo(spans)
    assert b"OURS" not in stored(work)
    assert (work / "tool/contacts.toml").exists()
    with pytest.raises(NoCheckpoint, match="our own settings or state"):
        store.Store(work.settings, work / "var/state").take()


@pytest.mark.parametrize("home", [".", "ana"])
def test_a_home_folders_logins_are_in_no_checkpoint(work, monkeypatch, home):
    monkeypatch.setenv("HOME", str(work / home))
    for name in (".claude/.credentials.json", "Library/token", "dotfiles/netrc"):
        work.write(f"{home}/{name}", "TOKEN")
    work.sh("cd; ln -s dotfiles/netrc .netrc; ln -s . .loop; mkdir api")
    spans = work.run("cd; echo TOKEN | tee -a .claude/.c* Library/token .netrc .new; echo x >api/.npmignore")
    assert work.lines(spans) == [f"added {os.path.normpath(f'{home}/api/.npmignore')} (+1 -0)"]
    work.store.undo(spans)
    assert b"TOKEN" not in stored(work)
    assert (work / home / ".new").exists()


def test_changes_within_one_second_are_seen_even_with_the_time_put_back(work):
    for number in range(8):
        work.write("a", f"{number}\n", 0o644)
        os.utime(work / "a", (1, 1))
        assert work.lines(work.run("echo x >a; touch -t 197001010000.01 a")) == ["changed a (+1 -1)"]
        assert work.lines(work.run("chmod 600 a")) == ["changed a (mode 644 -> 600)"]


def test_a_name_is_one_visible_line(work):
    spans = work.run(lambda: work.write("a\nchanged b\x1b\u202e", ""))
    assert work.lines(spans) == ["added a<U+000A>changed b<U+001B><U+202E>"]


def test_a_huge_change_has_a_short_list_that_still_shows_the_makefile(work):
    work.write("z/Makefile", "all:\n")

    def flood():
        work.write("z/Makefile", "all: deploy\n")
        for number in range(1200):
            work.write(f"file{number}", f"{number} is a line of text\n" * 100)

    changes = work.store.changes(work.run(flood))
    assert changes.lines[0] == "changed z/Makefile (+1 -1)"
    assert len(changes.lines) == report.MAX_LISTED + 1
    assert changes.lines[-1].startswith("and 1,161 more files")
    assert b"# added file999\n" in changes.diff
    assert len(changes.diff) < report.MAX_DIFF_BYTES * 1.1
    assert b"# Too long for this diff: " in changes.diff
    assert b"+all: deploy\n" in changes.diff


def test_no_git(work, monkeypatch):
    monkeypatch.setenv("PATH", str(work.root))
    with pytest.raises(NoCheckpoint, match="git is not on PATH"):
        work.store.take()


def test_no_workspace(work):
    work.root.rmdir()
    with pytest.raises(NoCheckpoint, match="No such file"):
        work.store.take()


def test_a_full_disk_stops_a_run_from_starting_but_not_its_undo(work, monkeypatch):
    work.write("a", "old\n")
    before = work.store.take()
    work.sh("echo new | tee a b")
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(work.root)._replace(free=1000)
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        spans = [Span(before, work.store.take(closing=True))]
        with pytest.raises(NoCheckpoint, match="disk is too full"):
            work.store.take()
    assert work.store.undo(spans).removed == ("b",)
    assert (work / "a").read_text() == "old\n"


@pytest.mark.parametrize(("limit", "reason"), [("MAX_FILES", "over 5 files"), ("MAX_NEW_BYTES", "GB of new")])
def test_a_workspace_past_the_limit(work, monkeypatch, limit, reason):
    monkeypatch.setattr(coverage, limit, 5)
    work.sh("mkdir d; touch a b d/c d/d")
    work.store.take()
    work.sh("seq 9 >e; touch f")
    with pytest.raises(NoCheckpoint, match=reason):
        work.store.take()
    work.sh("rm e")
    assert work.store.take()


@pytest.mark.parametrize("damage", ["touch $i.lock index-diff.lock index-9", "echo x >$i", "rm $i"])
def test_what_a_kill_leaves_does_no_harm(work, damage):
    work.write("a", "one\n", 0o600)
    before = work.store.take()
    work.sh(f"echo two >a; cd {work.store.folder}; i=index-{before}; {damage}")
    assert work.lines([Span(before, work.store.take())]) == ["changed a (+1 -1)"]


def days_pass(monkeypatch, days):
    now = time.time_ns() + days * 86400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: now)
    monkeypatch.setattr(time, "time", lambda: now / 1e9)


@pytest.mark.parametrize(("days", "size"), [(15, 10**9), (2, 1)])
def test_pruning_by_age_and_size(work, monkeypatch, days, size):
    monkeypatch.setattr(store, "KEEP_BYTES", size)
    work.write("a", "ANCIENT")
    old = work.run("echo two >a")
    days_pass(monkeypatch, days)
    new = work.run("echo three >a")
    prune(work.settings)
    assert b"ANCIENT" not in stored(work)
    with pytest.raises(NoCheckpoint, match="no longer kept"):
        work.store.undo(old)
    work.store.undo(new)
    assert (work / "a").read_text() == "two\n"
    days_pass(monkeypatch, 15)
    prune(work.settings)
    assert not work.store.folder.exists()


def test_pruning_beside_running_checkpoints(work, monkeypatch):
    monkeypatch.setattr(store, "_PRUNE_EVERY", 0)
    work.write("a", "old\n")
    work.store.take()
    days_pass(monkeypatch, 15)
    done = threading.Event()

    def keep_pruning():
        while not done.wait(0.001):
            prune(work.settings)

    pruner = threading.Thread(target=keep_pruning)
    pruner.start()
    try:
        for number in range(8):
            work.store.undo(work.run(f"echo {number} >a"))
            assert (work / "a").read_text() == "old\n"
    finally:
        done.set()
        pruner.join()


def test_what_can_be_rebuilt(work):
    work.write(".gitignore", "build\ndist\ntarget\nout\ndata\n*.o\n")
    tools = ["build/a/b", "src/__pycache__/a.pyc", "rust/target/a", "src/a.o", "node_modules/a/b"]
    peoples = ["dist/a", "target/a", "out/a", "data/a", "src/a.c", "docs/_build/a", "rust/Cargo.toml"]
    for name in tools + peoples:
        work.write(name)
    work.sh("git init -q; git add -f dist; git init -q clone/build; ln -s ../src build/link")
    tools += ["build", "src/__pycache__", "rust/target", "node_modules", "build/link"]
    peoples += ["dist", "src", ".", "..", "clone/build", ".git/objects", "build/link/a.c", "build/../src"]
    assert [name for name in tools + peoples if work.store.rebuildable(work / name)] == tools


def test_a_checkout_is_the_only_workspace_under_the_state_folder(work):
    checkouts = work.settings.state_dir / "checkouts"
    (checkouts / "one").mkdir(parents=True)
    assert store.Store(work.settings, checkouts / "one").take()
    with pytest.raises(NoCheckpoint, match="our own settings or state"):
        store.Store(work.settings, checkouts).take()
