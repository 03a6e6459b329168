import random

import pytest

from claude_mail.mail.content import Unreadable
from claude_mail.mail.text.html import to_text
from claude_mail.mail.text.nesting import MAX_ATTRIBUTES, MAX_PAGE_ATTRIBUTES, MAX_TAGS
from claude_mail.mail.text.quotes import strip_history
from claude_mail.mail.text.styles import MAX_CSS_ITEMS
from claude_mail.mail.text.written import Word, read

PAGES = [
    (
        "<title>t</title><style>p{color:red}</style><p>a\n  b&nbsp;&amp;<b>c</b> d<p>e<br>f",
        "a b &c d\n\ne\nf",
    ),
    ("<div>a</div><div><br></div><div>b<br></div><div>c</div>", "a\n\nb\nc"),
    ('<a href="https://example.org/a?b=1&amp;c">the docs</a>.', "the docs <https://example.org/a?b=1&c>."),
    ('<a href="http://example.org/">example.org</a> <a href="javascript:x()">y</a>', "example.org y"),
    ("<ol start=3><li><p>a</p><ul><li>b</ul><li>c</ol>d", "3. a\n\n  - b\n4. c\nd"),
    ("<table><tr><th>a<th>b<th>c<tr><td><p>1</p><td><td><div>3</div></table>", "a | b | c\n\n1 | | 3"),
    ("<pre>if a:\n    b &lt; c\n\n\nd</pre>", "if a:\n    b < c\n\n\nd"),
    ('<div style="white-space: pre">a\n  b</div>', "a\n  b"),
    (
        "a<blockquote>b<br><br>c<blockquote><pre>d\ne</pre></blockquote></blockquote>f",
        "a\n> b\n>\n> c\n>\n> > d\n> > e\n\nf",
    ),
    ('a<img src="cid:shot.png@1">b<img src="https://example.org/pixel">', "a[image: shot.png]b"),
    ("use <s>main</s> dev", "use ~~main~~ dev"),
    ("Bo <bo@example.net> wrote", "Bo <bo@example.net> wrote"),
]


@pytest.mark.parametrize(("html", "text"), PAGES)
def test_pages(html, text):
    assert to_text(html) == text


@pytest.mark.parametrize(("html", "text"), PAGES[1:])
@pytest.mark.parametrize("depth", [253, 254, 255, 256, 3000])
def test_depth_changes_nothing(html, text, depth):
    assert to_text("<div>" * depth + html + "</div>" * depth) == text


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- x -->",
        "<script>x</script>",
        "<p hidden>x</p>",
        *(
            f'<span style="{style}">x<b>x</b></span>'
            for style in (
                "DISPLAY : none !important",
                "display:/**/none",
                "display:none!important;display:block",
                "visibility:hidden",
                "opacity:0.0",
                "font-size:0",
                "font-size:1px",
                "max-height:0;overflow:hidden",
                "position:absolute;left:-9999px",
                "color:transparent",
                "color:#FFF;background:rgb(255, 255, 255)",
            )
        ),
        '<style>/* c */ .z, .h { display: none }</style><span class="g h">x</span>',
        "<style><!-- span#h{font-size:0} --></style><span id=h>x</span>",
        f"<div hidden>{'<div>' * 1000}x{'</div>' * 1000}x</div>",
    ],
)
def test_hidden_text_is_dropped(hidden):
    assert to_text(f"a{hidden}b") == "ab"


@pytest.mark.parametrize(
    "html",
    [
        '<div style="font-size:0"><span style="font-size:14px">a</span></div>',
        '<div style="opacity:0.9;height:0;color:white">a</div>',
        "<style>@media (max-width:400px){.h{display:none}}</style><p class=h>a",
        "<style>.x .h{display:none} b.h{display:none}</style><p class=h>a",
        '<style>.h{display:none}</style><p class=h style="display:block">a',
    ],
)
def test_text_that_only_looks_hidden_is_kept(html):
    assert to_text(html) == "a"


@pytest.mark.parametrize(
    "quote",
    [
        "<div>On 4 Jan 2027 at 09:05, Claude wrote:</div><blockquote type=cite><p>Done</blockquote>",
        '<div class="ydp1yahoo_quoted"><p>On Monday, January 4, 2027, Claude wrote:<p>Done</div>',
        "<div name=quote><b>Gesendet:</b> 4. Januar 2027 um 09:05<br>"
        "<b>Von:</b> bot@example.org<br>An: Ana<p>Done</div>",
    ],
)
def test_quote_containers(quote):
    assert strip_history(to_text(f"<div>go</div>{quote}"), "Re: x") == "go"
    assert read(to_text(f"<div>go</div>{quote}"), "Re: x", "", bot="", in_thread=True).word == Word("go")
    assert not read(
        to_text(f"<div>go</div>{quote}<p>the first is enough"), "Re: x", "", bot="", in_thread=True
    ).word


def test_an_indented_line_is_no_quote():
    assert to_text('go<blockquote style="margin:0 0 0 40px;border:none">slowly</blockquote>') == "go\nslowly"


def test_limits():
    with pytest.raises(Unreadable, match="tags"):
        to_text("<p>" * (MAX_TAGS + 1))
    with pytest.raises(Unreadable, match="attributes"):
        to_text(f"<p {'a=1 ' * (MAX_ATTRIBUTES + 1)}>")
    with pytest.raises(Unreadable, match=f"{MAX_PAGE_ATTRIBUTES:,} attributes"):
        to_text(f"<p {'a ' * 1000}>" * (MAX_PAGE_ATTRIBUTES // 1000 + 1))
    for page in ("<style>{}</style>", "<p style='{}'>"):
        with pytest.raises(Unreadable, match="CSS"):
            to_text(page.format("a:b;" * (MAX_CSS_ITEMS + 1)))
    assert to_text(f"<p style='background:url(data:image/png;base64,{'A' * 2_000_000})'>x") == "x"
    assert len(to_text("<blockquote>x" * 5000)) < 5000 * 50


def test_no_visible_word_is_lost_in_any_tangle_of_tags():
    pick = random.Random(3)
    tags = ["div", "p", "b", "a", "ul", "ol", "li", "table", "tr", "td", "pre", "blockquote", "br", "hr", "s"]
    for size in [40] * 300 + [3000] * 5:
        html = "".join(f"<{pick.choice(['', '', '/'])}{pick.choice(tags)}>w{n}w" for n in range(size))
        text = to_text(html)
        assert all(f"w{n}w" in text for n in range(size))
