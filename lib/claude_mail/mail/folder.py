"""Browsing and sorting a folder over an `Imap`. Nothing here expunges mail that it has not just copied."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from claude_mail.config.providers import Provider
from claude_mail.config.servers import Server
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import DELETED, Imap, Stored, batches

T = TypeVar("T")
Criteria = list[bytes]
Part = int | tuple[str, ...]  # a mail's first so many bytes, or these fields of its header


def examine(imap: Imap, folder: str, ask: Callable[[], T]) -> T:
    return imap.open_and(folder, ask, readonly=True)


def key(name: str, text: str) -> Criteria:
    """One search key. IMAPClient would leave `(`, `*` and `{3}` unquoted, and let a line break through."""
    value = " ".join(text.replace("\0", " ").split()).encode(errors="replace")
    if value.isascii():  # anything else travels as a literal
        value = b'"%s"' % value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return [*name.encode().split(), value]


def any_of(keys: Sequence[Criteria]) -> Criteria:
    """As a balanced tree, since servers limit nesting."""
    half = len(keys) // 2
    return [b"OR", *any_of(keys[:half]), *any_of(keys[half:])] if half else keys[0]


def search(imap: Imap, criteria: Criteria) -> list[int]:
    """Newest first."""
    return imap.search(criteria)[::-1]


def holds(imap: Imap, use: str, *message_ids: str) -> bool:
    """Whether Sent or Drafts has any of these mails. That folder is opened in place of the one that was."""
    return bool(_search_in(imap, use, any_of([key("HEADER Message-ID", each) for each in message_ids])))


def replies(imap: Imap, use: str, to: str) -> list[Head]:
    """Those there to the mail with this Message-ID. As `holds`, it opens that folder."""
    heads = (Head(mail.raw) for mail in imap.headers(_search_in(imap, use, key("HEADER In-Reply-To", to))))
    return [head for head in heads if head.in_reply_to == to]


def _search_in(imap: Imap, use: str, criteria: Criteria) -> list[int]:
    name = imap.special(use)
    return examine(imap, name, lambda: search(imap, criteria)) if name else []


def file(imap: Imap, use: str, mails: Mapping[str, bytes]) -> None:
    """Put our mails, given by Message-ID, in Sent or Drafts. One that is there already is left out."""
    if not holds(imap, use, *mails):  # the provider's own copy, or ours from before a crash
        imap.append(use, *mails.values())
    elif len(mails) > 1:
        for message_id, raw in mails.items():
            file(imap, use, {message_id: raw})


def filed_by(provider: Provider, server: Server) -> bool:
    """Whether what this server has sent is in Sent with no help from us."""
    return provider.files_sent and server.prefix == "SMTP"


def fetch(imap: Imap, uids: Sequence[int], part: Part) -> list[Stored]:
    """Newest first. A mail that has gone is left out."""
    section = f"[]<0.{part}>" if isinstance(part, int) else f"[HEADER.FIELDS ({' '.join(part)})]"
    return sorted((mail for mail in imap.fetch(uids, section) if DELETED not in mail.flags), reverse=True)


def newest(imap: Imap, folder: str, step: int, part: Part) -> Iterator[list[Stored]]:
    """The whole folder, `step` mails at a time. By position, so a page costs the same in any folder."""
    imap.open(folder, readonly=True)
    for top in range(imap.exists, 0, -step):
        imap.client.use_uid = False
        try:
            page = fetch(imap, range(max(top - step, 0) + 1, top + 1), part)
        finally:
            imap.client.use_uid = True
        yield page


def flags_of(imap: Imap, uids: Sequence[int]) -> dict[int, tuple[str, ...]]:
    return {mail.uid: mail.flags for mail in imap.fetch(uids) if DELETED not in mail.flags}


def remove_flags(imap: Imap, uids: Sequence[int], flags: Sequence[str]) -> None:
    for batch in batches(uids) if flags else ():
        with imap.talking():
            imap.client.remove_flags(batch, flags, silent=True)


def move(imap: Imap, uids: Sequence[int], target: str) -> None:
    """A server with neither MOVE nor UIDPLUS keeps the originals, flagged as deleted.

    Its only way to remove them, a bare EXPUNGE, would also destroy what other clients have flagged.
    """
    client = imap.client
    for batch in batches(uids):
        with imap.talking():
            if client.has_capability("MOVE"):
                client.move(batch, target)
                continue
            client.copy(batch, target)
            client.add_flags(batch, [DELETED], silent=True)
            if client.has_capability("UIDPLUS"):
                client.uid_expunge(batch)


def with_bcc(raw: bytes, addresses: Sequence[str]) -> bytes:
    """Our own copy of a mail, which alone names the blind recipients."""
    return b"Bcc: %s\r\n%s" % (",\r\n ".join(addresses).encode(), raw) if addresses else raw
