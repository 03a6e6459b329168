"""What the gate says of a mail, as plain values."""

from enum import Enum
from typing import NamedTuple

from claude_mail.config.desks import Desk


class Fate(Enum):
    PASS = "pass"
    IGNORE = "ignore"  # mark it seen and send nothing
    DEFER = "defer"  # it cannot be judged now: keep it unseen for a later pass
    LEAVE = "leave"  # no request: keep it unseen for a person


class Check(NamedTuple):
    lock: str  # allowlist, phrase, auth, shape, recipient, automatic, replay or age
    ok: bool | None  # None: it does not apply
    detail: str
    undecided: bool = False  # it is shut only because DNS or gpg is out


ADDRESSED = Check("recipient", True, "addressed to the bot")
PHRASE_IN_ADDRESS = Check("phrase", True, "in the bot's plus-address")


class Trust(NamedTuple):
    level: str = "unverified"  # or trusted, verified, untrusted
    method: str = ""  # pgp, dkim, dkim-header (the body was not at hand), stamp or proton
    evidence: str = "not checked"
    signer: str = ""  # a key's fingerprint, a signing domain or the provider's id

    @property
    def shows_sender(self) -> bool:
        """Enough for an agent to read the mail as that sender's. Giving orders takes `Proof.holds`."""
        return self.level in ("verified", "trusted")

    @property
    def summary(self) -> str:
        return f"{self.level}: {self.evidence}"


class Verdict(NamedTuple):
    fate: Fate
    lock: str = ""  # the first that stayed shut
    reason: str = ""  # its cause and cure, which never quote the subject
    checks: tuple[Check, ...] = ()
    trust: Trust = Trust()
    sender: str = ""
    desk: Desk | None = None
    # The rest is filled in only for a mail that passes.
    digests: tuple[str, ...] = ()  # to remember against replays; the first names the content
    content: bytes = b""  # what the agent may see: the mail, or under PGP only the signed part
    reply_signed: bool = False  # nobody but the sender can have chosen In-Reply-To
    phrase_in_address: bool = False  # and not in the subject, so that of our reply must gain it
    subject: str = ""  # what the agent may see of it, phrase not yet removed: under PGP, only a signed one
