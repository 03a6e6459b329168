"""The first lines with which a sender chooses for a thread: `/model`, `/project` and `/resume`."""

import re
from typing import NamedTuple

from claude_mail.agents.claude import sessions
from claude_mail.errors import Problem
from claude_mail.journal import threads
from claude_mail.mail.text.signoffs import without_signature
from claude_mail.runs import handoff, projects
from claude_mail.runs.supervisor import Run
from claude_mail.text import one_line

_LINE = r"(?i)[\s\ufeff\u200b]*+/(model|project|resume)(?!\S)(.*)"


class Rest(NamedTuple):
    text: str  # of the mail, for the agent
    answer: str = ""  # ours, where there is nothing for the agent


def obey(run: Run) -> Rest:
    """Raises a Problem, worded for the sender, if one cannot be obeyed."""
    text, lines = run.context.contents.text, []
    while found := re.match(_LINE, text):
        lines.append((found[1].lower(), " ".join(found[2].split())))  # a phone may put a no-break space
        text = text[found.end() :]
    if not lines:
        return Rest(text)
    said: list[str] = []
    last: str | None = ""
    for name, argument in sorted(lines):  # `/resume` last, since it may be held with all that follows it
        value, _, more = argument.partition(" ")
        if name == "project":
            more = _project(run, argument, said)
        if more:
            text = more + "\n" * (not text.startswith("\n")) + text
        if name == "model":
            _model(run, value, said)
        elif name == "resume":
            asked = text if _has_words(run, text) else None
            if (last := _resume(run, value, asked, said)) is None:
                return Rest(
                    "", "That session's folder lies outside every workspace, so it waits for your go."
                )
    run.context.reload()
    if _has_words(run, text):
        run.notes += said
        return Rest(text.lstrip("\n"))
    return Rest("", "\n\n".join(filter(None, [last, *said])))


def _has_words(run: Run, text: str) -> bool:
    return bool(run.context.contents.files or without_signature(f"/\n{text}")[1:].strip())


def _model(run: Run, name: str, said: list[str]) -> None:
    context = run.context
    if not name or name.startswith("-") or len(name) > 200 or not name.isprintable():
        raise Problem(
            f"write `/model` and a model's name. This thread uses {context.desk.model or 'the usual one'}"
        )
    threads.set_model(context.journal, context.thread.id, name)
    said.append(f"This thread uses the model {name}.")


def _project(run: Run, argument: str, said: list[str]) -> str:
    """Returns the words that follow its name, which may itself hold spaces."""
    context = run.context
    known = projects.of(context.settings, context.thread.sender, context.desk)
    name, _, more = argument.partition(" ")
    if any(f"/{project.name}".casefold().endswith(f"/{argument}".casefold()) for project in known):
        name, more = argument, ""
    if _is_new(run, "/project"):
        if not name:
            raise Problem(f"write `/project` and a name. {projects.listed(known)}")
        project = projects.named(known, name)
        threads.set_project(context.journal, context.thread.id, project.desk, project.folder)
        said.append(f"This thread works in the project {one_line(project.name)}.")
    return more


def _resume(run: Run, start: str, asked: str | None, said: list[str]) -> str | None:
    """Returns the session's last answer, or None if it is held."""
    context = run.context
    if not context.by_owner:
        raise Problem("`/resume` is the owner's alone")
    if not _is_new(run, "/resume"):
        return ""
    try:
        session = sessions.find(context.settings, start.rstrip(".,:"), threads.sessions(context.journal))
    except Problem as problem:
        raise Problem(f"{problem}. {handoff.recent(context.journal)}") from None
    if not handoff.resume(run, session, asked):
        return None
    said.append(handoff.where(session))
    return handoff.last_answer(context.settings, session)


def _is_new(run: Run, line: str) -> bool:
    """False where an earlier attempt at this request has obeyed the line."""
    thread = run.context.thread
    if not (thread.session or thread.checkout or thread.fork_of):
        return True
    if not run.again:
        raise Problem(f"`{line}` works only in a new thread, and this one has begun. Write a new mail")
    return False
