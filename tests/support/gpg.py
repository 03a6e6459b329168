"""Real gpg keys in a scratch keyring, and PGP/MIME parts signed with them."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

needs_gpg = pytest.mark.skipif(not shutil.which("gpg"), reason="gpg is not installed")


class Keyring:
    """A context manager. Point GNUPGHOME at `.home`."""

    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="gpg", dir="/tmp"))  # a socket's path must be short
        return self

    def __exit__(self, *_):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "all"], check=False, env=self._env())
        shutil.rmtree(self.home, ignore_errors=True)

    def run(self, *args, input=b"", at=None):
        """`at` is the time that gpg believes it to be."""
        clock = ["--faked-system-time", f"{int(at)}!"] if at else []
        command = ["gpg", "--batch", "--pinentry-mode", "loopback", "--passphrase", "", *clock, *args]
        return subprocess.run(command, input=input, capture_output=True, check=True, env=self._env()).stdout

    def new_key(self, address, made=1_600_000_000, expires="never", subkey=False):
        """Returns the fingerprint. With `subkey`, that does the signing."""
        usage = "cert" if subkey else "sign"
        status = self.run(
            "--status-fd=1", "--yes", "--quick-gen-key", address, "ed25519", usage, expires, at=made
        )
        key = status.decode().partition("KEY_CREATED")[2].split()[1]
        if subkey:
            self.run("--quick-add-key", key, "ed25519", "sign", expires, at=made)
        return key

    def revoke(self, key):
        certificate = (self.home / "openpgp-revocs.d" / f"{key}.rev").read_bytes()
        self.run("--import", input=certificate.replace(b":-----BEGIN", b"-----BEGIN"))

    def sign(self, data, key, *options, at=None):
        return self.run("--armor", "--detach-sign", "--local-user", key, *options, input=data, at=at)

    def _env(self):
        return {"PATH": os.environ["PATH"], "HOME": str(self.home), "GNUPGHOME": str(self.home)}


def multipart_signed(part, signature, boundary="signed"):
    """A MIME entity, from its Content-Type on. Put the rest of a mail's header before it."""
    return b"\r\n".join(
        [
            b'Content-Type: multipart/signed; protocol="application/pgp-signature";',
            f' micalg=pgp-sha256; boundary="{boundary}"\r\n\r\n--{boundary}'.encode(),
            part,
            f"--{boundary}\r\nContent-Type: application/pgp-signature\r\n".encode(),
            signature.replace(b"\n", b"\r\n"),
            f"--{boundary}--\r\n".encode(),
        ]
    )
