"""From what a caller asks to send to the letter itself: recipients, subject, quote, footer and files.

The phrase goes only to people who may give orders. An agent's words never carry a secret at all; the
phrase is added to its mail to the owner here, out of its sight.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.config import values
from claude_mail.config.settings import Settings, without_tag
from claude_mail.errors import SettingsError, UsageError
from claude_mail.mail.compose import File, Letter, reply_subject
from claude_mail.mailbox import files, repository
from claude_mail.mailbox.connection import Mailbox
from claude_mail.mailbox.fetching import one
from claude_mail.text import one_line, printable

MAX_RECIPIENTS = 100
MAX_SUBJECT = 500
MAX_BODY = 10_000_000
MAX_MARKDOWN = 200_000  # anything longer is a log, and goes as plain text
MAX_QUOTE = 20_000


class Message(NamedTuple):
    """As the caller gave it. Each recipient is a contact's name, an address, or a list of them."""

    to: Sequence[str] = ()
    subject: str = ""
    body: str = ""
    body_file: str = ""
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    attach: Sequence[str] = ()
    markdown: bool = True
    reply: int | None = None  # the UID of the mail that this answers
    folder: str = ""  # which holds that mail

    def __str__(self) -> str:
        """For the audit row, which has no use for the body."""
        named = ("reply", "to", "cc", "bcc", "attach", "subject")
        return " ".join(f"{name}={getattr(self, name)}" for name in named if getattr(self, name))


class Prepared(NamedTuple):
    letter: Letter
    bcc: list[str]
    for_owner_alone: bool

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys([*self.letter.to, *self.letter.cc, *self.bcc]))

    @property
    def digest(self) -> str:
        """Of everything that a recipient would get."""
        contents = [(file.name, hashlib.sha256(file.data).hexdigest()) for file in self.letter.files]
        return hashlib.sha256(
            ascii((self.letter._replace(files=()), contents, self.bcc)).encode()
        ).hexdigest()


def prepare(box: Mailbox, message: Message, draft: bool = False) -> Prepared:
    settings = box.settings
    letter = Letter(settings.mail_from, recipients(settings, message.to), " ".join(message.subject.split()))
    text = _body(box, message)
    if len(text) > MAX_BODY or len(letter.subject) > MAX_SUBJECT:
        raise UsageError(f"a subject takes {MAX_SUBJECT} characters and a body {MAX_BODY:,}: attach the rest")
    if repo := repository.name():
        tagged = f"[{repo}]" in letter.subject or message.reply is not None  # a new subject splits a thread
        subject = letter.subject if tagged else f"[{repo}] {letter.subject}".strip()
        letter = letter._replace(subject=subject, headers={repository.HEADER: repo})
    quote = ""
    if message.reply is not None:
        letter, quote = box.connected(lambda: _as_reply(box, message, letter))
    footer = settings.footer and "-- \n" + settings.footer.replace("\\n", "\n")
    attached = [File(files.expanded(name).name, files.load(box, name)) for name in message.attach]
    letter = letter._replace(cc=recipients(settings, message.cc), files=attached)

    prepared = Prepared(letter, recipients(settings, message.bcc), False)
    everyone = prepared.recipients
    if len(everyone) > MAX_RECIPIENTS or not (everyone or draft):
        raise UsageError(f"name from 1 to {MAX_RECIPIENTS} recipients")
    for_owner_alone = everyone == [settings.owner]
    insiders = bool(everyone) and all(settings.contacts.may(address, "x") for address in everyone)
    parts = [text.strip("\r\n"), quote, footer]
    if box.agent or not insiders:
        parts = [settings.redact(part) for part in parts]
        attached = [file._replace(name=settings.redact(file.name)) for file in attached]
        # A draft gets no phrase: a person may yet add recipients to it.
        subject = _subject(settings, letter.subject, with_phrase=for_owner_alone and not draft)
        letter = letter._replace(subject=subject, files=attached)
    if box.agent and not draft:  # which no gate lets through, and no vacation notice answers
        letter = letter._replace(automatic="auto-generated")
    html = _html(*parts) if message.markdown and len(text) <= MAX_MARKDOWN else ""
    letter = letter._replace(text="\n\n".join(filter(None, parts)), html=html)
    return Prepared(letter, prepared.bcc, for_owner_alone)


def _body(box: Mailbox, message: Message) -> str:
    text = message.body
    if message.body_file:
        try:
            text = files.load(box, message.body_file).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError(f"{message.body_file} is not UTF-8: save it as that, or attach it") from None
    return _without_colours(text)


def _without_colours(text: str) -> str:
    """A mail client would show a build log's colour codes as litter."""
    return re.sub(r"\x1b(?:\[[0-?]*[@-~]|\(B)", "", text)


def recipients(settings: Settings, given: Sequence[str]) -> list[str]:
    names = {n.casefold() for c in settings.contacts for n in (c.name, *c.aliases) if n}
    found: list[str] = []
    for text in given:
        if len(text) > 300 * MAX_RECIPIENTS:
            raise UsageError(f"name from 1 to {MAX_RECIPIENTS} recipients")
        is_name = text.strip().casefold() in names  # which may hold a comma
        for item in [text] if is_name else re.findall(r'(?:"[^"]*"|[^,;])+', text):
            if "@" in item:
                found += values.addresses("recipient", item)
            elif item.strip().casefold() == "owner":
                if not settings.owner:
                    raise SettingsError("there is no owner: put their address first in ALLOWED_SENDERS")
                found.append(settings.owner)
            elif item.strip():
                found.append(settings.contacts.named(item.strip(' "')).address)
    return list(dict.fromkeys(found))


def _as_reply(box: Mailbox, message: Message, letter: Letter) -> tuple[Letter, str]:
    """To the From address, never to Reply-To, which no signature need cover."""
    view = one(box, message.reply or 0, message.folder)
    view.require_readable()
    head, settings = view.head, box.settings
    ours = (
        without_tag(head.sender) in (settings.address, settings.from_address)
        and head.sender != settings.owner
    )
    to = letter.to or (head.addresses("to") if ours else [head.sender] if head.sender else [])
    if not to:
        raise UsageError(f"mail {view.uid} has no single From address: name the recipient with --to")
    reading = view.readable()
    # Redacted after the codes go, which could join a secret's halves, and before it is cut.
    original = settings.redact(_without_colours(reading.text)) if reading else ""
    lines = (original if len(original) <= MAX_QUOTE else original[:MAX_QUOTE] + "\n[…]").splitlines()
    author = one_line(settings.redact(view.proven_head.text("from") or head.sender), 200)
    quote = "\n".join(
        [
            f"On {view.summary['date'][:10]}, {author} wrote:",
            *(f"> {printable(line)}".rstrip() for line in lines),
        ]
    )
    subject = letter.subject or printable(reply_subject(view.proven_head.subject))
    return letter._replace(
        to=to, subject=subject, in_reply_to=head.message_id, references=head.references
    ), quote


def _subject(settings: Settings, subject: str, with_phrase: bool) -> str:
    """The phrase keeps its place in a reply's subject, by which some clients find the thread."""
    clean, tag = settings.redact(subject), r"(?i)\[ok: ?\[hidden\] ?\]"
    if not with_phrase or not settings.secrets["SECRET_PHRASE"]:
        return " ".join(re.sub(tag, "", clean).split())
    ours = f"[ok:{settings.phrase}]"
    subject, places = re.subn(tag, lambda _: ours, clean)
    return subject if places else f"{subject} {ours}".strip()


def _html(text: str, quote: str, footer: str) -> str:
    """Only the caller's own words are read as Markdown."""
    from claude_mail.replies.markdown import paragraphs, to_html

    attribution, _, quoted = quote.partition("\n")
    unmarked = re.sub(r"(?m)^> ?", "", quoted)
    cited = (
        quote and f'{paragraphs(attribution)}<blockquote type="cite">{paragraphs(unmarked)}</blockquote>\n'
    )
    return to_html(text) + cited + paragraphs(footer)
