"""Reading the owner's own remote with no go: `git fetch`, `pull` and `ls-remote`, and gh's views and lists.

We do the part that needs the owner's credentials. A script does the rest, in the sandbox, in the command's
place: it fetches from our mirror, or prints what gh said.
"""

import re
import shlex
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from claude_mail import process
from claude_mail.job import Job, Supervisor
from claude_mail.policy import owner, remote
from claude_mail.policy.remote import HEADS, Config, Mirror, Remote, Work
from claude_mail.policy.repository import Repository

_DEPTH = r"--(depth|deepen)=\d+|--unshallow"
_LISTING = r"-[qt]|--(heads|branches|tags|refs|symref|exit-code|quiet)"
_GIT_OPTIONS = (
    r"-[fnpqrtv]+|--(all|dry-run|force|prune-tags|quiet|verbose|ff-only|squash|rebase=(true|false|merges))"
    r"|--(no-)?(autostash|commit|ff|progress|prune|rebase|stat|tags)|--no-edit|--no-recurse-submodules"
    rf"|{_DEPTH}"
)
_NAME = r"\w[\w.-]*"
_REFSPEC = r"\+?\w[\w./+@*-]*(:[\w./+@*-]*)?"
_GH = r"pr (view|list|checks|diff|status)|issue (view|list|status)|run (view|list)"
_GH_OPTIONS = (
    r"(?s)-[ABHLSabcdejlmqstuv]|-L\d+|--(all|app|assignee|attempt|author|base|branch|color|comments|commit|created"
    r"|draft|event|exit-status|head|job|jq|json|label|limit|log|log-failed|mention|milestone|name-only|patch"
    r"|required|search|state|status|template|user|verbose|workflow)(=.*)?"
)
_FORMATTING = ("--jq", "-q", "--template", "-t")
_ANOTHER_REPOSITORY = r"://|/[\w.-]+#"
_WIDER_SEARCH = r"(?i)\b(repo|org|user|owner):"
_ENVIRONMENT = r"(?i)\benv\b"  # which jq can print
_HELPER = """read -r _; printf 'connect\\n\\n'; read -r _; echo; exec git upload-pack "${0%/*}/$1.git\""""


def is_plain(words: list[str]) -> bool:
    """Whether it is a form that can only read, and only from a remote that is given by its name."""
    if words[:2] in (["git", "fetch"], ["git", "pull"], ["git", "ls-remote"]):
        options, named = _split(words)
        forms = [_LISTING if words[1] == "ls-remote" else _GIT_OPTIONS] * len(options)
        forms += [_NAME, *[_REFSPEC] * len(named)]
        return all(map(re.fullmatch, forms, options + named))
    if words[0] != "gh" or not re.fullmatch(_GH, " ".join(words[1:3])):
        return False
    known = _GH_OPTIONS + "|-w" * (words[1:3] == ["run", "list"])  # anywhere else, it opens a browser
    return not any(
        (word.startswith("-") and not re.fullmatch(known, word))
        or re.search(_ANOTHER_REPOSITORY, word)
        or re.search(_ENVIRONMENT, word)
        or ((before not in _FORMATTING or word.startswith("-")) and re.search(_WIDER_SEARCH, word))
        for before, word in pairwise(words[2:])
    )


def prepare(
    words: list[str], repository: Repository, place: Callable[[], Path], job: Job, supervisor: Supervisor
) -> Work | None:
    """None unless the remote is the owner's. `place` makes a folder that the sandbox can read."""
    if words[0] == "gh":
        owners = remote.original(repository, job)
        return partial(_gh, words, repository, _for_gh(owners), place, job, supervisor) if owners else None
    options, named = _split(words)
    every = repository.ask("remote").split() if "--all" in options else []
    names = every or named[:1] or [repository.usual_remote(pushing=False)]
    found = [remote.configured(repository, name, job) for name in names if re.fullmatch(_NAME, name)]
    if len(remotes := list(filter(None, found))) < len(names):
        return None
    work = _list if words[1] == "ls-remote" else _fetch
    return lambda: work(words, repository.afresh(), remotes, place(), job, supervisor)


def _list(
    words: list[str],
    repository: Repository,
    remotes: list[Remote],
    folder: Path,
    job: Job,
    supervisor: Supervisor,
) -> str:
    (options, named), [source] = _split(words), remotes
    mirror = Mirror(folder / "list.git", repository, source.config, job, supervisor)
    return _repeating(mirror.run("ls-remote", *options, "--", source.name, *named[1:]), folder, job)


def _fetch(
    words: list[str],
    repository: Repository,
    remotes: list[Remote],
    folder: Path,
    job: Job,
    supervisor: Supervisor,
) -> str:
    options, named = _split(words)
    git = ["git", "-C", repository.folder, "-c", "core.hooksPath=/dev/null"]
    for source in remotes:
        mirror = Mirror(folder / f"{source.name}.git", repository, source.config, job, supervisor)
        mirror.look(source.name)
        specs = [*repository.values(f"remote.{source.name}.fetch"), *named[1:]]
        specs += repository.values(f"branch.{repository.branch}.merge")
        wanted = [spec.lstrip("+").partition(":")[0] for spec in specs if re.fullmatch(_REFSPEC, spec)]
        # A pattern may match nothing, and then it is the command's own git that says so.
        starts = dict.fromkeys(name.removeprefix("refs/").partition("*")[0] for name in wanted)
        patterns = [f"{kind}{start}*" for start in starts for kind in ("refs/", HEADS, "refs/tags/")]
        patterns += ["refs/tags/*"] * any(re.fullmatch(r"-\w*t\w*|--(prune-)?tags", word) for word in options)
        patterns += [mirror.default] * ("HEAD" in starts and bool(mirror.default))
        mirror.fetch(source.name, patterns, [o for o in options if mirror.is_shallow and re.match(_DEPTH, o)])
        git += ["-c", f"remote.{source.name}.vcs=mirror"]
    owner.write_script(folder / "git-remote-mirror", _HELPER)
    line = shlex.join([*git, words[1], "--no-recurse-submodules", *words[2:]])
    return f'PATH={shlex.quote(str(folder))}:"$PATH" exec {line}'


def _for_gh(owners: Repository) -> tuple[Config, Config]:
    """The settings by which gh chooses a remote; and each remote's name and URL."""
    choosing = r"remote\..+\.gh-resolved|branch\..+\.(remote|merge)"
    config = [(entry.key, entry.value) for entry in owners.config if re.fullmatch(choosing, entry.key)]
    names = owners.ask("remote").split()
    return config, [(name, url) for name in names for url in owners.urls(name, pushing=False)]


def _gh(
    words: list[str],
    repository: Repository,
    owners: tuple[Config, Config],
    place: Callable[[], Path],
    job: Job,
    supervisor: Supervisor,
) -> str:
    (config, urls), folder = owners, place()
    mirror = Mirror(folder / "gh.git", repository, config, job, supervisor)  # gh asks git for the remotes
    for name, url in urls:
        mirror.ask("remote", "add", "--", name, remote.without_login(url, ""))
    if branch := repository.afresh().branch:
        mirror.ask("symbolic-ref", "HEAD", HEADS + branch)
    try:
        return _repeating(owner.run(words, repository.folder, mirror.env, job, supervisor), folder, job)
    except OSError as error:
        return f"echo {shlex.quote(f'gh cannot be started: {error.strerror}')} >&2; exit 127"


def _repeating(done: process.Finished, folder: Path, job: Job) -> str:
    errors = (
        remote.without_login(done.stderr.decode(errors="replace")) + "\nIts middle is left out.\n" * done.cut
    )
    for name, output in (("out", done.stdout.decode(errors="replace")), ("err", errors)):
        (folder / name).write_text(job.settings.redact(output), "utf-8")
    there = shlex.quote(str(folder))
    return f"cat {there}/out; cat {there}/err >&2; exit {abs(done.code)}"


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Its options, a depth joined to its number; then the rest."""
    rest = re.sub(r"(?<=\0)(--depth|--deepen)\0", r"\1=", "\0".join(words[1:])).split("\0")[1:]
    return [word for word in rest if word[:1] == "-"], [word for word in rest if word[:1] != "-"]
