"""Contacts: the allowlist, the approved recipients and the address book in one. Anyone else has no rights."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import tomlfile, values
from claude_mail.errors import Problem, SettingsError

FILE_NAME = "contacts.toml"


class Contact(NamedTuple):
    address: str
    name: str = ""
    aliases: tuple[str, ...] = ()  # other names for the recipient, never other addresses to believe
    permissions: str = "---"  # r: agents may read their mail; w: write to them; x: they may give orders
    pgp_key: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        """All that a person may call them by."""
        return tuple(filter(None, (self.address, self.name, *self.aliases)))


def permissions(what: str, text: str) -> str:
    """`rw`, `RW-` and `wr` are all `rw-`."""
    if set(text.lower()) - set("rwx-"):
        raise SettingsError(f"{what} must be made of r, w, x and -, such as 'rw-', not {text!r}")
    return "".join(right if right in text.lower() else "-" for right in "rwx")


class Contacts:
    def __init__(self, path: Path, allowed_senders: Sequence[str]) -> None:
        self.path = path
        # A broken link is an error: taken for no file, it would drop every pgp_key.
        self._by_address = _read(path) if os.path.lexists(path) else {}
        for address in allowed_senders:
            known = self._by_address.get(address, Contact(address))
            self._by_address[address] = known._replace(permissions="rwx")

    def __iter__(self) -> Iterator[Contact]:
        return iter(self._by_address.values())

    def get(self, address: str) -> Contact | None:
        # Lower-casing would turn the Kelvin sign into a plain k.
        return self._by_address.get(address.lower()) if address.isascii() else None

    def may(self, address: str, right: str) -> bool:
        contact = self.get(address)
        return contact is not None and right in contact.permissions

    def named(self, name: str) -> Contact:
        """The one contact with this address, name or alias."""
        wanted = name.strip().casefold()
        found = [c for c in self if wanted in map(str.casefold, c.names)]
        if len(found) > 1:
            raise Problem(f"{name!r} names {' and '.join(c.address for c in found)}: give the address")
        if not found:
            names = [n for c in self for n in (c.name, *c.aliases) if n]
            raise Problem(f"no contact is named {name!r}{values.hint(name, names)}")
        return found[0]


def _read(path: Path) -> dict[str, Contact]:
    document = tomlfile.read(path)
    tomlfile.Table(str(path), document, ("contact",))
    entries = document.get("contact", [])
    if not isinstance(entries, list):
        raise SettingsError(f"{path}: start each contact with [[contact]], in double brackets")
    contacts = {}
    for number, entry in enumerate(entries, 1):
        where = f"{path}, contact {number}"
        table = tomlfile.Table(where, entry, Contact._fields)
        address = values.address(f"{where}: address", table.text("address"))
        if address in contacts:
            raise SettingsError(f"{where}: {address} is listed twice")
        contacts[address] = Contact(
            address,
            table.text("name"),
            table.texts("aliases"),
            permissions(f"{where}: permissions", table.text("permissions")),
            values.fingerprint(f"{where}: pgp_key", table.text("pgp_key")),
        )
    return contacts
