"""Putting a thread's commits on a branch of the owner's repository."""

from claude_mail.workspace.checkout import lfs
from claude_mail.workspace.checkout.record import is_free, numbered
from claude_mail.workspace.checkout.source import HEADS
from claude_mail.workspace.checkout.view import CheckoutView

_OFFERED = "refs/claude-mail/offered"


def bring(view: CheckoutView, commit: str) -> None:
    """A branch that the owner has checked out or moved is theirs, and the thread takes a new one."""
    record, source = view.record, view.source
    _fetch(view, commit)
    now = source.branches().get(record.home, "")
    if now == commit:
        return
    if now and (now not in record.placed or source.is_at_work_on(record.home)):
        taken = source.branch_names()
        record.home, now = next(name for name in numbered(record.branch) if is_free(name, taken)), ""
    record.placed = [now, commit]
    record.save()
    why = ("-m", f"claude-mail: from the checkout {record.name}")
    source.git.run("update-ref", "--no-deref", *why, HEADS + record.home, commit, now)  # only if still there
    record.placed = [commit]
    record.save()


def bring_submodule(view: CheckoutView) -> None:
    """For `git submodule update` on the thread's branch. A ref keeps the commit, and is never moved."""
    if view.head != view.start:
        _fetch(view, view.head)
        view.source.git.run("update-ref", "--no-deref", f"refs/claude-mail/{view.head}", view.head)


def _fetch(view: CheckoutView, commit: str) -> None:
    source = view.source
    view.git.run("update-ref", "--no-deref", _OFFERED, commit)
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
    checking = source.git._replace(config={**source.git.config, "fetch.fsckObjects": "true"})
    checking.run("fetch", *options, "--", view.ours, _OFFERED)
    lfs.bring_home(source, view.theirs)
