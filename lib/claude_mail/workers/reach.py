"""What one run may read and write. The file tools and the sandbox both follow these rules.

The rule for the longest matching path decides. Every path here has its links resolved.
"""

import hashlib
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.workers import process
from claude_mail.workers.job import Job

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


def _allows(rules: Mapping[str, bool], path: str) -> bool:
    matching = [(len(_key(place)), not allowed) for place, allowed in rules.items() if inside(path, place)]
    return bool(matching) and not max(matching)[1]


def _rules(paths: Iterable[str | Path], allowed: bool) -> dict[str, bool]:
    return dict.fromkeys(map(real, paths), allowed)


class Reach:
    def __init__(self, job: Job) -> None:
        settings, desk = job.settings, job.desk
        self.workspace, self.outbox, self.home = real(desk.workspace), real(job.outbox), real(Path.home())
        # One cache for each sender and workspace, so that nobody can plant a package for another.
        name = hashlib.sha256(os.fsencode(f"{job.sender}\n{self.workspace}")).hexdigest()[:16]
        self.cache = real(settings.state_dir / "caches" / name)
        self.shell_files = real(job.scratch / "shell")
        self.private = tuple(_private(settings, self.home))
        own = [job.files, *(desk.folder / part for part in _DESK_PARTS if desk.folder)]
        own = [path for path in own if real(path) not in self.private]
        if desk.kind == "answer":
            self._read = _rules(self.private, False) | _rules(own, True)
            self._write: dict[str, bool] = {}
            return

        tools = [path for name in TOOLCHAINS if os.path.exists(path := f"{self.home}/{name}")]
        opened = [
            path for path in _rules([*tools, *settings.sandbox_read], True) if not self.is_private(path)
        ]
        self._read = (
            {"/": True, self.home: job.by_owner}
            | dict.fromkeys(self._hidden_in_home(), False)
            | dict.fromkeys([*opened, self.workspace], True)
            | dict.fromkeys((*_KERNEL, *self.private), False)
            | _rules([*own, self.cache, self.shell_files], True)
        )
        self._ours = {*self.private, *map(real, _our_code(settings))}
        fixed = process.environment(settings)["PATH"].split(":")  # we run git and claude from these
        fixed += [f"{self.home}/{name}" for name in _RUN_AT_LOGIN if inside(self.home, self.workspace)]
        self._write = (
            _rules([*fixed, *(path for path, read in self._read.items() if not read)], False)
            | {self.workspace: True}
            | dict.fromkeys(self._ours, False)
            | {self.outbox: True, self.cache: True}
        )

    def readable(self, path: str) -> bool:
        return _allows(self._read, path) and not self._is_dotfile(path)

    def writable(self, path: str) -> bool:
        """Without asking."""
        return _allows(self._write, path) and self.readable(path)

    def never_writable(self, path: str) -> bool:
        """Not even after a go. An edit shows the lines around it, so what is unreadable is among these."""
        ours = any(inside(path, place) for place in self._ours)
        return not self.writable(path) and (ours or not self.readable(path))

    def is_private(self, path: str) -> bool:
        return any(inside(path, place) for place in self.private)

    def searchable(self, folder: str) -> bool:
        """Whether everything below it may be read. Searches follow no links."""
        closed = (place for place, read in self._read.items() if not read)
        return self.readable(folder) and not any(inside(place, folder) for place in closed)

    @property
    def hidden(self) -> list[str]:
        """The places at which reading stops."""
        closed = [place for place, read in self._read.items() if not read and place not in _KERNEL]
        return [place for place in closed if self.readable(os.path.dirname(place))]

    @property
    def shown(self) -> list[str]:
        """The places below those at which it is allowed again."""
        opened = [place for place, read in self._read.items() if read]
        return [place for place in opened if not self.readable(os.path.dirname(place))]

    @property
    def fixed(self) -> list[str]:
        """The places in the workspace at which writing stops."""
        closed = [place for place, write in self._write.items() if not write]
        return [p for p in closed if p == self.workspace or _allows(self._write, os.path.dirname(p))]

    def _is_dotfile(self, path: str) -> bool:
        """Of the home folder, whether or not it exists yet, and with no rule of its own."""
        hidden = _key(path).startswith(_key(f"{self.home}/."))
        below_home = (place for place in self._read if place != self.home and inside(place, self.home))
        return hidden and not any(inside(path, place) for place in below_home)

    def _hidden_in_home(self) -> list[str]:
        """With the targets of links, as dotfile managers make them."""
        names = []
        with suppress(OSError):
            names = [name for name in os.listdir(self.home) if name[0] == "." or name == "Library"]
        return [path for name in names if not inside(self.home, path := real(f"{self.home}/{name}"))]


def _private(settings: Settings, home: str) -> list[str]:
    paths = [*map(str, settings.private_paths), f"{home}/.claude", f"{home}/.claude.json"]
    paths += [str(_CHECKOUT / ".env")] * (_CHECKOUT / ".env").exists()  # perhaps another identity's
    paths += filter(None, map(settings.values.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GNUPGHOME")))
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
