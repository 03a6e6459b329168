"""Reading a shell command well enough to ask a clear question about it.

This is no wall: a script can hide anything from it. The sandbox is the wall.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

_QUOTED = r"""'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\."""
_TOKEN = rf"""(?s)#[^\n]*|(\d?[<>]+&?|&>+)|([;&|()`\n])|((?:{_QUOTED}|[^\s;&|()`<>'"\\]++)++)"""
_HEREDOC = r"""(?<!<)<<-?[ \t]*['"\\]?(\w+)"""
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish")
_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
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


def commands(script: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each simple command, without quotes, redirections or wrappers such as `env`."""
    if depth > _MAX_DEPTH:
        return
    words: list[str] = []
    redirected = False
    for token in re.finditer(_TOKEN, _without_heredocs(script.replace("\\\n", "")) + "\n"):
        redirection, separator, word = token.groups()
        if separator:
            yield from _unwrapped(words, depth)
            words = []
        elif word:
            for quoted in re.findall(f"(?s){_QUOTED}", word):
                for inner in re.findall(r"(?<!\\)(?:\$\(|`)([^)`]*)", quoted if quoted[0] == '"' else ""):
                    yield from commands(inner, depth + 1)
            if not redirected:
                words.append(re.sub(f"(?s){_QUOTED}", _unquoted, word))
        redirected = bool(redirection)


def _unquoted(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == '"':
        return re.sub(r'\\(["\\$`])', r"\1", text[1:-1])
    return text[1] if text[0] == "\\" else text[1:-1]


def _without_heredocs(script: str) -> str:
    """Their lines are text, such as a commit message, unless a shell reads them."""
    lines = script.split("\n")
    last_at = {line.strip(): number for number, line in enumerate(lines)}
    kept, end = [], ""
    for number, line in enumerate(lines):
        if end:
            end = "" if line.strip() == end else end
            continue
        kept.append(line)
        found = re.search(_HEREDOC, line)
        if found and last_at.get(found[1], 0) > number and not set(_SHELLS) & set(re.split(r"[\s/<|]", line)):
            end = found[1]
    return "\n".join(kept)


def _unwrapped(words: list[str], depth: int) -> Iterator[list[str]]:
    at, valued = 0, None
    while at < len(words):
        word, name = words[at], os.path.basename(words[at])
        if name in _WRAPPERS and words[at : at + 2] != ["command", "-v"]:
            valued = _WRAPPERS[name].split()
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
