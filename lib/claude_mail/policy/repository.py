"""Questions to a repository that a run may have written, so only those that make git run nothing."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from claude_mail import process
from claude_mail.config.settings import Settings
from claude_mail.policy import owner
from claude_mail.policy.paths import real

# No transport, so a partial clone fetches nothing; no replacements, so a commit is shown as it is.
_INERT = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}


class GitSetting(NamedTuple):
    scope: str
    key: str
    value: str
    file: str

    @property
    def is_local(self) -> bool:
        return self.scope in ("local", "worktree")


class Repository:
    """The one that git would find from `folder`, with those options of its own."""

    def __init__(self, folder: str, settings: Settings, options: Sequence[str] = ()) -> None:
        self.folder, self._settings, self._options = folder, settings, options
        self._argv = ["git", "--no-pager", "-C", folder, *options, "-c", "core.fsmonitor=false"]
        self._env = owner.environment(settings) | _INERT

    def run(self, *words: str, **env: str) -> process.Finished:
        return process.ask([*self._argv, *words], self._env | env)

    def ask(self, *words: str) -> str:
        """Empty if git fails."""
        done = self.run(*words)
        return "" if done.code else os.fsdecode(done.stdout).rstrip("\n")

    def path(self, name: str) -> str:
        """Where git keeps that. Empty if there is no repository."""
        return self.ask("rev-parse", "--path-format=absolute", "--git-path", name)

    @cached_property
    def top(self) -> str:
        top = self.ask("rev-parse", "--show-toplevel")
        return top and real(top)

    @cached_property
    def branch(self) -> str:
        return self.ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    @cached_property
    def config(self) -> list[GitSetting]:
        fields = self.ask("config", "--list", "--show-scope", "--show-origin", "--null").split("\0")
        rows = zip(fields[::3], fields[1::3], (field.partition("\n") for field in fields[2::3]), strict=False)
        return [
            GitSetting(scope, key, value if has_one else "true", origin.partition(":")[2])
            for scope, origin, (key, has_one, value) in rows
        ]

    @property
    def made_by_run(self) -> bool:
        """By the mark that the sandbox gives it before anything runs outside."""
        return bool(self.values("claude-mail.madebyrun"))

    @cached_property
    def hooks(self) -> list[Path]:
        folder = self.path("hooks")
        files = sorted(Path(folder).glob("*")) if folder else []
        return [f for f in files if f.suffix != ".sample" and os.path.isfile(f) and os.access(f, os.X_OK)]

    @property
    def pre_push(self) -> Path | None:
        return next((hook for hook in self.hooks if hook.name == "pre-push"), None)

    def afresh(self, *options: str) -> "Repository":
        """Without what was found out so far, and with further options."""
        return Repository(self.folder, self._settings, [*self._options, *options])

    def values(self, key: str) -> list[str]:
        return [entry.value for entry in self.config if entry.key == key]

    def usual_remote(self, pushing: bool) -> str:
        keys = [f"branch.{self.branch}.pushremote", "remote.pushdefault"] * pushing
        keys.append(f"branch.{self.branch}.remote")
        return next((values[-1] for key in keys if (values := self.values(key))), "origin")

    def urls(self, remote: str, pushing: bool) -> list[str]:
        """Empty unless the configuration names that remote: git also takes one from `.git/remotes/`."""
        if not self.values(f"remote.{remote}.url"):
            return []
        which = ["--push", "--all"] * pushing
        return self.ask("remote", "get-url", *which, "--", remote).splitlines()
