"""Detached OpenPGP signatures, by gpg, under one pinned key from the keyring in $GNUPGHOME.

No key is ever taken from a mail or a keyserver. Without gpg, both functions raise `NoGpg`.
"""

import re
from typing import Any, NamedTuple

from claude_mail.errors import Problem
from claude_mail.mail.headers import Head

MAX_SIGNATURE_BYTES = 64 * 1024
# gpg.conf may ask for keys to be fetched or imported. The pinned fingerprint replaces the web of trust.
_VERIFY_OPTIONS = ["--no-options", "--no-auto-key-retrieve", "--trust-model", "always"]
_FAULTS = {
    "BADSIG": "the text was changed after it was signed",
    "REVKEYSIG": "the signing key is revoked: make a new key and pin that",
    "EXPKEYSIG": "the signing key has expired: extend it and import it again",
    "EXPSIG": "the signature has expired: sign again",
    "NO_PUBKEY": "the signing key is not in the keyring: sign with {key}, and `gpg --import` its public key",
}


class NoGpg(Problem):
    """Nothing is known about the signature."""


class Signature(NamedTuple):
    ok: bool
    time: float = 0.0  # when it was made, by the signer's clock
    problem: str = ""


def verify(data: bytes, signature: bytes, fingerprint: str) -> Signature:
    """Good means one signature, by that key or a subkey of it, which is neither expired nor revoked."""
    import tempfile

    if len(signature) > MAX_SIGNATURE_BYTES:
        return Signature(False, problem="the signature is too large to be one")
    with tempfile.NamedTemporaryFile(suffix=".sig") as file:
        file.write(signature)
        file.flush()
        result = _gpg(_VERIFY_OPTIONS).verify_data(file.name, data)
    said = re.findall(r"(?m)^\[GNUPG:\] (\w+)", result.stderr)
    if fault := next((fault for word, fault in _FAULTS.items() if word in said), ""):
        return Signature(False, problem=fault.format(key=fingerprint))
    # Of several signatures, python-gnupg reports a mixture.
    if not result.valid or result.returncode or said.count("VALIDSIG") != 1:
        return Signature(False, problem="gpg does not find exactly one good detached signature")
    if fingerprint not in (result.pubkey_fingerprint, result.fingerprint):
        return Signature(False, problem=f"it is signed by {result.pubkey_fingerprint}, not by {fingerprint}")
    return Signature(True, float(result.sig_timestamp))


def sign(data: bytes, fingerprint: str) -> bytes:
    """An armoured detached signature. gpg's own agent asks for the passphrase."""
    # Not `keyid`: that is --default-key, with which gpg takes another key if this one is missing.
    result = _gpg(["--local-user", fingerprint]).sign(data, detach=True, clearsign=False)
    if not result:
        cause = next(iter(re.findall(r"(?m)^gpg: (.*)", result.stderr)[-1:]), "no reason given")
        raise Problem(f"gpg cannot sign with {fingerprint} ({cause}): see `gpg --list-secret-keys`")
    return bytes(result.data)


def signed_parts(head: Head, raw: bytes) -> tuple[bytes, bytes] | None:
    """The signed entity and its signature, if the whole mail is just those two (RFC 3156, section 5).

    They are cut from the raw bytes, because parsing and writing a part again changes it.
    """
    boundary = head.parameter("content-type", "boundary")
    if head.content_type != "multipart/signed" or not boundary:
        return None
    body = raw[len(head.block) - 1 :].replace(b"\r\n", b"\n")
    delimiter = b"\n--" + re.escape(boundary.encode()) + rb"(--)?[ \t]*+(?:\n|\Z)"
    match re.split(delimiter, body, maxsplit=3):
        case [_preamble, None, entity, None, second, b"--", _epilogue] if entity:
            label = Head(second)
            if label.content_type == "application/pgp-signature":
                return entity.replace(b"\n", b"\r\n"), _decoded(label, second[len(label.block) :])
    return None


def _decoded(label: Head, data: bytes) -> bytes:
    import binascii

    encoding = label.get("content-transfer-encoding").lower()
    try:
        if encoding == "base64":
            return binascii.a2b_base64(data)
    except binascii.Error:
        return b""
    return binascii.a2b_qp(data) if encoding == "quoted-printable" else data


def _gpg(options: list[str]) -> Any:
    import logging

    import gnupg

    logging.getLogger("gnupg").disabled = True  # it warns of each bad signature, which we report ourselves
    try:
        return gnupg.GPG(options=options)
    except (OSError, ValueError):
        raise NoGpg("gpg cannot be run: install GnuPG, and check that it is on PATH") from None
