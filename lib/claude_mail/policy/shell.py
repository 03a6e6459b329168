"""Reading a shell command well enough to ask a clear question about it.

This is no wall: a script can hide anything from it. The sandbox is the wall, and whatever we run outside it
unasked is built from words that we have checked.
"""

import functools
import os
import re
import shlex
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

UNKNOWN = "$"  # stands in a word for whatever only the shell can fill in
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
_RUNNERS = ("uv run", "poetry run", "pipenv run", "npm exec", "pnpm exec", "pnpm dlx", "bundle exec")
# Programs that run the rest of their words, each with its options that take a value.
_WRAPPERS = {
    "env": "-u -C",
    "xargs": "-I -n -P -L -d -a",
    "timeout": "-s -k",
    "nice": "-n",
    "npx": "-p --package",
    **dict.fromkeys(
        ("nohup", "time", "exec", "command", "builtin", "setsid", "stdbuf", "uvx", "busybox"), ""
    ),
}
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_WORD = r"""(?:[\w@%+=:,./~-]|'[^']*'|"[^"$`\\]*")++"""  # means the same to every reader
_CD = rf"\s*+cd +({_WORD}) *+"
_MAX_DEPTH = 4
_MAX_FOLDERS = 16
_MAX_SECONDS = 1.0


class ShellCommand(NamedTuple):
    """A simple command, without its quotes, redirections, or wrappers such as `env`."""

    words: list[str]
    span: tuple[int, int] | None  # its bytes in the script, if they hold these very words and nothing else
    folders: tuple[str, ...] = ()  # in which it may run, the likeliest last; none if that cannot be told
    file: str = ""  # the script or program that it runs, if that is given by a path


def commands(script: str, folder: str = "/") -> list[ShellCommand]:
    """In the order in which they are written, for a script that starts in `folder`."""
    opening = re.match(rf"(?:{_CD}(?:&&|;|\n))*", script)
    certain = len(re.findall(_CD, opening[0] if opening else ""))  # any later `cd` may be skipped or undone
    found, folders = [], [folder]
    for number, command in enumerate(_read(script, 0)):
        found.append(command._replace(folders=tuple(folders)))
        if command.words[0] in ("cd", "pushd"):
            target = os.path.expanduser(command.words[-1] if command.words[1:] else "~")
            moved = [os.path.normpath(os.path.join(start, target)) for start in folders]
            stayed = [] if number < certain and all(map(os.path.isdir, moved)) else folders
            folders = [*(start for start in stayed if start not in moved), *dict.fromkeys(moved)]
            if UNKNOWN in target or len(folders) > _MAX_FOLDERS:
                folders = []
    return found


def alone(script: str, folder: str) -> tuple[list[str], str] | None:
    """Its words and folder, if it is one plain command but for a `cd DIR &&` and a `2>&1`."""
    found = re.fullmatch(rf"(?:{_CD}&&)?\s*+({_WORD}(?: +(?!2>){_WORD})*+)(?: +2>&1)?\s*", script)
    if not found:
        return None
    for target in shlex.split(found[1] or ""):
        folder = os.path.normpath(os.path.join(folder, os.path.expanduser(target)))
    return shlex.split(found[2]), folder


def is_first(command: ShellCommand, script: str) -> bool:
    """Whether nothing but `cd DIR &&` comes before it, and its folder is certain."""
    before = script.encode()[: command.span[0]].decode() if command.span else UNKNOWN
    return bool(re.fullmatch(rf"(?:{_CD}&&)*\s*", before)) and len(command.folders) == 1


def without_folder(words: list[str], folder: str) -> tuple[list[str], str]:
    """`git -C DIR …` as `git …`, and the folder in which that then runs."""
    while words[:2] == ["git", "-C"] and words[2:]:
        words, folder = ["git", *words[3:]], os.path.join(folder, os.path.expanduser(words[2]))
    return words, folder


def split_git(words: list[str]) -> tuple[list[str], list[str]]:
    """git's own options; then its subcommand with the rest."""
    at = 1
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _GIT_VALUED else 1
    return words[1:at], words[at:]


def replace(script: str, lines: dict[tuple[int, int], str]) -> str:
    """With other text in place of those spans."""
    text = script.encode()
    for (start, end), line in sorted(lines.items(), reverse=True):
        text = text[:start] + line.encode() + text[end:]
    return text.decode()


@functools.cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _parse(source: bytes) -> "Node":
    from tree_sitter import Parser  # a run that only reads and talks never loads it

    # The grammar's scanner can crash on a character beyond ASCII, and it takes a line that starts with a
    # backslash for more of the line before. Every byte keeps its place.
    tame = re.sub(rb"\n\\(?=\w)", b"\n ", re.sub(rb"[\x80-\xff]", b"x", source))
    end = time.thread_time() + _MAX_SECONDS

    def chunk(at: int, _: object) -> bytes:
        """Some nonsense takes it quadratic time, and is then read only in part."""
        return tame[at : at + 1024] if time.thread_time() < end else b""

    return Parser(_bash()).parse(chunk).root_node


def _read(script: str, depth: int) -> Iterator[ShellCommand]:
    source = script.encode()
    pending = [_parse(source)]
    late: dict[int, list[Node]] = {}  # by where their command ends
    in_shell = False
    while pending and depth <= _MAX_DEPTH:
        node = pending.pop()
        pending += reversed(node.named_children)
        inner = ""
        if node.type == "redirected_statement":  # it takes the words after a target for more targets
            targets = (to.children_by_field_name("destination") for to in node.children)
            late[node.children[0].end_byte] = [word for words in targets for word in words[1:]]
        elif node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            written = [_word(part, source) for part in parts + late.get(node.end_byte, [])]
            if words := _unwrapped(written):
                text = _text(node, source).replace(" \\\n", " ")
                plain = not depth and re.fullmatch(rf"{_WORD}(?: +{_WORD})*+", text)
                whole = plain and shlex.split(text) == words
                yield ShellCommand(
                    words, (node.start_byte, node.end_byte) if whole else None, (), _file(written, words)
                )
                inner, in_shell = _inner(words), words[0] in _SHELLS
        elif in_shell and node.type == "heredoc_body":  # any other is text, such as a commit message
            inner = _text(node, source)
        elif in_shell and node.type == "herestring_redirect":
            inner = _word(node.children[-1], source)
        if inner:
            yield from _read(inner, depth + 1)


def _text(node: "Node", source: bytes) -> str:
    return source[node.start_byte : node.end_byte].decode(errors="replace")


def _word(node: "Node", source: bytes) -> str:
    text = _text(node, source)
    if node.type in ("command_name", "concatenation"):
        return "".join(_word(part, source) for part in node.children)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "ansi_c_string":
        return UNKNOWN if "\\" in text else text[2:-1]
    if node.type == "string":  # an expansion in it keeps its own `$`
        return re.sub(r'\\(["\\$`])|\\\n', r"\1", re.sub(r"(?<!\\)`", UNKNOWN, text[1:-1]))
    if node.type in ("word", "number"):
        return re.sub(r"(?s)\\(.)", r"\1", text)
    return text if node.type in ("simple_expansion", "expansion") else UNKNOWN


def _unwrapped(words: list[str]) -> list[str]:
    at, valued = 0, None
    while at < len(words):
        word, name = words[at], os.path.basename(words[at])
        if name in _WRAPPERS and words[at : at + 2] != ["command", "-v"]:
            valued = _WRAPPERS[name].split()
        elif " ".join([name, *words[at + 1 : at + 2]]) in _RUNNERS:
            at, valued = at + 1, ["--with", "--project", "--python", "--extra", "--group"]
        elif valued is not None and re.match(r"-|[\d.]+[smhd]?$|\w+=", word):
            at += word in valued
        else:
            fed = [UNKNOWN] * any(os.path.basename(wrapper) == "xargs" for wrapper in words[:at])
            return [name, *words[at + 1 :], *fed]
        at += 1
    return []


def _file(written: list[str], words: list[str]) -> str:
    if words[0] in _SHELLS:
        return "" if _inner(words) else next((word for word in words[1:] if not word.startswith("-")), "")
    return next((word for word in written if word.endswith(f"/{words[0]}")), "")


def _inner(words: list[str]) -> str:
    """The script that this command is given to run."""
    name, *rest = words
    if name in _SHELLS:
        return "".join(_after(rest, r"-(?=[a-z]*c)[a-z]+")[:1])
    if name == "find":  # with a plain `rm`, it is `find` that deletes
        inner = _after(rest, "-exec|-execdir|-ok")
        return "" if inner[:1] == ["rm"] else shlex.join(inner)
    return " ".join(rest) if name == "eval" else ""


def _after(words: list[str], option: str) -> list[str]:
    return next((words[at + 1 :] for at, word in enumerate(words) if re.fullmatch(option, word)), [])
