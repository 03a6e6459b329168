"""Route and record: a mail that passed becomes a request in its thread, on disk before anything runs."""

import json
import re
import time
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate.verdict import Fate, Verdict
from claude_mail.journal import Row
from claude_mail.mail import reading, words
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Envelope
from claude_mail.memory import MAX_REFERENCES, Memory
from claude_mail.poll import lists, marks
from claude_mail.poll.office import Office
from claude_mail.poll.request import Mail, files_of, marker_of
from claude_mail.text import count

MAX_PROMPT = 300_000  # characters; a longer text reaches the agent as a file
REACTION = "a reaction or a read receipt"
MAX_ECHOES = 3
ECHO_WITHIN = 60  # seconds from our answer
SHORTEST_ECHO = 30  # characters: a person may well write "go on" many times


def record(office: Office, uidvalidity: int, envelope: Envelope, verdict: Verdict) -> Verdict:
    """Returns the verdict, which reading the mail may have changed."""
    settings, journal, now = office.settings, office.journal, time.time()
    head, sender, key = Head(envelope.header), verdict.sender, verdict.digests[0][:32]
    assert verdict.desk
    found, unreadable = _read(envelope, verdict.content)
    if found and found.reaction:
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=REACTION)
    whole, topic = found.text if found else "", _topic(settings, verdict.subject)

    thread = Memory(journal).thread_of(sender, head.references)
    if thread and thread["desk"] != verdict.desk.name:  # that desk has been removed
        thread = None
    text = _newly_written(office, head, whole) if thread else whole
    attached = found.attachments if found else []
    if thread and not attached and _is_echo(office, thread, settings.redact(text), envelope.arrived):
        reason = "the same words each time, and at once, look like a robot's: if yours, reword them"
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=reason)
    word = words.recognise(whole, topic, head.text("from")) if found and verdict.desk.kind == "work" else None
    held_list = lists.tie(office, verdict, head, word, whole, thread) if word else None
    if held_list:
        thread = journal.get("threads", held_list["thread"])
    elif word and not thread and sender == settings.owner:
        thread = _thread_shown_to_owner(office, head, word)
    if word and thread and thread["sender"] != sender:  # that sender's agent reads its thread's history
        text, attached = word.name, []

    folder = files_of(settings, thread["key"] if thread else key) / key
    text, files = _save(settings, folder, settings.redact(text), attached)
    marked = marker_of(settings, key).exists()
    lost = marked or marks.STARTED in envelope.flags
    references = head.references[:1] + head.references[1:][-MAX_REFERENCES:]
    mail = Mail(head.subject, topic, text, references, head.in_reply_to, files, unreadable, lost=lost)
    if word:
        mail = mail._replace(picks=word.picks, held_list=held_list["id"] if held_list else None)

    with journal.transaction():
        new = {"sender": sender, "desk": verdict.desk.name, "key": key, "touched": now}
        thread = thread or journal.get("threads", journal.insert("threads", **new))
        journal.update("threads", thread["id"], touched=now)
        if head.message_id and thread["sender"] == sender:
            journal.insert("message_ids", message_id=head.message_id, sender=sender, thread=thread["id"])
        request = journal.insert(
            "requests",
            thread=thread["id"],
            key=key,
            uidvalidity=uidvalidity,
            uid=envelope.uid,
            received=now,
            sender=sender,
            subject=topic[:200],
            message_id=head.message_id,
            word=word.name if word else "",
            state="running" if lost else "waiting",  # so it counts as interrupted
            started=now if lost else None,
        )
        journal.insert("texts", id=request, mail=json.dumps(mail._asdict()))
        for digest in verdict.digests:
            journal.insert("seen", digest=digest, request=request, time=now)
        desk = f" at desk {thread['desk']}" if thread["desk"] else ""
        detail, trust = f"request {request}{desk}", verdict.trust.summary
        journal.note("accepted", detail, sender=sender, subject=topic, uid=envelope.uid, trust=trust)
    return verdict


def _read(envelope: Envelope, content: bytes) -> tuple[reading.Reading | None, str]:
    if envelope.size > reading.MAX_MAIL_BYTES:
        return (
            None,
            f"it has {envelope.size / 1e6:.0f} MB, and the limit is {reading.MAX_MAIL_BYTES / 1e6:.0f} MB",
        )
    try:
        return reading.read(content), ""
    except Problem as problem:
        return None, str(problem)
    except Exception as error:  # one bad mail never stops the others
        return None, f"reading it failed with {type(error).__name__}"


def _topic(settings: Settings, subject: str) -> str:
    bare = re.sub(r"(?i)\[ ?ok ?: ?\[hidden\] ?\]|\[hidden\]", " ", settings.redact(subject))
    return " ".join(bare.split())


def _newly_written(office: Office, head: Head, whole: str) -> str:
    """An unknown In-Reply-To is our own, rewritten on its way, or a third party's, whose words are news."""
    from claude_mail.mail.quotes import strip_history

    known = Memory(office.journal).thread_of(
        head.sender, [head.in_reply_to] if head.in_reply_to else head.references
    )
    bot = office.settings.from_address
    return strip_history(whole, head.subject, bot) if known or bot in whole.lower() else whole


def _is_echo(office: Office, thread: Row, text: str, arrived: float) -> bool:
    """A vacation reply with no marks passes the gate, and the hourly limit alone would never end that."""
    last = office.journal.rows(
        "SELECT mail, word, (SELECT max(created) FROM letters WHERE request = r.id) AS answered"
        " FROM requests r JOIN texts USING (id) WHERE thread = ? ORDER BY id DESC LIMIT ?",
        thread["id"],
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
    settings: Settings, folder: Path, text: str, attached: list[reading.Attachment]
) -> tuple[str, list[str]]:
    if len(text) > MAX_PROMPT:
        attached = [
            reading.Attachment("whole-mail.txt", "text/plain", text.encode(errors="replace")),
            *attached,
        ]
        rest = count(len(text), "character")
        text = f"{text[:20_000]}\n\n[The text goes on: all {rest} are in whole-mail.txt.]\n\n{text[-5_000:]}"
    if not attached:
        return text, []
    from claude_mail.mail import attachments

    saved = attachments.save(attached, folder / "attachments", settings.redact, settings.state_dir)
    return text, [str(path) for path in saved]
