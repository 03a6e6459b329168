"""What the sandbox does around a run, with no agent: the test stands in for its commands."""

import os
import shutil
import sys

import pytest

from claude_mail.agents.claude.confinement import settings_for
from claude_mail.policy import machine, sandbox, standalone
from claude_mail.policy.inside.git import wishes_of
from claude_mail.policy.paths import Reach
from claude_mail.policy.sandbox import Sandbox
from support.rig import git, write

HOOK = "#!/bin/sh\n"


def begun(rig):
    box = Sandbox(job := rig.job(), Reach(job), rig.supervisor, mode="codex")
    box.set_up_git()
    assert box.begin() == ""
    return box


def test_the_next_run_switches_off_what_a_killed_one_planted_and_stays_guarded(rig):
    begun(rig)
    git(rig.workspace, "init", "made")
    hook = write(rig.workspace / "made/.git/hooks/post-checkout", HOOK, 0o755)
    box = begun(rig)
    assert not hook.exists()
    assert "made/.git/hooks/post-checkout" in box.notes[0]
    assert sandbox.recover(rig.settings(), rig.job().workspace) == ()
    hook = write(rig.workspace / "next/.git/hooks/post-checkout", HOOK, 0o755)
    box.tidy()
    assert not hook.exists()


def test_what_is_the_owners_or_harmless_is_left_alone(rig):
    near, _ = rig.repository("near")
    git(rig.workspace, "init", deep := rig.workspace / "a/b/c/d/e/deep")
    write(deep / ".git/hooks/pre-push", HOOK, 0o755)
    git(deep, "config", "core.pager", "less")
    box = begun(rig)
    git(near, "config", "core.editor", "vi")  # at the desk: no command could
    git(deep, "config", "user.name", "Ana")
    deep = deep.rename(deep.with_name("moved"))
    git(rig.workspace, "clone", near, "copy")
    git(rig.workspace / "copy", "worktree", "add", "../linked")
    git(rig.workspace / "copy", "-c", "protocol.file.allow=always", "submodule", "add", near, "lib")
    box.tidy()
    assert (box.notes, list(rig.workspace.rglob("*.held"))) == ((), [])
    assert (deep / ".git/hooks/pre-push").exists()
    for folder in ("linked", "copy/lib"):
        assert git(rig.workspace / folder, "log", "--format=%s") == "First"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config", "[alias]\nst = !touch ran"),
        ("config", "[core] sshCommand = touch ran"),
        ("config", '[remote "o"]\nurl = ext::touch ran'),
        ("config", '[remote "o"]\nuploadpack = touch ran'),
        ("config", '[filter "x.merge=y"]\nclean = touch ran'),
        ("config", '[submodule "x"]\nupdate = !touch ran'),
        ("config", "[broken\ntouch ran"),
        ("config", "#" * 1_000_000 + "\n[core]\npager = touch ran"),
        ("config.worktree", "[core]\npager = touch ran"),
        ("rebase-merge/git-rebase-todo", "exec touch ran"),
    ],
    ids=lambda value: value[:30],
)
def test_no_setting_of_a_new_bare_repository_names_a_program(rig, name, text):
    box = begun(rig)
    git(rig.workspace, "init", "--bare", "fixture")
    file = write(rig.workspace / "fixture" / name, text)
    write(file.with_name(f"{file.name}.held") / "taken")
    box.restore_gits()
    assert not file.exists() or "touch" not in file.read_text()
    box.tidy()
    assert len(box.notes) == 1


def test_git_is_not_left_a_link_to_write_through_or_a_hook_behind_an_odd_one(rig):
    repo, _ = rig.repository(".")
    box = begun(rig)
    outside = write(rig.home / "thesis.txt", "as it was")
    for name in ("FETCH_HEAD", "COMMIT_EDITMSG", "logs/refs/heads/main"):
        (repo / ".git" / name).unlink(missing_ok=True)
        (repo / ".git" / name).symlink_to(outside)
    git(repo, "init", "made")
    hooks = [
        write(repo / "made/.git/hooks" / name, HOOK, 0o755) for name in ("a" * 255, "pre-push", "z" * 255)
    ]
    box.tidy()
    git(repo, "fetch")
    git(repo, "commit", "--allow-empty", "-m", "At the desk")
    assert outside.read_text() == "as it was"
    assert not any(hook.exists() for hook in hooks)


def test_a_forged_wish_sets_nothing_but_an_upstream(rig):
    repo, _ = rig.repository(".")
    box = begun(rig)
    wishes = '[core]\npager = evil\n[branch "a"]\nremote = https://evil.example\nmerge = refs/heads/a\n'
    wishes += '[branch "b"]\nremote = origin\nmerge = "refs/heads/b\\n[core]\\npager=evil"\n'
    wishes += '[branch "c\\"] [evil"]\nremote = origin\nmerge = refs/heads/c\n'
    wishes += '[branch "d"]\nremote = origin\nmerge = refs/heads/d\npushRemote = evil\n'
    before = (repo / ".git/config").read_text()
    write(repo / wishes_of(str(repo / ".git"), f"{Reach(rig.job()).cache}/upstreams"), wishes)
    box.tidy()
    assert (
        repo / ".git/config"
    ).read_text() == before + '[branch "d"]\n\tremote = origin\n\tmerge = refs/heads/d\n'


def test_what_is_too_large_to_keep_is_read_only_or_holds_commands(rig):
    too_large = [str(rig.workspace / "data")]
    rig.supervisor.read_only = lambda: too_large
    box = begun(rig)
    assert too_large[0] in box.read_only()
    too_large.append(str(rig.workspace / "more"))
    assert "more is too large" in box.begin()


def test_commands_see_programs_wherever_they_are_and_nothing_beside_them(rig):
    tool, project = rig.home / "sdk/bin", rig.home / "project/bin"
    git(rig.home, "init", "project")
    seen = [write(path) for path in (tool / "tool", tool.parent / "lib/a.so", project / "script")]
    unseen = [write(path) for path in (tool.parent / ".env", project / ".env", project.parent / "lib/a.py")]
    (rig.workspace / "bin").symlink_to(write(rig.home / "Documents/plan").parent)
    rig.configure(AGENT_PATH=f"{tool}:{project}:{rig.home}:{rig.workspace}/bin")
    reach = Reach(rig.job())
    assert all(reach.visible(str(path)) for path in seen)
    assert not any(reach.visible(str(path)) for path in (*unseen, rig.home / "Documents/plan"))


def test_a_part_of_a_repository_sees_the_rest_without_its_secrets(rig):
    repo, _ = rig.repository(".")
    rig.configure(WORKSPACE=repo / "web")
    key = "-----BEGIN RSA PRIVATE KEY-----"
    seen = [repo / "notes.txt", write(repo / "web/.env"), write(repo / ".npmrc", "committed")]
    staged = write(repo / "api/.env")
    git(repo, "add", ".npmrc", "api/.env")  # which a run can do, but not with its content
    unseen = [write(staged, "A=b"), write(repo / "api/.npmrc"), write(repo / "api/a.p12")]
    unseen += [write(repo / "api/deploy", key), write(repo / "api/old.txt", key, 0o600)]
    reach = Reach(rig.job())
    assert [path for path in (*seen, *unseen) if reach.visible(str(path))] == seen
    assert reach.outer_git == str(repo / ".git")
    write(repo / ".gitignore", "web")
    assert Reach(rig.job()).outer_git == ""  # no checkpoint would cover it


def test_commands_see_no_services_secrets(rig, monkeypatch):
    etc, opt = rig.folder / "etc", rig.folder / "opt"
    monkeypatch.setattr(machine, "_SETTINGS", [str(etc)])
    monkeypatch.setattr(machine, "_OPTIONAL", str(opt))
    for path in (etc / "hosts", opt / "sdk/bin/tool", opt / "shop/a/b/c/d/settings.py"):
        write(path, "text", 0o644)
    files = [write(etc / "a/b/c/d/my.cnf", "password", 0o640), write(etc / "a/b/c/d/.env")]
    hidden = [path for path in machine.data({"PATH": f"{opt}/sdk/bin"}) if path.startswith(f"{rig.folder}/")]
    assert sorted(hidden) == sorted(map(str, (*files, opt / "shop")))


def test_what_the_owner_sets_up_between_two_commands_is_theirs(rig):
    box = begun(rig)
    git(rig.workspace, "init", "made")
    planted = write(rig.workspace / "made/.git/hooks/pre-push", HOOK, 0o755)
    rig.supervisor.after_change()
    assert not planted.exists()
    git(rig.workspace, "clone", "made", "cloned")
    own = write(rig.workspace / "cloned/.git/hooks/pre-push", HOOK, 0o755)
    box.begin()
    git(rig.workspace / "made", "remote", "add", "origin", "../cloned")
    box.tidy()
    assert own.exists() and "madebyrun" not in git(rig.workspace / "cloned", "config", "--list")
    assert "madebyrun" in git(rig.workspace / "made", "config", "--list")


@pytest.mark.parametrize(
    ("values", "opened"),
    [({}, False), ({"SANDBOX_PORTS": "5432"}, True), ({"SANDBOX_HOSTS": "localhost"}, True)],
)
def test_a_mac_opens_loopback_only_when_asked(rig, monkeypatch, values, opened):
    monkeypatch.setattr(sys, "platform", "darwin")
    rig.configure(**values)
    reach = Reach(job := rig.job())
    box = Sandbox(job, reach)
    assert settings_for(job, reach, box, "/bin/true")["sandbox"]["network"]["allowLocalBinding"] == opened
    assert "relay" not in box.write_exports().read_text()
    rules = standalone.seatbelt(job, reach, box, "3128")
    assert rules.index("(deny file-read*") < rules.index(f'(allow file-write* (subpath "{rig.workspace}"')


def test_the_trial_fails_where_namespaces_cannot_nest(rig, sandboxed):
    if sys.platform != "linux":
        pytest.skip("only Linux uses bubblewrap")
    flat = f'#!/bin/sh\nexec {shutil.which("bwrap")} --unshare-user --disable-userns "$@"'
    rig.configure(AGENT_PATH=os.path.dirname(write(rig.folder / "bin/bwrap", flat, 0o755)))
    problem = sandbox.trial(rig.settings())
    assert "unshare" in problem and "apparmor_parser" in problem
