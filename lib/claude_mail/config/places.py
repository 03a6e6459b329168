"""Which settings file is in force, where state goes, and where other programs keep secrets.

A `.env` in the current folder is never read.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_mail.errors import Problem, SettingsError
from claude_mail.text import one_line

PIN = "claude-mail.identity"  # in a repository's own git configuration, which a clone does not bring along
DEFAULT = "default"
CHECKOUT = Path(__file__).parents[3]  # if we run from one


class Identity(NamedTuple):
    """One mailbox on this machine."""

    name: str
    env_file: Path
    chosen_by: str


def config_home() -> Path:
    return Path.home() / ".config" / "claude-mail"


def state_home() -> Path:
    """XDG_STATE_HOME is left aside: a scheduler would not see it, and would keep a second journal."""
    return Path.home() / ("Library/Application Support" if sys.platform == "darwin" else ".local/state")


def hidden_in(home: Path) -> list[Path]:
    """Where other programs keep their secrets, so no agent may look. Any may be a link, or missing."""
    names = []
    with suppress(OSError):
        names = [name for name in os.listdir(home) if name.startswith(".")]
    return [home / name for name in (*names, "Library")]


def hidden_paths() -> tuple[Path, ...]:
    """The home folder's hidden places that exist now. A link, as dotfile managers make, gives its target."""
    home = Path.home().resolve()
    found = resolved(filter(os.path.lexists, hidden_in(home)))
    return tuple(path for path in found if not home.is_relative_to(path))


def resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def env_file_of(name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise SettingsError(f"an identity's name is made of letters, digits, - and _, unlike {name!r}")
    return config_home() / ".env" if name == DEFAULT else config_home() / "identities" / name / ".env"


def identities() -> list[str]:
    names = sorted(file.parent.name for file in config_home().glob("identities/*/.env"))
    return [DEFAULT, *names] if env_file_of(DEFAULT).exists() else names


def choose(name: str | None = None, checkout: Path | None = None) -> Identity:
    """The file need not exist yet: `setup` writes it, and the environment may hold every setting."""
    if name:
        return Identity(name, env_file_of(name), "--identity")
    if given := os.environ.get("CLAUDE_MAIL_ENV"):
        file = Path(os.path.expanduser(given)).absolute()
        named = file.parent.parent == config_home() / "identities"
        return Identity(file.parent.name if named else DEFAULT, file, "CLAUDE_MAIL_ENV")
    if name := os.environ.get("CLAUDE_MAIL_IDENTITY"):
        return Identity(name, env_file_of(name), "CLAUDE_MAIL_IDENTITY")
    if (config_home() / "identities").is_dir() and (name := git_config(PIN)):
        return Identity(name, env_file_of(name), "this repository's pin")
    if checkout and ((checkout / ".env").exists() or not env_file_of(DEFAULT).exists()):
        return Identity(DEFAULT, checkout / ".env", "the checkout")
    return Identity(DEFAULT, env_file_of(DEFAULT), "default")


def pin(name: str | None) -> None:
    """Use this identity inside the repository around the current folder. None removes the pin."""
    done = git("config", "--local", *(("--unset-all", PIN) if name is None else ("--replace-all", PIN, name)))
    if done.returncode not in (0, 5):  # 5: there was no pin to remove
        said = one_line(os.fsdecode(done.stderr), 200)
        raise Problem(f"a pin is kept by the git repository around this folder: {said}")


def git_config(key: str) -> str:
    """From the repository around the current folder; empty outside one, or without git."""
    with suppress(Problem):
        return os.fsdecode(git("config", "--local", "--get", key).stdout).strip()
    return ""


def git(*words: str) -> subprocess.CompletedProcess[bytes]:
    """As the caller would run it in the current folder. Never for a workspace, which an agent has written."""
    try:
        return subprocess.run(["git", *words], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Problem(f"cannot run git ({error}): check that it is installed and on PATH") from None
