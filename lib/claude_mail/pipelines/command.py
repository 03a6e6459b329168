"""A command as it is signed. These fields are a stored format: a new one needs a default, and none may go."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from claude_mail.config.values import hint
from claude_mail.errors import Problem

NAME = r"\w[\w.-]{0,63}"
PLACEHOLDER = r"\{([\w-]+)\}"
MAX_VALUE = 4000
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Argument(NamedTuple):
    name: str
    type: str = "string"  # or "integer", "number" or "boolean"
    default: str | None = None  # None: it must be given
    choices: Sequence[str] = ()
    description: str = ""

    def typed(self, text: str) -> str:
        """The value as a program is given it. Raises ValueError with what it should have been."""
        if self.choices:
            for fold in (str, str.casefold):
                if found := [choice for choice in self.choices if fold(choice) == fold(text)]:
                    return found[0]
            raise ValueError(f"one of {', '.join(self.choices)}")
        if len(text) > MAX_VALUE or not text.replace("\u200d", "").isprintable():
            raise ValueError(f"one line of at most {MAX_VALUE:,} visible characters")
        if self.type == "boolean":
            return str(boolean(text)).lower()
        if self.type == "integer":
            if not re.fullmatch("-?[0-9]{1,18}", text):
                raise ValueError("a whole number")
            return str(int(text))  # some programs read 010 as eight
        if self.type == "number" and not (
            re.fullmatch(r"-?([0-9]+(\.[0-9]+)?|\.[0-9]+)", text) and math.isfinite(float(text))
        ):
            raise ValueError("a number such as 2.5")
        return text

    def given(self, text: str) -> str:
        """Of a value that is not the owner's signed word. `@` makes curl and compilers read a file."""
        value = self.typed(text)
        if value.lstrip().startswith(("-", "+", "@")) and not self.choices and value != self.default:
            raise ValueError("free of a leading -, + or @, which could make it an option")
        return value


class Call(NamedTuple):
    name: str
    words: Sequence[Sequence[str]] = ()  # of (name, value); the name is empty where the place decides


class Command(NamedTuple):
    """Exactly one of `run`, `prompt` and `pipeline` is set."""

    name: str
    description: str = ""
    run: Sequence[str] = ()
    prompt: str = ""
    pipeline: Sequence[Call] = ()
    args: Sequence[Argument] = ()
    env: Sequence[str] = ()
    model: str = ""
    timeout: float | None = None
    schema: Any = None
    passthrough: bool = False
    unattended: bool = False

    @property
    def kind(self) -> str:
        return "program" if self.run else "agent" if self.prompt else "pipeline"

    @property
    def usage(self) -> str:
        def shown(arg: Argument) -> str:
            word = f"{arg.name}=<{'|'.join(arg.choices) or arg.type}>"
            return word if arg.default is None else f"[{word}]"

        return " ".join([self.name, *map(shown, self.args)])

    def bind(self, words: Sequence[Sequence[str]]) -> dict[str, str]:
        """A value for every argument, each checked against its type."""
        names = [arg.name for arg in self.args]
        named = {name.lower() for name, _ in words}
        free = (name for name in names if name not in named)
        given: dict[str, str] = {}
        for typed, value in words:
            name = typed.lower() or next(free, "")
            if not name:
                raise self._misused(f"has no argument for {value[:60]!r}: its input goes on the lines below")
            if name not in names:
                raise self._misused(f"has no argument {name[:60]!r}{hint(name, names)}")
            if name in given:
                raise self._misused(f"is given {name} twice")
            given[name] = value
        return {arg.name: self._value(arg, given.get(arg.name)) for arg in self.args}

    def _value(self, arg: Argument, text: str | None) -> str:
        if text is None:
            if arg.default is None:
                raise self._misused(f"needs {arg.name}")
            return arg.default
        try:
            return arg.given(text)
        except ValueError as wanted:
            raise self._misused(f"needs {arg.name} to be {wanted}, not {text[:60]!r}") from None

    def _misused(self, how: str) -> Problem:
        return Problem(f"`{self.name}` {how} (usage: `{self.usage}`)")


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[text.lower()]


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that no value is read as a placeholder. Other braces stay: awk and jq need them."""
    return re.sub(PLACEHOLDER, lambda found: values.get(found[1], found[0]), template) if values else template
