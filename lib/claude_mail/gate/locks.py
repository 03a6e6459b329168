"""The gate: every rule that a mail must pass before anything runs, cheapest first.

`screen` needs only the header and asks no server. `judge` repeats it, then proves the sender.
Neither changes anything: the caller records a passed mail's digests.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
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

        from claude_mail.gate import replay, signatures  # noqa: F401

        signatures.library()

    def screen(self, head: Head) -> Verdict | None:
        """A refusal, or None when the body is worth fetching."""
        route = self._route(head)
        checks = []
        for check in self._header_checks(head, route.desk):
            checks.append(check)
            if check.ok is False:
                return _refusal(head, route, checks, Trust())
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
            return _refusal(head, route, list(checks.values()), Trust())

        from claude_mail.gate import bodyhash, replay

        body = bodyhash.Body(raw, len(head.block)) if whole else None
        proof, checks["auth"] = self._prove(head, body, arrived)
        if checks["recipient"].ok and proof.holds and (unbound := self._unbound(head, body, arrived, proof)):
            checks["recipient"] = Check("recipient", False, unbound)
        checks["age"] = replay.age(proof, arrived)
        digests = replay.digests(head, body, proof)
        seen = self._memory.seen(digests)
        detail = (
            "the same mail was taken before: to ask again, write a new one" if seen else "not seen before"
        )
        checks["replay"] = Check("replay", not seen, detail)

        made = tuple(checks.values())
        if any(check.ok is False for check in made):
            return _refusal(head, route, made, proof.trust)
        if proof.undecided:
            return Verdict(
                Fate.DEFER, "auth", proof.trust.evidence, made, proof.trust, head.sender, route.desk
            )
        verdict = Verdict(
            Fate.PASS, "", proof.trust.evidence, made, proof.trust, head.sender, route.desk, digests
        )
        return verdict._replace(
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

        recipients = router.ours(head.addresses("to") + head.addresses("cc"))
        known = gives_orders or any(desk.serves(sender) for desk in router.answer_desks)
        name = self._memory.desk_of(sender, head.references) if known and head.references else None
        desk = None if name is None else self._settings.desk(name)
        desk = desk or (router.first_match(sender, recipients, head.subject) if sender else None)
        is_order = desk is not None and desk.kind == "work" and self._has_phrase(head.subject)
        if (desk and desk.kind == "answer") or (
            not is_order and router.answer_desk_for(recipients, head.subject)
        ):
            refusal = Fate.LEAVE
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

        mark = self._own_mail(head) or automatic.mark(head)
        yield Check("automatic", not mark, f"automatic mail: {mark}" if mark else "no sign of a robot")

        addressed = bool(self._router.ours(head.addresses("to") + head.addresses("cc")))
        cure = (
            f"{self._settings.address} is in neither To nor Cc: if it has another address, set MAIL_ALIASES"
        )
        yield Check("recipient", addressed, "addressed to the bot" if addressed else cure)

    def _allowlist(self, sender: str, desk: Desk | None) -> Check:
        if desk:
            return Check(
                "allowlist",
                True,
                f"{sender} is a sender of desk {desk.name}" if desk.name else f"{sender} may give orders",
            )
        contact = self._settings.contacts.get(sender)
        if contact is None:
            cause = "is not in ALLOWED_SENDERS, nor a contact with x"
        elif "x" in contact.permissions:
            cause = "is not among the senders of this thread's desk: start a new thread"
        else:
            cause = "is a contact without x, so gives no orders"
        return Check("allowlist", False, f"{sender} {cause}")

    def _own_mail(self, head: Head) -> str:
        # With a MAIL_FOLDER of its own, the bot's address may be the owner's too.
        from_us = self._router.is_own(head.sender) and not self._settings.contacts.may(head.sender, "x")
        return (
            "we sent it ourselves"
            if from_us or (head.message_id and self._memory.ours(head.message_id))
            else ""
        )

    @cached_property
    def _phrase(self) -> re.Pattern[str]:
        """It ignores case just as the redactor does, so that no spelling that opens the lock is let out."""
        return re.compile(re.escape(self._settings.phrase), re.IGNORECASE)

    def _has_phrase(self, text: str) -> bool:
        return bool(self._phrase.search(text))

    def _prove(self, head: Head, body: "Body | None", arrived: float) -> tuple["Proof", Check]:
        """Lock 3. A pinned key binds its contact whatever REQUIRE_AUTH_PASS says."""
        from claude_mail.gate import trust

        contact = self._settings.contacts.get(head.sender)
        if contact and contact.pgp_key:
            proof = trust.by_key(head, body, contact.pgp_key)
        else:
            proof = trust.by_domain(head, body, arrived, self._settings, self._resolver)
            if not self._settings.require_auth:
                waived = proof._replace(undecided=False, cc_counts=True, reply_signed=True)
                return waived, Check("auth", None, f"REQUIRE_AUTH_PASS is off ({proof.trust.evidence})")
        return proof, Check("auth", None if proof.undecided else proof.holds, proof.trust.evidence)

    def _unbound(self, head: Head, body: "Body | None", arrived: float, proof: "Proof") -> str:
        """Why this could be a genuine mail to somebody else that was sent on to us, or nothing."""
        from claude_mail.gate import trust
        from claude_mail.mail import reading

        if not proof.signed_part:
            if proof.cc_counts or self._router.ours(head.addresses("to")):
                return ""
            return "the bot is only in Cc, which the sender's provider does not sign: put it in To"
        inner = Head(proof.signed_part)
        if named := inner.addresses("to") + inner.addresses("cc"):
            return "" if self._router.ours(named) else "the signed part is addressed to somebody else"
        with suppress(reading.Unreadable):
            text = " ".join(f"{inner.subject} {reading.read(proof.signed_part).text}".split())
            if self._has_phrase(text) or any(
                map(self._router.is_own, re.findall(r"[\w.+@-]++", text.lower()))
            ):
                return ""
        envelope = trust.by_domain(head, body, arrived, self._settings, self._resolver)
        if envelope.holds:
            return self._unbound(head, body, arrived, envelope)
        return "nothing signed shows that it is for the bot: put the phrase or its address in the text"


def _refusal(head: Head, route: _Route, checks: Sequence[Check], trust: Trust) -> Verdict:
    shut = next(check for check in checks if check.ok is False)
    return Verdict(route.refusal, shut.lock, shut.detail, tuple(checks), trust, head.sender, route.desk)
