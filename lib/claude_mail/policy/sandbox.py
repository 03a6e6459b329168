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
from claude_mail.config import atomic
from claude_mail.config.servers import is_loopback
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.job import Job, Supervisor
from claude_mail.policy import caches, git_files, grants, upstreams
from claude_mail.policy.git_guard import Guard
from claude_mail.policy.inside.git import COMMANDS
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.records import Workspace
from claude_mail.text import one_line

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
LOGINS = (
    "ANTHROPIC_",
    "CLAUDE_CODE_",
    "CODEX_",
    "OPENAI_",
)  # how the names of the agents' own variables start
_CONFINED = ("sandbox", "codex")  # which brings its own
_MAX_INCLUDES = 3
_MAX_NAMED = 5
# The sandbox would add the private networks, and so keep a granted host of the LAN from the proxy.
_NO_PROXY = "localhost,127.0.0.1,::1,169.254.0.0/16"
_APPARMOR = (
    "On Ubuntu, AppArmor forbids it: put `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) "
    "{ userns, }` in /etc/apparmor.d/bwrap, run `sudo aa-disable bwrap-userns-restrict` if that profile is "
    "there, and then `sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
)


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
    argv = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    argv += ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "true"]  # claude nests these too
    done = process.ask(argv, process.environment(settings))
    said = one_line(done.stderr.decode(errors="replace"), 200)
    return f"bubblewrap cannot start one namespace inside another ({said}). {_APPARMOR}" if done.code else ""


def recover(settings: Settings, workspace: Workspace) -> tuple[str, ...]:
    """What the end of a killed run would have done. Returns notes for its reply."""
    if (guard := Guard(settings, path := real(workspace.path))).in_use():
        return ()
    remove_litter(workspace.path)
    return _switched_off(guard.end(), path)


def _switched_off(paths: list[str], workspace: str) -> tuple[str, ...]:
    names = [one_line(os.path.relpath(path, workspace), 200) for path in paths]
    more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
    note = (
        "Git would run what was written here during the run, so it is switched off: "
        f"{', '.join(names[:_MAX_NAMED])}{more}. Each is kept as NAME.held; rename it back if you trust it."
    )
    return (note,) * bool(names)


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

    def __init__(self, job: Job, reach: Reach, supervisor: Supervisor | None = None, mode: str = "") -> None:
        self.mode, self.problem = mode or job.settings.mode, ""
        self.notes: tuple[str, ...] = ()
        self.reaches_machine = any(map(is_loopback, grants.hosts(job)))
        self._settings, self._reach, self._supervisor = job.settings, reach, supervisor or Supervisor()
        self._folder, self._wishes = Path(reach.shell_files), f"{reach.cache}/upstreams"
        self._guard = Guard(job.settings, reach.workspace, self._supervisor.before_change)
        self._unkept = set(self._supervisor.read_only())
        self._prepared = self._guarding = False
        self._supervisor.when_quiet.append(self._rest)
        if self.mode == "sandbox" and job.desk.kind == "work":
            self.give_up(missing(job.settings) or _unspellable(reach))

    def give_up(self, problem: str) -> None:
        if problem:
            self.mode, self.problem = "acceptEdits", problem
            self.notes = (f"The sandbox is not available: {problem}. So every command waits for a go.",)

    def variables(self) -> dict[str, str]:
        """For each command. The agent itself and MCP servers must not share these caches."""
        git = {"commit.gpgsign": "false", "tag.gpgsign": "false"}  # the key is out of reach
        env = {}
        if self.mode in _CONFINED:
            self._make_folders()
            git["core.excludesFile"] = str(self._folder / "ignore")
            env = {name: f"{self._reach.cache}/{name.lower()}" for name in _CACHES}
            env |= {"UV_LINK_MODE": "copy", "npm_config_update_notifier": "false"}
            env["GIT_CONFIG_GLOBAL"] = str(self._folder / "gitconfig")
            path = process.environment(self._settings)["PATH"].split(":")  # a link on the way may be hidden
            env["PATH"] = ":".join(
                [f"{self._folder}/bin", *(p if self._reach.visible(p) else real(p) for p in path)]
            )
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        return env | git_environment(git)

    def write_exports(self) -> Path:
        """`variables`, and the way to this machine's ports, as a script to source."""
        lines = [f"export {name}={shlex.quote(value)}" for name, value in self.variables().items()]
        if self.mode == "sandbox":
            lines.append(f"export NO_PROXY={_NO_PROXY} no_proxy={_NO_PROXY}")
            words = ["all"] * self.reaches_machine + [*map(str, self._settings.sandbox_ports)]
            if words and sys.platform == "linux":  # a command that runs outside the sandbox reads this too
                relay = f'{self.program("relay")} "$HTTP_PROXY" {" ".join(words)}'
                lines.append(f'[ -z "$SANDBOX_RUNTIME" ] || eval "$({relay})"')
        (self._folder / "exports").write_bytes(os.fsencode("\n".join(lines) + "\n"))
        return self._folder / "exports"

    def program(self, name: str) -> str:
        """The start of a command line that runs one of `inside/` in the sandbox."""
        copy = self._folder / f"{name}.py"
        atomic.write(copy, (Path(__file__).parent / "inside" / copy.name).read_bytes())
        return shlex.join([real(sys.executable), "-IS", str(copy)])

    def prepare(self) -> str:
        """Before each command, and so never for a run that only reads and talks. Returns the mode."""
        if self.mode == "sandbox" and not self._prepared:
            self._prepared = True
            self.give_up(trial(self._settings))
            self.set_up_git()
        return self.mode

    def set_up_git(self) -> None:
        self._make_folders()
        wishes = upstreams.includes(self._reach.gits, self._wishes)
        config = self._copy_git_config(["--global"], "gitconfig", _MAX_INCLUDES, wishes)
        usual = f"{self._reach.home}/.config/git/ignore"
        owners = Path(os.path.expanduser(config.get("core.excludesfile", usual)))
        ignored = owners.read_bytes() if owners.is_file() else b""
        names = "".join(f"\n/{name}" for name in (*_PLACEHOLDERS, *self._masked()))
        (self._folder / "ignore").write_bytes(ignored + os.fsencode(names))
        if git := shlex.quote(found := process.find("git", self._settings)) * bool(found):
            names = "|".join(COMMANDS)
            ours = f'exec {self.program("git")} {git} {shlex.quote(self._wishes)} "$@"'
            script = f'for word do case $word in {names}) {ours};; esac done\nexec {git} "$@"'
            (self._folder / "bin").mkdir(exist_ok=True)
            atomic.write(self._folder / "bin" / "git", os.fsencode(f"#!/bin/sh\n{script}\n"), 0o700)

    def begin(self) -> str:
        """Before each command, once the run has the workspace's lock. Returns why it must be held, if so."""
        if self.mode not in _CONFINED:
            return ""
        reach = self._reach
        if not self._guarding:
            self.notes += _switched_off(self._guard.end(), reach.workspace)  # of a run that was killed
            mounted = [path for path in reach.git_orders if not os.path.islink(path)]
            self._guard.begin(mounted, reach.fixed, (reach.cache, reach.temp, reach.outbox), reach.outer_git)
            self._guarding = True
        self._keep_upstreams()
        unguarded = (p for p in self._supervisor.read_only() if not any(inside(p, q) for q in self._unkept))
        return next((f"{path} is too large to keep a copy of" for path in unguarded), "")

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
        fixed = [place for place in reach.fixed if place not in holders]
        return [*fixed, *shown, *reach.git_orders, *sorted(self._unkept)]

    def restore_gits(self) -> None:
        """Call before anything runs outside the sandbox: it then meets no hook or setting of this run's."""
        if self._guarding:
            self.notes += _switched_off(self._guard.sweep(), self._reach.workspace)
            self._keep_upstreams()

    def tidy(self) -> None:
        remove_litter(Path(self._reach.workspace), [*self._reach.fixed, *self._reach.git_orders])
        self._end_guard()
        caches.prune(self._reach.cache, self._reach.temp)

    def _rest(self) -> None:
        """No command is alive, so what happens to a repository before the next is the owner's doing."""
        if self._guarding and not self._guard.rebasing:
            self._end_guard()

    def _end_guard(self) -> None:
        if self._guarding:
            self.notes += _switched_off(self._guard.end(), self._reach.workspace)
            self._keep_upstreams()
            self._guarding = False

    def _make_folders(self) -> None:
        caches.use(self._reach.cache)
        _make_private(self._reach.temp)
        self._folder.mkdir(0o700, parents=True, exist_ok=True)

    def _keep_upstreams(self) -> None:
        for git in upstreams.waiting({*self._reach.gits, *self._guard.gits}, self._wishes):
            self._supervisor.before_change()
            upstreams.keep(git, self._wishes, self._settings)

    def _copy_git_config(
        self, source: list[str], name: str, depth: int, more: Iterable[git_files.Entry] = ()
    ) -> dict[str, str]:
        """With its includes, which often give work repositories another address."""
        config, kept = {}, []
        for number, (key, value) in enumerate(git_files.listed(source, self._settings)):
            config[key] = value
            if depth and re.fullmatch(r"include\.path|includeif\..*\.path", key):
                file = os.path.join(
                    os.path.dirname(source[-1]) or self._reach.home, os.path.expanduser(value)
                )
                config |= self._copy_git_config(["--file", file], f"{name}-{number}", depth - 1)
                kept.append((key, f"{name}-{number}"))
            elif re.fullmatch(_HARMLESS_GIT, key):
                kept.append((key, value))
        (self._folder / name).write_bytes(git_files.spelled([*kept, *more]))
        return config

    def _masked(self) -> list[str]:
        """Devices too: our own files in the workspace's repositories, and those in the one around it."""
        reach = self._reach
        beside = [*reach.secrets_of_top, *(f"{reach.workspace}/{name}" for name in _PLACEHOLDERS)]
        names = [os.path.relpath(path, reach.top) for path in beside if reach.top]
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


def _make_private(folder: str) -> None:
    """Anybody can take a name in /tmp first."""
    with suppress(FileExistsError):
        os.mkdir(above := os.path.dirname(folder), 0o700)
    if ((status := os.lstat(above)).st_uid, status.st_mode & ~stat.S_ISGID) != (
        os.getuid(),
        stat.S_IFDIR | 0o700,
    ):
        raise Problem(f"{above} must be a folder that only this user can open: remove it")
    caches.use(folder)


def _unspellable(reach: Reach) -> str:
    odd = reach.unspellable
    return odd and f"it cannot protect {odd}, which has one of * ? [ ] in its name"
