"""Detached OpenPGP signatures, by gpg, under one pinned key from the keyring in $GNUPGHOME.

No key is ever taken from a mail or a keyserver. If gpg is missing or hangs, `NoGpg` is raised.
"""

import binascii
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from claude_mail.errors import Problem
from claude_mail.mail.headers import Head

MAX_SIGNATURE_BYTES = 64 * 1024
VERIFY_TIMEOUT = 15.0  # gpg waits for ever on a stale lock
SIGN_TIMEOUT = 180.0  # time to type a passphrase, or to find a hardware key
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
    if len(signature) > MAX_SIGNATURE_BYTES:
        return Signature(False, problem="the signature is too large to be one")
    with tempfile.NamedTemporaryFile(suffix=".sig") as file:
        file.write(signature)
        file.flush()
        options = [*_VERIFY_OPTIONS, "--status-fd", "1", "--verify", file.name, "-"]
        done = _gpg(options, data, VERIFY_TIMEOUT)
    # The status lines have stdout to themselves: on stderr, gpg quotes what the signer wrote.
    lines = [line.decode(errors="replace").split(" ")[1:] for line in done.stdout.split(b"\n")]
    said = [line[0] for line in lines if line]
    if fault := next((fault for word, fault in _FAULTS.items() if word in said), ""):
        return Signature(False, problem=fault.format(key=fingerprint))
    if done.returncode or said.count("GOODSIG") != 1 or said.count("VALIDSIG") != 1:
        return Signature(False, problem="gpg does not find exactly one good detached signature")
    valid = next(line for line in lines if line[:1] == ["VALIDSIG"])  # its fields: GnuPG's doc/DETAILS
    subkey, time, primary = valid[1], valid[3], valid[10]
    if fingerprint not in (primary, subkey):
        return Signature(False, problem=f"it is signed by {primary}, not by {fingerprint}")
    return Signature(True, float(time))


def sign(data: bytes, fingerprint: str) -> bytes:
    """An armoured detached signature. gpg's own agent asks for the passphrase."""
    # Not --default-key, with which gpg takes another key if this one is missing.
    options = ["--local-user", fingerprint, "--armor", "--detach-sign", "--output", "-"]
    if os.isatty(2):  # where to ask, since its stdin is ours
        options = ["--ttyname", os.ttyname(2), *options]
    done = _gpg(options, data, SIGN_TIMEOUT)
    if done.returncode:
        complaints = re.findall(r"(?m)^gpg: (.*)", done.stderr.decode(errors="replace"))
        cause = complaints[-1] if complaints else "no reason given"
        cure = "see `gpg --list-secret-keys`; if the key has a passphrase, sign in a terminal, with pinentry"
        raise Problem(f"gpg cannot sign with {fingerprint} ({cause}): {cure}")
    return done.stdout


def listing(fingerprint: str) -> list[list[str]]:
    """The keyring's records of a key, its subkeys and their fingerprints."""
    options = [*_VERIFY_OPTIONS, "--with-colons", "--with-subkey-fingerprint", "--list-keys", fingerprint]
    lines = _gpg(options, b"", VERIFY_TIMEOUT).stdout.decode(errors="replace").split("\n")
    return [line.split(":") for line in lines if line.startswith(("pub:", "sub:", "fpr:"))]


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
    encoding = label.get("content-transfer-encoding").lower()
    try:
        if encoding == "base64":
            return binascii.a2b_base64(data)
    except binascii.Error:
        return b""
    return binascii.a2b_qp(data) if encoding == "quoted-printable" else data


def _gpg(options: Sequence[str], data: bytes, timeout: float) -> subprocess.CompletedProcess[bytes]:
    try:
        argv = ["gpg", "--batch", "--no-tty", *options]
        return subprocess.run(argv, input=data, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise NoGpg(f"gpg gave no answer in {timeout:g} s: see whether `gpg --list-keys` does") from None
    except OSError:
        raise NoGpg("gpg cannot be run: install GnuPG, and check that it is on PATH") from None
