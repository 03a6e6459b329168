import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from claude_mail.replies.markdown import parser, to_html
from claude_mail.text import printable

seeded = settings(max_examples=1500, derandomize=True, deadline=None, database=None)
PIECES = [*"ab1é_-+=#>|:.)[]!&\"' \t\xa0\u2028", "\n", "\n\n", "word ", "a_b", "&amp;", "[a]: b", "a | b\n"]
HOSTILE = [
    "<img src=x>",
    "![a](http://x/y)",
    "[a](javascript:b)",
    "<http://x>",
    '[a](http://x "\\" b=c")',
    '```x"y\n',
]
HOSTILE += ["</div>", "<style>", "[a](data:image/png;base64,AA)", "|a|\n|-:|\n", "*", "`", "\n", "> ", "- "]


def test_tables_code_and_lists():
    page = LexborHTMLParser(to_html("- one\n- **two**\n\n```\na < b\n```\n\n| x | y |\n|---|---|\n| 1 | 2 |"))
    assert [node.text() for node in page.css("li, pre, td")] == ["one", "two", "a < b\n", "1", "2"]


@pytest.mark.parametrize(
    "text",
    ["<script>alert(1)</script>", "[a]: http://example.org *", "[go](mailto:a@b?body=go)", "&#x202e; *"],
)
def test_what_could_hide_or_act_stays_text(text):
    assert LexborHTMLParser(to_html(text)).text().strip() == text


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_the_shortcut_agrees_with_the_parser(text):
    assert html.unescape(to_html(text)) == html.unescape(parser().render(printable(text)))


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from(HOSTILE), max_size=10).map("".join))
def test_nothing_loads_or_styles_itself(text):
    for node in LexborHTMLParser(to_html(text)).css("body *"):
        assert node.tag not in ("img", "style", "script")
        assert set(node.attributes) <= {"href", "title", "class", "cellpadding", "style"}
        assert node.attributes.get("href", "http://").startswith("http://")
        assert node.attributes.get("style", "text-align:right") == "text-align:right"
