"""What a `git push` would do, by the remote's word and not by refs that a run can move.

git itself reads the command line and the settings: it makes a dry run, against a helper of ours that only
recites the remote's refs.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from claude_mail.job import Job, Supervisor
from claude_mail.logs import log
from claude_mail.policy import owner, remote, shell
from claude_mail.policy.paths import Reach, real
from claude_mail.policy.remote import Mirror, Remote, RemoteFailed
from claude_mail.policy.repository import Repository
from claude_mail.text import one_line

NEW, FORWARD, FORCED, DELETED, REFUSED, UNCHANGED = "* +-!="  # git's own flags
_VALUED = ("--push-option", "--receive-pack", "--exec", "--repo", "--recurse-submodules")
# git's own options and settings that bear on a push, and name no program for our dry run to start.
_PLACING = ("-C", "--git-dir", "--work-tree")
_STEERING = (
    r"(?is)(remote\.([^=]+\.(url|pushurl|push|mirror)|pushdefault)|(branch|push|url)\.[^=]+|core\.hookspath)"
    r"(=.*)?"
)
_OBSCURING = r"(?i)\bGIT_(DIR|COMMON|CONFIG|NAME)|--config-env|--namespace|-c\W+include"
_DRY = ("--dry-run", "--porcelain", "--verbose", "--no-verify", "--no-signed", "--recurse-submodules=no")
_HELPER = """while read -r line; do case $line in
    capabilities) printf 'push\\noption\\n\\n';;
    list*) cat "$0.refs"; echo;;
    option*) echo ok;;
    push*) echo "ok ${line##*:}";;
    *) echo;;
esac; done"""


# Its repository, if that can be told; and its words, if it is a push.
GitCommand = tuple[Repository | None, list[str] | None]


class Update(NamedTuple):
    flag: str
    source: str  # as the repository names it
    commit: str  # empty for a deletion
    target: str  # a ref of the remote


class PushLine(NamedTuple):
    """A push's command line, as read in one repository."""

    repository: Repository
    options: list[str]
    name: str
    specs: list[str]
    remote: Remote | None  # if `name` is one that the owner configured


def read(repository: Repository, words: Sequence[str], job: Job) -> PushLine:
    """`words` are those after `push`."""
    options, named = _split(words)
    given = [word.partition("=")[2] for word in options if re.match("--repo?=", word)]
    name, *specs = named or given[-1:] or [repository.usual_remote(pushing=True)]
    return PushLine(repository, options, name, specs, remote.configured(repository, name, job, pushing=True))


class Push:
    """Has asked the remote for its refs, if that is the owner's."""

    def __init__(self, line: PushLine, folder: Path, job: Job, supervisor: Supervisor) -> None:
        self.repository, self.options, self.name, self.specs, self.remote = line
        config = self.remote.config if self.remote else ()
        self.mirror = Mirror(folder, self.repository, config, job, supervisor)
        self.unchecked = "" if self.remote else "it is not known as a remote that you configured"
        self._path = f"{folder}:{owner.environment(job.settings)['PATH']}"
        try:
            if self.remote:
                self.mirror.look(self.name)
        except RemoteFailed as error:  # whose words differ each time, which would void every list
            log.info(
                "the remote %s could not be asked: %s", one_line(self.name), job.settings.redact(str(error))
            )
            self.unchecked = "it did not answer, or refused us"

    def updates(self) -> list[Update]:
        """Empty if git would not get as far as the remote."""
        helper = owner.write_script(self.mirror.folder / "git-remote-recital", _HELPER)
        refs = "".join(f"{commit} {ref}\n" for ref, commit in self.mirror.refs.items())
        helper.with_suffix(".refs").write_text(refs, "utf-8")
        name = self.name if self.repository.urls(self.name, pushing=True) else "unnamed"
        settings = [f"remote.{name}.vcs=recital", "core.hooksPath=/dev/null", "push.negotiate=false"]
        settings += ["remote.unnamed.url=unnamed"]
        words = [word for setting in settings for word in ("-c", setting)]
        words += ["push", *_DRY, *self.options, *_DRY]  # a first `--help` would run a viewer
        words += ["--", name, *self.specs]
        done = self.repository.run(*words, PATH=self._path, GIT_ALLOW_PROTOCOL="recital")
        found = dict.fromkeys(re.findall(r"(?m)^(.)\t(.*):(\S+)\t", done.stdout.decode(errors="replace")))
        sources = [source for flag, source, _ in found if flag != DELETED]
        commits = dict(zip(sources, self.repository.ask("rev-parse", *sources).split(), strict=False))
        return [Update(flag, source, commits.get(source, ""), target) for flag, source, target in found]

    def prepare(self, updates: list[Update]) -> None:
        """Gets the histories that these are judged by. The remote may be ahead of the repository."""
        refs = self.mirror.refs
        bases = (self.mirror.default, *(update.target for update in updates))
        self.mirror.fetch(self.name, [ref for ref in bases if ref in refs])
        if refs:
            self.mirror.verify([*refs.values(), *(u.commit for u in updates if u.commit)], "--filter=tree:0")

    def lacking(self, commit: str, *command: str, known: Sequence[str] = ()) -> str:
        """Runs `log` or `rev-list` on the history of `commit`, without `known` or else all the remote's."""
        revisions = "".join(f"^{tip}\n" for tip in known or self.mirror.refs.values())
        return self.mirror.ask(*command, commit, "--ignore-missing", "--stdin", input=revisions)


@contextmanager
def planned(line: PushLine, job: Job, supervisor: Supervisor) -> Iterator[Push]:
    """Raises GitFailed."""
    job.scratch.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=job.scratch) as folder:
        yield Push(line, Path(folder), job, supervisor)


def git_commands(script: str, folder: str, job: Job) -> list[GitCommand]:
    found: dict[tuple[str, tuple[str, ...], tuple[str, ...] | None], Repository | None] = {}
    for command in shell.commands(script, folder):
        if command.words[0] == "git":
            options, rest = shell.split_git(command.words)
            chosen = _choosing(options)
            pushed = tuple(rest[1:]) if rest[:1] == ["push"] else None
            hidden = shell.UNKNOWN in " ".join(chosen) or re.search(_OBSCURING, script)
            places = [] if hidden else [Repository(start, job.settings, chosen) for start in command.folders]
            known = {(place.folder, chosen, pushed): place for place in places if _may_be_shown(place, job)}
            found.update(known)
            if not known:
                found["", chosen, pushed] = None
    return [(repository, None if key[2] is None else list(key[2])) for key, repository in found.items()]


def _may_be_shown(repository: Repository, job: Job) -> bool:
    """Another sender is shown the list too."""
    objects = repository.path("objects")
    return bool(objects) and (job.by_owner or Reach(job).readable(real(objects)))


def _choosing(options: list[str]) -> tuple[str, ...]:
    chosen: list[str] = []
    for option, value in zip(options, [*options[1:], ""], strict=False):
        if option in _PLACING or (option == "-c" and re.fullmatch(_STEERING, value)):
            chosen += [option, str(Path.home()) + value[1:] if value.startswith("~/") else value]
        elif option.partition("=")[0] in _PLACING:
            chosen.append(option)
    return tuple(chosen)


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Its options, each with its value joined on; then the remote and refspecs."""
    options: list[str] = []
    named: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            named += rest
        elif re.fullmatch("-[a-np-z46]*o", word):
            options.append(word + (next(rest, "") or " "))
        elif len(word) > 3 and any(option.startswith(word) for option in _VALUED):
            options.append(f"{word}={next(rest, '')}")
        else:
            (options if word.startswith("-") else named).append(word)
    return options, named
