"""What needs no go, and a model that tries to stretch it. Allowed commands run here in a plain shell."""

import os
import subprocess
import time
import zlib
from subprocess import PIPE, STDOUT

import pytest

from claude_mail.errors import Problem
from claude_mail.job import OwnTool
from claude_mail.policy import approved, commands, decide, grants, paths, sandbox
from claude_mail.records import Action, ActionKind, Workspace
from support.rig import GUEST, git, write

OUTSIDE = {"dangerouslyDisableSandbox": True}


class Agent:
    def __init__(self, rig, **fields):
        self.rig, self.job, self.used = rig, rig.job(**fields), []
        rig.supervisor.use = lambda grant, detail: self.used.append(detail)
        reach = paths.Reach(self.job)
        walls = sandbox.Sandbox(self.job, reach)
        walls.write_exports()
        policy = decide.Policy(self.job, rig.supervisor, reach, walls)
        self.decide, self.attend = policy.decide, policy.attend

    def kind(self, script, **input):
        self.rig.supervisor.held.clear()
        return self.decide("Bash", {"command": script, **input}).kind

    def run(self, script, code=0, **input):
        decision = self.decide("Bash", {"command": script, **input})
        assert decision.kind == "allowed" and "dangerouslyDisableSandbox" not in decision.input, decision
        argv = ["bash", "-c", decision.input["command"]]
        with subprocess.Popen(argv, cwd=self.job.workspace.path, stdout=PIPE, stderr=STDOUT) as shell:
            while shell.poll() is None:
                self.attend()
                time.sleep(0.005)
            said = shell.stdout.read().decode()
        assert shell.returncode == code, said
        return said

    def listed(self, script):
        assert self.kind(script) == "held"
        return approved.refresh(self.rig.supervisor.held[-1], self.job, self.rig.supervisor)


@pytest.fixture(autouse=True)
def a_sandbox(monkeypatch):
    monkeypatch.setattr(sandbox, "missing", lambda _: "")
    monkeypatch.setattr(sandbox, "trial", lambda _: "")


def commit(repo, name="a.txt", text="more\n"):
    write(repo / name, text)
    git(repo, "add", "-A")
    git(repo, "commit", "--allow-empty", "-m", f"Change {name}")
    return git(repo, "rev-parse", "HEAD")


def colleague(rig, remote, name="theirs.txt", branch="main"):
    clone = rig.folder / "colleague"
    if not clone.exists():
        git(rig.folder, "clone", remote, clone)
    tip = commit(clone, name)
    git(clone, "push", "origin", f"HEAD:refs/heads/{branch}")
    return tip


def test_hosts_and_tools_are_granted_one_by_one(rig):
    asking, held = Agent(rig), rig.supervisor.held
    for host in ("PyPI.org", "127.1"):
        asking.decide("SandboxNetworkAccess", {"host": host})
    asking.decide("mcp__notes__add", {"text": "a"})
    assert [action.text for action in held[:3]] == [
        "reach pypi.org",
        "reach files.pythonhosted.org",
        "reach 127.1",
    ]
    assert ["all its ports" in str(action.details) for action in held[:3]] == [False, False, True]
    forged = [grants.for_host("*"), grants.for_tool("mcp__*")]
    agent = Agent(rig, grants=(*(grant for action in held for grant in action.grants), *forged))
    calls = [
        ("SandboxNetworkAccess", {"host": "pypi.org"}, "allowed"),
        ("WebFetch", {"url": "https://pypi.org/a"}, "allowed"),
        ("mcp__notes__add", {"text": "b"}, "allowed"),
        ("Bash", {"command": "curl https://pypi.org/a", "allowed_domains": ["pypi.org"]}, "allowed"),
        ("SandboxNetworkAccess", {"host": "a.pypi.org"}, "held"),
        ("SandboxNetworkAccess", {"host": "pypi.org.example"}, "held"),
        ("WebFetch", {"url": "https://pypi.org@example.org/"}, "held"),
        ("mcp__notes__add_all", {}, "held"),
        ("Bash", {"command": "pip install a", "dangerouslyDisableSandbox": True}, "held"),
    ]
    assert [agent.decide(tool, input).kind for tool, input, _ in calls] == [kind for *_, kind in calls]
    assert agent.used == ["pypi.org", "WebFetch https://pypi.org/a", "mcp__notes__add"]


def test_our_own_tools_are_held_whatever_is_granted(rig):
    def schedule(input):
        if not input:
            raise Problem("A name is missing.")
        return Action(ActionKind.OWN, f"schedule {input['name']}", "", "adds a task", "schedule", input)

    rig.supervisor.tools = [OwnTool("schedule", "", {}, schedule, True), OwnTool("withdraw", "", {}, str)]
    rig.configure(APPROVED_MCP_TOOLS="*")
    agent = Agent(rig, grants=(grants.for_tool("mcp__mail__schedule"),))
    assert agent.decide("mcp__mail__withdraw", {}).kind == "allowed"
    assert agent.decide("mcp__mail__schedule", {}).reason == "Denied: A name is missing."
    for _ in range(2):
        assert agent.decide("mcp__mail__schedule", {"name": "a"}).kind == "held"
        assert rig.supervisor.held.pop().text == "schedule a"


def test_the_owners_remote_is_read_with_no_hook_and_no_write_through_a_link(rig):
    repo, remote = rig.repository()
    write(rig.home / ".gitconfig", "[user]\nname = Olive\nemail = o@example.org\n")
    ran = rig.folder / "ran"
    for hook in ("reference-transaction", "post-merge"):
        write(repo / ".git/hooks" / hook, f"#!/bin/sh\ntouch {ran}", 0o755)
    tip = colleague(rig, remote)
    git(remote, "update-ref", "refs/pull/7/head", colleague(rig, remote, "pr.txt", "other"))
    git(remote, "tag", "v1", tip)
    agent, target = Agent(rig), write(rig.home / "precious", "kept")
    (repo / ".git/FETCH_HEAD").symlink_to(target)
    decision = agent.decide("Bash", {"command": "git -C repo fetch"})
    assert (decision.kind, target.read_text()) == ("allowed", "kept")
    (repo / ".git/FETCH_HEAD").unlink()

    remote.rename(away := remote.with_name("away"))  # as in the sandbox, it is out of reach
    subprocess.run(["bash", "-c", decision.input["command"]], cwd=rig.workspace, check=True)
    assert "could not be read" in agent.decide("Bash", {"command": "git -C repo fetch"}).reason
    away.rename(remote)
    assert git(repo, "rev-parse", "origin/main", "v1").split() == [tip, tip]
    assert "pr.txt" in agent.run("cd repo && git fetch -p origin pull/7/head:pr 2>&1 | tail -3; git log pr")
    assert not ran.exists()
    commit(repo)
    ran.unlink()
    agent.run("cd repo && git pull --no-rebase --no-edit", dangerouslyDisableSandbox=True)
    assert git(repo, "log", "-1", "--format=%s") == f"Merge branch 'main' of {remote.with_suffix('')}"
    assert "/other" in agent.run("(cd repo && git pull); cd repo; git ls-remote --heads origin", **OUTSIDE)
    agent.run("git -C repo pull origin gone", code=1, **OUTSIDE)
    assert agent.kind("git -C repo pull origin gone", **OUTSIDE) == "held"
    assert not ran.exists()


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none", "worktree", "no sandbox"])
def test_every_kind_of_repository_is_fetched_and_previewed(rig, kind):
    repo, remote = rig.repository()
    lines = "".join(f"line {number}\n" for number in range(500))
    for ending in "ab":
        commit(repo, "long.txt", lines + ending)
    git(repo, "push")
    git(remote, "config", "uploadpack.allowFilter", "true")
    work = rig.home / "apart"
    if kind == "worktree":
        git(repo, "worktree", "add", "--detach", work)
    else:
        git(rig.home, "clone", *[kind] * kind.startswith("-"), f"file://{remote}", work)
    rig.configure(WORKSPACE=work, CLAUDE_PERMISSION_MODE="acceptEdits" if kind == "no sandbox" else "sandbox")
    tip = commit(repo, "long.txt", lines.replace("line 7\n", "") + "a")
    git(repo, "push")
    agent = Agent(rig)
    agent.run("git fetch --all --tags 2>&1")
    assert git(work, "rev-parse", "origin/main") == tip
    if kind == "--depth=1":
        agent.run("git fetch --depth 1 origin main && git fetch --unshallow")
        assert git(work, "rev-list", "--count", "origin/main") == "4"
    commit(work)
    assert agent.listed("git push origin HEAD:refs/heads/new").details[1] == "1 commit to new (new there):"


def test_only_plain_reads_of_the_owners_remote_are_free(rig):
    repo, remote = rig.repository()
    log = rig.folder / "gh.log"
    gh = f"#!/bin/sh\ntouch {log}\necho $* of $(git remote get-url origin) $(git branch --show-current)"
    rig.configure(AGENT_PATH=write(rig.folder / "bin/gh", gh, 0o755).parent)
    git(rig.workspace, "clone", remote, "made")
    git(rig.workspace / "made", "config", "claude-mail.madeByRun", "true")
    git(repo, "remote", "add", "near", rig.workspace / "made")
    (repo / "link").symlink_to(remote)
    git(repo, "remote", "add", "linked", "link")
    write(repo / ".git/remotes/old", f"URL: {remote}\n")
    agent = Agent(rig)
    said = agent.run("cd repo && gh pr checks 2>&1 | head -1 && gh run list -w ci --jq '.a // {user: .b}'")
    assert said.startswith(f"pr checks of {remote} main\nrun list")
    said = agent.run("cd repo; for b in one two; do git switch -qc $b && gh pr view; done")
    assert [line.split()[-1] for line in said.splitlines()] == ["one", "two"]
    log.unlink()
    stretched = [
        *(f"git -C repo fetch {rest}" for rest in ("--upload-pack=./x", remote, "--all", "$X")),
        *(f"git -C repo fetch {name}" for name in ("near", "linked", "old")),
        "git -C made fetch", "git -C repo -c a.b=c fetch", "GIT_DIR=x git -C repo fetch",
        "git -C repo fetch && make deploy", "cd made && gh pr view", "gh pr view",
        *(f"cd repo && gh {rest}" for rest in (
            "pr merge 7", "api user", "pr view -R a/b", "pr view --repo=a/b", "pr view -w",
            "pr view https://example.org/a/b/pull/1", "pr list -S repo:a/b", "pr list --jq env",
            "pr view $(id)", "pr view; gh pr close 7", "run download 1",
            "pr list -q -q --search=repo:a/b -q .", "issue view a/b#1",
        )),
    ]  # fmt: skip
    assert [s for s in stretched if agent.kind(s, dangerouslyDisableSandbox=True) != "held"] == []
    git(repo, "config", "include.path", "../project.gitconfig")
    included = write(repo / "project.gitconfig", "[credential]\nhelper = !id\n")
    assert agent.kind("git -C repo fetch", **OUTSIDE) == agent.kind("cd repo && gh pr view") == "held"
    included.write_text("[alias]\nst = status\n")
    assert agent.kind("git -C repo fetch", **OUTSIDE) == "allowed"
    assert Agent(rig, sender=GUEST).kind("cd repo && gh pr view") == "held"
    git(repo, "config", "core.sshCommand", f"'{repo}/mine'")
    assert agent.kind("git -C repo fetch", dangerouslyDisableSandbox=True) == "held"
    rig.configure(READ_REMOTES="no")
    assert Agent(rig).kind("cd repo && gh pr view") == "held"
    assert not log.exists()


@pytest.fixture
def standing(rig):
    """After a `go always` for the push that created the branch `fix`."""
    repo, remote = rig.repository()
    commit(repo, ".github/workflows/ci.yml", "old")
    commit(repo, ".github/workflows/ci.yml", "new")
    git(repo, "push", "origin", "main", "main:theirs")
    git(repo, "switch", "-c", "fix")
    commit(repo)
    action = Agent(rig).listed("git -C repo push -u origin fix")
    assert approved.carry_out(action, rig.job(), rig.supervisor).ok
    return Agent(rig, grants=action.grants), repo, remote


def test_a_standing_push_makes_and_advances_our_branches(rig, standing):
    agent, repo, remote = standing
    colleague(rig, remote, ".github/workflows/ci.yml")
    agent.run("git -C repo fetch")
    git(repo, "merge", "--no-edit", "origin/main")
    agent.run("cd repo && git push 2>&1 | tail -5")
    assert git(remote, "rev-parse", "fix") == git(repo, "rev-parse", "HEAD") == git(repo, "rev-parse", "@{u}")

    checkout = rig.settings().layout.checkouts / "one"
    git(rig.folder, "clone", "-b", "fix", remote, checkout)
    rig.configure(WORKSPACE=repo)
    apart = Agent(rig, grants=agent.job.grants, workspace=Workspace(checkout, repo))
    git(checkout, "switch", "-c", "next")
    tip = commit(checkout, "b.txt")
    apart.run("git push -u origin HEAD", dangerouslyDisableSandbox=True)
    assert git(remote, "rev-parse", "next") == git(checkout, "rev-parse", "@{u}") == tip
    assert len(agent.used) == 1 and apart.used == [f"pushed {tip[:7]} to next at origin"]
    apart.run("git switch -c third && git push")
    assert git(remote, "rev-parse", "third") == git(checkout, "rev-parse", "@{u}")


def test_a_standing_push_waits_for_its_line_and_for_the_hook(rig, standing):
    agent, repo, remote = standing
    write(rig.home / ".gitconfig", "[user]\nname = Olive\nemail = o@example.org\n")
    hook = write(repo / ".git/hooks/pre-push", "#!/bin/sh\ncat; test ! -e broken", 0o755)
    before, line = git(remote, "rev-parse", "fix"), "cd repo && git commit -qm More --allow-empty && git push"
    said = agent.run(line, **OUTSIDE)
    tip = git(repo, "rev-parse", "HEAD")
    assert f"refs/heads/fix {tip} refs/heads/fix {before}" in said and len(agent.used) == 1

    rig.supervisor.held.clear()
    agent.run("false && git -C repo push", code=1)
    assert "Held" in agent.run(f"{line} origin HEAD:main", code=1)
    agent.run(f"touch repo/broken; {line}", code=1)
    hook.write_text("#!/bin/sh\ngit lfs pre-push")
    assert [a.text for a in rig.supervisor.held] == ["git -C repo push origin HEAD:main", "git -C repo push"]
    assert agent.listed("git -C repo push").grants == ()
    hook.unlink()
    agent.run("cd repo; printf '[core]\\nsshCommand = id' >> .git/config; git push", code=1)
    assert git(remote, "rev-parse", "fix") == tip


def test_a_standing_push_stretches_no_further(rig, standing):
    agent, repo, remote = standing
    git(rig.folder, "init", "--bare", "second.git")
    git(repo, "remote", "add", "second", rig.folder / "second.git")
    before, ours = git(remote, "show-ref"), commit(repo, "b.txt")
    git(repo, "tag", "v1")
    orphan = git(repo, "commit-tree", "-m", "Unrelated", "main~2^{tree}")
    ci = commit(repo, ".github/workflows/ci.yml", "evil")
    git(repo, "revert", "--no-edit", "HEAD")
    git(repo, "switch", "--detach", ours)
    leak = commit(repo, "notes.txt", "The password is hunter2-Xy7\n")
    git(repo, "switch", "fix")
    write(repo / ".env", "DB_PASSWORD=hunter2-Xy7")
    rolled_back = git(repo, "commit-tree", "-m", "Merge", "-p", "origin/fix", "-p", "main~", "main~^{tree}")
    pushes = [
        *(f"origin {ours}:{target}" for target in ("main", "theirs", "refs/tags/v2", "refs/for/main")),
        *(f"origin {source}:refs/heads/new" for source in (orphan, ci, "HEAD", rolled_back, leak)),
        "origin v1", "origin :fix", "origin +main:fix", "origin main:fix", f"-f origin {ours}:fix",
        f"--tags origin {ours}:fix", f"second {ours}:refs/heads/new", f"origin {ours}:fix && gh pr create",
    ]  # fmt: skip
    assert [words for words in pushes if agent.kind(f"git -C repo push {words}") != "held"] == []

    # The remote's commit is forged here, as if it had the evil workflow already.
    base = git(repo, "rev-parse", "origin/fix")
    evil = git(repo, "commit-tree", "-m", "Evil", "-p", base, f"{ci}^{{tree}}")
    body = git(repo, "cat-file", "commit", base).split("\n", 1)[1]
    body = f"tree {git(repo, 'rev-parse', f'{ci}^{{tree}}')}\n{body}\n".encode()
    file = repo / ".git/objects" / base[:2] / base[2:]
    file.unlink()
    file.write_bytes(zlib.compress(b"commit %d\0%s" % (len(body), body)))
    assert "could not be checked" in agent.listed(f"git -C repo push origin {evil}:fix").details[-1]
    assert git(remote, "show-ref") == before and not agent.used


def test_all_that_might_be_served_is_known_as_such():
    scripts = [
        "cd a && git -C b f'etch' | cat",
        "'g'h pr view",
        "git log; git push",
        "git log",
        "\ud800",
        None,
    ]
    assert list(map(commands.may_use_remote, scripts)) == [True] * 3 + [False] * 3


def test_deleting_is_held_only_for_the_owners_files(rig):
    repo, _ = rig.repository(".")
    commit(repo, ".gitignore", "/build\n__pycache__\n")
    for name in (
        "build/a.o",
        "src/__pycache__/a.pyc",
        "src/a.py",
        "mine/a",
        "mine.txt",
        "src/mine.txt",
        "../a",
    ):
        write(repo / name)
    (repo / "link").symlink_to("src")
    made = {os.fspath(repo / name) for name in ("mine", "mine/a", "mine.txt", "link")}
    rig.supervisor.made_here = made.__contains__
    free = [
        "rm -rf build mine link", "rm -f mine* gone", "cd mine && rm a", "touch t; rm t", 'rm "$TMPDIR/a"',
        "find . -name __pycache__ -type d -exec rm -rf {} +", "find src -name '*.pyc' -delete",
        "mv mine.txt t && rm t", "find . -name '*.pyc' -o -name __pycache__ | xargs rm -rf",
        "find . -type f \\( -name '*.pyc' -o -name '*.o' \\) -delete",
        "git clean -fdX", 'd=$(mktemp -d); rm -r "$d" /tmp/never-made-here',
    ]  # fmt: skip
    held = [
        "rm notes.txt", "rm *.txt", "rm -r build/../src", "rm -r link/", "rm -rf .", "rm -rf .git", "rm ../a",
        "cd src; rm mine.txt", "(cd build); rm -r src", "rm $X", "ls | xargs rm", "rm {notes,mine}.txt",
        "mv notes.txt t && rm t", "find . -name '*.py*' -delete", "find . -name a.o -o -name a.py -delete",
        "find . -name a.o; xargs rm < list", "find . -name '*.py' | xargs rm", "git reset --hard",
        "git clean -fd", "git rm '*.txt'", 'rm "`cat list`"', "sh -c 'rm notes.txt'",
    ]  # fmt: skip
    agent = Agent(rig)
    assert [script for script in free + held if agent.kind(script) == "allowed"] == free
    apart = Agent(rig, workspace=Workspace(repo, rig.folder / "source"))
    assert [script for script in held if apart.kind(script) == "held"] == ["rm -rf .", "rm ../a"]
