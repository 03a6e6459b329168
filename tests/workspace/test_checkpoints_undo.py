"""Undo gives back the same tree, and loses nothing on the way."""

import os
import random
import shutil
import tarfile
from pathlib import Path

import pytest

from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints import coverage
from support.workspaces import tree

ODD_NAMES = ["-rf", "*", "[a]?", ":(top)x", "a\nb", 'q"\\', " é ", "git~1", "tab\t", "a.b"]


def round_trip(work, script):
    before = work.tree()
    spans = work.run(script)
    assert work.tree() != before
    undone = work.store.undo(spans)
    assert (work.tree(), undone.left_alone) == (before, {})
    return spans


@pytest.mark.parametrize(
    "layout",
    [
        "true",
        "git init -q; git add a; git commit -qm Start",
        "git init -q a; git init -q b; git init -q a/in",
        "git init -q; for r in a/in a b; do (cd $r; git init -q; git add file; git commit -qm Start); done",
        "git init -q --separate-git-dir ../elsewhere a",
        "git init -q --object-format=sha256; git add a; echo '*.key' >.gitignore; touch a.key",
    ],
)
def test_every_kind_of_change_in_every_layout(work, layout):
    for name in ("a/file", "a/in/file", "b/file", "b/tool", "b/swap/inner", "b/flat", "b/moved"):
        work.write(name, name)
    work.write("a/.env", "secret", 0o600)
    work.write("a/image", bytes(range(256)), 0o444)
    work.sh(f"ln -s file a/link; chmod 700 b/swap; mkdir a/empty; {layout}")
    round_trip(
        work,
        "echo x >>a/file; rm -f a/in/file a/.env a/image; echo y >a/image; chmod +x b/tool; mv b/moved a/;"
        "ln -sf in a/link; rm -r b/swap b/flat a/empty; echo z >b/swap;"
        "mkdir -p b/flat/x; echo z >b/flat/x/y",
    )


def test_a_submodule(work):
    work.write("../library/file")
    work.commit("../library")
    work.sh("git init -q; git -c protocol.file.allow=always submodule add -q $PWD/../library sub")
    spans = round_trip(work, "cd sub; echo x >file; git commit -qam Inside")
    assert work.lines(spans)[-1].endswith(" in sub/: Inside")


def test_content_is_byte_exact(work):
    work.write(".gitattributes", "* text eol=crlf ident\n*.w working-tree-encoding=UTF-16\n")
    work.write("a", b"$Id: x $\r\nmixed\n")
    work.write("b.w", b"odd")
    work.sh("git init -q; git config core.autocrlf true")
    round_trip(work, "rm a b.w")


def test_odd_names(work):
    for name in ODD_NAMES:
        work.write(f"{name}/{name}", name)
    round_trip(work, lambda: [(work / name / name).rename(work / f"{name}2") for name in ODD_NAMES])


def test_a_name_that_is_not_utf8(work):
    name = os.fsdecode(b"caf\xe9")
    try:
        work.write(name)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert work.lines(round_trip(work, (work / name).unlink)) == ["deleted caf<U+DCE9> (+0 -1)"]


def test_links_carry_no_write_outside(work):
    work.write("../outside/file", "theirs")
    for name in ("folder/file", "soft", "hard", "later/file"):
        work.write(name)
    outside = tree(work / "../outside")
    round_trip(
        work,
        "rm -r folder soft hard; ln -s ../outside folder;ln -s ../outside/file soft; ln ../outside/file hard",
    )
    spans = work.run("rm later/file")
    work.sh("rmdir later; ln -s ../outside later")
    assert work.store.undo(spans).left_alone == {"later/file": "something else is in its place"}
    assert tree(work / "../outside") == outside


def test_a_file_that_became_ignored_is_not_deleted(work):
    work.write("build/notes", "mine\n")
    work.write("build/more")
    spans = round_trip(work, "echo build >.gitignore; echo x >>build/notes")
    assert work.lines(spans) == ["changed build/notes (content not shown)", "added .gitignore (+1 -0)"]


def test_a_file_that_is_no_longer_ignored_was_not_added(work):
    work.write(".gitignore", "build\n*.o\n")
    work.write("build/deep/result")
    work.write("a.o")
    assert work.lines(round_trip(work, ": >.gitignore")) == ["changed .gitignore (+0 -2)"]


def test_the_only_copy_of_something_uncovered_is_not_removed(work):
    work.write(".gitignore", "build\n")
    work.write("build/result")
    os.utime(work / "build/result", (1, 1))
    undone = work.store.undo(work.run("mv build kept"))
    assert list(undone.left_alone) == ["kept/result"]
    assert (work / "kept/result").exists()


def test_files_changed_since_are_left_alone_and_named(work):
    work.sh("for f in a b c d; do echo old >$f; done")
    spans = work.run("for f in a b c new; do echo run >$f; done; rm d")
    work.sh("echo mine | tee b d new; rm c")
    undone = work.store.undo(spans)
    assert (undone.restored, list(undone.left_alone)) == (("a",), ["b", "c", "d", "new"])
    assert "\n    b (it has changed since)" in undone.text
    assert "Neither reaches beyond the workspace" in undone.text
    assert work.sh("cat *") == b"old\nmine\nmine\nmine\n"


def test_redo_takes_an_undo_back_and_a_second_undo_does_nothing(work):
    work.write("a", "old\n")
    spans = work.run("echo new >a; touch b")
    after, undone = work.tree(), work.store.undo(spans)
    again = work.store.undo(spans)
    assert again.text.startswith("Nothing to undo") and not again.span
    work.store.undo([undone.span], redo=True)
    assert work.tree() == after


def test_changes_between_stretches_are_not_the_requests(work):
    work.sh("for f in ours theirs both back; do echo 0 >$f; done")
    spans = work.run("echo 1 | tee ours both back")
    work.run("echo other | tee theirs both")
    spans += work.run("echo 2 | tee ours both; echo 0 >back")
    assert work.lines(spans) == ["changed both (+1 -1)", "changed both (+1 -1)", "changed ours (+1 -1)"]
    assert work.store.changes(spans, apart=True).apart == ("both", "theirs")
    assert list(work.store.undo(spans).left_alone) == ["both"]
    assert work.sh("cat ours theirs both back") == b"0\nother\nother\n0\n"


def edit_at_random(work, chance):
    def remove(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    def place():
        """Its parents are made real folders."""
        path = work.root
        for _ in range(chance.randrange(3)):
            path /= chance.choice(ODD_NAMES[:4])
            if path.is_symlink() or not path.is_dir():
                remove(path)
                path.mkdir()
        return path / chance.choice(ODD_NAMES[:6])

    for _ in range(chance.randint(1, 25)):
        path = place()
        kind = chance.choice(["write"] * 4 + ["remove", "link", "folder", "mode", "move", "ignore"])
        if kind == "mode":
            if path.exists() and not path.is_symlink():
                path.chmod(chance.choice([0o700, 0o755, 0o775] + [0o600, 0o664] * path.is_file()))
        elif kind == "move":
            if os.path.lexists(path):
                path.rename(work / f"moved{chance.getrandbits(40)}")
        elif kind == "ignore":
            (path.parent / ".gitignore").write_text(chance.choice(["", "*\n", "-rf\n", "*/\n"]))
        elif kind == "write" and path.is_file() and not path.is_symlink():
            path.write_bytes(chance.randbytes(chance.randrange(3)))
        else:
            remove(path)
            if kind == "write":
                path.write_bytes(chance.randbytes(chance.randrange(3)))
            elif kind == "link":
                path.symlink_to(chance.choice(["-rf", "*", "nowhere", work / "../outside"]))
            elif kind == "folder":
                path.mkdir()


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_are_undone_exactly(work, seed, monkeypatch):
    if seed % 2:  # so that files pass between the tree and the copies
        for limit in ("MAX_FILE_BYTES", "MAX_IGNORED_BYTES", "MAX_IGNORED_FILES"):
            monkeypatch.setattr(coverage, limit, 1)
    chance = random.Random(seed)
    work.write("../outside/-rf")
    outside = tree(work / "../outside")
    for _ in range(4):
        edit_at_random(work, chance)
        before = work.tree()
        spans = work.run(lambda: edit_at_random(work, chance))
        assert bool(work.lines(spans)) == (work.tree() != before)
        assert work.store.undo(spans).left_alone == {}
        assert work.tree() == before
    assert tree(work / "../outside") == outside


def test_a_copy_goes_if_its_original_is_already_back(work):
    work.write("a", "old\n")
    spans = work.run("cp a a.bak; echo new >a")
    work.write("a", "old\n")
    assert work.store.undo(spans).removed == ("a.bak",)


def test_checkpoints_that_the_first_release_stored(work):
    """That run changed, added and deleted a file, edited .env and committed."""
    with tarfile.open(Path(__file__).with_name("checkpoints-format-1.tar.xz")) as archive:
        archive.extractall(work.root.parent, filter="tar")
    work.store.folder.parent.mkdir(parents=True)
    (work / "../store").rename(work.store.folder)
    spans = [Span(*sorted(file.stem for file in work.store.folder.glob("*.json")))]
    assert "commit 0ac562c4: Run" in work.lines(spans)
    undone = work.store.undo(spans)
    assert (undone.restored, undone.removed) == ((".env", "changed", "deleted"), ("added",))
    assert "stay in history" in undone.text and not undone.left_alone
    assert work.sh("cat .env changed deleted; git log --format=%s") == b"KEY=1\nold\nold\nRun\nStart\n"
    round_trip(work, "rm -rf data out .git")
