"""A reply's two halves, plain text and HTML: the agent's words among our own blocks, all redacted.

The owner approves what our blocks say, so nobody else's text may pass for them. In plain text each line of
ours starts with a bar that is removed from all other text; in HTML ours are boxes that Markdown cannot
draw. Inside a block, every line of an action, of its output or of a diff is marked as quoted.

Both halves have the same words in the same order, so that a quote of either can be compared with them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from html import unescape
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from claude_mail import templates
from claude_mail.errors import SettingsError
from claude_mail.mail.compose import mailto
from claude_mail.replies import diff, inert, markdown
from claude_mail.replies.values import Answer, HeldItem
from claude_mail.text import one_line, printable

EXCERPT = 4_000  # characters shown of a text that is too long to show whole


class Halves(NamedTuple):
    text: str
    html: str
    shows_diff: bool


class Writer(NamedTuple):
    address: str  # ours, for the buttons
    home: Path | None
    cache: Path | None
    redact: Callable[[str], str]

    def write(self, answer: Answer) -> Halves:
        """With our own templates if the owner's fail, or leave out what must be seen."""
        with suppress(SettingsError):
            return self._write(answer)
        try:
            return self._write(_in_notes(answer))
        except SettingsError as error:
            notes = (*answer.notes, f"This mail uses the built-in template. {error}.")
            return self._replace(home=None)._write(answer._replace(notes=notes))

    def _write(self, answer: Answer) -> Halves:
        words, html = self._body(answer.text)
        values = self._values(answer)
        text = self._half("answer.txt.j2", str, values | {"body": words})
        page = self._half("answer.html.j2", escape, values | {"body": Markup(html)})
        shown = [line.text in text and escape(line.text) in page for line in values["diff"]]
        return Halves(text.strip("\n"), page, bool(shown) and all(shown))

    def _half(self, name: str, spell: Callable[[str], str], values: dict[str, Any]) -> str:
        def render(**changed: object) -> str:
            return templates.render(name, self.home, self.cache, **values | changed)

        page = render()
        if self.home:
            missing = [what for what, texts in _required(values) if any(spell(t) not in page for t in texts)]
            by_place = [item | {"number": place} for place, item in enumerate(values["held"], 1)]
            if by_place != values["held"] and render(held=by_place) == page:
                missing.append("each held action's `number`")
            if missing:
                raise SettingsError(f"{self.home / 'templates' / name} must show {' and '.join(missing)}")
        return page

    def _body(self, text: str) -> tuple[str, str]:
        words = printable(self.redact(text)).strip("\n").rstrip()
        html = markdown.to_html(words)
        drawn = unescape(re.sub("<[^>]*>", "", html))
        if (clean := self.redact(drawn)) != drawn:  # Markdown had broken a secret up, as in `a\_b`
            words, html = clean, markdown.paragraphs(clean)
        if len(html) > 15_000 + 3 * len(words):  # a few bytes of Markdown can make thousands of cells
            html = markdown.paragraphs(words)
        return inert.prose(words), inert.without_mail_links(markdown.with_hosts(html))

    def _values(self, answer: Answer) -> dict[str, Any]:
        """What the templates are given besides `body`. No string here holds a line break or a bar."""
        return {
            "doubt": self._excerpt(answer.doubt),
            "doubt_advice": self._line(answer.doubt_advice),
            "results": [self._result(text) for text in answer.results],
            "used": [self._line(grant) for grant in answer.used],
            "changes_title": self._line(answer.changes_title) or "Changed files",
            "changes": [self._line(change) for change in answer.changes],
            "diff": diff.short_lines(answer.diff),
            "others": [self._line(change) for change in answer.others],
            "follow_ups": [
                {"when": self._line(when), "lines": self._exact([prompt])}
                for when, prompt in answer.follow_ups
            ],
            "notes": [self._line(note) for note in answer.notes],
            "held": [self._held(item, place, answer.code) for place, item in enumerate(answer.held, 1)],
            "code": answer.code,
            "asked_by": self._line(answer.asked_by),
            "buttons": {
                label: mailto(self.address, subject, body) for label, subject, body in answer.buttons
            },
            "footer": self._line(answer.footer),
        }

    def _held(self, item: HeldItem, place: int, code: str) -> dict[str, object]:
        return {
            "number": item.number or place,
            "reason": one_line(self._line(item.reason)),
            "lines": self._exact([item.text]),
            "folder": "<U+000A>".join(self._exact([item.folder])),
            "details": self._exact(item.details),
            "keeps": self._exact(item.keeps) if code else [],
        }

    def _result(self, text: str) -> dict[str, object]:
        title, _, output = self.redact(text).partition("\n")
        return {"title": self._line(title), "lines": self._excerpt(output)}

    def _line(self, text: str) -> str:
        return " ".join(inert.prose(self.redact(text)).splitlines())

    def _excerpt(self, text: str) -> list[str]:
        short = inert.shortened(self.redact(text), EXCERPT)
        return inert.prose(short).strip("\n").splitlines() if short.strip() else []

    def _exact(self, texts: Sequence[str]) -> list[str]:
        return inert.exact(self.redact("\n".join(texts))).split("\n") if texts else []


def _in_notes(answer: Answer) -> Answer:
    """For an owner's template that has no block for these."""
    notes = (
        [f"These words were in the way: {answer.doubt}", answer.doubt_advice] if answer.doubt_advice else []
    )
    notes += [f"Changed meanwhile, not by this run: {change}" for change in answer.others]
    notes += [f"Grant used: {grant}" for grant in answer.used]
    notes += [f"Will follow up {when}: {prompt}" for when, prompt in answer.follow_ups]
    held = [
        item._replace(details=(*item.details, *(f'"go always" would keep: {what}' for what in item.keeps)))
        for item in answer.held
    ]
    return answer._replace(notes=(*notes, *answer.notes), held=held if answer.code else answer.held)


def _required(values: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "`body`", [values["body"]]
    yield "`doubt` and `doubt_advice`", [*values["doubt"], values["doubt_advice"]]
    yield "`used`", values["used"]
    yield "`others`", values["others"]
    yield "`follow_ups`", [line for item in values["follow_ups"] for line in item["lines"]]
    if held := values["held"]:
        yield "`code`", [values["code"]]
        for key in ("lines", "keeps"):
            yield f"each held action's `{key}`", [line for item in held for line in item[key]]
