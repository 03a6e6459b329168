"""Reading a shell command well enough to ask a clear question about it.

This is no wall: a script can hide anything from it. The sandbox is the wall.
"""

import os
import re
import shlex
from bisect import bisect
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

_IN_QUOTES = (
    r"""(?sx) (?P<quote>") | (?P<open>\$\(|`) | \\\n | \\(?P<text>["\\$`]) | (?P<plain>[^"\\$`]++|.)"""
)
_BARE = r"""(?sx) (?P<quote>") | (?P<label>\(\)) | (?P<open>\$?\(|`) | (?P<close>\)) | \\\n
    | '(?P<text>[^']*+)'? | \$'(?P<dollar>(?:[^'\\]++|\\.)*+)'? | \\(?P<escaped>.)
    | \d?<<-?[ \t]*+['"\\]?(?P<heredoc>[\w.-]++)['"]? | (?P<redirect>\d?[<>]++&?|&>++)
    | (?P<end>[;&|\n]) | (?P<space>[^\S\n]++)
    | (?P<plain>\$\{[^}$`]*+\} | =\([^()`]*+\) | [^\s;&|()`<>'"\\$=]++ | .)"""
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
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
_MAX_DEPTH = 4


class _Command:
    """One that is being read. Those in its `$( )` or `( )` stand above it on a stack."""

    def __init__(self, opener: str = "") -> None:
        self.opener = opener
        self.quoted = self.redirected = False
        self.parts: list[str] = []
        self._words: list[str] = []

    def end_word(self) -> None:
        if self.parts:
            self._words += ["".join(self.parts)] * (not self.redirected)
            self.parts, self.redirected = [], False

    def take(self) -> list[str]:
        self.end_word()
        words, self._words, self.redirected = self._words, [], False
        return words


def commands(script: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each simple command, without quotes, redirections or wrappers such as `env`."""
    script += "\n"
    bare, in_quotes, lines = re.compile(_BARE), re.compile(_IN_QUOTES), _lines(script)
    stack, at, into_shell = [_Command()], 0, False
    heredocs: list[str] = []
    while depth <= _MAX_DEPTH and (token := (in_quotes if stack[-1].quoted else bare).match(script, at)):
        command, kind, at = stack[-1], token.lastgroup, token.end()
        if kind == "close" or token[0] == command.opener == "`" or kind == "end":
            words = command.take()
            if kind == "close" and not command.opener:  # a pattern of `case`
                continue
            for found in _unwrapped(words, depth):
                into_shell |= found[0] in _SHELLS
                yield found
            if kind != "end":
                stack.pop()
            elif token[0] == "\n":
                # A here-document is text, such as a commit message, unless a shell reads it.
                for mark in () if into_shell else heredocs:
                    ends = lines.get(mark, [])
                    at = ends[index] if (index := bisect(ends, at)) < len(ends) else at
                heredocs, into_shell = [], False
        elif kind == "open":
            command.parts += ["$()"] * (token[0] != "(")
            stack.append(_Command(token[0]))
        elif kind == "label":  # of a function
            command.take()
        elif kind == "quote":
            command.quoted = not command.quoted
            command.parts.append("")
        elif kind in ("space", "redirect", "heredoc"):
            command.end_word()
            command.redirected |= kind == "redirect"
            heredocs += [token["heredoc"]] * (kind == "heredoc")
        elif token[0][0] == "#" and not command.parts:
            at = script.index("\n", at)
        elif kind:
            command.parts.append(token[kind])
    for command in reversed(stack):  # left open by a quote or bracket
        yield from _unwrapped(command.take(), depth)


def _lines(script: str) -> dict[str, list[int]]:
    """For each line's text, the places at which such a line ends."""
    lines: dict[str, list[int]] = {}
    for line in re.finditer(r".*\n", script):
        lines.setdefault(line[0].strip(), []).append(line.end())
    return lines


def _unwrapped(words: list[str], depth: int) -> Iterator[list[str]]:
    at, valued = 0, None
    while at < len(words):
        word, name = words[at], os.path.basename(words[at])
        if name in _WRAPPERS and words[at : at + 2] != ["command", "-v"]:
            valued = _WRAPPERS[name].split()
        elif " ".join([name, *words[at + 1 : at + 2]]) in _RUNNERS:
            at, valued = at + 1, ["--with", "--project", "--python", "--extra", "--group"]
        elif valued is not None and re.match(r"-|[\d.]+[smhd]?$", word):
            at += word in valued
        elif word not in _KEYWORDS and not re.match(r"\w+=", word):
            break
        at += 1
    if at >= len(words):
        return
    name, rest = os.path.basename(words[at]), words[at + 1 :]
    yield [name, *rest]
    if name == "eval":
        yield from commands(" ".join(rest), depth + 1)
    elif name in _SHELLS and (inner := _after(rest, r"-(?=[a-z]*c)[a-z]+")):
        yield from commands(inner[0], depth + 1)
    elif name == "find" and (inner := _after(rest, "-exec|-execdir|-ok")):
        yield from commands(shlex.join(inner), depth + 1)


def _after(words: list[str], option: str) -> list[str]:
    return next((words[at + 1 :] for at, word in enumerate(words) if re.fullmatch(option, word)), [])


def split_git(words: list[str]) -> tuple[list[str], list[str]]:
    """git's own options; then its subcommand with the rest."""
    at = 1
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _GIT_VALUED else 1
    return words[1:at], words[at:]


def is_listed(script: str, patterns: Iterable[str]) -> bool:
    """Whether it is one plain command that fits a pattern word for word. A last `*` stands for any more."""
    if not re.fullmatch(r"""[\w @%+=:,./'"-]+""", script.strip()):
        return False
    for pattern in patterns:
        try:
            words, wanted = shlex.split(script), shlex.split(pattern)
        except ValueError:
            continue
        if wanted[-1:] == ["*"]:
            wanted.pop()
            del words[len(wanted) :]
        if len(words) == len(wanted) and all(map(fnmatchcase, words, wanted)):
            return True
    return False
