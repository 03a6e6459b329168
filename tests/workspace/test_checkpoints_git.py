"""Branches, stashes and history come back, and the run's own commits go unless someone relies on them."""

import re

import pytest

from claude_mail.journal.changes import Span

START = (
    "git init -qb main $FORMAT; echo one >a; echo one >b; git add .; git commit -qm One; git tag v1;"
    "git switch -qc side; echo side >a; git commit -qam Side; git switch -q main;"
    "for n in 1 2; do echo stash$n >b; git stash -q; done; echo staged >b; git add b; echo typed >b"
)
STATE = "git fsck --no-dangling; git show-ref; git stash list -p; git status -sb"
PUSH = "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin HEAD"


def lines(work, spans):
    return [re.sub(r"\b[0-9a-f]{8}\b", "ID", line) for line in work.lines(spans)]


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("rm -rf .git", "deleted .git/ (a repository)"),
        ("rm -rf .git; git init -qb main; git add .; git commit -qm New", "deleted branch side (ID)"),
        ("rm -rf .git/objects", "changed .git/objects/ ("),
        ("for f in .git/objects/??/*; do chmod u+w $f; echo x >$f; done", "changed .git/objects/ ("),
        (
            "git commit -qam Two; git repack -q; chmod -R u+w .git/objects; cd .git/objects;"
            "for f in ??/* pack/*; do echo x >>$f; truncate -s 9 $f; done",
            "changed .git/objects/ (",
        ),
        ("git stash drop -q stash@{1}", "changed the stash"),
        ("git stash -q", "changed the stash"),
        (
            "git branch -qD side; git tag -d v1; git stash clear; git reflog expire --expire=now --all;"
            "git gc -q --prune=now",
            "deleted tag v1 (ID)",
        ),
        ("git reset -q --hard side", "moved branch main (ID -> ID)"),
        ("git commit -qam Two; git commit -q --amend -m Three", "commit ID: Three"),
        ("git switch -qc work; git commit -qam Two; git pack-refs --all", "switched from main to work"),
        ("git pack-refs --all; echo junk >>.git/packed-refs; echo x >.git/HEAD", "changed .git/packed-refs"),
        ("git add b", "changed .git/index (what is staged)"),
        ("git config a.b c", "changed .git/config (content not shown)"),
    ],
)
def test_the_repository_is_as_it_was_and_redo_brings_the_run_back(work, script, line):
    work.sh(START)
    state = f"({STATE}; git diff --cached; git diff; cat .git/config) 2>&1 || true"
    before = work.sh(state)
    spans = work.run(script)
    assert any(found.startswith(line) for found in lines(work, spans)), lines(work, spans)
    after = work.sh(state)  # which refreshes the index, as any look at the desk does
    undone = work.store.undo(spans)
    assert (work.sh(state), undone.left_alone) == (before, {})
    if "objects" not in script:  # those are never taken away again
        work.store.undo([undone.span], redo=True)
        assert work.sh(state) == after or "junk" in script


def test_ids_of_64_digits(work):
    work.sh(f"FORMAT=--object-format=sha256; {START}; echo '*.o' >.gitignore; touch a.o; git add -f a.o")
    before = work.sh(STATE)
    spans = work.run("git commit -qam Two; git branch -qD side; rm a.o")
    work.sh("git status; git gc -q")
    work.store.undo(spans)
    assert work.sh(STATE) == before


def test_looking_and_packing_are_no_changes(work):
    work.sh(START)
    assert work.lines(work.run("touch a; git status; git pack-refs --all; git log")) == []


@pytest.mark.parametrize(
    "later", [PUSH, "git commit -q --allow-empty -m Mine", "git branch mine", "echo c >c; git add c"]
)
def test_a_commit_that_was_pushed_or_built_on_stays(work, later):
    work.sh(START)
    spans = work.run("echo run >a; git commit -qm Two a")
    work.sh(later)
    tips = work.sh("git branch -av; git ls-files -s")
    undone = work.store.undo(spans)
    assert work.sh("git branch -av; git ls-files -s") == tips
    assert list(undone.left_alone) == ["branch main"]
    assert re.search(r"stay in history:\s+commit \w+: Two", undone.text)
    assert (work / "a").read_text() == "one\n"


def test_a_pushed_branch_stays_but_the_switch_goes_back(work):
    work.sh(START)
    before = work.sh("git status -sb")
    undone = work.store.undo(work.run(f"git switch -qc work; echo run >a; git commit -qm Two a; {PUSH}"))
    assert (work.sh("git status -sb"), list(undone.left_alone)) == (before, ["branch work"])
    assert "back on main" in undone.text


def test_what_the_run_dropped_comes_back_beside_later_work(work):
    work.sh(f"{START}; git commit -qam Unpushed")
    spans = work.run(
        "git reset -q --hard HEAD~; git stash clear; git reflog expire --expire=now --all; git prune"
    )
    work.sh("git commit -q --allow-empty -m Mine; echo stash3 >a; git stash -q")
    work.store.undo(spans)
    assert (
        work.sh("git fsck --no-dangling; git branch --format='%(subject)' --list 'main*'")
        == b"Mine\nUnpushed\n"
    )
    assert re.findall(rb"\+(stash\d)", work.sh("git stash list -p")) == [b"stash3", b"stash2", b"stash1"]


def test_a_repository_that_the_run_made_goes_unless_it_was_worked_in(work):
    spans = work.run("for r in a b; do git init -q $r; git -C $r commit -q --allow-empty -m One; done")
    work.sh("git -C a status; git -C b commit -q --allow-empty -m Mine")
    assert list(work.store.undo(spans).left_alone) == ["b/.git/"]
    assert work.sh("ls; git -C b log --format=%s") == b"b\nMine\nOne\n"


def test_the_main_repository_of_a_linked_worktree(work):
    work.sh(f"mkdir ../main; cd ../main; {START}; git worktree add -q ../work")
    before = work.sh(STATE)
    spans = work.run("git branch -qD side; echo x >a; git commit -qam Two; rm -rf .git ../main/.git/objects")
    assert "deleted branch side in ../main/ (ID)" in lines(work, spans)
    assert work.store.undo(spans).left_alone == {}
    assert work.sh(STATE) == before


def test_a_commit_in_another_worktree_is_not_the_runs(work):
    work.sh(f"mkdir ../main; cd ../main; {START}; git worktree add -q ../work")
    spans = work.run("echo x >a; git commit -qam Run; git -C ../main commit -qam Mine")
    assert lines(work, spans) == ["changed a (+1 -1)", "commit ID: Run"]
    work.store.undo(spans)
    assert (
        work.sh("for r in . ../main; do git -C $r log -1 --format=%s; git -C $r status -s; done")
        == b"One\nMine\n"
    )


def test_reftable_goes_back_whole_or_says_why_not(work):
    """Its files are made by hand, as git before 2.45 cannot. A newer git also has the branches named."""
    if work.sh("git init -q --ref-format=reftable ../trial && echo new || true"):
        work.sh(f"FORMAT=--ref-format=reftable; {START}")
        before, spans = work.sh(STATE), work.run("git branch -qD side; git switch -qc work; git stash clear")
        assert {"switched from main to work", "deleted branch side (ID)"} <= {*lines(work, spans)}
        work.store.undo(spans)
        assert work.sh(f"{STATE}; rm -rf .git") == before
    work.sh("git init -q; mkdir .git/reftable; cd .git/reftable; echo 1 >1.ref; echo 1.ref >tables.list")
    script = "cd .git/reftable; rm 1.ref; echo 2 >2.ref; echo 2.ref >tables.list"
    spans = work.run(script)
    assert work.lines(spans) == ["changed .git/reftable/ (branches, commits or the stash)"]
    work.store.undo(spans)
    assert work.sh("cat .git/reftable/*") == b"1\n1.ref\n"
    spans = work.run(script)
    work.sh("cd .git/reftable; echo 3 >3.ref; echo 3.ref >>tables.list")
    assert list(work.store.undo(spans).left_alone) == [".git/reftable/"]
    assert work.sh("cat .git/reftable/*") == b"2\n3\n2.ref\n3.ref\n"


@pytest.mark.parametrize("packing", ["true", "git gc -q"])
def test_a_first_checkpoint_uses_gits_hashes_but_needs_nothing_of_the_repository(work, packing):
    work.write("crlf", "a\r\n")
    work.write("deep/er/tool", "tool\n", 0o750)
    work.sh(
        "echo '* text=auto' >.gitattributes; for f in same edited hidden; do echo $f >$f; done;"
        f"ln -s same link; sleep 0.02; git init -q; git add .; git commit -qm One; {packing};"
        "echo EDITED >edited; git update-index --assume-unchanged hidden"
    )
    before, first = work.tree(), work.store.take()
    blob = work.sh("git rev-parse :same").decode()
    assert not (work.store.folder / "objects" / blob[:2] / blob[2:-1]).exists()  # it was not read
    work.sh("for f in $(find .git/objects -type f); do chmod u+w $f; : >$f; done; rm -r *")
    spans = [Span(first, work.store.take())]
    assert b"\n-same\n" in work.store.changes(spans).diff
    work.store.undo(spans)
    assert work.tree() == before


def test_a_filter_that_keeps_the_size_is_not_taken_for_the_file(work):
    work.sh(
        "git init -q; git config filter.x.clean 'tr a-z A-Z'; echo 'a filter=x' >.gitattributes; echo low >a"
    )
    work.sh("sleep 0.02; git add .")
    work.store.undo(work.run("rm a"))
    assert (work / "a").read_text() == "low\n"


def test_a_first_checkpoint_trusts_no_loose_object_for_its_name(work):
    work.sh(
        "for f in swapped linked piped a b c d; do echo $f >$f; done; sleep 0.02; git init -q; git add .;"
        "place() { git rev-parse :$1 | sed 's,..,.git/objects/&/,'; };"
        "cp -f $(place linked) $(place swapped); mv $(place linked) .git/aside;"
        "ln -s ../../aside $(place linked); rm -f $(place piped); mkfifo $(place piped)"
    )
    work.store.undo(work.run("rm swapped linked piped a"))
    assert all((work / name).read_text() == f"{name}\n" for name in ("swapped", "linked", "piped", "a"))
    assert not [*work.store.folder.glob("index-*.*")]
