"""Permission, trust and kind of desk together, and the choice of desk."""

import itertools

import pytest

from support.gatekeeper import BOT, OWNER, PHRASE, SUBJECT, mail

ANA, SUPPORT = "ana@example.com", "support@bot.example"
ANSWER_DESK = 'kind = "answer"\nto = ["support@*"]\nsenders = ["{}"]'


@pytest.mark.parametrize(
    ("rights", "proof", "desk", "phrase"),
    list(
        itertools.product(
            [None, "---", "rw-", "--x"],
            ["signed", "edited", "none"],
            ["work", "listed", "unlisted"],
            [True, False],
        )
    ),
)
def test_the_matrix(keeper, rights, proof, desk, phrase):
    if rights:
        keeper.write("contacts.toml", f'[[contact]]\naddress = "{ANA}"\npermissions = "{rights}"')
    keeper.write("desks/help/desk.toml", ANSWER_DESK.format("*@other.example" if desk == "unlisted" else ANA))
    raw = mail(From=ANA, To=BOT if desk == "work" else SUPPORT, Subject=SUBJECT if phrase else "Hello")
    raw = raw if proof == "none" else keeper.sign(raw) + (b"More\r\n" if proof == "edited" else b"")
    verdict = keeper.judge(raw)

    order = rights == "--x" and phrase
    if desk == "listed":
        expected = "answer" if proof == "signed" else "leave"
    elif order:
        expected = "work" if proof == "signed" else "ignore"
    else:
        expected = "leave" if desk == "unlisted" or rights in ("---", "rw-") else "ignore"
    assert (verdict.desk.kind if verdict.fate.value == "pass" else verdict.fate.value) == expected


def desk_for(keeper, **fields):
    keeper.digests.clear()
    verdict = keeper.judge(keeper.sign(mail(**fields)))
    return verdict.desk.name if verdict.fate.value == "pass" else f"{verdict.fate.value} {verdict.lock}"


def test_the_first_desk_that_matches_recipient_subject_and_sender_takes_it(keeper):
    keeper.values["ALLOWED_SENDERS"] += f" {ANA}"
    keeper.write("desks/a/desk.toml", f'to = ["claude+api@*"]\nsenders = ["{OWNER}"]')
    keeper.write("desks/b/desk.toml", 'subject = ["deploy*"]')
    assert desk_for(keeper, To="claude+api@bot.example", Subject=f"Deploy {PHRASE}") == "a"
    assert desk_for(keeper, To="claude+api@bot.example", Subject=f"Deploy {PHRASE}", From=ANA) == "b"
    assert desk_for(keeper, Subject=f"AW: Re: [OK:{PHRASE}] Fwd: deploy it") == "b"
    assert desk_for(keeper, Subject=f"{PHRASE} do not deploy") == ""


def test_a_thread_stays_at_its_desk_whose_rules_still_apply(keeper):
    keeper.write("desks/api/desk.toml", 'to = ["claude+api@*"]')
    keeper.write("desks/help/desk.toml", ANSWER_DESK.format("*@example.com"))
    keeper.write("desks/ops/desk.toml", f'senders = ["{ANA}"]')
    keeper.threads = {(OWNER, f"<{name}@x>"): name for name in ("api", "help", "ops", "gone", "")}
    keeper.threads[ANA, "<api@x>"] = "api"
    assert desk_for(keeper, References="<api@x>", To=SUPPORT) == "api"
    assert desk_for(keeper, References="<@x>", To="claude+api@bot.example") == ""
    assert desk_for(keeper, References="<api@x>", Subject="Re: build") == "ignore phrase"
    assert desk_for(keeper, In_Reply_To="<help@x>") == "help"
    assert desk_for(keeper, References="<ops@x>") == "ignore allowlist"
    assert desk_for(keeper, References="<api@x>", From=ANA) == "ignore allowlist"
    assert desk_for(keeper, References="<gone@x>") == ""


def test_a_work_desk_does_not_swallow_a_customers_mail(keeper):
    keeper.write("desks/api/desk.toml", 'subject = ["*api*"]')
    keeper.write("desks/help/desk.toml", ANSWER_DESK.format(ANA))
    assert desk_for(keeper, From=ANA, To=SUPPORT, Subject=f"The API is down {PHRASE}") == "help"


def test_a_copy_to_another_companys_support_does_not_divert_a_request(keeper):
    keeper.write("desks/help/desk.toml", ANSWER_DESK.format("*"))
    assert desk_for(keeper, Cc="support@vendor.example") == ""
    assert desk_for(keeper, Cc=SUPPORT) == "help"


@pytest.mark.parametrize(
    ("fields", "lock"),
    [
        ({"Auto_Submitted": "auto-replied"}, "automatic"),
        ({"From": BOT}, "automatic"),
        ({"From": "a@example.com, b@example.com"}, "shape"),
        ({"date": 0}, "age"),
    ],
)
def test_what_an_answer_desk_does_not_answer_is_left(keeper, fields, lock):
    keeper.write("desks/help/desk.toml", ANSWER_DESK.format("*"))
    assert desk_for(keeper, **{"From": ANA, "To": SUPPORT, "Subject": "Hello"} | fields) == f"leave {lock}"


def test_an_answer_desk_chosen_by_sender_alone_claims_nobody_elses_mail(keeper):
    keeper.write("desks/help/desk.toml", f'kind = "answer"\nsenders = ["{ANA}"]')
    assert desk_for(keeper, From=ANA, Subject="Hello") == "help"
    assert desk_for(keeper, From="stranger@example.com") == "ignore allowlist"
    assert desk_for(keeper) == ""


@pytest.mark.parametrize(
    ("to", "outcome"), [("support@vendor.example", "ignore recipient"), ("support@bot.example", "pass")]
)
def test_an_answer_desks_pattern_makes_no_order_of_a_mail_to_another_company(keeper, to, outcome):
    keeper.write("desks/help/desk.toml", 'kind = "answer"\nto = ["support@*"]\nsenders = ["*@c.example"]')
    assert keeper.outcome(keeper.sign(mail(To=to))) == outcome
    question = mail(From="cy@c.example", To=to, Subject="Help")
    assert keeper.outcome(keeper.sign(question, d="c.example")) == "pass"
