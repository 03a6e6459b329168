"""Store: an answer is composed and written to the journal before anyone tries to send it.

Recipients are the authenticated sender and, for approvals, the owner. No header comes from an agent's text.
Every answer repeats the actions that still wait in its thread.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from claude_mail.journal import changes, events, requests, transitions
from claude_mail.journal.transitions import Answered
from claude_mail.mail.compose import Letter, reply_subject
from claude_mail.mail.text import written
from claude_mail.records import ActionKind, Approval, Button, Held, Mail, Ready
from claude_mail.replies.answer import Answer, HeldItem, compose_answer
from claude_mail.replies.diff import redacted
from claude_mail.runs import buttons, follow_ups, lists
from claude_mail.runs.changes import changed_elsewhere, has_changes
from claude_mail.runs.context import Context, Mailer
from claude_mail.runs.lists import Listing
from claude_mail.text import count

_LONGEST_DOUBT = 2000  # characters


def may_notify(context: Context, topic: str) -> bool:
    """Once for each request and topic, and never from a desk that drafts or answers the public."""
    told = requests.get(context.journal, context.id).told
    return context.desk.kind == "work" and context.desk.send_mode == "send" and topic not in told


def notify(mailer: Mailer, context: Context, topic: str, notice: Answer) -> None:
    if may_notify(context, topic):
        mail = _Draft(context, context.request.sender, _reply_to(context), notice)
        mail.offer("Stop", context.id)
        transitions.notify(context.journal, context.id, topic, mail.ready(mailer, context.redactor()))
        mailer.send_due()


def remark(mailer: Mailer, context: Context, reply: Answer, stoppable: int | None = None) -> None:
    """Finish a request with words of our own, for its sender alone. `stoppable` is the run in question."""
    listing = lists.as_last_shown(context.journal, context.thread.id)
    mail = _Draft(context, context.request.sender, _reply_to(context), reply)
    if stoppable:
        mail.offer("Stop", stoppable)
    _store(mailer, context, [mail], listing)


def answer(mailer: Mailer, context: Context, reply: Answer, listing: Listing | None = None) -> None:
    """Finish a request with its thread's answer. Without `listing`, the list is as it was last shown."""
    journal, owner, asker = context.journal, context.settings.owner, context.thread.sender
    listing = listing or lists.as_last_shown(journal, context.thread.id)
    ignored, newest = _ignored_line(context) if context.desk.kind == "work" else ((), 0)
    reply = reply._replace(follow_ups=follow_ups.shown(context))
    own = reply._replace(notes=(*reply.notes, *ignored))
    if asker == owner:
        mails = [_Draft(context, owner, _reply_to(context), own)]
    else:
        # The output of what the owner approved, and their own tree, hold more than this sender may read.
        own = own._replace(results=())
        if changed_elsewhere(context):
            own = own._replace(diff=b"", others=())
        mails = [_Draft(context, asker, _reply_to(_last_of_asker(context)), own)]
        open_to_owner = {held.id for held in lists.as_last_shown(journal, context.thread.id).actions}
        if context.by_owner or any(held.id not in open_to_owner for held in listing.actions):
            mails.append(_Draft(context, owner, _to_owner(context), reply._replace(asked_by=asker)))
    for mail in mails if has_changes(journal, context.id) else ():
        if mail.recipient == owner or not changed_elsewhere(context):
            mail.offer("Undo", context.id)
    for mail in mails if reply.follow_ups else ():
        mail.offer("Stop", context.id)
    _store(mailer, context, mails, listing, reply)
    if ignored:
        journal.remember(f"told of ignored: {asker}", newest)


class _Draft:
    """One recipient's mail, with the buttons that they may use."""

    def __init__(self, context: Context, recipient: str, letter: Letter, reply: Answer) -> None:
        self.recipient, self.reply = recipient, reply
        self._context, self._letter = context, letter
        self._buttons: list[Button] = []

    def offer(self, label: str, request: int, excused: str = "") -> str:
        """Returns the words that the button sends."""
        button, link = buttons.new(self._context, label, self.recipient, request, excused)
        if self._context.desk.kind == "work":
            self._buttons.append(button)
            self.reply = self.reply._replace(buttons=(*self.reply.buttons, link))
        return link.body

    def ready(self, mailer: Mailer, redact: Callable[[str], str]) -> Ready:
        settings, letter = self._context.settings, self._letter
        cache = settings.layout.templates
        mail = compose_answer(self.reply, letter, settings.home, mailer.size_limit, redact, cache)
        subject, text = written.remember(letter.subject, mail.text, mail.html, settings.redact)
        draft = self._context.desk.send_mode == "draft"
        return Ready(self.recipient, mail.message_id, mail.raw, subject, text, draft, tuple(self._buttons))


def _store(
    mailer: Mailer, context: Context, mails: Sequence[_Draft], listing: Listing, kept: Answer | None = None
) -> None:
    """`kept` is what a rebuilt session and the report are given."""
    ready, approval, contents = [], None, context.contents
    redact = context.redactor()
    excused = contents.doubt if contents.doubted == "go" else ""
    for mail in mails:
        approves = bool(listing.actions) and mail.recipient == context.settings.owner
        mail.reply = mail.reply._replace(held=[_item(held, approves) for held in listing.actions])
        if approves:
            mail.reply = _with_others_changes(mail.reply, listing)._replace(
                code=lists.new_code(context.journal)
            )
            mail.offer("Go", context.id, excused)
            mail.offer("No", context.id, excused)
        if contents.doubted and mail.recipient == context.request.sender:
            _explain_doubt(context, mail)
        ready.append(mail.ready(mailer, redact))
        if approves:
            first = not any(held.shown for held in listing.actions)
            takes_yes = first and not written.asks_question(mail.reply.text)
            shown = mail.reply.code, ready[-1].message_id, listing.actions, listing.changes_until
            approval = Approval(context.thread.id, *shown, takes_yes, excused)
    said = Answered(ready, approval)
    if kept:
        lines = tuple(map(redact, kept.changes))
        diff = redacted(kept.diff[:200_000], redact).decode(errors="replace")
        said = said._replace(text=redact(kept.text), changes=lines, diff=diff)
    transitions.finish(context.journal, context.id, said)
    mailer.send_due()


def _with_others_changes(reply: Answer, listing: Listing) -> Answer:
    """A go to this mail runs on those files too, so the owner must see what became of them."""
    if not reply.changes and listing.changes:
        reply = reply._replace(changes=listing.changes, changes_title="Changed by other runs meanwhile")
    else:
        reply = reply._replace(others=tuple(dict.fromkeys((*reply.others, *listing.changes))))
    return reply._replace(diff=reply.diff + listing.diff)


def _item(held: Held, for_owner: bool) -> HeldItem:
    """The details of one of our own actions can quote the owner's files."""
    action = held.action
    details = action.details if for_owner or action.kind is not ActionKind.OWN else ()
    keeps = [grant.meaning for grant in action.grants]
    return HeldItem(action.text, action.folder, action.reason, details, held.number, keeps)


def _explain_doubt(context: Context, mail: _Draft) -> None:
    """The way that it gives works in spite of exactly the quoted words, so also under a forced footer."""
    word, doubt = context.contents.doubted, context.contents.doubt
    sure = ""
    if word == "go" and mail.reply.code:  # it must approve no more than they asked for
        picks, always = ", ".join(map(str, context.contents.picks)), "always" * context.contents.always
        sure = " ".join(filter(None, ("go", picks, always, mail.reply.code)))
    elif word in ("redo", "apply"):
        sure = mail.offer(word, context.id, doubt)  # no template draws it
    elif word == "undo" and (target := changes.last_changing(context.journal, context.thread.id)):
        sure = mail.offer("Undo", int(context.contents.argument or target.id), doubt)
    advice = f'Your mail did not count as "{word}", since these words might be a condition. '
    if sure:
        advice += f'If they are none, or only your footer, reply "{sure}": that counts with them or without.'
    else:
        advice += f'Reply "{word}" alone. A footer is known once it has ended your requests in two threads.'
    shown = doubt if len(doubt) <= _LONGEST_DOUBT else f"{doubt[:_LONGEST_DOUBT]} […]"
    mail.reply = mail.reply._replace(doubt=shown, doubt_advice=advice)


def _reply_to(context: Context) -> Letter:
    settings, contents, origin = context.settings, context.contents, context.request.origin
    subject = settings.redact(contents.subject) if context.desk.kind == "answer" else contents.subject
    parent = origin.message_id if isinstance(origin, Mail) else contents.in_reply_to
    begins_thread = not isinstance(origin, Mail) and not parent
    automatic = "auto-generated" if begins_thread else "auto-replied"
    return Letter(
        sender=settings.mail_from,
        to=(context.request.sender,),
        subject=subject if begins_thread else reply_subject(subject),
        in_reply_to=parent,
        references=contents.references,
        automatic="" if context.desk.send_mode == "draft" else automatic,  # a person sends a draft
    )


def _to_owner(context: Context) -> Letter:
    settings, request = context.settings, context.request
    if context.by_owner:
        return _reply_to(context)
    subject = f"Approval for {request.sender}: {request.subject} [ok:{settings.phrase}]"
    return Letter(settings.mail_from, (settings.owner,), subject, "", automatic="auto-generated")


def _last_of_asker(context: Context) -> Context:
    last = requests.latest(context.journal, context.thread.id, context.thread.sender, context.id)
    return Context(context.settings, context.journal, last.id) if last and last.id != context.id else context


def _ignored_line(context: Context) -> tuple[tuple[str, ...], int]:
    journal, sender = context.journal, context.thread.sender
    ignored = events.ignored_after(journal, sender, journal.fact(f"told of ignored: {sender}") or 0)
    if not ignored:
        return (), 0
    locks = ", ".join(f"{lock} ({n})" for lock, n in Counter(lock for _, lock in ignored).most_common())
    line = f"Ignored since your last answer: {count(len(ignored), 'mail')} in your name. Failed: {locks}."
    return (line,), ignored[-1][0]
