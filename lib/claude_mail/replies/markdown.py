"""An agent's Markdown as HTML. Its own HTML stays text, no picture loads, and links lead only to the web."""

import re
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import escape

from claude_mail.text import printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Anything that could be markup, inside a line or at either end of one. Errs on the side of the parser.
_MARKUP = r"(?m)[\\`*~<]|\]\(|(?<![^\W_])_|_(?![^\W_])|^(?:[-+=#>|:]|[0-9]+[.)]|[^\S\n])|[^\S\n]$"


def to_html(text: str) -> str:
    text = printable(text)
    if re.search(_MARKUP, text):
        return str(parser().render(text))
    return paragraphs(text)  # the same result, without the cost of importing the parser


def with_hosts(html: str) -> str:
    """Each link of `to_html` says where it leads, so that none reads as a button."""

    def named(link: re.Match[str]) -> str:
        start, host, label = link.groups()
        return link[0] if label.startswith(("http://", "https://")) else f"{start}{label} ({host})</a>"

    return re.sub(r'(?s)(<a href="\w+://(?:[^/?#"]*@)?([^/?#"]*)[^>]*>)(.*?)</a>', named, html)


def paragraphs(text: str) -> str:
    """Text as it stands, with no Markdown read."""
    blocks = re.findall(r".+(?:\n.+)*", str(escape(text)))
    return "".join("<p>" + block.replace("\n", "<br>\n") + "</p>\n" for block in blocks)


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://"))

    # A link definition would vanish from the page, and an entity would hide what it spells.
    markdown = Parser("js-default", {"breaks": True}).disable(["image", "reference", "entity"])
    # A wide table scrolls by itself instead of shrinking the whole mail.
    markdown.add_render_rule("table_open", lambda *_: '<div class="wide"><table cellpadding="6">\n')
    markdown.add_render_rule("table_close", lambda *_: "</table></div>\n")
    return markdown
