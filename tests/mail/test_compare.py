"""Replies that quote a real answer of ours, in either half, as clients mangle it."""

import json
import random
import re
import textwrap
from difflib import SequenceMatcher
from urllib.parse import quote

import pytest

from claude_mail.mail import content
from claude_mail.mail.compose import Letter
from claude_mail.mail.headers import Head
from claude_mail.mail.text import compare
from claude_mail.mail.text.html import to_text
from claude_mail.mail.text.written import Sent, Word, read, remember
from claude_mail.replies.answer import Answer, HeldItem, Link, compose_answer
from claude_mail.text import printable
from support.quoting import ATTRIBUTIONS, BANNER, BOT, SUBJECT, UNMARKED, marked

ANA = "Ana Ruiz <ana@example.org>"
WORDS = """I can't tell which rows are **stale**, so I did not delete the file. See [the docs](https://a.example/db?x=1)
or https://b.example/a_b for more.

Which database?

1. Keep `old.db` as it is
1. ~~Drop~~ Archive it, 日本語のテキストです

| Table | Rows |
| --- | --- |
| users | 12 |
"""
HELD = [HeldItem("rm old.db", "/work/app", "deletes files"), HeldItem("git push", "/work/app", "pushes")]
BUTTONS = [Link(label, SUBJECT, f"{label} {'A' * 26}") for label in ("Go", "No", "Undo")]
ANSWER = Answer(
    WORDS, held=HELD, buttons=BUTTONS, code="K7Q-M2X", changes=["M app.py"], footer="12 s · $0.04"
)
MAIL = compose_answer(ANSWER, Letter(BOT, ANA, SUBJECT), None, lambda: 10**7, str)
OURS = [Sent("Re: Other", "Another answer."), Sent(*remember(SUBJECT, MAIL.text, MAIL.html, str))]
OURS = [sent._replace(actions=[item.text for item in HELD]) for sent in OURS]
PLAIN, PAGE = MAIL.text, to_text(MAIL.html)
OUTLOOK = f"{'_' * 32}\n{UNMARKED[0]}"
DATES = [
    "Monday, January 4, 2027 at 9:05\u202fAM",
    *("Monday, January 4, 2027 9:05:12 AM", "lunes, 4 de enero de 2027 9:05 a. m.", "2027年1月4日 9:05"),
    *("Monday, January 4, 2027 9:05:12 AM (UTC-05:00) Eastern Time (US & Canada)", "4. januar 2027 09.05"),
    *("Mon, 4 Jan 2027 09:05:12 +0100 (CET)", "segunda-feira, 4 de janeiro de 2027 09:05", "4 January 2027"),
    *(
        "Montag, 4. Januar 2027 um 09:05 Uhr",
        "2027년 1월 4일 월요일 오전 9:05",
        "04/01/2027 09:05 (GMT+01:00)",
    ),
]
ADDED = [
    "not",
    "no",
    "Not this one, I still need it.",
    "Postgres",
    "2",
    "👎",
    "go",
    "rm old.db",
    "不要",
    "the file",
]


def wrapped(text, width):
    lines = (
        textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )
    return "\n".join("\n".join(pieces) for pieces in lines)


def safe_links(text):
    return re.sub(
        r"https://[^\s>)]+", lambda url: f"https://safe.example/?url={quote(url[0], '')}&data=05%7C", text
    )


MANGLES = [
    str,
    lambda text: wrapped(text, 40),
    lambda text: wrapped(safe_links(text), 72),
    lambda text: text.replace("'", "’").replace("▌", "?").replace("·", "*").replace(" ", "\xa0"),
    lambda text: text.replace("\n", "\n\n").replace("~~", ""),
    lambda text: f"{BANNER}\n\n{text}",
    lambda text: re.sub(r" <[^>]*>", "", text).replace("old.db", "old.db<http://old.db>"),
]


def reading(text, subject=SUBJECT, **known):
    return read(text, subject, ANA, bot=BOT, in_thread=True, ours=OURS, **known)


def quotes(text):
    return [
        *(f"{opener}\n\n{marked(text)}" for opener in ATTRIBUTIONS),
        *(f"{opener}\n\n{text}" for opener in UNMARKED if not opener.endswith((" The", ": x"))),
        marked(f"{ATTRIBUTIONS[0]}\n\n{text}"),
        marked(f"On 4 Jan 2027, at 09:05, {BOT} wrote:\n\n\ufeff{text}"),  # an iPhone, if we have no name
        marked(text),
        f"-------- Original message --------From: {BOT} Date: 1/4/27 9:05 AM To: {ANA} Subject: {SUBJECT} "
        + text.replace("\n", ""),
    ]


def test_what_is_remembered_is_plain_enough_for_the_journal():
    assert printable(OURS[1].text) == OURS[1].text and "mailto" not in OURS[1].text


def test_an_untouched_quote_adds_nothing_under_any_opener():
    doubts = [reading(f"go\n\n{quoted}").doubt for quoted in quotes(PLAIN)]
    assert list(filter(None, doubts)) == []


@pytest.mark.parametrize("half", [PLAIN, PAGE], ids=["plain", "html"])
@pytest.mark.parametrize("mangle", MANGLES)
def test_a_client_may_mangle_the_quote(half, mangle):
    for quoted in (f"{ATTRIBUTIONS[0]}\n{marked(mangle(half))}", f"{OUTLOOK}\n\n{mangle(half)}"):
        assert reading(f"go\n\n{quoted}")[:4] == ("go", "", Word("go"), "")
        assert reading(f"Add a test.\n\n{quoted}")[:2] == ("Add a test.", "")


@pytest.mark.parametrize("date", DATES)
def test_outlook_may_write_the_date_in_any_way(date):
    opener = OUTLOOK.replace("Monday, 4 January 2027 09:05", date).replace(
        ANA[-17:], "Ruiz\nImportance: High"
    )
    assert reading(f"go\n\n{opener}\n\n{PAGE}").doubt == ""


def test_no_mail_with_words_added_anywhere_approves():
    pick = random.Random(17)
    for _ in range(400):
        half = pick.choice(MANGLES[:5])(pick.choice((PLAIN, PAGE)))
        opener, text = pick.choice(((ATTRIBUTIONS[0], marked(half)), (OUTLOOK, half), (UNMARKED[1], half)))
        mail, added = f"go\n\nAna\n\n{opener}\n\n{text}", pick.choice(ADDED)
        ends = [found.start() for found in re.finditer(r"(?m)$", mail)][2:]
        gaps = [found.start() for found in re.finditer(r"\s", mail) if found.start() > len(mail) - len(text)]
        at = pick.choice(pick.choice((ends, gaps)))
        changed = f"{mail[:at]}{pick.choice((' ', chr(10)))}{added} {mail[at:]}"
        written = reading(changed)
        if added == "go" and written.word and at < len("go\n\nAna"):
            continue  # said twice
        assert (written.word, written.resembles) == (None, Word("go")), changed
        assert written.doubt and added.split()[0] in written.text, changed


@pytest.mark.parametrize("opener", [ATTRIBUTIONS[0], ATTRIBUTIONS[4], ATTRIBUTIONS[9], UNMARKED[0]])
def test_words_added_to_the_clients_own_lines_approve_nothing(opener):
    quoted = "Which database?" if opener in UNMARKED else "> Which database?"
    for gap in re.finditer(r"\s|$", opener):
        for added in ("postgres", "the file", "7"):
            changed = f"{opener[: gap.start()]} {added}{opener[gap.start() :]}"
            assert reading(f"go\n\n{changed}\n\n{quoted}").word is None, changed


def test_an_opener_that_was_excused_may_come_again_with_another_time():
    mail = "go\n\nOn Mon, Jan 4, 2027 at 9:05 AM old box <bot@example.org> wrote:\n> Which database?"
    later = mail.replace("Mon, Jan 4, 2027 at 9:05 AM", "Tue, Jan 5, 2027 at 1:10 PM")
    assert reading(later).word is None and reading(later, excused=reading(mail).doubt).word == Word("go")
    named = [OURS[1]._replace(author=f"old box <{BOT}>")]
    assert read(mail, SUBJECT, ANA, bot=BOT, in_thread=True, ours=named).word == Word("go")


def test_a_cut_down_list_is_noticed_whatever_the_template_says():
    ours = [
        Sent(SUBJECT, "Fertig.\n\nWartet: rm old.db now\n\nWartet: git push", ["rm old.db now", "git push"])
    ]
    for quoted, word in ((ours[0].text, Word("go")), ("Wartet: rm old.db now", None)):
        mail = f"{ATTRIBUTIONS[0]}\n{marked(quoted)}\n\ngo"
        assert read(mail, SUBJECT, ANA, bot=BOT, in_thread=True, ours=ours).word == word


@pytest.mark.parametrize(
    ("mail", "seen"),
    [
        (
            f"Answers below.\n\n{ATTRIBUTIONS[0]}\n> Which database? Postgres",
            "Answers below.\n\n> Which database?\nPostgres",
        ),
        (f"{ATTRIBUTIONS[0]}\n> Which database?\n\nPostgres", "> Which database?\n\nPostgres"),
        (f"{OUTLOOK}\n\n{PAGE.replace('database?', 'database? Postgres')}", "> Which database?\nPostgres"),
        (
            f"go\n\n{OUTLOOK}\n\n{PAGE.replace('rm old.db', 'rm old.db' + chr(10) + 'Not this one.')}",
            "old.db\nNot this one.",
        ),
        (f"go\n\n{OUTLOOK}\n\n{PAGE.replace('rm old.db', '~~rm old.db~~')}", "~~"),
        (f"Fine.\n\n{OUTLOOK}\n\nWhich database? Postgres with a replica", "?\nPostgres with a replica"),
        (f"Fine.\n\n{OUTLOOK}\n\n{PAGE}\n\nAnd add a test.", "\n\nAnd add a test."),
    ],
)
def test_words_typed_into_our_quote_reach_the_agent_with_their_context(mail, seen):
    written = reading(mail)
    assert seen in written.text and "users" not in written.text
    assert (written.word, written.history) == (None, "")


def test_a_go_under_a_quote_that_is_marked_by_a_tab():
    quoted = f"{BOT} wrote:\n\n" + marked(PLAIN).replace(">", "\t")
    assert reading(f"{quoted}\ngo\n").word == Word("go")
    assert reading(f"{quoted}\ngo\n".replace("rm old.db", "rm old.db\nnot this")).doubt == "not this"
    assert reading(f"Try:\n\tmake\n\n{quoted}").text == "Try:\n\tmake"


def test_an_answer_that_repeats_our_words_is_the_senders():
    for answer in ("Keep old.db as it is", "I did not delete the file"):
        assert reading(f"{ATTRIBUTIONS[0]}\n> Which database?\n\n{answer}").text.endswith(f"?\n\n{answer}")
        assert answer in reading(f"go\n\n{ATTRIBUTIONS[0]}\n> Which database?\n{answer}").doubt


def test_a_go_under_some_of_the_actions_may_mean_only_those():
    for quoted in ("> rm old.db", marked(re.sub(r"(?s)▌ 2\. Held.*?/work/app", "", PLAIN))):
        doubted = reading(f"{ATTRIBUTIONS[0]}\n{quoted}\n\ngo")
        assert (doubted.word, doubted.resembles) == (None, Word("go"))
        assert reading(f"{ATTRIBUTIONS[0]}\n{quoted}\n\ngo 1").word == Word("go", (1,))
    assert reading(f"{ATTRIBUTIONS[0]}\n> Which database?\n\ngo").word == Word("go")


def test_a_mail_whose_text_was_not_kept_is_judged_by_shape():
    def word(quoted):
        known = [Sent(SUBJECT), *OURS]
        return read(f"go\n\n{OUTLOOK}\n\n{quoted}", SUBJECT, ANA, bot=BOT, in_thread=True, ours=known).word

    older = PLAIN.replace("rm old.db", "rm older.db")
    assert (word(older), word(older.replace("rm older.db", "rm older.db\nNot this one"))) == (
        Word("go"),
        None,
    )


def test_history_that_is_not_ours_is_set_aside():
    theirs = (
        "From: Bo <bo@example.net>\nSent: Monday, 4 January 2027 09:05\nTo: Ana\nSubject: Invoice\n\nPay it."
    )
    assert reading(f"Deal with this.\n\n{theirs}")[:2] == ("Deal with this.", theirs)
    assert reading(f"go\n\n{theirs}").resembles == Word("go")  # nothing shows what was typed into it
    own = f"On 4 Jan 2027, at 10:00, {ANA} wrote:\n" + marked(f"Why?\n\n{ATTRIBUTIONS[0]}\n{marked(PLAIN)}")
    assert reading(f"Never mind.\n\n{own}")[:2] == ("Never mind.", own)


def test_our_words_in_the_senders_own_sentence_stay():
    text = "You said I can't tell which rows are stale, so look again."
    assert reading(text).text == text


@pytest.mark.parametrize(
    ("subject", "doubt"),
    [
        *(
            (tag + SUBJECT, "")
            for tag in ("[EXTERNAL] ", "AW: [EXT] ", "***SPAM*** ", "EXTERNAL: ", "Re[2]: ")
        ),
        ("RE: [External Email] Fix the bu", ""),
        (f"{SUBJECT} - but only after 6pm", "but only after 6pm"),
        (f"[staging] {SUBJECT}", "staging"),
        (f"Wait: {SUBJECT}", "Wait"),
        (f"[external only] {SUBJECT}", "external only"),
    ],
)
def test_words_added_to_the_subject_are_new_but_tags_are_not(subject, doubt):
    for written in (
        reading("go", subject),
        read("go", subject, ANA, bot=BOT, in_thread=False, topic=SUBJECT),
    ):
        assert (written.word, written.doubt) == (None if doubt else Word("go"), doubt)
    assert (subject in reading("go", subject).text) == bool(doubt)
    assert reading("go", subject, excused=doubt).word == Word("go")


def test_replies_from_real_clients(shared):
    folder = shared / "samples" / "replies"
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        raw = (folder / case["file"]).read_bytes()
        subject = Head(raw).subject
        written = read(
            content.read(raw).text,
            subject,
            ANA,
            bot=BOT,
            in_thread=True,
            ours=[OURS[1]._replace(subject=subject)],
        )
        seen = " ".join(written.text.split())
        assert [words for words in case["keep"] if words not in seen] == [], case["file"]
        assert [words for words in case["drop"] if words in seen] == [], case["file"]


def test_the_blocks_are_those_of_difflib():
    chance = random.Random(1)
    for _ in range(500):
        words = "abcdefghijkl"[: chance.randint(1, 12)]
        ours = chance.choices(words, k=chance.randint(0, 60))
        theirs = ours.copy()
        for _ in range(chance.randint(0, 5)):
            at = chance.randint(0, len(theirs))
            theirs[at : at + chance.randint(0, 6)] = chance.choices(words, k=chance.randint(0, 6))
        expected = SequenceMatcher(None, theirs, ours, autojunk=False).get_matching_blocks()[:-1]
        assert compare._blocks(theirs, ours) == expected
