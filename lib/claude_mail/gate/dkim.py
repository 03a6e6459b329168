"""DKIM signatures of the sender's domain: our policy, then dkimpy's cryptography.

dkimpy alone accepts any domain, `l=`, SHA-1, an unsigned From and a testing key, and it judges
expiry by today's clock. So it is given one signature at a time, after the rules here.
"""

import binascii
import re
from typing import NamedTuple

import dkim

from claude_mail.gate.bodyhash import Body
from claude_mail.gate.resolver import Resolver
from claude_mail.mail.headers import Head

CLOCK_SLACK = 3600
# All far above real use. They bound dkimpy's quadratic patterns and its arithmetic.
_MAX_SIGNATURE_BYTES, _MAX_SIGNED_FIELDS, _MAX_KEY_BYTES = 8192, 200, 2048
_MAX_PREAMBLE_BYTES = 1000


class Unproven(Exception):
    """The signature proves nothing. The message says why."""


class Broken(Unproven):
    """The signature does not fit the mail."""


class Dkim(NamedTuple):
    """One DKIM-Signature field, as yet unchecked."""

    position: int
    tags: dict[str, str]

    @property
    def domain(self) -> str:
        return self.tags.get("d", "").lower()

    @property
    def fields(self) -> list[str]:
        return self.tags.get("h", "").lower().split(":")

    def number(self, tag: str) -> int | None:
        return int(self.tags[tag]) if re.fullmatch("[0-9]{1,12}", self.tags.get(tag, "")) else None

    def time(self, head: Head) -> float | None:
        """When it was made, by what it signs."""
        return head.date if "date" in self.fields and head.date is not None else self.number("t")


def of(head: Head) -> list[Dkim]:
    return [Dkim(position, _tags(value)) for position, value in enumerate(head.all("dkim-signature"))]


def weakness(signature: Dkim, head: Head, body: Body | None) -> str:
    """Why it would prove too little even if it were good, or nothing."""
    if "l" in signature.tags:
        return "covers only part of the body (l=)"
    if signature.tags.get("a") not in ("rsa-sha256", "ed25519-sha256"):
        return "uses neither rsa-sha256 nor ed25519-sha256"  # RFC 8301 forbids SHA-1
    if not {"from", "subject"} <= set(signature.fields):
        return "does not cover both From and Subject"
    if signature.time(head) is None:
        return "covers no date"
    if body and "content-type" not in signature.fields and _skips_text(head, body):
        return "does not cover Content-Type, whose boundary would hide part of the text"
    return ""


def verify(signature: Dkim, head: Head, body: Body | None, arrived: float, resolver: Resolver) -> None:
    """Raises `Unproven` or `DnsOutage` unless it is good. With no body, only the header is checked."""
    expires = signature.number("x")
    if expires is not None and expires < arrived - CLOCK_SLACK:
        raise Unproven("had expired when the mail arrived")
    try:
        if body:
            found = body.hash(relaxed=signature.tags.get("c", "").endswith("/relaxed"))
            if found != binascii.a2b_base64(signature.tags.get("bh", "")):
                raise Broken("does not match the body, which was changed after signing")
    except ValueError:
        raise Broken("is malformed") from None
    if signature.domain != head.sender.partition("@")[2]:
        _require_relaxed_alignment(signature.domain, head.sender.partition("@")[2], resolver)
    _verify_header(signature, head, _key(signature, resolver))


def _tags(text: str) -> dict[str, str]:
    pairs = (item.partition("=") for item in "".join(text.split()).split(";"))
    return {name: value for name, _, value in pairs}


def _skips_text(head: Head, body: Body) -> bool:
    """Whoever can choose the boundary can turn the sender's own words into a preamble that nobody reads.

    Gmail, Proton and Yahoo have left Content-Type unsigned, so it cannot simply be required.
    """
    if not head.content_type.startswith("multipart/"):
        return False
    opening = b"\n" + body.raw[body.start : body.start + _MAX_PREAMBLE_BYTES]
    preamble, _, rest = opening.partition(b"\n--")
    boundary = head.parameter("content-type", "boundary").encode()
    if not boundary or rest.partition(b"\n")[0].rstrip() != boundary:
        return True
    return bool(preamble.strip()) and not re.search(rb"(?i)mime|multi-?part", preamble)


def _require_relaxed_alignment(parent: str, domain: str, resolver: Resolver) -> None:
    """A parent domain signs for a subdomain only if DMARC says so (RFC 7489, section 3.1.1)."""
    above, own = _dmarc(parent, resolver), _dmarc(domain, resolver)
    strict = "s" in (above.get("adkim"), own.get("adkim"))
    separate = above.get("psd") == "y" or own.get("psd") in ("y", "n")  # two organisations, by RFC 9989
    if not above or strict or separate:
        raise Unproven(f"is not allowed for {domain} by DMARC: sign with d={domain}")


def _dmarc(domain: str, resolver: Resolver) -> dict[str, str]:
    records = (_tags(record.lower()) for record in resolver.txt(f"_dmarc.{domain}"))
    return next((tags for tags in records if tags.get("v") == "dmarc1"), {})


def _key(signature: Dkim, resolver: Resolver) -> bytes:
    name = f"{signature.tags.get('s', '')}._domainkey.{signature.domain}"
    for record in resolver.txt(name):
        tags = _tags(record)
        if not tags.get("p") or len(record) > _MAX_KEY_BYTES:
            continue
        if "y" in tags.get("t", "").split(":"):
            raise Unproven("has a key in testing mode: remove t=y from its DNS record")  # RFC 6376, 3.6.1
        if "sha256" in tags.get("h", "sha256").split(":"):
            return record.encode()
    raise Unproven(f"has no usable key in DNS: publish it at {name}")


def _verify_header(signature: Dkim, head: Head, key: bytes) -> None:
    try:
        verifier = dkim.DKIM(head.block)
        field = [field for field in verifier.headers if field[0].lower() == b"dkim-signature"][
            signature.position
        ]
        too_large = len(field[1]) > _MAX_SIGNATURE_BYTES or len(signature.fields) > _MAX_SIGNED_FIELDS
        if too_large or re.search(rb"\s{100}", field[1]):
            raise ValueError
        tags = dkim.parse_tag_value(field[1])
        # Times are judged against arrival, and the body is checked above. The field itself stays whole.
        dkim.validate_signature_fields({name: tags[name] for name in tags.keys() - {b"t", b"x"}})
        del tags[b"bh"]
        names = [name.encode() for name in signature.fields]
        good = verifier.verify_sig(tags, names, field, lambda *_, **__: key)
    except dkim.KeyFormatError:
        raise Unproven("has a key that is too short: use one of at least 1024 bits") from None
    except Exception:  # dkimpy raises IndexError, ValueError and more on malformed input
        raise Broken("is malformed") from None
    if not good:
        raise Broken("does not match the header and the published key")
