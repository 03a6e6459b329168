"""A desk session goes on by mail, as a fork in its own folder: by `claude-mail handoff` or `/resume ID`."""

import time
from pathlib import Path

from claude_mail.agents.claude import sessions
from claude_mail.agents.claude.sessions import Session
from claude_mail.config import places
from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.journal import threads
from claude_mail.journal.db import Journal
from claude_mail.policy.approved import Done
from claude_mail.policy.paths import inside, real
from claude_mail.records import Action, ActionKind, Contents, Request
from claude_mail.runs import local, prompts
from claude_mail.runs.supervisor import Run
from claude_mail.text import duration, one_line

_HANDED_OFF_DAYS = 90


def hand_off(journal: Journal, session: Session) -> Request:
    """Store the mail that gives the owner the session's last answer."""
    settings, folder = journal.settings, _folder(journal.settings, session)
    title = one_line(settings.redact(session.title), 80)
    contents = Contents(
        "", f"From the desk: {title}", last_answer(settings, session), notes=(where(session),)
    )
    with journal.transaction():
        thread = local.begin_thread(journal, "")
        _fork(journal, thread, session)
        journal.remember(f"handed off: {session.id} {folder}", True, _HANDED_OFF_DAYS * 86400)
        return local.accept(journal, thread, settings.owner, contents, "handoff")


def resume(run: Run, session: Session, text: str | None) -> bool:
    """Make the thread continue it. False if that is held for a go, which then runs the mail's `text`."""
    journal, settings = run.context.journal, run.context.settings
    folder = _folder(settings, session)
    if _desk_of(settings, folder) or journal.fact(f"handed off: {session.id} {folder}"):
        _fork(journal, run.context.thread.id, session)
        return True
    prompt = "" if text is None else prompts.of_mail(run.context, text)
    shown = f"/resume {session.id}\n{one_line(settings.redact(session.title), 80)}"
    reason = "makes a folder outside every workspace this thread's workspace"
    given = {"session": session.id, "folder": str(folder), "then": prompt, "text": text or ""}
    run.hold(Action(ActionKind.OWN, shown, str(folder), reason, "resume", given))
    return False


def refresh(action: Action, run: Run) -> Action:
    return action


def carry_out(action: Action, run: Run) -> Done:
    context = run.context
    session = sessions.find(context.settings, action.input["session"])
    if str(_folder(context.settings, session)) != action.input["folder"]:
        return Done(False, "Its folder is no longer the one that was shown.")
    _fork(context.journal, context.thread.id, session)
    context.forget_session()
    return Done(True, "" if action.input["then"] else last_answer(context.settings, session))


def last_answer(settings: Settings, session: Session) -> str:
    return settings.redact(session.answer) or "The session has no answer yet."


def where(session: Session) -> str:
    return f"A reply continues a copy of the desk session {session.id[:8]}, in {session.folder}."


def recent(journal: Journal) -> str:
    """For the word `sessions`."""
    found = sessions.recent(journal.settings, 15, threads.sessions(journal))
    lines = [
        line
        for s in found
        for line in (
            f"{s.id[:8]}  {duration(max(time.time() - s.time, 0))} ago",
            f"  {s.title}",
            f"  {one_line(str(s.folder))}",
        )
    ]
    how = "To continue one, start a new mail with `/resume` and its id."
    return "\n".join([how, "", *(f"    {line}" for line in lines)]) if found else "There is no desk session."


def _fork(journal: Journal, thread: int, session: Session) -> None:
    folder = _folder(journal.settings, session)
    desk = _desk_of(journal.settings, folder)
    with journal.transaction():
        threads.set_project(journal, thread, desk.name if desk and desk.agent == "claude" else "", folder)
        threads.set_fork(journal, thread, session.id, session.cost)


def _desk_of(settings: Settings, folder: Path) -> Desk | None:
    """The owner's desk with the nearest workspace that holds it. Of equals, the last is the plainest."""
    desks = [d for d in reversed(settings.desks) if d.kind == "work" and d.serves(settings.owner)]
    holding = [desk for desk in desks if inside(str(folder), real(desk.workspace))]
    return max(holding, key=lambda desk: len(desk.workspace.parts), default=None)


def _folder(settings: Settings, session: Session) -> Path:
    folder = real(session.folder)
    closed = map(str, (*settings.private_paths, *places.hidden_paths()))
    if inside(real(Path.home()), folder) or any(inside(folder, place) for place in closed):
        raise Problem(
            f"that session was started in {folder}. The home folder, a folder above it and a hidden or "
            "private one are never opened to mail"
        )
    if not Path(folder).is_dir():
        raise Problem(f"that session's folder, {folder}, is gone")
    return Path(folder)
