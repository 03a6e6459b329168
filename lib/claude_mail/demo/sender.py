"""The far side: a mail client that writes requests, and a provider that signs them with real DKIM keys."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from email import message_from_bytes, policy
from email.message import EmailMessage, Message
from email.utils import formatdate, make_msgid, parseaddr
from functools import cache
from typing import Any

import dkim
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


def write(
    body: str,
    subject: str | None,
    sender: str,
    to: str,
    reply_to: Message | bytes | None = None,
    headers: Mapping[str, str | None] | None = None,
) -> bytes:
    """A reply takes its thread, and its subject unless one is given. In `headers`, None removes one."""
    fields: dict[str, str | None] = {"From": sender, "To": to, "Subject": subject, "Date": formatdate()}
    fields["Message-ID"] = make_msgid(domain=_domain(sender) or "sender.example")
    if reply_to is not None:
        earlier = _parse(reply_to) if isinstance(reply_to, bytes) else reply_to
        fields["In-Reply-To"] = str(earlier["Message-ID"])
        fields["References"] = f"{earlier.get('References', '')} {earlier['Message-ID']}".strip()
        if subject is None:
            fields["Subject"] = "Re: " + str(earlier["Subject"]).removeprefix("Re: ")
    mail = EmailMessage(policy.SMTP.clone(max_line_length=998))  # a shorter limit would encode long ids
    for name, value in (fields | dict(headers or {})).items():
        if value is not None:
            mail[name] = value
    mail.set_content(body)
    return mail.as_bytes()


class Signer:
    """Signs for any domain, and publishes each key that it uses in `records`."""

    def __init__(self) -> None:
        self.records: dict[str, list[str]] = {}

    def sign(
        self,
        raw: bytes,
        domain: str = "",
        selector: str = "",
        algorithm: str = "rsa-sha256",
        bits: int = 2048,
        headers: Sequence[str] | None = None,
        publish: bool = True,
        **options: Any,
    ) -> bytes:
        """By default for the From domain, over the usual headers. `options` are those of `dkim.sign`."""
        kind = "ed25519" if algorithm.startswith("ed25519") else f"rsa{bits}"
        domain, selector = domain or _domain(str(_parse(raw)["From"])), selector or kind
        private, record = key_pair(kind)
        if publish:
            self.records[f"{selector}._domainkey.{domain}".lower()] = [record]
        options.setdefault("canonicalize", (b"relaxed", b"relaxed"))
        if headers is not None:
            options["include_headers"] = [name.encode() for name in headers]
        signature: bytes = dkim.sign(
            raw,
            selector.encode(),
            domain.encode(),
            private,
            signature_algorithm=algorithm.encode(),
            **options,
        )
        return signature + raw


@cache
def key_pair(kind: str) -> tuple[bytes, str]:
    """For `ed25519` or `rsaBITS`: the private key as dkimpy takes it, and the TXT record. One per process."""
    if kind == "ed25519":
        small = ed25519.Ed25519PrivateKey.generate()
        public = b64encode(small.public_key().public_bytes_raw())
        return b64encode(small.private_bytes_raw()), f"v=DKIM1; k=ed25519; p={public.decode()}"
    key = rsa.generate_private_key(65537, int(kind.removeprefix("rsa")))
    public = b64encode(key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return private, f"v=DKIM1; k=rsa; p={public.decode()}"


def _parse(raw: bytes) -> Message:
    return message_from_bytes(raw.partition(b"\r\n\r\n")[0], policy=policy.default)


def _domain(sender: str) -> str:
    return parseaddr(sender)[1].rpartition("@")[2].lower()
