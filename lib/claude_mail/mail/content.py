"""What a mail says and carries, as its sender saw it. Pure: bytes in, a `Reading` or `Unreadable` out."""

import re
from typing import NamedTuple

from claude_mail.mail.mime import Part, Unreadable, parse
from claude_mail.mail.text import ATTACHED_MESSAGE

__all__ = ["MAX_MAIL_BYTES", "Attachment", "Reading", "Unreadable", "as_text", "read"]

MAX_MAIL_BYTES = 50 * 1024 * 1024

_ENCRYPTED = "it is encrypted; send it again without encryption (a signature is fine)"
_S_MIME = "it is encrypted or wrapped by S/MIME; send it again without encryption, or clear-signed"
_TNEF = "it is in Outlook's Rich Text format (winmail.dat); send it again as HTML or plain text"
# Wrappers that hold the text itself where a mail has no other.
_SEALED = {
    "application/pgp-encrypted": _ENCRYPTED,
    "application/x-microsoft-rpmsg-message": _ENCRYPTED,
    "application/pkcs7-mime": _S_MIME,
    "application/x-pkcs7-mime": _S_MIME,
    "application/ms-tnef": _TNEF,
    "application/vnd.ms-tnef": _TNEF,
}
_REACTIONS = ("text/vnd.google.email-reaction+json", "message/disposition-notification")
# Outlook marks a reaction with no header. The picture's name is English in every language.
_OUTLOOK_REACTION = (
    r"\s*+\[(?:image: )?(?:(?:like|heart|celebrate|laugh|surprised|sad)\][^\n]{1,200}[:：]\s*+_{10}"
    r"|[\w -]{1,30}\]\s[^\n]{1,200} reacted to your message)"
)


class Attachment(NamedTuple):
    name: str  # as the sender gave it, so not yet safe as a path
    content_type: str
    data: bytes


class Reading(NamedTuple):
    text: str  # whole, with its quotes; attached messages follow, each under ATTACHED_MESSAGE
    html: str
    attachments: list[Attachment]
    tree: str  # one indented line for each MIME part
    reaction: bool  # an emoji reaction or a read receipt, which asks for nothing


def read(raw: bytes) -> Reading:
    if len(raw) > MAX_MAIL_BYTES:
        raise Unreadable(f"it is larger than {MAX_MAIL_BYTES >> 20} MB; send a link to the files instead")
    root = parse(raw)
    mail = _Message(root)
    if mail.sealed:
        raise Unreadable(mail.sealed)
    reaction = mail.reaction or ("[" in mail.text[:80] and bool(re.match(_OUTLOOK_REACTION, mail.text)))
    html = "\n".join(part.text() for part in mail.pages)
    return Reading(mail.whole(), html, mail.attachments(), "\n".join(root.outline()), reaction)


def as_text(raw: bytes) -> str:
    """An attached message with its main headers, decoded, so that it can be read and redacted."""
    return _Message(parse(raw)).with_headers()


class _Message:
    def __init__(self, root: Part) -> None:
        self.head = root.head
        self.files: list[Part] = []
        self.pages: list[Part] = []
        self.reaction = False
        pieces = (_text(part).rstrip().lstrip("\n") for part in self._body(root))
        self.text = "\n\n".join(filter(None, pieces))
        self.attached = [
            _Message(part.children[0]) for part in self.files if part.is_message and part.children
        ]

    def _body(self, part: Part) -> list[Part]:
        """Note the files and pages under `part`, and return the pieces of its text in order."""
        self.reaction |= part.type in _REACTIONS or part.disposition == "reaction"
        if part.type == "multipart/alternative":
            # Plain text comes first, and needs no HTML parser. Some senders leave it empty.
            versions = [self._body(child) for child in part.children]
            return next((pieces for pieces in versions if any(p.text().strip() for p in pieces)), [])
        if part.type.startswith("multipart/"):
            children = part.children[:1] if part.type == "multipart/signed" else part.children
            return [piece for child in children for piece in self._body(child)]
        if part.type in ("text/plain", "text/html") and part.disposition != "attachment" and not part.name:
            if part.type == "text/html":
                self.pages.append(part)
            return [part]
        if part.name or part.type not in (*_REACTIONS, "text/x-amp-html", "text/watch-html"):
            self.files.append(part)
        return []

    @property
    def sealed(self) -> str:
        """Why the text cannot be read, if it cannot."""
        if self.text.startswith("-----BEGIN PGP MESSAGE-----"):
            return _ENCRYPTED
        causes = [_SEALED[part.type] for part in self.files if part.type in _SEALED]
        # Beside an encrypted part, text is only the client's advice on how to open it.
        return next((cause for cause in causes if cause == _ENCRYPTED or not self.text), "")

    def whole(self) -> str:
        attached = (f"{ATTACHED_MESSAGE}\n{mail.with_headers()}" for mail in self.attached)
        return "\n\n".join(filter(None, (self.text, *attached)))

    def with_headers(self) -> str:
        names = [name for name in ("from", "date", "subject", "to", "cc") if self.head.get(name)]
        headers = "".join(f"{name.title()}: {self.head.text(name)}\n" for name in names)
        return (
            f"{headers}\n{f'[This message cannot be read: {self.sealed}]' if self.sealed else self.whole()}"
        )

    def attachments(self, outermost: bool = True) -> list[Attachment]:
        """A message inside an attached message is not listed again: each level would copy all below it."""
        own = [_attachment(part) for part in self.files if outermost or not part.is_message]
        return own + [file for mail in self.attached for file in mail.attachments(outermost=False)]


def _attachment(part: Part) -> Attachment:
    content_type = "message/rfc822" if part.is_message else part.type
    return Attachment(part.name or _default_name(content_type), content_type, part.data())


def _default_name(content_type: str) -> str:
    odd = {"plain": "txt", "jpeg": "jpg", "rfc822": "eml", "calendar": "ics", "svg+xml": "svg", "mpeg": "mp3"}
    subtype = content_type.partition("/")[2]
    return f"attachment.{odd.get(subtype) or (subtype if subtype.isalnum() else 'bin')}"


def _text(part: Part) -> str:
    text = part.text()
    if part.type == "text/html":
        from claude_mail.mail.text.html import to_text

        return to_text(text)
    if part.parameters.get("format", "").lower() == "flowed":
        return _unflow(text, part.parameters.get("delsp", "").lower() == "yes")
    return text


def _unflow(text: str, delete_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next line of the same quote depth."""
    out: list[str] = []
    flowing = None  # the depth of the paragraph that the last line left open
    for line in text.split("\n"):
        content = line.lstrip(">")
        depth = len(line) - len(content)
        content = content.removeprefix(" ")
        if depth != flowing or content == "-- ":
            # A stuffed ">" keeps its space, which tells it from a quote.
            out.append("\n" + ">" * depth + " " * bool(content and (depth or content[0] == ">")))
        flowing = depth if content.endswith(" ") and content != "-- " else None
        out.append(content[:-1] if delete_space and flowing is not None else content)
    return "".join(out)
