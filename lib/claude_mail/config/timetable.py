"""The times that a cron line names in a time zone.

As in cron, a fixed time that a clock change repeats comes once, and one that it skips comes right after it.
The libraries are imported where they are used, since a pass with only mail has no need of them.
"""

import os
import time
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from claude_mail.config.values import hint
from claude_mail.errors import SettingsError
from claude_mail.text import one_line

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = 'write minute, hour, day of the month, month and weekday, as in "0 8 * * 1-5"'
_LONGEST = 500  # characters


class Timetable(NamedTuple):
    """Each method raises a SettingsError if the line or the zone is wrong."""

    cron: str
    timezone: str = ""  # empty: the machine's

    def after(self, moment: float) -> Iterator[float]:
        from cronsim import CronSim, CronSimError

        try:
            times = CronSim(self._line(), datetime.fromtimestamp(moment, self._zone()))
        except CronSimError as error:
            raise self._wrong(f"has a {str(error).lower()}") from None
        for each in map(datetime.timestamp, times):
            if each > moment:  # asked in the repeated hour, cronsim answers with its first turn
                yield (moment := each)

    def next(self, moment: float) -> float:
        for each in self.after(moment):
            return each
        raise self._wrong("names a day that never comes")

    def in_words(self) -> str:
        from cronsim.explain import explain

        return f"{explain(self._line())} ({self._zone()})"

    def clock(self, moment: float) -> str:
        return clock(moment, self._zone())

    def _line(self) -> str:
        line = _SHORTHANDS.get(self.cron.lower(), self.cron)
        if len(line.split()) != 5 or len(line) > _LONGEST:
            raise self._wrong("does not have five fields")
        return line

    def _wrong(self, why: str) -> SettingsError:
        return SettingsError(f"cron {one_line(self.cron, 60)!r} {why}: {_FORM}")

    def _zone(self) -> tzinfo:
        import zoneinfo

        try:
            if self.timezone:
                return zoneinfo.ZoneInfo(self.timezone)
            return _machine_zone(os.environ.get("TZ"), int(time.monotonic()))
        except (KeyError, ValueError, OSError):
            wrong = "this machine's time zone has no name"
            if self.timezone:
                close = hint(self.timezone[:60], sorted(zoneinfo.available_timezones()))
                wrong = f"there is no time zone {one_line(self.timezone, 60)!r}{close}"
            raise SettingsError(f'{wrong}: give a timezone such as "Europe/Berlin"') from None


def clock(moment: float, zone: tzinfo | None = None) -> str:
    """As "Mon 4 Jan 08:00 CET"."""
    at = datetime.fromtimestamp(moment).astimezone(zone)
    year = f" {at.year}" * (at.year != time.localtime(time.time()).tm_year)
    return f"{at:%a} {at.day} {at:%b}{year} {at:%H:%M %Z}"


@lru_cache(1)
def _machine_zone(_variable: str | None, _second: int) -> tzinfo:
    """Looking it up takes a millisecond, so it is kept while these two stay the same."""
    import tzlocal

    time.tzset()  # a laptop may have travelled since this process began
    tzlocal.reload_localzone()
    return tzlocal.get_localzone()
