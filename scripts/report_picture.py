"""Draws docs/report.png: the report of a made-up month, at a desk and on a phone. Needs chromium on PATH.

Run from the checkout as `PYTHONPATH=lib:tests python -m scripts.report_picture`.
"""

import random
import shutil
import time
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from claude_mail.demo.world import World
from claude_mail.journal.db import Journal
from claude_mail.journal.history import Period
from claude_mail.reports import page
from claude_mail.web import render
from scripts.reply_picture import ANSWER, DIFF, PUSH
from support import past  # type: ignore[import-not-found]

DAY = 86400
HEIGHT = 980
CHORES = ("Why is CI red?", "Upgrade the lock file", "Review the open pull requests", "Draft release notes")
STEPS = (
    ("allowed", "Bash pytest -q tests/test_dates.py"),
    ("denied", "Read ~/.aws/credentials (a private file)"),
    ("allowed", "Edit dates.py"),
    ("held", f"Bash {PUSH.text} ({PUSH.reason})"),
)


def month(journal: Journal) -> None:
    dice = random.Random(3)
    for ago in sorted((dice.uniform(0.2, 30) * DAY for _ in range(110)), reverse=True):
        past.request(journal, dice.choice(CHORES), "Have a look.", ago=ago, cost=dice.uniform(0.02, 0.5))
    past.request(
        journal,
        "The date test fails",
        "It passes in the morning and fails at night. Fix it, and push.",
        ANSWER.text,
        ago=3000,
        steps=STEPS,
        held=[past.command(PUSH.text, PUSH.folder, PUSH.reason, PUSH.details)],
        changes=ANSWER.changes,
        diff=DIFF.decode(),
        cost=0.07,
        seconds=48,
    )


def draw(html: str, picture: Path) -> None:
    dark = html.replace("(prefers-color-scheme: dark)", "all")
    frames = "".join(
        f'<iframe style="border:0;width:{width}px;height:{HEIGHT}px" srcdoc="{escape(source)}"></iframe>'
        for width, source in ((760, html), (375, dark.replace("Content-Security-Policy", "")))
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1145, "height": HEIGHT})
        tab.set_content(f'<body style="margin:0;display:flex;gap:10px;background:#888">{frames}')
        tab.screenshot(path=picture)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, World(Path(folder)) as world, Journal(world.settings()) as journal:
        month(journal)
        found = page.gather(journal, Period(time.time() - 30 * DAY, time.time()))
        found = found._replace(status=found.status._replace(last_tick=time.time()))
        html = render.html(found, "claude-mail {}".format).replace(str(world.workspace), PUSH.folder)
    draw(html, Path(__file__).parent.parent / "docs" / "report.png")
