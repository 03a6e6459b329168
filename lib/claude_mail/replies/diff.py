"""A git diff without secrets, and as lines to read in the reply itself if it is short."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from claude_mail.replies import inert

MOST_LINES = 160  # 150 changed lines, and the headings around them
_LONGEST_LINE = 1_000  # minified code is no reading for a phone
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class DiffLine(NamedTuple):
    kind: str  # "file", "place", "added", "removed" or "same"
    text: str


def redacted(diff: bytes, redact: Callable[[str], str]) -> bytes:
    """A secret of several lines is broken up by the marks before them, so each side is read without."""

    def hunk(found: re.Match[str]) -> str:
        for marks in ("+ ", "- "):
            side = "\n".join(re.findall(f"(?m)^[{marks}](.*)", found[2]))
            if redact(side) != side:
                return f"{found[1]}\\ Not shown: these lines hold a secret\n"
        return found[0]

    text = redact(diff.decode(errors="surrogateescape"))
    return re.sub(r"(?m)^(@@ .*\n)((?:[-+ \\].*\n?)+)", hunk, text).encode(errors="surrogateescape")


def short_lines(diff: bytes) -> list[DiffLine]:
    """Empty if it is better attached. One that starts with a comment has been announced as an attachment."""
    if diff.count(b"\n") > 4 * MOST_LINES or diff.startswith(b"#"):
        return []
    files = re.split(r"(?m)^(?=diff --git )", diff.decode(errors="backslashreplace"))
    lines = [line for file in files if file for line in _file_lines(file.removesuffix("\n").split("\n"))]
    if len(lines) > MOST_LINES or any(len(line.text) > _LONGEST_LINE for line in lines):
        return []
    return [DiffLine(kind, "\t".join(map(inert.exact, text.split("\t")))) for kind, text in lines]


def _file_lines(lines: list[str]) -> Iterator[DiffLine]:
    start = 0
    if lines[0].startswith("diff --git "):
        start = next((number for number, line in enumerate(lines) if line.startswith("@@")), len(lines))
        yield DiffLine("file", _name(lines[0].removeprefix("diff --git ")))
        noise = ("index ", "--- ", "+++ ", "similarity ", "rename ")
        yield from (DiffLine("place", line) for line in lines[1:start] if not line.startswith(noise))
    all_crlf = all(line.endswith("\r") for line in lines[start:] if line[:1] in _KINDS)
    for line in lines[start:]:
        yield DiffLine(_KINDS.get(line[:1], "place"), line.removesuffix("\r") if all_crlf else line)


def _name(pair: str) -> str:
    """From `a/OLD b/NEW`, where git puts a name in quotes to write its bytes in octal."""

    def spelled(octals: re.Match[str]) -> str:
        return bytes(int(byte, 8) for byte in octals[0].split("\\")[1:]).decode(errors="backslashreplace")

    pair = re.sub(r"\\\\|(?:\\[0-3][0-7]{2})+", lambda it: it[0] if it[0] == "\\\\" else spelled(it), pair)
    pair = pair.replace("\n", "\\n")
    if same := re.fullmatch(r'"?a/(.*?)"? "?b/\1"?', pair):
        return same[1]
    return re.sub(r'^"?a/(.*?)"? "?b/(.*?)"?$', r"\1 -> \2", pair)
