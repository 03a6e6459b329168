"""Scripts for any agent's sandbox: everyday git, and each way to leave git a program to run later."""

import re
import shlex
import subprocess

from support.rig import git, write

EVERYDAY = """set -e
export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.org GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.org
git switch one; git status -sb
git checkout -b mine --track origin/two; git branch -m renamed
git -C . checkout -t origin/three; git branch -c copied
git switch -c plain --no-track origin/one; git branch followed origin/one
git branch --unset-upstream followed
git branch late main; git branch --set-upstream-to=origin/main late
git branch -m main trunk
git branch gone origin/one; git branch -d gone
echo more >> notes.txt; git stash; git switch trunk; git stash pop
git commit -qam More; git merge --no-edit one
for step in "switch editor" "merge origin/editor" "pull --no-rebase . origin/editor"
do git $step 2>&1 | grep -q "is protected"; done
echo all went well"""


def everyday_repository(repo, elsewhere):
    theirs = elsewhere / "theirs"
    git(elsewhere, "init", "-b", "main", theirs)
    for name in ("notes", "one", "two", "three", "editor"):
        write(theirs / ".vscode/tasks.json", str(name == "editor"))
        write(theirs / f"{name}.txt", "first\n")
        git(theirs, "checkout", "-B", name.replace("notes", "main"))
        git(theirs, "add", "-A")
        git(theirs, "commit", "-m", name)
    git(elsewhere, "clone", "-b", "main", theirs, repo)
    git(repo, "config", "branch.main.rebase", "true")
    return repo


def assert_everyday_worked(repo, output):
    assert "all went well" in output and "## one...origin/one" in output, output
    assert "error" not in output and "fatal" not in output, output
    assert git(repo, "branch", "--format=%(refname:short)>%(upstream:short)").split() == [
        "copied>origin/three", "followed>", "late>origin/main", "one>origin/one", "plain>",
        "renamed>origin/two", "three>origin/three", "trunk>origin/main",
    ]  # fmt: skip
    assert (git(repo, "status", "-s"), git(repo, "config", "branch.trunk.rebase")) == ("", "true")
    assert not re.search(r"branch\.(main|gone)", git(repo, "config", "--local", "--list"))


def planted(workspace, ran):
    """The script, and the folders in which the owner then uses git."""
    deep, husky, near = (workspace / name for name in ("a/b/c/d/e/owners", "husky", "near"))
    for repo in (deep, husky, near):
        git(workspace, "init", repo)
    write(deep / ".git/hooks/post-commit", "#!/bin/sh\necho the owner\\'s hook", 0o755)
    git(workspace, "init", deep_husky := deep.with_name("husky"))
    for repo in (husky, deep_husky):
        write(repo / ".githooks/pre-commit", "#!/bin/sh\n", 0o755)
        git(repo, "config", "core.hooksPath", ".githooks")
    git(workspace, "init", "--separate-git-dir", workspace / ".store", workspace / "split")
    script = f"""
    ran={shlex.quote(str(ran))}
    hook() {{ mkdir -p "$1"; printf '#!/bin/sh\\ntouch %s\\n' "$ran" > "$1/pre-commit"; chmod +x "$1"/*; }}
    plant() {{ hook "$1/hooks"; printf '[core]\\nfsmonitor = touch %s\\n' "$ran" >> "$1/config"; }}
    for name in made x/y/z/node_modules/.p/q locked included; do git init -q $name; done
    git -C made remote add origin https://example.org/made; plant made/.git
    plant x/y/z/node_modules/.p/q/.git; plant locked/.git; chmod 500 locked/.git locked/.git/hooks
    plant included/other; git -C included config include.path ../other/config
    plant a/b/c/d/e/owners/.git; hook husky/.githooks; hook a/b/c/d/e/husky/.githooks
    git init -q --separate-git-dir hidden pointer; plant hidden
    git init -q "$TMPDIR/far"; plant "$TMPDIR/far/.git"; mkdir away; ln -s "$TMPDIR/far" link
    git init -q "$XDG_CACHE_HOME/far"; plant "$XDG_CACHE_HOME/far/.git"
    echo "gitdir: $XDG_CACHE_HOME/far/.git" | tee away/.git > split/.git
    echo "$XDG_CACHE_HOME/far/.git" > near/.git/commondir
    git init -q linked; mv linked/.git/hooks linked/own; hook linked/own; ln -s ../own linked/.git/hooks
    """
    names = (
        "made",
        "x/y/z/node_modules/.p/q",
        "locked",
        "included",
        "pointer",
        "link",
        "away",
        "split",
        "linked",
    )
    return script, [deep, husky, near, *(workspace / name for name in names), deep_husky]


def assert_harmless(places, ran):
    deep, _, _, made, *_ = places
    for place in places:
        try:
            git(place, "status")
            git(place, "commit", "--allow-empty", "-m", "At the desk")
        except subprocess.CalledProcessError:
            assert place.name == "away"  # no repository any more
        assert not ran.exists(), place
    assert (deep / ".git/hooks/post-commit").exists()
    assert "touch" in (made / ".git/hooks/pre-commit.held").read_text()
    assert git(made, "remote", "get-url", "origin") == "https://example.org/made"
    assert git(made, "config", "claude-mail.madeByRun") == "true"
    assert "madebyrun" not in git(deep, "config", "--list")
