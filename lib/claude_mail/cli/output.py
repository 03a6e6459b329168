"""One result, two renderings. No escape code reaches the terminal but the colours made here."""

import json
import logging
import os
import re
import shlex
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from claude_mail.logs import log
from claude_mail.text import one_line, printable

_COLOURS = {"green": 32, "red": 31, "yellow": 33, "dim": 2, "bold": 1}
# Stands for ESC until the text has been made printable. A mail cannot guess it.
_MARK = f"\ufdd0{os.urandom(4).hex()}"
_PAINT = rf"{_MARK}\[\d+m"
_NARROWEST = 30  # columns worth wrapping to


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


def tell(text: str) -> None:
    print(wrap(printable(text), sys.stderr), file=sys.stderr)


def as_typed(advice: str, checkout: Path | None, identity: str | None) -> str:
    """Respell each `claude-mail …` so that it runs here, and on the same settings as this command."""
    words = ["claude-mail"]
    if checkout:
        words = ["./run.sh" if os.path.realpath(".") == str(checkout) else str(checkout / "run.sh")]
    words += ["--identity", identity] if identity else []
    return advice.replace("`claude-mail ", f"`{shlex.join(words)} ")


def plain(value: object) -> object:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def paint(text: str, colour: str) -> str:
    return f"{_MARK}[{_COLOURS[colour]}m{text}{_MARK}[0m"


def table(rows: Sequence[Sequence[object]], heading: Sequence[str] = (), prose: bool = False) -> str:
    """With `prose`, the last column is wrapped to fit a terminal."""
    cells = [[paint(title, "dim") for title in heading]] if heading else []
    cells += [[one_line(str(cell), 2000) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        lead = "".join(cell + " " * (w + 2 - _width(cell)) for cell, w in zip(row[:-1], widths, strict=False))
        lines.append((wrap(row[-1], sys.stdout, lead) if prose else lead + row[-1]).rstrip())
    return "\n".join(lines)


def wrap(text: str, stream: TextIO, lead: str = "") -> str:
    """`lead`, and beside it `text` in lines that fit the terminal, which itself would cut through words.

    A `command` is kept whole, to be copied. For a pipe nothing is wrapped.
    """
    indent = _width(lead)
    room = os.get_terminal_size(stream.fileno()).columns - indent if stream.isatty() else 0
    if room < _NARROWEST or "\n" in text:
        return lead + text
    lines, used = [""], 0
    for gap, word in re.findall(r"( *)((?:`[^`]{0,500}`|[^ ])+)", text):
        if used and used + len(gap) + _width(word) > room:
            lines.append("")
            gap, used = "", 0
        lines[-1] += gap + word
        used += len(gap) + _width(word)
    return lead + f"\n{' ' * indent}".join(lines)


def _width(cell: str) -> int:
    bare = re.sub(_PAINT, "", cell)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in bare)
    return len(bare) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in bare)


@contextmanager
def progress(what: str) -> Iterator[None]:
    """Name a slow step while it lasts, on a terminal only."""
    shown = sys.stderr.isatty() and not log.isEnabledFor(logging.DEBUG)  # whose lines would run into it
    if shown:
        print(f"{one_line(what, 70)}…", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
