"""Reading the owner's own remote with no go: `git fetch`, `git pull`, and gh's views and lists.

We do the part that needs the owner's credentials. Each function returns a script that does the rest, in the
sandbox, in the command's place: it fetches from our mirror, or prints what gh said.
"""

import re
import shlex
from itertools import pairwise
from pathlib import Path

from claude_mail.job import Job, Supervisor
from claude_mail.policy import owner, remote
from claude_mail.policy.remote import HEADS, Mirror
from claude_mail.policy.repository import Repository

_GIT_OPTIONS = (
    r"-[fnpqrtv]+|--(all|dry-run|force|prune-tags|quiet|verbose|ff-only|squash|rebase=(true|false|merges))"
    r"|--(no-)?(autostash|commit|ff|progress|prune|rebase|stat|tags)|--no-edit|--no-recurse-submodules"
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
    if words[:2] in (["git", "fetch"], ["git", "pull"]):
        options, named = _split(words)
        forms = [_GIT_OPTIONS] * len(options) + [_NAME, *[_REFSPEC] * len(named)]
        return all(map(re.fullmatch, forms, options + named))
    if words[0] != "gh" or not re.fullmatch(_GH, " ".join(words[1:3])):
        return False
    known = _GH_OPTIONS + "|-w" * (words[1:3] == ["run", "list"])  # anywhere else, it opens a browser
    return not any(
        (word.startswith("-") and not re.fullmatch(known, word))
        or re.search(_ANOTHER_REPOSITORY, word)
        or re.search(_ENVIRONMENT, word)
        or (before not in _FORMATTING and re.search(_WIDER_SEARCH, word))
        for before, word in pairwise(words[2:])
    )


def serve(
    words: list[str], repository: Repository, folder: Path, job: Job, supervisor: Supervisor
) -> str | None:
    """None unless the remote is the owner's. The sandbox can read `folder`. Raises GitFailed."""
    return (_gh if words[0] == "gh" else _fetch)(words, repository, folder, job, supervisor)


def _fetch(
    words: list[str], repository: Repository, folder: Path, job: Job, supervisor: Supervisor
) -> str | None:
    options, named = _split(words)
    every = repository.ask("remote").split() if "--all" in options else []
    names = every or named[:1] or [repository.usual_remote(pushing=False)]
    remotes = [remote.configured(repository, name, job) for name in names if re.fullmatch(_NAME, name)]
    if len(remotes) < len(names) or not all(remotes):
        return None
    git = ["git", "-C", repository.folder, "-c", "core.hooksPath=/dev/null"]
    for source in filter(None, remotes):
        mirror = Mirror(folder / f"{source.name}.git", repository, source.config, job, supervisor)
        mirror.look(source.name)
        specs = [*repository.values(f"remote.{source.name}.fetch"), *named[1:]]
        specs += repository.values(f"branch.{repository.branch}.merge")
        wanted = [spec.lstrip("+").partition(":")[0] for spec in specs if re.fullmatch(_REFSPEC, spec)]
        # A pattern may match nothing, and then it is the command's own git that says so.
        starts = dict.fromkeys(name.removeprefix("refs/").partition("*")[0] for name in wanted)
        patterns = [f"{kind}{start}*" for start in starts for kind in ("refs/", HEADS, "refs/tags/")]
        patterns += ["refs/tags/*"] * any(re.fullmatch(r"-\w*t\w*|--(prune-)?tags", word) for word in options)
        mirror.fetch(source.name, patterns + [mirror.default] * ("HEAD" in starts and bool(mirror.default)))
        git += ["-c", f"remote.{source.name}.vcs=mirror"]
    owner.write_script(folder / "git-remote-mirror", _HELPER)
    line = shlex.join([*git, words[1], "--no-recurse-submodules", *words[2:]])
    return f'PATH={shlex.quote(str(folder))}:"$PATH" exec {line}'


def _gh(
    words: list[str], repository: Repository, folder: Path, job: Job, supervisor: Supervisor
) -> str | None:
    if not (owners := remote.original(repository, job)):
        return None
    choosing = r"remote\..+\.gh-resolved|branch\..+\.(remote|merge)"
    config = [(entry.key, entry.value) for entry in owners.config if re.fullmatch(choosing, entry.key)]
    mirror = Mirror(folder / "gh.git", repository, config, job, supervisor)  # gh asks git for the remotes
    for name in owners.ask("remote").split():
        for url in owners.urls(name, pushing=False):
            mirror.ask("remote", "add", "--", name, re.sub(r"(?<=://)[^/@]+@", "", url))
    if repository.branch:
        mirror.ask("symbolic-ref", "HEAD", HEADS + repository.branch)
    try:
        done = owner.run(words, repository.top, mirror.env, job, supervisor)
    except OSError as error:
        return f"echo {shlex.quote(f'gh cannot be started: {error.strerror}')} >&2; exit 127"
    outputs = {"out": done.stdout, "err": done.stderr + b"\nIts middle is left out.\n" * done.cut}
    for name, output in outputs.items():
        (folder / name).write_text(job.settings.redact(output.decode(errors="replace")), "utf-8")
    return f'cat "${{0%/*}}/out"; cat "${{0%/*}}/err" >&2; exit {abs(done.code)}'


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    return [word for word in words[2:] if word[:1] == "-"], [word for word in words[2:] if word[:1] != "-"]
