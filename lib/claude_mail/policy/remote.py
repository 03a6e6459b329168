"""A remote that the owner configured, and the private repository from which we talk to it without a go.

git never connects from a repository that runs write. Its hooks would run there, and a link in `.git` could
turn a fetch into a write to any file. The private one borrows its objects, and nothing else.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mail import process
from claude_mail.errors import Problem
from claude_mail.job import Job, Supervisor
from claude_mail.policy import owner, tree
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.repository import Repository
from claude_mail.records import Workspace
from claude_mail.text import one_line

Config = Sequence[tuple[str, str]]
# Does the part of a command that needs the owner's credentials, and returns a script that does the rest in
# the sandbox; or None if it needs a go after all. Raises GitFailed.
Work = Callable[[], str | None]

HEADS = "refs/heads/"
_CONNECTING = r"(credential|http|ssh|protocol|safe)\..+|core\.(sshcommand|askpass|gitproxy)"
_CHOOSING = r"(remote|url|include|includeif)\..+"
_OF_REMOTE = ("proxy", "vcs", "uploadpack", "receivepack")
_FIXED = [("core.commitGraph", "false"), ("core.multiPackIndex", "false"), ("pack.useBitmaps", "false")]
_FIXED += [("gc.auto", "0"), ("maintenance.auto", "false")]


class RemoteFailed(Problem):
    """With git's own last words."""


class Remote(NamedTuple):
    name: str
    url: str
    project: str  # the owner's repository, also when the work is done in a checkout of it
    config: Config  # how the owner connects to it


def original(repository: Repository, job: Job) -> Repository | None:
    """The owner's repository that this one is, or is a checkout of."""
    workspace, top = real(job.workspace.path), repository.top
    if not top or repository.made_by_run:
        return None
    if inside(top, workspace):
        top = real(job.workspace.source) + top[len(workspace) :]
    elif job.workspace.is_checkout or not inside(workspace, top):
        return None
    owners = Repository(top, job.settings)  # afresh: options on a command line are the run's
    if owners.top != top or owners.made_by_run:
        return None
    files = {e.file for e in owners.config if re.fullmatch(f"{_CONNECTING}|{_CHOOSING}", e.key)}
    guarded = {real(owners.path(name)) for name in ("config", "config.worktree")}
    included = [path for file in files if real(path := os.path.join(top, file)) not in guarded]
    return None if _any_writable(included, job) else owners


def _any_writable(paths: list[str], job: Job) -> bool:
    """By a run here or in the owner's tree, under that name or where it leads."""
    source = job.workspace.source
    reaches = (Reach(job), Reach(job._replace(workspace=Workspace(source, source)))) if paths else ()
    return any(reach.writable(path) for reach in reaches for path in (*paths, *map(real, paths)))


def configured(repository: Repository, name: str, job: Job, pushing: bool = False) -> Remote | None:
    """None unless it is the owner's, and connecting to it runs nothing that a run can change."""
    if not (owners := original(repository, job)):
        return None
    urls = [_absolute(url, owners.top) for url in owners.urls(name, pushing)]
    if len(urls) != 1 or urls != [_absolute(url, repository.top) for url in repository.urls(name, pushing)]:
        return None
    own = [f"remote.{name}.{key}" for key in _OF_REMOTE]
    config = [(e.key, e.value) for e in owners.config if e.key in own or re.fullmatch(_CONNECTING, e.key)]
    values = [value for key, value in config if not key.startswith("safe.")]
    named = re.findall(r"(?<![\w:/.])~?/[^\s'\"]+", " ".join(values))
    paths = [os.path.expanduser(path) for path in named]
    paths += [path] if (path := urls[0].removeprefix("file://")).startswith("/") else []
    source = real(job.workspace.source)  # `named` ends each path at a space
    paths += [source] * (" " in source and f"{source}/" in " ".join(values))
    if _any_writable(paths, job):
        return None
    return Remote(name, urls[0], owners.top, (*config, (f"remote.{name}.url", urls[0])))


def without_login(text: str, instead: str = "[hidden]@") -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", instead, text)


def _absolute(url: str, top: str) -> str:
    is_path = ":" not in url.partition("/")[0]
    return os.path.normpath(os.path.join(top, os.path.expanduser(url))) if is_path else url


class Mirror:
    """A bare repository in an empty folder of ours. Its methods raise GitFailed."""

    def __init__(
        self, folder: Path, repository: Repository, config: Config, job: Job, supervisor: Supervisor
    ) -> None:
        self.folder = folder
        self.refs: dict[str, str] = {}  # the remote's branches and tags, after `look`
        self.default = ""  # the one of those that its HEAD names
        self._job, self._supervisor = job, supervisor
        folder.mkdir(0o700, exist_ok=True)
        self.env = {"GIT_DIR": str(folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.env |= _as_parameters([*_FIXED, *config])
        hashing = repository.ask("rev-parse", "--show-object-format") or "sha1"
        self.ask("init", "--bare", "--template=", f"--object-format={hashing}")
        (folder / "objects/info/alternates").write_bytes(os.fsencode(repository.path("objects")))
        shallow = tree.read(repository.path("shallow"), process.MAX_OUTPUT)
        self.is_shallow = bool(shallow)
        if shallow:
            (folder / "shallow").write_bytes(b"".join(re.findall(rb"(?m)^[0-9a-f]{40,64}\n", shallow)))

    def run(self, *words: str, input: str = "", timeout: float | None = None) -> process.Finished:
        job = self._job._replace(timeout=timeout or self._job.timeout)
        try:
            return owner.run(["git", *words], self.folder, self.env, job, self._supervisor, input.encode())
        except OSError as error:
            raise RemoteFailed(f"git cannot be started: {error}") from error

    def ask(self, *words: str, input: str = "", timeout: float | None = None) -> str:
        done = self.run(*words, input=input, timeout=timeout)
        if done.stopped or done.cut:
            raise RemoteFailed("it took too long" if done.stopped else "its answer is too long")
        if done.code:
            raise RemoteFailed(one_line(without_login(done.stderr.decode(errors="replace")), 300))
        return done.stdout.decode(errors="replace")

    def look(self, name: str) -> None:
        listed = self.ask("ls-remote", "--symref", "--", name, "HEAD", f"{HEADS}*", "refs/tags/*", timeout=30)
        self.refs = {ref: commit for commit, ref in re.findall(r"(?m)^(\w+)\t(refs/[^\s^]+)$", listed)}
        if head := re.search(rf"(?m)^ref: ({HEADS}\S+)\tHEAD$", listed):
            self.default = head[1]
            self.ask("symbolic-ref", "HEAD", self.default)

    def fetch(self, name: str, patterns: list[str], options: Sequence[str] = ()) -> None:
        """Those of the remote's refs, under their own names."""
        if specs := [f"+{pattern}:{pattern}" for pattern in dict.fromkeys(patterns)]:
            quietly = ("--quiet", "--no-write-fetch-head")
            self.ask("fetch", *quietly, "--update-shallow", *options, "--", name, *specs)

    def verify(self, tips: Iterable[str], *options: str) -> None:
        """git trusts an object's file name, and a run can forge the file.

        So the objects that `rev-list` finds with those options are copied here, where git looks first, and
        hashed again.
        """
        listing = ("rev-list", "--objects", "--no-object-names", "--ignore-missing", *options, "--stdin")
        objects = self.ask(*listing, input="".join(f"{tip}\n" for tip in tips))
        pack = self.ask("pack-objects", "-q", "--window=0", "objects/pack/pack", input=objects).strip()
        self.ask("verify-pack", f"objects/pack/pack-{pack}.idx")


def _as_parameters(config: Config) -> dict[str, str]:
    """As settings on the command line, which may repeat a key and are passed on to credential helpers."""
    quoted = (("'" + part.replace("'", "'\\''") + "'" for part in entry) for entry in config)
    return {"GIT_CONFIG_PARAMETERS": " ".join(map("=".join, quoted))}
