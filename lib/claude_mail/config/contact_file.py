"""Edits to contacts.toml."""

from pathlib import Path

from claude_mail.config import toml_entries, values
from claude_mail.config.contacts import Contact, Contacts

_ORDER = ("name", "address", "aliases", "permissions", "pgp_key")


def put(path: Path, address: str, contact: Contact | None) -> None:
    """Make the entry for `address` say `contact`, adding it if need be. None removes it."""
    with toml_entries.locked(path) as file:
        known = Contacts(file, ()).get(address)
        if contact == known:
            return
        entries = toml_entries.Entries(file, "contact")
        addresses = [values.address("address", entry["address"]) for entry in entries.found]
        fields = {
            key: list(value) if isinstance(value, tuple) else value
            for key in _ORDER
            if contact and (value := getattr(contact, key)) != getattr(known or Contact(""), key)
        }
        if not known:
            entries.add(fields)
        elif contact:
            entries.change(addresses.index(known.address), fields)
        else:
            entries.remove(addresses.index(known.address))
        entries.save(lambda draft: Contacts(draft, ()))  # a file that does not load would stop every pass
