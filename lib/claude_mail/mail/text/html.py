"""HTML as the text that its reader saw: links, lists, tables and code kept, quotes marked with `>`."""

import re
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from claude_mail.mail.text.nesting import RENAMED, bounded
from claude_mail.mail.text.styles import Look, Sheet

_MAX_PREFIX = 40  # deeper quotes and lists are not marked further, or the output would grow as a square

_SKIPPED = {"head", "title", "style", "script", "template", "iframe", "noembed", "noframes", "datalist"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "table"}
_LINES = "address article aside blockquote caption center dd details div dl dt fieldset figcaption figure"
_BLOCKS = {
    *_PARAGRAPHS,
    *f"{_LINES} footer form header hr li main nav ol option section summary tr ul".split(),
}
_STRUCK = ("s", "del", "strike")


class _Context(NamedTuple):
    look: Look = Look()
    prefix: str = ""
    verbatim: bool = False
    numbers: "count[int] | None" = None  # of an ordered list's items
    in_item: bool = False
    cells: "count[int] | None" = None
    row_start: int = 0  # how much had been written when the table row began


def to_text(html: str) -> str:
    tree = LexborHTMLParser(bounded(html))
    page = _Page(Sheet(node.text() for node in tree.tags("style")))
    # A stack in place of recursion: mail is nested deeper than Python's own stack goes.
    stack: list[tuple[LexborNode, _Context, int]] = []
    node, context = tree.root, _Context()
    while node is not None or stack:
        if node is None:
            node, outer, mark = stack.pop()
            page.leave(node, context, mark)
            context = outer
        elif node.tag == "-text":
            page.text(node.text_content or "", context)
        elif inner := page.enter(node, context):
            stack.append((node, context, len(page.out)))
            node, context = node.child, inner
            continue
        node = node.next
    return "\n".join(line.rstrip() for line in "".join(page.out).split("\n")).strip("\n")


class _Page:
    """Breaks and separators are owed until text follows, so that empty elements leave no trace."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.out: list[str] = []
        self.breaks = 1
        self.gap = ""  # a space, a bullet or a cell's separator
        self.held = False  # just after a bullet or separator, where a block starts no new line
        self.prefix = ""  # of the last line written

    def write(self, text: str, context: _Context) -> None:
        if self.breaks:
            blank = min(self.prefix, context.prefix, key=len)
            self.out.append(f"\n{blank}" * (self.breaks - 1) + f"\n{context.prefix}")
            self.prefix = context.prefix
        self.out.append((self.gap.lstrip() if self.breaks else self.gap) + text)
        self.breaks, self.gap, self.held = 0, "", False

    def block(self, breaks: int) -> None:
        if not self.held:
            self.breaks = max(self.breaks, breaks)

    def text(self, text: str, context: _Context) -> None:
        if not context.look.legible:
            return
        if context.verbatim:
            self.write(text.replace("\xa0", " ").replace("\n", f"\n{context.prefix}"), context)
            return
        text = re.sub(r"[ \t\n\f]{2,}|[\t\n\f]", " ", text)
        if text.startswith(" "):
            self.gap = self.gap or " "
        if words := text.strip(" "):
            mark = "~~" * context.look.struck
            self.write(mark + words.replace("\xa0", " ") + mark, context)
            self.gap = " " * text.endswith(" ")

    def enter(self, node: LexborNode, context: _Context) -> _Context | None:
        """The context of the node's children; None if they are not shown."""
        tag = (node.tag or "-").removeprefix(RENAMED)
        if tag in _SKIPPED or not tag[0].isalpha():
            return None
        attributes = node.attributes
        if style := self.sheet.style(tag, attributes):
            if (look := context.look.under(style)) is None:
                return None
            context = context._replace(look=look)
        if tag in _BLOCKS:
            self.block(_spacing(tag, attributes))
        if _is_quote(tag, attributes):
            self.held = False
            self.block(1)
            context = context._replace(prefix=(context.prefix + "> ")[:_MAX_PREFIX])
        elif "white-space" in (inline := attributes.get("style") or ""):
            context = context._replace(verbatim=bool(re.search(r"white-space: *(?:pre|break)", inline)))
        return self._open(tag, attributes, context)

    def _open(self, tag: str, attributes: Mapping[str, str | None], context: _Context) -> _Context:
        match tag:
            case "br":
                self.breaks = min(self.breaks + 1, 2)
            case "hr":
                self.write("_" * 32, context)
            case "img" if label := _picture(attributes):
                self.text(f"[image: {label}]", context)
            case "pre" | "textarea":
                return context._replace(verbatim=True)
            case "ul" | "ol":
                start = attributes.get("start") or ""
                numbers = count(int(start[:9]) if start.isdecimal() else 1) if tag == "ol" else None
                indent = "  " * context.in_item
                return context._replace(prefix=(context.prefix + indent)[:_MAX_PREFIX], numbers=numbers)
            case "li":
                self.gap, self.held = f"{next(context.numbers)}. " if context.numbers else "- ", True
                return context._replace(in_item=True)
            case "tr":
                return context._replace(cells=count(), row_start=len(self.out))
            case "td" | "th" if context.cells and next(context.cells):
                if len(self.out) > context.row_start:
                    self.breaks = 0
                self.gap, self.held = self.gap.rstrip()[:_MAX_PREFIX] + " | ", True
            case _ if tag in _STRUCK:
                self.text("~~", context)
            case _ if "@" in tag:  # Yahoo leaves the brackets around an address unescaped
                self.text(f"<{tag}>", context)
        return context

    def leave(self, node: LexborNode, context: _Context, mark: int) -> None:
        """`mark` is how much had been written when the node's children began."""
        tag = (node.tag or "").removeprefix(RENAMED)
        if tag in ("li", "tr"):
            self.gap, self.held = "", False
        if tag in _BLOCKS:
            self.block(_spacing(tag, node.attributes))
        elif tag in _STRUCK:
            self.text("~~", context)
        elif tag == "a" and len(self.out) > mark:
            target = "".join((node.attributes.get("href") or "").split())
            bare = re.sub(r"^(?:https?://|mailto:|tel:)", "", target).rstrip("/")
            shown = self.out[-1].strip().rstrip("/")
            if re.match(r"(?i)(?:https?|ftp|mailto):", target) and shown not in (bare, target.rstrip("/")):
                self.out.append(f" <{target}>")


def _spacing(tag: str, attributes: Mapping[str, str | None]) -> int:
    """Outlook writes each line as a paragraph with no margin."""
    tight = "Mso" in (attributes.get("class") or "") or "margin" in (attributes.get("style") or "")
    return 2 if tag in _PARAGRAPHS and not tight else 1


def _is_quote(tag: str, attributes: Mapping[str, str | None]) -> bool:
    if tag == "blockquote":  # Gmail's indent button makes one with no border
        return not re.search(r"40px; ?border: ?(?:none|medium)", attributes.get("style") or "")
    classes = attributes.get("class") or ""
    return tag == "div" and ("yahoo_quoted" in classes or attributes.get("name") == "quote")  # GMX, Web.de


def _picture(attributes: Mapping[str, str | None]) -> str:
    source = attributes.get("src") or ""
    return attributes.get("alt") or (source[4:].partition("@")[0] if source.startswith("cid:") else "")
