"""The gate: every rule that a mail must pass before anything runs, cheapest first.

`screen` needs only the header and asks no server. `judge` repeats it, then proves the sender.
Neither changes anything: the caller records a passed mail's digests.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.gate import automatic, shape
from claude_mail.gate.routing import Router
from claude_mail.gate.verdict import ADDRESSED, PHRASE_IN_ADDRESS, Check, Fate, Trust, Verdict
from claude_mail.mail.headers import Head

if TYPE_CHECKING:
    from claude_mail.gate.proving import Prover
    from claude_mail.gate.resolver import Resolver

_REPLAYED = Check("replay", False, "the same mail was taken before: to ask again, write a new one")


class Memory(Protocol):
    def seen(self, digests: Sequence[str]) -> bool:
        """Whether a mail with any of these has passed before."""

    def ours(self, message_id: str) -> bool:
        """Whether we sent it."""

    def desk_of(self, sender: str, message_ids: Sequence[str]) -> str | None:
        """The desk of this sender's thread that holds any of these."""


class _Admission(NamedTuple):
    desk: Desk | None  # none admits the sender
    refusal: Fate  # what becomes of the mail if a lock stays shut


class Gate:
    def __init__(self, settings: Settings, memory: Memory, resolver: "Resolver | None" = None) -> None:
        self._settings, self._memory = settings, memory
        self._resolver, self._router = resolver, Router(settings)
        self._prover: Prover | None = None

    def warm_up(self) -> "Prover":
        """Import all that `judge` needs. A pass that sees only strangers' mail does without."""
        from claude_mail.gate.proving import Prover

        self._prover = self._prover or Prover(self._settings, self._router, self._resolver)
        return self._prover

    def screen(self, head: Head) -> Verdict | None:
        """A refusal, or None when the body is worth fetching."""
        admission = self._admission(head)
        checks = []
        for check in self._header_checks(head, admission.desk):
            checks.append(check)
            if check.ok is False:
                return _verdict(head, admission, checks, Trust())
        return None

    def judge(self, raw: bytes, arrived: float, whole: bool = True, thorough: bool = False) -> Verdict:
        """With `whole` false, `raw` is the header of a mail too large to fetch: a pass then means that
        the sender may be told so, and there is no content. `thorough` goes on after a lock stays shut.
        """
        head = Head(raw)
        if not thorough and (refusal := self.screen(head)):
            return refusal
        admission = self._admission(head)
        checks = {check.lock: check for check in self._header_checks(head, admission.desk)}
        if not checks["shape"].ok:
            checks["auth"] = Check("auth", False, "a malformed header proves nothing")
            return _verdict(head, admission, checks.values(), Trust())

        proof, checks, digests = self.warm_up().check(
            head, raw if whole else None, arrived, admission.desk, checks
        )
        checks["replay"] = (
            _REPLAYED if self._memory.seen(digests) else Check("replay", True, "not seen before")
        )

        verdict = _verdict(head, admission, checks.values(), proof.trust)
        if verdict.fate is not Fate.PASS:
            return verdict
        return verdict._replace(
            digests=digests,
            content=proof.signed_part or (raw if whole else b""),
            reply_signed=proof.reply_signed,
            phrase_in_address=checks["phrase"] == PHRASE_IN_ADDRESS,
            subject=Head(proof.signed_part).subject if proof.signed_part else head.subject,
        )

    def _admission(self, head: Head) -> _Admission:
        router, sender = self._router, head.sender
        contact = self._settings.contacts.get(sender)
        gives_orders = contact is not None and "x" in contact.permissions
        refusal = Fate.LEAVE if contact and not gives_orders else Fate.IGNORE
        if not gives_orders and not router.answer_desks:
            return _Admission(None, refusal)

        recipients, desk = router.ours(head.recipients), None
        if sender and any(router.admits(each, sender) for each in self._settings.desks):
            name = self._memory.desk_of(sender, head.references) if head.references else None
            desk = None if name is None else self._settings.desk(name)
            desk = desk or router.first_match(sender, recipients, head.subject)
        if desk and desk.kind == "answer":
            refusal = Fate.LEAVE
        elif router.names_answer_desk(recipients, head.subject) and not (
            desk and (router.has_phrase(head.subject) or router.phrase_among(recipients))
        ):
            refusal = Fate.LEAVE  # no order, so a person should see it
        return _Admission(desk if desk and router.admits(desk, sender) else None, refusal)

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
        elif self._router.has_phrase(head.subject):
            yield Check("phrase", True, "in the subject")
        elif self._router.phrase_among(head.recipients):
            yield PHRASE_IN_ADDRESS
        else:
            yield Check("phrase", False, "the subject lacks the phrase: add [ok:…] with SECRET_PHRASE in it")

        mark = "we sent it ourselves" if self._is_own_mail(head) else automatic.mark(head)
        yield Check("automatic", not mark, f"automatic mail: {mark}" if mark else "no sign of a robot")

        if self._router.ours(head.recipients, desk):
            yield ADDRESSED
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


def _verdict(head: Head, admission: _Admission, checks: Iterable[Check], trust: Trust) -> Verdict:
    """A mail is deferred only when nothing else is wrong with it."""
    made = tuple(checks)
    shut = min(
        (check for check in made if check.ok is False), key=lambda check: check.undecided, default=None
    )
    if shut is None:
        return Verdict(Fate.PASS, "", trust.evidence, made, trust, head.sender, admission.desk)
    fate = Fate.DEFER if shut.undecided else admission.refusal
    return Verdict(fate, shut.lock, shut.detail, made, trust, head.sender, admission.desk)
