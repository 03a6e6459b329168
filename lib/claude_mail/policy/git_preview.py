"""What the owner should see before approving a git command: remote, commits, hooks and configuration."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from claude_mail.job import Job, Supervisor
from claude_mail.policy import gated, grants, push, remote, secrets, shell, standing_push, tree
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.push import Push, Update
from claude_mail.policy.remote import HEADS, RemoteFailed
from claude_mail.policy.repository import Repository
from claude_mail.records import Grant
from claude_mail.text import count

MAX_COMMITS = 20
MAX_HOOK = 4000
MAX_COMMANDS = 10
MAX_UPDATES = 20
MAX_SCRIPT = 200_000
_ORDINARY = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|user\.(name|email)|remote\..*\.(url|fetch)|branch\..*\.(remote|merge|rebase|vscode-merge-base)"
    r"|claude-mail\.madebyrun"
)
_ADDS_NOTHING = r"(cd|\w*sh -\w*c|echo|tail|head|git (push|status|log|diff|fetch))( |$)"
_SHELL_SCRIPT = r"#!.*sh\b|(?!#!)[^\0]*\Z"
_NOTHING_NEW = "No new commits: the remote has them all"
_LOG = ("log", "--format=%h %s")


class Preview(NamedTuple):
    lines: tuple[str, ...]
    seal: str  # a digest of all that the lines rest on
    grants: tuple[Grant, ...]


def describe(script: str, folder: str, job: Job, supervisor: Supervisor) -> Preview:
    """Empty if it does not run git."""
    found = push.git_commands(script, folder, job)
    direct = len(found)  # a grant covers no script
    scripts = dict(_pushing_scripts(script, folder, job))
    found += [each for pushes in scripts.values() for each in pushes]
    lines = [f"{name} pushes. What it does first can change what is shown here" for name in scripts]
    sealed: list[object] = []
    offered = []
    for number, (repository, words) in enumerate(found[:MAX_COMMANDS]):
        if repository and words is not None:
            try:
                with push.planned(line := push.read(repository, words, job), job, supervisor) as planned:
                    updates = planned.updates()
                    lines += _push(planned, updates)
                    sealed += [(update.commit, update.target) for update in updates]
                    offered += [standing_push.offer(line, job)] * (number < direct)
            except RemoteFailed:
                lines.append("What this push sends could not be checked: git cannot read the history")
        elif words is not None:
            lines.append("No repository could be read there, so its remote and commits are unknown")
        if repository:
            lines += [*_settings(repository), *_hooks(repository, Reach(job), sealed)]
            sealed += [entry for entry in repository.config if not re.fullmatch(_ORDINARY, entry.key)]
    if len(found) > MAX_COMMANDS:
        lines.append(f"{count(len(found) - MAX_COMMANDS, 'more git command')} not described")
    if _changes_before_push(script):
        lines = [line.replace(_NOTHING_NEW, "No new commits so far") for line in lines]
        lines.append("The push also sends whatever the commands before it commit, which cannot be listed yet")
    if not lines:
        return Preview((), "", ())
    redact = secrets.redactor(job.settings, job.workspace)
    shown = (remote.without_login(redact(line)) for line in lines)
    seal = hashlib.sha256(ascii((lines, sealed)).encode()).hexdigest()
    new = (grant for grant in offered if grant and not grants.stored(job, grant))
    return Preview(tuple(dict.fromkeys(shown)), seal, tuple(dict.fromkeys(new)))


def _pushing_scripts(script: str, folder: str, job: Job) -> Iterator[tuple[str, list[push.GitCommand]]]:
    """The workspace's shell scripts that it names, each with its pushes."""
    for command in [each for each in shell.commands(script, folder) if each.file and each.folders][
        :MAX_COMMANDS
    ]:
        path, reach = real(os.path.join(start := command.folders[-1], command.file)), Reach(job)
        if inside(path, reach.workspace) and reach.readable(path):
            text = tree.read(path, MAX_SCRIPT).decode(errors="replace")
            found = push.git_commands(text, start, job) if re.match(_SHELL_SCRIPT, text) else []
            if pushes := [each for each in found if each[1] is not None]:
                yield command.file, pushes


def _changes_before_push(script: str) -> bool:
    lines = [gated.as_line(command.words) for command in shell.commands(script)]
    last = max((number for number, line in enumerate(lines) if re.match("git push( |$)", line)), default=0)
    return not all(re.match(_ADDS_NOTHING, line) for line in lines[:last])


def _push(planned: Push, updates: list[Update]) -> Iterator[str]:
    repository, name = planned.repository, planned.name
    for url in repository.urls(name, pushing=True) or [repository.ask("ls-remote", "--get-url", "--", name)]:
        yield f"Remote: {name} ({url})" if url != name else f"Remote: {url}"
    if planned.unchecked:
        yield f"The remote could not be checked ({planned.unchecked}), so any of the history may be sent"
    if not updates:
        yield "What it would push cannot be told from the repository as it is now"
        head = repository.ask("rev-parse", "--verify", "--quiet", "HEAD")
        updates = [Update(push.NEW, "HEAD", head, "")] * bool(head)
    planned.prepare(updates)
    changing = [update for update in updates if update.flag != push.UNCHANGED]
    if not changing:
        yield _NOTHING_NEW
    for update in changing[:MAX_UPDATES]:
        yield from _update(planned, update)
    if planned.mirror.is_shallow and any(_is_cut(planned, update) for update in changing[:MAX_UPDATES]):
        yield "The repository lacks the history before these, so there may be more"
    if len(changing) > MAX_UPDATES:
        yield f"and {len(changing) - MAX_UPDATES:,} more branches or tags"


def _is_cut(planned: Push, update: Update) -> bool:
    old = [planned.mirror.refs[update.target]] if update.target in planned.mirror.refs else []
    return bool(update.commit and planned.lacking(update.commit, "rev-list", "--max-parents=0", known=old))


def _update(planned: Push, update: Update) -> Iterator[str]:
    name = update.target.removeprefix(HEADS).replace("refs/tags/", "tag ", 1)
    old = planned.mirror.refs.get(update.target, "")
    if update.flag == push.DELETED:
        yield f"Deletes {name}"
        return
    if update.flag == push.FORCED:
        yield from _commits(
            planned.lacking(old, *_LOG, known=[update.commit]), f"dropped from {name} by force"
        )
    where = f"to {name}" + " (new there)" * (not old and not planned.unchecked) if name else "on HEAD"
    where += ", which the remote is likely to refuse" * (update.flag == push.REFUSED)
    yield from _commits(planned.lacking(update.commit, *_LOG, known=[old] * bool(old)), where)


def _commits(log: str, where: str) -> list[str]:
    commits = log.split("\n")[:-1]
    more = [f"and {len(commits) - MAX_COMMITS:,} more"] * (len(commits) > MAX_COMMITS)
    return [f"{count(len(commits), 'commit')} {where}{':' * bool(commits)}", *commits[:MAX_COMMITS], *more]


def _settings(repository: Repository) -> Iterator[str]:
    own = repository.ask("config", "--list", "--no-includes", "--null").split("\0")
    for entry in repository.config:
        if entry.is_local and not re.fullmatch(_ORDINARY, entry.key):
            # An include can name any file, and many files of credentials parse as configuration.
            known = f"{entry.key}\n{entry.value}" in own or entry.key in own
            shown = known and not entry.key.endswith("extraheader")
            yield f"Git setting: {entry.key}" + (f" = {entry.value}" if shown else " (not shown)")


def _hooks(repository: Repository, reach: Reach, sealed: list[object]) -> Iterator[str]:
    for hook in repository.hooks:
        with suppress(OSError):
            with hook.open("rb") as file:
                start = file.read(MAX_HOOK + 1)
                sealed.append((start, hashlib.file_digest(file, "sha256").digest()))
            target = real(hook)
            if inside(target, reach.workspace) and reach.readable(target):
                rest = "\n(it goes on: read it before you approve)" * (len(start) > MAX_HOOK)
                yield f"Hook {hook.name}:\n{start[:MAX_HOOK].decode(errors='replace').rstrip()}{rest}"
            else:
                yield f"Hook {hook.name}: {target}"
