"""What a mail says and carries, as its sender saw it. Pure: bytes in, a `Reading` or `Unreadable` out."""

import binascii
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from claude_mail.mail import winmail
from claude_mail.mail.mime import MAX_PARTS, Attachment, Part, Unreadable, parse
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
    **dict.fromkeys(winmail.TYPES, _TNEF),
}
_REACTIONS = ("text/vnd.google.email-reaction+json", "message/disposition-notification")
# Outlook marks a reaction with no header. The picture's name is English in every language.
_OUTLOOK_REACTION = (
    r"\s*+\[(?:image: )?(?:(?:like|heart|celebrate|laugh|surprised|sad)\][^\n]{1,200}[:：]\s*+_{10}"
    r"|[\w -]{1,30}\]\s[^\n]{1,200} reacted to your message)"
)
_PICTURE = (
    r"""(?i)(<img\s[^<>]*?(?<=\s)src\s*=\s*["']?)(data:(image/[\w.+-]+)[^,<>"']*;base64,([\w+/=\s]*+))"""
)
_STRUCK = r"(?i)<(?:s|del|strike)[\s>]|line-through"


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
        self.pages: dict[Part, str] = {}  # the HTML of each, with pictures taken out
        self.pictures: dict[str, Attachment] = {}  # by their `data:` address
        self.texts: dict[Part, str] = {}
        self.unpacked: list[Attachment] = []
        self.reaction = False
        self.text = self._joined(self._body(root))
        for part in [part for part in self.files if part.type in winmail.TYPES or part.name == winmail.NAME]:
            self._unpack(part)
        self.attached = [
            _Message(part.children[0]) for part in self.files if part.is_message and part.children
        ]

    def _body(self, part: Part) -> list[Part]:
        """Note the files and pages under `part`, and return the pieces of its text in order."""
        self.reaction |= part.type in _REACTIONS or part.disposition == "reaction"
        if part.type == "multipart/alternative":
            versions = [self._body(child) for child in part.children]
            return self._as_seen([pieces for pieces in versions if any(p.text().strip() for p in pieces)])
        if part.type.startswith("multipart/"):
            children = part.children[:1] if part.type == "multipart/signed" else part.children
            return [piece for child in children for piece in self._body(child)]
        if part.type in ("text/plain", "text/html") and part.disposition != "attachment" and not part.name:
            if part.type == "text/html":
                self.pages[part] = re.sub(_PICTURE, self._keep_picture, part.text())
            return [part]
        if part.name or part.type not in (*_REACTIONS, "text/x-amp-html", "text/watch-html"):
            self.files.append(part)
        return []

    def _as_seen(self, versions: list[list[Part]]) -> list[Part]:
        """Plain text needs no parser, but the sender saw the HTML, which may say more."""
        plain = versions[0] if versions else []
        rich = next((pieces for pieces in versions if any(part in self.pages for part in pieces)), plain)
        if rich is plain:
            return plain
        text, html = self._joined(plain), "".join(self.pages.get(part, "") for part in rich)
        bare = re.sub(r"(?is)<(?:style|title)\b[^<]*+|<[^<>]*+>|&#?\w+;", " ", html)
        if _says_more(bare, text) or re.search(_STRUCK, html):
            with suppress(Unreadable):
                seen = self._joined(rich)
                return rich if _says_more(seen, text) or seen.count("~~") > text.count("~~") else plain
        return plain

    def _joined(self, pieces: list[Part]) -> str:
        return "\n\n".join(filter(None, (self._text(part).rstrip().lstrip("\n") for part in pieces)))

    def _text(self, part: Part) -> str:
        if part not in self.texts:
            self.texts[part] = _from_html(self.pages[part]) if part in self.pages else self._plain(part)
        return self.texts[part]

    def _plain(self, part: Part) -> str:
        text = part.text()
        if part.parameters.get("format", "").lower() == "flowed":
            text = _unflow(text, part.parameters.get("delsp", "").lower() == "yes")
        return (
            re.sub(r"data:image/[\w.+-]+;base64,[\w+/=]++", self._name_picture, text)
            if self.pictures
            else text
        )

    def _name_picture(self, address: re.Match[str]) -> str:
        return f"image: {self.pictures[address[0]].name}" if address[0] in self.pictures else address[0]

    def _keep_picture(self, tag: re.Match[str]) -> str:
        address, kind = "".join(tag[2].split()), tag[3].lower()
        if len(self.pictures) > MAX_PARTS:
            raise Unreadable(f"it has over {MAX_PARTS:,} pictures; send them in one archive")
        try:
            data = binascii.a2b_base64(tag[4].encode() + b"==")
        except binascii.Error:
            return f"{tag[1]}cid:damaged"
        name = _default_name(kind, f"picture-{len(self.pictures) + 1}")
        return f"{tag[1]}cid:{self.pictures.setdefault(address, Attachment(name, kind, data)).name}"

    def _unpack(self, part: Part) -> None:
        """One that cannot be unpacked stays among the files."""
        found = winmail.unpack(part.data())
        if found and (text := self.text or (_from_html(found.html) if found.html else found.text.strip())):
            self.text = text
            self.files.remove(part)
            self.unpacked += found.files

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
        own += [*self.pictures.values(), *self.unpacked]
        return own + [file for mail in self.attached for file in mail.attachments(outermost=False)]


def _attachment(part: Part) -> Attachment:
    content_type = "message/rfc822" if part.is_message else part.type
    return Attachment(part.name or _default_name(content_type), content_type, part.data())


def _default_name(content_type: str, stem: str = "attachment") -> str:
    odd = {"plain": "txt", "jpeg": "jpg", "rfc822": "eml", "calendar": "ics", "svg+xml": "svg", "mpeg": "mp3"}
    subtype = content_type.partition("/")[2]
    return f"{stem}.{odd.get(subtype) or (subtype if subtype.isalnum() else 'bin')}"


def _from_html(html: str) -> str:
    from claude_mail.mail.text.html import to_text  # plain mail does without the parser

    return to_text(html)


def _says_more(page: str, plain: str) -> bool:
    """Whether it has a word that the plain text lacks, other than in links, pictures and lists' numbers."""

    def words(text: str) -> Counter[str]:
        return Counter(re.findall(r"[^\W_]+|[\u2600-\u27bf\U0001f000-\U0001faff]", text.casefold()))

    added = r"<\w+:[^<>\s]*+>|\[image: [^\[\]\n]*+\]|(?m:^[> ]*+\d+\. )"
    return bool(words(re.sub(added, " ", page)) - words(plain))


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
