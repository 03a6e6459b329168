"""Where the phrase may stand and how it may be spelled. Whatever opens the lock is hidden too."""

from urllib.parse import quote, quote_plus

import pytest

from claude_mail.gate.routing import phrase_address
from support.gatekeeper import BOT, PHRASE, mail

PLUS = BOT.replace("@", f"+{PHRASE}@")


@pytest.mark.parametrize("hyphen", "\u2010\u2011\u2013")
def test_an_editors_hyphens_pass_and_are_hidden(keeper, hyphen):
    subject = f"[ok:{PHRASE.replace('-', hyphen)}] Check"
    verdict = keeper.judge(keeper.sign(mail(Subject=subject)))
    assert (verdict.lock, verdict.phrase_in_address) == ("", False)
    assert keeper.settings().redact(f"{subject} {quote(subject)}").count("[hidden]") == 2


@pytest.mark.parametrize("phrase", [PHRASE, "Plum Kettle 42"])
def test_the_phrase_may_stand_in_the_plus_address(keeper, phrase):
    keeper.values["SECRET_PHRASE"] = phrase
    assert phrase_address(keeper.settings()) == PLUS
    for number, address in enumerate((PLUS, PLUS.upper())):
        verdict = keeper.judge(keeper.sign(mail(To=address, Subject=f"Fwd: Invoice {number}")))
        assert (verdict.lock, verdict.phrase_in_address) == ("", True)
        assert keeper.settings().redact(address).lower() == "claude+[hidden]@bot.example"


@pytest.mark.parametrize(
    ("fields", "signed", "outcome"),
    [
        ({"Cc": PLUS}, "from:to:cc:subject:date", "pass"),
        ({"Cc": PLUS}, "from:to:subject:date", "ignore phrase"),
        ({"To": PLUS}, "from:subject:date", "ignore phrase"),
        ({"To": f"{PHRASE} <{BOT}>"}, "from:to:subject:date", "ignore phrase"),
        ({"To": f"{BOT}, bo+{PHRASE}@example.net"}, "from:to:subject:date", "ignore phrase"),
        ({"To": PLUS.replace("42", "4")}, "from:to:subject:date", "ignore phrase"),
    ],
)
def test_only_in_our_own_address_and_a_signed_field(keeper, fields, signed, outcome):
    assert keeper.outcome(keeper.sign(mail(Subject="Fwd: Invoice", **fields), h=signed)) == outcome


def test_the_plus_address_opens_no_other_lock(keeper):
    assert keeper.outcome(mail(To=PLUS, Subject="Fwd: Invoice")) == "ignore auth"


@pytest.mark.parametrize("phrase", ["Äpfel & Birnen", "a" * 60, "two..dots here"])
def test_a_phrase_that_no_address_can_hold_is_still_hidden_in_links(keeper, phrase):
    keeper.values["SECRET_PHRASE"] = phrase
    assert phrase_address(keeper.settings()) == ""
    for spelled in (quote(phrase), quote_plus(phrase), quote(quote(phrase))):
        assert keeper.settings().redact(f"?subject={spelled}&x") == "?subject=[hidden]&x"


@pytest.mark.parametrize("spelled", ["KISS-me-now", "\u212aıſs-me-now", "kİss-me-now"])
def test_any_letter_case_that_passes_is_hidden(keeper, spelled):
    keeper.values["SECRET_PHRASE"] = "kiss-me-now"
    assert keeper.outcome(keeper.sign(mail(Subject=spelled))) == "pass"
    assert keeper.settings().redact(f"{spelled} ki\n> ss-me-\u2003now") == "[hidden] [hidden]"
