"""Whether one path is a tool's work and not a person's, by the rules that a checkpoint goes by."""

import os
from pathlib import Path

from claude_mail.workspace.checkpoints import coverage
from claude_mail.workspace.checkpoints.git import Git
from claude_mail.workspace.checkpoints.repositories import UsersRepository, enclosing, users_rules
from claude_mail.workspace.checkpoints.snapshot import parents


def is_rebuildable(git: Git, workspace: Path, path: str) -> bool:
    owners = (f for f in (path, *parents(path)) if os.path.lexists(workspace / f / ".git"))
    owner = next(owners, "")
    if owner == path or ".git" in path.split("/"):
        return False
    repository = UsersRepository(git, workspace, owner, enclosing(workspace))
    untracked = [p for p in (path, *parents(path)) if len(p) > len(owner) and not repository.tracks(p)]
    if any(p.endswith("/") and coverage.is_generated(f"{workspace}/{p}") for p in untracked):
        return True
    built = [p for p in untracked if coverage.is_built(f"{workspace}/{owner}", p[len(owner) :])]
    return bool(built and repository.ignored(built, users_rules(git)))
