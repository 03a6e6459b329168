"""One line of doctor's report."""

from typing import NamedTuple

OK, NOTE, FAIL = "ok", "note", "fail"


class Finding(NamedTuple):
    check: str
    state: str  # only FAIL makes doctor exit 1
    detail: str
    cure: str = ""  # empty where the detail already names it
