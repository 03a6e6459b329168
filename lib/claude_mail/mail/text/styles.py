"""The part of CSS that decides whether a mail's reader could see a piece of text."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from claude_mail.mail.text.nesting import too_much

MAX_CSS_ITEMS = 100_000  # selectors and declarations, in a page's sheets or in one attribute
_ZERO = r"0*\.?0+(?:[a-z]{2,3}|%)?"
_COLOURS = {"white": "#ffffff", "black": "#000000"}
_RELEVANT = (
    "background background-color clip color display font-size height left max-height max-width"
    " opacity overflow text-decoration text-decoration-line text-indent top visibility width"
)


class Look(NamedTuple):
    """What an element hands down. Its children can undo most, so none of these removes a subtree."""

    tiny: bool = False
    invisible: bool = False
    colour: str = ""
    background: str = ""
    struck: bool = False

    @property
    def legible(self) -> bool:
        unseen = self.colour == "transparent" or (self.colour and self.colour == self.background)
        return not (self.tiny or self.invisible or unseen)

    def under(self, style: Mapping[str, str]) -> "Look | None":
        """The look of a child with this style; None if it and all within it are hidden."""
        if _removed(style):
            return None
        tiny, invisible, colour, background, struck = self
        if size := re.fullmatch(r"(\d*\.?\d+)(\D*)", style.get("font-size", "")):
            relative = size[2] in ("em", "%")
            tiny = float(size[1]) <= (1 if size[2] in ("px", "pt") else 0) or (tiny and relative)
        elif "font-size" in style:
            tiny = False
        if "visibility" in style:
            invisible = style["visibility"] in ("hidden", "collapse")
        behind = _colour(style.get("background-color") or style.get("background", ""))
        background = background if behind in ("", "transparent") else behind
        struck |= "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", "")
        return Look(tiny, invisible, _colour(style.get("color", "")) or colour, background, struck)


class Sheet:
    """Rules with a simple selector (`p`, `.a`, `#a`, `p.a`). Those under `@media` may not apply."""

    def __init__(self, blocks: Iterable[str]) -> None:
        self._rules: dict[str, dict[str, str]] = {}
        css = re.sub("<!--|-->", "", _bare("\n".join(blocks)))
        depth, selectors = 0, ""
        for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", css):
            depth = max(0, depth + (1 if brace == "{" else -1))
            if brace == "{":
                selectors = text.rpartition(";")[2].lower() if depth == 1 else ""
            elif depth == 0 and (style := _declarations(text)):
                for selector in selectors.split(","):
                    self._rules.setdefault(selector.strip(), {}).update(style)

    def style(self, tag: str, attributes: Mapping[str, str | None]) -> dict[str, str]:
        style = {"display": "none"} if "hidden" in attributes else {}
        for attribute, name in (("bgcolor", "background-color"), ("color", "color")):
            if value := attributes.get(attribute):
                style[name] = value.lower()
        if self._rules:
            names = [f".{name}" for name in (attributes.get("class") or "").lower().split()]
            for name in ("", *names, f"#{attributes.get('id') or ''}".lower()):
                style |= self._rules.get(name, {}) | self._rules.get(tag + name, {})
        inline = attributes.get("style")
        return style | _declarations(inline) if inline else style


def _bare(css: str) -> str:
    """Without its comments."""
    if len(css) > MAX_CSS_ITEMS and sum(map(css.count, "{};,")) > MAX_CSS_ITEMS:
        raise too_much(MAX_CSS_ITEMS, "CSS selectors and declarations")
    return re.sub(r"(?s)/\*.*?(?:\*/|\Z)", "", css)


def _declarations(css: str) -> dict[str, str]:
    items = _bare(css).lower().split(";")
    pairs = (item.partition(":") for item in sorted(items, key=lambda item: "!" in item))  # !important wins
    style = {name.strip(): value.partition("!")[0].strip()[:100] for name, _, value in pairs}
    return {name: style[name] for name in _RELEVANT.split() if name in style}


def _removed(style: Mapping[str, str]) -> bool:
    def any_is(pattern: str, *names: str) -> bool:
        return any(re.fullmatch(pattern, style[name]) for name in names if name in style)

    return (
        style.get("display") == "none"
        or any_is(_ZERO, "opacity")
        or any_is(r"-\d{4,}.*|-999.*", "left", "top", "text-indent")
        or any_is(r"rect\((?:[01](?:px)?[ ,]*){4}\)", "clip")
        or (style.get("overflow") == "hidden" and any_is(_ZERO, "height", "max-height", "width", "max-width"))
    )


def _colour(value: str) -> str:
    if rgb := re.fullmatch(r"rgba?\((\d+), *(\d+), *(\d+)(?:, *([\d.]+))?\)", value):
        if rgb[4]:
            return "transparent" if re.fullmatch(_ZERO, rgb[4]) else value
        return "#" + "".join(f"{int(channel):02x}" for channel in rgb.groups()[:3])
    if len(value) == 4 and value[0] == "#":
        return "#" + "".join(digit * 2 for digit in value[1:])
    return "" if value in ("inherit", "initial", "unset", "none") else _COLOURS.get(value, value)
