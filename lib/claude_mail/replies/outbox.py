"""The files that go with an answer, within the size limit and without our secrets.

The agent writes the outbox and we read it with more rights than the agent has, so nothing there is
followed: only a regular file with one name is read. Whatever is left out gets a note with its place.
"""

import os
import stat
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from claude_mail.mail.compose import File, room_for_file
from claude_mail.text import count, one_line

MAX_FILES = 100
MAX_DEPTH = 8
_MOST_NAMED = 20
_TOO_LARGE = "it would put this mail over the size limit"
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Parcel:
    """`free` gives the bytes of mail that files may take. It is asked once, and only if there is a file."""

    def __init__(self, free: Callable[[], int], redact: Callable[[str], str]) -> None:
        self.files: list[File] = []
        self._ask_free = free
        self._redact = redact
        self._left_out: list[str] = []
        self._outbox = ""
        self._left_in_outbox = False

    @cached_property
    def _room(self) -> int:
        return room_for_file(self._ask_free())

    @property
    def notes(self) -> list[str]:
        more = len(self._left_out) - _MOST_NAMED
        notes = self._left_out[:_MOST_NAMED] + [f"Not attached: {count(more, 'more file')}."] * (more > 0)
        return notes + [f"The agent's files are on the machine, in {self._outbox}"] * self._left_in_outbox

    def fits(self, size: int) -> bool:
        return size <= self._room

    def add(self, name: str, data: bytes) -> None:
        text = data.decode(errors="surrogateescape")
        clean = self._redact(text)
        if b"\0" in data and (why := self._objection(data, text, clean)):  # editing would corrupt it
            self._leave(name, why)
            return
        data = clean.encode(errors="surrogateescape")
        if self._admit(name, len(data)):
            name, taken = self._redact(name).replace("/", "-"), {file.name for file in self.files}
            names = (f"{number}-{name}" if number > 1 else name for number in range(1, MAX_FILES + 2))
            self.files.append(File(next(free for free in names if free not in taken), data))
            self._room += room_for_file(0) - len(data)

    def _objection(self, data: bytes, text: str, clean: str) -> str:
        from claude_mail.replies import archives  # only a binary file needs zipfile and lzma

        narrow = text.replace("\0", "")  # as UTF-16 spells it
        if clean != text or self._redact(narrow) != narrow:
            return "it holds a secret"
        return archives.objection(data, self._redact)

    def drop_last(self) -> None:
        self._leave(self.files.pop().name, _TOO_LARGE)

    def add_outbox(self, outbox: Path) -> None:
        if os.path.lexists(outbox):
            self._outbox = str(outbox)
            self._add_entry(None, self._outbox, "")

    def _add_entry(self, parent: int | None, entry: str, name: str) -> None:
        """Each step is taken from an open folder, so that a link swapped in meanwhile leads nowhere."""
        try:
            mode = os.lstat(entry, dir_fd=parent).st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                self._leave(name, "it is a link" if stat.S_ISLNK(mode) else "it is not a regular file")
                return
            descriptor = os.open(entry, _OPEN, dir_fd=parent)
            try:
                self._add_open(descriptor, name)
            finally:
                os.close(descriptor)
        except OSError as error:
            self._leave(name, f"it cannot be read ({error.strerror})")

    def _add_open(self, descriptor: int, name: str) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode) and name.count("/") >= MAX_DEPTH:
            self._leave(name, f"it lies more than {MAX_DEPTH} folders deep")
        elif stat.S_ISDIR(status.st_mode):
            for entry in sorted(os.listdir(descriptor)):
                self._add_entry(descriptor, entry, os.path.join(name, entry))
        elif not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            self._leave(name, "it is a link")
        elif self._admit(name, status.st_size):
            with open(descriptor, "rb", closefd=False) as file:
                self.add(name, file.read(status.st_size))

    def _admit(self, name: str, size: int) -> bool:
        if len(self.files) >= MAX_FILES:
            self._leave(name, f"a mail carries at most {MAX_FILES} files")
        elif not self.fits(size):
            self._leave(name, f"at {count(size, 'byte')} {_TOO_LARGE}")
        else:
            return True
        return False

    def _leave(self, name: str, why: str) -> None:
        self._left_in_outbox = bool(self._outbox)  # our own files are added before it
        self._left_out.append(f"Not attached: {one_line(self._redact(name), 200) or 'the outbox'}, as {why}.")
