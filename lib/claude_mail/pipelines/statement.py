"""NAME.sig, a stored format: a statement, and after it an armoured signature of exactly those bytes.

    claude-mail command 1
    {"command": {"name": …, "run": […], …}, "files": {"NAME.yaml": "<SHA-256>", …}}
    -----BEGIN PGP SIGNATURE-----

The first line keeps anything else that the key has signed from passing for a command. The command is
there as it was understood when it was signed, so no later change in how YAML is read can alter it.
Fields that have their default are left out; an unknown one is refused, since it might be a restriction.
"""

import json
from collections.abc import Mapping
from typing import Any

from claude_mail.errors import Problem
from claude_mail.pipelines.command import Argument, Call, Command

_KIND, _VERSION = b"claude-mail command ", b"1\n"
_ARMOUR = b"-----BEGIN PGP SIGNATURE-----"
_LATER = "was signed by a later claude-mail: upgrade, or sign it again"


def write(command: Command, digests: Mapping[str, str]) -> bytes:
    fields = _set_fields(command._replace(args=(), pipeline=()))
    for key in ("args", "pipeline"):
        if items := getattr(command, key):
            fields[key] = [_set_fields(item) for item in items]
    return _KIND + _VERSION + json.dumps({"command": fields, "files": digests}, indent=1).encode() + b"\n"


def split(content: bytes) -> tuple[bytes, bytes]:
    """The statement and its signature. No line of JSON can begin as the armour does."""
    statement, found, rest = content.partition(b"\n" + _ARMOUR)
    if not found or not statement.startswith(_KIND):
        raise Problem("has a damaged signature file")
    return statement + b"\n", _ARMOUR + rest


def read(statement: bytes) -> tuple[Command, dict[str, str]]:
    """Only once its signature is known to be good."""
    if not statement.startswith(_KIND + _VERSION):
        raise Problem(_LATER)
    try:
        return _built(**json.loads(statement.removeprefix(_KIND + _VERSION)))
    except (TypeError, ValueError):
        raise Problem(_LATER) from None


def _built(command: dict[str, Any], files: dict[str, str]) -> tuple[Command, dict[str, str]]:
    args = [Argument(**fields) for fields in command.get("args", ())]
    calls = [Call(**fields) for fields in command.get("pipeline", ())]
    return Command(**command)._replace(args=args, pipeline=calls), files


def _set_fields(item: Command | Argument | Call) -> dict[str, Any]:
    usual = item._field_defaults
    return {
        key: value
        for key, value in item._asdict().items()
        if key not in usual or (value != usual[key] and value != [])
    }
