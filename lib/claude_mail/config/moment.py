"""A point in time as people type it, for every `--since` and `--before`."""

import re
import time
from datetime import date, datetime, timedelta

from claude_mail.errors import UsageError

FORMS = "30m, 12h, 3d, 2w, today, yesterday or 2027-01-31"
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse(text: str) -> datetime:
    """A day begins at local midnight, and a span counts back from now."""
    typed = text.strip().lower()
    try:
        if span := re.fullmatch("([0-9]{1,6}) ?([mhdw])", typed):
            return datetime.fromtimestamp(max(time.time() - int(span[1]) * _SECONDS[span[2]], 0))
        if typed in _DAYS_AGO:
            return datetime.combine(date.today() - timedelta(_DAYS_AGO[typed]), datetime.min.time())
        moment = datetime.fromisoformat(typed.upper().replace("/", "-"))
        moment.timestamp()  # which the calendar's first and last days have none of
    except (ValueError, OverflowError):
        raise UsageError(f"write a time as {FORMS}, not {text[:80]!r}") from None
    return moment
