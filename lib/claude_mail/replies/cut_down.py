"""A stored reply that a server refused, made small enough to try once more.

It works on the mail's bytes, so it serves a reply of any version or template. Our own lines are never cut:
a go must not approve more than the mail showed.
"""

import re
from itertools import groupby
from pathlib import Path

from claude_mail import templates
from claude_mail.errors import Problem
from claude_mail.mail import attachments, mime
from claude_mail.mail.compose import Composed, recompose
from claude_mail.mail.content import Attachment
from claude_mail.replies import inert
from claude_mail.replies.answer import UNCLIPPED
from claude_mail.replies.halves import EXCERPT
from claude_mail.text import one_line


def without_files(raw: bytes, why: str, keep_in: Path, new_id: bool, public: bool = False) -> Composed | None:
    """None if nothing can be left out. `why` is the server's words, already redacted.

    The `public` is told of no server and no folder of ours.
    """
    mail = mime.parse(raw)
    body, *parts = mail.children if mail.type == "multipart/mixed" else [mail]
    halves = {half.type: half.text() for half in body.children or [body]}
    text, html = halves.get("text/plain", ""), halves.get("text/html", "")
    files = [Attachment(part.name, "application/octet-stream", part.data()) for part in parts]

    short = _cut(text) if not files or body.end - body.start > UNCLIPPED else text
    if is_cut := short != text:
        files.append(Attachment("reply.txt", "text/plain", text.encode()))
    if not files:
        return None

    try:
        names = [path.name for path in attachments.save(files, keep_in, str)]
        place = f"What was left out is on the machine, in {keep_in}"
    except Problem as problem:  # the words must still go
        names, place = [file.name for file in files], f"What was left out could not be kept: {problem}"
    if public:
        short += "\n\n[This reply was too long for a mail server, so it was shortened.]"
        return recompose(mail.head, short, "", new_id)
    values = {
        "title": "Sent again, shortened" if is_cut else "Sent again without its files",
        "why": inert.prose(one_line(why)),
        "place": inert.prose(one_line(place, 2000)),
        "names": [inert.prose(one_line(name)) for name in names],
    }
    if html:
        page = "" if is_cut else html
        note = templates.render("resent.html.j2", None, text=short if is_cut else "", **values)
        opening = re.search(r"(?i)<body[^>]*>(?:<div style=[^>]*>)?", page)
        at = opening.end() if opening else 0
        html = page[:at] + note + page[at:]
    return recompose(mail.head, templates.render("resent.txt.j2", None, text=short, **values), html, new_id)


def _cut(text: str) -> str:
    stretches = groupby(text.split("\n"), lambda line: line.startswith(inert.BAR))
    joined = ((ours, "\n".join(lines)) for ours, lines in stretches)
    return "\n".join(part if ours else inert.shortened(part, 2 * EXCERPT) for ours, part in joined)
