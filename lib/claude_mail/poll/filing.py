"""The mailbox catches up with the journal: answered mail is marked seen, and our letters are filed."""

import logging
import shutil
import time
from contextlib import suppress

from claude_mail.errors import Problem, Unreachable
from claude_mail.journal.db import IN_HAND, Row
from claude_mail.journal.retries import SENDING
from claude_mail.mail.folder import holds
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.poll import marks
from claude_mail.poll.office import Office
from claude_mail.runs.request import scratch_of

FILE_WITHIN = 10  # seconds that a copy for Sent may wait for a quiet moment
FILE_TOGETHER, FILE_BYTES = 25, 5_000_000


def mark(office: Office, imap: Imap) -> None:
    journal = office.journal
    started = journal.rows(
        f"SELECT uid FROM requests WHERE {IN_HAND} AND started AND uidvalidity = ?",
        imap.uidvalidity,
    )
    finished = journal.rows(
        "SELECT id, key, uid, uidvalidity FROM requests WHERE state = 'done' AND NOT EXISTS"
        " (SELECT 1 FROM letters WHERE request = requests.id AND state IN ('unsent', 'draft'))"
    )
    imap.add_flags([row["uid"] for row in finished if row["uidvalidity"] == imap.uidvalidity], [SEEN])
    unfinished = {row["uid"] for row in started} - {row["uid"] for row in finished}
    imap.add_flags(sorted(unfinished - office.marked_started), [marks.STARTED])
    office.marked_started = unfinished
    if finished:
        with journal.transaction():
            for row in finished:
                journal.update("requests", row["id"], state="closed")
        for row in finished:
            shutil.rmtree(scratch_of(office.settings, row["key"]), ignore_errors=True)


def file_letters(office: Office, imap: Imap, at_leisure: bool) -> bool:
    """Returns whether there were drafts. This may leave another folder open."""
    journal, now = office.journal, time.time()
    sql = "SELECT * FROM letters WHERE state IN ('sent', 'draft') AND not_before <= ? ORDER BY id"
    letters = journal.rows(sql, now)
    if not at_leisure and not office.settings.provider.files_sent:
        with suppress(Problem):
            imap.folders()  # while there is nothing to do but wait for an answer
    if not at_leisure and all(
        row["state"] == "sent" and now - row["created"] < FILE_WITHIN for row in letters
    ):
        return False
    for state, use in (("draft", "Drafts"), ("sent", "Sent")):
        alike = [letter for letter in letters if letter["state"] == state]
        for start in range(0, len(alike), FILE_TOGETHER):
            group = alike[start : start + FILE_TOGETHER]
            if len(group) == 1 or not _file_together(office, imap, use, group):
                for letter in group:
                    _file(office, imap, use, letter)
    if drafts := any(letter["state"] == "draft" for letter in letters):
        office.ring()  # their mail can be marked now
    return drafts


def _file_together(office: Office, imap: Imap, use: str, letters: list[Row]) -> bool:
    """In two round trips. False if they are too large for that, or one needs a treatment of its own."""
    theirs = f"FROM letter_bytes WHERE letter IN ({', '.join(str(letter['id']) for letter in letters)})"
    if office.journal.value(f"SELECT total(length(raw)) {theirs}") > FILE_BYTES:
        return False
    try:
        if holds(imap, use, *(letter["message_id"] for letter in letters)):
            return False
        imap.append(use, *(raw for (raw,) in office.journal.rows(f"SELECT raw {theirs}")))
    except Unreachable:
        raise
    except Problem:
        return False
    _filed(office, letters)
    return True


def _file(office: Office, imap: Imap, use: str, letter: Row) -> None:
    raw = office.journal.value("SELECT raw FROM letter_bytes WHERE letter = ?", letter["id"])
    try:
        if not holds(imap, use, letter["message_id"]):  # the provider's own copy, or ours from before a crash
            imap.append(use, raw)
    except Unreachable:
        raise
    except Problem as problem:
        _not_filed(office, letter, problem)
    else:
        _filed(office, [letter])


def _filed(office: Office, letters: list[Row]) -> None:
    journal = office.journal
    with journal.transaction():
        for letter in letters:
            journal.filed(letter["id"])
            if letter["state"] == "draft":
                request = journal.get("requests", letter["request"])
                journal.note_on(request, "drafted", "the reply is in Drafts")


def _not_filed(office: Office, letter: Row, problem: Problem) -> None:
    """A draft is the answer itself, so it is tried again. A copy of what was sent is not worth that."""
    journal, tries = office.journal, letter["tries"] + 1
    if letter["state"] == "draft":
        journal.update(
            "letters", letter["id"], tries=tries, error=str(problem), not_before=SENDING.after(tries)
        )
    else:
        journal.filed(letter["id"])
    if letter["state"] == "sent" or tries == 1:
        request = journal.get("requests", letter["request"])
        journal.note_on(request, "error", f"cannot file the reply: {problem}", logging.WARNING)
