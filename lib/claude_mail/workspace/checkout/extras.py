"""The ignored files without which a project's tests do not run, copied and pointed at the checkout."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import disk
from claude_mail.workspace.checkout.program import Stop
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import Source
from claude_mail.workspace.checkpoints.git import joined

MayCopy = Callable[[Path], bool]  # whether the sender's runs could read all of that in the owner's tree

_DEPENDENCIES = (
    r"(.*/)?(node_modules|bower_components|vendor|Pods|deps|\.bundle|__pypackages__|[^/]+\.egg-info"
    r"|\.yarn/(cache|unplugged|install-state\.gz)|\.pnp\.(c?js|loader\.mjs|data\.json))/?"
)
# Where installers write the project's own path.
_NAMES_PATHS = r".*/(\.?bin/[^/]+|pyvenv\.cfg|[^/]+\.(pth|egg-link)|_+editable[^/]*\.py|direct_url\.json)"
_LARGEST_SCRIPT = 1_000_000


def is_dependency(top: Path, name: str) -> bool:
    return bool(re.fullmatch(_DEPENDENCIES, name)) or os.path.isfile(top / name / "pyvenv.cfg")


def dependencies(source: Source, ignored: Iterable[str]) -> list[str]:
    """A virtual environment may ignore itself from within, and is then listed by its parts."""
    found = set()
    for name in ignored:
        if is_dependency(source.top, name):
            found.add(name.rstrip("/"))
        elif name.endswith("/pyvenv.cfg"):
            found.add(os.path.dirname(name))
    return sorted(name for name in found if found.isdisjoint(map(str, Path(name).parents)))


def included(source: Source, ignored: list[str]) -> list[str]:
    """What `.worktreeinclude` names and git ignores, and the hooks that a tool has put into the tree."""
    named: list[str] = []
    hooks = os.path.normpath(source.config.get("core.hookspath", "/"))
    if (rules := source.top / ".worktreeinclude").is_file():
        named = source.git.fields("ls-files", "-z", "--others", "--ignored", f"--exclude-from={rules}")
    if not hooks.startswith(("/", "~", "..")):
        named += source.git.fields("ls-files", "-z", "--others", "--", f":(literal){hooks}")
    later = tuple(f"{name}/" for name in dependencies(source, ignored))
    asked = joined(f"./{name}" for name in dict.fromkeys(named) if not f"{name}/".startswith(later))
    found = source.git.attempt("check-ignore", "-z", "--stdin", feed=asked).stdout if asked else b""
    return [os.path.normpath(name) for name in os.fsdecode(found).split("\0")[:-1]]


def bring(
    record: Record, into: Path, names: Iterable[str], may_copy: MayCopy, stop: Stop | None = None
) -> None:
    """Each arrives whole or not at all. `into` is the checkout, perhaps not yet in its place."""
    wanted = [
        Path(name)
        for name in names
        if not os.path.lexists(into / name) and disk.is_direct(into, name) and may_copy(record.source / name)
    ]
    disk.need(into, sum(disk.size(record.source / name) for name in wanted))
    for parent, group in groupby(sorted(wanted, key=lambda name: name.parent), lambda name: name.parent):
        staging = Path(tempfile.mkdtemp(dir=record.scratch))
        try:
            disk.copy([record.source / name for name in group], staging, stop)
            repoint(staging, record.source / parent, record)
            (into / parent).mkdir(parents=True, exist_ok=True)
            for name in os.listdir(staging):
                os.rename(staging / name, into / parent / name)
        except OSError as error:
            raise Problem(f"{error.strerror}: {error.filename}") from None
        finally:
            disk.delete(staging)


def repoint(copy: Path, original: Path, record: Record) -> None:
    """What led into the owner's tree now leads into the checkout, and what led out of it still does."""
    for entry in list(disk.walk(copy)):
        if entry.is_symlink():
            was, folder = os.readlink(entry.path), os.path.dirname(entry.path[len(str(copy)) + 1 :])
            target = Path(os.path.normpath(original / folder / was))
            if target.is_relative_to(record.source):
                target = record.path / target.relative_to(record.source) if os.path.isabs(was) else Path(was)
            if target != Path(was):
                os.unlink(entry.path)
                os.symlink(target, entry.path)
        elif entry.is_file() and re.fullmatch(_NAMES_PATHS, entry.path[len(str(copy)) :]):
            _rewrite(Path(entry.path), os.fsencode(record.source), os.fsencode(record.path))


def _rewrite(file: Path, old: bytes, new: bytes) -> None:
    facts = file.stat()
    if facts.st_size > _LARGEST_SCRIPT or old not in (text := file.read_bytes()) or b"\0" in text:
        return
    text = re.sub(rb"(?<![\w.-])%b(?=[/\"':;\r\n]|$)" % re.escape(old), lambda _: new, text)
    if b" " in new or len(new) > 100:  # neither fits a first line, and a Mac's STATE_DIR has a space

        def quoted(path: bytes) -> bytes:
            return os.fsencode(shlex.quote(os.fsdecode(path)))

        ours = re.escape(new) + rb"\S*"
        through_sh = b"#!/bin/sh\n'''exec' \"%b\"%b \"$0\" \"$@\"\n' '''"  # which Python takes for a string
        text = re.sub(rb"\A#!(%b/python[^\s/]*)(.*)" % ours, lambda m: through_sh % (m[1], m[2]), text)
        unquoted = rb"(VIRTUAL_ENV[= ]|'''exec' )(%b)" % ours
        text = re.sub(unquoted, lambda m: m[1] + quoted(m[2]), text)
    file.unlink()  # it may be read-only
    file.write_bytes(text)
    file.chmod(facts.st_mode)
