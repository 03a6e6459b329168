"""Edits to contacts.toml. They keep its comments and layout, and land whole or not at all."""

import fcntl
import os
import stat
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from claude_mail.config import atomic, values
from claude_mail.config.contacts import Contact, Contacts
from claude_mail.config.envfile import read_text

_ORDER = ("name", "address", "aliases", "permissions", "pgp_key")


def put(path: Path, address: str, contact: Contact | None) -> None:
    """Make the entry for `address` say `contact`, adding it if need be. None removes it."""
    path = path.resolve()  # a link into a dotfiles repository stays a link
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # or one of two edits at once would be lost
        known = Contacts(path, ()).get(address)
        if contact != known:
            text, mode = (
                (read_text(path), stat.S_IMODE(path.stat().st_mode)) if path.exists() else ("", 0o600)
            )
            edited = _edited(text, known, contact).encode()
            # A file that does not load would stop every pass.
            atomic.write(path, edited, mode, durable=True, check=lambda draft: Contacts(draft, ()))
    finally:
        os.close(folder)


def _edited(text: str, old: Contact | None, new: Contact | None) -> str:
    document = tomlkit.parse(text.removesuffix("\n") + "\n" if text else "")
    entries: list[Any] = document.setdefault("contact", tomlkit.aot())
    fields = {
        key: list(value) if isinstance(value, tuple) else value
        for key in _ORDER
        if new and (value := getattr(new, key)) != getattr(old or Contact(""), key)
    }
    if not old:
        entries.append(fields)
        if isinstance(entries[-1], Table) and text.strip() and not text.endswith("\n\n"):
            entries[-1].trivia.indent = "\n"
        return tomlkit.dumps(document)
    index = [values.address("address", entry["address"]) for entry in entries].index(old.address)
    # To tomlkit, a comment above a [[contact]] is the end of the contact before.
    comments = _cut_last_comments(entries[index])
    following = entries[index + 1 : index + 2]
    if new:
        entries[index].update(fields)
    elif len(entries) > 1:
        del entries[index]
    else:  # `contact = []` would clash with the next [[contact]] that is typed
        del document["contact"]
    if comments and following:
        following[0].trivia.indent = comments + following[0].trivia.indent
    return tomlkit.dumps(document) + ("" if following else comments)


def _cut_last_comments(entry: object) -> str:
    comments = ""
    while isinstance(entry, Table) and entry.value.body[-1][0] is None:
        comments = entry.value.body.pop()[1].as_string() + comments
    return comments
