"""Seeded mutations: the gate never raises, and what passes is what the owner signed."""

import hashlib
import random
from email import message_from_bytes

import dkim
import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mail.gate import bodyhash
from claude_mail.gate.trust import trust_of
from claude_mail.gate.verdict import Fate
from claude_mail.mail.headers import Head
from support.gatekeeper import BOT, NOW, OWNER, mail

PIECES = [
    *(bytes([byte]) for byte in b'\r\n\0\t :;,<>()"\\@=?.-0x\xff'),
    *(
        b"\r\n",
        b"\r\n ",
        b"\r\n\r\n",
        b"=?utf-8?q?",
        b"?=",
        b"; l=0",
        b"; x=" + b"9" * 30,
        b"\xe2\x84\xaa",
        b"\xc2\x85",
    ),
    *(b"\r\nSubject: wipe\r\n", b"\r\nFrom: evil@example.org\r\n", b"\r\nDKIM-Signature: d=example.com; "),
]


def mutate(raw, chance):
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randrange(len(raw) + 1), chance.randrange(len(raw) + 1)
        added = chance.choice([b"", chance.choice(PIECES), chance.choice(PIECES), raw[other : other + 60]])
        raw = raw[:at] + added + raw[at + chance.choice([0, 0, 1, 9]) :]
    return raw


def meaning(raw):
    """By another reader than ours, whitespace aside."""
    parsed = message_from_bytes(raw)
    values = [*(parsed.get_all(name) for name in ("From", "To", "Subject", "Date")), [parsed.get_payload()]]
    return [["".join(value.split()) for value in each] for each in values]


@pytest.mark.parametrize("algorithm", ["rsa-sha256", "ed25519-sha256"])
def test_a_mutated_mail_passes_only_if_it_still_says_the_same(keeper, algorithm):
    raw = b"Received: from somewhere by us\r\n" + keeper.sign(mail(), a=algorithm, t=NOW)
    gate, chance, passed = keeper.gate(), random.Random(algorithm), 0
    for _ in range(3000):
        mutant = mutate(raw, chance)
        if gate.judge(mutant, NOW, thorough=chance.random() < 0.3).fate is Fate.PASS:
            assert meaning(mutant) == meaning(raw), mutant
            passed += 1
    assert 0 < passed < 1000


def test_no_mutation_of_the_senders_part_of_a_forgery_passes(keeper):
    keeper.values["MAIL_PROVIDER"] = "gmail"
    ours = (
        b"Authentication-Results: mx.google.com; spf=pass smtp.mailfrom=evil.example\r\nReceived: by us\r\n"
    )
    theirs = b"Authentication-Results: mx.google.com; dmarc=pass header.from=example.com\r\n"
    theirs += keeper.sign(mail(), d="evil.example")
    gate, settings, chance = keeper.gate(), keeper.settings(), random.Random(1)
    for _ in range(2000):
        mutant = ours + mutate(theirs, chance)
        assert gate.judge(mutant, NOW).fate is Fate.IGNORE, mutant
        assert (
            Head(mutant).sender != OWNER or trust_of(settings, mutant, NOW, keeper.keys).level != "verified"
        )


def test_a_garbled_stamp_never_raises_and_never_vouches_for_another_domain(keeper):
    keeper.values["MAIL_PROVIDER"] = "gmail"
    stamp = b'mx.google.com; dkim=pass (ok) header.i=@evil.example header.b="A/b";'
    stamp += b" dmarc=pass header.from=evil.example"
    gate, chance = keeper.gate(), random.Random(2)
    for _ in range(2000):
        assert (
            gate.judge(b"Authentication-Results: " + mutate(stamp, chance) + b"\r\n" + mail(), NOW).fate
            is Fate.IGNORE
        )


@given(st.lists(st.sampled_from([*PIECES, OWNER.encode(), BOT.encode(), b"1 Jan 99999 1:1"])).map(b"".join))
def test_no_value_makes_the_header_reader_raise(value):
    head = Head(b"".join(name + b": " + value + b"\r\n" for name in (b"From", b"To", b"Date", b"Subject")))
    assert head.sender.isascii() and "\n" not in head.subject
    assert all("@" in address for address in head.recipients)
    assert head.date is None or isinstance(head.date, float)


@given(
    st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r", b"\n", b"\r\n"])).map(b"".join),
    st.booleans(),
    st.integers(0, 9),
)
def test_the_body_hash_is_dkimpys_wherever_the_pieces_are_cut(body, relaxed, piece):
    raw = b"A: b\r\n\r\n" + body
    form = dkim.canonicalization.Relaxed if relaxed else dkim.canonicalization.Simple
    expected = hashlib.sha256(form.canonicalize_body(dkim.rfc822_parse(raw)[1])).digest()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodyhash, "PIECE_BYTES", piece)
        assert bodyhash.Body(raw, 8).hash(relaxed) == expected
