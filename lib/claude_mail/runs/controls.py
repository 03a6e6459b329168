"""What acts at once, with no slot and outside the hourly limit: `stop`, other quick words, and steering."""

import re
from collections.abc import Mapping

from claude_mail.config.settings import Settings
from claude_mail.job import Correction
from claude_mail.journal import follow_ups, requests, transitions
from claude_mail.journal.db import Journal
from claude_mail.records import Mail, State
from claude_mail.replies.answer import Answer
from claude_mail.reports import status
from claude_mail.runs import finish, handle, lists, progress, prompts, quick_answers
from claude_mail.runs.context import Context, Mailer
from claude_mail.runs.supervisor import Run
from claude_mail.text import count

# "refused" stands for any word that does not count, and "handoff" for that command at the desk.
AT_ONCE = ("stop", "status", "refused", "handoff", *quick_answers.WORDS)
_FIRST_LINE = r"[\s\ufeff\u200b]*/[\w:.-]+(?!\S)"


def act_at_once(mailer: Mailer, settings: Settings, journal: Journal, runs: Mapping[int, Run]) -> None:
    """`runs` are those in flight, by thread."""
    for request in requests.with_words(journal, AT_ONCE):
        context, run = Context(settings, journal, request.id), runs.get(request.thread)
        if context.request.state not in (State.WAITING, State.RUNNING):  # a stop just before has ended it
            continue
        try:
            _act(mailer, context, run)
        except Exception as error:  # one mail never blocks another
            finish.remark(mailer, context, Answer(handle.failure(context, error)))
    if runs:
        _steer(settings, journal, runs)


def _act(mailer: Mailer, context: Context, run: Run | None) -> None:
    word = context.request.word
    if word == "refused":
        context.note("refused", context.contents.refusal)
        finish.remark(mailer, context, Answer(f"Nothing was carried out: {context.contents.refusal}."))
    elif word == "handoff":
        finish.answer(mailer, context, Answer(context.contents.text, notes=context.contents.notes))
    elif word in quick_answers.WORDS:
        finish.remark(mailer, context, Answer(quick_answers.WORDS[word](context)))
    elif word == "stop":
        if text := _stop(context, run):
            finish.remark(mailer, context, Answer(text))
        else:
            transitions.finish(context.journal, context.id)
    elif run:
        reply = progress.so_far(run, context.request.sender)
        reply = reply._replace(text=f"{reply.text}\n\n{_status(context)}")
        finish.remark(mailer, context, reply, stoppable=run.context.id)
    else:
        finish.remark(mailer, context, Answer(_status(context)))


def _status(context: Context) -> str:
    return status.as_mail(
        status.overview(context.journal, None if context.by_owner else context.request.sender)
    )


def _stop(context: Context, run: Run | None) -> str:
    """Returns the reply, or nothing when the stopped run's own answer will say it all."""
    request, journal = context.request, context.journal
    had_list = lists.as_last_shown(journal, request.thread).actions
    cancelled = follow_ups.pending(journal, request.thread)
    with journal.transaction():
        earlier = [each for each in transitions.stop(journal, request) if each.word not in AT_ONCE]
        if further := context.contents.argument:
            context.tell_session(f"The sender stopped the work, and wrote with that:\n{further}")
    if run and run.context.id < request.id:
        run.halt.set()
    if dropped := sum(each.state is State.WAITING and not each.started for each in earlier):
        return f"Stopped. {count(dropped, 'request')} in this thread had not started, and will not."
    if earlier:
        return "" if any(each.sender == request.sender for each in earlier) else "Stopped."
    voided = " Its held actions are dropped." if had_list else ""
    if cancelled:
        return f"Stopped. Cancelled in this thread: {count(len(cancelled), 'follow-up')}.{voided}"
    return (
        f"Nothing is running in this thread.{voided} To stop another one, reply there.\n\n{_status(context)}"
    )


def _steer(settings: Settings, journal: Journal, runs: Mapping[int, Run]) -> None:
    """Offer each run the plain mails that its sender has written since it began."""
    for request in requests.in_state(journal, State.WAITING):
        run = runs.get(request.thread)
        if (
            not run
            or request.id <= run.newest_at_start
            or request.word
            or not isinstance(request.origin, Mail)
        ):
            continue
        context = Context(settings, journal, request.id)
        contents, desk = context.contents, context.desk
        ours = contents.doubted or contents.unreadable or re.match(_FIRST_LINE, contents.text)
        steerable = desk.kind == "work" and desk.agent == "claude" and context.admissible()
        steerable = steerable and request.sender == run.context.request.sender  # not the owner's go
        if steerable and not ours and transitions.join(journal, request.id, run.context.id):
            run.offered.append(Correction(request.id, prompts.of_correction(context)))
