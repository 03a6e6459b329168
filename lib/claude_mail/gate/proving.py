"""The gate's checks that rest on a proof of the sender. They need the body, and the heavy libraries."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.gate import replay, trust
from claude_mail.gate.bodyhash import Body
from claude_mail.gate.resolver import Resolver
from claude_mail.gate.routing import Router
from claude_mail.gate.trust import Proof
from claude_mail.gate.verdict import ADDRESSED, PHRASE_IN_ADDRESS, Check
from claude_mail.mail import content
from claude_mail.mail.headers import Head

_PHRASE_UNSIGNED = Check(
    "phrase",
    False,
    "the phrase is only in an address that the signature does not cover: put it in the subject",
)
_ONLY_IN_CC = Check("recipient", False, "the bot is only in Cc, which is not signed: put it in To")
_SIGNED_FOR_OTHERS = Check("recipient", False, "the signed part is addressed to somebody else")
_SIGNED_FOR_NOBODY = Check(
    "recipient",
    False,
    "nothing signed shows that it is for the bot: put its address or the phrase in the text",
)


class Proven(NamedTuple):
    proof: Proof
    checks: dict[str, Check]
    digests: tuple[str, ...]


class Prover:
    def __init__(self, settings: Settings, router: Router, resolver: Resolver | None) -> None:
        self._settings, self._router = settings, router
        self._resolver = resolver or Resolver(settings.dns_server)

    def check(
        self, head: Head, raw: bytes | None, arrived: float, desk: Desk | None, so_far: Mapping[str, Check]
    ) -> Proven:
        """`raw` is the whole mail, if it is at hand. `so_far` is what the header alone has shown."""
        body, checks = Body(raw, len(head.block)) if raw else None, dict(so_far)
        proof, checks["auth"] = self._prove(head, body, arrived)
        if checks["recipient"].ok and proof.holds:
            checks["recipient"] = self._meant_for_us(head, body, arrived, proof, desk)
        if checks["phrase"] == PHRASE_IN_ADDRESS and checks["auth"].ok is not False:
            checks["phrase"] = self._phrase_is_signed(head, body, arrived, proof)
        checks["age"] = replay.age(proof, arrived)
        return Proven(proof, checks, replay.digests(head, body, proof))

    def _phrase_is_signed(self, head: Head, body: Body | None, arrived: float, proof: Proof) -> Check:
        """Or whoever knows the phrase could send any genuine mail on to us, as an order."""
        if proof.signed_part and not proof.recipients:
            proof = trust.by_domain(head, body, arrived, self._settings, self._resolver)
        if self._router.phrase_among(proof.recipients):
            return PHRASE_IN_ADDRESS
        return _PHRASE_UNSIGNED._replace(undecided=proof.undecided)

    def _prove(self, head: Head, body: Body | None, arrived: float) -> tuple[Proof, Check]:
        """Lock 3. A pinned key binds its contact whatever REQUIRE_AUTH_PASS says."""
        contact = self._settings.contacts.get(head.sender)
        if contact and contact.pgp_key:
            proof = trust.by_key(head, body, contact.pgp_key)
        else:
            proof = trust.by_domain(head, body, arrived, self._settings, self._resolver)
            if not self._settings.require_auth:
                waived = proof._replace(cc_counts=True, recipients=head.recipients, reply_signed=True)
                return waived, Check("auth", None, f"REQUIRE_AUTH_PASS is off ({proof.trust.evidence})")
        return proof, Check("auth", proof.holds, proof.trust.evidence, proof.undecided)

    def _meant_for_us(
        self, head: Head, body: Body | None, arrived: float, proof: Proof, desk: Desk | None
    ) -> Check:
        """A genuine mail to somebody else stays genuine when it is sent on to us."""
        if not proof.signed_part:
            in_to = self._router.ours(head.addresses("to"), desk)
            return ADDRESSED if proof.cc_counts or in_to else _ONLY_IN_CC
        if proof.recipients:
            return ADDRESSED if self._router.ours(proof.recipients, desk) else _SIGNED_FOR_OTHERS
        if self._mentions_us(proof.signed_part, head.sender):
            return ADDRESSED
        envelope = trust.by_domain(head, body, arrived, self._settings, self._resolver)
        if envelope.undecided:
            return Check("recipient", False, envelope.trust.evidence, undecided=True)
        return (
            self._meant_for_us(head, body, arrived, envelope, desk) if envelope.holds else _SIGNED_FOR_NOBODY
        )

    def _mentions_us(self, part: bytes, sender: str) -> bool:
        text = Head(part).subject
        with suppress(content.Unreadable):
            text = " ".join([text, *content.read(part).text.split()])
        words = (word.strip(".") for word in re.findall(r"[\w.+@-]+", text.lower()) if "@" in word)
        # Where the bot shares its owner's address, every commit that they sign would name it.
        return self._router.has_phrase(text) or any(
            self._router.is_own(word) for word in words if word != sender
        )
