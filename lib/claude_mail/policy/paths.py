"""What one run may read and write. The file tools and the sandbox both follow these rules.

Commands read less than the file tools do: nobody can tell which files a command will open, so of all
that lies outside the workspace they see only programs.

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
from claude_mail.policy import git_files, machine, secrets, survey, tree

# fmt: off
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
_MAX_SEARCHED = 50_000  # files outside the workspace, each of which is looked into
_MAX_LEFT_OUT = 500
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


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _each(paths: Iterable[str | Path], allowed: bool) -> dict[str, bool]:
    return dict.fromkeys(map(real, paths), allowed)


class Reach:
    def __init__(self, job: Job) -> None:
        settings, desk = job.settings, job.desk
        self.workspace, self.outbox, self.home = real(job.workspace.path), real(job.outbox), real(Path.home())
        self._settings = settings
        self._source, self._env = real(job.workspace.source), process.environment(settings)
        # One cache for each sender and workspace, so that nobody can plant a package for another.
        self.cache = real(settings.layout.caches / _short(f"{job.sender}\n{self._source}"))
        # The thread's own. It holds sockets, so its path must be short.
        self.temp = f"{real('/tmp')}/claude-mail-{os.getuid()}/{_short(str(job.files))}"
        self.shell_files = real(job.scratch / "shell")
        self.private = tuple(map(real, settings.private_paths))
        self._dotfiles = [real(path) for path in places.hidden_paths()]
        own = [job.files, *self._desk_parts(desk.folder)] if desk.folder else [job.files]
        self._ours = {*self.private, *map(real, _our_code(settings))}
        if desk.kind == "answer":
            self._own = _each(own, True)
            self._read = self._view = _Rules(_each(self.private, False) | self._own)
            self._write = _Rules({})
            return

        checkout = [self.workspace] * job.workspace.is_checkout  # in STATE_DIR
        below = (place.removeprefix(self._source) for place in self.private if inside(place, self._source))
        copies = filter(os.path.lexists, [folder + name for name in below if name for folder in checkout])
        self._own = _each([*own, *checkout, self.cache, self.temp, self.shell_files], True)
        asked = _each(settings.sandbox_read, True)
        tools = _each(filter(os.path.exists, (f"{self.home}/{name}" for name in machine.TOOLCHAINS)), True)
        opened = {path: True for path in tools | asked if not self.is_private(path)}
        self._skills = list(self._skill_folders(job))
        self._limits = (
            dict.fromkeys([*self._dotfiles, os.path.dirname(self.temp)], False)
            | opened
            | {self.workspace: True}
            | dict.fromkeys((*_KERNEL, *self.private, *copies), False)
            | dict.fromkeys(self._skills, True)
            | self._own
        )
        self._own |= {path: True for path in (*asked, self.workspace) if self._limits.get(path)}
        self._read = _Rules({"/": True, self.home: job.by_owner} | self._limits)
        self._ours |= {self._source} - {self.workspace}
        fixed = self._env["PATH"].split(":")  # we run git and claude from these
        fixed += [f"{self.home}/{name}" for name in _RUN_AT_LOGIN if inside(self.home, self.workspace)]
        self._write = _Rules(
            _each(fixed, False)
            | dict.fromkeys(self._read.places(False), False)
            | {self.workspace: True}
            | dict.fromkeys(self._ours, False)
            | dict.fromkeys([*checkout, self.outbox, self.cache], True)
        )

    def readable(self, path: str) -> bool:
        """With the file tools."""
        return self._allows(self._read, path) and (self._is_own(path) or not secrets.holds_secrets(path))

    def visible(self, path: str) -> bool:
        """To commands."""
        return self._allows(self._view, path)

    def writable(self, path: str) -> bool:
        """Without asking."""
        return self._write.allow(path) and self.readable(path)

    def never_writable(self, path: str) -> bool:
        """Not even after a go. An edit shows the lines around it, so what is unreadable is among these."""
        ours = any(inside(path, place) for place in self._ours)
        return not self.writable(path) and (ours or not self.readable(path))

    def is_private(self, path: str) -> bool:
        """A checkout is not, although it lies in STATE_DIR."""
        if self.workspace != self._source and inside(path, self.workspace):
            path = self._source + path[len(self.workspace) :]
        return any(inside(path, place) for place in self.private)

    def is_git_file(self, path: str) -> bool:
        """Whether git would take orders from it, whatever its folder is called."""
        if Path(path).name.upper() == "HEAD" or any(inside(path, place) for place in self.git_orders):
            return True
        above = (folder for folder in Path(path).parents if inside(str(folder), self.workspace))
        return any(os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "refs") for folder in above)

    def closed_below(self, folder: str) -> list[str]:
        """What a search of it must leave out. Searches follow no links."""
        return [place for place in self._read.places(False) if inside(place, folder)]

    def secrets_below(self, folder: str) -> list[str] | None:
        """The files that a search of text must leave out as well, or None if there are too many."""
        if self._is_own(folder):
            return []
        listings = tree.walk(folder, lambda below: self._is_own(below) or below.endswith("/.git"))
        files = (e.path for _, entries in listings for e in entries if e.is_file(follow_symlinks=False))
        found = [path for path in islice(files, _MAX_SEARCHED) if not self.readable(path)]
        return None if next(files, None) or len(found) > _MAX_LEFT_OUT else found

    @cached_property
    def hidden(self) -> list[str]:
        """The places at which a command's reading stops."""
        closed = [place for place in self._view.places(False) if place not in _KERNEL]
        return [place for place in closed if self.visible(os.path.dirname(place))]

    @cached_property
    def shown(self) -> list[str]:
        """The places below those at which it is allowed again."""
        return [place for place in self._view.places(True) if not self.visible(os.path.dirname(place))]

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
        gits += [self.outer_git] * bool(self.outer_git)
        modules = [folder for git in gits for folder in _subfolders(f"{git}/modules")]
        for folder in islice(modules, _MAX_FOLDERS):  # grows as it is walked: a name can hold slashes
            is_git = os.path.exists(f"{folder}/HEAD")
            gits += [real(folder)] * is_git
            modules += _subfolders(f"{folder}/modules" if is_git else folder)
        return [git for git in gits if not os.path.lexists(f"{git}/commondir")]

    @cached_property
    def main_git(self) -> str:
        """That of the repository whose linked worktree the workspace is. Its commits are written there."""
        return git_files.main_of(self.workspace)

    @cached_property
    def outer_git(self) -> str:
        """The git folder outside the workspace that takes its commits. Checkpoints cover it."""
        if not self.top or any(inside(self.top, place) for place in self._ours):
            return self.main_git
        git = f"{self.top}/.git"
        ignored = self._ask_top("check-ignore", "--no-index", "--quiet", self.workspace).code != 1
        return "" if ignored or real(git) != git else git

    @cached_property
    def top(self) -> str:
        """The repository of which the workspace is a part, and little use without the rest."""
        tops = (str(top) for top in Path(self._source, "x").parents if os.path.lexists(top / ".git"))
        top = next(tops, self._source)
        alone = self.workspace != self._source or top == self._source or not os.path.isdir(f"{top}/.git")
        return "" if alone or inside(self.home, top) else top

    @cached_property
    def git_orders(self) -> list[str]:
        """What tells git which programs to run, and the parts of a main repository that are not ours."""
        paths = [f"{git}/{name}" for git in self.gits for name in ("hooks", "config")]
        found = survey.own_files(self._settings, self.workspace)
        for worktree in (*(folder for folder, names in found if ".git" in names), *filter(None, [self.top])):
            named = map(real, git_files.named_by(git_files.shared(worktree), worktree))
            paths += (path for path in named if path != worktree and self._write.allow(path))
        if self.outer_git and self.top:
            paths += filter(os.path.exists, [f"{self.outer_git}/worktrees", f"{self.outer_git}/modules"])
        if self.main_git:
            paths += filter(
                os.path.exists, (f"{self.main_git}/{name}" for name in ("HEAD", "index", "modules"))
            )
        return list(dict.fromkeys(paths))

    @cached_property
    def _view(self) -> _Rules:
        closed = [*map(real, machine.data(self._env)), self.home]
        # A path through the workspace leads wherever a run likes.
        named = (path for path in machine.programs(self._env) if not inside(path, self.workspace))
        found = {real(path) for path in named if os.path.isabs(path) and os.path.exists(path)}
        wide = {str(above) for path in (self.home, self._source) for above in Path(path, "x").parents}
        opened = [*(found - wide - {*closed}), *filter(None, map(git_files.main_of, self.projects))]
        for folder in found.intersection(map(real, self._env["PATH"].split(":"))):
            closed += () if inside(folder, "/usr") else secrets.in_sight(folder, 1)
        closed += (path for folder in self._skills for path in secrets.in_sight(folder))
        if self.top:
            opened.append(self.top)
            closed += self.secrets_of_top
        opened = [*filter(self.readable, opened), *self._python(), *[self.main_git] * bool(self.main_git)]
        closed = [path for path in closed if not self._is_own(path)]
        return _Rules({"/": True} | dict.fromkeys(opened, True) | dict.fromkeys(closed, False) | self._limits)

    @cached_property
    def secrets_of_top(self) -> list[str]:
        """Not those whose very content git holds: its objects show them anyway, and it must read them."""
        found = [path for path in secrets.in_sight(self.top) if not self._is_own(path)] if self.top else []
        if not found:
            return []
        staged = set(self._ask_top("ls-files", "--stage", "-z", "--", *found).stdout.split(b"\0"))
        blobs = self._ask_top("hash-object", "--no-filters", "--", *found).stdout.split()
        rows = {row.partition(b" ")[2] for row in staged}
        known = (
            path
            for path, blob in zip(found, blobs, strict=False)
            if b"%b 0\t%b" % (blob, os.fsencode(os.path.relpath(path, self.top))) in rows
        )
        return sorted(set(found).difference(known))

    def _ask_top(self, *words: str) -> process.Finished:
        return process.ask(["git", "-C", self.top, "-c", "core.fsmonitor=false", *words], self._env)

    def _python(self) -> list[str]:
        """Ours, for the programs of `inside/`."""
        prefix = real(sys.base_prefix)
        return [] if inside(self.home, prefix) or prefix in self._dotfiles else [prefix]

    def _allows(self, rules: _Rules, path: str) -> bool:
        place, allowed = rules.nearest(path)
        new_dotfile = place == self.home and _key(path).startswith(_key(f"{self.home}/."))
        return allowed and not new_dotfile

    def _is_own(self, path: str) -> bool:
        """The run's, or opened by the owner: a secret there is meant to be read."""
        return any(inside(path, place) for place in self._own)

    def _skill_folders(self, job: Job) -> Iterator[str]:
        """For their scripts. A link counts only if it leads to a skill: a run may have pointed it on."""
        if job.workspace.is_checkout and inside(
            skills := real(f"{self._source}/.claude/skills"), self._source
        ):
            yield from [skills] * (
                skills != self._source and os.path.isdir(skills) and not self.is_private(skills)
            )
        folder = Path(job.settings.agent_env.get("CLAUDE_CONFIG_DIR") or f"{self.home}/.claude", "skills")
        if job.by_owner and folder.is_dir():
            linked = (entry for entry in folder.iterdir() if folder.is_symlink() or entry.is_symlink())
            found = [real(entry) for entry in linked if os.path.isfile(entry / "SKILL.md")]
            found += [real(folder)] * (not folder.is_symlink())
            yield from (path for path in found if not inside(self.home, path))

    def _desk_parts(self, folder: Path) -> Iterator[Path]:
        """One may be a link into a workspace, where an agent could have pointed it on to a secret."""
        for part in (folder / name for name in _DESK_PARTS):
            target = real(part)
            closed = (*self.private, *_KERNEL, *self._dotfiles) if part.is_symlink() else ()
            if not any(inside(target, place) or inside(place, target) for place in closed):
                yield part


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            folders = (entry for entry in islice(entries, 5 * _MAX_FOLDERS) if entry.is_dir())
            return sorted(e.path for e in folders if e.name[0] != "." and e.name != "node_modules")
    except OSError:
        return []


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
