"""Route and record: a mail that passed becomes a request in its thread, on disk before anything runs."""

import json
import re
import time
from pathlib import Path
from typing import NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate.verdict import Fate, Verdict
from claude_mail.journal.db import Journal, Row
from claude_mail.journal.memory import MAX_REFERENCES, Memory
from claude_mail.mail import content
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Stored
from claude_mail.mail.text import words
from claude_mail.poll import marks
from claude_mail.poll.office import Office
from claude_mail.runs import lists
from claude_mail.runs.request import Mail, files_of, marker_of
from claude_mail.text import count

MAX_PROMPT = 300_000  # characters; a longer text reaches the agent as a file
REACTION = "a reaction or a read receipt"
_ECHO = "the same words each time, and at once, look like a robot's: if yours, reword them"
MAX_ECHOES = 3
ECHO_WITHIN = 60  # seconds from our answer
SHORTEST_ECHO = 30  # characters: a person may well write "go on" many times


class _Route(NamedTuple):
    """Where a mail belongs, and what of it counts there."""

    thread: Row | None  # none: it starts one
    text: str
    attached: list[content.Attachment]
    word: str = ""
    picks: tuple[int, ...] = ()
    held_list: int | None = None


def record(office: Office, uidvalidity: int, envelope: Stored, verdict: Verdict) -> Verdict:
    """Returns the verdict, which reading the mail may have changed."""
    assert verdict.desk
    settings, head, key = office.settings, Head(envelope.raw), _key(verdict)
    found, unreadable = _read(envelope, verdict.content)
    if found and found.reaction:
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=REACTION)

    route = _by_thread(office, verdict, head, found)
    if _is_echo(office, route, envelope.arrived):
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=_ECHO)
    topic, takes_words = _topic(settings, verdict.subject), verdict.desk.kind == "work"
    if found and takes_words and (word := words.recognise(found.text, topic, head.text("from"))):
        route = _by_word(office, verdict, head, word, found.text, topic, route)

    folder = files_of(settings, route.thread["key"] if route.thread else key) / key
    text, files = _save(settings, folder, settings.redact(route.text), route.attached)
    mail = Mail(
        subject=head.subject,
        topic=topic,
        text=text,
        references=head.references[:1] + head.references[1:][-MAX_REFERENCES:],
        in_reply_to=head.in_reply_to,
        files=files,
        unreadable=unreadable,
        picks=route.picks,
        held_list=route.held_list,
        lost=marker_of(settings, key).exists() or marks.STARTED in envelope.flags,
    )
    _write(office.journal, verdict, route, mail, uidvalidity, envelope.uid, head.message_id)
    return verdict


def _key(verdict: Verdict) -> str:
    """From the mail's content, so that its folders are found again even if the journal is lost."""
    return verdict.digests[0][:32]


def _by_thread(office: Office, verdict: Verdict, head: Head, found: content.Reading | None) -> _Route:
    assert verdict.desk
    whole, attached = (found.text, found.attachments) if found else ("", [])
    thread = Memory(office.journal).thread_of(verdict.sender, head.references)
    if not thread or thread["desk"] != verdict.desk.name:  # or that desk has been removed
        return _Route(None, whole, attached)
    return _Route(thread, _newly_written(office, head, whole), attached)


def _by_word(
    office: Office, verdict: Verdict, head: Head, word: words.Word, whole: str, topic: str, route: _Route
) -> _Route:
    """The owner's go, no, stop or undo may be about another sender's thread."""
    thread, text, attached = route.thread, route.text, route.attached
    held_list = lists.tie(office, verdict, head, word, whole, topic, thread)
    if held_list:
        thread = office.journal.get("threads", held_list["thread"])
    elif not thread and verdict.sender == office.settings.owner:
        thread = _thread_shown_to_owner(office, head, word)
    if thread and thread["sender"] != verdict.sender:  # that sender's agent reads its thread's history
        text, attached = word.name, []
    return _Route(thread, text, attached, word.name, word.picks, held_list["id"] if held_list else None)


def _write(
    journal: Journal, verdict: Verdict, route: _Route, mail: Mail, uidvalidity: int, uid: int, message_id: str
) -> None:
    assert verdict.desk
    sender, key, now = verdict.sender, _key(verdict), time.time()
    with journal.transaction():
        new = {"sender": sender, "desk": verdict.desk.name, "key": key, "touched": now}
        thread = route.thread or journal.get("threads", journal.insert("threads", **new))
        journal.update("threads", thread["id"], touched=now)
        if message_id and thread["sender"] == sender:
            journal.insert("message_ids", message_id=message_id, sender=sender, thread=thread["id"])
        request = journal.insert(
            "requests",
            thread=thread["id"],
            key=key,
            uidvalidity=uidvalidity,
            uid=uid,
            received=now,
            sender=sender,
            subject=mail.topic[:200],
            message_id=message_id,
            word=route.word,
            state="running" if mail.lost else "waiting",  # so it counts as interrupted
            started=now if mail.lost else None,
        )
        journal.insert("texts", id=request, mail=json.dumps(mail._asdict()))
        for digest in verdict.digests:
            journal.insert("seen", digest=digest, request=request, time=now)
        detail = f"request {request}" + (f" at desk {thread['desk']}" if thread["desk"] else "")
        trust = verdict.trust.summary
        journal.note("accepted", detail, sender=sender, subject=mail.topic, uid=uid, trust=trust)


def _read(envelope: Stored, raw: bytes) -> tuple[content.Reading | None, str]:
    if envelope.size > content.MAX_MAIL_BYTES:
        size, limit = envelope.size / 1e6, content.MAX_MAIL_BYTES / 1e6
        return None, f"it has {size:.0f} MB, and the limit is {limit:.0f} MB"
    try:
        return content.read(raw), ""
    except Problem as problem:
        return None, str(problem)
    except Exception as error:  # one bad mail never stops the others
        return None, f"reading it failed with {type(error).__name__}"


def _topic(settings: Settings, subject: str) -> str:
    bare = re.sub(r"(?i)\[ ?ok ?: ?\[hidden\] ?\]|\[hidden\]", " ", settings.redact(subject))
    return " ".join(bare.split())


def _newly_written(office: Office, head: Head, whole: str) -> str:
    """An unknown In-Reply-To is our own, rewritten on its way, or a third party's, whose words are news."""
    from claude_mail.mail.text.quotes import strip_history

    known = Memory(office.journal).thread_of(
        head.sender, [head.in_reply_to] if head.in_reply_to else head.references
    )
    bot = office.settings.from_address
    return strip_history(whole, head.subject, bot) if known or bot in whole.lower() else whole


def _is_echo(office: Office, route: _Route, arrived: float) -> bool:
    """A vacation reply with no marks passes the gate, and the hourly limit alone would never end that."""
    if not route.thread or route.attached:
        return False
    text = office.settings.redact(route.text)
    last = office.journal.rows(
        "SELECT mail, word, (SELECT max(created) FROM letters WHERE request = r.id) AS answered"
        " FROM requests r JOIN texts USING (id) WHERE thread = ? ORDER BY id DESC LIMIT ?",
        route.thread["id"],
        MAX_ECHOES,
    )
    same = [row for row in last if not row["word"] and json.loads(row["mail"])["text"] == text]
    if len(same) < MAX_ECHOES or arrived - (last[0]["answered"] or 0) > ECHO_WITHIN:
        return False
    return len(words.without_signature(text).strip()) >= SHORTEST_ECHO


def _thread_shown_to_owner(office: Office, head: Head, word: words.Word) -> Row | None:
    """Another sender's thread, of which the owner was sent a list or its outcome, if the word is about it."""
    thread = office.journal.row(
        "SELECT t.* FROM letters l JOIN requests r ON r.id = l.request JOIN threads t ON t.id = r.thread"
        " WHERE l.message_id = ? AND l.recipient = ?",
        head.in_reply_to,
        office.settings.owner,
    )
    if thread and word.name in ("go", "no"):  # tied to nothing, which the owner must be told
        return thread if lists.open_in(office.journal, thread["id"]) else None
    return thread if word.name in ("stop", "undo") else None


def _save(
    settings: Settings, folder: Path, text: str, attached: list[content.Attachment]
) -> tuple[str, list[str]]:
    if len(text) > MAX_PROMPT:
        whole = content.Attachment("whole-mail.txt", "text/plain", text.encode(errors="replace"))
        attached = [whole, *attached]
        rest = count(len(text), "character")
        text = f"{text[:20_000]}\n\n[The text goes on: all {rest} are in whole-mail.txt.]\n\n{text[-5_000:]}"
    if not attached:
        return text, []
    from claude_mail.mail import attachments

    saved = attachments.save(attached, folder / "attachments", settings.redact, settings.state_dir)
    return text, [str(path) for path in saved]
