"""Removing a checkout, once all that it holds is in the owner's repository or can be made again."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk, extras, home, view
from claude_mail.workspace.checkout.git import InertGit, lines
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import HEADS, Source
from claude_mail.workspace.checkout.view import CheckoutView
from claude_mail.workspace.checkpoints import coverage

_MESSAGE = "Keep the uncommitted work of this thread"


def remove(record: Record, settings: Settings, force: bool = False) -> bool:
    """If it is kept, `record.kept_for` says for what."""
    try:
        source = Source(InertGit.of_owner(record.source, settings))
        with view.of(record, source) as seen:
            record.kept_for = _save(seen)
        submodules = view.changed_submodules(record, source, _holds_anything)
        record.kept_for += [f"work in the submodule {path}" for path in submodules]
    except Problem as problem:
        record.kept_for = [f"work that cannot be saved: {problem}"]
    if force:
        record.kept_for = []
    record.save()
    if not record.kept_for:
        disk.delete(record.scratch)
        os.rename(record.path, record.scratch / "removed")  # at once, so that no half of it is ever used
        disk.delete(record.scratch)
    return not record.kept_for


def _holds_anything(inner: CheckoutView) -> bool:
    return inner.has_work or any(_other_commits(inner)) or any(ignored_work(inner))


def _save(seen: CheckoutView) -> list[str]:
    """Returns what it could not save."""
    record, source, git = seen.record, seen.source, seen.git
    if seen.is_midway:
        return ["an unfinished merge or rebase"]
    unsaved = _staged_only(seen)
    files, commit = seen.files(), seen.tip
    if files.tree != seen.tree_of(seen.head):
        if seen.head != seen.tip:
            return [f"uncommitted work on {seen.branch or 'no branch'}"]
        who = {"user.name": "claude-mail", "user.email": "claude-mail@localhost"}
        who = {key: source.config.get(key, otherwise) for key, otherwise in who.items()}
        signed = git._replace(config={**git.config, **who})
        commit = signed.ask("commit-tree", "-p", seen.head, "-m", _MESSAGE, files.tree)
        if (earlier := git.commit(record.saved)) and seen.tree_of(earlier) == files.tree:
            commit = earlier if git.commit(f"{earlier}^") == seen.head else commit
    if commit != record.start and _lacking(seen, commit):
        home.bring(seen, commit)
    record.brought, record.saved = seen.tip, commit if commit != seen.tip else ""
    record.head = seen.branch if seen.head == seen.tip else ""
    unsaved += [f"the repository {name}" for name in files.repositories]
    unsaved += [*_other_commits(seen), *_unknown_repositories(seen)]
    return unsaved + [f"the ignored {name}" for name in ignored_work(seen)]


def _staged_only(seen: CheckoutView) -> list[str]:
    options = ("-z", "--name-only", "--ignore-submodules=all")
    staged = seen.git.fields("diff-index", "--cached", *options, seen.head)
    edited = set(seen.git.fields("diff", "--no-ext-diff", *options)) if staged else set()
    return [f"a staged version of {name}" for name in staged if name in edited]


def _lacking(seen: CheckoutView, commit: str, *known: str) -> bool:
    """Whether no ref of the owner's leads to it."""
    tips = lines(f"^{tip}" for tip in (*seen.source.refs().values(), *known))
    return bool(seen.git.ask("rev-list", "-1", "--ignore-missing", "--stdin", commit, feed=tips))


def _other_commits(seen: CheckoutView) -> Iterator[str]:
    """On other branches and tags, and in stashes, unless they have been pushed."""
    if seen.git.commit("refs/stash"):
        yield "a stash"
    pushed = seen.git.ask("for-each-ref", "--format=%(objectname)", "refs/remotes/").split()
    known = {*pushed, *seen.source.refs().values(), *seen.record.inherited, seen.start}
    listed = seen.git.ask("for-each-ref", "--format=%(objectname) %(refname)", HEADS, "refs/tags/")
    for commit, ref in [(seen.head, "HEAD"), *(row.split(" ") for row in listed.split("\n") if row)]:
        if commit not in known and _lacking(seen, commit, *known):
            yield f"commits on {ref.removeprefix(HEADS)}"


def _unknown_repositories(seen: CheckoutView) -> Iterator[str]:
    """A tree names only the commit of a submodule that the thread added or fetched."""
    for row in seen.git.fields("ls-files", "-z", "--stage"):
        name = row.partition("\t")[2]
        is_new = row.startswith("160000 ") and name not in seen.record.submodules
        if is_new and any(disk.walk(seen.top / name)):
            yield f"the repository {name}/"


def ignored_work(seen: CheckoutView) -> Iterator[str]:
    """What neither we nor a build made. A folder that ignores itself is listed with its parts."""
    names = seen.git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    listed = {Path(name) for name in names}
    for name in names:
        if listed.isdisjoint(Path(name).parents) and _is_precious(
            seen.top, name.rstrip("/"), seen.record.given
        ):
            yield name


def _is_precious(top: Path, name: str, given: list[list[float]]) -> bool:
    path = top / name
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError):
            changed = path.lstat().st_ctime
            return not (coverage.is_built(str(top), name) or any(a <= changed <= b for a, b in given))
        return False
    rebuilt = coverage.is_built(str(top), f"{name}/") or extras.is_dependency(top, name)
    if rebuilt or not os.access(path, os.R_OK | os.X_OK):
        return not rebuilt
    return any(_is_precious(top, f"{name}/{inner}", given) for inner in os.listdir(path))
