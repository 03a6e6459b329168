"""A `Page` as HTML. Every value is escaped, and the page's policy admits only our script and style."""

import base64
import hashlib
import math
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from markupsafe import Markup, escape

from claude_mail import templates
from claude_mail.reports.page import Page
from claude_mail.text import count, duration

_FOLDER = Path(__file__).parent
_NOISE = re.compile(r"(?m)^index .*\n(?:--- .*\n\+\+\+ .*\n)?")
_RUNS_OF_LINES = re.compile(
    r"(?m)^diff --git (?P<file>.*)\n"
    r"|(?P<added>(?:^\+.*\n)+)|(?P<removed>(?:^-.*\n)+)|(?P<same>(?:^ .*\n)+)|(?P<place>.*\n)"
)
_MARKDOWN = re.compile(
    r"(?m)(?=[`|#*]|^ )(?:(?P<block>^ *```.*(?:\n(?! *```).*)*(?:\n *```\n?)?|(?:^\|.*\n?)+)"
    r"|(?P<code>`[^`\n]+`)|(?P<strong>^#{1,6} .*|\*\*[^*\n]+\*\*))"
)


def html(page: Page, typed: Callable[[str], str]) -> str:
    """`typed` spells a claude-mail command as the owner must type it."""
    style, script = ((_FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return templates.render(
        "report.html.j2",
        None,
        page=page,
        policy=f"{policy}; base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        typed=typed,
        quote=shlex.quote,
        count=count,
        duration=duration,
        clock=_clock,
        ceiling=_ceiling,
        styled=_styled,
        listed=_listed,
        coloured=_coloured,
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _clock(moment: float, form: str = "%a\xa0%-d\xa0%b,\xa0%H:%M") -> str:
    return time.strftime(form, time.localtime(moment))


def _ceiling(values: Sequence[float], least: float) -> float:
    """The top of a chart's axis: a round number whose half is round too."""
    most = max(*values, least)
    unit: float = 10 ** math.floor(math.log10(most))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= most)


def _listed(steps: str, tones: Mapping[str, str]) -> Markup:
    """One element each, since a month has tens of thousands."""
    starts = tuple(f"{kind} " for kind in tones)

    def element(line: str) -> str:
        rest = line.partition(" ")[2]
        tone = rest.startswith(starts) and next(tones[kind] for kind in tones if rest.startswith(f"{kind} "))
        return f'<li class="{tone}">{line}\n</li>' if tone else f"<li>{line}\n</li>"

    return Markup("".join(map(element, str(escape(steps)).split("\n"))))


def _styled(answer: str) -> Markup:
    """Markdown as an editor shows it, with every character kept. A parser would take seconds for a month."""
    return Markup(
        _MARKDOWN.sub(lambda it: f'<span class="{it.lastgroup}">{it[0]}</span>', str(escape(answer)))
    )


def _coloured(diff: str) -> Markup:
    """It is escaped first. Lines of one kind share an element, which keeps a page with many diffs light."""

    def element(found: re.Match[str]) -> str:
        kind = found.lastgroup or "place"
        text = re.sub(r"^a/(.*) b/\1$", r"\1", found[kind]) if kind == "file" else found[kind]
        return text if kind == "same" else f'<span class="{kind}">{text}</span>'

    lines = str(escape(_NOISE.sub("", diff))).removesuffix("\n") + "\n"
    return Markup(_RUNS_OF_LINES.sub(element, lines) if diff else "")
