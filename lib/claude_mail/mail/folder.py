"""Browsing and sorting a folder over an `Imap`. Nothing here expunges mail that it has not just copied."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from claude_mail.errors import Problem, Unreachable
from claude_mail.mail.imap import Imap, Stored, batches
from claude_mail.mail.imapclient_lean import exceptions

DELETED = "\\Deleted"
T = TypeVar("T")
Criteria = list[bytes]
Part = int | tuple[str, ...]  # a mail's first so many bytes, or these fields of its header


def examine(imap: Imap, folder: str, ask: Callable[[], T]) -> T:
    """Open a folder read-only and `ask` something of it, in one round trip (RFC 3501 5.5)."""
    wire = imap.client._imap
    with imap.talking():
        imap.client.capabilities()  # they may still be among the responses that are dropped next
        wire.untagged_responses, wire.is_readonly = {}, True
        tag = wire._command("EXAMINE", imap.client._normalise_folder(folder))
        wire.state, imap.folder = "SELECTED", ""
        try:
            answer = ask()
            if wire._command_complete("EXAMINE", tag)[0] == "OK":
                return answer
        except (Unreachable, exceptions.IMAPClientAbortError):
            raise
        except (Problem, exceptions.IMAPClientError):
            pass  # one step at a time, the error says which step failed, or a server's quirk is met
    imap.open(folder, readonly=True)
    return ask()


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
    """Newest first, without mail that only waits to be expunged."""
    charset = [] if all(word.isascii() for word in criteria) else [b"CHARSET", b"UTF-8"]
    with imap.talking():
        lines = imap.client._raw_command_untagged(b"SEARCH", [*charset, b"UNDELETED", *criteria])
    return sorted({int(word) for line in lines if line for word in line.split()}, reverse=True)


def holds(imap: Imap, use: str, *message_ids: str) -> bool:
    """Whether Sent or Drafts has any of these mails. That folder is opened in place of the one that was."""
    criteria = any_of([key("HEADER Message-ID", message_id) for message_id in message_ids])
    name = imap.special(use)
    return bool(name and examine(imap, name, lambda: search(imap, criteria)))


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
