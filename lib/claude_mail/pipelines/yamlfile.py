"""YAML with its surprises taken out: every scalar is text, and whatever could hide a value is refused."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from claude_mail.errors import Problem

MAX_DEPTH = 40


class Bare(str):
    """A scalar that was typed without quotes."""


def parse(text: str) -> Any:
    """Dicts, lists and strings. Raises a Problem that names the line."""
    if pasted := re.search(r"(?m)^ *+(?:[\w-]++:|-)? *+\xa0", text):
        number = text.count("\n", 0, pasted.end()) + 1
        raise Problem(f"line {number}: a no-break space, as copied from a web page: type a plain one")
    events: Iterator[Any] = yaml.parse(text, yaml.BaseLoader)
    try:
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        documents = [found for _ in starts if (found := _node(next(events), events, 0))]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cure = "indent with spaces, and quote text that holds ': ' or begins with a sign"
        raise Problem(f"line {mark.line + 1 if mark else 1}: {error.problem}; {cure}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise Problem("it holds a control character, or an escape that is no character") from None
    if len(documents) > 1:
        raise Problem("it holds several documents: give each command a file of its own")
    return documents[0] if documents else {}


def as_json(value: Any) -> Any:
    """For a schema, which needs numbers and booleans. As in YAML 1.2, `yes` and `no` stay text."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Bare):
        try:
            return json.loads(value.lower() or "null", parse_constant=lambda _: str(value))
        except (ValueError, RecursionError):
            pass
    return str(value)


def _node(event: Any, events: Iterator[Any], depth: int) -> Any:
    line = f"line {event.start_mark.line + 1}"
    if event.anchor or event.tag:  # an alias has an anchor too
        raise Problem(
            f"{line}: anchors, aliases and tags are not read; quote a word that begins with & * or !"
        )
    if isinstance(event, yaml.ScalarEvent):
        if "\0" in event.value or event.value != event.value.encode(errors="replace").decode():
            raise ValueError
        return event.value if event.style else Bare(event.value)
    if depth > MAX_DEPTH:
        raise Problem(f"{line}: it is nested more than {MAX_DEPTH} deep")
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append((inner.start_mark.line + 1, _node(inner, events, depth + 1)))
    if isinstance(event, yaml.SequenceStartEvent):
        return [item for _, item in items]
    table = {}
    for (number, key), (_, value) in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise Problem(f'line {number}: a key must be a word; write a placeholder as "{{name}}"')
        if key in table:
            raise Problem(f"line {number}: {key} is given twice")
        table[key] = value
    return table
