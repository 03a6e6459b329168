"""Deleting that needs no go: what this thread made, caches and build output, and all that is in its checkout.

Like any reading of a command this only spares a question. What a script deletes unseen, `undo` puts back.
"""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile

from claude_mail.job import Job, Supervisor
from claude_mail.policy import gated, shell, tree
from claude_mail.policy.paths import Reach, inside, real
from claude_mail.policy.repository import Repository

MAX_PATHS = 500  # that are judged one by one, at about 10 ms each
_MAX_FOLDERS = 100_000
_MKTEMP = r"""\b(\w+)="?\$\(mktemp( -d)?\)"""


class _Unknown(Exception):
    """What it would delete cannot be told."""


class Deletes:
    """For one script. `confined`: it would run in the sandbox."""

    def __init__(
        self,
        script: str,
        commands: list[shell.ShellCommand],
        job: Job,
        supervisor: Supervisor,
        reach: Reach,
        confined: bool,
    ) -> None:
        self._script, self._commands = script, commands
        self._job, self._supervisor, self._reach = job, supervisor, reach
        self._confined = confined
        self._judged: dict[str, bool] = {}

    def are_free(self, command: shell.ShellCommand, reason: str) -> bool:
        """`reason` is why it would be held."""
        apart = self._confined and self._job.workspace.is_checkout
        if reason != gated.DELETES:
            return apart and reason == gated.DISCARDS
        earlier = list(takewhile(lambda other: other is not command, self._commands))
        try:
            # After a move, a name no longer stands for the file that we would judge.
            moves = [] if self._job.workspace.is_checkout else filter(None, map(_as_deletion, earlier))
            return all(map(self._deletes_only_free, [self._with_its_feed(command, earlier), *moves]))
        except _Unknown:
            return apart

    def _with_its_feed(
        self, command: shell.ShellCommand, earlier: list[shell.ShellCommand]
    ) -> shell.ShellCommand:
        """`find … | xargs rm` as `find … -delete`."""
        if earlier and (feed := earlier[-1]).span and feed.words[0] == "find":
            piped = re.match(rb"( +2>/dev/null)? *\| *xargs ", self._script.encode()[feed.span[1] :])
            if piped and re.fullmatch(r"rm( -\w+)* \$", " ".join(command.words)):
                return feed._replace(words=[*feed.words, "-delete"])
        return command

    def _deletes_only_free(self, command: shell.ShellCommand) -> bool:
        words = [word for word in command.words if not self._is_temporary(word)]
        if not command.folders or any(shell.UNKNOWN in word for word in words):
            raise _Unknown
        paths = (path for folder in command.folders for path in _targets(words, folder, self._job))
        return all(map(self._is_free, paths))

    def _is_temporary(self, word: str) -> bool:
        found = re.fullmatch(r"\$\{?(\w+)\}?((/[\w*-][\w.*-]*)*)/?", word)
        made = (name for name, _ in re.findall(_MKTEMP, self._script))
        return bool(self._confined and found and (found[1] in made or (found[1] == "TMPDIR" and found[2])))

    def _is_free(self, path: str) -> bool:
        reach = self._reach
        if any(inside(path, folder) for folder in (reach.outbox, reach.cache, reach.temp)):
            return True
        if not inside(path, reach.workspace) or path == reach.workspace:
            return inside(path, real("/tmp")) and not os.path.lexists(path)  # made in the sandbox's own
        if self._job.workspace.is_checkout or not os.path.lexists(path):
            return True
        parts = path[len(reach.workspace) + 1 :].split("/")  # from the top: one folder may settle thousands
        places = ("/".join([reach.workspace, *parts[: end + 1]]) for end in range(len(parts)))
        return any(map(self._is_rebuildable, places)) or (
            len(self._judged) < MAX_PATHS and self._supervisor.made_here(path)
        )

    def _is_rebuildable(self, path: str) -> bool:
        from claude_mail.workspace.checkpoints.store import Store  # 10 ms, which only a deletion pays

        if path not in self._judged and len(self._judged) < MAX_PATHS:
            self._judged[path] = Store(self._job.settings, self._job.workspace.path).rebuildable(path)
        return self._judged.get(path, False)


def _as_deletion(command: shell.ShellCommand) -> shell.ShellCommand | None:
    """For a move or a link, the deletion of all that it gives another name."""
    if not re.match(r"(mv|ln|git mv)( |$)", gated.as_line(command.words)):
        return None
    options, names = ([w for w in command.words[1:] if w.startswith("-") is dash] for dash in (True, False))
    if command.words[0] != "mv" or not all(re.fullmatch("-[fnv]+", option) for option in options):
        raise _Unknown
    return command._replace(words=["rm", *names[:-1]])


def _targets(words: list[str], folder: str, job: Job) -> Iterator[str]:
    words, folder = shell.without_folder(words, folder)
    if words[0] == "find":
        yield from _found(words[1:], folder)
    elif words[:2] == ["git", "clean"]:
        yield from _cleaned(words[2:], Repository(folder, job.settings))
    elif words[0] in ("rm", "rmdir", "unlink", "rimraf"):
        yield from _named(words[1:], folder)
    elif words[:2] == ["git", "rm"] and not re.search(r"[*?\[:]|--pathspec", " ".join(words)):
        yield from _named(words[2:], folder)
    else:
        raise _Unknown


def _named(words: list[str], folder: str) -> Iterator[str]:
    end = words.index("--") if "--" in words else len(words)
    for word in [*(word for word in words[:end] if not word.startswith("-")), *words[end + 1 :]]:
        if "{" in word:  # the shell's braces, or those of `find -exec`
            raise _Unknown
        word = os.path.expanduser(word)
        for name in {word, *glob.glob(word, root_dir=folder)}:
            parent, last = os.path.split(os.path.join(folder, name))
            # A link is deleted itself, unless a slash follows it.
            yield real(f"{parent}/{last}") if last in ("", ".", "..") else f"{real(parent)}/{last}"


def _found(words: list[str], folder: str) -> Iterator[str]:
    """At least all that `find` would: its other tests only narrow what the name matches."""
    end = next((at for at, word in enumerate(words) if word.startswith(("-", "(", "!"))), 0)
    line = " ".join(words[end:]) + " "
    tests = r"(-type \w |-(max|min)depth \d+ |-depth |-empty |-prune |-print0? |(-not |! )?-path \S+ )*"
    named = rf"{tests}-name \S+ {tests}"
    either = rf"{named}(-o {named})*"
    if not re.fullmatch(
        rf"({either}|{tests}\( {either}\) {tests})(-delete|-exec rm( -\w+)* \{{\}} [+;]) ", line
    ):
        raise _Unknown
    names = [name for option, name in pairwise(words) if option == "-name"]
    wants_folders = "-type f" not in line or len(names) > 1

    def fits(path: str) -> bool:
        return any(fnmatchcase(os.path.basename(path), name) for name in names)

    for start in _named(words[:end] or ["."], folder):
        yield from [start] * fits(start)
        folders = tree.walk(start, lambda below: wants_folders and fits(below))
        for _, entries in islice(folders, _MAX_FOLDERS):
            yield from (entry.path for entry in entries if fits(entry.name))
        if next(folders, None):
            raise _Unknown


def _cleaned(words: list[str], repository: Repository) -> Iterator[str]:
    if not all(re.fullmatch(r"-[dfxX]+|--|--force|[^-].*", word) for word in words):
        raise _Unknown
    done = repository.run("-c", "core.quotePath=false", "clean", "--dry-run", *words, LC_ALL="C")
    names = re.findall(r"(?m)^Would remove (.*?)/?$", os.fsdecode(done.stdout))
    if done.code or done.cut or any(name.startswith('"') for name in names):
        raise _Unknown
    yield from (os.path.normpath(f"{real(repository.folder)}/{name}") for name in names)
