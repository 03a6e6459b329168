"""Whether commands can be sandboxed here, and what makes real projects work once they are."""

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from claude_mail import process
from claude_mail.config.settings import Settings
from claude_mail.job import Job
from claude_mail.policy import caches
from claude_mail.policy.paths import Reach, inside

# fmt: off
# The sandbox mounts a device on each of these names in the workspace, and `git add -A` refuses devices.
_PLACEHOLDERS = (
    ".bash_profile", ".bashrc", ".claude", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile",
    ".ripgreprc", ".vscode", ".zprofile", ".zshrc",
)
_CACHES = (
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache",
    "npm_config_store_dir", "YARN_CACHE_FOLDER", "BUN_INSTALL_CACHE_DIR", "GOCACHE",
)
# fmt: on
# The rest of the owner's git configuration can hold tokens.
_HARMLESS_GIT = (
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|safe\.directory"
    r"|pull\.\w+|merge\.(ff|conflictstyle)|filter\.lfs\.\w+"
)
_MAX_INCLUDES = 3


def missing(settings: Settings) -> str:
    """Why there is no sandbox, as far as can be seen without starting one."""
    if sys.platform == "darwin":
        return ""
    if sys.platform == "linux" and all(process.find(tool, settings) for tool in ("bwrap", "socat")):
        return ""
    return "it needs the packages bubblewrap and socat"


def trial(settings: Settings) -> str:
    """Why there is no sandbox. Containers and AppArmor can forbid one that is installed."""
    if (problem := missing(settings)) or sys.platform != "linux":
        return problem
    argv = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"]
    done = process.ask(argv, process.environment(settings))
    return f"bubblewrap cannot start ({done.stderr.decode(errors='replace').strip()})" if done.code else ""


def remove_litter(workspace: Path, guarded: Iterable[str] = ()) -> None:
    """claude leaves an empty folder behind and, if killed, the empty files that it had mounted on."""
    for path in (
        *(workspace / name for name in _PLACEHOLDERS),
        *map(Path, guarded),
        *workspace.glob(".claude/*"),
    ):
        with suppress(OSError):
            if (path.lstat().st_size, path.lstat().st_mode) == (0, stat.S_IFREG | 0o444):
                path.unlink()
    with suppress(OSError):
        (workspace / ".claude" / ".cc-writes").rmdir()
        (workspace / ".claude").rmdir()


class Sandbox:
    """The mode in force for one run: "sandbox" becomes "acceptEdits" where there is none."""

    def __init__(self, job: Job, reach: Reach) -> None:
        self.mode = job.settings.mode
        self.notes: tuple[str, ...] = ()
        self._settings, self._reach = job.settings, reach
        self._folder = Path(reach.shell_files)
        self._prepared = False
        if self.mode == "sandbox" and job.desk.kind == "work":
            self.give_up(missing(job.settings) or _unspellable(reach))

    def give_up(self, problem: str) -> None:
        if problem:
            self.mode = "acceptEdits"
            self.notes = (f"The sandbox is not available: {problem}. So every command waits for a go.",)

    def variables(self) -> dict[str, str]:
        """For each command. The agent itself and MCP servers must not share these caches."""
        git = {"commit.gpgsign": "false", "tag.gpgsign": "false"}  # the key is out of reach
        env = {}
        if self.mode == "sandbox":
            caches.use(self._reach.cache)
            git["core.excludesFile"] = str(self._folder / "ignore")
            env = {name: f"{self._reach.cache}/{name.lower()}" for name in _CACHES}
            env |= {"UV_LINK_MODE": "copy", "npm_config_update_notifier": "false"}
            env["GIT_CONFIG_GLOBAL"] = str(self._folder / "gitconfig")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        return env | git_environment(git)

    def write_exports(self) -> Path:
        """`variables`, as a script to source."""
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in self.variables().items()]
        (self._folder / "exports").write_bytes(os.fsencode("".join(exports)))
        return self._folder / "exports"

    def prepare(self) -> str:
        """Before each command, and so never for a run that only reads and talks. Returns the mode."""
        if self.mode == "sandbox" and not self._prepared:
            self._prepared = True
            self.give_up(trial(self._settings))
            config = self._copy_git_config(["--global"], "gitconfig", _MAX_INCLUDES)
            usual = f"{self._reach.home}/.config/git/ignore"
            owners = Path(os.path.expanduser(config.get("core.excludesfile", usual)))
            ignored = owners.read_bytes() if owners.is_file() else b""
            names = "".join(f"\n/{name}" for name in (*_PLACEHOLDERS, *self._masked()))
            (self._folder / "ignore").write_bytes(ignored + os.fsencode(names))
        return self.mode

    def read_only(self) -> list[str]:
        """A place listed here is read-only throughout, so none may hold the outbox or the cache.

        Linux covers a hidden folder with an empty one, which guards it as well.
        """
        reach = self._reach
        holders = [
            place
            for place in reach.fixed
            if sys.platform == "linux" and place in reach.hidden and inside(reach.cache, place)
        ]
        shown = [
            place
            for place in reach.shown
            if any(inside(place, holder) for holder in holders)
            and not (reach.writable(place) or inside(reach.outbox, place))
        ]
        return [place for place in reach.fixed if place not in holders] + shown

    def restore_gits(self) -> None:
        """A new `commondir` sends git elsewhere for its hooks and settings, and no mount can forbid one."""
        for git in self._reach.gits if self.mode == "sandbox" else ():
            with suppress(OSError):
                os.unlink(f"{git}/commondir")

    def tidy(self) -> None:
        remove_litter(Path(self._reach.workspace), self._reach.fixed)
        self.restore_gits()
        caches.prune(self._reach.cache)

    def _copy_git_config(self, source: list[str], name: str, depth: int) -> dict[str, str]:
        """With its includes, which often give work repositories another address."""
        argv = ["git", "config", *source, "--no-includes", "--list", "--null"]
        listed = os.fsdecode(process.ask(argv, process.environment(self._settings)).stdout)
        config, lines = {}, []
        for number, entry in enumerate(listed.split("\0")):
            key, _, value = entry.partition("\n")
            config[key] = value
            if depth and re.fullmatch(r"include\.path|includeif\..*\.path", key):
                base = os.path.dirname(source[-1]) or self._reach.home
                file, value = os.path.join(base, os.path.expanduser(value)), f"{name}-{number}"
                config |= self._copy_git_config(["--file", file], value, depth - 1)
            elif not re.fullmatch(_HARMLESS_GIT, key):
                continue
            section, _, field = key.rpartition(".")
            section, _, subsection = section.partition(".")
            lines.append(f"[{section}{subsection and ' ' + _git_quoted(subsection)}]\n")
            lines.append(f"{field} = {_git_quoted(value)}\n")
        (self._folder / name).write_bytes(os.fsencode("".join(lines)))
        return config

    def _masked(self) -> list[str]:
        """Our own files, where they lie in a repository of the workspace: devices too."""
        names = []
        for path in map(Path, filter(self._reach.is_private, self._reach.fixed)):
            root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
            if root and inside(str(root), self._reach.workspace):
                names.append(str(path.relative_to(root)))
        return names


def git_environment(config: dict[str, str]) -> dict[str, str]:
    """Git settings that win over every file."""
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def _git_quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def _unspellable(reach: Reach) -> str:
    odd = reach.unspellable
    return odd and f"it cannot protect {odd}, which has one of * ? [ ] in its name"
