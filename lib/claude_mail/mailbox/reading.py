"""One mail: its text, its headers and its files."""

from pathlib import Path

from claude_mail.errors import Problem, UsageError
from claude_mail.mail.headers import decode_words
from claude_mail.mail.imap import SEEN
from claude_mail.mailbox import files, sorting
from claude_mail.mailbox.caller import REDACTED
from claude_mail.mailbox.connection import BODY_BYTES, Data, Mailbox, operation
from claude_mail.mailbox.fetching import one
from claude_mail.mailbox.views import View

_PLAIN_ONLY = "an agent gets plain text only: leave out --raw and --html"


@operation("read")
def read(
    box: Mailbox,
    uid: int,
    folder: str = "",
    max_bytes: int | None = None,
    full: bool = False,
    headers_only: bool = False,
    html: bool = False,
    mark_read: bool = False,
) -> Data:
    box.require(not html, _PLAIN_ONLY)
    _check_length(max_bytes)
    view = one(box, uid, folder)
    result = view.summary | ({"body": REDACTED} if view.withheld else _headers(view))
    if not view.withheld and not headers_only:
        reading = view.reading
        if html and not reading.html:
            raise Problem(f"mail {uid} has no HTML part: leave out --html")
        result |= view.excerpt(
            reading.html if html else reading.text, None if full else max_bytes or BODY_BYTES
        )
        result |= {"attachments": _attachments(view), "mime_tree": reading.tree}
    if mark_read:
        sorting.set_flags(box, [uid], view.folder, add=[SEEN])
        result["unread"] = False
    return result


def _check_length(max_bytes: int | None) -> None:
    if max_bytes is not None and max_bytes < 1:
        raise UsageError("--max-bytes must be 1 or more")


def _headers(view: View) -> Data:
    trust = view.trust
    known: Data = {name.replace("-", "_"): view.header(name) for name in ("cc", "message-id", "in-reply-to")}
    known |= {"trust_method": trust.method, "trust_evidence": trust.evidence, "signer": trust.signer}
    if not view.box.agent:  # other headers may repeat the subject, in encodings of their own
        known["headers"] = [{"name": name, "value": decode_words(value)} for name, value in view.head.fields]
    return known


@operation("read --raw")
def raw(
    box: Mailbox, uid: int, folder: str = "", max_bytes: int | None = None, mark_read: bool = False
) -> tuple[Data, bytes]:
    """The mail's summary, and its bytes as the server holds them."""
    box.require(False, _PLAIN_ONLY)
    _check_length(max_bytes)
    view = one(box, uid, folder)
    if not view.stored.whole:
        raise Problem(f"mail {uid} is too large to fetch: open it in a mail client")
    if mark_read:
        sorting.set_flags(box, [uid], view.folder, add=[SEEN])
    data = view.stored.raw[:max_bytes]
    unread = view.summary["unread"] and not mark_read
    return view.summary | {"unread": unread, "truncated": len(data) < len(view.stored.raw)}, data


@operation("attachments")
def attachments(box: Mailbox, uid: int, folder: str = "") -> list[Data]:
    return _attachments(one(box, uid, folder))


def _attachments(view: View) -> list[Data]:
    return [
        {"index": index, "name": file.name, "content_type": file.content_type, "size": len(file.data)}
        for index, file in enumerate(view.reading.attachments, 1)
    ]


@operation("save-attachment")
def save_attachment(
    box: Mailbox, uid: int, out: str, index: int | None = None, name: str | None = None, folder: str = ""
) -> Data:
    """`out` is a new file, or a folder: one that exists, or whose name ends in a slash."""
    from claude_mail.mail.attachments import safe_name

    found = one(box, uid, folder).reading.attachments
    # By the name as shown, since a match on the real one would confirm a guess at a secret in it.
    picked = [f for n, f in enumerate(found, 1) if index in (None, n) and name in (None, box.shown(f.name))]
    if len(picked) != 1:
        how_many = "several attachments; choose with --index" if picked else "no such attachment"
        raise Problem(f"mail {uid} has {how_many}: see `claude-mail attachments {uid}`")
    file = picked[0]
    box.require(file.content_type != "message/rfc822", "an attached mail is shown as text by `read`")
    path = files.expanded(out)
    if path.is_dir() or out.endswith("/"):
        path /= safe_name(box.shown(file.name))
    written = files.create(box, path, file.data)
    return {"path": str(Path.cwd() / path), "size": len(file.data), "changed": int(written)}
