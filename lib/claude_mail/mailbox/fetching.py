"""From UIDs to views: fetch as little of each mail as will do, and judge its sender.

A list asks for a few header fields, which servers answer from an index, and takes each mail's trust
from the journal. Only mail that is new to it costs a body, a DNS look-up and a signature check.
Whatever shows a body judges that very body afresh.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

from claude_mail.errors import Problem, UsageError
from claude_mail.gate.verdict import Trust
from claude_mail.mail import folder as server
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import Stored
from claude_mail.mailbox import repository
from claude_mail.mailbox.connection import Mailbox
from claude_mail.mailbox.views import View

GLANCE_BYTES = 32 * 1024  # most personal mail whole, and the header of the rest
WHOLE_BYTES = 64 * 1024 * 1024  # above what `mail.reading` takes, so that it names the limit
MAX_UID = 2**32 - 1
MAX_STEP = 200  # mails in one fetch
MAX_LOOKUPS = 10  # DNS questions at once
TRUST_SECONDS = 86400
_PROOFS = ("dkim-signature", "authentication-results", "x-pm-origin")
_FIELDS = ("from", "to", "cc", "subject", "date", "content-type", repository.HEADER, *_PROOFS)


def one(box: Mailbox, uid: int, folder: str = "") -> View:
    check_uids([uid])
    name = box.folder(folder)
    found = server.examine(box.imap, name, lambda: server.fetch(box.imap, [uid], WHOLE_BYTES))
    if not found:
        raise Problem(f"{name} has no mail with UID {uid}: see `claude-mail list`")
    return _judged(box, name, found)[0]


def newest(box: Mailbox, folder: str, step: int) -> Iterator[View]:
    for page in server.newest(box.imap, folder, min(step, MAX_STEP), _FIELDS):
        yield from _listed(box, folder, page)


def walk(
    box: Mailbox, folder: str, uids: Sequence[int], step: int = MAX_STEP, bodies: bool = False
) -> Iterator[View]:
    """Through the open folder, no further than is asked of it, in steps that grow."""
    start, step = 0, min(step, MAX_STEP)
    while batch := uids[start : start + step]:
        if bodies:
            yield from _judged(box, folder, server.fetch(box.imap, batch, GLANCE_BYTES))
        else:
            yield from _listed(box, folder, server.fetch(box.imap, batch, _FIELDS))
        start, step = start + step, min(step * 2, MAX_STEP)


def whole(view: View) -> View | None:
    """Judged again, since a signature over the header says nothing of the body. None if it has gone."""
    if view.stored.whole:
        return view
    found = server.fetch(view.box.imap, [view.uid], WHOLE_BYTES)
    return next(iter(_judged(view.box, view.folder, found)), None)


def check_uids(uids: Sequence[int]) -> None:
    if not uids or not all(0 < uid <= MAX_UID for uid in uids):
        raise UsageError(f"give a mail's UID, from 1 to {MAX_UID}, as `claude-mail list` shows it")


def _listed(box: Mailbox, folder: str, mails: Sequence[Stored]) -> list[View]:
    views = {mail.uid: View(box, folder, mail, Trust()) for mail in mails}
    names = {uid: _fact_name(view) for uid, view in views.items() if _offers_proof(view.head)}
    with suppress(Problem):  # a person can do without the journal
        for uid, name in list(names.items()):
            if known := box.journal.fact(name):
                views[uid].trust = Trust(*known)
                del names[uid]
    if names:
        fresh = _judged(box, folder, server.fetch(box.imap, list(names), GLANCE_BYTES))
        views |= {view.uid: view for view in fresh}
        with suppress(Problem), box.journal.transaction():
            for view in filter(_is_settled, fresh):
                box.journal.remember(names[view.uid], view.trust, TRUST_SECONDS)
    return list(views.values())


def _offers_proof(head: Head) -> bool:
    return any(map(head.get, _PROOFS)) or _is_signed(head)


def _is_signed(head: Head) -> bool:
    return "multipart/signed" in head.get("content-type").lower()


def _fact_name(view: View) -> str:
    """Names the mail, and each setting that its trust rests on."""
    settings, mail = view.box.settings, view.stored
    contact = settings.contacts.get(view.head.sender)
    grounds = (settings.provider.name, settings.stamp_ids, settings.dns_server, contact and contact.pgp_key)
    return (
        "trust " + hashlib.sha256(ascii((view.folder, mail._replace(flags=()), grounds)).encode()).hexdigest()
    )


def _is_settled(view: View) -> bool:
    """A PGP key may be revoked at any moment, and an outage (whose cure names DNS_SERVER) ends."""
    return not _is_signed(view.head) and "DNS_SERVER" not in view.trust.evidence


def _judged(box: Mailbox, folder: str, starts: Sequence[Stored]) -> list[View]:
    from claude_mail.gate.trust import trust_of

    cut_short = [mail.uid for mail in starts if not mail.whole and _needs_the_rest(mail.raw)]
    completed = {mail.uid: mail for mail in server.fetch(box.imap, cut_short, WHOLE_BYTES)}
    mails, resolver = [completed.get(mail.uid, mail) for mail in starts], box.resolver

    def view(mail: Stored) -> View:
        raw = mail.raw if mail.whole else Head(mail.raw).block
        return View(box, folder, mail, trust_of(box.settings, raw, mail.arrived, resolver, mail.whole))

    heads = (Head(mail.raw) for mail in mails)
    if len({head.sender.partition("@")[2] for head in heads if head.get("dkim-signature")}) < 2:
        return [view(mail) for mail in mails]
    from concurrent.futures import ThreadPoolExecutor

    warm_up()  # threads that race to import one package can see it half made
    with ThreadPoolExecutor(MAX_LOOKUPS) as pool:  # each signer's key costs a round trip
        return list(pool.map(view, mails))


def _needs_the_rest(start: bytes) -> bool:
    """A PGP signature comes last, and a header that was cut off may hide a second From."""
    head = Head(start)
    return head.block == start or _is_signed(head)


def warm_up() -> None:
    """Import what checking a signature and reading a body need."""
    from claude_mail.gate import trust  # noqa: F401
    from claude_mail.mail import content  # noqa: F401
