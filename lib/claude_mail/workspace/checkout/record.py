"""What we know of each checkout. It lies where no run can write, and outlives the journal and the clone."""

import fcntl
import json
import re
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem

IDLE_DAYS = 14
_LONGEST_NAME = 40
_RECORDS = ".records"


@dataclass
class Record:
    path: Path
    source: Path
    thread: str  # its key
    branch: str  # in the checkout
    home: str  # the branch in the owner's repository: the same, until they take that one over
    idle_days: float = IDLE_DAYS
    used: float = 0
    start: str = ""  # the owner's commit from which it began
    inherited: list[str] = field(default_factory=list)  # where the owner's branches were then
    brought: str = ""  # the thread's last commit that came home
    placed: list[str] = field(default_factory=list)  # where we last put `home`, or were about to
    saved: str = ""  # when it was removed: a commit of its uncommitted work, on top of `brought`
    head: str = ""  # the branch that it was on then
    submodules: dict[str, list[str]] = field(default_factory=dict)  # by path: its git folder and commit
    furnished: bool = False  # it has its dependency folders, and CHECKOUT_SETUP has run
    given: list[list[float]] = field(default_factory=list)  # from when to when we put files into it
    applied: dict[str, dict[str, str]] = field(default_factory=dict)  # by request and path: a mode and blob
    kept_for: list[str] = field(default_factory=list)  # what stood in the way of its removal

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def folder(self) -> Path:
        """Ours, on the checkout's disk."""
        return _folder(self.path)

    @property
    def scratch(self) -> Path:
        """Whoever has the record's lock may empty it."""
        (scratch := self.folder / "scratch").mkdir(exist_ok=True)
        return scratch

    @property
    def present(self) -> bool:
        return self.path.is_dir() and any(self.path.iterdir())

    def save(self) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "path"}
        atomic.write(self.folder / "record.json", json.dumps(stored, default=str).encode(), durable=True)

    @contextmanager
    def giving(self) -> Iterator[None]:
        """What is written meanwhile can be made again."""
        began = time.time() - 0.02  # files are stamped by a coarser clock
        try:
            yield
        finally:
            self.given.append([began, time.time()])


def is_kept(path: Path) -> bool:
    return (_folder(path) / "record.json").exists()


def load(path: Path) -> Record:
    try:
        stored = json.loads((_folder(path) / "record.json").read_bytes())
        return Record(path, Path(stored.pop("source")), **stored)
    except (OSError, ValueError, TypeError, KeyError):
        raise Problem(f"the record of the checkout {path.name} is gone or damaged") from None


@contextmanager
def locked(path: Path) -> Iterator[Record]:
    """Alone among all that make, change or remove this checkout."""
    load(path)
    with open(_folder(path) / "lock", "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield load(path)


def paths(settings: Settings) -> list[Path]:
    """Also of those that have been removed."""
    top = settings.layout.checkouts.resolve()
    return sorted(top / file.parent.name for file in top.glob(f"{_RECORDS}/*/record.json"))


def claim(settings: Settings, subject: str, source: Path, thread: str, branches: set[str]) -> Record:
    """Under a name that no other checkout has, and none of `branches`. `subject` holds no secret."""
    settings.layout.checkouts.mkdir(0o700, parents=True, exist_ok=True)
    prefix = "mail-" if "mail" in branches else "mail/"  # git cannot have both `mail` and `mail/x`
    for name in numbered(_slug(subject)):
        path, branch = settings.layout.checkouts.resolve() / name, prefix + name
        with suppress(Problem):
            if ((earlier := load(path)).thread, earlier.source) == (thread, source):
                return earlier
        if is_free(branch, branches) and not path.exists():
            with suppress(FileExistsError):
                _folder(path).mkdir(parents=True)
                break
    record = Record(path, source, thread, branch, branch, used=time.time())
    record.save()
    return record


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def is_free(branch: str, branches: set[str]) -> bool:
    return not any(f"{other.lower()}/".startswith(f"{branch}/") for other in branches)


def _slug(subject: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", subject.casefold()) if not unicodedata.combining(c))
    words = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", "".join(letters))))
    if len(words) > _LONGEST_NAME:
        words = words[: _LONGEST_NAME + 1].rpartition("-")[0] or words[:_LONGEST_NAME]
    return words or "thread"


def _folder(path: Path) -> Path:
    return path.parent / _RECORDS / path.name
