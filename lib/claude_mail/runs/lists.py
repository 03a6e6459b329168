"""Lists of held actions: which one a go is tied to, and whether it can still approve anything."""

import json
import os
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from claude_mail.gate.verdict import Verdict
from claude_mail.journal.db import Journal, Row, marks
from claude_mail.mail.headers import Head
from claude_mail.mail.text.words import CODE, Word
from claude_mail.records import Action

if TYPE_CHECKING:
    from claude_mail.poll.office import Office

LIFETIME = 3 * 24 * 3600
_LETTERS, _DIGITS = "ABCDEFGHJKLMNPQRSTUVWXYZ", "23456789"
_PREFIXES = r"^(?:(?:approval for \S+?|\w{1,5})(?:\[\d+\])? ?[:：] ?)+"  # ours, and Re: in any language
_SPENT = {
    "used": "that list has already been used",
    "refused": "that list was refused",
    "replaced": "that list was replaced by a later answer in its thread",
    "stopped": "that list ended with a stop",
}


def new_code(journal: Journal) -> str:
    shape = (_LETTERS, _DIGITS, _LETTERS, "-", _LETTERS, _DIGITS, _LETTERS)
    code = "".join(choices[byte % len(choices)] for choices, byte in zip(shape, os.urandom(7), strict=True))
    return new_code(journal) if journal.row("SELECT 1 FROM lists WHERE code = ?", code) else code


def tie(
    office: "Office", verdict: Verdict, head: Head, word: Word, text: str, topic: str, thread: Row | None
) -> Row | None:
    """By something that the sender signed: In-Reply-To where the proof covers it, else the list's code."""
    journal = office.journal
    if word.name not in ("go", "no"):
        return None
    answered = journal.row("SELECT * FROM lists WHERE message_id = ?", head.in_reply_to)
    if answered and verdict.reply_signed and not word.code:
        return answered
    codes = [word.code.upper()] if word.code else list(dict.fromkeys(re.findall(CODE, text)))[:100]
    # Quoted history can hold the codes of older lists too.
    found = journal.row(
        f"SELECT * FROM lists WHERE code IN ({marks(codes)}) ORDER BY id DESC LIMIT 1", *codes
    )
    if found is None or not (
        thread["id"] == found["thread"] if thread else _same_subject(journal, found, topic)
    ):
        return None
    its_sender = journal.get("threads", found["thread"])["sender"]
    return found if verdict.sender in (office.settings.owner, its_sender) else None


def _same_subject(journal: Journal, held_list: Row, topic: str) -> bool:
    """All that tells a reply from a new thread, where a provider has lost or rewritten our id."""
    sql = "SELECT subject FROM requests WHERE id = (SELECT request FROM letters WHERE message_id = ?)"
    subjects = (journal.value(sql, held_list["message_id"]) or "", topic)
    listed, answered = (re.sub(_PREFIXES, "", subject.lower())[:120] for subject in subjects)
    return listed == answered


def open_in(journal: Journal, thread: int) -> Row | None:
    return journal.row("SELECT * FROM lists WHERE thread = ? AND state = 'open'", thread)


def close_open(journal: Journal, thread: int, state: str) -> None:
    journal.rows("UPDATE lists SET state = ? WHERE thread = ? AND state = 'open'", state, thread)


def why_spent(held_list: Row) -> str:
    """Empty while the list can still approve."""
    if held_list["state"] != "open":
        return _SPENT[held_list["state"]]
    return "that list is over three days old" if time.time() - held_list["created"] > LIFETIME else ""


def dump(actions: Iterable[Action]) -> str:
    return json.dumps([action._asdict() for action in actions])


def parse(stored: str) -> list[Action]:
    return [Action(**{**fields, "details": tuple(fields["details"])}) for fields in json.loads(stored)]
