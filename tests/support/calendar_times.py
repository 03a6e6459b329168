"""A year's due times, worked out from the calendar with no cron library."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

BERLIN, NEW_YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")
START, END = (datetime(year, 1, 1, 12, tzinfo=BERLIN).timestamp() for year in (2025, 2026))
# 02:30 is skipped in Berlin's spring and repeated in its autumn, and 01:30 is repeated in New York's.
YEAR = {
    "nightly": ("30 2 * * *", BERLIN, 2, lambda day: True),
    "sunday": ("30 1 * * 0", NEW_YORK, 1, lambda day: day.weekday() == 6),
    "monthly": ("30 9 1 * *", BERLIN, 9, lambda day: day.day == 1),
}
FILE = "".join(
    f'[[schedule]]\nname = "{name}"\ncron = "{cron}"\nprompt = "Look"\ntimezone = "{zone}"\n'
    for name, (cron, zone, *_) in YEAR.items()
)


def times(name):
    _, zone, hour, wanted = YEAR[name]
    days = (datetime(2025, 1, 1, hour, 30, tzinfo=zone) + timedelta(days) for days in range(367))
    real = [(day, datetime.fromtimestamp(day.timestamp(), zone)) for day in days if wanted(day)]
    found = [(at if at.hour == day.hour else at.replace(minute=0)).timestamp() for day, at in real]
    return [moment for moment in found if START < moment <= END]


def ticks(random, step):
    """With sleeps of up to five days, but every ten minutes through the nights on which clocks change."""
    nights = [datetime(2025, *day, tzinfo=BERLIN).timestamp() for day in ((3, 9), (3, 30), (10, 26), (11, 2))]
    moments = [night + minutes * 60 for night in nights for minutes in range(0, 600, 10)]
    moment = START
    while moment < END:
        moments.append(moment)
        moment += random.uniform(3600, 5 * 86400) if random.random() < 0.06 else random.uniform(0, 2 * step)
    return sorted([*moments, END])
