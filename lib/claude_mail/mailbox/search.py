"""Finding mail: list, search, thread, folders and stats.

The server does the searching. An agent's hits are then matched again against what it would be shown,
so no result, offset or count depends on redacted mail or on the phrase.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from claude_mail.config import moment
from claude_mail.errors import Problem, UsageError
from claude_mail.mail import folder as server
from claude_mail.mail.folder import Criteria, any_of, key
from claude_mail.mailbox import repository
from claude_mail.mailbox.caller import reads_all
from claude_mail.mailbox.connection import PAGE, USES, Data, Mailbox, operation
from claude_mail.mailbox.fetching import newest, one, walk, whole
from claude_mail.mailbox.views import View

MAX_LIMIT = 10_000
MAX_TERM = 500
MAX_THREAD = 200
MAX_SENDERS = 100  # in one search command
THREAD_BODY_BYTES = 4000
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Query(NamedTuple):
    text: str = ""
    sender: str = ""
    subject: str = ""
    since: str = ""
    before: str = ""
    unread: bool = False
    folder: str = ""
    limit: int = PAGE
    offset: int = 0
    all_repos: bool = False

    def __str__(self) -> str:
        given = (name for name, usual in self._field_defaults.items() if getattr(self, name) != usual)
        return " ".join(f"{name}={getattr(self, name)}" for name in given)


@operation("list")
def list_mail(box: Mailbox, query: Query) -> list[Data]:
    return _page(box, query, "" if query.all_repos else repository.scope())


@operation("search")
def search(box: Mailbox, query: Query) -> list[Data]:
    return _page(box, query, "")


def _page(box: Mailbox, query: Query, repo: str) -> list[Data]:
    if not 0 < query.limit <= MAX_LIMIT or not 0 <= query.offset < 2**32:
        raise UsageError(f"the limit must be from 1 to {MAX_LIMIT:,}, and the offset 0 or more")
    query = query._replace(sender=_sender(box, query.sender))
    criteria = _criteria(query, repo)
    folder = box.folder(query.folder)
    if not criteria and not query.offset:
        return [view.summary for view in islice(newest(box, folder, query.limit), query.limit)]
    if query.text.strip() or query.subject.strip() or repo:
        criteria += from_readable(box)
    uids = find(box, folder, criteria)
    if repo or (box.agent and (query.text or query.subject or query.sender)):
        found = walk(box, folder, uids, query.limit, bodies=bool(box.agent and query.text))
        hits = (v for v in found if not repo or v.belongs_to(repo))
        hits = (v for v in hits if not box.agent or _visibly_matches(v, query))
        return [view.summary for view in islice(hits, query.offset, query.offset + query.limit)]
    return [view.summary for view in walk(box, folder, uids[query.offset :][: query.limit])]


def find(box: Mailbox, folder: str, criteria: Criteria) -> list[int]:
    """Leaves the folder open."""
    return server.examine(box.imap, folder, lambda: server.search(box.imap, criteria))


def from_readable(box: Mailbox) -> Criteria:
    """Saves fetching strangers' mail only to drop it. `View.withheld` still decides."""
    readable = [key("FROM", c.address) for c in box.settings.contacts if "r" in c.permissions]
    narrows = not reads_all(box.settings, box.agent) and 0 < len(readable) <= MAX_SENDERS
    return any_of(readable) if narrows else []


def _sender(box: Mailbox, text: str) -> str:
    """A contact's name stands for their address. Anything else is part of a From header."""
    wanted = text.strip().casefold()
    named = [c for c in box.settings.contacts if wanted and wanted in map(str.casefold, (c.name, *c.aliases))]
    return named[0].address if len(named) == 1 else text


def _criteria(query: Query, repo: str) -> Criteria:
    criteria = [b"UNSEEN"] if query.unread else []
    for name, day in (("SENTSINCE", query.since), ("SENTBEFORE", query.before)):
        criteria += [name.encode(), _day(day)] if day else []
    for name, term in (("SUBJECT", query.subject), ("FROM", query.sender), ("TEXT", query.text)):
        if len(term) > MAX_TERM:
            raise UsageError(f"search for at most {MAX_TERM} characters")
        if name == "TEXT" and not term.isascii():  # some servers match TEXT against the encoded subject
            criteria += any_of([key("SUBJECT", term), key(name, term)])
        elif term.strip():
            criteria += key(name, term)
    if repo:
        criteria += any_of([key("SUBJECT", f"[{repo}]"), key(f"HEADER {repository.HEADER}", repo)])
    return criteria


def _day(text: str) -> bytes:
    """IMAP searches by whole days."""
    day = moment.parse(text)
    return f"{day.day}-{_MONTHS[day.month - 1]}-{day.year:04}".encode()


def _visibly_matches(view: View, query: Query) -> bool:
    headers = [view.summary["from"], *map(view.header, ("from", "to", "cc", "subject"))]
    return (
        _holds(headers[:2], query.sender)
        and _holds(headers[-1:], query.subject)
        and (_holds([] if view.withheld else headers, query.text) or _holds(_contents(view), query.text))
    )


def _holds(texts: Sequence[str], term: str) -> bool:
    """Not within the placeholder: a hit on its letters would tell that the secret has them too."""
    wanted = " ".join(term.split()).casefold()
    pieces = (piece for text in texts for piece in text.split("[hidden]"))
    return not wanted or any(wanted in " ".join(piece.split()).casefold() for piece in pieces)


def _contents(view: View) -> list[str]:
    """Nothing, for a mail that is withheld or cannot be read."""
    complete = None if view.withheld else whole(view)
    reading = complete and complete.readable()
    return view.box.shown([reading.text, *(file.name for file in reading.attachments)]) if reading else []


@operation("thread")
def thread(box: Mailbox, uid: int, folder: str = "") -> list[Data]:
    """Oldest first, from this folder and Sent. Each body is what its sender newly wrote."""
    start = one(box, uid, folder)
    found = {(start.folder, uid): _turn(start)}
    depths = {(start.folder, uid): len(start.head.references)}  # dates are whole seconds, so they may tie
    asked: set[str] = set()
    wanted = _links(start)
    folders = dict.fromkeys(filter(None, (start.folder, box.special("Sent"))))
    while wanted and len(found) < MAX_THREAD:
        # Some clients name only the parent, so each mail that is found may lead to more.
        ids = wanted[:20]
        asked.update(ids)
        headers = ("HEADER Message-ID", "HEADER References", "HEADER In-Reply-To")
        criteria = any_of([key(header, message_id) for message_id in ids for header in headers])
        for name in folders:
            uids = find(box, name, criteria)
            new = [uid for uid in uids if (name, uid) not in found][: MAX_THREAD - len(found)]
            for view in filter(None, map(whole, walk(box, name, new, bodies=True))):
                found[name, view.uid] = _turn(view)
                depths[name, view.uid] = len(view.head.references)
                wanted += _links(view)
        wanted = [message_id for message_id in dict.fromkeys(wanted) if message_id not in asked]
    return [found[at] for at in sorted(found, key=lambda at: (found[at]["date"], depths[at], at))]


def _links(view: View) -> list[str]:
    """A withheld mail's references are part of its content."""
    above = view.head.references
    return [] if view.withheld else list(filter(None, (*above[:1], *above[-1:], view.head.message_id)))


def _turn(view: View) -> Data:
    from claude_mail.mail.text.quotes import strip_history

    if reading := view.readable():
        # Secrets first: dropping a quoted line could leave the other half of a wrapped one.
        return view.summary | view.excerpt(
            strip_history(view.box.shown(reading.text), view.head.subject), THREAD_BODY_BYTES
        )
    return view.summary | {"body": "", "truncated": False}


@operation("folders")
def folders(box: Mailbox, folder: str = "") -> list[Data]:
    """All of them, or one with those below it."""
    uses = {box.special(use): use.lower() for use in USES}
    top = folder and box.folder(folder)
    names = [name for name, flags in box.imap.folders() if "\\noselect" not in map(str.lower, flags)]
    names = [name for name in names if not top or is_within(name, top)]
    if not names:
        raise Problem(f"there is no folder {top!r}: see `claude-mail folders`")
    return [
        {"name": n, "use": uses.get(n, "")} for n in sorted(names, key=lambda n: (n != "INBOX", n.lower()))
    ]


def is_within(name: str, top: str) -> bool:
    return bool(re.match(rf"{re.escape(top)}(?:[./]|$)", name, re.IGNORECASE))


@operation("stats")
def stats(box: Mailbox, folder: str = "") -> Data:
    """Counts by flag and arrival alone, which tell nothing of what a mail says."""
    name = box.folder(folder)
    box.imap.open(name, readonly=True)
    kinds = {
        "total": [],
        "unread": [b"UNSEEN"],
        "flagged": [b"FLAGGED"],
        "today": [b"SINCE", _day("today")],
        "last_7_days": [b"SINCE", _day("6d")],
    }
    return {"folder": name} | {kind: len(server.search(box.imap, keys)) for kind, keys in kinds.items()}
