"""schedules.toml as people type it, and the times that it names."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mail.config import schedules, schedules_file
from claude_mail.config.schedules import Schedule
from claude_mail.config.timetable import Timetable
from claude_mail.errors import SettingsError
from support.rig import write

BERLIN = ZoneInfo("Europe/Berlin")


def entry(name, cron="0 8 * * 1-5", more='prompt = "Look"'):
    return f'[[schedule]]\nname = "{name}"\ncron = "{cron}"\n{more}\n'


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (entry("b", "0 25 * * *"), "has a bad hour"),
        (entry("b", "0 0 8 * * *"), "five fields"),
        (entry("b", "0 8 31 2 *"), "bad day-of-month"),
        (entry("b", "0 8 */31 2 1#5"), "never comes"),
        (entry("b", more=""), "has no prompt"),
        (entry("b", more='promt = "x"'), "did you mean prompt"),
        (entry("b", more='prompt = "x"\ntimezone = "europe/berln"'), "did you mean Europe/Berlin"),
        (entry("b", more='prompt = "x"\ntimezone = "../../etc/passwd"'), "no time zone"),
        (entry("b", more='prompt = "x"\ntimezone = "Europe"'), "no time zone"),
        (entry("b", more='prompt = "x"\ndesk = "api"'), "no desk 'api'"),
        (entry("b", more='prompt = "C:\\bin"'), "control character"),
        (entry("b", more="prompt = “x”"), "line 8"),
        (entry("b", more='prompt = """x'), "not valid TOML"),
        (entry("b").replace("[[schedule]]", "[schedule]"), "double brackets"),
        (entry("b").replace("[[schedule]]", "[[schedules]]"), "did you mean schedule"),
    ],
)
def test_a_bad_entry_is_named_and_the_others_stand(rig, bad, cause):
    write(rig.config / "schedules.toml", entry("a") + bad + entry("c"))
    found = schedules.read(rig.settings())
    assert list(found.good) == ["a", "c"] and cause in found.problem_of("b")


def test_edits_keep_comments_and_bad_entries(rig):
    kept = f"# Mine\n{entry('a')}\n# About b\n{entry('b', 'soon')}"
    file, known = write(rig.config / "schedules.toml", kept), rig.settings()
    planted = Schedule("c", "@daily", 'Say "hi" \\ é\n[[schedule]]\nname = "d"\n"""', "Asia/Tokyo")
    schedules_file.put(known, "c", planted)
    assert schedules.read(known).good["c"] == planted and file.read_text().count("\n[[schedule]]") == 3
    schedules_file.put(known, "c", planted._replace(timezone=""))
    assert "Tokyo" not in file.read_text()
    schedules_file.put(known, "c", None)
    assert file.read_text().strip() == kept.strip()
    schedules_file.put(known, "b", None)
    assert "# Mine" in file.read_text() and schedules.read(known).bad == []
    with pytest.raises(SettingsError, match="no schedule 'b'"):
        schedules_file.put(known, "b", None)


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", datetime(2025, 3, 29, 12), ["30 03:00 CEST", "31 02:30 CEST"]),
        ("30 2 * * *", datetime(2025, 10, 25, 12), ["26 02:30 CEST", "27 02:30 CET"]),
        ("30 2 * * *", datetime(2025, 10, 26, 2, 10, fold=1), ["27 02:30 CET", "28 02:30 CET"]),
        ("@hourly", datetime(2025, 10, 26, 1, 30), ["26 02:00 CEST", "26 02:00 CET"]),
    ],
)
def test_times_when_clocks_change(cron, start, expected):
    times = islice(Timetable(cron, "Europe/Berlin").after(start.replace(tzinfo=BERLIN).timestamp()), 2)
    assert [f"{datetime.fromtimestamp(each, BERLIN):%d %H:%M %Z}" for each in times] == expected


PARTS = ("* 0 1 7 9 L LW MON 1-5 5-3 5L 1#2", " /0 /2 /7 /99", " ,0 ,6 ,L")
FIELD = st.tuples(*(st.sampled_from(part.split(" ")) for part in PARTS)).map("".join)


@settings(max_examples=60)
@given(st.lists(FIELD | st.sampled_from("*1"), min_size=5, max_size=5).map(" ".join))
def test_a_cron_line_is_refused_or_has_times_and_words(cron):
    timetable = Timetable(cron, "America/Santiago")
    try:
        first = timetable.next(1_750_000_000)
    except SettingsError as error:
        assert repr(cron) in str(error)
    else:
        assert first > 1_750_000_000 and timetable.in_words().endswith("(America/Santiago)")
