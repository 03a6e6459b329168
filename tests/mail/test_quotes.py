import json
import random

import pytest

from claude_mail.mail.content import read
from claude_mail.mail.headers import Head
from claude_mail.mail.text import ATTACHED_MESSAGE
from claude_mail.mail.text.quotes import strip_history
from support.quoting import BOT, GMAIL, HISTORIES, OUTLOOK, SUBJECT, marked

OTHER = "From: Bo <bo@example.net>\nDate: 2 January 2027 at 10:00\nSubject: Invoice\nTo: Ana\n\nPlease pay."
LAST_LINES = [
    "Now add a test.",
    "skip 2",
    "2 and 3",
    "Deploy on 3 May 2027 at 10:00",
    "On 3 May 2027 we ship",
    "Ask Bo <bo@example.net>",
    "Note: keep the flag",
    "Deadline: 2027-05-03 10:00",
]


@pytest.mark.parametrize("history", HISTORIES)
def test_history_goes_and_the_line_just_above_it_stays(history):
    assert strip_history(f"Thanks.\n\n{history}", SUBJECT) == "Thanks."
    assert strip_history(f"Thanks.\r\n\r\n{history}".replace("\n", "\r\n"), SUBJECT, BOT) == "Thanks."
    for line in LAST_LINES:
        assert strip_history(f"Thanks.\n{line}\n\n{history}", SUBJECT) == f"Thanks.\n{line}"
        assert line in strip_history(f"Thanks.\n{line}\n{history}", SUBJECT)


@pytest.mark.parametrize("history", HISTORIES)
def test_a_forward_or_a_mail_that_is_only_a_quote_is_kept(history):
    assert strip_history(history, SUBJECT) == history
    assert strip_history(f"Look.\n\n{history}", "Fwd: Invoice") == f"Look.\n\n{history}"


@pytest.mark.parametrize("subject", ["WG: x", "[ok:a b] TR : x", "blue fox Fw: Re: x", "转发：x", "RV: x"])
def test_forward_prefixes(subject):
    assert "Please pay" in strip_history(f"Look.\n\n{OTHER}", subject)


@pytest.mark.parametrize(
    "text",
    [
        f"{GMAIL}\n\nThe second one.",
        f"Hi,\n\n{GMAIL}\n\nPostgres",
        f"Hi,\n\n{GMAIL}\nyes\n> And the cache?\nno\n> Anything else?",
        f"Why does this fail?\n\n{GMAIL}\n\n>>> 1 / 0",
        "Hi,\n\n" + GMAIL.replace("wrote:", "wrote:\nTyped in the gap"),
        f"Hello Claude,\n\n{OUTLOOK}\n\nThe second one.",
        f"Sent from my iPhone\n\n{OUTLOOK}",
        "Two things.\n\nOn 1/4/27, 9:05 AM, Claude wrote:\n\n    Which one?\n\nThe second one.",
        "What does this mean?\n\n> error: linker not found",
        "Try this:\n\n>>> import this\n>>> 1 + 1",
        "The customer wrote:\n> Please refund me",
        "Here is the log from 2027-01-04 09:05:\n> disk full",
        "2027-01-04 09:05:00 ERROR could not send to <bo@example.net>:\nmailbox full",
        "Book this.\n\nFrom: London\nTo: Paris\nDate: 4 January 2027 09:05\n\nWindow seat.",
        "Draft it.\n\nFrom: ana@example.org\nTo: bo@example.net\nSubject: Hello\n\nSay hello.",
        "File it.\n\nOwner: bo@example.net\nDue: 2027-01-04 09:05\nTask: pay\nPriority: high",
        "Revert it.\n\ncommit 1a2b3c\nAuthor: Bo <bo@example.net>\nDate: Mon Jan 4 09:05:00 2027\n\n    Fix",
        f"Apply it.\n\nFrom {'a' * 40} Mon Sep 17 00:00:00 2001\n{OTHER}",
        f"Why is this spam?\n\nReturn-Path: <bo@example.net>\nReceived: by mx\n{OTHER}",
        f"Parse this.\n\n```\n{OTHER}\n```\nThen test it.",
        "Rewrite it.\n\n--- Original text ---\nIt were good.",
        "Two versions.\n\n--- original ---\nsleep until 10:30\n--- new ---\nwait",
        f"My answers are below in red.\n\n{OUTLOOK}\nNot this one",
        f"Summarise this\n\n{OTHER}",
        f"Answer this one:\n\n{OTHER}",
        f"Look.\n\n---------- Forwarded message ---------\n{OTHER}\n\n{GMAIL}",
        f"Look.\n\n-------- Neges a anfonwyd ymlaen --------\n{OTHER}",
        f"Look.\n\nForwarded message\n{OTHER}",
        f"Look.\n\nInizio messaggio inoltrato:\n\n{marked(OTHER)}",
        "Look.\n\n" + marked(f"Välitetty viesti alkaa:\n\n{OTHER}"),
    ],
)
def test_what_the_sender_wrote_or_brought_is_kept(text):
    assert strip_history(text, SUBJECT) == text


@pytest.mark.parametrize("history", [GMAIL, OUTLOOK])
@pytest.mark.parametrize("pasted", [OTHER, f"On 2 Jan 2027, at 10:00, Bo wrote:\n{marked('Please pay')}"])
def test_a_mail_pasted_above_our_quote_is_kept(pasted, history):
    assert (
        strip_history(f"Deal with it.\n\n{pasted}\n\n{history}", SUBJECT, BOT) == f"Deal with it.\n\n{pasted}"
    )


@pytest.mark.parametrize(
    "footer",
    [
        "-- \nAna",
        "Sent from my iPhone",
        "Best regards,\nAna",
        "Ana Ruiz\nAcme, where we build what you need\n+34 600 123 456",
        "_______________\ndev mailing list\nhttps://lists.example.org",
        "This message is confidential. If you are not the intended recipient, delete it.",
    ],
)
def test_a_footer_below_the_quote_stays_and_the_quote_goes(footer):
    assert strip_history(f"Add a test.\n\n{GMAIL}\n\n{footer}", SUBJECT) == f"Add a test.\n\n{footer}"


@pytest.mark.parametrize(
    "text",
    [
        f"{GMAIL}\n\nDeal with it.\n\n{OTHER}",
        f"From our other thread.\n\n---------- Forwarded message ---------\n{OUTLOOK.lstrip('_')}",
    ],
)
def test_our_address_does_not_make_history_of_what_was_brought(text):
    assert strip_history(text, SUBJECT, BOT) == text


def test_an_opener_that_is_run_into_the_last_line():
    assert strip_history("Add a test.   " + GMAIL, SUBJECT) == "Add a test."
    samsung = f"Add a test.-------- Original message --------From: {BOT} Date: 1/4/27 9:05 AM To: Ana Done"
    assert strip_history(samsung, SUBJECT) == "Add a test."


def test_a_quoted_line_that_overflowed_is_told_from_an_answer():
    full = f"Fine.\n\n{GMAIL}\n> I looked at the failing test and found that the cache was shared between the"
    assert strip_history(f"{full}\nworkers.\n>", SUBJECT) == "Fine."
    for answer in ("not true", "yes", "Which cache?"):
        assert answer in strip_history(f"{full}\n{answer}\n> workers.", SUBJECT)


def test_an_attached_message_outlives_the_history_above_it():
    attached = f"{ATTACHED_MESSAGE}\n{OTHER}"
    assert strip_history(f"Look.\n\n{OUTLOOK}\n\n{attached}", SUBJECT) == f"Look.\n\n{attached}"


def test_no_line_typed_among_marked_quotes_is_lost():
    pick = random.Random(4)
    quotes = [history for history in HISTORIES if history.endswith("> 12 s, $0.04")]
    for _ in range(500):
        pieces = [pick.choice([*quotes, *LAST_LINES * 10, "> more", ""]) for _ in range(pick.randint(1, 6))]
        kept = strip_history("\n\n".join(pieces), SUBJECT)
        assert all(kept.count(line) >= pieces.count(line) for line in LAST_LINES), pieces


def test_any_text_gives_back_only_its_own_characters():
    pick = random.Random(5)
    bits = [bit for history in HISTORIES for bit in history.replace("\n", " \n ").split(" ")]
    for _ in range(1500):
        text = " ".join(pick.choices([*bits[:: pick.randint(1, 50)], "\n", "\n>", "```", "\u200b"], k=30))
        remaining = iter(text)
        assert all(char in remaining for char in "".join(strip_history(text, SUBJECT, BOT).split()))


def test_replies_from_real_clients(shared):
    folder = shared / "samples" / "replies"
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        raw = (folder / case["file"]).read_bytes()
        seen = " ".join(strip_history(read(raw).text, Head(raw).subject, BOT).split())
        assert [words for words in case["keep"] if words not in seen] == [], case["file"]
        assert [words for words in case["drop"] if words in seen] == [], case["file"]
