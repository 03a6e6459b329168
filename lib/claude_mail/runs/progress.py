"""How far a run has got: for the progress mail, and for `status` in its thread."""

import time
from contextlib import suppress

from claude_mail.errors import Problem
from claude_mail.journal import requests
from claude_mail.replies.answer import Answer
from claude_mail.reports import status
from claude_mail.runs import finish, tasks
from claude_mail.runs.supervisor import Run
from claude_mail.text import count, duration

_MOST_WORDS = 1500  # characters


def so_far(run: Run, reader: str) -> Answer:
    context, elapsed = run.context, duration(time.monotonic() - run.began)
    request = requests.get(context.journal, context.id)
    if request.wait:
        lead = f"Waiting for {status.cause(context.journal, request, reader)}, {elapsed} after it began."
    else:
        lead = f"Still working after {elapsed}" + (
            f", {count(run.calls, 'step')} so far." if run.calls else "."
        )
    words = context.redactor()(run.latest_words).strip()[:_MOST_WORDS]
    latest = ["Its latest words:", "\n".join(f"> {line}" for line in words.splitlines())] if words else []
    return Answer(
        "\n\n".join([lead, *latest, 'Reply "stop" to end the run, or with a correction.']),
        changes=run.changes.so_far(),
        changes_title="Changed so far",
    )


def report(run: Run, after: float) -> None:
    """Once, when it has run for `after` seconds. A scheduled run may yet turn out to need no mail."""
    context = run.context
    if time.monotonic() - run.began > after and not tasks.schedule_of(context.request):
        with suppress(Problem):
            if finish.may_notify(context, "progress"):
                finish.notify(run.mailer, context, "progress", so_far(run, context.request.sender))
