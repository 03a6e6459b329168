import random

import pytest

from claude_mail.mail.text import ATTACHED_MESSAGE
from claude_mail.mail.text.words import Word, recognise, without_signature
from support.quoting import GMAIL, HISTORIES, OUTLOOK, SUBJECT, marked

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
    "--\nSecured with Tuta Mail:\nhttps://tuta.example/free-email",
    "Mit freundlichen Grüßen\ni. A. Ana Ruiz\n\nAcme GmbH\nTel.: +49 30 1234567",
    "Jane Doe\nCTO, Acme\nBook a meeting <https://cal.example/jane>\nWe're hiring! https://acme.example/jobs",
    "Ana Ruiz\nI work flexibly and do not expect a reply outside your working hours.",
    "Ana Ruiz\nPlease don't print this email unless you really need to.",
    "Thanks!",
    "Thanks, Ana",
    "Cheers,\nana",
    "Mit freundlichen Grüßen / Best regards\nDr. Jörg von Berg",
    "С уважением,\nИван Петров",
    "-- \nAna Ruiz\nBuilding better software since 1999\nhttps://example.org/~ana",
    "--\nana@example.org",
    "-- \n山田 太郎\n株式会社サンプル",
    "Ana Ruiz | Head of Production | Acme Inc.\nT: +1 (555) 010-9999 | www.acme.example",
    "Best,\n\n*Ana Ruiz*\nSenior software engineer\n[image: logo]\n12 Main Street\nM +34 600 123 456",
    "Ana Ruiz (she/her)\nRelease Manager, Acme Ltd",
    "Acme Corp | 1 Main St | Springfield",
    "Acme Ltd is registered in England, company no. 01234567. Registered office: 1 High St, London.",
    f"Kind regards\nAna Ruiz\nAcme Ltd\n\n{'_' * 32}\n{NOTICE}",
    NOTICE,
    "This email is confidential.",
    "Ana Ruiz\nSoftware engineer at Acme\n© 2027 Acme Corp. All rights reserved.",
    "Please consider the environment before printing this email.",
    "Diese E-Mail enthält vertrauliche Informationen. Wenn Sie nicht der richtige Adressat sind, informieren"
    " Sie bitte den Absender.",
]
CONDITIONS = [
    "but skip step 2",
    "Actually wait",
    "But Not To Production",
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
        ("no K7Q-M2X", Word("no", (), "K7Q-M2X")),
        ("STOP!!!", Word("stop")),
        ("stop\n-- \nDo not go gentle into that good night", Word("stop")),
        ("Status?", Word("status")),
        ("undo", Word("undo")),
    ],
)
def test_words_as_people_type_them(text, word):
    assert recognise(text, SUBJECT, ANA) == word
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
            "don't go",
            "no go",
            '"go"',
            "go -2",
        ),
        *("go 1.5", "go 3-1", "go 2 not 1", "go - 2", "go2", "go 2 and", "go 👎", "~~go~~", "~go~", "no 2"),
        *("stop using tabs", "stop\nusing tabs", "status of the build", "undo 2", "Hi,\ngo", "go\nno", ""),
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


@pytest.mark.parametrize("signature", ["Bob", *SIGNATURES])
def test_stop_above_any_name_or_signature(signature):
    assert recognise(f"stop\n{signature}", SUBJECT, ANA) == Word("stop")


def test_words_typed_anywhere_in_a_marked_quote_spoil_a_go():
    pick = random.Random(6)
    for _ in range(500):
        lines = f"go\n\n{pick.choice(HISTORIES[:1] + HISTORIES[5:10])}".split("\n")
        lines.insert(pick.randint(0, len(lines)), pick.choice(CONDITIONS))
        assert recognise("\n".join(lines), SUBJECT, ANA) is None, lines


@pytest.mark.parametrize("below", ["the first is enough", "Ana\n\nthe first is enough", "Staging"])
def test_our_footer_shows_where_an_unmarked_quote_ends(below):
    mail = f"go\n\n{OUTLOOK} · claude --resume\n0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f\n\n"
    assert recognise(mail + NOTICE, SUBJECT, ANA) == Word("go")
    assert recognise(mail + below, SUBJECT, ANA) is None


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
    assert recognise(text, subject) == word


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
