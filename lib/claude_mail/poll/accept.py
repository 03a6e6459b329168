"""A mail that passed the gate becomes a request in its thread, on disk before anything runs."""

from collections.abc import Callable
from pathlib import Path

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate.verdict import Fate, Verdict
from claude_mail.journal import buttons, outgoing, requests, threads, transitions
from claude_mail.journal.db import Journal
from claude_mail.journal.threads import MAX_REFERENCES
from claude_mail.mail import content
from claude_mail.mail.content import Attachment
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Stored
from claude_mail.mail.text import signoffs, subjects
from claude_mail.poll import marks
from claude_mail.records import Contents, Mail
from claude_mail.runs import routing
from claude_mail.runs.context import files_of, marker_of
from claude_mail.runs.routing import Routed
from claude_mail.text import count

MAX_PROMPT = 300_000  # characters; a longer text reaches the agent as a file
REACTION = "a reaction or a read receipt"
_ECHO = "the same words each time, and at once, look like a robot's: if yours, reword them"
MAX_ECHOES = 3
ECHO_WITHIN = 60  # seconds from our answer
SHORTEST_ECHO = 30  # characters: a person may well write "go on" many times


def accept(
    settings: Settings,
    journal: Journal,
    uidvalidity: int,
    mail: Stored,
    verdict: Verdict,
    unfetched: str = "",
    wanted: Callable[[Routed], bool] = lambda _: True,
) -> Verdict:
    """Returns the verdict, which reading the mail may have changed.

    `unfetched` says why only its header is at hand. One that is not `wanted` is deferred.
    """
    assert verdict.desk
    head, key, topic = (
        Head(mail.raw),
        verdict.digests[0][:32],
        subjects.without_phrase(settings.redact(verdict.subject)),
    )
    found, unreadable = (None, unfetched) if unfetched else _read(mail, verdict.content)
    if found and found.reaction:
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=REACTION)
    body, attached = (settings.redact(found.text), found.attachments) if found else ("", [])
    routed = routing.route(journal, verdict, head, body, topic if found else "")
    if not wanted(routed):
        return verdict._replace(fate=Fate.DEFER)
    if not attached and _is_echo(journal, routed, mail.arrived):
        return verdict._replace(fate=Fate.IGNORE, lock="automatic", reason=_ECHO)
    contents = Contents(
        subject=head.subject + f" [ok:{settings.phrase}]" * verdict.phrase_in_address,
        topic=topic,
        text=routed.said.text,
        references=(*head.references[:1], *head.references[1:][-MAX_REFERENCES:]),
        in_reply_to=head.in_reply_to,
        sent=mail.arrived,
        unreadable=unreadable,
        lost=marker_of(settings, key).exists() or marks.STARTED in mail.flags,
    )
    word, contents = _with_word(journal, routed, verdict.sender, contents)
    if not routed.thread or routed.thread.sender == verdict.sender:
        folder = files_of(settings, routed.thread.key if routed.thread else key) / key
        contents = _with_files(settings, folder, contents, attached, "" if word else routed.said.history)
    origin = Mail(uidvalidity, mail.uid, head.message_id)
    with journal.transaction():
        sender, trust = verdict.sender, verdict.trust.summary
        thread = routed.thread.id if routed.thread else threads.begin(journal, sender, verdict.desk.name, key)
        transitions.accept(journal, thread, key, origin, sender, contents, word, verdict.digests, trust)
        if routed.button and not routed.refusal:
            buttons.use(journal, routed.button)
        if routed.said.ending and not word:
            threads.add_ending(journal, thread, sender, routed.said.ending)
    return verdict


def _with_word(journal: Journal, routed: Routed, sender: str, contents: Contents) -> tuple[str, Contents]:
    thread, said, approval, button, refusal = routed
    word = said.word or said.resembles
    if not word:
        return "", contents
    if thread and thread.sender != sender:  # that sender's agent reads its thread's history
        said, contents = said._replace(rest=""), contents._replace(text=word.name)
    contents = contents._replace(
        picks=word.picks,
        always=word.always,
        argument=str(button.request) if button and word.name == "undo" else word.argument or said.rest,
        approval=approval and approval.id,
        refusal=refusal,
    )
    if said.resembles and not said.word:
        contents = contents._replace(doubted=word.name, doubt=said.doubt)
    if button:  # its mail has no threading headers, so the answer takes those of the mail with the button
        first = requests.contents(journal, button.request)
        if requests.get(journal, button.request).sender == sender:
            contents = contents._replace(
                subject=first.subject, topic=first.topic, references=first.references
            )
        contents = contents._replace(references=(*contents.references, button.message_id))
    return "refused" if refusal else word.name if said.word else "", contents


def _read(mail: Stored, raw: bytes) -> tuple[content.Reading | None, str]:
    if mail.size > content.MAX_MAIL_BYTES:
        size, limit = mail.size / 1e6, content.MAX_MAIL_BYTES / 1e6
        return None, f"it has {size:.0f} MB, and the limit is {limit:.0f} MB"
    try:
        return content.read(raw), ""
    except Problem as problem:
        return None, str(problem)
    except Exception as error:  # one bad mail never stops the others
        return None, f"reading it failed with {type(error).__name__}"


def _is_echo(journal: Journal, routed: Routed, arrived: float) -> bool:
    """A vacation reply with no marks passes the gate, and the hourly limit alone would never end that."""
    thread, text = routed.thread, routed.said.text
    if not thread:
        return False
    last = requests.recent(journal, thread.id, MAX_ECHOES)
    if sum(not request.word and contents.text == text for request, contents, _ in last) < MAX_ECHOES:
        return False
    answer = outgoing.latest(journal, thread.id, thread.sender)
    at_once = answer is not None and arrived - answer.created <= ECHO_WITHIN
    return at_once and len(signoffs.without_signature(text).strip()) >= SHORTEST_ECHO


def _with_files(
    settings: Settings, folder: Path, contents: Contents, attached: list[Attachment], history: str
) -> Contents:
    """A file that cannot be saved stops this request alone, and its sender is told."""
    text = contents.text
    if len(text) > MAX_PROMPT:
        attached = [_text_file("whole-mail.txt", text), *attached]
        rest = count(len(text), "character")
        text = f"{text[:20_000]}\n\n[The text goes on: all {rest} are in whole-mail.txt.]\n\n{text[-5_000:]}"
    if not (attached or history):
        return contents
    from claude_mail.mail import attachments

    def save(files: list[Attachment], name: str) -> tuple[str, ...]:
        return tuple(map(str, attachments.save(files, folder / name, settings.redact, settings.state_dir)))

    try:
        quoted = save([_text_file("quoted.txt", history)], "history")[0] if history else ""
        attached, notes = attachments.viewable(attached)
        files = save(attached, "attachments") if attached else ()
        return contents._replace(text=text, files=files, history=quoted, notes=tuple(notes))
    except (Problem, OSError) as error:
        return contents._replace(
            text="", unreadable=f"its files could not be saved on that machine ({error})"
        )


def _text_file(name: str, text: str) -> Attachment:
    return Attachment(name, "text/plain", text.encode(errors="replace"))
