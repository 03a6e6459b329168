"""Changing the settings file. Comments, order and other settings stay, and any value reads back as given."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from claude_mail.config import atomic, envfile
from claude_mail.errors import SettingsError

_HEADING = "# claude-mail's settings. Keep this file private: it opens the mailbox and this machine.\n"
_QUOTED = r"""[ \t]*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
# What stands before a setting's name, and what follows its value.
_LINE = rf"(?s)(\s*(?:export\s+)?)[^=]*=(?:{_QUOTED}|.*?(?=\s+#|\s*$))(\s*(?:#.*)?)"


def check(name: str, value: str) -> None:
    if re.search(r"[\x00-\x1f\ud800-\udfff]", value):
        raise SettingsError(f"{name} holds a control character, or bytes that are not UTF-8: type it again")


def update(path: Path, changes: Mapping[str, str | None]) -> None:
    """None removes a setting. The file is replaced in one step, with mode 0600; a link to it stays a link."""
    path = path.resolve()
    text = _edit(envfile.read_text(path) if path.exists() else _HEADING, changes)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    atomic.write(path, text.encode(), durable=True)


def _edit(text: str, changes: Mapping[str, str | None]) -> str:
    lines = {name: envfile.line(name, value)[:-1] for name, value in changes.items() if value is not None}
    added, parts = dict(lines), []
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        if binding.key not in changes or not (around := re.fullmatch(_LINE, source)):
            parts.append(source)
        elif binding.key in lines:
            comment = around[2] if around[2][:1] != "#" else f" {around[2]}"
            parts.append(around[1] + lines[binding.key] + comment)
            added.pop(binding.key, None)
        else:
            parts.append("\n" * around[1].count("\n"))
    kept = "".join(parts)
    ending = "\n" if kept and not kept.endswith("\n") else ""
    return kept + ending + "".join(f"{line}\n" for line in added.values())
