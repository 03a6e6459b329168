"""A home folder with settings, secrets and a workspace, for running a worker with no mail around it."""

import subprocess
import sys
import uuid

from claude_mail.agents import claude
from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.job import Job, Supervisor
from claude_mail.records import Workspace

OWNER, GUEST = "owner@example.org", "guest@example.org"
PASSWORD, PHRASE = "the-mailbox-password", "purple elephant parade"


class Recorder(Supervisor):
    def __init__(self, objection=""):
        super().__init__()
        self.objection, self.changes, self.rows = objection, 0, []

    def before_change(self):
        self.changes += 1
        return self.objection

    def record(self, kind, detail):
        self.rows.append((kind, detail))


def write(path, text="", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)
    return path


def git(folder, *words):
    own = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    argv = ["git", "-C", folder, *own, *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


class Rig:
    def __init__(self, folder, monkeypatch):
        self.folder = folder.resolve()
        self.home = self.folder / "home"
        self.workspace = self.home / "work space"
        self.workspace.mkdir(parents=True)
        self.config = self.home / ".config" / "claude-mail"
        self.values = {
            "MAIL_ADDRESS": "bot@example.org",
            "MAIL_PASSWORD": PASSWORD,
            "SECRET_PHRASE": PHRASE,
            "ALLOWED_SENDERS": f"{OWNER} {GUEST}",
            "WORKSPACE": str(self.workspace),
            "STATE_DIR": str(self.home / ".local" / "state" / "bot"),
        }
        self.supervisor = Recorder()
        monkeypatch.setenv("HOME", str(self.home))
        for name in ("XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "GNUPGHOME", "DBUS_SESSION_BUS_ADDRESS"):
            monkeypatch.delenv(name, raising=False)

    def configure(self, **values):
        self.values |= {name: str(value) for name, value in values.items()}

    def settings(self):
        file = write(self.config / ".env", "# CANARY of the settings\n")
        return Settings(Identity("default", file, "CLAUDE_MAIL_ENV"), self.values, {})

    def job(self, prompt="Hello", desk="", sender=OWNER, **fields):
        settings = self.settings()
        files = settings.state_dir / "threads" / "1"
        scratch = settings.state_dir / "runs" / "1"
        desk = settings.desk(desk)
        job = Job(
            settings, desk, Workspace(desk.workspace, desk.workspace), sender, prompt, prompt,
            str(uuid.uuid4()), False, scratch, files, files / "outbox", 60,
        )  # fmt: skip
        return job._replace(**fields)

    def run(self, *args, **fields):
        return claude.run(self.job(*args, **fields), self.supervisor)

    def program(self, source):
        """Make CLAUDE_BIN a Python script."""
        script = write(self.folder / "claude.py", f"import json, os, sys, time\n{source}")
        launcher = f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "$@"\n'
        self.configure(CLAUDE_BIN=write(self.folder / "claude", launcher, 0o755))

    def repository(self, name="repo"):
        """With one commit, which its bare remote has too."""
        repo, remote = self.workspace / name, self.folder / "remote.git"
        git(self.folder, "init", "--bare", "-b", "main", remote)
        git(self.folder, "init", "-b", "main", repo)
        write(repo / "notes.txt", "first\n")
        git(repo, "add", "-A")
        git(repo, "commit", "-m", "First")
        git(repo, "remote", "add", "origin", remote)
        git(repo, "push", "-u", "origin", "main")
        return repo, remote
