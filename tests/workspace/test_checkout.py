"""A checkout beside the owner's repository, with real git and no mail."""

import os
import shutil
import subprocess

import pytest

from claude_mail.errors import Problem
from claude_mail.policy import git_files
from claude_mail.workspace.checkout import clone, disk, extras, home, plan, record, removal, view
from claude_mail.workspace.checkout.git import InertGit
from claude_mail.workspace.checkout.source import Source
from support.rig import write
from support.workspaces import tree

NEW_SUBMODULE = "git init -q ../part; git -C ../part commit -q --allow-empty -m Part; git submodule -q add"


class Pair:
    def __init__(self, rig):
        self.settings, self.folder, self.top = rig.settings(), rig.folder, rig.workspace
        config = (
            "[user]\nname=Ana\nemail=a@example.org\n[init]\ndefaultBranch=main\n[protocol]\nallow=always\n"
        )
        write(rig.home / ".gitconfig", config)
        self.terms = clone.Terms(lambda path: path.name != "private", bool, True, git_files.spelled)
        self.applied = {}
        self.owner(
            "git init -q; seq 20 > a; seq 21 40 > b; printf '*.db\nnode_modules\n' > .gitignore; ci One"
        )

    @property
    def source(self):
        return Source(InertGit.of_owner(self.top, self.settings))

    def owner(self, script, folder=None):
        script = f'ci() {{ git add -A; git commit -qm "$1"; }}\n{script}'
        done = subprocess.run(["sh", "-ec", script], cwd=folder or self.top, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def thread(self, script):
        return self.owner(script, self.record.path)

    def make(self):
        self.record = record.claim(self.settings, "Job", self.top, "key", self.source.branch_names())
        return clone.make(self.record, self.source, self.terms)

    def bring(self):
        with view.of(self.record, self.source) as seen:
            home.bring(seen, seen.tip)

    def apply(self):
        def access(path):
            return "closed" if path.endswith("private") else "free"

        with plan.of(self.record, self.source, self.applied, access) as planned:
            for brought in planned.write([] if planned.conflicts else planned.access):
                self.applied |= brought
        return planned.conflicts

    def remove(self):
        removal.remove(self.record, self.settings)
        assert self.record.path.exists() == bool(self.record.kept_for)
        return self.record.kept_for


@pytest.fixture
def pair(rig):
    return Pair(rig)


def test_names(rig):
    def name(subject, *branches):
        return record.claim(rig.settings(), subject, rig.workspace, os.urandom(4).hex(), {*branches}).branch

    assert [name("Fix it"), name("fix IT!"), name("Fix it", "mail/fix-it-3/x")] == [
        "mail/fix-it", "mail/fix-it-2", "mail/fix-it-4",
    ]  # fmt: skip
    assert [name("../-.lock"), name("?"), name("修正 ß"), name("x", "mail")] == [
        "mail/lock", "mail/thread", "mail/修正-ss", "mail-x",
    ]  # fmt: skip
    assert name("word " * 99) == "mail/" + "-".join(["word"] * 8)


def test_it_stands_alone_with_what_its_tests_need(pair):
    pair.owner(
        f"{NEW_SUBMODULE} ../part one; git submodule -q add ../part two; ci Parts;"
        "git submodule -q deinit two;"
        "git remote add origin ../remote.git; git branch mail/other; echo 1 >> a; git stash -q; echo 2 >> b;"
        "printf 'x.db\nprivate\nb\n' > .worktreeinclude; echo private >> .git/info/exclude;"
        " touch x.db y.db private;"
        'mkdir node_modules; ln -s "$PWD/a" node_modules/in; ln -s ../../part node_modules/out'
    )
    made, path = pair.make(), pair.record.path
    assert made.uncommitted == ["b", ".worktreeinclude"] and ["two" in m for m in made.missing] == [True]
    extras.bring(pair.record, path, extras.dependencies(pair.source, pair.source.status()[1]), bool)
    assert [name for name in ("x.db", "y.db", "private") if (path / name).exists()] == ["x.db"]
    assert os.readlink(path / "node_modules/in") == str(path / "a")
    assert os.readlink(path / "node_modules/out") == str(pair.top.parent / "part")
    assert all(e.stat().st_nlink == 1 for e in disk.walk(path) if e.is_file(follow_symlinks=False))
    shutil.rmtree(pair.top / ".git")
    assert pair.thread("git fsck --no-dangling; git status --short; git -C one log --format=%s") == "Part"
    assert pair.thread("git for-each-ref --format='%(refname:short)'").split() == ["mail/job", "main"]
    assert pair.thread("git remote get-url origin") == str(pair.top.parent / "remote.git")


@pytest.mark.parametrize("how", ["worktree add -q", "clone -q --depth 1 file://$PWD", "clone -q --shared ."])
def test_other_kinds_of_repository(pair, how):
    pair.owner("echo 1 >> a; ci Two; git " + how.replace("$PWD", '"$PWD"') + " ../other")
    pair.top = pair.top.parent / "other"
    pair.make()
    pair.thread("echo 2 >> a; ci Three")
    pair.bring()
    assert pair.owner("git log -2 --format=%s mail/job").split() == ["Three", "Two"]
    assert pair.apply() == [] and pair.remove() == []


def test_a_branch_that_the_owner_uses_is_never_moved(pair):
    pair.make()
    for number, owner_does in enumerate(
        [":", "git switch -q mail/job", "git switch -q mail/job-2; touch o; ci O; git switch -q main"]
    ):
        pair.owner(owner_does)
        pair.thread(f"echo {number} >> a; ci T{number}")
        pair.bring()
    pair.thread("git commit -q --amend -m Amended; git switch -q main")
    pair.bring()
    listed = pair.owner("git for-each-ref --format='%(refname:short)=%(subject)'")
    assert listed.split() == ["mail/job=T0", "mail/job-2=O", "mail/job-3=Amended", "main=One"]


def test_nothing_that_a_run_wrote_is_run_or_followed(pair):
    pair.owner(f"{NEW_SUBMODULE} ../part one; ci Part")
    pair.make()
    ran = write(pair.folder / "program", '#!/bin/sh\ntouch "$0.ran"\n', 0o755)
    keys = "core.fsmonitor filter.x.clean filter.x.smudge uploadpack.packObjectsHook diff.external"
    pair.thread(
        "echo '* filter=x' > .gitattributes; ci Rules; echo 1 >> a; touch one/new;"
        f"for key in {keys}; do git config $key {ran}; git -C one config $key {ran}; done;"
        f"cp {ran} .git/hooks/reference-transaction; cp {ran} .git/hooks/post-index-change;"
        " mkfifo .git/refs/heads/p"
    )
    pair.owner(f"git config filter.x.clean {ran}; git config filter.x.smudge {ran}")
    assert pair.apply() == [] and pair.source.status()[0] == ["a", ".gitattributes"]
    assert pair.remove() == ["work in the submodule one"] and not ran.with_suffix(".ran").exists()
    for lead in (
        "echo ../../x > .git/objects/info/alternates",
        ": > .git/objects/info/alternates; ln -s .. .git/objects/zz",
        "rm .git/objects/zz; mv .git g; ln -s g .git",
    ):
        pair.thread(lead)
        with pytest.raises(Problem, match=r"leads elsewhere|a link"):
            pair.bring()


@pytest.mark.parametrize(
    ("thread", "owner", "expected"),
    [
        ("git mv a c; ci Move", "sed -i.db s/^9/x/ a", "test ! -e a; grep -q x c"),
        ("sed -i.db s/^9/x/ a", "git mv a c; ci Move", "test ! -e a; grep -q x c"),
        ("rm a; mkdir a; touch a/f private; chmod +x b", "chmod 600 b",
            "test -f a/f -a ! -e private; ls -l b | grep -q ^-rwx------"),
        ("git switch -qc fix; echo x >> a; ci Fix; git switch -q main",
            "git rm -q b; git commit -q --amend -m New", "grep -q x a; test ! -e b"),
        ("sed -i.db s/^9/x/ a; touch c", "sed -i.db s/^9/y/ a; rm b", ["a"]),
        ("rm a; echo 1 > c; echo 1 >> b", "echo 1 >> a; echo 2 > c; rm b", ["a", "b", "c"]),
        ("mkdir d; touch d/f e", "ln -s .. d; mkdir e; touch e/x.db", ["d/f", "e"]),
    ],
)  # fmt: skip
def test_merging(pair, thread, owner, expected):
    pair.make()
    pair.thread(thread)
    pair.owner(owner)
    before, conflicts = tree(pair.top), pair.apply()
    if isinstance(expected, list):
        assert conflicts == expected and tree(pair.top) == before
    else:
        assert conflicts == []
        pair.owner(expected)


def test_applying_again_brings_only_what_is_new(pair):
    pair.owner("echo 'a eol=crlf' > .gitattributes; ci Ends; rm a; git checkout -q a")
    pair.make()
    pair.thread("sed -i.db s/^9/x/ a; echo more >> b; touch c")
    assert pair.apply() == []
    pair.owner("sed -i.db s/^15/own/ a; git checkout -q b")
    pair.thread("sed -i.db s/^x/y/ a; rm c")
    assert pair.apply() == [] and pair.owner("tail -1 b; ls c 2>/dev/null || :") == "more"
    assert (pair.top / "a").read_bytes().split(b"\r\n")[8:15:6] == [b"y", b"own"]


def test_work_in_a_submodule_comes_home_and_is_applied(pair):
    pair.owner("git clone -q . ../part; git submodule -q add ../part one; ci Part")
    pair.make()
    pair.thread("cd one; echo 1 >> a; git stash -q")
    assert pair.remove() == ["work in the submodule one"]
    pair.thread("cd one; sed -i.db s/^9/x/ a; ci In; touch c private; cd ..; ci Bump; echo top >> b")
    pair.owner("sed -i.db s/^9/y/ one/a")
    assert pair.apply() == ["one/a"] and pair.owner("tail -1 b") == "40"
    pair.owner("sed -i.db 's/^y/9/; s/^15/own/' one/a")
    assert pair.apply() == []
    assert pair.owner("tail -1 b; grep '[a-z]' one/a; git -C one status -s").split() == [
        "top", "x", "own", "M", "a", "??", "c",
    ]  # fmt: skip
    with view.of(pair.record, pair.source, "one") as inner:
        home.bring_submodule(inner)
    pair.owner(f"cd one; git gc -q --prune=now; git cat-file -e {inner.head}")
    pair.thread("cd one; git reset -q --hard HEAD^; rm c private")
    assert pair.apply() == [] and pair.owner("grep '[a-z]' one/a; ls one/c || :") == "own"


def test_no_edit_is_overlooked_in_a_sparse_and_partial_repository(pair):
    pair.owner(
        "mkdir d; echo 1 > d/e; echo 2 > d/f; ci Folder; git config uploadpack.allowFilter true;"
        'git clone -q --sparse --filter=blob:none "file://$PWD" ../other'
    )
    pair.top = pair.top.parent / "other"
    pair.make()
    pair.thread("git update-index --assume-unchanged a; echo x >> a; test ! -e d; mkdir d; echo new > d/new")
    assert pair.apply() == [] and pair.owner("tail -1 a; cat d/*") == "x\nnew"
    pair.thread("echo edited > d/e")
    pair.owner("GIT_NO_LAZY_FETCH=0 git show HEAD:d/f")
    assert pair.remove() == [] and pair.owner("git show mail/job:d/e") == "edited"


def test_what_cannot_be_saved_keeps_it(pair):
    pair.owner("echo given.db > .worktreeinclude; touch given.db; ci Include")
    pair.make()
    pair.thread(
        "echo 1 >> a; git stash -q; git switch -qc side; echo 2 >> a; ci Side;"
        " git switch -q mail/job; echo 3 >> a;"
        "ci Own; git init -q inner; echo 4 > given.db; mkdir node_modules; touch node_modules/x;"
        "echo 5 >> b; git add b; echo 6 >> b"
    )
    assert pair.remove() == [
        "a staged version of b", "the repository inner/",
        "a stash", "commits on side", "the ignored given.db",
    ]  # fmt: skip
    pair.thread("git stash drop -q; git branch -qD side; rm -rf inner given.db; git reset -q; rm a")
    assert pair.remove() == []
    pair.owner("git commit -q --amend -m Other; git reflog expire --expire=now --all; git gc -q --prune=now")
    pair.make()
    assert pair.thread("git log -1 --format=%s; git status --short").split() == ["Own", "D", "a", "M", "b"]
    assert pair.remove() == []
    pair.owner("git branch -qD mail/job; git gc -q --prune=now")
    assert pair.make().lost


def test_a_full_disk_or_a_kill_leaves_no_half(pair, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Problem, match="disk is too full"):
        patch.setattr(shutil, "disk_usage", lambda _: (10**11, 0, 10**8))
        pair.make()
    write(pair.record.scratch / "left/job/.git/index.lock")
    assert not pair.record.present
    pair.make()
    assert (
        pair.record.name == "job" and pair.thread("ls") == "a\nb" and not any(pair.record.scratch.iterdir())
    )


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_files_travel_both_ways(pair):
    pair.owner("git lfs install; git lfs track '*.bin'; echo one > 1.bin; echo gone > 2.bin; ci Large")
    pair.owner("rm $(grep -rl gone .git/lfs/objects)")
    assert pair.make().missing == ["1 LFS file that the desk has not fetched"]
    assert pair.thread("cat 1.bin; git status --short") == "one"
    pair.thread("echo two > 1.bin; ci Two; echo three > 3.bin")
    assert pair.apply() == [] and pair.owner("cat 1.bin 3.bin; ls -d */ || :") == "two\nthree"
    assert pair.remove() == [] and pair.owner("git show mail/job:3.bin").startswith("version ")
    pair.make()
    assert pair.thread("cat 1.bin 3.bin; ls").split() == ["two", "three", "1.bin", "2.bin", "3.bin", "a", "b"]
