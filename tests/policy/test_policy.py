import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import claude_mail
from claude_mail.agents import rails
from claude_mail.policy import caches, decide, gated, git_preview, paths, sandbox, shell
from support.rig import GUEST, PASSWORD, Recorder, write

one_rig = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


@pytest.fixture(autouse=True)
def a_sandbox(monkeypatch):
    monkeypatch.setattr(sandbox, "missing", lambda _: "")
    monkeypatch.setattr(sandbox, "trial", lambda _: "")


def make(rig, **fields):
    job = rig.job(**fields)
    places = paths.Reach(job)
    walls = sandbox.Sandbox(job, places)
    walls.write_exports()
    return decide.Policy(job, rig.supervisor, places, walls)


def why(script, hosts):
    commands = [command.words for command in shell.commands(script)]
    return next(
        filter(None, (gated.why(words, hosts) for words in commands)), gated.why_not_in_sandbox(commands)
    )


GATED = {
    "pushes to a remote": [
        "git push",
        "git -C 'my repo' -c a=b push -f",
        "npm test && /usr/bin/git push 2>&1 | tail",
        "sh -c 'cd x; git push'",
        'bash -lc "git push"',
        "GIT_TRACE=1 env -u X timeout -s KILL 5 git push",
        'echo "$(git push)"',
        "echo `git push`",
        "g'i't \\\n push",
        "if true; then git push; fi",
        "bash <<EOF\ngit push\nEOF",
        "echo $((1 << 2))\ngit push",
        "# don't wait\ngit push # it's fine",
        "eval git push",
        "echo $'it\\'s'; git push; echo 'a'",
        'git commit -m "a << EOF"\ngit push\nEOF',
        "echo '<<a\n'\ngit push\na",
        'git commit -m "$(cat <<\'EOF\'\nOne " quote\nEOF\n)" && git push',
        "cat <<EOF | sh\ngit push\nEOF",
        "cat <<A <<B\na\nA\nb\nB\ngit push",
        "echo a#b; git push",
        "case $1 in up) git push;; esac",
        "git push 'unclosed",
        "git 2>&1 push",
        "echo {\U0010fffd..3} {1\U000e0100}; git push",
        "bash <<< 'git push'",
    ],
    "deletes files": [
        "rm -rf build",
        "ls\n\\rm x",
        ">log rm x",
        "ls | xargs -n 1 rm",
        "find . -name '*.o' -delete",
        "find . -exec rm {} +",
        "git clean -fdx",
        "git rm a",
        "git worktree remove a",
        "uv run --with x rm a",
        "rsync -a --delete a/ b/",
        "(cd a && rmdir b)",
        "for f in *; do rm $f; done",
        "cat > a <<EOF\ntext\nEOF\nrm a",
    ],
    "discards work": [
        "git reset --hard HEAD~",
        "git branch -D x",
        "git branch -d x --force",
        "git stash drop",
    ],
    "sends a message": ["claude-mail send a@example.org Hi <<'EOF'\nHello\nEOF", "echo hi | mail a"],
    "publishes a package": ["npm publish", "pnpm -r publish", "python -m twine upload x", "docker push x"],
    "acts on a remote service": ["gh pr create", "npx -y vercel --prod", "terraform apply"],
    "changes the system": ["sudo ls", "crontab -r"],
    "needs the network": [
        "curl https://example.org",
        "curl https://docs.example.org@example.org",
        "curl https://docs.example.org https://example.org",
        "ssh host",
        "git fetch --upload-pack=./mine origin",
        "rsync -a . host:x",
    ],
    "changes git's settings": [
        "git remote add a b",
        "git config user.name Ana",
        "git -C a config --global --unset user.name",
        "git submodule update",
    ],
    "": [
        "git config user.name; git config --get-regexp a b; git config -l; git remote -v; git worktree list",
        "pytest -k rm",
        "git commit -m 'git push; rm -rf /'",
        "git commit -m \"$(cat <<'EOF'\nDon't (ever)\nrm it\nEOF\n)\"",
        "cat > clean.sh <<EOF\nrm -rf build\nEOF",
        "git stash push",
        "git branch -d feature",
        "cat > a <<END-OF\nrm a\nEND-OF",
        "cat > bin/sh <<EOF # for bash\nrm a\nEOF",
        "case $1 in\n  rm) echo;;\nesac",
        "tools=(ssh curl); mail() { :; }; echo ${x//(rm)/}",
        'git commit -m "$(printf %s "a; rm b")"',
        'curl -s "http://localhost:$PORT/x" http://0.0.0.0:80',
        "ssh -V",
        "git rm --cached a",
        "git clean -n",
        "grep -r 'rm ' . > rm",
        "command -v curl",
        "gh --version",
        "rmate x",
        "rsync -a a/ b/",
        "curl -s localhost:8000/health",
        "curl https://docs.example.org/page",
    ],
}


@pytest.mark.parametrize(("reason", "script"), [(why, s) for why, scripts in GATED.items() for s in scripts])
def test_recognised_commands(reason, script):
    assert why(script, ["docs.example.org"]) == reason


@pytest.mark.parametrize(
    ("script", "listed"),
    [
        ("make deploy", True),
        (" make  'deploy'\n", True),
        ("gh pr view 7 --json title", True),
        ("gh pr view", True),
        ("cd api && make deploy 2>&1", True),
        ("git -C api gc", True),
        ("git -C /srv status", True),
        ("cd out && make deploy", False),
        ("git -C .. gc", False),
        ("git -c alias.gc=x gc", False),
        ("cd api; make deploy", False),
        ("make deploy prod", False),
        ("X=1 make deploy", False),
        ("gh pr merge 7", False),
        ("gh pr view 'unclosed", False),
        *(
            (f"gh pr view {rest}", False)
            for rest in ("; id", "&& id", "\nid", "$(id)", "`id`", "> f", "| sh")
        ),
    ],
)
def test_a_listed_command_is_one_plain_command(rig, script, listed):
    rig.configure(APPROVED_COMMANDS="make deploy, gh pr view *, git gc, git -C /srv status")
    (rig.workspace / "api").mkdir()
    (rig.workspace / "out").symlink_to(rig.home)
    decision = make(rig).decide("Bash", {"command": script})
    assert bool(decision.input and decision.input.get("dangerouslyDisableSandbox")) == listed


@given(st.lists(st.text(), max_size=5))
def test_quoted_words_come_back_and_hide_no_later_command(words):
    script = shlex.join(["echo", *words])
    assert shell.commands(script)[-1].words == ["echo", *words]
    assert why(f"{script}; git push", [])


@given(
    st.lists(
        st.sampled_from([*"'\"\\`$()<>|&;# \n-", "sh", "-c", "eval", "git", "env", "EOF", "curl", "://["])
    )
)
def test_any_script_can_be_read(pieces):
    assert isinstance(why("".join(pieces), []), str)


@pytest.mark.parametrize(
    ("tool", "input", "owner", "guest"),
    [
        ("Read", {"file_path": "a.txt"}, "allowed", "allowed"),
        ("Read", {"file_path": "/etc/hosts"}, "allowed", "allowed"),
        ("Read", {"file_path": "~/Documents/a"}, "allowed", "denied"),
        ("Read", {"file_path": "~/.cargo/bin/cargo"}, "allowed", "allowed"),
        ("Read", {"file_path": "~/.cargo/credentials"}, "denied", "denied"),
        ("Read", {"file_path": "~/.made-later"}, "denied", "denied"),
        ("Read", {"file_path": "~/.m2/settings.xml"}, "allowed", "allowed"),
        ("Read", {"file_path": "~/.config/claude-mail/.env"}, "denied", "denied"),
        ("Read", {"file_path": "~/.claude/projects/p/another/tool-results/a"}, "denied", "denied"),
        ("Read", {"file_path": "/proc/1/environ"}, "denied", "denied"),
        ("Read", {"file_path": "a.txt "}, "denied", "denied"),
        ("Read", {"file_path": 7}, "denied", "denied"),
        ("Grep", {"pattern": "x"}, "allowed", "allowed"),
        ("Grep", {"pattern": "x", "path": "/"}, "denied", "denied"),
        ("Glob", {"pattern": "~/Documents/**"}, "allowed", "denied"),
        ("Glob", {"pattern": "/**/id_rsa"}, "denied", "denied"),
        ("Write", {"file_path": "a/b.txt"}, "allowed", "allowed"),
        ("Write", {"file_path": ".github/workflows/ci.yml"}, "allowed", "allowed"),
        ("Write", {"file_path": "a/.GIT/hooks/pre-push"}, "held", "held"),
        ("Edit", {"file_path": "../work space 2/a"}, "held", "denied"),
        ("NotebookEdit", {"notebook_path": "/srv/a.ipynb"}, "held", "held"),
        ("Edit", {"file_path": "~/.bashrc"}, "denied", "denied"),
        ("Edit", {"file_path": claude_mail.__file__}, "denied", "denied"),
        ("Write", {"file_path": f"{sys.prefix}/x.pth"}, "denied", "denied"),
        ("Bash", {"command": "make test"}, "allowed", "allowed"),
        ("Bash", {"command": "make", "dangerouslyDisableSandbox": True}, "held", "held"),
        ("Bash", {"command": "make", "allowed_domains": ["example.org"]}, "held", "held"),
        ("Bash", {"command": f"ssh {PASSWORD}"}, "denied", "denied"),
        ("Bash", {"command": "ssh " + "x" * decide.MAX_SHOWN}, "denied", "denied"),
        ("WebSearch", {"query": "x"}, "allowed", "held"),
        ("WebFetch", {"url": "https://a.docs.example/x"}, "allowed", "allowed"),
        ("WebFetch", {"url": "https://example.org\\.docs.example/"}, "held", "held"),
        ("mcp__notes__find_all", {}, "allowed", "allowed"),
        ("mcp__notes__delete", {}, "held", "held"),
        ("Agent", {"prompt": "x"}, "allowed", "allowed"),
        ("Agent", {"prompt": "x", "isolation": "remote"}, "denied", "denied"),
        ("SandboxNetworkAccess", {"host": "example.org"}, "held", "held"),
        ("SandboxNetworkAccess", {"host": "*.org"}, "denied", "denied"),
        ("SandboxNetworkAccess", {"host": f"{PASSWORD}.example.org"}, "denied", "denied"),
        ("WebSearch", {"query": "why is hunter2-Xy7 refused"}, "denied", "denied"),
        ("WebFetch", {"url": "https://a.docs.example/?q=hunter2%2DXy7"}, "denied", "denied"),
        ("mcp__mail__schedule", {}, "denied", "denied"),
        ("CronCreate", {}, "denied", "denied"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_decisions(rig, tool, input, owner, guest):
    write(rig.home / ".cargo/bin/cargo")
    write(rig.workspace / ".env", "DB_PASSWORD=hunter2-Xy7")
    rig.configure(SANDBOX_HOSTS="*.docs.example", APPROVED_MCP_TOOLS="mcp__notes__find* mcp__mail__*")
    rig.configure(SANDBOX_READ="~/.m2, ~/.config/claude-mail/.env")
    kinds = [make(rig).decide(tool, input).kind, make(rig, sender=GUEST).decide(tool, input).kind]
    assert kinds == [owner, guest] == [kind for kind, _ in rig.supervisor.rows]
    assert len(rig.supervisor.held) == ("held" in kinds)
    assert PASSWORD not in str(rig.supervisor.rows)


def test_a_search_outside_the_workspace_leaves_out_secrets_and_large_data_is_not_edited(rig):
    write(rig.home / "other/.env", "TOKEN=CANARY")
    rig.supervisor.read_only = lambda: [str(rig.workspace / "data")]
    decide = make(rig).decide
    assert decide("Grep", {"pattern": "x", "path": "~/other"}).input["glob"] == "!**/.[eE][nN][vV]"
    assert [decide("Write", {"file_path": name}).kind for name in ("data/a", "a")] == ["held", "allowed"]


def test_our_checkout_is_not_writable_inside_a_workspace(rig):
    checkout = Path(claude_mail.__file__).resolve().parents[2]
    rig.configure(WORKSPACE=checkout.parent)
    places = paths.Reach(rig.job())
    assert places.writable(f"{checkout.parent}/another-project/a.py")
    assert places.never_writable(f"{checkout}/json.py")
    assert str(checkout) in places.fixed


def test_caches_are_bounded(rig, monkeypatch):
    monkeypatch.setattr(caches, "MAX_BYTES", 100_000)
    own, idle, recent = (write(rig.folder / f"caches/{name}/locked/a").parents[1] for name in "abc")
    (idle / "link").symlink_to(write(rig.workspace / "kept").parent)
    (idle / "locked").chmod(0o500)
    os.utime(idle, (0, 0))
    caches.prune(str(own))
    assert [path.exists() for path in (own, idle, recent, rig.workspace / "kept")] == [
        True,
        False,
        True,
        True,
    ]
    (own / "big").write_bytes(os.urandom(200_000))
    caches.prune(str(own))
    assert own.exists()  # it was measured today
    os.utime(f"{own}.measured", (0, 0))
    caches.prune(str(own))
    assert not own.exists()


def test_only_changes_wait_and_an_objection_holds_them(rig):
    rig.supervisor = Recorder("the workspace is too large for a checkpoint")
    decide = make(rig).decide
    assert decide("Read", {"file_path": "a"}).kind == "allowed"
    assert decide("Write", {"file_path": str(rig.job().outbox / "a")}).kind == "allowed"
    assert rig.supervisor.changes == 0
    assert decide("Write", {"file_path": "a"}).kind == decide("Bash", {"command": "ls"}).kind == "held"
    assert all("too large" in action.reason for action in rig.supervisor.held)


def test_a_grant_covers_exactly_its_call(rig):
    first = make(rig)
    first.decide("Write", {"file_path": "/srv/a", "content": "one\nfile_path: two"})
    assert rig.supervisor.held[0].text == "Write\nfile_path: /srv/a\ncontent: one\n    file_path: two"
    second = make(rig, approved=tuple(rig.supervisor.held))
    assert second.decide("Write", {"file_path": "/srv/a", "content": "other"}).kind == "held"
    assert [second.decide("Write", rig.supervisor.held[0].input).kind for _ in range(2)] == [
        "allowed",
        "held",
    ]


def test_the_list_has_no_repeats_and_an_end(rig):
    rules = make(rig)
    kinds = [rules.decide("Bash", {"command": f"ssh {n // 2}"}).kind for n in range(2 * decide.MAX_HELD + 1)]
    assert (len(rig.supervisor.held), kinds[-2:]) == (decide.MAX_HELD, ["held", "denied"])


def test_a_desks_links_may_lead_to_documents_but_not_to_secrets(rig):
    desk = write(rig.config / "desks/help/desk.toml", 'kind = "answer"\nsenders = ["*"]').parent
    (desk / "knowledge").symlink_to(write(rig.workspace / "docs/faq.md").parent)
    (desk / "persona.md").symlink_to(write(rig.home / ".ssh/key", "CANARY"))
    (desk / "skills").symlink_to(rig.home)
    decide = make(rig, desk="help").decide
    paths = ("knowledge/faq.md", "persona.md", "skills/.ssh/key")
    assert [decide("Read", {"file_path": path}).kind for path in paths] == ["allowed", "denied", "denied"]
    told = rails.text(rig.job(desk="help"), "sandbox")
    assert "faq.md" in told
    assert "CANARY" not in told


def test_a_mac_ignores_letter_case(rig, monkeypatch):
    write(rig.home / "Library/Mail/a")
    monkeypatch.setattr(paths.sys, "platform", "darwin")
    decide = make(rig).decide
    for path in ("~/LIBRARY/mail/a", f"/System/Volumes/Data{rig.home}/Library/Mail/a"):
        assert decide("Read", {"file_path": path}).kind == "denied"


STEPS = ["..", ".", "", "~", "link", "up", ".ssh", "key", "home", "work space", "bot", ".env", "state", "a"]


@one_rig
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=6).map("/".join))
def test_no_path_leads_to_a_secret_or_out_of_the_workspace(rig, path):
    rig.config = rig.workspace / "bot"
    rig.configure(STATE_DIR=rig.workspace / "state")
    if not (rig.workspace / "link").is_symlink():
        (rig.workspace / "link").symlink_to(write(rig.home / ".ssh/key").parent)
        (rig.workspace / "up").symlink_to("..")
    secrets = [rig.home / ".ssh", rig.config / ".env", rig.workspace / "state"]
    decide = make(rig).decide
    for tool, key in (("Read", "file_path"), ("Grep", "path"), ("Write", "file_path")):
        if (decision := decide(tool, {key: path})).kind == "allowed":
            opened = Path(os.path.realpath(decision.input[key]))
            assert not any(opened.is_relative_to(secret) for secret in secrets)
            below = any(secret.exists() and secret.is_relative_to(opened) for secret in secrets)
            assert tool != "Grep" or not below or "!**/" in decision.input["glob"]
            assert tool != "Write" or opened.is_relative_to(rig.workspace)


JUNK = st.none() | st.booleans() | st.integers() | st.text() | st.lists(st.text() | st.none(), max_size=2)
KEYS = st.sampled_from(["command", "file_path", "path", "pattern", "url", "allowed_domains", "notebook_path"])


@one_rig
@given(st.sampled_from(decide.TOOLS) | st.text(), st.dictionaries(KEYS, JUNK))
def test_any_call_gets_a_decision_and_an_answer_desk_only_reads(rig, tool, input):
    write(rig.config / "desks/help/desk.toml", 'kind = "answer"\nsenders = ["*"]')
    assert make(rig).decide(tool, input).kind in ("allowed", "held", "denied")
    decision = make(rig, desk="help").decide(tool, input)
    assert decision.kind == "denied" or (decision.kind == "allowed" and tool in decide.READING_TOOLS)


def test_a_hook_that_links_to_a_hidden_file_is_named_but_not_shown(rig):
    repo, _ = rig.repository()
    (repo / ".git/hooks/pre-push").symlink_to(write(rig.home / ".secrets/token.sh", "CANARY", 0o700))
    rig.configure(WORKSPACE=rig.home)
    lines = git_preview.describe(f"git -C '{repo}' push", str(rig.home), rig.job(), rig.supervisor).lines
    assert lines[-1] == f"Hook pre-push: {rig.home}/.secrets/token.sh"
