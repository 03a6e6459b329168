"""Draws docs/reply.png: one reply at phone width, light and dark. Needs chromium on PATH.

Run from the checkout as `PYTHONPATH=lib python scripts/reply_picture.py`.
"""

import shutil
from html import escape
from pathlib import Path

from playwright.sync_api import sync_playwright

from claude_mail.replies.answer import Answer, HeldItem, Link
from claude_mail.replies.halves import Writer

WIDTH = 375
DIFF = b"""diff --git a/dates.py b/dates.py
@@ -11,3 +11,3 @@ def parse_date(text):
     when = datetime.fromisoformat(text)
-    return when.replace(tzinfo=None)
+    return when.astimezone(UTC)  # callers compare it with now(UTC)
"""
PUSH = HeldItem(
    "git push origin fix-dates",
    "/Users/ana/code/api",
    "pushes to a remote",
    ["1 commit:", "4293e5d Keep the time zone"],
    keeps=["pushes of new branches from api to origin"],
)
ANSWER = Answer(
    "Fixed. `parse_date` dropped the time zone, so the test failed only **after 17:00**.",
    held=[PUSH],
    code="K7Q-M2X",
    changes=["changed dates.py (+1 -1)"],
    diff=DIFF,
    footer="48 s · $0.07",
    buttons=[Link("Go", "Re: dates", "go"), Link("No", "Re: dates", "no"), Link("Undo", "Re", "undo")],
)


def draw(html: str, picture: Path) -> None:
    frames = "".join(
        f'<iframe style="border:0;width:{WIDTH}px" srcdoc="{escape(html.replace("light dark", scheme))}">'
        "</iframe>"
        for scheme in ("light", "dark")
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 2 * WIDTH + 10, "height": 100}, device_scale_factor=1.5)
        page.set_content(f'<body style="margin:0;display:flex;gap:10px;background:#888">{frames}')
        page.evaluate(
            """for (const frame of document.querySelectorAll("iframe")) {
                const inner = frame.contentDocument.documentElement;
                inner.style.background = "Canvas";
                frame.style.height = inner.scrollHeight + "px";
            }"""
        )
        page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    reply = Writer("claude@example.org", None, None, str).write(ANSWER)
    draw(reply.html, Path(__file__).parent.parent / "docs" / "reply.png")
