"""Marking, tagging and moving. Each takes many UIDs, counts what changed, and is safe to repeat."""

import math
import re
from collections.abc import Iterable, Sequence

from claude_mail.errors import Problem, UsageError
from claude_mail.journal import bookmark, skipped
from claude_mail.journal.memory import JournalMemory
from claude_mail.mail import folder as server
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import ANSWERED, SEEN
from claude_mail.mailbox.connection import USES, Data, Mailbox, operation
from claude_mail.mailbox.fetching import check_uids
from claude_mail.mailbox.search import is_within

FLAGGED = "\\Flagged"
_OUR_TAGS = r"(?i)\$?claude-?mail"


@operation("mark")
def mark(
    box: Mailbox,
    uids: Sequence[int],
    folder: str = "",
    read: bool = False,
    unread: bool = False,
    flag: bool = False,
    unflag: bool = False,
) -> Data:
    if (read and unread) or (flag and unflag) or not (read or unread or flag or unflag):
        raise UsageError("give --read or --unread, --flag or --unflag, or one of each pair")
    add, remove = [SEEN] * read + [FLAGGED] * flag, [SEEN] * unread + [FLAGGED] * unflag
    return set_flags(box, uids, box.folder(folder), add, remove)


@operation("tag")
def tag(
    box: Mailbox, uids: Sequence[int], folder: str = "", add: Sequence[str] = (), remove: Sequence[str] = ()
) -> Data:
    add, remove = ([name.strip() for text in tags for name in text.split(",")] for tags in (add, remove))
    if not add and not remove:
        raise UsageError("give a tag to --add or to --remove")
    for name in (*add, *remove):
        if not re.fullmatch(r"[A-Za-z0-9$][A-Za-z0-9_.:/+-]{0,49}", name) or name.upper() == "NIL":
            raise UsageError(
                f"a tag is one word of up to 50 ASCII letters, digits and _.:/+-, unlike {name!r}"
            )
        box.require(not re.match(_OUR_TAGS, name), f"the tag {name} is the poller's own")
    if _folded(add) & _folded(remove):
        raise UsageError("a tag cannot be both added and removed")
    return set_flags(box, uids, box.folder(folder), add, remove)


def set_flags(
    box: Mailbox, uids: Sequence[int], folder: str, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> Data:
    present = _open(box, uids, folder)
    if any(flag.startswith("\\") for flag in (*add, *remove)):
        if _is_polled(box, folder):  # marking a request unread would queue it again
            _require_no_request(
                box, [u for u, flags in present.items() if SEEN not in flags or SEEN in remove]
            )
    elif add and not box.imap.keeps_keywords:
        raise Problem(f"{box.imap.server} keeps no tags in {folder}: flag or move the mail instead")
    adding, removing = _folded(add), _folded(remove)
    changed = [uid for uid, flags in present.items() if adding - _folded(flags) or removing & _folded(flags)]
    box.imap.add_flags(changed, add)
    server.remove_flags(box.imap, changed, remove)
    return _report(uids, present, changed, folder)


@operation("move")
def move(box: Mailbox, uids: Sequence[int], to: str, folder: str = "") -> Data:
    _require_moving(box)
    wanted = box.folder(to.strip() or "?")
    names = [name for name, _ in box.imap.folders()]
    found = [name for name in names if name == wanted] or [n for n in names if n.lower() == wanted.lower()]
    box.require(not _is_trash(box, wanted), "an agent may not move mail to Trash")
    if not found and wanted.title() not in USES:
        raise Problem(f"there is no folder {to!r}: see `claude-mail folders`")
    return _move(
        box, uids, box.folder(folder), found[0] if found else box.special(wanted.title(), create=True)
    )


@operation("archive")
def archive(box: Mailbox, uids: Sequence[int], folder: str = "") -> Data:
    _require_moving(box)
    return _move(box, uids, box.folder(folder), box.special("Archive", create=True))


@operation("delete")
def delete(box: Mailbox, uids: Sequence[int], folder: str = "") -> Data:
    """Only ever a move: mail that is in Trash already stays there."""
    box.require(False, "an agent may not delete mail")
    return _move(box, uids, box.folder(folder), box.special("Trash", create=True))


def _require_moving(box: Mailbox) -> None:
    box.require(box.settings.agent_move, "an agent may not move mail until the owner sets AGENT_MOVE=true")


def _is_trash(box: Mailbox, name: str) -> bool:
    """By name too: a mailbox can hold a second Trash, which some client empties."""
    trash = box.special("Trash")
    by_name = re.search(r"(?i)(?:^|[./])(?:trash|bin|deleted(?: items| messages)?)(?:[./]|$)", name)
    return bool(by_name or (trash and is_within(name, trash)))


def _move(box: Mailbox, uids: Sequence[int], folder: str, target: str) -> Data:
    present = _open(box, uids, folder)
    if _is_polled(box, folder) or _is_polled(box, target):  # neither out of the queue nor into it
        _require_no_request(box, _new(box, present) if box.agent else [])
    moved = [] if target == folder else list(present)
    server.move(box.imap, moved, target)
    return _report(uids, present, moved, folder) | {"to": target}


def _open(box: Mailbox, uids: Sequence[int], folder: str) -> dict[int, tuple[str, ...]]:
    check_uids(uids)
    box.imap.open(folder)
    return server.flags_of(box.imap, sorted(set(uids)))


def _is_polled(box: Mailbox, folder: str) -> bool:
    """At Gmail, All Mail and every label show the very same mails, with the same flags."""
    return folder.lower() == box.settings.folder.lower() or box.settings.provider.name == "gmail"


def _new(box: Mailbox, present: dict[int, tuple[str, ...]]) -> list[int]:
    """Those that a pass may yet take: unseen, or read but deferred, or newer than the last pass."""
    mark = bookmark.load(box.journal)
    new = {uid for uid, flags in present.items() if SEEN not in flags}
    if mark:
        new |= present.keys() & skipped.deferred(box.journal, box.imap.uidvalidity, math.inf)
        read = [uid for uid, flags in present.items() if SEEN in flags and ANSWERED not in flags]
        new |= {mail.uid for mail in box.imap.headers(read) if mail.arrived >= mark.since}
    return sorted(new)


def _require_no_request(box: Mailbox, uids: Sequence[int]) -> None:
    """Judged by the gate's first look, at headers alone, so that a DNS outage cannot open a gap."""
    if not box.agent or not uids:
        return
    from claude_mail.gate.locks import Gate

    gate = Gate(box.settings, JournalMemory(box.journal))
    for envelope in box.imap.headers(uids):
        waiting = gate.screen(Head(envelope.raw)) is None
        box.require(
            not waiting, f"mail {envelope.uid} is a request for the poller, so an agent must leave it"
        )


def _folded(flags: Iterable[str]) -> set[str]:
    return {flag.lower() for flag in flags}


def _report(asked: Sequence[int], present: Iterable[int], changed: list[int], folder: str) -> Data:
    missing = sorted(set(asked) - set(present))
    return {"folder": folder, "changed": len(changed), "uids": changed, "missing": missing}
