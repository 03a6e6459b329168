"""Pushes under a standing grant: to new branches, or forward on those that our own pushes created.

We make the push ourselves, of the very commits that were checked, from a repository that no run can write.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from claude_mail.job import Job, Supervisor
from claude_mail.policy import grants, push, remote, secrets, tree
from claude_mail.policy.paths import real
from claude_mail.policy.push import FORWARD, NEW, UNCHANGED, Push, PushLine, Update
from claude_mail.policy.remote import HEADS, RemoteFailed
from claude_mail.policy.repository import Repository
from claude_mail.records import Grant

_UPSTREAM = ("-u", "--set-upstream")
_PLAIN = (*_UPSTREAM, "-q", "--quiet", "-v", "--verbose", "--progress")
_BRANCH = rf"{HEADS}(?!HEAD$|refs/|heads/|tags/)[\w./+@-]+"
_LFS = rb"git[ -]lfs"
_NAMES = ("--name-only", "--no-renames", "-z")
_CI = (
    r"(?is)(.*/)?(\.(github|gitea|forgejo|gitlab|circleci|buildkite|woodpecker|tekton|semaphore|teamcity|builds"
    r"|ci|azure-pipelines|azuredevops)(/.*)?|jenkinsfile[^/]*|[^/]*\.gitlab-ci\.ya?ml|\.(travis|drone|cirrus"
    r"|woodpecker|build)\.\w+|\.?(appveyor|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec|codemagic"
    r"|bitrise)[^/]*\.(ya?ml|json))|ci(/.*)?"
)


def offer(line: PushLine, job: Job) -> Grant | None:
    """The grant for this push's remote, if the push is a plain one and such a grant could ever be used."""
    plain = set(line.options) <= set(_PLAIN) and not any(spec[:1] in "+:" for spec in line.specs)
    # That hook can only run in the sandbox, from where LFS cannot upload its files.
    if (hook := line.repository.pre_push) and (
        job.settings.mode != "sandbox" or re.search(_LFS, tree.read(real(hook), 100_000))
    ):
        return None
    return grants.for_push(line.remote) if line.remote and plain else None


class StandingPush:
    """A push whose remote has a grant. What it sends is looked at anew in each step."""

    def __init__(
        self, line: PushLine, words: list[str], grant: Grant, job: Job, supervisor: Supervisor
    ) -> None:
        self._remote, self._words, self._grant = line.remote, words, grant
        self._repository, self._job, self._supervisor = line.repository, job, supervisor

    def hook(self) -> str | None:
        """If the grant covers it, a command that runs the `pre-push` hook as git would."""
        return self._if_covered(_hook)

    def make(self) -> str | None:
        """Pushes if the grant covers it, and returns a script that ends it in the sandbox as git would."""
        return self._if_covered(partial(_make, grant=self._grant, supervisor=self._supervisor))

    def _if_covered(self, step: Callable[[Push, list[Update]], str]) -> str | None:
        job, supervisor = self._job, self._supervisor
        # An upstream that was set earlier in the same line is not yet in the repository's settings.
        line = push.read(self._repository.afresh("-c", "push.autoSetupRemote=true"), self._words, job)
        if line.remote != self._remote:  # a command that is still running may have chosen this one
            return None
        with suppress(RemoteFailed), push.planned(line, job, supervisor) as planned:
            if not planned.unchecked:
                updates = planned.updates()
                planned.prepare(updates)
                covered = updates and all(_is_our_branch(planned, update, supervisor) for update in updates)
                if covered and all(_is_harmless(planned, update.commit, job) for update in updates):
                    return step(planned, updates)
        return None


def prepare(
    repository: Repository, words: list[str], job: Job, supervisor: Supervisor
) -> StandingPush | None:
    """None unless a grant could cover it. `words` are those after `push`."""
    wanted = offer(line := push.read(repository, words, job), job)
    grant = wanted and grants.stored(job, wanted)
    return StandingPush(line, words, grant, job, supervisor) if grant else None


@contextmanager
def watching(script: str, folder: str, job: Job, supervisor: Supervisor) -> Iterator[None]:
    """Around a command that runs as the owner's, to remember the branches that its pushes create."""
    with ExitStack() as stack:
        pushes = []
        for repository, words in push.git_commands(script, folder, job):
            if repository and words is not None:
                with suppress(RemoteFailed):
                    line = push.read(repository, words, job)
                    pushes.append(stack.enter_context(push.planned(line, job, supervisor)))
        yield
        for planned in (planned for planned in pushes if not planned.unchecked):
            with suppress(RemoteFailed):
                before = planned.mirror.refs
                planned.mirror.look(planned.name)
                created = _created(planned, supervisor)
                arrived = (update for update in planned.updates() if update.flag == UNCHANGED)
                ours = [u for u in arrived if before.get(u.target) in (None, created.get(u.target))]
                _remember(planned, ours, supervisor)


def _is_our_branch(planned: Push, update: Update, supervisor: Supervisor) -> bool:
    if not re.fullmatch(_BRANCH, update.target) or update.target == planned.mirror.default:
        return False
    if update.flag not in (FORWARD, UNCHANGED):
        return update.flag == NEW
    last = _created(planned, supervisor).get(update.target, "")
    # Without our last commit, it is another's branch of the same name.
    return bool(last) and not planned.lacking(last, "rev-list", known=[planned.mirror.refs[update.target]])


def _is_harmless(planned: Push, commit: str, job: Job) -> bool:
    """Whether it builds on the remote's history, and no commit that it adds changes CI or holds a secret."""
    mirror = planned.mirror
    listed = planned.lacking(commit, "rev-list", "--boundary").split()
    if not listed:
        return True
    if planned.lacking(commit, "rev-list", "--max-parents=0"):
        return False
    mirror.verify((line.lstrip("-") for line in listed), "--no-walk", "--filter=blob:none")
    changed = planned.lacking(commit, "log", "-c", "--format=", *_NAMES)
    if _touches_ci(changed) or any(secrets.is_named_secret(Path(name).name) for name in changed.split("\0")):
        return False
    patches = planned.lacking(commit, "log", "--cc", "--unified=0", "--format=%B")
    added = re.sub(r"(?m)^(-|@@).*", "", patches)
    if secrets.redactor(job.settings, job.workspace)(added) != added:
        return False
    # A merge with an old commit could bring back an old file, which differs from only one parent.
    newest = mirror.ask("merge-base", "--independent", *(line[1:] for line in listed if line[0] == "-"))
    return not all(
        _touches_ci(mirror.ask("diff-tree", "-r", *_NAMES, base, commit)) for base in newest.split()
    )


def _touches_ci(names: str) -> bool:
    return any(re.fullmatch(_CI, name.lstrip("\n")) for name in names.split("\0"))


def _hook(planned: Push, updates: list[Update]) -> str:
    assert planned.remote
    repository, refs = planned.repository, planned.mirror.refs
    changing = (update for update in updates if update.flag != UNCHANGED)
    lines = "".join(
        f"{u.source} {u.commit} {u.target} {refs.get(u.target, '0' * len(u.commit))}\n" for u in changing
    )
    hook = [str(repository.pre_push), planned.name, remote.without_login(planned.remote.url, "")]
    return f"printf %s {shlex.quote(lines)} | (cd {shlex.quote(repository.top)} && {shlex.join(hook)})"


def _make(planned: Push, updates: list[Update], grant: Grant, supervisor: Supervisor) -> str:
    new = (update.target for update in updates if update.flag == NEW)
    absent = [f"--force-with-lease={target}:" for target in new]  # or somebody has just made it
    specs = [f"{update.commit}:{update.target}" for update in updates]
    done = planned.mirror.run("push", "--porcelain", *absent, "--", planned.name, *specs)
    report = (done.stderr + done.stdout).decode(errors="replace")
    taken = re.findall(r"(?m)^[* =]\t\w+:(\S+)\t", done.stdout.decode(errors="replace"))
    _remember(planned, [update for update in updates if update.target in taken], supervisor)
    lines = [["printf", "%s", remote.without_login(report)]]
    for update in updates:
        verb = "pushed" if update.target in taken else "tried to push"
        where = f"{update.target.removeprefix(HEADS)} at {planned.name}"
        supervisor.use(grant, f"{verb} {update.commit[:7]} to {where}")
        lines += _tracking(planned, update) if update.target in taken else ()
    return "\n".join([*map(shlex.join, lines), f"exit {int(bool(done.code))}"])


def _tracking(planned: Push, update: Update) -> Iterator[list[str]]:
    """What git records of a push that went through."""
    repository = planned.repository
    git = ["git", "-C", repository.folder, "-c", "core.hooksPath=/dev/null"]
    tracking = f"refs/remotes/{planned.name}/{update.target.removeprefix(HEADS)}"
    yield [*git, "update-ref", tracking, update.commit]
    local = HEADS + repository.branch if update.source == "HEAD" else update.source
    unasked = not (planned.specs or repository.values(f"branch.{repository.branch}.merge"))
    if (unasked or set(planned.options) & set(_UPSTREAM)) and re.fullmatch(_BRANCH, local):
        yield [*git, "branch", f"--set-upstream-to={tracking}", local.removeprefix(HEADS)]


def _created(planned: Push, supervisor: Supervisor) -> dict[str, str]:
    """Those that the remote still has, each with the commit that we last pushed to it."""
    remembered = supervisor.recall(_key(planned)) or {}
    return {ref: commit for ref, commit in remembered.items() if ref in planned.mirror.refs}


def _remember(planned: Push, updates: list[Update], supervisor: Supervisor) -> None:
    pushed = {update.target: update.commit for update in updates}
    supervisor.remember(_key(planned), _created(planned, supervisor) | pushed)


def _key(planned: Push) -> str:
    assert planned.remote
    return f"branches that we created at {sha256(ascii(planned.remote.url).encode()).hexdigest()[:32]}"
