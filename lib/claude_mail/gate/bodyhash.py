"""SHA-256 of a mail's body in DKIM's canonical forms (RFC 6376, section 3.4).

dkimpy's own way takes quadratic time on a long run of spaces, and several copies of the body for
each signature. This takes linear time and one piece at a time, and serves the replay digest too.
"""

import hashlib
import re

PIECE_BYTES = 256 * 1024


class Body:
    def __init__(self, raw: bytes, start: int) -> None:
        self.raw, self.start = raw, start
        self._hashes: dict[bool, bytes] = {}

    def hash(self, relaxed: bool) -> bytes:
        if relaxed not in self._hashes:
            self._hashes[relaxed] = self._compute(relaxed)
        return self._hashes[relaxed]

    def _compute(self, relaxed: bool) -> bytes:
        digest, raw, start = hashlib.sha256(), self.raw, self.start
        line_ends, empty = 0, True  # line ends are held back, because those that close the body do not count
        while start < len(raw):
            end = raw.find(b"\n", start + PIECE_BYTES) + 1 or len(raw)
            piece = raw[start:end].replace(b"\r\n", b"\n")
            if relaxed and (b" " in piece or b"\t" in piece):
                piece = re.sub(b"  +", b" ", piece.replace(b"\t", b" ")).replace(b" \n", b"\n")
            if text := piece.rstrip(b"\n"):
                digest.update(b"\r\n" * line_ends)
                digest.update(text.replace(b"\n", b"\r\n"))
                line_ends, empty = 0, False
            line_ends += len(piece) - len(text)
            start = end
        if not (relaxed and empty):
            digest.update(b"\r\n")
        return digest.digest()
