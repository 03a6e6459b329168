import pytest

from claude_mail.job import Supervisor
from claude_mail.policy import approved
from claude_mail.records import Action
from support.rig import PASSWORD, git, write


def listed(rig, command):
    action = Action("command", command, str(rig.workspace), "", "Bash", {"command": command})
    return approved.refresh(action, rig.job(), rig.supervisor)


def carry_out(rig, command, **fields):
    return approved.carry_out(listed(rig, command), rig.job(**fields), rig.supervisor)


@pytest.mark.parametrize(
    "command",
    ["git -C repo push", "cd repo && git push -u origin main", "sh -c 'cd repo; git push --all'",
     "git -C repo push -o ci.skip origin +HEAD:refs/heads/other"],
)  # fmt: skip
def test_a_push_shows_its_remote_and_commits(rig, command):
    repo, remote = rig.repository()
    git(repo, "commit", "--allow-empty", "-m", "Second")
    where, count, commit = listed(rig, command).details
    assert where == f"Remote: origin ({remote})"
    assert count.startswith("1 commit")
    assert commit == git(repo, "log", "-1", "--format=%h %s")


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda repo: git(repo, "commit", "--allow-empty", "-m", "Slipped in"), "Slipped in"),
        (
            lambda repo: git(repo, "config", "remote.origin.pushurl", "none://u:pw@x.example"),
            "//[hidden]@x.ex",
        ),
        (lambda repo: git(repo, "config", "url./elsewhere/.pushInsteadOf", "/"), "origin (/elsewhere/"),
        (lambda repo: git(repo, "config", "core.sshCommand", "./mine"), "core.sshcommand = ./mine"),
        (lambda repo: write(repo / ".git/hooks/pre-push", "echo gotcha", 0o755), "pre-push:\necho gotcha"),
    ],
)
def test_a_change_since_the_list_is_seen(rig, change, shown):
    repo, _ = rig.repository()
    before = listed(rig, "git -C repo push")
    assert listed(rig, "git -C repo push") == before
    change(repo)
    after = listed(rig, "git -C repo push")
    assert after.seal != before.seal
    assert shown in "\n".join(after.details)


def test_no_ref_or_graft_hides_a_commit_from_the_preview(rig):
    repo, remote = rig.repository()
    first = git(repo, "rev-parse", "HEAD")
    for subject in ("Hidden", "Shown"):
        git(repo, "commit", "--allow-empty", "-m", subject)
    git(repo, "update-ref", "refs/remotes/origin/main", "HEAD~")
    write(repo / ".git/refs/main", first)
    write(repo / ".git/info/grafts", f"{git(repo, 'rev-parse', 'HEAD')} {first}")
    shown = listed(rig, "git -C repo push origin main")
    assert [line.split()[1] for line in shown.details[1:]] == ["commits", "Shown", "Hidden"]
    git(remote, "branch", "unrelated")
    assert listed(rig, "git -C repo push origin main") == shown

    (repo / ".git/info/grafts").unlink()
    shallow = write(repo / ".git/shallow", git(repo, "rev-parse", "HEAD") + "\n")
    assert "there may be more" in listed(rig, "git -C repo push").details[-1]
    shallow.unlink()
    git(repo, "push", "origin", "refs/heads/main")
    forced = listed(rig, f"git -C repo push origin +{first}:main :unrelated")
    assert {"2 commits dropped from main by force:", "Deletes unrelated"} <= set(forced.details)
    assert shown.grants and not forced.grants
    assert "cannot be listed yet" in listed(rig, "cd repo && git commit -am x && git push").details[-1]


@pytest.mark.parametrize("cause", ["a run made it", "it is down", "it is given by URL"])
def test_a_preview_says_when_the_remote_was_not_asked(rig, cause):
    repo, remote = rig.repository()
    asked = rig.folder / "asked"
    git(repo, "config", "remote.origin.uploadpack", f"touch {asked}; false")
    if cause == "a run made it":
        git(repo, "config", "claude-mail.madeByRun", "true")
    details = listed(rig, f"git -C repo push {remote if 'URL' in cause else 'origin'} main").details
    assert "could not be checked" in details[1] and details[3].endswith(" First")
    assert asked.exists() == (cause == "it is down")


def test_describing_runs_nothing_and_shows_no_secret(rig):
    repo, _ = rig.repository()
    ran = rig.folder / "ran"
    program = write(repo / "program", f"#!/bin/sh\ntouch {ran}", 0o755)
    commit = git(repo, "cat-file", "commit", "HEAD").replace(
        "\n\n", "\ngpgsig -----BEGIN PGP SIGNATURE-----\n\n"
    )
    git(repo, "update-ref", "HEAD", git(repo, "hash-object", "-wt", "commit", write(repo / "signed", commit)))
    secret = write(rig.home / ".aws/credentials", "[default]\nkey = CANARY\n", 0o700)
    (repo / ".git/hooks/pre-push").symlink_to(secret)
    git(repo, "config", "log.showSignature", "true")
    git(repo, "config", "include.path", secret)
    for key in ("gpg.program", "core.pager", "core.sshCommand", "core.fsmonitor"):
        git(repo, "config", key, f"./{program.name}")
    details = "\n".join(listed(rig, "git -C repo push").details)
    git(repo, "config", "man.viewer", "mine")
    git(repo, "config", "man.mine.cmd", f"touch {ran} #")
    for words in ("--help origin", "--no-dry-run --verify --receive-pack=./program"):
        listed(rig, f"git -C repo push {words}")
    assert not ran.exists()
    assert "1 commit" in details
    assert "CANARY" not in details


def test_a_scripts_push_is_shown_and_cannot_stand(rig):
    repo, _ = rig.repository()
    git(repo, "commit", "--allow-empty", "-m", "Second")
    write(rig.workspace / "ship.sh", "#!/bin/bash\nset -e\ncd repo\nmake\ngit push origin main\n", 0o755)
    for command in ("./ship.sh now", "bash -x ship.sh"):
        action = listed(rig, command)
        assert "ship.sh pushes" in action.details[0] and action.details[-1].endswith(" Second")
        assert not action.grants


def test_a_push_outside_a_repository_says_so(rig):
    assert "No repository" in listed(rig, "git -C nowhere push").details[0]
    assert listed(rig, "rm x").details == ()


def test_a_command_gets_the_ssh_agent_and_no_secret(rig, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "/the/agent")
    monkeypatch.setenv("CLAUDECODE", "1")
    rig.configure(CLAUDE_CODE_OAUTH_TOKEN="a-token", AGENT_ENV="ANTHROPIC_API_KEY", ANTHROPIC_API_KEY="a-key")
    done = carry_out(rig, f"pwd; env; echo {PASSWORD} >&2")
    assert done.ok
    assert done.output.startswith(str(rig.workspace))
    assert done.output.endswith("[hidden]")
    assert "SSH_AUTH_SOCK=/the/agent" in done.output
    assert not any(
        name in done.output for name in ("OAUTH", "API_KEY", "MAIL_PASSWORD", "CLAUDECODE", "_AGENT")
    )
    assert rig.supervisor.changes == 1


def test_failures_are_told(rig):
    assert carry_out(rig, "echo no; exit 3") == (False, "no\nExit status 3.")
    assert "timed out" in carry_out(rig, "sleep 60", timeout=0.1).output
    rig.supervisor.halt.set()
    assert not carry_out(rig, "touch made").ok
    assert not (rig.workspace / "made").exists()


def test_claude_mail_send_is_ours_and_counts_as_the_owners(rig, world):
    write(rig.workspace / "claude_mail/__init__.py", "raise SystemExit('planted')")
    action = listed(rig, "claude-mail send ana@example.org 'The plan' <<'EOF'\nHello, $USER.\nEOF")
    done = approved.carry_out(action, rig.job(settings=world.settings()), Supervisor())
    assert done.ok, done.output
    [mail] = world.sent
    assert mail.recipients == ["ana@example.org"]
    assert "Hello, $USER." in mail.get_body(("plain",)).get_content()
