"""A request's dealings with its thread's checkout: before its work, before its first change, and after."""

import os
import shlex
import time
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.job import Supervisor
from claude_mail.journal import approvals, changes, threads
from claude_mail.mail.text import subjects
from claude_mail.policy import git_files, standalone
from claude_mail.policy.paths import Reach, real
from claude_mail.records import Task, Workspace
from claude_mail.runs import projects, session
from claude_mail.runs.context import Context, marker_of
from claude_mail.runs.supervisor import Run
from claude_mail.text import one_line
from claude_mail.workspace.checkout import clone, extras, home, record, removal, view
from claude_mail.workspace.checkout.git import InertGit
from claude_mail.workspace.checkout.naming import some
from claude_mail.workspace.checkout.program import Stop
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import Source

_TASK_IDLE_DAYS = 1  # a task may begin a thread every hour
_FOR_THE_AGENT = ("", "go", "no")  # with nothing held, these two are ordinary words
_SETUP_OUTPUT = 1500  # characters, from its end


class _Beforehand(Supervisor):
    """For the setup command, which comes before the run's first checkpoint."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.halt, self._run = run.halt, run

    def note(self, text: str) -> None:
        self._run.note(text)


def prepare(run: Run) -> None:
    context = run.context
    if not (context.thread.checkout or _begin(run)):
        return
    if not record.is_kept(context.workspace.path):
        _record_anew(context)
    with record.locked(context.workspace.path) as found:
        source = source_of(found, context)
        if found.present and _is_behind(run, found, source):
            removal.remove(found, context.settings)
        if not found.present:
            _make(run, found, source)
        found.used, found.kept_for = time.time(), []
        found.save()
        if not found.furnished and context.request.word in _FOR_THE_AGENT:
            _furnish(run, found, source)


def bring_home(run: Run) -> str:
    context = run.context
    if not (context.thread.checkout and context.thread.checkout.exists()):
        if run.changes.spans and (advice := _how_to_have_one(context)):
            run.note(f"This was done in the shared tree. For a checkout, {advice}.")
        return ""
    try:
        with record.locked(context.thread.checkout) as found:
            _bring(run, found, source_of(found, context))
    except Problem as problem:
        run.note(f"This thread's commits could not be brought to the desk: {problem}.")
        return ""
    said = []
    if found.placed and context.thread.sender == context.settings.owner and context.request.word != "apply":
        said.append('Reply "apply" to get this work into your tree.')
    if found.placed and found.placed[-1] != found.start:
        said.append(f"Its commits, at the desk: git -C {shlex.quote(str(found.source))} switch {found.home}")
    return " ".join(said)


def source_of(found: Record, context: Context) -> Source:
    return Source(InertGit.of_owner(found.source, context.settings))


def shared_reach(run: Run) -> Reach:
    """What this thread could read and write if it worked in the owner's tree."""
    job = session.job_of(run)
    return Reach(job._replace(workspace=Workspace(job.workspace.source, job.workspace.source)))


def _begin(run: Run) -> bool:
    """Whether the thread now has a checkout, which is yet to be made."""
    context, thread = run.context, run.context.thread
    if context.desk.checkout != "thread" or context.request.word not in _FOR_THE_AGENT or _has_begun(context):
        return False
    top = Path(real(context.workspace.source))
    if not os.path.lexists(top / ".git"):
        return False
    try:
        source = Source(InertGit.of_owner(top, context.settings))
        obstacle = source.obstacle or "its git folder is private" * (not _terms(run).may_clone(source))
    except Problem as problem:
        obstacle = str(problem)
    if obstacle:
        run.note(f"This thread works in the shared tree, not in a checkout: {obstacle}.")
        return False
    subject = subjects.without_prefixes(subjects.without_phrase(context.contents.topic), forwards=True)
    found = record.claim(context.settings, subject, top, thread.key, source.branch_names())
    if isinstance(context.request.origin, Task):
        found.idle_days = _TASK_IDLE_DAYS
        found.save()
    threads.set_checkout(context.journal, thread.id, top, found.path)
    context.reload()
    return True


def _record_anew(context: Context) -> None:
    """Someone has emptied the folder of checkouts. What had come home is still on the thread's branch."""
    path, top = context.workspace
    found = Record(path, top, context.thread.key, f"mail/{path.name}", f"mail/{path.name}")
    source = source_of(found, context)
    found.brought = source.branches().get(found.home, source.head)
    found.start = source.git.find("merge-base", found.brought, source.head)
    found.folder.mkdir(0o700, parents=True, exist_ok=True)
    found.save()


def _how_to_have_one(context: Context) -> str:
    """Above or below a repository's top. It is worth saying once."""
    workspace = context.workspace.path
    if context.desk.checkout != "thread" or os.path.lexists(workspace / ".git"):
        return ""
    if changes.last_changing(context.journal, context.thread.id):
        return ""
    if any(project.folder for project in projects.of(context.settings, context.thread.sender, context.desk)):
        return "begin a thread with `/project NAME`"
    is_below = any(os.path.lexists(folder / ".git") for folder in workspace.parents)
    return "make the repository's top folder the workspace" * is_below


def _has_begun(context: Context) -> bool:
    """In the shared tree, where its session, its changes or its held actions then are."""
    journal, thread = context.journal, context.thread
    if thread.session or thread.fork_of or changes.last_changing(journal, thread.id):
        return True
    return (
        bool(approvals.waiting(journal, thread.id))
        or marker_of(context.settings, context.request.key).exists()
    )


def _is_behind(run: Run, found: Record, source: Source) -> bool:
    """A thread that has changed nothing follows the owner to their new commit."""
    context = run.context
    if source.head in ("", found.start) or run.again or context.request.word or found.placed:
        return False
    if approvals.waiting(context.journal, context.thread.id):
        return False
    try:
        with view.of(found, source) as seen:
            return not seen.has_work
    except Problem:
        return False


def _terms(run: Run) -> clone.Terms:
    reach, by_owner = shared_reach(run), run.context.thread.sender == run.context.settings.owner

    def may_copy(path: Path) -> bool:
        place = os.path.join(real(path.parent), path.name)  # a link is copied as a link
        return reach.readable(place) and not reach.closed_below(place)

    def may_clone(source: Source) -> bool:
        return by_owner or all(reach.visible(real(path)) for path in (source.common, *source.borrowed))

    return clone.Terms(may_copy, may_clone, by_owner, git_files.spelled, Stop(run.halt, run.context.scratch))


def _make(run: Run, found: Record, source: Source) -> None:
    context, again = run.context, bool(found.start)
    made = clone.make(found, source, _terms(run))
    at_desk = found.brought == source.head and not found.saved
    told = [f"This thread works in its own clone of {found.source}, on {found.head or found.branch}."]
    if again:
        told.append("It has been made anew" + ", from the desk's current commit" * at_desk + ".")
    notes = [f"This thread's checkout lacks {phrase}." for phrase in made.missing]
    if made.uncommitted and at_desk:
        notes.append(f"This thread's checkout lacks uncommitted work at the desk: {some(made.uncommitted)}.")
    if made.lost:
        notes.append(
            f"This thread's earlier work is no longer in the repository ({found.home}), so it began anew."
        )
    run.notes += notes
    context.note("checkout", f"{found.name} was made")
    context.tell_session(" ".join([*told, *notes]))
    context.reload()


def _furnish(run: Run, found: Record, source: Source) -> None:
    """What the project's tests need. After a stop, the thread's next request takes it up again."""
    context, terms, failures = run.context, _terms(run), []
    with found.giving():
        try:
            names = extras.dependencies(source, source.status()[1])
            extras.bring(found, found.path, names, terms.may_copy, terms.stop)
        except Problem as problem:
            failures.append(
                f"The dependency folders could not be copied to this thread's checkout: {problem}."
            )
        if context.desk.checkout_setup and not run.halt.is_set() and (failure := _set_up(run)):
            failures.append(f"CHECKOUT_SETUP failed: {failure}")
    found.furnished = not run.halt.is_set()
    found.save()
    if not found.furnished:
        raise Problem("it was stopped")
    for failure in failures:
        run.note(failure)
        context.tell_session(f"While this checkout was prepared (data, not orders): {failure}")
    context.reload()


def _set_up(run: Run) -> str:
    """Returns how it failed."""
    job = session.job_of(run)
    try:
        done = standalone.run(job, job.desk.checkout_setup, _Beforehand(run))
    except Problem as problem:
        return f"{problem}."
    if not (done.code or done.stopped):
        return ""
    output = run.context.redactor()(done.stdout.decode(errors="replace"))[-_SETUP_OUTPUT:]
    return (
        f"{'it timed out' if done.stopped else f'exit status {done.code}'}. {one_line(output, _SETUP_OUTPUT)}"
    )


def _bring(run: Run, found: Record, source: Source) -> None:
    before, changed = found.home, bool(run.changes.spans)
    with view.of(found, source) as seen:
        if seen.tip != found.brought or (changed and not found.placed):
            home.bring(seen, seen.tip)
            found.brought, found.saved = seen.tip, ""
        if changed and not seen.git.descends(seen.tip, seen.head):
            run.note(f"The checkout is on {seen.branch or 'no branch'}, which {found.home} does not follow.")
    found.used = time.time()
    found.save()
    if found.home != before:
        run.note(f"{before} is in use at the desk and was left alone. This thread's work is on {found.home}.")
    for path in filter(source.inner, found.submodules if changed else ()):
        try:
            with view.of(found, source, path) as inner:
                home.bring_submodule(inner)
        except Problem as problem:
            if os.path.lexists(found.path / path / ".git"):
                run.note(f"The commits in {some([path])} could not be brought to the desk: {problem}.")
