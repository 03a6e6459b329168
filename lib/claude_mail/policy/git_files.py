"""Git's own files, read as data: where they lead, and what a configuration says."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator

from claude_mail import process
from claude_mail.config.settings import Settings
from claude_mail.policy import tree

Entry = tuple[str, str]

MAX_CONFIG = 1_000_000


def target(pointer: str) -> str:
    """The git folder that a `.git` or `commondir` leads to, whether it is a file, a link or that folder."""
    if os.path.isdir(pointer):
        return os.path.realpath(pointer)
    named = os.fsdecode(tree.read(pointer, MAX_CONFIG).partition(b"\0")[0]).rstrip("\r\n")
    if os.path.basename(pointer).lower() == ".git":
        named = named.removeprefix("gitdir: ")
    return os.path.realpath(os.path.join(os.path.dirname(pointer), named))


def main_of(folder: str) -> str:
    """The main repository's git folder, if it knows `folder` as a linked worktree of its own."""
    if not os.path.isfile(pointer := f"{folder}/.git"):
        return ""
    own = target(pointer)
    known = target(f"{own}/gitdir") == os.path.realpath(pointer)
    return main if known and own.startswith(f"{(main := target(f'{own}/commondir'))}/worktrees/") else ""


def shared(worktree: str) -> str:
    """The git folder with its hooks and configuration."""
    own = target(f"{worktree}/.git")
    return target(f"{own}/commondir") if os.path.lexists(f"{own}/commondir") else own


def named_by(git: str, worktree: str) -> Iterator[str]:
    """The hooks and further configuration that a repository keeps outside its `hooks` and `config`."""
    config = os.fsdecode(tree.read(f"{git}/config", MAX_CONFIG))
    for key, value in re.findall(r'(?im)^\s*(hookspath|path)\s*=\s*"?([^"\n#;\0]*[^"\s#;\0])', config):
        path = os.path.join(git if key.lower() == "path" else worktree, os.path.expanduser(value))
        yield path.removesuffix("/_")  # husky's hooks there run the files above them
    for _, entries in tree.walk(f"{git}/hooks", tree.is_tools, 1):
        yield from (entry.path for entry in entries if entry.is_symlink())


def listed(source: Iterable[str], settings: Settings) -> list[Entry]:
    """As git itself reads it, with no include followed."""
    done = process.ask(
        ["git", "config", *source, "--no-includes", "--list", "--null"], process.environment(settings)
    )
    if done.code:  # never to be taken for a harmless one, or for the same as another
        return [("unreadable.config", os.urandom(8).hex())]
    parts = (entry.partition("\n") for entry in os.fsdecode(done.stdout).split("\0")[:-1])
    return [(key, value if given else "true") for key, given, value in parts]


def parsed(config: bytes, settings: Settings) -> list[Entry]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(config)
        file.flush()
        return listed(["--file", file.name], settings)


def spelled(entries: Iterable[Entry]) -> bytes:
    lines, last = [], ""
    for key, value in entries:
        place, _, field = key.rpartition(".")
        section, dot, subsection = place.partition(".")
        if place != last:
            lines.append(f"[{section}{dot and ' ' + _quoted(subsection)}]\n")
        plain = re.fullmatch(r"[\w@+*:/.~-]+", value)
        lines.append(f"\t{field} = {value if plain else _quoted(value)}\n")
        last = place
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
