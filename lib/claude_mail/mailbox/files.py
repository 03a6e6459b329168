"""Files that go into a mail or come out of one, and which of them an agent may touch."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from claude_mail.config import places
from claude_mail.errors import Problem
from claude_mail.mailbox.connection import Mailbox
from claude_mail.replies import archives

MAX_BYTES = 50 * 1024 * 1024


def expanded(name: str) -> Path:
    if "\0" in name:
        raise Problem(f"{name!r} is not a file's name")
    return Path(os.path.expanduser(name))


def load(box: Mailbox, name: str) -> bytes:
    path = expanded(name)
    _require_open_to_agents(box, path)
    try:
        # A person may name a pipe, as in `--attach <(make)`; for an agent it would block the server.
        box.require(stat.S_ISREG(path.stat().st_mode), f"{name} is not a plain file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Problem(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise Problem(f"{name} is over {MAX_BYTES >> 20} MB: send a link to it instead")
    _require_no_secret(box, name, data)
    return data


def create(box: Mailbox, path: Path, data: bytes) -> bool:
    """Write a new file of mode 0600. False if an earlier call has written just this."""
    _require_open_to_agents(box, path)
    _require_no_secret(box, "that attachment", data)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if os.path.lexists(path):
            about = path.lstat()
            if stat.S_ISREG(about.st_mode) and about.st_size == len(data) and path.read_bytes() == data:
                return False
            raise Problem(f"{path} exists already: give --out another name")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)  # never through a link
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
        except OSError:
            path.unlink()
            raise
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None
    return True


def _require_open_to_agents(box: Mailbox, path: Path) -> None:
    """Compared by inode as well as by name, so that links and another letter case change nothing."""
    if not box.agent:
        return
    home, real = Path.home(), Path(os.path.realpath(path))
    closed = [*box.settings.private_paths, *places.hidden_paths(), Path("/proc")]
    line = [real, *real.parents]
    hidden = any(step.name.startswith(".") for step in line if step == real or step.parent == home.resolve())
    private = set(line) & set(closed) or _inodes(line) & _inodes(closed)
    box.require(not hidden and not private, f"{path} is private or hidden, so an agent may not use it")


def _inodes(paths: list[Path]) -> set[tuple[int, int]]:
    found = set()
    for path in paths:
        with suppress(OSError):
            about = path.stat()
            found.add((about.st_dev, about.st_ino))
    return found


def _require_no_secret(box: Mailbox, name: str, data: bytes) -> None:
    """Such as a copy of the settings file."""
    if box.agent:
        text = data.replace(b"\0", b"").decode(errors="replace")  # without its NULs, UTF-16 is read too
        box.require(box.settings.redact(text) == text, f"{name} holds a secret of this mailbox")
        why = archives.objection(data, box.settings.redact)
        box.require(not why, f"an agent may not use {name}: {why}")
