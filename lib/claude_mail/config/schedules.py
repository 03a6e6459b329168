"""schedules.toml. A bad entry is named with its cause, and the others stand."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import tomlfile
from claude_mail.config.envfile import optional_text
from claude_mail.config.settings import Settings
from claude_mail.config.timetable import Timetable
from claude_mail.config.values import hint
from claude_mail.errors import SettingsError
from claude_mail.text import one_line, printable

MAX_PROMPT = 30_000  # characters: a held one is shown whole, and mail clients clip a long mail
_NAME = r"\w[\w .,:/&+()'-]{0,63}"
_HEADER = r"(?m)^(?=[ \t\xa0]*\[\[?[ \t]*[Ss]chedules?[ \t]*\])"


class Schedule(NamedTuple):
    name: str
    cron: str
    prompt: str
    timezone: str = ""
    desk: str = ""

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.timezone)


class Bad(NamedTuple):
    name: str  # empty where none can be made out
    problem: str


class Schedules(NamedTuple):
    good: dict[str, Schedule]
    bad: list[Bad]

    def problem_of(self, name: str) -> str:
        """Of one that is not good. Empty if it is surely gone: a fault with no name may be its own."""
        found = (bad.problem for wanted in (name, "") for bad in self.bad if bad.name == wanted)
        return next(found, "")

    def named(self, name: str) -> Schedule:
        if name in self.good:
            return self.good[name]
        missing = f"there is no schedule {one_line(name, 80)!r}{hint(name[:80], list(self.good))}"
        raise SettingsError(self.problem_of(name) or missing)


def read(settings: Settings, path: Path | None = None) -> Schedules:
    path, found = path or settings.schedules_file, Schedules({}, [])
    for number, entry in enumerate(_entries(path), 1):
        if isinstance(entry, Bad):
            found.bad.append(entry)
            continue
        name = entry.get("name") if isinstance(entry, dict) else None
        name = one_line(name, 80) if isinstance(name, str) else ""
        where = f"{path}, schedule {repr(name) if name else number}"
        try:
            schedule = checked(settings, entry, where)
            if schedule.name in found.good:
                raise SettingsError(f"{where}: an earlier one has that name")
            found.good[schedule.name] = schedule
        except SettingsError as error:
            found.bad.append(Bad(name, str(error)))
    return found


def checked(settings: Settings, fields: object, where: str) -> Schedule:
    """From the file, the command line or the agent. Errors start with `where`."""
    table = tomlfile.Table(where, fields, Schedule._fields)
    texts = Schedule(*(table.text(key).replace("\xa0", " ") for key in Schedule._fields))
    name, cron = (" ".join(text.split()) for text in texts[:2])
    schedule = texts._replace(name=name, cron=cron, prompt=texts.prompt.replace("\r\n", "\n"))
    try:
        _check(schedule)
        _check_desk(settings, schedule.desk)
    except SettingsError as error:
        raise SettingsError(f"{where}: {error}") from None
    return schedule


def _check(schedule: Schedule) -> None:
    for key in ("name", "cron", "prompt"):
        if not getattr(schedule, key):
            raise SettingsError(f"it has no {key}")
    if not re.fullmatch(_NAME, schedule.name):
        raise SettingsError("its name must be at most 64 letters, digits, spaces and plain punctuation")
    if len(schedule.prompt) > MAX_PROMPT:
        raise SettingsError(f"its prompt is over {MAX_PROMPT:,} characters: have it name a file instead")
    if printable(schedule.prompt) != schedule.prompt:
        raise SettingsError("its prompt holds a control character. In double quotes, write \\ as \\\\")
    schedule.timetable.next(time.time())


def _check_desk(settings: Settings, name: str) -> None:
    desk = settings.desk(name)
    if desk is None:
        names = [each.name for each in settings.desks]
        raise SettingsError(f"there is no desk {one_line(name, 80)!r}{hint(name[:80], names)}")
    if desk.kind != "work" or not desk.serves(settings.owner):
        raise SettingsError(f"a schedule runs as the owner, and desk {name!r} takes no orders from them")


def _entries(path: Path) -> Iterator[object]:
    """Where the file is not valid as a whole, each entry is read alone."""
    try:
        text = optional_text(path)
    except SettingsError as error:
        yield Bad("", str(error))
        return
    try:
        yield from _parsed(text, path)
    except SettingsError as error:
        lines, faults = 0, 0
        for part in re.split(_HEADER, text):
            try:
                yield from _parsed(part, path)
            except SettingsError as own:
                faults += 1
                yield _bad(part, lines, own)
            lines += part.count("\n")
        if not faults:
            yield Bad("", str(error))


def _parsed(text: str, path: Path) -> list[object]:
    document = tomlfile.parse(text, str(path))
    tomlfile.Table(str(path), document, ("schedule",))
    entries = document.get("schedule", [])
    if not isinstance(entries, list):
        raise SettingsError(f"{path}: start each schedule with [[schedule]], in double brackets")
    return entries


def _bad(part: str, lines_above: int, error: SettingsError) -> Bad:
    problem = re.sub(r"(?<=\(at line )[0-9]+", lambda line: str(int(line[0]) + lines_above), str(error))
    names = re.findall(rf"(?m)^[ \t]*name *= *[\"'“‘]?({_NAME})", part)
    name = names[0].rstrip(" '") if len(names) == 1 else ""
    return Bad(name, f"schedule {name!r}: {problem}" if name else problem)
