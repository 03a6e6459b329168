"""A signature stays good when a mail is sent again, so a request must be both fresh and new.

The journal must remember digests for longer than `MAX_AGE`.
"""

import hashlib

from claude_mail.gate.bodyhash import Body
from claude_mail.gate.dkim import CLOCK_SLACK
from claude_mail.gate.trust import Proof
from claude_mail.gate.verdict import Check
from claude_mail.mail.headers import Head
from claude_mail.text import duration

MAX_AGE = 72 * 3600


def age(proof: Proof, arrived: float) -> Check:
    """Against arrival, not now: a laptop may sleep for a week."""
    if proof.time is None:
        return Check("age", None, "it has no proven date")
    early = arrived - proof.time
    if early > MAX_AGE:
        return Check("age", False, f"it is dated {duration(early)} before it arrived, too old: send it anew")
    if -early > CLOCK_SLACK:
        return Check(
            "age", False, f"it is dated {duration(-early)} after it arrived: check the sender's clock"
        )
    return Check("age", True, "fresh when it arrived")


def digests(head: Head, body: Body | None, proof: Proof) -> tuple[str, ...]:
    """Names for the mail, of which a copy keeps at least one. No sender can use up another's."""
    if proof.signed_part:
        # A text signature still holds when line ends change. Its time tells a second "go" from a copy.
        text = hashlib.sha256(proof.signed_part.translate(None, b" \t\r\n\0")).digest()
        names = [_digest("pgp", proof.trust.signer, proof.time, text)]
    else:
        # Neither Message-ID nor Content-Type is in these, because some providers leave them unsigned.
        text = body.hash(relaxed=True) if body else b""
        times = dict.fromkeys((head.date, head.date if proof.time is None else float(proof.time)))
        names = [_digest("content", head.sender, time, head.subject, text) for time in times]
        if times == {None: None} and head.message_id:
            names = []  # with no date, the same words twice are told apart by Message-ID alone
    if head.message_id:
        names.append(_digest("id", head.sender, head.message_id))
    return tuple(names)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
