"""The gate: every rule that a mail must pass before anything runs, cheapest first.

`screen` needs only the header and asks no server. `judge` repeats it, then proves the sender.
Neither changes anything: the caller records a passed mail's digests.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.gate import automatic, shape
from claude_mail.gate.resolver import Resolver
from claude_mail.gate.routing import Router
from claude_mail.gate.verdict import Check, Fate, Trust, Verdict
from claude_mail.mail.headers import Head

if TYPE_CHECKING:
    from claude_mail.gate.bodyhash import Body
    from claude_mail.gate.trust import Proof

_ADDRESSED = Check("recipient", True, "addressed to the bot")
_ONLY_IN_CC = Check("recipient", False, "the bot is only in Cc, which is not signed: put it in To")
_SIGNED_FOR_OTHERS = Check("recipient", False, "the signed part is addressed to somebody else")
_SIGNED_FOR_NOBODY = Check(
    "recipient",
    False,
    "nothing signed shows that it is for the bot: put its address or the phrase in the text",
)
_REPLAYED = Check("replay", False, "the same mail was taken before: to ask again, write a new one")


class Memory(Protocol):
    def seen(self, digests: Sequence[str]) -> bool:
        """Whether a mail with any of these has passed before."""

    def ours(self, message_id: str) -> bool:
        """Whether we sent it."""

    def desk_of(self, sender: str, message_ids: Sequence[str]) -> str | None:
        """The desk of this sender's thread that holds any of these."""


class _Route(NamedTuple):
    desk: Desk | None  # none admits the sender
    refusal: Fate  # what becomes of the mail if a lock stays shut


class Gate:
    def __init__(self, settings: Settings, memory: Memory, resolver: Resolver | None = None) -> None:
        self._settings, self._memory = settings, memory
        self._resolver = resolver or Resolver(settings.dns_server)
        self._router = Router(settings)

    def warm_up(self) -> None:
        """Import what `judge` needs, at a moment when the caller would only be waiting."""
        import dnslib  # noqa: F401

        from claude_mail.gate import (
            dkim,
            replay,  # noqa: F401
        )

        dkim.library()

    def screen(self, head: Head) -> Verdict | None:
        """A refusal, or None when the body is worth fetching."""
        route = self._route(head)
        checks = []
        for check in self._header_checks(head, route.desk):
            checks.append(check)
            if check.ok is False:
                return _verdict(head, route, checks, Trust())
        return None

    def judge(self, raw: bytes, arrived: float, whole: bool = True, thorough: bool = False) -> Verdict:
        """With `whole` false, `raw` is the header of a mail too large to fetch: a pass then means that
        the sender may be told so, and there is no content. `thorough` goes on after a lock stays shut.
        """
        head = Head(raw)
        if not thorough and (refusal := self.screen(head)):
            return refusal
        route = self._route(head)
        checks = {check.lock: check for check in self._header_checks(head, route.desk)}
        if not checks["shape"].ok:
            checks["auth"] = Check("auth", False, "a malformed header proves nothing")
            return _verdict(head, route, checks.values(), Trust())

        from claude_mail.gate import bodyhash, replay

        body = bodyhash.Body(raw, len(head.block)) if whole else None
        proof, checks["auth"] = self._prove(head, body, arrived)
        if checks["recipient"].ok and proof.holds:
            checks["recipient"] = self._meant_for_us(head, body, arrived, proof, route.desk)
        checks["age"] = replay.age(proof, arrived)
        digests = replay.digests(head, body, proof)
        checks["replay"] = (
            _REPLAYED if self._memory.seen(digests) else Check("replay", True, "not seen before")
        )

        verdict = _verdict(head, route, checks.values(), proof.trust)
        if verdict.fate is not Fate.PASS:
            return verdict
        return verdict._replace(
            digests=digests,
            content=proof.signed_part or (raw if whole else b""),
            reply_signed=proof.reply_signed,
            subject=Head(proof.signed_part).subject if proof.signed_part else head.subject,
        )

    def _route(self, head: Head) -> _Route:
        router, sender = self._router, head.sender
        contact = self._settings.contacts.get(sender)
        gives_orders = contact is not None and "x" in contact.permissions
        refusal = Fate.LEAVE if contact and not gives_orders else Fate.IGNORE
        if not gives_orders and not router.answer_desks:
            return _Route(None, refusal)

        recipients, desk = router.ours(head.recipients), None
        if sender and any(router.admits(each, sender) for each in self._settings.desks):
            name = self._memory.desk_of(sender, head.references) if head.references else None
            desk = None if name is None else self._settings.desk(name)
            desk = desk or router.first_match(sender, recipients, head.subject)
        if desk and desk.kind == "answer":
            refusal = Fate.LEAVE
        elif router.names_answer_desk(recipients, head.subject) and not (
            desk and self._has_phrase(head.subject)
        ):
            refusal = Fate.LEAVE  # no order, so a person should see it
        return _Route(desk if desk and router.admits(desk, sender) else None, refusal)

    def _header_checks(self, head: Head, desk: Desk | None) -> Iterator[Check]:
        """One at a time, so that `screen` pays only for those it needs."""
        if head.sender:
            yield self._allowlist(head.sender, desk)
        fault = shape.fault(head)
        yield Check("shape", not fault, fault or "a well-formed header")
        if not head.sender:
            yield Check("allowlist", False, "there is no one sender to look up")

        if desk and desk.kind == "answer":
            yield Check("phrase", None, "an answer desk needs none")
        elif self._has_phrase(head.subject):
            yield Check("phrase", True, "in the subject")
        else:
            yield Check("phrase", False, "the subject lacks the phrase: add [ok:…] with SECRET_PHRASE in it")

        mark = "we sent it ourselves" if self._is_own_mail(head) else automatic.mark(head)
        yield Check("automatic", not mark, f"automatic mail: {mark}" if mark else "no sign of a robot")

        if self._router.ours(head.recipients, desk):
            yield _ADDRESSED
        else:
            cause = f"{self._settings.address} is in neither To nor Cc"
            yield Check("recipient", False, f"{cause}: if the bot has another address, set MAIL_ALIASES")

    def _allowlist(self, sender: str, desk: Desk | None) -> Check:
        contact = self._settings.contacts.get(sender)
        if desk:
            detail = f"may write to desk {desk.name}" if desk.name else "may give orders"
        elif contact is None:
            detail = "is not in ALLOWED_SENDERS, nor a contact with x"
        elif "x" in contact.permissions:
            detail = "is not among the senders of this thread's desk: start a new thread"
        else:
            detail = "is a contact without x, so gives no orders"
        return Check("allowlist", desk is not None, f"{sender} {detail}")

    def _is_own_mail(self, head: Head) -> bool:
        # With a MAIL_FOLDER of its own, the bot's address may be the owner's too.
        if self._router.is_own(head.sender) and not self._settings.contacts.may(head.sender, "x"):
            return True
        return bool(head.message_id) and self._memory.ours(head.message_id)

    def _has_phrase(self, text: str) -> bool:
        """It ignores case just as the redactor does, so that no spelling that opens the lock is let out."""
        return bool(re.search(re.escape(self._settings.phrase), text, re.IGNORECASE))

    def _prove(self, head: Head, body: "Body | None", arrived: float) -> tuple["Proof", Check]:
        """Lock 3. A pinned key binds its contact whatever REQUIRE_AUTH_PASS says."""
        from claude_mail.gate import trust

        contact = self._settings.contacts.get(head.sender)
        if contact and contact.pgp_key:
            proof = trust.by_key(head, body, contact.pgp_key)
        else:
            proof = trust.by_domain(head, body, arrived, self._settings, self._resolver)
            if not self._settings.require_auth:
                waived = proof._replace(cc_counts=True, reply_signed=True)
                return waived, Check("auth", None, f"REQUIRE_AUTH_PASS is off ({proof.trust.evidence})")
        return proof, Check("auth", proof.holds, proof.trust.evidence, proof.undecided)

    def _meant_for_us(
        self, head: Head, body: "Body | None", arrived: float, proof: "Proof", desk: Desk | None
    ) -> Check:
        """A genuine mail to somebody else stays genuine when it is sent on to us."""
        from claude_mail.gate import trust

        if not proof.signed_part:
            in_to = self._router.ours(head.addresses("to"), desk)
            return _ADDRESSED if proof.cc_counts or in_to else _ONLY_IN_CC
        if named := Head(proof.signed_part).recipients:
            return _ADDRESSED if self._router.ours(named, desk) else _SIGNED_FOR_OTHERS
        if self._mentions_us(proof.signed_part, head.sender):
            return _ADDRESSED
        envelope = trust.by_domain(head, body, arrived, self._settings, self._resolver)
        if envelope.undecided:
            return Check("recipient", False, envelope.trust.evidence, undecided=True)
        return (
            self._meant_for_us(head, body, arrived, envelope, desk) if envelope.holds else _SIGNED_FOR_NOBODY
        )

    def _mentions_us(self, part: bytes, sender: str) -> bool:
        from claude_mail.mail import content

        text = Head(part).subject
        with suppress(content.Unreadable):
            text = " ".join([text, *content.read(part).text.split()])
        words = (word.strip(".") for word in re.findall(r"[\w.+@-]+", text.lower()) if "@" in word)
        # Where the bot shares its owner's address, every commit that they sign would name it.
        return self._has_phrase(text) or any(self._router.is_own(word) for word in words if word != sender)


def _verdict(head: Head, route: _Route, checks: Iterable[Check], trust: Trust) -> Verdict:
    """A mail is deferred only when nothing else is wrong with it."""
    made = tuple(checks)
    shut = min(
        (check for check in made if check.ok is False), key=lambda check: check.undecided, default=None
    )
    if shut is None:
        return Verdict(Fate.PASS, "", trust.evidence, made, trust, head.sender, route.desk)
    fate = Fate.DEFER if shut.undecided else route.refusal
    return Verdict(fate, shut.lock, shut.detail, made, trust, head.sender, route.desk)
