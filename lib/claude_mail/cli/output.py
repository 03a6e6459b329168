"""One result, two renderings. No escape code reaches the terminal but the colours made here."""

import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from claude_mail.text import one_line, printable

_COLOURS = {"green": 32, "red": 31, "yellow": 33, "dim": 2, "bold": 1}
# Stands for ESC until the text has been made printable. A mail cannot guess it.
_MARK = f"\ufdd0{os.urandom(4).hex()}"
_PAINT = rf"{_MARK}\[\d+m"


class Result(NamedTuple):
    data: object  # for --json; named tuples become objects
    text: str
    ok: bool = True


def show(result: Result, as_json: bool) -> int:
    if as_json:
        print(json.dumps(plain(result.data), indent=2, default=str))
    elif result.text:
        write(result.text)
    return 0 if result.ok else 1


def write(text: str) -> None:
    text = printable(text)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = text.replace(_MARK, "\x1b") if coloured else re.sub(_PAINT, "", text)
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)


def plain(value: object) -> object:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def paint(text: str, colour: str) -> str:
    return f"{_MARK}[{_COLOURS[colour]}m{text}{_MARK}[0m"


def table(rows: Sequence[Sequence[object]], heading: Sequence[str] = ()) -> str:
    cells = [[paint(title, "dim") for title in heading]] if heading else []
    cells += [[one_line(str(cell), 2000) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = ((cell + " " * (w - _width(cell)) for cell, w in zip(row, widths, strict=True)) for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _width(cell: str) -> int:
    bare = re.sub(_PAINT, "", cell)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in bare)
    return len(bare) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in bare)


@contextmanager
def progress(what: str) -> Iterator[None]:
    """Name a slow step while it lasts, on a terminal only."""
    shown = sys.stderr.isatty()
    if shown:
        print(f"{one_line(what, 70)}…", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
