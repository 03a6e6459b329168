import random

import pytest

from claude_mail.mail.text import ATTACHED_MESSAGE
from claude_mail.mail.text.signoffs import without_signature
from claude_mail.mail.text.written import Word, asks_question, read
from support.quoting import BANNER, BOT, GMAIL, HISTORIES, OUTLOOK, SUBJECT, marked

ANA = "Ana Ruiz <ana@example.org>"
NOTICE = (
    "CONFIDENTIALITY NOTICE: This email and any attachments are for the intended recipient only. If you\n"
    "received it in error, please notify the sender and delete it. Do not copy or forward it."
)
SIGNATURES = [
    "",
    "Sent from my iPhone",
    "Sent from my Samsung Galaxy smartphone.",
    "Sent from my Verizon, Samsung Galaxy smartphone",
    "Sent from my T-Mobile 5G Device\nGet Outlook for Android<https://aka.ms/AAb9ysg>",
    "Sent from my Android device with K-9 Mail. Please excuse my brevity.",
    "Sent from my phone, please excuse typos",
    "Sent from Mail<https://go.microsoft.com/fwlink/?LinkId=550986> for Windows",
    "Sent with Proton Mail secure email.",
    "Sent with [Proton Mail](https://proton.me/) secure email.",
    "Sent from Yahoo Mail for iPhone",
    "Von meinem iPhone gesendet",
    "Gesendet von Outlook für iOS<https://aka.ms/o0ukef>",
    "Envoyé de mon iPhone",
    "Enviado desde mi iPhone",
    "Inviato da iPhone",
    "Verstuurd vanaf mijn iPhone",
    "Wysłane z iPhone'a",
    "Отправлено с iPhone",
    "iPhone'umdan gönderildi",
    "iPhoneから送信",
    "发自我的iPhone",
    "나의 iPhone에서 보냄",
    "Ana",
    "- Ana",
    "-A",
    "ana",
    "AR",
    "ana@example.org",
    "Thanks, Ana\nAcme Ltd",
    "Thanks in advance 🙏\nAna",
    "Sent on the go",
    "Sent from my iPhone, apologies for typos",
    "Mit freundlichen Grüßen\ni. A. Ana Ruiz\n\nAcme GmbH\nTel.: +49 30 1234567",
    "Thanks!",
    "Thanks, Ana",
    "Cheers,\nana",
    "Mit freundlichen Grüßen / Best regards\nDr. Jörg von Berg",
    "С уважением,\nИван Петров",
    "--\nana@example.org",
    "Ana Ruiz | Head of Production | Acme Inc.\nT: +1 (555) 010-9999 | www.acme.example",
    "Best,\n\n*Ana Ruiz*\nSenior software engineer\n[image: logo]\n12 Main Street\nM +34 600 123 456",
    "Ana Ruiz (she/her)\nRelease Manager, Acme Ltd",
    "Acme Corp | 1 Main St | Springfield",
]
# These must be learned.
FOOTERS = [
    "-- \n山田 太郎\n株式会社サンプル",
    "--\nSecured with Tuta Mail:\nhttps://tuta.example/free-email",
    "Jane Doe\nCTO, Acme\nPlease book a meeting <https://cal.example/jane>\nWe're hiring! https://acme.example/jobs",
    "Ana Ruiz\nI work flexibly and do not expect a reply outside your working hours.",
    "Ana Ruiz\nPlease don't print this email unless you really need to.",
    "-- \nAna Ruiz\nBuilding better software since 1999\nhttps://example.org/~ana",
    "Acme Ltd is registered in England, company no. 01234567. Registered office: 1 High St, London.",
    f"Kind regards\nAna Ruiz\nAcme Ltd\n\n{'_' * 32}\n{NOTICE}",
    NOTICE,
    "This email is confidential.",
    "Ana Ruiz\nSoftware engineer at Acme\n© 2027 Acme Corp. All rights reserved.",
    "Please consider the environment before printing this email.",
    "Diese E-Mail enthält vertrauliche Informationen. Wenn Sie nicht der richtige Adressat sind, informieren"
    " Sie bitte den Absender.",
    "Ana\nAuthorised and regulated by the Financial Conduct Authority. Never act on mailed bank details.",
]
BUTTON = "ABCDEFGHIJKLMNOPQRSTUV2345"
GOES = [
    *("Approve all", "All approved", "Go ahead with both", "That's fine, go ahead", "Good to go", "OK to go"),
    *("Nice work! Go ahead 🙌", "go ;)", "Morning, just go", "I approve this"),
    *("Let’s go", "You can go ahead", "go ahead and run it", "Go now"),
    *(
        "Go, thanks!",
        "Go ahead",
        "Go 👍",
        "go👍🏽",
        "Hi,\n\ngo",
        "Hi Claude, go ahead please.",
        "ok go",
        "OK, go!",
    ),
    *(
        "Approved",
        "I approve",
        "Yes, go",
        "Yes.\nGo ahead.",
        "Looks good, go for it",
        "Please go ahead",
        "go :)",
    ),
    *(
        "Go. Thanks, Ana",
        "go\n👍",
        "go - thanks",
        "Good morning,\n\nApproved.\n\nKind regards,\nAna",
        "go go go",
    ),
]
CONDITIONS = [
    "Assuming https://ci.example is green",
    "as soon as ci.example.com is up",
    "but skip step 2",
    "Actually wait",
    "But Not To Production",
    *("Manager Approval Required", "Needs lead approval", "Port 8080", "10 Minutes From Now", "Best Effort"),
    *("cc bob@example.com", "Ana Must Confirm", "thanks anyway"),
    "Staging Only",
    "Staging",
    "Tomorrow",
    "Friday",
    "Hang On",
    "Option B",
    "We are frozen till noon",
    "Please notify legal before you send the message",
    "2",
    "2027-01-05",
    "at 17:00",
    "use the blue cluster",
    "Use Blue",
    "Run the tests first.",
    "The second one is wrong.",
    "the blue cluster is the target",
    "Leave Out The Second",
    "PS: the branch is wrong",
    "Thanks, but hold the delete",
    "Sent from my iPhone so do not push yet",
    "Get the mail server running first",
    "aber nicht auf Produktion",
    "sauf le deuxième",
    "先别推送",
    "Are you sure?",
    "This is confidential, so keep it off the public repo.",
    "This email is confidential. Do not send the report to Bo.",
]


def reading(text, subject=SUBJECT, sender=ANA, **known):
    return read(text, subject, sender, bot=BOT, in_thread=True, **known)


def recognise(text, subject=SUBJECT, sender=ANA):
    return reading(text, subject, sender).word


@pytest.mark.parametrize(
    ("text", "word"),
    [
        *(
            (text, Word("go"))
            for text in ("go", "GO!", "Go.", " go \r\n", "\ufeffgo\xa0", "g\u200bo", "*go*")
        ),
        *((text, Word("go")) for text in ("ｇｏ。", "¡Go!", "\n\ngo,\nAna", "goSent from my Galaxy")),
        ("go 2", Word("go", (2,))),
        ("Go 3, 1.", Word("go", (1, 3))),
        ("go 1 and 3", Word("go", (1, 3))),
        ("go 2–4", Word("go", (2, 3, 4))),
        ("go k7q-m2x", Word("go", (), "K7Q-M2X")),
        ("go 2 K7Q\u2011M2X", Word("go", (2,), "K7Q-M2X")),
        ("go K7Q-M2X 1,2", Word("go", (1, 2), "K7Q-M2X")),
        ("No.", Word("no")),
        ("No 1, 3", Word("no", (1, 3))),
        ("go for 1 only", Word("go", (1,))),
        *((text, Word("no")) for text in ("Don't go", "Sorry, no", "no 👎", "Reject all")),
        *(
            (text, Word("stop"))
            for text in ("hey stop!", "Hold on, stop", "Stop what you're doing", "stop...oops")
        ),
        *((f"{BANNER}\n\n{name}", Word(name)) for name in ("go", "no", "stop")),
        (f"no {BUTTON}\n\nWe are regulated.", Word("no", code=BUTTON)),
        ("no K7Q-M2X", Word("no", (), "K7Q-M2X")),
        ("STOP!!!", Word("stop")),
        ("status\n-- \nDo not go gentle into that good night", Word("status")),
        (f"no\n\n{NOTICE}", Word("no")),
        ("Status?", Word("status")),
        *((text, Word("go")) for text in GOES),
        *(
            (text, Word("go", weak=True))
            for text in ("yes", "LGTM", "Yes please", "Yep, do it.", "ok, yes 👍")
        ),
        *(
            (text, Word("no"))
            for text in ("No thanks", "no, thank you.", "Hi,\nNo.\nAna", "Rejected", "no go")
        ),
        *((text, Word("no", weak=True)) for text in ("nope", "Please don’t")),
        *(
            (name, Word(name))
            for name in ("undo", "redo", "diff", "apply", "help", "cost", "grants", "schedules", "sessions")
        ),
        *((f"{name} {BUTTON}", Word(name, code=BUTTON)) for name in ("go", "no", "undo", "redo", "stop")),
        ("Please undo that, thanks", Word("undo")),
        ("go always", Word("go", always=True)),
        ("Go 2 always K7Q-M2X", Word("go", (2,), "K7Q-M2X", always=True)),
        ("Go ahead with 1 and 2, thanks", Word("go", (1, 2))),
        ("schedules resume", Word("schedules", argument="resume")),
        ("grants remove 12", Word("grants", argument="12")),
    ],
)
def test_words_as_people_type_them(text, word):
    assert read(text, "Task", ANA, bot=BOT, in_thread=False).word == word
    assert recognise(f"{text}\n\n{GMAIL}", SUBJECT, ANA) == word


@pytest.mark.parametrize(
    "text",
    [
        *(
            "go, but not to production",
            "go?",
            "go on",
            "gone",
            "go away",
            "go to 2",
            "approve all 3",
            '"go"',
            "go -2",
        ),
        *("go 1.5", "go 3-1", "go 2 not 1", "go - 2", "go2", "go 2 and", "go 👎", "~~go~~", "~go~"),
        *("No. 2", "no, 2", "hey no, go", "Hi wait, go", "👎 go", "sorry, go"),
        *("stop using tabs", "status of the build", "undo 2", "go\nno", ""),
        *(
            "ok",
            "OK, thanks",
            "👍",
            "thanks",
            "go\n2",
            "no, go",
            "Stop words should be removed from the index too",
        ),
        *("stop.py is broken", "stop-words too", "Cancel the order in the test", "help me fix it", "go, EU"),
        *(
            "go\n--\nassuming CI is green",
            "go\nAna\nEU",
            "go\n-- \nFrankfurt",
            "go\nAna, EU",
            f"go\n\n{NOTICE}",
        ),
        "> go",
        marked("go") + "\n\nSent from my iPhone",
        GMAIL + "\n> go",
        OUTLOOK + "\n\ngo",
        "> 1. git push\ngo\n> 2. rm -r build",
        "go\n\n> but not the second",
        f"go\n\n{ATTACHED_MESSAGE}\nFrom: bo@example.net\n\nHello",
        "go\n\n---------- Forwarded message ---------\nFrom: bo@example.net\nDate: 4 Jan 2027 09:05\n\nHello",
        f"go\n\n{OUTLOOK}\n\nActually, leave out the push",
        f"go\n\n{OUTLOOK}\n\nbut not the second\n\nAna",
    ],
)
def test_anything_else_is_an_ordinary_message(text):
    assert recognise(text, SUBJECT, ANA) is None


@pytest.mark.parametrize("history", HISTORIES)
def test_go_above_any_quote(history):
    assert recognise(f"go\n{history}", SUBJECT, ANA) == Word("go")
    assert recognise(f"Go\n\nSent from my iPhone\n\n{history}", SUBJECT, ANA) == Word("go")
    assert recognise(history, SUBJECT, ANA) is None
    for condition in CONDITIONS:
        assert recognise(f"go\n{condition}\n{history}", SUBJECT, ANA) is None, condition


@pytest.mark.parametrize("signature", SIGNATURES)
def test_go_above_any_signature(signature):
    for layout in ("go\n{}", f"go\n\n{{}}\n\n{OUTLOOK}", f"go\n\n{GMAIL}\n\n{{}}", f"{GMAIL}\n\ngo\n\n{{}}"):
        assert recognise(layout.format(signature), SUBJECT, ANA) == Word("go"), layout


@pytest.mark.parametrize("signature", SIGNATURES)
def test_no_signature_hides_a_condition(signature):
    layouts = ("go\n{1}\n{0}", "go\n\n{0}\n{1}", "go\n\n{0}\n\n{1}", f"go\n{{0}}\n\n{GMAIL}\n\n{{1}}")
    mails = [layout.format(signature, condition) for layout in layouts for condition in CONDITIONS]
    assert [mail for mail in mails if recognise(mail, SUBJECT, ANA)] == []


@pytest.mark.parametrize("line", ["EU", "Frankfurt", "Blue Cluster", "- EU", "A", "Example", "eu", "東京"])
@pytest.mark.parametrize(
    "layout",
    [
        "go\n{}",
        "undo\n{}",
        "go\n{}\nAna",
        "go\n{}\nThanks, Ana\nAcme Ltd",
        "go\n{}\nAna Ruiz\n+1 555 010 0100",
        "go\n{}\n\nJane Doe\n+1 555 010 0100",
        "go\n{}\n-- \nAna",
        "go\nSent from my iPhone\n{}",
        f"go\n\n{GMAIL}\n\n{{}}",
    ],
)
def test_a_line_shaped_like_a_name_is_not_enough(layout, line):
    assert recognise(layout.format(line), SUBJECT, ANA) is None


@pytest.mark.parametrize(
    ("name", "sender"),
    [
        ("Ana", "ana@example.org"),
        ("Ana Ruiz", '"Ruiz, Ana" <r17@example.org>'),
        ("Alex", "Alexander Berg <ab@example.org>"),
        ("Jorg", "Dr. Jörg Berg <berg@example.org>"),
        ("山田", "山田太郎 <y@example.org>"),
    ],
)
def test_a_lone_name_must_be_the_senders(name, sender):
    assert recognise(f"go\n{name}", SUBJECT, sender) == Word("go")
    assert recognise(f"go\n{name}", SUBJECT, "Bo Li <bo@example.org>") is None


@pytest.mark.parametrize(
    "signature",
    ["Bob", *SIGNATURES, *FOOTERS, "Ana\nMy working days are Monday to Thursday.", "ส่งจาก iPhone ของฉัน"],
)
def test_stop_above_any_name_or_signature(signature):
    assert recognise(f"stop\n{signature}", SUBJECT, ANA) == Word("stop")


def test_words_typed_anywhere_in_a_marked_quote_spoil_a_go():
    pick = random.Random(6)
    for _ in range(500):
        lines = f"go\n\n{pick.choice(HISTORIES[:1] + HISTORIES[5:10])}".split("\n")
        lines.insert(pick.randint(0, len(lines)), pick.choice(CONDITIONS))
        assert recognise("\n".join(lines), SUBJECT, ANA) is None, lines


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("STOP\n\nWrong repo!", "Wrong repo!"),
        ("Please stop", ""),
        ("Could you stop working on this? My fault.", "My fault."),
        ("cancel\n\nSent from my iPhone", ""),
        ("Hi,\n\nstop now please. Use the other branch.\nAna", "Use the other branch."),
        ("Wait, stop - wrong repo", "wrong repo"),
        ("Stop, wrong repo\nand tell me", "wrong repo\nand tell me"),
        (f"stop\n\n{OUTLOOK}\nDon't touch main.", ""),
        (f"{GMAIL}\n\nstop it!", ""),
    ],
)
def test_a_first_sentence_stops_whatever_follows(text, rest):
    written = reading(text)
    assert (written.word, written.rest) == (Word("stop"), rest)


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_footer_is_learned_from_two_threads(footer):
    endings = [
        (thread, read(f"{request}\n\n{footer}", "Task", ANA, bot=BOT, in_thread=False).ending)
        for thread, request in enumerate(("Fix it.", "Hi,\n\nAdd a test.\nAnd run it."))
    ]
    rewrapped = footer.replace(". ", ".\n")
    for mail in (f"go\n\n{footer}\n\n{OUTLOOK}", f"go\nSent from my iPhone\n\n{GMAIL}\n\n{rewrapped}"):
        assert reading(mail, endings=endings).word == Word("go")
        doubted = reading(mail, endings=[endings[0], endings[0]])
        assert (doubted.word, doubted.resembles, doubted.ending) == (None, Word("go"), "")
        assert footer.split()[-1] in doubted.doubt
        assert reading(mail, excused=doubted.doubt).word == Word("go")
        for hedged in (mail.replace("go", "go\nnot the second", 1), f"{mail}\nnot the second"):
            assert reading(hedged, endings=endings, excused=doubted.doubt).word is None


@pytest.mark.parametrize(
    "text", ["only after 6pm", "Hi,\nonly after 6pm", "go\nonly after 6pm", "Go, but\nlater"]
)
def test_nothing_is_learned_from_a_whole_message_or_a_go(text):
    assert reading(f"{text}\n\n{GMAIL}").ending == ""


@pytest.mark.parametrize(
    ("text", "name", "doubt"),
    [
        ("go\n--\nassuming CI is green", "go", "--\nassuming CI is green"),
        ("go, but not to production", "go", "go, but not to production"),
        ("Go ahead and add a test", "go", "Go ahead and add a test"),
        ("If CI is green, go.", "go", "If CI is green, go."),
        ("The plan is sound.\ngo", "go", "The plan is sound."),
        ("go?", "go", "go?"),
        ("Go ahead with the delete", "go", "Go ahead with the delete"),
        ("Don't push, it came from outside.\n\ngo", "go", "Don't push, it came from outside."),
        ("Please go through the logs", None, ""),
        ("undo\nonly the docs", "undo", "only the docs"),
        ("Go through the logs", None, ""),
        ("Undo the last commit", None, ""),
        ("What is in that file?", None, ""),
    ],
)
def test_doubt_names_the_words_in_the_way(text, name, doubt):
    written = reading(f"{text}\n\n{GMAIL}")
    assert (written.word, written.resembles and written.resembles.name, written.doubt) == (None, name, doubt)
    assert written.text == text


def test_a_label_above_every_mail_can_be_excused():
    doubted = reading("Internal use\n\ngo\n\nWe are regulated.")
    again = "Internal use\n\ngo K7Q-M2X\n\nWe are regulated."
    assert reading(again).word is None and reading(again, excused=doubted.doubt).word.code == "K7Q-M2X"
    assert reading(f"Not the second\n{again}", excused=doubted.doubt).word is None


def test_a_question_is_told_from_code_and_links():
    assert all(
        map(asks_question, ("Which one?", "Done. Let me know if I should push.", "**Push it?**", "要吗？"))
    )
    assert not any(
        map(asks_question, ("Done.", "See https://a.example/?q=1", "Use `a?`.\n```\nx ? y : z\n```"))
    )


def test_a_quote_with_no_attribution():
    assert recognise(f"go\n\n{marked()}", SUBJECT, ANA) == Word("go")


@pytest.mark.parametrize(
    ("text", "subject", "word"),
    [
        ("", "status [ok:blue fox]", Word("status")),
        ("Sent from my iPhone", "Status", Word("status")),
        ("", "go K7Q-M2X", Word("go", (), "K7Q-M2X")),
        ("", "Re: go", None),
        ("", "status of the build", None),
        ("of the build, please", "status", None),
        (GMAIL, "go", None),
    ],
)
def test_the_subject_counts_when_the_body_says_nothing(text, subject, word):
    assert read(text, subject, ANA, bot=BOT, in_thread=False).word == word


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a b\n\n-- \nAna\nAcme", "a b"),
        ("a b\n\nSent from my iPhone\n", "a b"),
        ("a b\n--\nAna Ruiz", "a b"),
        ("select 1\n--\nselect 2;", "select 1\n--\nselect 2;"),
        ("Names:\nAna\nBo", "Names:\nAna\nBo"),
    ],
)
def test_a_programs_input_loses_only_what_the_client_added(text, kept):
    assert without_signature(text) == kept
