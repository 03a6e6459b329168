"""Words that we answer from the journal, with no model."""

from collections.abc import Callable

from claude_mail.agents import skills
from claude_mail.job import Supervisor
from claude_mail.journal import grants
from claude_mail.records import Grant
from claude_mail.reports import cost
from claude_mail.runs import handoff, projects, schedules
from claude_mail.runs.context import Context
from claude_mail.text import one_line

_HELP = """\
Write what you want done, and reply to go on. A reply during a run corrects it.

**A reply of one word**

- `go`, `go 1, 3`, `no`: answer a list of held actions
- `go always`: and keep what can stand as a grant
- `stop`, `status`
- `diff`: all that this thread has changed
- `undo`, `redo`
{owners}
**A first line**

- `/model NAME`
- `/project NAME`, in a new thread
- `/run NAME`: a signed command
- `/NAME arguments`: a command or a skill
"""
_OWNERS = """\
- `apply`: bring this thread's checkout into the workspace
- `cost`, `grants`, `schedules`
- `sessions`: those at the desk, for the first line `/resume ID`
"""


def _help(context: Context) -> str:
    known = projects.of(context.settings, context.request.sender, context.desk)
    parts = [_HELP.format(owners=_OWNERS * context.by_owner), projects.listed(known) * bool(known)]
    if context.desk.agent == "claude" and (names := skills.names(context.job(), Supervisor())):
        parts += ["Commands and skills:", "\n".join(f"    /{one_line(name, 80)}" for name in names[:200])]
    return "\n\n".join(filter(None, parts))


def _grants(context: Context) -> str:
    journal, said = context.journal, []
    if number := context.contents.argument:
        removed = grants.remove(journal, int(number)) if number.isdecimal() and len(number) < 10 else None
        said = [f"Grant {number} is removed." if removed else f"There is no grant {one_line(number, 20)}."]
        if removed:
            context.note("grant", f"removed {removed.id}: {removed.meaning}")
    here = [grant for grant in grants.for_thread(journal, context.thread) if grant.thread]
    if not (found := grants.standing(journal) + here):
        return "\n\n".join([*said, 'There are no standing grants. "go always" keeps one.'])
    rows = "\n".join(f"    {grant.id}. {_line(grant)}" for grant in found)
    return "\n\n".join(
        [*said, "These need no go:", rows, f'To remove one, reply "grants remove {found[0].id}".']
    )


def _line(grant: Grant) -> str:
    scope = (
        "in this thread"
        if grant.thread
        else f"for {grant.sender}" + f" at desk {grant.desk}" * bool(grant.desk)
    )
    return one_line(f"{grant.meaning} ({scope})", 1000)


WORDS: dict[str, Callable[[Context], str]] = {
    "help": _help,
    "cost": lambda context: cost.as_mail(cost.by_desk(context.journal)),
    "grants": _grants,
    "schedules": schedules.answer_word,
    "sessions": lambda context: handoff.recent(context.journal),
}
