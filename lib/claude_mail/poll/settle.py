"""The mailbox catches up with the journal: answered mail is marked seen, and our letters are filed."""

import logging
import shutil
import time

from claude_mail.errors import Problem, Unreachable
from claude_mail.journal import IN_HAND, Row
from claude_mail.mail.imap import SEEN, Imap
from claude_mail.poll import marks
from claude_mail.poll.office import Office
from claude_mail.poll.request import scratch_of
from claude_mail.poll.retries import SENDING

FILE_WITHIN = 10  # seconds that a copy for Sent may wait for a quiet moment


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
    if not at_leisure and all(
        row["state"] == "sent" and now - row["created"] < FILE_WITHIN for row in letters
    ):
        return False
    for letter in letters:
        try:
            _file(office, imap, letter)
        except Unreachable:
            raise
        except Problem as problem:
            _not_filed(office, letter, problem)
    if drafts := any(letter["state"] == "draft" for letter in letters):
        office.ring()  # their mail can be marked now
    return drafts


def _file(office: Office, imap: Imap, letter: Row) -> None:
    journal = office.journal
    use = "Drafts" if letter["state"] == "draft" else "Sent"
    if not imap.holds(use, letter["message_id"]):  # the provider's own copy, or ours from before a crash
        imap.append(use, journal.value("SELECT raw FROM letter_bytes WHERE letter = ?", letter["id"]))
    with journal.transaction():
        journal.filed(letter["id"])
        if use == "Drafts":
            journal.note_on(journal.get("requests", letter["request"]), "drafted", "the reply is in Drafts")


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
