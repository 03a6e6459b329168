"""Keeping secrets off the report page. Its whole value passes through here, so no field can be forgotten."""

import re
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from claude_mail.journal import history
from claude_mail.journal.db import Journal
from claude_mail.mail.text.word_forms import BUTTON, CODE
from claude_mail.policy import secrets
from claude_mail.records import Workspace
from claude_mail.text import printable

_Value = TypeVar("_Value")
_CODES = re.compile(rf"\b(?:{CODE}|{BUTTON})\b", re.IGNORECASE | re.ASCII)
_PHRASE = re.compile(r"(?i)\[ ?ok ?:(?:\[hidden\]|[^\[\]\n]){0,200}\]")  # a mistyped one gives it away too
_ALIKE = bytes(ord("a") if bytes([byte]).isalnum() else byte for byte in range(256))


def _shape(text: str) -> bytes:
    return text.encode().translate(_ALIKE)


class Censor:
    """Hides our secrets, those of every workspace, and the codes of lists and buttons."""

    def __init__(self, journal: Journal) -> None:
        settings = journal.settings
        at_desks = (desk.workspace for desk in settings.desks if desk.kind == "work")
        # A checkout's values are remembered under its source, with each answer.
        workspaces = (Workspace(folder, folder) for folder in {*at_desks, *history.projects(journal)})
        self.redact = secrets.redactor(settings, *workspaces)
        self._codes = history.codes(journal)
        self._shapes = set(map(_shape, self._codes))
        self.text = cache(self._text)

    def _text(self, text: str) -> str:
        text = _PHRASE.sub("[ok:…]", self.redact(printable(text)))
        shape = _shape(text)  # far quicker than the pattern, and most text holds no code
        if not any(each in shape for each in self._shapes):
            return text
        return _CODES.sub(lambda found: "[code]" if found[0].upper() in self._codes else found[0], text)

    def whole(self, value: _Value) -> _Value:
        """Of named tuples, lists, texts and paths, to any depth."""
        return cast(_Value, self._each(value))

    def _each(self, value: Any) -> object:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self._each, value))
        return Path(self.text(str(value))) if isinstance(value, Path) else value
