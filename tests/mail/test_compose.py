import email
import email.policy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mail.errors import Problem
from claude_mail.mail.compose import File, Letter, compose, reply_subject
from claude_mail.mail.headers import Head
from claude_mail.text import printable

LETTER = Letter("bot@example.org", "me@example.com", "Hello", "Hi")
USUAL = ["from", "to", "subject", "date", "message-id", "mime-version"]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
nasty = st.lists(
    st.text(max_size=30)
    | st.sampled_from(
        ["\r\n", "\nBcc: x@y", "=?utf-8?q?a=0D=0AX:_1?=", " ", "\x85", "\u2028", "w" * 1200, "\n.\n"]
    ),
    max_size=8,
).map("".join)


def written(**changes):
    """Every letter here must also be sound on the wire."""
    raw = compose(LETTER._replace(**changes)).raw
    assert raw.endswith(b"\r\n")
    assert all(re.fullmatch(rb"[\t -~]{0,998}", line) for line in raw.split(b"\r\n"))
    message = email.message_from_bytes(raw, policy=email.policy.default)
    assert not any(part.defects for part in message.walk())
    return message, Head(raw)


@pytest.mark.parametrize("mark", ["", "Re: ", "RE: re:", "AW: ", "Re[2]: ", "Re : ", "SV: Re^3: ", "回复："])
def test_re_stands_once(mark):
    assert reply_subject(f"{mark}Report [ok:re: x]") == "Re: Report [ok:re: x]"


def test_a_forward_mark_stays():
    assert reply_subject("Fwd: Re: plan") == "Re: Fwd: Re: plan"


def test_long_ids_and_many_references_are_never_encoded():
    ids = [f"<{number:03}{'x' * 93}@example.com>" for number in range(61)]
    _, head = written(in_reply_to=ids[-1], references=ids[:-1])
    assert head.get("in-reply-to") == ids[-1]
    assert head.get("references").split() == ids


def test_a_very_long_thread_keeps_its_root_and_its_latest():
    ids = [f"<{number}@example.com>" for number in range(500)]
    assert written(in_reply_to=ids[-1], references=ids)[1].references == ids[:1] + ids[-99:]


def test_a_subject_in_another_script_keeps_the_phrase_as_typed():
    subject = "Re: " + "привет мир 😀 " * 9 + "[ok:purple-otter] ça va"
    message, head = written(subject=subject)
    assert message["Subject"] == head.subject == subject
    assert "[ok:purple-otter]" in head.get("subject")


def test_only_automatic_mail_is_marked():
    message, _ = written(automatic="auto-replied")
    assert (message["Auto-Submitted"], message["X-Auto-Response-Suppress"]) == ("auto-replied", "All")
    assert [name for name, _ in written()[1].fields][:6] == USUAL


def test_ids_are_random_and_on_the_senders_domain():
    first, second = (compose(LETTER._replace(sender="Bot <bot@example.org>")) for _ in range(2))
    assert first.message_id != second.message_id
    assert first.message_id.endswith("@example.org>")
    assert Head(first.raw).message_id == first.message_id


def test_display_names():
    message, _ = written(to=['"Ruiz, Ana" <ana@example.org>', "José <j@example.org>"], cc=["c@example.org"])
    assert [(a.display_name, a.addr_spec) for a in message["To"].addresses] == [
        ("Ruiz, Ana", "ana@example.org"),
        ("José", "j@example.org"),
    ]
    assert message["Cc"] == "c@example.org"


@pytest.mark.parametrize(
    "changes",
    [{"to": "a@b\r\nBcc: c@d"}, {"cc": ["ana"]}, {"headers": {"X: 1\nY": "2"}}, {"headers": {"from": "a@b"}}],
)
def test_what_is_no_address_or_header_is_refused(changes):
    with pytest.raises(Problem):
        written(**changes)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("résumé.pdf", "application/pdf"),
        ("fix.diff", "text/plain"),
        ("old.eml", "application/octet-stream"),
        ('a"b.csv', "text/csv"),
    ],
)
def test_files_keep_their_name_and_bytes(name, kind):
    (part,) = written(files=[File(name, b"a\r\nb\n\xff")])[0].iter_attachments()
    assert (part.get_filename(), part.get_content_type()) == (name, kind)
    assert part.get_payload(decode=True) == b"a\r\nb\n\xff"


@seeded
@given(nasty, nasty)
def test_no_value_adds_a_header_or_a_recipient(subject, other):
    message, head = written(
        subject=f"x {subject}", to=f"{other} <me@example.com>", references=[other], files=[File(other, b"1")]
    )
    assert [name for name, _ in head.fields if name != "references"] == [*USUAL, "content-type"]
    assert head.addresses("to") == ["me@example.com"]
    assert message["Subject"] == printable(" ".join(f"x {subject}".split()))
    assert len(list(message.iter_attachments())) == 1


@seeded
@given(nasty)
def test_any_text_arrives_as_written(text):
    message, _ = written(text=text, html=text or "\n")
    expected = re.sub("\r\n?", "\n", text).removesuffix("\n") + "\n"
    assert [part.get_content().replace("\r\n", "\n") for part in message.iter_parts()] == [expected] * 2
