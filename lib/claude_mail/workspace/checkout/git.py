"""git, made to run no hook, monitor or upkeep, and to reach no other machine."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from claude_mail import process
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.text import one_line
from claude_mail.workspace.checkout import program

Config = Mapping[str, str]

_QUIET = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.commitGraph": "false",  # these three would be believed without a look at the objects
    "core.multiPackIndex": "false",
    "pack.useBitmaps": "false",
    "fetch.writeCommitGraph": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
_INERT = {
    "GIT_ALLOW_PROTOCOL": "file",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "LC_ALL": "C",
}


class InertGit(NamedTuple):
    folder: Path
    env: Mapping[str, str]
    config: Config
    stop: program.Stop | None = None

    @classmethod
    def of_owner(cls, folder: Path, settings: Settings) -> "InertGit":
        env = process.environment(settings)
        kept = {name: env[name] for name in ("PATH", "HOME")}
        kept |= {name: os.environ[name] for name in ("XDG_CONFIG_HOME",) if name in os.environ}
        return cls(folder, kept | _INERT, _QUIET)

    def apart(self, folder: Path, config: Config) -> "InertGit":
        """In a repository of our making, without the owner's settings, which name programs."""
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return InertGit(folder, {**self.env, **alone}, {**config, **_QUIET})

    def using(self, **variables: str | Path) -> "InertGit":
        return self._replace(env={**self.env, **{name: str(value) for name, value in variables.items()}})

    def attempt(self, *words: str | Path, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = {**self.env, "GIT_CONFIG_COUNT": str(len(self.config))}
        for number, (key, value) in enumerate(self.config.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return program.run(["git", *words], self.folder, env, feed, self.stop)

    def run(self, *words: str | Path, feed: bytes = b"") -> bytes:
        done = self.attempt(*words, feed=feed)
        if done.returncode:
            raise Problem(f"git {words[0]} failed: {one_line(done.stderr.decode(errors='replace'), 300)}")
        return done.stdout

    def ask(self, *words: str | Path, feed: bytes = b"") -> str:
        return os.fsdecode(self.run(*words, feed=feed)).rstrip("\n")

    def find(self, *words: str | Path) -> str:
        """Empty if git fails."""
        done = self.attempt(*words)
        return "" if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def fields(self, *words: str | Path) -> list[str]:
        """Of a command that was given -z."""
        return os.fsdecode(self.run(*words)).split("\0")[:-1]

    def commit(self, name: str) -> str:
        """Empty if there is none."""
        return name and self.find("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    def descends(self, commit: str, ancestor: str) -> bool:
        return (
            commit == ancestor or not self.attempt("merge-base", "--is-ancestor", ancestor, commit).returncode
        )


def lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))
