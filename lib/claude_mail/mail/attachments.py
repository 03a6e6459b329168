"""Saving a mail's files where the agent can read them. Names and contents are a stranger's choice."""

import errno
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.mail import photos, winmail
from claude_mail.mail.content import Attachment, as_text

MAX_PHOTOS = 50  # converted in one mail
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


def viewable(attachments: Iterable[Attachment]) -> tuple[list[Attachment], list[str]]:
    """With a JPEG beside each HEIC photo, and notes for the sender on what the agent cannot open."""
    files: list[Attachment] = []
    notes: list[str] = []
    photo_numbers = count(1)
    for file in attachments:
        files.append(file)
        if file.content_type in winmail.TYPES or file.name == winmail.NAME:
            notes.append(
                "The files inside winmail.dat could not be unpacked. Send the mail as HTML or plain text."
            )
        if not photos.is_heic(file.data):
            continue
        try:
            jpeg = photos.to_jpeg(file.data) if next(photo_numbers) <= MAX_PHOTOS else None
        except ImportError:
            notes.append(
                "The agent cannot open HEIC photos. Send JPEG, or install the extra claude-mail[heic]."
            )
            continue
        if jpeg:
            files.append(Attachment(f"{os.path.splitext(file.name)[0]}.jpg", "image/jpeg", jpeg))
        else:
            notes.append(
                f"A HEIC photo is damaged, too large or past the first {MAX_PHOTOS}. Send it as JPEG."
            )
    return files, list(dict.fromkeys(notes))


def save(
    attachments: Iterable[Attachment], folder: Path, redact: Callable[[str], str], within: Path | None = None
) -> list[Path]:
    """Write each to a new file of mode 0600, with secrets removed from its name and from text.

    All are written, or none is left. No link is followed below `within` (by default the folder's
    parent), since the agent can plant one there.
    """
    names: list[str] = []
    numbers: dict[str, count[int]] = {}
    try:
        with ExitStack() as stack, ExitStack() as undo:
            directory = None
            for name, content_type, data in attachments:
                name = safe_name(redact(name))
                if content_type == "message/rfc822":  # its encodings would hide a secret from `redact`
                    name, data = f"{name}.txt", as_text(data).encode(errors="replace")
                if directory is None:
                    stack.callback(os.close, directory := _open_folder(within or folder.parent, folder))
                name, descriptor = _create(directory, name, numbers.setdefault(name.casefold(), count(1)))
                undo.callback(os.unlink, name, dir_fd=directory)
                with open(descriptor, "wb") as file:
                    file.write(_redacted(data, redact))
                names.append(name)
            undo.pop_all()
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = (
            "make room there, or send smaller files" if full else "it must be a writable folder, not a link"
        )
        raise Problem(f"cannot save attachments in {folder}: {error.strerror}; {cure}") from None
    return [folder / name for name in names]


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
