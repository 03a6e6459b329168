"""Files that another sender's run wrote, and that the owner has not seen.

They are known by their content, so neither moving one nor checking it out again hides it, and the owner's own
edit at the desk ends the matter. One that a run of the owner's would have taken instructions from is shown
in that run's reply, and counts as seen once the owner has written in that thread again.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from claude_mail.errors import Problem
from claude_mail.journal import changes
from claude_mail.runs.context import Context
from claude_mail.text import one_line

_ANY = "unseen"  # names of facts: this one spares all other work where there is only the owner
_KEEP_SECONDS = 400 * 86400
_MOST_SHOWN = 200_000  # bytes, in one reply
_CLOCK_SLACK = 2  # seconds: a disk may stamp files coarsely


class Unseen:
    def __init__(self, context: Context) -> None:
        self._context, self._journal, self._owner = context, context.journal, context.settings.owner
        self._found: dict[str, tuple[str, bytes]] = {}  # by the name of its fact: a path and its content

    def note(
        self,
        folder: Path,
        written: Callable[[], Iterable[str]],
        committed: Callable[[], Iterable[tuple[str, bytes]]],
    ) -> None:
        """After a run. The owner's run passes the mark on when it edits a file that has one."""
        journal, sender = self._journal, self._context.thread.sender
        if sender == self._owner and not journal.fact(_ANY):
            return
        try:
            paths = [os.path.join(folder.resolve(), name) for name in written()]
        except Problem:  # then whatever has changed since the run began
            paths = list(_newer(str(folder.resolve()), self._context.request.started or 0))
        contents = [(path, _name(_read(path))) for path in paths]
        with suppress(Problem):  # a later switch or `stash pop` may bring one of these out
            texts = committed() if sender != self._owner else ()
            for path, text in texts:
                contents.append((os.path.join(folder.resolve(), path), _name(text[: _MOST_SHOWN + 1])))
        with journal.transaction():
            for path, name in reversed(contents):  # what a path holds now comes last
                writer = sender if sender != self._owner else self._writer(journal.fact(f"unseen at: {path}"))
                if writer and name:
                    mark: object = {"writer": writer, "time": self._context.request.started or 0, "shown": []}
                    for fact, value in ((_ANY, True), (name, mark), (f"unseen at: {path}", name)):
                        journal.remember(fact, value, _KEEP_SECONDS)

    def has(self, path: str) -> bool:
        at_work = changes.running_for_others(self._journal, self._owner)
        if not (at_work or self._journal.fact(_ANY)):
            return False
        try:
            changed = os.lstat(path).st_ctime + _CLOCK_SLACK
        except OSError:
            return False
        for span in at_work:  # whose changes are noted only when it ends
            if changed > int(span.before) / 1e9 and Path(path).is_relative_to(
                os.path.realpath(span.folder or "/")
            ):
                return True
        name = _name(content := _read(path))
        if not self._writer(name) or changed < self._journal.fact(name)["time"]:  # it was merely copied
            return False
        self._found.setdefault(name, (path, content))
        return True

    def show(self, notes: list[str]) -> bytes:
        """For the reply's diff: the whole of each file that `has` was true of, while there is room."""
        shown = b""
        for name, (path, content) in self._found.items():
            mark = self._journal.fact(name)
            title = one_line(os.path.relpath(path, self._context.workspace.path.resolve()))
            if len(shown) + len(content) > _MOST_SHOWN:
                notes.append(f"{title} is too long to show here. An edit at the desk counts as seeing it.")
                continue
            rows = content.splitlines()
            head = f"--- /dev/null\n+++ {title}\twritten by {mark['writer']}\n@@ -0,0 +1,{len(rows)} @@\n"
            shown += head.encode(errors="replace") + b"".join(b"+%b\n" % row for row in rows)
            mark["shown"] = [*mark["shown"][-50:], self._context.id]
            self._journal.remember(name, mark, _KEEP_SECONDS)
        if shown:
            notes.append(
                "What another sender's run wrote is at the end of the diff. Once you reply in this thread, "
                "it counts as seen and your runs follow it."
            )
        return shown

    def _writer(self, name: str | None) -> str:
        """Empty if there is none, or if the owner has seen it."""
        mark = self._journal.fact(name) if name else None
        if not mark or any(changes.owner_replied(self._journal, self._owner, seen) for seen in mark["shown"]):
            return ""
        return str(mark["writer"])


def _read(path: str) -> bytes:
    """The start of a plain file, or where a link leads."""
    with suppress(OSError):
        if stat.S_ISLNK(mode := os.lstat(path).st_mode):
            return b"a link to " + os.fsencode(os.readlink(path))
        if stat.S_ISREG(mode):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(_MOST_SHOWN + 1)
    return b""


def _name(content: bytes) -> str:
    return f"unseen: {hashlib.sha256(content).hexdigest()[:32]}" if content else ""


def _newer(folder: str, moment: float) -> Iterable[str]:
    for place, _, names in os.walk(folder):
        for path in (os.path.join(place, name) for name in names):
            with suppress(OSError):
                if os.lstat(path).st_ctime > moment:
                    yield path
