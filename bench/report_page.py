"""`claude-mail report` over a year of requests, each with ten tool calls and a third with a diff."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import INSTALLED, Row, World, run, side_by_side

from claude_mail.journal.db import Journal
from support import past

REQUESTS = 20_000
YEAR = 365 * 86400
PROSE = "The parser dropped the time zone, so that `test_dates` failed only after five o'clock.\n"
DIFF = "diff --git a/a.py b/a.py\n" + "@@ -1,5 +1,5 @@\n def f():\n-    return 1\n+    return 2\n \n" * 40


def fill(world: World) -> None:
    (world.workspace / ".env").write_text("".join(f"KEY_{n}_TOKEN=value-{n}-x8Kq2Lp\n" for n in range(10)))
    with Journal(world.settings()) as journal, journal.transaction():
        thread = None
        for n in range(REQUESTS):
            steps = [("allowed", f"Bash pytest -q tests/test_{n}_{step}.py") for step in range(10)]
            changed = {"changes": ["changed a.py (+40 -40)"], "diff": f"{DIFF}+{n}\n"} if n % 3 == 0 else {}
            texts = f"Request {n}", f"{n}: {PROSE * 3}", f"{n}: {PROSE * 12}"
            ago, thread = YEAR * (1 - n / REQUESTS), thread if n % 3 else None
            thread = past.request(journal, *texts, ago=ago, thread=thread, steps=steps, **changed).thread


def year_of_requests(delay: float = 0) -> Iterator[Row]:
    with TemporaryDirectory() as folder, World(Path(folder)) as world:
        fill(world)
        pages = {span: world.folder / f"{span}.html" for span in ("30d", "365d")}
        argv = {span: [INSTALLED, "report", "--since", span, "--out", str(pages[span])] for span in pages}
        costs = side_by_side({span: partial(run, argv[span], world.environ()) for span in pages}, 3)
        for span, cost in costs.items():
            size = f"a page of {pages[span].stat().st_size / 1e6:.1f} MB"
            work = f"`report --since {span}`, a year of {REQUESTS:,} requests"
            yield Row(work, f"{cost.ms / 1000:.2f} s, {cost.mb:.0f} MB", "", size)
