"""Read-only SQL over headers, in a throwaway database that holds only what the caller may read."""

import sqlite3
import time
from contextlib import closing

from claude_mail.errors import UsageError
from claude_mail.mailbox.connection import Data, Mailbox, operation
from claude_mail.mailbox.fetching import walk
from claude_mail.mailbox.search import find, from_readable
from claude_mail.mailbox.views import NOTICE

COLUMNS = "uid, sender, sender_name, recipients, subject, date, unread, flagged, tags, size, trust"
_KEYS = ("uid", "from", "from_name", "to", "subject", "date", "unread", "flagged", "tags", "size", "trust")
MAX_MAILS = 5000  # the newest
MAX_ROWS = 200
MAX_SECONDS = 2
MAX_VALUE_BYTES = 10_000
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


@operation("sql")
def sql(box: Mailbox, query: str, folder: str = "") -> Data:
    box.require(box.settings.agent_sql, "an agent may not run SQL until the owner sets AGENT_SQL=true")
    _run(query, [])  # a typing error should not cost the download
    name = box.folder(folder)
    uids = find(box, name, from_readable(box))
    mails = [view.summary for view in walk(box, name, uids[:MAX_MAILS]) if not view.withheld]
    result = _run(query, mails) | {"older_mail_left_out": len(uids) > MAX_MAILS}
    return result | {"notice": NOTICE} if box.agent else result


def _run(query: str, mails: list[Data]) -> Data:
    rows = ([" ".join(mail[key]) if key == "tags" else mail[key] for key in _KEYS] for mail in mails)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE mail ({COLUMNS})")
        db.executemany(f"INSERT INTO mail VALUES ({', '.join('?' * len(_KEYS))})", rows)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        db.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 50)
        db.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY)
        deadline = time.monotonic() + MAX_SECONDS
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            cursor = db.execute(query)
            found = cursor.fetchmany(MAX_ROWS + 1)
        except (sqlite3.Error, ValueError) as error:
            cure = f"write one SELECT over mail({COLUMNS}) that ends in {MAX_SECONDS} s"
            raise UsageError(f"the query failed ({error}): {cure}") from None
        columns = [column[0] for column in cursor.description or ()]
    values = [list(map(_for_json, row)) for row in found[:MAX_ROWS]]
    return {"columns": columns, "rows": values, "truncated": len(found) > MAX_ROWS}


def _for_json(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if value in (float("inf"), float("-inf")) else value
