"""What one run may read and write. The file tools and the sandbox both follow these rules.

The rule for the longest matching path decides. Every path here has its links resolved.
"""

import hashlib
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from claude_mail import process
from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.job import Job

# fmt: off
# Programs and packages only: the folders above some of these hold registry tokens.
TOOLCHAINS = (
    ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv/python",
    ".local/share/uv/tools", ".local/share/virtualenvs", ".local/share/mise", ".local/share/fnm",
    ".local/share/pnpm", ".local/share/claude", ".pyenv", ".nvm", ".npm-global", ".volta", ".bun", ".asdf",
    ".deno/bin", ".rbenv", ".rustup", ".cargo/bin", ".cargo/registry", ".sdkman/candidates", ".m2/repository",
    ".cache/ms-playwright", ".nix-profile", "go/bin", "go/pkg", "Library/Python", "Library/pnpm",
    "Library/Caches/ms-playwright",
)
# A workspace that holds the home folder must not be able to create these.
_RUN_AT_LOGIN = (
    ".bash_login", ".bash_profile", ".bashrc", ".profile", ".zlogin", ".zprofile", ".zshenv", ".zshrc",
    ".config", ".local", ".ssh", ".gitconfig",
)
# fmt: on
_KERNEL = ("/proc", "/sys", "/dev")  # /proc holds our environment; the sandbox mounts its own three
_LIBRARY = Path(__file__).resolve().parents[2]
_CHECKOUT = _LIBRARY.parent  # if we run from one
_MAX_FOLDERS = 200  # every run pays for looking at them
_MAX_LEVELS = 4
_DESK_PARTS = ("persona.md", "knowledge", "skills")


def real(path: str | Path) -> str:
    resolved = os.path.realpath(path)
    # A Mac reaches every user's file by a second path, which is no link.
    return resolved.removeprefix("/System/Volumes/Data") or "/" if sys.platform == "darwin" else resolved


def inside(path: str, folder: str) -> bool:
    return folder == "/" or (_key(path) + "/").startswith(_key(folder) + "/")


def _key(path: str) -> str:
    """A Mac's disk ignores letter case and Unicode form."""
    return unicodedata.normalize("NFD", path).casefold() if sys.platform == "darwin" else path


class _Rules:
    def __init__(self, rules: Mapping[str, bool]) -> None:
        self._rules = {_key(place): (place, allowed) for place, allowed in rules.items()}

    def nearest(self, path: str) -> tuple[str, bool]:
        key = _key(path)
        while key and key not in self._rules:
            key = key.rpartition("/")[0]
        return self._rules.get(key or "/", ("/", False))

    def allow(self, path: str) -> bool:
        return self.nearest(path)[1]

    def places(self, allowed: bool) -> list[str]:
        return [place for place, rule in self._rules.values() if rule == allowed]


def _each(paths: Iterable[str | Path], allowed: bool) -> dict[str, bool]:
    return dict.fromkeys(map(real, paths), allowed)


class Reach:
    def __init__(self, job: Job) -> None:
        settings, desk = job.settings, job.desk
        self.workspace, self.outbox, self.home = real(job.workspace.path), real(job.outbox), real(Path.home())
        # One cache for each sender and workspace, so that nobody can plant a package for another.
        name = hashlib.sha256(os.fsencode(f"{job.sender}\n{real(job.workspace.source)}")).hexdigest()[:16]
        self.cache = real(settings.state_dir / "caches" / name)
        self.shell_files = real(job.scratch / "shell")
        self.private = tuple(_private(settings, self.home))
        own = [job.files, *self._desk_parts(desk.folder)] if desk.folder else [job.files]
        if desk.kind == "answer":
            self._read, self._write = _Rules(_each(self.private, False) | _each(own, True)), _Rules({})
            return

        tools = [path for name in TOOLCHAINS if os.path.exists(path := f"{self.home}/{name}")]
        opened = [path for path in _each([*tools, *settings.sandbox_read], True) if not self.is_private(path)]
        self._read = _Rules(
            {"/": True, self.home: job.by_owner}
            | dict.fromkeys(self._hidden_in_home(), False)
            | dict.fromkeys([*opened, self.workspace], True)
            | dict.fromkeys((*_KERNEL, *self.private), False)
            | _each([*own, self.cache, self.shell_files], True)
        )
        self._ours = {*self.private, *map(real, _our_code(settings))}
        fixed = process.environment(settings)["PATH"].split(":")  # we run git and claude from these
        fixed += [f"{self.home}/{name}" for name in _RUN_AT_LOGIN if inside(self.home, self.workspace)]
        self._write = _Rules(
            _each(fixed, False)
            | dict.fromkeys(self._read.places(False), False)
            | {self.workspace: True}
            | dict.fromkeys(self._ours, False)
            | {self.outbox: True, self.cache: True}
        )

    def readable(self, path: str) -> bool:
        place, allowed = self._read.nearest(path)
        new_dotfile = place == self.home and _key(path).startswith(_key(f"{self.home}/."))
        return allowed and not new_dotfile

    def writable(self, path: str) -> bool:
        """Without asking."""
        return self._write.allow(path) and self.readable(path)

    def never_writable(self, path: str) -> bool:
        """Not even after a go. An edit shows the lines around it, so what is unreadable is among these."""
        ours = any(inside(path, place) for place in self._ours)
        return not self.writable(path) and (ours or not self.readable(path))

    def is_private(self, path: str) -> bool:
        return any(inside(path, place) for place in self.private)

    def closed_below(self, folder: str) -> list[str]:
        """What a search of it must leave out. Searches follow no links."""
        return [place for place in self._read.places(False) if inside(place, folder)]

    @cached_property
    def hidden(self) -> list[str]:
        """The places at which reading stops."""
        closed = [place for place in self._read.places(False) if place not in _KERNEL]
        return [place for place in closed if self.readable(os.path.dirname(place))]

    @cached_property
    def shown(self) -> list[str]:
        """The places below those at which it is allowed again."""
        return [place for place in self._read.places(True) if not self.readable(os.path.dirname(place))]

    @cached_property
    def fixed(self) -> list[str]:
        """The places in the workspace at which writing stops."""
        closed = self._write.places(False)
        return [p for p in closed if p == self.workspace or self._write.allow(os.path.dirname(p))]

    @property
    def unspellable(self) -> str:
        """A guarded place that a sandbox would take for a pattern, and so leave open."""
        return next((path for path in (*self.hidden, *self.fixed) if not set(path).isdisjoint("*?[]")), "")

    @cached_property
    def projects(self) -> list[str]:
        """The workspace and the folders in it, and on down through those that are not repositories."""
        level = _subfolders(self.workspace)
        found, room = [self.workspace, *level], _MAX_FOLDERS
        for _ in range(1 if os.path.exists(f"{self.workspace}/.git") else _MAX_LEVELS - 1):
            groups = (folder for folder in level if not os.path.exists(f"{folder}/.git"))
            level = list(islice((folder for group in groups for folder in _subfolders(group)), room))
            found += level
            room -= len(level)
        return found

    @cached_property
    def gits(self) -> list[str]:
        """The `.git` folders of the projects, and of their submodules."""
        gits = [real(git) for folder in self.projects if os.path.isdir(git := f"{folder}/.git")]
        modules = [folder for git in gits for folder in _subfolders(f"{git}/modules")]
        for folder in islice(modules, _MAX_FOLDERS):  # grows as it is walked: a name can hold slashes
            is_git = os.path.exists(f"{folder}/HEAD")
            gits += [real(folder)] * is_git
            modules += _subfolders(f"{folder}/modules" if is_git else folder)
        return [git for git in gits if not os.path.lexists(f"{git}/commondir")]

    def _desk_parts(self, folder: Path) -> Iterator[Path]:
        """One may be a link into a workspace, where an agent could have pointed it on to a secret."""
        for part in (folder / name for name in _DESK_PARTS):
            target = real(part)
            closed = (*self.private, *_KERNEL, *self._hidden_in_home()) if part.is_symlink() else ()
            if not any(inside(target, place) or inside(place, target) for place in closed):
                yield part

    def _hidden_in_home(self) -> list[str]:
        """With the targets of links, as dotfile managers make them."""
        found = filter(os.path.lexists, places.hidden_in(Path(self.home)))
        paths = (real(path) if os.path.islink(path) else str(path) for path in found)
        return [path for path in paths if not inside(self.home, path)]


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            folders = (entry for entry in islice(entries, 5 * _MAX_FOLDERS) if entry.is_dir())
            return sorted(e.path for e in folders if e.name[0] != "." and e.name != "node_modules")
    except OSError:
        return []


def _private(settings: Settings, home: str) -> list[str]:
    paths = [*map(str, settings.private_paths), f"{home}/.claude", f"{home}/.claude.json"]
    paths += [str(_CHECKOUT / ".env")] * (_CHECKOUT / ".env").exists()  # perhaps another identity's
    paths += map(str, settings.login_folders)
    with suppress(OSError):  # an editor's backup of the settings holds the same secrets
        name = settings.identity.env_file.name
        copies = (name + "~", name + ".bak", name + ".old", name + ".orig", name + ".swp", f".{name}.swp")
        paths += [f"{settings.home}/{copy}" for copy in os.listdir(settings.home) if copy in copies]
    return list(dict.fromkeys(map(real, paths)))


def _our_code(settings: Settings) -> list[str | Path]:
    """Whatever decides what the next pass does."""
    # The whole checkout: a module dropped beside poller.py would be imported.
    paths: list[str | Path] = [_CHECKOUT if (_CHECKOUT / "poller.py").exists() else _LIBRARY]
    with suppress(OSError):  # a link cannot be guarded, only the folder that holds it
        links = [entry for entry in os.scandir(settings.home) if entry.is_symlink()]
        paths += [settings.home for link in links if Path(real(link.path)) in settings.private_paths]
    paths += [sys.prefix, sys.base_prefix, *(desk.folder for desk in settings.desks if desk.folder)]
    paths += [program for program in (settings.claude_bin, settings.codex_bin) if "/" in program]
    if ca_file := settings.values.text("TLS_CA_FILE"):
        paths.append(settings.home / os.path.expanduser(ca_file))
    return paths
