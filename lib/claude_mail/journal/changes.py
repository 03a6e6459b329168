"""Which checkpoints stand before and after each stretch of a request's changes."""

import json
from collections.abc import Sequence

from claude_mail.journal import requests
from claude_mail.journal.db import Journal
from claude_mail.records import Request


def spans(journal: Journal, request: int) -> list[list[str]]:
    """The last may lack its end."""
    found: list[list[str]] = json.loads(journal.value("SELECT spans FROM requests WHERE id = ?", request))
    return found


def save(journal: Journal, request: int, spans: Sequence[Sequence[str]]) -> None:
    journal.update("requests", request, spans=json.dumps(spans))


def last_changing(journal: Journal, thread: int | None = None, request: int | None = None) -> Request | None:
    """The last finished request that changed files: of all, of a thread, or with this number."""
    newest = (
        "SELECT max(id) FROM requests WHERE spans != '[]' AND state IN ('done', 'closed')"
        " AND ifnull(thread = ?, 1) AND ifnull(id = ?, 1)"
    )
    return next(iter(requests.where(journal, f"id = ({newest})", thread, request)), None)
