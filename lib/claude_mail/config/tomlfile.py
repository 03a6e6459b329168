"""TOML files that the owner types. Every error names the file and the cause."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_mail.config.envfile import read_text
from claude_mail.config.values import hint
from claude_mail.errors import SettingsError


def read(path: Path) -> dict[str, Any]:
    return parse(read_text(path), str(path))


def parse(text: str, where: str) -> dict[str, Any]:
    import tomllib  # only a pass with contacts or desks pays for it

    text = text.replace("\xa0", " ")  # as text copied from a web page has
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cure = ': put text in "straight quotes"' if str(error).startswith("Invalid value") else ""
        raise SettingsError(f"{where} is not valid TOML: {error}{cure}") from None


class Table:
    """Refuses unknown keys, since a misspelt `senders` or `pgp_key` would otherwise open a lock."""

    def __init__(self, where: str, table: object, keys: tuple[str, ...]) -> None:
        if not isinstance(table, Mapping):
            raise SettingsError(f"{where} must be a table")
        for key in table:
            if key not in keys:
                raise SettingsError(f"{where}: unknown key {key!r}{hint(key, keys)}")
        self._where = where
        self._table = table

    def text(self, key: str, default: str = "") -> str:
        value = self._table.get(key, default)
        if not isinstance(value, str):
            raise SettingsError(f"{self._where}: {key} must be text in quotes")
        return value.strip()

    def texts(self, key: str) -> tuple[str, ...]:
        value = self._table.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
            raise SettingsError(f"{self._where}: {key} must be a list of texts in quotes")
        return tuple(item.strip() for item in items)
