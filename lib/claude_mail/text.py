"""Text for people: no escape codes, nothing invisible, none of our secrets; counts and durations in words."""

import re
from collections.abc import Iterable

_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# Printable by Unicode's categories, yet drawn as nothing.
_BLANKS = r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
_WRAP = r"[\s>]*+"  # what a client puts inside a secret when it wraps and quotes it
_HYPHENS = "-\u2010\u2011\u2012\u2013\u2014\u2212"  # editors swap in a non-breaking one, or a dash
_WRAPPING = bytes(range(33)) + b">"
_SPACE_IN_ADDRESS = "[-_.]?"
_SHORTEST_SECRET = 4  # hiding anything shorter would garble ordinary words


def printable(text: str) -> str:
    """Keep lines and tabs; replace whatever could drive a terminal."""
    return re.sub(_CONTROLS, "\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 500) -> str:
    line = printable(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def visible(text: str) -> str:
    """Spell out each character that a reader could not see, for text that they are asked to approve."""

    def spell(found: re.Match[str]) -> str:
        char = found[0]
        return char if char.isprintable() and not re.match(_BLANKS, char) else f"<U+{ord(char):04X}>"

    return re.sub(r"[^\n -~]", spell, text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 172800 else f"{seconds / 86400:.0f} days"


def spellings(phrase: str, in_address: bool = False) -> str:
    """A pattern for the phrase as the gate takes it, in any letter case. `Redactor` hides all of these."""
    space = _SPACE_IN_ADDRESS if in_address else " "
    return "".join(space if char == " " else _typed(char) for char in phrase)


def _typed(char: str) -> str:
    return f"[{_HYPHENS}]" if char in _HYPHENS else re.escape(char)


def _anywhere(char: str) -> str:
    """Also as a link spells it, which a gateway may have wrapped in a link of its own."""
    if char.isascii() and char.isalnum():
        return char
    others = _HYPHENS if char in _HYPHENS else "+" if char == " " else ""
    forms = (form.encode(errors="replace") for form in sorted({char, char.lower(), char.upper(), *others}))
    encoded = ["".join(f"%(?:25)*{byte:02x}" for byte in form) for form in forms]
    return "(?:" + "|".join([*encoded, f"[+]|{_SPACE_IN_ADDRESS}" if char == " " else _typed(char)]) + ")"


def _bare(text: str) -> bytes:
    """Its ASCII, unwrapped, and folded at least as far as `re.IGNORECASE` folds."""
    return text.casefold().replace("ı", "i").encode("ascii", "ignore").translate(None, _WRAPPING)


class Redactor:
    """Removes secrets from text, in any letter case and however a mail client wrapped them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        tidy = {" ".join(secret.split()) for secret in secrets}
        long_enough = (secret for secret in tidy if len(secret.replace(" ", "")) >= _SHORTEST_SECRET)
        longest_first = sorted(long_enough, key=len, reverse=True)
        self._pattern = "|".join(_WRAP.join(map(_anywhere, secret)) for secret in longest_first) or "(?!)"
        self._pieces = [
            [_bare(run) for run in re.findall("[a-zA-Z0-9]+", secret)] for secret in longest_first
        ]

    def __call__(self, text: str) -> str:
        bare = _bare(text)  # far quicker than the pattern, and most text holds no secret
        if not any(all(piece in bare for piece in pieces) for pieces in self._pieces):
            return text
        return re.sub(self._pattern, "[hidden]", text, flags=re.IGNORECASE)
