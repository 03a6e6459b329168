"""Headers that two readers could read differently. A signature over such a mail proves nothing."""

import re

from claude_mail.mail.headers import MAX_HEAD_BYTES, Head

MAX_HEAD_LINES = 5000  # dkimpy's time grows with their square
MAX_DKIM_FIELDS = 50
# DKIM signs the last of a repeated field, and other readers take the first.
_SINGLE = "From Subject To Cc Date Message-ID In-Reply-To References Content-Type Content-Transfer-Encoding"


def fault(head: Head) -> str:
    """What is wrong with the header, or nothing."""
    block = head.block
    if len(block) > MAX_HEAD_BYTES or block.count(b"\n") > MAX_HEAD_LINES:
        return (
            f"the header is over {MAX_HEAD_BYTES // 1024} KB or {MAX_HEAD_LINES:,} lines: start a new thread"
        )
    if b"\0" in block or block.count(b"\r") != block.count(b"\r\n"):
        return "the header holds a NUL or a bare carriage return, which no mail client writes"
    if block.startswith((b" ", b"\t")) or re.search(rb"(?m)^(?![!-9;-~]++:|[ \t]|\r?$)", block):
        return "the header holds a line that is not a field, which no mail client writes"
    if repeated := next((name for name in _SINGLE.split() if len(head.all(name.lower())) > 1), ""):
        return f"the header has more than one {repeated} field: send it with one"
    if len(head.all("dkim-signature")) > MAX_DKIM_FIELDS:
        return f"the header has more than {MAX_DKIM_FIELDS} DKIM signatures, which no mail server writes"
    if not head.sender:
        return "From is not exactly one plain address: send it as `Name <you@example.org>`"
    return ""
