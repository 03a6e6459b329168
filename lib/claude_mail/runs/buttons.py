"""Which buttons a mail of ours offers, and to whom."""

import base64
import os

from claude_mail.records import Button
from claude_mail.replies import answer
from claude_mail.runs.context import Context

_LONGEST_SUBJECT = 60  # a long link breaks in some clients


def new(
    context: Context, label: str, recipient: str, request: int, excused: str = ""
) -> tuple[Button, answer.Link]:
    """To store, and to draw. The mail that it opens passes the three locks like any other."""
    code = base64.b32encode(os.urandom(17)).decode()[:26]
    word, topic = label.lower(), " ".join(context.request.subject[:_LONGEST_SUBJECT].split())
    link = answer.Link(label, f"[ok:{context.settings.phrase}] {topic}".strip(), f"{word} {code}")
    return Button(code, word, recipient, topic, request, excused=excused), link
