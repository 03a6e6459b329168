"""From the YAML that the owner typed to a command. Only signing reads YAML; a run reads what was signed."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from claude_mail.config import secrets
from claude_mail.config.values import choice, hint
from claude_mail.errors import Problem
from claude_mail.pipelines import line, schema, yamlfile
from claude_mail.pipelines.command import PLACEHOLDER, Argument, Call, Command, boolean

T = TypeVar("T")
_TYPES = ("string", "integer", "number", "boolean")
_SHORT_TYPES = {"str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean"}
_INTERPRETERS = r"(ba|da|z|k|fi)?sh|python[\d.]*|perl|ruby|node|php|osascript"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def read(name: str, data: bytes) -> Command:
    try:
        return _command(name, yamlfile.parse(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise Problem(f"{name}.yaml is not UTF-8 text: save it as UTF-8") from None
    except Problem as problem:
        raise Problem(f"{name}.yaml: {problem}") from None


def _command(name: str, document: Any) -> Command:
    table = _table("the file", document, Command._fields[1:])
    if sum(key in table for key in ("run", "prompt", "pipeline")) != 1:
        raise Problem("give exactly one of run, prompt and pipeline")
    for key, home in (("env", "run"), ("model", "prompt")):
        if key in table and home not in table:
            raise Problem(f"{key} belongs in a command that has {home}")
    readers: dict[str, Callable[[Any], Any]] = {
        "description": lambda value: " ".join(_text(value).split()),
        "run": _argv,
        "prompt": lambda value: _text(value).strip(),
        "pipeline": _calls,
        "args": _arguments,
        "env": _variables,
        "model": _text,
        "timeout": _seconds,
        "schema": lambda value: schema.checked(yamlfile.as_json(value)),
        "passthrough": lambda value: boolean(_text(value)),
        "unattended": lambda value: boolean(_text(value)),
    }
    command = Command(name, **{key: _as(key, readers[key], value) for key, value in table.items()})
    if not (command.run or command.prompt or command.pipeline):
        raise Problem("its run, prompt or pipeline is empty")
    _keep_arguments_data(command)
    return command


def _as(key: str, reader: Callable[[Any], T], value: Any) -> T:
    try:
        return reader(value)
    except ValueError as wanted:
        raise Problem(f"{key} must be {wanted}, not {str(value)[:80]!r}") from None


def _table(what: str, value: Any, keys: Sequence[str]) -> dict[str, Any]:
    """A key with nothing after it counts as absent."""
    if not isinstance(value, dict):
        raise Problem(f"{what} must be lines of `key: value`, with a space after the colon")
    for key in value:
        if key not in keys:
            raise Problem(
                f"{key[:60]!r} is not a key of {what}{hint(key, keys) or ': use ' + ', '.join(keys)}"
            )
    return {
        str(key): item
        for key, item in value.items()
        if not (isinstance(item, yamlfile.Bare) and item in ("", "~", "null"))
    }


def _text(value: Any) -> str:
    if isinstance(value, dict) and list(value.values()) == [""]:  # to YAML, a bare {name} is a table
        return f"{{{next(iter(value))}}}"
    if not isinstance(value, str):
        raise ValueError("text, in quotes if it holds ': ' or brackets")
    return str(value)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _argv(value: Any) -> list[str]:
    words = _texts(value)
    if not isinstance(value, list) or (words and "/" not in words[0] and len(words[0].split()) != 1):
        raise ValueError("a list with commas between its words, such as [wc, -w], for no shell reads it")
    if any(isinstance(word, yamlfile.Bare) and re.match("[“„‘–—\xa0]", word) for word in value):
        raise ValueError("typed with straight quotes, plain hyphens and plain spaces")
    return words


def _calls(value: Any) -> list[Call]:
    return [call for item in _texts(value) for call in line.parse(item)]


def _variables(value: Any) -> list[str]:
    names = _texts(value)
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in names):
        raise ValueError("a list of variables' names, whose values stand in the settings file")
    if ours := [name for name in names if name.startswith(secrets.NAMES)]:
        raise Problem(f"env names {ours[0]}, which no program may hold")
    return names


def _seconds(value: Any) -> float:
    found = re.fullmatch(
        r"([0-9]{1,6}(?:\.[0-9]{1,2})?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|)",
        _text(value).lower(),
    )
    if not found or not float(found[1]):
        raise ValueError("a time such as 30, 90s or 5m")
    return float(found[1]) * _UNITS[found[2][:1]]


def _arguments(value: Any) -> list[Argument]:
    if not isinstance(value, dict):
        raise ValueError("a table such as {lines: integer}")
    return [_argument(str(name), spec) for name, spec in value.items()]


def _argument(name: str, spec: Any) -> Argument:
    if not re.fullmatch("[a-z][a-z0-9_-]{0,31}", name):
        raise Problem(f"an argument's name is a lower-case word, not {name[:60]!r}")
    table = _table(
        f"argument {name}", {"type": spec} if isinstance(spec, str) else spec, Argument._fields[1:]
    )
    kind = _text(table.get("type", "string"))
    arg = Argument(name, choice(f"the type of {name}", _SHORT_TYPES.get(kind.lower(), kind), _TYPES))
    arg = arg._replace(
        choices=[_as(f"a choice of {name}", arg.typed, item) for item in _texts(table.get("choices", []))],
        description=" ".join(_text(table.get("description", "")).split()),
    )
    if "default" in table:
        return arg._replace(default=_as(f"the default of {name}", arg.typed, _text(table["default"])))
    return arg


def _keep_arguments_data(command: Command) -> None:
    """Refuses the places where free text from a mail would be a program, an option or code."""
    declared = {arg.name for arg in command.args}
    free = {arg.name for arg in command.args if arg.type == "string" and not arg.choices}
    templates = [*command.run, command.prompt, *(word for call in command.pipeline for _, word in call.words)]
    if unused := declared - {name for text in templates for name in re.findall(PLACEHOLDER, text)}:
        raise Problem(f'argument {min(unused)} is never used: write "{{{min(unused)}}}" where it belongs')
    interpreter = False
    for at, word in enumerate(command.run):
        names = set(re.findall(PLACEHOLDER, word))
        if at == 0 and names & declared:
            raise Problem("an argument cannot name the program: write a command for each program")
        if (option := re.match(f"-+{PLACEHOLDER}", word)) and option[1] in free:
            raise Problem(f"{word} would let a mail pick any option: give {option[1]} choices")
        if interpreter and names & free and re.fullmatch(r"-[A-Za-z]*[ceE]|--eval", command.run[at - 1]):
            cure = """pass it after the script, as in [sh, -c, 'echo "$1"', sh, "{name}"]"""
            raise Problem(f"{{{min(names & free)}}} would make a mail's text into code: {cure}")
        interpreter = interpreter or bool(re.fullmatch(_INTERPRETERS, os.path.basename(word)))
