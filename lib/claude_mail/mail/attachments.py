"""Saving a mail's files where the agent can read them. Names and contents are a stranger's choice."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.mail.content import Attachment, as_text

_MAX_STEM_BYTES = 150
# An agent takes a file of such a name for its instructions.
_INSTRUCTIONS = ("claude.md", "claude.local.md", "agents.md", "agents.override.md")


def safe_name(name: str) -> str:
    """One path component that is not hidden, not an option, and has nothing that a shell expands."""
    base = unicodedata.normalize("NFC", re.split(r"[/\\]", name[-1000:])[-1])
    kept = (c if c in " .,+=@-" or unicodedata.category(c)[0] in "LMN" else "_" for c in base)
    stem, suffix = os.path.splitext("".join(kept).rstrip(" ."))
    stem = stem.lstrip(" .-").encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    safe = (stem or "attachment") + suffix[:16]
    return f"attached-{safe}" if safe.casefold() in _INSTRUCTIONS else safe


def save(
    attachments: Iterable[Attachment], folder: Path, redact: Callable[[str], str], within: Path | None = None
) -> list[Path]:
    """Write each to a new file of mode 0600, with secrets removed from its name and from text.

    No link is followed below `within` (by default the folder's parent), since the agent can plant one there.
    """
    paths: list[Path] = []
    numbers: dict[str, count[int]] = {}
    try:
        for name, content_type, data in attachments:
            name = safe_name(redact(name))
            if content_type == "message/rfc822":  # its encodings would hide a secret from `redact`
                name, data = f"{name}.txt", as_text(data).encode(errors="replace")
            directory = _open_folder(within or folder.parent, folder)
            try:
                name, descriptor = _create(directory, name, numbers.setdefault(name.casefold(), count(1)))
            finally:
                os.close(directory)
            with open(descriptor, "wb") as file:
                file.write(_redacted(data, redact))
            paths.append(folder / name)
    except OSError as error:
        cure = "it must be a writable folder, not a link"
        raise Problem(f"cannot save attachments in {folder}: {error.strerror}; {cure}") from None
    return paths


def _open_folder(base: Path, folder: Path) -> int:
    base.mkdir(parents=True, exist_ok=True)
    directory = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    for name in folder.relative_to(base).parts:
        parent = directory
        try:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=parent)
            directory = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        finally:
            os.close(parent)
    return directory


def _create(directory: int, name: str, numbers: "count[int]") -> tuple[str, int]:
    stem, suffix = os.path.splitext(name)
    while True:
        number = next(numbers)
        unique = name if number == 1 else f"{stem}-{number}{suffix}"
        with suppress(FileExistsError):  # O_EXCL refuses a link as well
            return unique, os.open(unique, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)


def _redacted(data: bytes, redact: Callable[[str], str]) -> bytes:
    """Only the secrets change. Binary files are left alone, since an edit would break them."""
    if codec := {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2]):
        with suppress(UnicodeError):
            return redact(data.decode(codec)).encode(codec)
    if b"\0" in data or data.startswith(b"%PDF"):
        return data
    return redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
