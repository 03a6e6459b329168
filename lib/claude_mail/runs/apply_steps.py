"""`apply`: a thread's work goes into the owner's tree, between two checkpoints for `undo`."""

import hashlib
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from claude_mail.errors import JournalProblem, Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal import changes
from claude_mail.policy import decide, secrets
from claude_mail.policy.approved import Done
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.records import Action, ActionKind
from claude_mail.runs import checkout_steps
from claude_mail.runs.context import Context
from claude_mail.runs.supervisor import Run
from claude_mail.text import count, one_line
from claude_mail.workspace.checkout import plan, record, removal
from claude_mail.workspace.checkout.naming import some
from claude_mail.workspace.checkout.plan import MergePlan
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkpoints import location

_MOST_NAMED = 50
_MOST_SHOWN = 400  # lines of a held diff


def apply(run: Run) -> Outcome:
    context = run.context
    if not context.workspace.is_checkout:
        return Outcome(Ending.DONE, "This thread has no checkout, so there is nothing to apply.")
    try:
        with _in_owners_tree(run), _planned(run) as planned:
            text = _conflict(run, planned) if planned.conflicts else _apply(run, planned)
    except JournalProblem:
        raise
    except Problem as problem:
        if run.halt.is_set():
            return Outcome(Ending.HALTED)
        return Outcome(Ending.FAILED, f"The work could not be applied: {problem}.")
    context.tell_session(f'The owner replied "apply", which ran without you: {text}')
    return Outcome(Ending.DONE, text)


def refresh(action: Action, run: Run) -> Action:
    try:
        with _planned(run) as planned:
            return _described(action, planned)
    except JournalProblem:
        raise
    except Problem as problem:
        return action._replace(details=(f"It cannot be applied now: {problem}",), seal="")


def carry_out(action: Action, run: Run) -> Done:
    with _in_owners_tree(run), _planned(run) as planned:
        if _described(action, planned).seal != action.seal or _of(action, planned.conflicts):
            return Done(False, "Nothing was applied: those files conflict, or have changed since the list.")
        paths = _of(action, list(planned.access))
        _write(run.context, planned, paths)
    return Done(True, f"Applied {count(len(paths), 'file')}.")


@contextmanager
def _in_owners_tree(run: Run) -> Iterator[None]:
    workspace = run.context.workspace
    secrets.remember(run.context.settings, workspace)
    run.changes.move_to(workspace.source)
    try:
        if reason := run.changes.before_change():
            raise Problem(reason)
        yield
    finally:
        run.changes.move_to(workspace.path)


@contextmanager
def _planned(run: Run) -> Iterator[MergePlan]:
    context = run.context
    unkept = location.read_only(location.folder(context.settings, context.workspace.source))
    access = partial(_access, checkout_steps.shared_reach(run), unkept)
    with record.locked(context.workspace.path) as found:
        source = checkout_steps.source_of(found, context)
        with plan.of(found, source, _applied(context, found), access) as planned:
            yield planned


def _access(reach: Reach, unkept: list[str], name: str) -> str:
    """As for an edit there."""
    folder, file = os.path.split(os.path.join(reach.workspace, name))
    path = os.path.join(real(folder), file)
    if not inside(path, reach.workspace):
        return "held"  # beyond a link, which is a conflict unless it goes too
    if reach.never_writable(path):
        return "closed"
    return (
        "held" if decide.is_protected(reach, path) or any(inside(path, place) for place in unkept) else "free"
    )


def _applied(context: Context, found: Record) -> dict[str, str]:
    versions: dict[str, str] = {}
    for request, brought in found.applied.items():
        if not changes.last_undone(context.journal, context.thread.id, int(request)):
            versions |= brought
    return versions


def _apply(run: Run, planned: MergePlan) -> str:
    source = run.context.workspace.source
    held = [path for path, access in planned.access.items() if access == "held"]
    free = [path for path, access in planned.access.items() if access == "free"]
    _write(run.context, planned, free)
    ignored = list(removal.ignored_work(planned.view))
    for left, why in (
        (planned.left_out, "private files or other repositories"),
        (ignored, "git ignores them"),
    ):
        if left:
            run.note(f"Not applied, as {why}: {some(left, _MOST_NAMED)}.")
    said = []
    if free:
        said.append(f"Applied {count(len(free), 'file')} to {source}. Nothing there was staged or committed.")
    if held:
        text = "\n".join([f"apply to {source}:", *(one_line(path, 4096) for path in held)])
        run.hold(
            Action(ActionKind.OWN, text, str(source), "changes a protected file", "apply", {"paths": held})
        )
        said.append(f"Held for your go: {count(len(held), 'protected file')}.")
    rest = "the rest of" if planned.left_out or ignored else "all of"
    return " ".join(said) or f"There is nothing to apply: your tree has {rest} this thread's work."


def _conflict(run: Run, planned: MergePlan) -> str:
    """The agent cannot read the owner's repository, so it is left their new commits."""
    names = some(planned.conflicts, _MOST_NAMED)
    text = f"Nothing was applied, because these files conflict with yours: {names}."
    bundle, head = run.context.files / "desk.bundle", planned.view.source.head
    if planned.view.offer_owners_commits(bundle):
        command = f"git bundle unbundle {shlex.quote(str(bundle))} && git merge {head}"
        run.context.tell_session(f"If you are asked to merge the owner's newer commits: {command}")
        return f"{text} Ask me to merge your newer commits, and then apply again."
    return f"{text} Put those edits aside, or commit them so that I can merge them. Then apply again."


def _write(context: Context, planned: MergePlan, paths: list[str]) -> None:
    if paths:
        found = planned.view.record
        for brought in planned.write(paths):
            found.applied.setdefault(str(context.id), {}).update(brought)
            found.save()
        context.note("applied", f"{count(len(paths), 'file')} to {found.source}")


def _of(action: Action, paths: list[str]) -> list[str]:
    return sorted({*action.input["paths"]}.intersection(paths))


def _described(action: Action, planned: MergePlan) -> Action:
    if conflicts := _of(action, planned.conflicts):
        return action._replace(details=(f"These now conflict with yours: {some(conflicts)}",), seal="")
    diff = planned.diff(_of(action, list(planned.access)))
    rows = [row for row in diff.splitlines() if not row.startswith(("diff --git ", "index "))]
    more = [f'and {count(len(rows) - _MOST_SHOWN, "more line")}: reply "diff"'] * (len(rows) > _MOST_SHOWN)
    details = (*rows[:_MOST_SHOWN], *more) or ("Your tree has this already",)
    return action._replace(details=details, seal=hashlib.sha256(diff.encode()).hexdigest())
