"""What proves a mail's sender: one answer for the gate, `check` and the mailbox tools.

In order: a contact's pinned PGP key, a DKIM signature that we verify, our provider's stamp.
"""

from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.config.settings import Settings
from claude_mail.gate import dkim, pgp, shape, stamps
from claude_mail.gate.bodyhash import Body
from claude_mail.gate.dkim import Dkim
from claude_mail.gate.resolver import DnsOutage, Resolver
from claude_mail.gate.verdict import Trust
from claude_mail.mail.headers import Head
from claude_mail.text import one_line

MAX_SIGNATURES = 5
_DEFAULT_KEYS = {
    ".gappssmtp.com": "Google's default key: turn on DKIM for {} in the Admin console",
    ".onmicrosoft.com": "Microsoft's default key: turn on DKIM for {} in the Defender portal",
}


class Proof(NamedTuple):
    trust: Trust
    undecided: bool = False  # DNS or gpg is out, and a later try may prove the sender
    time: float | None = None  # when the mail was made, as far as that is proven
    cc_counts: bool = True  # false where To is signed and anyone could have added Cc
    recipients: Sequence[str] = ()  # those that only the sender can have named
    reply_signed: bool = False
    signed_part: bytes = b""  # under PGP

    @property
    def holds(self) -> bool:
        """Proton's marks never do: it is not known that a sender cannot write them."""
        return self.trust.level == "verified"


def trust_of(
    settings: Settings, raw: bytes, arrived: float, resolver: Resolver | None = None, whole: bool = True
) -> Trust:
    """For any mail. With `whole` false, `raw` is the header alone, and DKIM's method is `dkim-header`."""
    head = Head(raw)
    if fault := shape.fault(head):
        return Trust(evidence=fault)
    body = Body(raw, len(head.block)) if whole else None
    contact = settings.contacts.get(head.sender)
    if contact and contact.pgp_key and (trust := by_key(head, body, contact.pgp_key).trust).method:
        return trust
    return by_domain(head, body, arrived, settings, resolver or Resolver(settings.dns_server)).trust


def by_key(head: Head, body: Body | None, key: str) -> Proof:
    if body is None:
        return Proof(Trust(evidence="it is too large for its PGP signature to be checked: send less"))
    parts = pgp.signed_parts(head, body.raw)
    if not parts:
        cure = f"sign all of it with {key}, as PGP/MIME and without encrypting it"
        return Proof(Trust(evidence=f"the mail is not signed as its contact's pgp_key requires: {cure}"))
    try:
        signature = pgp.verify(*parts, key)
    except (pgp.NoGpg, OSError) as error:
        return Proof(Trust(evidence=str(error)), undecided=True)
    if not signature.ok:
        return Proof(Trust("untrusted", "pgp", f"bad PGP signature: {signature.problem}"))
    trust = Trust("verified", "pgp", f"good PGP signature by {key}", key)
    reply_signed = bool(head.in_reply_to) and Head(parts[0]).in_reply_to == head.in_reply_to
    named = Head(parts[0]).recipients
    return Proof(
        trust, time=signature.time, recipients=named, reply_signed=reply_signed, signed_part=parts[0]
    )


def by_domain(head: Head, body: Body | None, arrived: float, settings: Settings, resolver: Resolver) -> Proof:
    """The header must have passed `shape`."""
    domain = head.sender.partition("@")[2]
    every = dkim.of(head)
    # Any that the provider's DMARC may have rested on, siblings included. One too many only adds caution.
    related = [s for s in every if "." in s.domain and _within(s.domain, ".".join(domain.split(".")[-2:]))]
    weak = {s.position: why for s in related if (why := dkim.weakness(s, head, body))}
    usable = [s for s in related if s.position not in weak and _within(domain, s.domain)]
    failures: list[tuple[Dkim, Exception]] = []
    for signature in usable[:MAX_SIGNATURES]:
        try:
            dkim.verify(signature, head, body, arrived, resolver)
        except (dkim.Unproven, DnsOutage) as failure:
            failures.append((signature, failure))
        else:
            method, scope = ("dkim", "") if body else ("dkim-header", "; the body is unchecked")
            evidence = f"good DKIM signature by {signature.domain}{scope}"
            return _proof(Trust("verified", method, evidence, signature.domain), head, [signature])

    if weak:  # the provider passes weak signatures too, so its stamp adds nothing
        position, why = next(iter(weak.items()))
        cause = f"the DKIM signature of {one_line(every[position].domain, 100)} {why}"
        cause += ": have your mail server sign the whole mail with SHA-256"
    else:
        stamp = stamps.read(head, settings)
        if stamp.ok:
            return _proof(Trust("verified", "stamp", stamp.evidence, stamp.server), head, related)
        cause = _cause(domain, every, failures, stamp.evidence)
    if outage := next((failure for _, failure in failures if isinstance(failure, DnsOutage)), None):
        return Proof(Trust(evidence=str(outage)), undecided=True)
    if any(isinstance(failure, dkim.Broken) for _, failure in failures):
        return Proof(Trust("untrusted", "dkim", cause))
    if settings.provider.name == "proton" and _inside_proton(head):
        evidence = "marked end-to-end inside Proton; to give orders, send from another provider"
        return Proof(Trust("trusted", "proton", evidence))
    return Proof(Trust(evidence=cause))


def _within(domain: str, parent: str) -> bool:
    return domain == parent or domain.endswith(f".{parent}")


def _proof(trust: Trust, head: Head, relied_on: Sequence[Dkim]) -> Proof:
    """A stamp may rest on any of several signatures, so it proves only what each of them would.

    With none it rests on SPF: the mail came straight from the sender's servers, header and all.
    """
    covered = [name for name in ("to", "cc") if all(name in s.fields for s in relied_on)]
    return Proof(
        trust,
        recipients=[address for name in covered for address in head.addresses(name)],
        time=min((made for s in relied_on if (made := s.time(head)) is not None), default=head.date),
        cc_counts=all("cc" in s.fields or "to" not in s.fields for s in relied_on),
        reply_signed=all("in-reply-to" in s.fields for s in relied_on),
    )


def _cause(domain: str, every: Sequence[Dkim], failures: Sequence[tuple[Dkim, Exception]], stamp: str) -> str:
    if failures:
        signature, failure = failures[0]
        return one_line(f"the DKIM signature of {signature.domain} {failure}; {stamp}")
    for ending, advice in _DEFAULT_KEYS.items():
        if any(signature.domain.endswith(ending) for signature in every):
            return f"{stamp}, and the mail is signed only with {advice.format(domain)}"
    others = f" (only one of {one_line(every[0].domain, 100)})" if every else ""
    return (
        f"there is no DKIM signature of {domain}{others}, and {stamp}. If the mail is yours, turn on DKIM "
        f"for {domain}, or keep the bot's mailbox at another provider than your own"
    )


def _inside_proton(head: Head) -> bool:
    """Mail from outside is stamped on its way in, whatever else its sender wrote."""
    marks = head.all("x-pm-origin"), head.all("x-pm-content-encryption")
    return marks == (["internal"], ["end-to-end"]) and not head.all("authentication-results")
