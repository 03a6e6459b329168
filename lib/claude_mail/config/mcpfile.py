"""mcp.json: the MCP servers that a run may start, in Claude Code's format."""

import json
import os
import re
from pathlib import Path
from typing import Any

from claude_mail.config import atomic
from claude_mail.config.envfile import optional_text
from claude_mail.config.values import hint
from claude_mail.errors import SettingsError

FILE_NAME = "mcp.json"
KEY = "mcpServers"
Servers = dict[str, dict[str, Any]]


def servers(file: Path) -> Servers:
    """Empty if there is no file. A server that could not start is an error here, not a silence in a run."""
    whole = _document(file)
    if whole and KEY not in whole:
        first = next(iter(whole))
        raise SettingsError(f'{file}: put the servers under "{KEY}", not {first!r}{hint(first, [KEY])}')
    found = whole.get(KEY, {})
    if not isinstance(found, dict):
        raise SettingsError(f'{file}: "{KEY}" must be an object that maps each name to its server')
    for name, server in found.items():
        if fault := fault_of(server):
            raise SettingsError(f"{file}: the server {name!r} {fault}")
    return found


def add(file: Path, more: Servers) -> None:
    """With mode 0600, since a server's `env` and `headers` hold tokens. A link stays a link."""
    whole = _document(file) | {KEY: servers(file) | more}
    atomic.write(file.resolve(), f"{json.dumps(whole, indent=2)}\n".encode(), durable=True)


def fault_of(server: object) -> str:
    if not isinstance(server, dict) or not isinstance(server.get("command") or server.get("url"), str):
        return 'needs a "command" or a "url"'
    arguments = server.get("args", [])
    if not isinstance(arguments, list) or not all(isinstance(word, str) for word in arguments):
        return 'needs its "args" as a list of texts in quotes'
    for key in ("env", "headers"):
        table = server.get(key, {})
        if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
            return f'needs its "{key}" as an object of texts in quotes'
    return ""


def is_ours(server: object) -> bool:
    """claude-mail's own mailbox tools, which an agent that a mail started must not have."""
    words = {os.path.basename(word) for word in re.split(r"""[\s"'\[\]]""", json.dumps(server))}
    return "mcp" in words and not words.isdisjoint(("claude-mail", "claude_mail", "run.sh"))


def _document(file: Path) -> dict[str, Any]:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table:
                raise SettingsError(f"{file}: {key!r} is given twice")
            table[key] = value
        return table

    try:
        whole = json.loads(optional_text(file).strip() or "{}", object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        cure = "use straight double quotes, no comments, and no comma after a last item"
        raise SettingsError(f"{file} is not valid JSON: {error}; {cure}") from None
    if not isinstance(whole, dict):
        raise SettingsError(f'{file} must be an object such as {{"{KEY}": {{}}}}')
    return whole
