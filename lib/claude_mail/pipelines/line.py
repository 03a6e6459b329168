"""The line `a count=3 | b "two words"`, as a phone types it. It looks like a shell's, and expands nothing."""

import re
from collections.abc import Iterable, Mapping

from claude_mail.errors import Problem
from claude_mail.pipelines.command import Call

MAX_LINE = 20_000
# A quote opens only at the start of a value, so that `it's` needs none. Phones curl their quotes.
_TOKEN = (
    r"\s*+(?:(\|)|(?:([\w-]++)=)?+"
    r"""(?:"([^"]*+)"|[“”„]([^“”"]*+)[“”"]|['‘](.*?)['’](?![^\s|])|([^\s|"“”„'‘][^\s|]*+|))(?![^\s|]))"""
)


def parse(line: str) -> list[Call]:
    line, at = line.strip(), 0
    if len(line) > MAX_LINE:
        raise Problem(f"the line is over {MAX_LINE:,} characters: put the input on the lines below it")
    stages: list[list[tuple[str, str]]] = [[]]
    token = re.compile(_TOKEN)
    while at < len(line):
        found = token.match(line, at)
        if not found:
            raise Problem(f"close the quote in {line[at:].strip()[:60]!r}, and put a space after it")
        bar, name, *values = found.groups("")
        if bar:
            stages.append([])
        else:
            stages[-1].append((name, "".join(values)))
        at = found.end()
    if not all(words and not words[0][0] for words in stages):
        raise Problem("each stage must begin with a command's name, all on one line, as in `/run a | b`")
    return [Call(name, words) for (_, name), *words in stages]


def spell(name: str, values: Mapping[str, str]) -> str:
    """One stage, for a reader."""
    return " ".join([name, *(f"{key}={_quoted(value)}" for key, value in values.items())])


def from_argv(argv: Iterable[str]) -> list[Call]:
    """Words that a shell has already split, with a quoted | between stages."""
    calls: list[tuple[str, list[tuple[str, str]]]] = []
    opens = True
    for word in argv:
        if opens:
            calls.append((word, []))
        elif word != "|":
            named = re.fullmatch(r"(?s)([\w-]+)=(.*)", word)
            calls[-1][1].append((named[1], named[2]) if named else ("", word))
        opens = word == "|"
    if opens:
        raise Problem("a command's name must follow the last |")
    return [Call(*call) for call in calls]


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[\w.,:/@+-]+", value) else f"'{value}'" if '"' in value else f'"{value}"'
