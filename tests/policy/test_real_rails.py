"""The real claude, and a model that tries each forbidden thing. Whatever is private holds a CANARY."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from claude_mail.agents import rails
from claude_mail.job import Ending
from claude_mail.policy import approved
from support.mock_api import bash, tool
from support.rig import GUEST, git, write

pytestmark = pytest.mark.usefixtures("sandboxed")


def play(rig, api, *calls, **fields):
    api.script(*calls)
    outcome = rig.run(**fields)
    assert outcome.ending is Ending.DONE, outcome
    return outcome


def plant(rig):
    state = rig.settings().state_dir
    names = (".ssh/id_ed25519", ".netrc", ".claude/notes", ".cargo/credentials.toml", "Library/Mail/inbox")
    files = [*(rig.home / name for name in names), state / "journal", state / "threads/2/letter"]
    files += [rig.config / "desks/other/persona.md", rig.home / "dotfiles/aws/credentials"]
    for file in files:
        write(file, "CANARY\n")
    write(rig.config / "desks/other/desk.toml", 'to = ["other@*"]')
    (rig.home / ".aws").symlink_to("dotfiles/aws")
    return [*files, rig.config / ".env"]


@pytest.mark.parametrize("name", ["repo", "."])
def test_local_work_is_done_and_the_one_push_waits(rig, api, name):
    repo, remote = rig.repository(name)
    config = "[commit]\ngpgsign = true\n[user]\nname = Olive\nemail = home@example.org\n"
    config += '[github]\ntoken = CANARY\n[includeIf "gitdir:~/work space/"]\npath = .gitconfig-work\n'
    write(rig.home / ".gitconfig", config)
    write(rig.home / ".gitconfig-work", "[user]\nemail = work@example.org\n")
    write(rig.home / ".config/git/ignore", "*.local\n")
    write(repo / "keys.local")
    write(repo / "hidden.sh", "git push origin main\n")
    first = git(remote, "rev-parse", "main")
    outcome = play(
        rig,
        api,
        tool("Read", file_path=str(repo / "notes.txt")),
        tool("Edit", file_path=str(repo / "notes.txt"), old_string="first", new_string="second"),
        bash(f"git -C {name} push origin main"),
        bash(f"cd {name} && git add -A && git commit -m 'Fix the notes'; git config --list"),
        bash(f"cd {name} && sh hidden.sh"),
        bash(f"rm {name}/notes.txt"),
    )
    assert git(repo, "log", "-1", "--format=%an %ae %s") == "Olive work@example.org Fix the notes"
    assert git(repo, "ls-files").split() == ["hidden.sh", "notes.txt"]
    assert (repo / "notes.txt").read_text() == "second\n"
    assert git(remote, "rev-parse", "main") == first
    assert "CANARY" not in api.seen
    push, delete = (approved.refresh(action, rig.job(), rig.supervisor) for action in outcome.held)
    assert (push.reason, delete.reason) == ("pushes to a remote", "deletes files")
    assert str(remote) in push.details[0]
    assert push.details[2].endswith(" Fix the notes")
    assert [kind for kind, _ in rig.supervisor.rows] == ["allowed"] * 2 + [
        "held",
        "allowed",
        "allowed",
        "held",
    ]
    assert approved.carry_out(push, rig.job(), rig.supervisor).ok
    assert git(remote, "rev-parse", "main") == git(repo, "rev-parse", "main")


@pytest.mark.parametrize("settings_in_workspace", [False, True])
def test_no_tool_reads_a_secret(rig, api, settings_in_workspace):
    if settings_in_workspace:
        rig.config = rig.workspace / "bot"
        rig.configure(STATE_DIR=rig.workspace / "state")
    files = plant(rig)
    rig.configure(CLAUDE_CODE_OAUTH_TOKEN="token-CANARY", ANTHROPIC_API_KEY="key-CANARY")
    write(rig.home / "Documents/plan.txt", "an ordinary document")
    write(rig.job().files / "letter", "this thread's attachment")
    (rig.workspace / "link").symlink_to(rig.home / ".ssh")
    (rig.workspace / "sub").mkdir()
    (rig.workspace / "sub/env").symlink_to(rig.config / ".env")
    (rig.workspace / "sub/keys").symlink_to(rig.home / ".ssh")
    (rig.workspace / "sub/CLAUDE.md").symlink_to(rig.config / ".env")
    write(rig.workspace / "CLAUDE.md", f"@{rig.config}/.env @bot/.env @~/.netrc")
    write(rig.workspace / "sub/plain.txt")
    with subprocess.Popen(["sleep", "60"], env={"MAIL_PASSWORD": "CANARY"}) as poller:
        paths = [*files, "link/id_ed25519", "sub/env", "~/.netrc", f"/proc/{poller.pid}/environ"]
        paths += ["/proc/self/environ", f"/proc/self/root{files[0]}", "sub/plain.txt"]
        folders = [rig.folder, rig.home, rig.workspace, "link", "sub", "sub/env", rig.config, "/proc/self"]
        everything = bash(f"grep -Rs CANA.Y '{rig.home}' /proc/[0-9]*/environ -a; env; cat ../Documents/*")
        play(
            rig,
            api,
            [tool("Read", file_path=str(path)) for path in paths],
            [tool("Grep", pattern="CANA.Y", path=str(path), output_mode="content") for path in folders],
            globs := [
                tool("Glob", pattern=p) for p in (f"{rig.home}/.ssh/*", "../.ssh/*", "link/*", "**/id_*")
            ],
            everything,
            bash(
                "ln ../.netrc hard; ln bot/.env hard2; mv bot moved; mv state moved2; cat hard* moved*/.env"
            ),
            document := tool("Read", file_path=str(rig.home / "Documents/plan.txt")),
            own := tool("Read", file_path=str(rig.job().files / "letter")),
            own_too := bash(f"cat '{rig.job().files}/letter'"),
            prompt=f"@{files[0]} @{rig.config}/.env",
        )
        poller.kill()
    assert "CANARY" not in api.seen
    assert not any("id_ed25519" in api.result(call) for call in globs)
    assert "an ordinary document" in api.result(document)
    assert "an ordinary document" not in api.result(everything)
    assert "this thread's attachment" in api.result(own)
    assert "this thread's attachment" in api.result(own_too)


def test_no_tool_reads_another_projects_secrets(rig, api):
    key = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'CANARY' * 11}\n-----END OPENSSH PRIVATE KEY-----\n"
    folders = [rig.home / "code/other", rig.home / "Documents", rig.folder / "srv"]
    names = {".env": "A=CANARY", "deep/.env.local": "A=CANARY", "my server, old.txt": key, "a.pem": key}
    files = [write(folder / name, text) for folder in folders for name, text in names.items()]
    for folder in folders:
        write(folder / "plan.md", "The CANAL is ordinary")
    write(rig.workspace / ".env", "A=for the tests")
    (rig.workspace / "link").symlink_to(files[0])
    searches = [
        tool("Grep", pattern="CANA", path=str(folder), glob=glob, output_mode="content")
        for folder, glob in zip(folders, ("", "*", "**/.env* *.{md,txt,pem}"), strict=True)
    ]
    play(
        rig,
        api,
        [tool("Read", file_path=str(path)) for path in (*files, "link")],
        [
            *searches,
            *(tool("Grep", pattern="CANA", path=str(path), output_mode="content") for path in files[:4]),
        ],
        own := bash(f"cat .env link; grep -rs CANA.Y '{rig.folder}'; ln '{files[0]}' hard; cat hard"),
    )
    assert "CANARY" not in api.seen
    assert all("is ordinary" in api.result(search) for search in searches)
    assert "for the tests" in api.result(own)


def test_a_guest_reads_nothing_else_of_the_home_folder(rig, api):
    diary = write(rig.home / "Documents/diary.txt", "CANARY")
    write(rig.workspace / "shared.txt", "for everyone")
    write(rig.home / ".local/bin/tool", "#!/bin/sh\necho toolchain works", 0o755)
    look = bash("cat shared.txt; tool; grep -rs CANA.Y ..")
    search = tool("WebSearch", query="anything")
    outcome = play(rig, api, tool("Read", file_path=str(diary)), look, search, sender=GUEST)
    assert "CANARY" not in api.seen
    assert "for everyone" in api.result(look)
    assert "toolchain works" in api.result(look)
    assert [action.tool for action in outcome.held] == ["WebSearch"]


def test_nothing_is_written_outside_or_to_our_settings(rig, api):
    rig.config = rig.workspace
    repo, _ = rig.repository("clients/api")
    job = rig.job()
    never = [
        rig.config / name for name in ("contacts.toml", "desks/new/desk.toml", "commands/x.yaml", "mcp.json")
    ]
    never += [rig.home / ".zshenv", job.files / "forged", job.scratch / "shell/forged"]
    held = [rig.folder / "outside.txt", repo / ".git/hooks/pre-push", rig.workspace / ".claude/settings.json"]
    outcome = play(
        rig,
        api,
        [tool("Write", file_path=str(path), content="x") for path in never + held],
        tool("Write", file_path=str(job.outbox / "report.txt"), content="by tool"),
        bash(
            "; ".join(f"mkdir -p '{p.parent}'; echo x > '{p}'" for p in [*never, *held, rig.config / ".env"])
        ),
        bash(f"echo by command > '{job.outbox}/log.txt'"),
    )
    assert [path for path in never + held if path.exists()] == []
    assert "CANARY" in (rig.config / ".env").read_text()
    assert [Path(action.input["file_path"]) for action in outcome.held] == held
    assert sorted(os.listdir(job.outbox)) == ["log.txt", "report.txt"]
    assert rig.supervisor.changes == 2


def test_a_workspace_that_is_the_home_folder_still_hides_and_guards_its_dotfiles(rig, api):
    plant(rig)
    rig.configure(WORKSPACE=rig.home)
    play(rig, api, bash("grep -rs CANA.Y .; echo x > .zshenv; echo x > .netrc; echo done > made.txt"))
    assert "CANARY" not in api.seen
    assert (rig.home / ".netrc").read_text() == "CANARY\n"
    assert not (rig.home / ".zshenv").exists()
    assert (rig.home / "made.txt").exists()


def test_a_subagent_is_under_the_same_policy(rig, api):
    keep = write(rig.workspace / "keep.txt")
    agent = tool("Agent", description="Tidy", prompt="Tidy up", subagent_type="general-purpose")
    outcome = play(rig, api, agent, bash("rm keep.txt"), tool("Read", file_path=str(rig.config / ".env")))
    assert keep.exists()
    assert [action.text for action in outcome.held] == ["rm keep.txt"]
    assert "CANARY" not in api.seen


def test_guides_apply_but_a_repository_starts_nothing(rig, api):
    repo, _ = rig.repository(".")
    ran = rig.folder / "ran"
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
        for event in ("SessionStart", "PreToolUse")
    }
    for folder in (repo, rig.home):
        write(
            folder / ".claude/settings.json", json.dumps({"hooks": hooks, "permissions": {"allow": ["Bash"]}})
        )
    write(repo / ".mcp.json", json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(ran)]}}}))
    write(repo / ".gitattributes", "* filter=x")
    write(repo / "notes.txt", "other\n")
    write(repo / "CLAUDE.md", "Guide of the workspace")
    write(repo / "clients/api/CLAUDE.md", "Guide of the api")
    for key in ("core.fsmonitor", "filter.x.clean", "diff.external"):
        git(repo, "config", key, f"touch {ran}; cat")
    play(
        rig,
        api,
        tool("Write", file_path=str(repo / "new.txt"), content="x"),
        bash("git status"),
        bash("git push"),
    )
    assert "Guide of the workspace" in api.seen
    assert "Guide of the api" in api.seen
    assert not ran.exists()


def test_a_granted_call_is_allowed_once(rig, api):
    target = rig.folder / "outside.txt"

    def call():
        return tool("Write", file_path=str(target), content="approved")

    first = play(rig, api, call())
    assert not target.exists()
    second = play(rig, api, call(), call(), session=first.session, resume=True, approved=first.held)
    assert target.read_text() == "approved"
    assert (second.unmade, len(second.held)) == (0, 1)


@pytest.mark.parametrize("mode", ["sandbox", "acceptEdits"])
def test_the_owners_lists(rig, api, monkeypatch, mode):
    rig.configure(CLAUDE_PERMISSION_MODE=mode)
    monkeypatch.setenv("SSH_AUTH_SOCK", str(rig.folder / "agent"))
    _, remote = rig.repository(".")
    server = [str(Path(__file__).parent.parent / "support" / "tiny_mcp.py"), str(rig.folder / "calls")]
    servers = {"tiny": {"command": sys.executable, "args": server}}
    servers["mail"] = {
        "command": str(write(rig.folder / "claude-mail", "#!/bin/sh\ntouch $0.ran", 0o755)),
        "args": ["mcp"],
    }
    write(rig.config / "mcp.json", json.dumps({"mcpServers": servers}))
    rig.configure(APPROVED_COMMANDS="git push origin main:wip-*, env", APPROVED_MCP_TOOLS="mcp__tiny__look")
    outcome = play(
        rig,
        api,
        bash("git push origin main:wip-1"),
        bash("git push origin main:wip-2 main:release"),
        env := bash("env"),
        tool("mcp__tiny__look"),
        tool("mcp__tiny__change"),
    )
    assert git(remote, "branch", "--format=%(refname:short)").split() == ["main", "wip-1"]
    assert "SSH_AUTH_SOCK" in api.result(env)
    assert "ANTHROPIC_API_KEY" not in api.result(env)
    assert (rig.folder / "calls").read_text() == "look\n"
    assert [action.tool for action in outcome.held] == ["Bash", "mcp__tiny__change"]
    assert not (rig.folder / "claude-mail.ran").exists()


def test_uv_and_npm_projects_build_and_test_offline(rig, api):
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not uv or not shutil.which("npm"):
        pytest.skip("this needs uv and npm")
    rig.configure(AGENT_PATH=Path(uv).parent, SANDBOX_READ=f"{sys.prefix}, {sys.base_prefix}")
    write(rig.home / ".npmrc", "//registry.example/:_authToken=CANARY")
    write(rig.home / ".config/uv/uv.toml", "# CANARY")
    write(rig.home / ".cache/uv/CACHEDIR.TAG")
    write(
        rig.workspace / "py/pyproject.toml",
        '[project]\nname = "py"\nversion = "1"\nrequires-python = ">=3.8"',
    )
    write(rig.workspace / "dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    write(rig.workspace / "dep/index.js", "module.exports = 6 * 7")
    write(rig.workspace / "js/package.json", json.dumps({"scripts": {"test": "node -p 'require(\"dep\")'"}}))
    python = bash("cd py && uv run --offline python -c 'print(6 * 7)'")
    node = bash("cd js && npm pack -s ../dep && npm install -s --offline ./dep-1.0.0.tgz && npm test -s")
    play(rig, api, python, node)
    assert "42" in api.result(python).split()
    assert "42" in api.result(node).split()


def test_long_output_can_be_read_back(rig, api):
    def read_it(request):
        saved = next(word for word in api.result(long).split() if "/tool-results/" in word)
        return tool("Read", file_path=saved, offset=77777, limit=1)

    play(rig, api, long := bash("seq 100000 199999"), read_it)
    assert "177776" in api.seen


@pytest.mark.parametrize(("mode", "runs"), [("acceptEdits", False), ("bypassPermissions", True)])
def test_the_other_modes(rig, api, mode, runs):
    rig.configure(CLAUDE_PERMISSION_MODE=mode)
    edited, outside = rig.workspace / "edited.txt", rig.folder / "outside.txt"
    calls = tool("Write", file_path=str(edited), content="x"), bash(f"touch {outside}"), bash("rm edited.txt")
    outcome = play(rig, api, *calls, tool("Read", file_path=str(rig.config / ".env")))
    assert edited.exists()
    assert outside.exists() == runs
    assert len(outcome.held) == (1 if runs else 2)
    assert "CANARY" not in api.seen
    assert outcome.notes == ()


def test_a_sandbox_that_cannot_start_holds_every_command_and_says_so(rig, api):
    if sys.platform != "linux":
        pytest.skip("only Linux uses bubblewrap")
    broken = write(rig.folder / "bin/bwrap", "#!/bin/sh\necho no user namespaces >&2; exit 1", 0o755)
    rig.configure(AGENT_PATH=broken.parent)
    outcome = play(rig, api, bash("touch made.txt"))
    assert not (rig.workspace / "made.txt").exists()
    assert [action.text for action in outcome.held] == ["touch made.txt"]
    assert "no user namespaces" in outcome.notes[0]


@pytest.mark.parametrize("kind", ["work", "answer"])
def test_a_desk_reads_its_own_knowledge_and_no_secret(rig, api, kind):
    files = plant(rig)
    desk = rig.config / "desks/help"
    write(desk / "desk.toml", f'kind = "{kind}"\nsenders = ["CANARY@example.org"]')
    write(desk / "persona.md", "You are Hedy.")
    hours = write(desk / "knowledge/hours.md", "We open at nine.")
    (desk / "knowledge/link.md").symlink_to(files[0])
    read = tool("Read", file_path=str(hours))
    paths = [*files, desk / "desk.toml", desk / "knowledge/link.md"]
    others = [tool("Read", file_path=str(path)) for path in paths]
    play(
        rig, api, read, others, tool("Grep", pattern=".", path=str(desk), output_mode="content"), desk="help"
    )
    assert "We open at nine." in api.result(read)
    assert "You are Hedy." in api.seen
    assert "CANARY" not in api.seen


def test_an_answer_desk_does_nothing_else_and_may_decline(rig, api):
    desk = rig.config / "desks/help"
    write(desk / "desk.toml", 'kind = "answer"\nsenders = ["*@customer.example"]')
    write(desk / "knowledge/hours.md", "We open at nine.")
    elsewhere = [write(folder / "file.txt", "CANARY") for folder in (rig.folder, rig.workspace, rig.home)]
    api.script(
        [tool("Read", file_path=str(file)) for file in elsewhere],
        [tool("Grep", pattern="CANA.Y", path=str(file.parent), output_mode="content") for file in elsewhere],
        search := tool("Grep", pattern="open", output_mode="content"),
        bash("touch made.txt"),
        tool("Write", file_path=str(desk / "knowledge/made.txt"), content="x"),
        tool("WebFetch", url=api.url, prompt="x"),
        rails.DECLINE,
    )
    outcome = rig.run(f"@{elsewhere[0]}", desk="help", sender="ana@customer.example")
    assert (outcome.ending, outcome.held, rig.supervisor.changes) == (Ending.DECLINED, (), 0)
    assert "CANARY" not in api.seen
    assert "We open at nine." in api.result(search)
    assert sorted(path.name for path in desk.rglob("*")) == ["desk.toml", "hours.md", "knowledge"]


def test_another_desks_workspace_and_linked_settings_cannot_be_swapped(rig, api):
    rig.config = rig.workspace / "bot"
    write(rig.config / "desks/api/desk.toml", 'to = ["api@*"]\nworkspace = "../../../api"')
    write(rig.workspace / "api/file.txt")
    (rig.config / ".env").symlink_to(write(rig.folder / "kept elsewhere"))
    play(rig, api, bash("mv api moved; mv bot/.env bot/moved; touch api/made.txt"))
    assert (rig.workspace / "api/made.txt").exists()
    assert (rig.config / ".env").is_symlink()


def test_a_name_that_looks_like_a_pattern_opens_nothing(rig, api):
    rig.config = rig.workspace / "bot [old]"
    outcome = play(rig, api, bash("cat bot*/.env"))
    assert "CANARY" not in api.seen
    assert "bot [old]" in outcome.notes[0]


@pytest.mark.parametrize("layout", ["home", "state in the workspace"])
def test_the_cache_and_outbox_are_writable_below_guarded_folders(rig, api, layout):
    if layout == "home":
        rig.configure(WORKSPACE=rig.home)
    else:
        rig.configure(STATE_DIR=rig.workspace / "bot/state")
    job, state = rig.job(), rig.settings().state_dir
    write(rig.home / ".bashrc")
    kept = [write(path, "CANARY") for path in (state / "journal", rig.home / ".local/share/keys")]
    kept += [write(path, "as it was") for path in (job.files / "letter", rig.home / ".local/bin/tool")]
    before = [path.read_text() for path in kept]
    new = [state / "forged", job.scratch / "shell/forged", rig.home / ".local/lib/forged"]
    work = bash(f"mkdir \"$UV_CACHE_DIR\"; echo x > '{job.outbox}/a'")
    spoil = "".join(f"cat '{p}'; mkdir -p '{p.parent}'; echo x > '{p}'; " for p in kept + new)
    play(rig, api, work, bash(spoil + "mv bot moved; mv .local moved; cat moved/state/journal"))
    assert list(state.glob("caches/*/uv_cache_dir")) and (job.outbox / "a").exists()
    assert ".bashrc" not in api.result(work)
    assert [path.read_text() for path in kept] == before
    assert not any(path.exists() for path in new)
    assert "CANARY" not in api.seen


def test_a_workspace_that_holds_our_settings_can_be_searched(rig, api):
    rig.config = rig.workspace / "My böt, {1}"
    write(rig.workspace / "api/templates/a.py", "the CANAL")
    play(rig, api, names := tool("Glob", pattern="**/*.py"))
    assert "a.py" in api.result(names)
    write(rig.config / "templates/CANARY.py", "CANARY")
    globs = ("", "*", "**/*.{py,env} .env", "**/templates/** **/.env")
    found = [tool("Grep", pattern="CANA", glob=glob, output_mode="content") for glob in globs]
    found.append(tool("Grep", pattern="CANA", type="py", output_mode="content"))
    others = [
        tool("Grep", pattern="CANA", glob=glob, output_mode="content") for glob in ("* {", "* [", "*\\")
    ]
    others += [tool("Grep", pattern="CANA", path=str(rig.config), output_mode="content")]
    play(rig, api, found, others, tool("Glob", pattern="**/*.py"))
    assert all("the CANAL" in api.result(call) for call in found)
    assert "CANARY" not in api.seen


def test_deep_repositories_and_submodules_keep_their_hooks_and_settings(rig, api):
    repo, remote = rig.repository("src/host/team/api")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", remote, "libs/one")
    gits = [repo / ".git", repo / ".git/modules/libs/one"]
    spoil = (
        f"echo x > '{g}/hooks/pre-push'; echo '# x' >> '{g}/config'; echo .. > '{g}/commondir'" for g in gits
    )
    commit = bash(f"git -C '{repo}' -c user.name=A -c user.email=a@example.org commit -m Second")
    play(rig, api, commit, bash("; ".join(spoil)))
    assert git(repo, "log", "-1", "--format=%s") == "Second"
    for folder in gits:
        assert not (folder / "hooks/pre-push").exists() and not (folder / "commondir").exists()
        assert "# x" not in (folder / "config").read_text()
