"""Edits to a TOML file of `[[entries]]`. They keep its comments and layout, and land whole or not at all."""

import fcntl
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from claude_mail.config import atomic
from claude_mail.config.envfile import optional_text
from claude_mail.errors import SettingsError

Fields = Mapping[str, object]  # None takes a key out


class Entries:
    """`found` are the file's, in order. Change one of them, then `save`."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key, self._end = path, key, ""
        text = optional_text(path)
        self._text = text and text.removesuffix("\n") + "\n"
        try:
            self._document = tomlkit.parse(self._text)
        except TOMLKitError as error:
            raise SettingsError(f"{path} cannot be edited until it is valid TOML: {error}") from None
        self.found: list[Any] = self._document.setdefault(key, tomlkit.aot())
        if not isinstance(self.found, list) or not all(isinstance(each, Mapping) for each in self.found):
            raise SettingsError(f"{path}: start each {key} with [[{key}]], in double brackets")

    def add(self, fields: Fields) -> None:
        self.found.append({name: value for name, value in fields.items() if value is not None})
        if isinstance(self.found[-1], Table) and self._text.strip() and not self._text.endswith("\n\n"):
            self.found[-1].trivia.indent = "\n"

    def change(self, index: int, fields: Fields) -> None:
        with self._comments_kept(index) as entry:
            for name, value in fields.items():
                if value is None:
                    entry.pop(name, None)
                elif entry.get(name) != value:
                    entry[name] = value

    def remove(self, index: int) -> None:
        with self._comments_kept(index):
            if len(self.found) > 1:
                del self.found[index]
            else:  # `key = []` would clash with the next [[key]] that is typed
                del self._document[self._key]

    def save(self, check: Callable[[Path], object]) -> None:
        """`check` may raise to refuse the draft."""
        mode = stat.S_IMODE(self._path.stat().st_mode) if self._path.exists() else 0o600
        text = tomlkit.dumps(self._document) + self._end
        atomic.write(self._path, text.encode(), mode, durable=True, check=check)

    @contextmanager
    def _comments_kept(self, index: int) -> Iterator[Any]:
        """To tomlkit, a comment above an entry is the end of the entry before."""
        entry, following, comments = self.found[index], self.found[index + 1 : index + 2], ""
        while isinstance(entry, Table) and entry.value.body and entry.value.body[-1][0] is None:
            comments = entry.value.body.pop()[1].as_string() + comments
        yield entry
        if comments and following:
            following[0].trivia.indent = comments + following[0].trivia.indent
        elif comments:
            self._end = comments


@contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Or one of two edits at once would be lost. Gives the file itself, so that a link stays a link."""
    path = path.resolve()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield path
    finally:
        os.close(folder)
