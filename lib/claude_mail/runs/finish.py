"""Store: an answer is composed and written to the journal before anyone tries to send it.

Recipients are the authenticated sender and, for approvals, the owner. No header comes from an agent's text.
"""

import time
from collections import Counter
from collections.abc import Sequence

from claude_mail.mail.compose import Composed, Letter, reply_subject
from claude_mail.poll.accept import REACTION
from claude_mail.poll.office import Office
from claude_mail.records import Action
from claude_mail.replies.answer import Answer, HeldItem, compose_answer
from claude_mail.runs import lists
from claude_mail.runs.request import Request
from claude_mail.text import count, printable

KEPT_TEXT = 50_000  # of an answer, for a session that has to be rebuilt


def notify(office: Office, request: Request, topic: str, text: str) -> None:
    """Once for each request and topic, and never from a desk that drafts or answers the public."""
    desk = request.desk
    if desk.kind == "answer" or desk.send_mode == "draft" or topic in request.row["told"].split():
        return
    composed = _compose(office, Answer(text), _reply_to(request))
    with office.journal.transaction():
        request.reload()
        if request.row["state"] in ("waiting", "running") and topic not in request.row["told"].split():
            request.update(told=f"{request.row['told']} {topic}")
            _store(request, "notice", request.sender, composed)
    office.courier.send_due()


def remark(office: Office, request: Request, text: str) -> None:
    """Finish a request with words of our own, for its sender alone. A list that is open stays open."""
    composed = _compose(office, Answer(text), _reply_to(request))
    with office.journal.transaction():
        _store(request, "answer", request.sender, composed)
        request.update(state="done", not_before=0)
    office.courier.send_due()


def answer(
    office: Office, request: Request, reply: Answer, held: Sequence[Action] = (), closing: str = "replaced"
) -> None:
    """Finish a request with its thread's latest answer, which replaces any list before it."""
    journal, owner, asker = office.journal, office.settings.owner, request.thread["sender"]
    code = lists.new_code(journal) if held else ""
    reply = reply._replace(held=tuple(HeldItem(a.text, a.folder, a.reason, a.details) for a in held))
    ignored, newest = _ignored_line(request) if request.desk.kind == "work" else ((), 0)
    own = reply._replace(notes=(*reply.notes, *ignored))

    if asker == owner:
        letters = {owner: _compose(office, own._replace(code=code), _reply_to(request))}
    else:
        # The output of what the owner approved may hold more than this sender may read.
        letters = {asker: _compose(office, own._replace(results=()), _reply_to(_last_of_asker(request)))}
        if held or request.sender == owner:
            letters[owner] = _compose(office, reply._replace(code=code, asked_by=asker), _to_owner(request))

    with journal.transaction():
        lists.close_open(journal, request.thread["id"], closing)
        if held:
            listed = {"code": code, "message_id": letters[owner].message_id, "actions": lists.dump(held)}
            journal.insert("lists", thread=request.thread["id"], created=time.time(), **listed)
        stale_notices = "DELETE FROM letters WHERE request = ? AND state = 'unsent'"
        journal.rows(stale_notices, request.id)
        for recipient, composed in letters.items():
            _store(request, "answer", recipient, composed)
        if ignored:
            journal.remember(f"told of ignored: {asker}", newest)
        journal.update("texts", request.id, answer=printable(reply.text[:KEPT_TEXT]))
        request.update(state="done", not_before=0)
        if request.row["stopped"]:  # while this was being composed
            lists.close_open(journal, request.thread["id"], "stopped")
    office.courier.send_due()


def _compose(office: Office, reply: Answer, letter: Letter) -> Composed:
    settings = office.settings
    cache = settings.state_dir / "cache"
    return compose_answer(reply, letter, settings.home, office.courier.size_limit, settings.redact, cache)


def _store(request: Request, kind: str, recipient: str, composed: Composed) -> None:
    journal, message_id = request.journal, composed.message_id
    state = "draft" if request.desk.send_mode == "draft" else "unsent"
    letter = journal.insert(
        "letters",
        request=request.id,
        kind=kind,
        recipient=recipient,
        message_id=message_id,
        created=time.time(),
        state=state,
    )
    journal.insert("letter_bytes", letter=letter, raw=composed.raw)
    if recipient == request.thread["sender"]:
        journal.insert("message_ids", message_id=message_id, sender=recipient, thread=request.thread["id"])


def _reply_to(request: Request) -> Letter:
    settings, mail, message_id = request.settings, request.mail, request.row["message_id"]
    public = request.desk.kind == "answer"
    return Letter(
        sender=settings.mail_from,
        to=(request.sender,),
        subject=reply_subject(settings.redact(mail.subject) if public else mail.subject),
        in_reply_to=message_id,
        references=tuple(mail.references),
        automatic="" if request.desk.send_mode == "draft" else "auto-replied",  # a person sends a draft
    )


def _to_owner(request: Request) -> Letter:
    settings = request.settings
    if request.sender == settings.owner:
        return _reply_to(request)
    subject = f"Approval for {request.sender}: {request.row['subject']} [ok:{settings.phrase}]"
    return Letter(settings.mail_from, (settings.owner,), subject, "", automatic="auto-generated")


def _last_of_asker(request: Request) -> Request:
    sql = "SELECT max(id) FROM requests WHERE thread = ? AND sender = ? AND id <= ?"
    last = request.journal.value(sql, request.thread["id"], request.thread["sender"], request.id)
    return request if last == request.id else Request(request.settings, request.journal, last)


def _ignored_line(request: Request) -> tuple[tuple[str, ...], int]:
    journal, sender = request.journal, request.thread["sender"]
    sql = "SELECT id, lock FROM events WHERE kind = 'ignored' AND sender = ? AND id > ?"
    sql += " AND detail != ? ORDER BY id"  # a thumbs-up was never meant to be answered
    rows = journal.rows(
        sql, sender, journal.fact(f"told of ignored: {sender}") or 0, f"automatic: {REACTION}"
    )
    if not rows:
        return (), 0
    locks = ", ".join(f"{lock} ({n})" for lock, n in Counter(row["lock"] for row in rows).most_common())
    line = f"Ignored since your last answer: {count(len(rows), 'mail')} in your name. Failed: {locks}."
    return (line,), rows[-1]["id"]
