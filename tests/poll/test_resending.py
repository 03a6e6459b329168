"""The answer always arrives: without its files, if a server will not take them."""

import re

from support import stand_in as agent
from support.talk import answer, desk, exchange, folder, poll, sql, text

REFUSAL = "552 5.7.0 This message was blocked"
WRITE = agent.call("Write", file_path="{outbox}/fix.js", content="fix()")


def bounce(world, returned, why=REFUSAL):
    head = (
        f"Return-Path: <>\nFrom: MAILER-DAEMON@home.example\nTo: {world.bot}\nSubject: Undelivered Mail\n"
        "Content-Type: multipart/report; report-type=delivery-status; boundary=b\n\n--b\n\nSorry.\n--b\n"
        "Content-Type: message/delivery-status\n\nReporting-MTA: dns; home.example\n\n"
        f"Final-Recipient: rfc822; {world.owner}\nAction: failed\nDiagnostic-Code: smtp; {why}\n"
        "--b\nContent-Type: message/rfc822\n\n"
    )
    world.deliver(head.replace("\n", "\r\n").encode() + returned + b"\r\n--b--\r\n")


def test_a_reply_that_is_refused_for_a_file_arrives_without_it(world):
    world.smtp.refuse_content = lambda raw: f"{REFUSAL} {world.password}" if b"filename=" in raw else None
    agent.script(world, WRITE, agent.say("Here is the fix."))
    reply = exchange(world, "Fix it")
    [kept] = world.state_dir.rglob("unsent/fix.js")
    assert all(part in text(reply) for part in ("Here is the fix.", "fix.js", REFUSAL, str(kept.parent)))
    assert world.password not in text(reply) and world.unseen() == []
    assert [copy["Message-ID"] for copy in folder(world, "Sent")] == [reply["Message-ID"]]


def test_a_bounced_reply_is_sent_once_more_and_its_list_can_be_answered(world, tmp_path):
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    agent.script(world, WRITE, agent.call("Bash", command=f"touch {tmp_path / 'ran'}"))
    first = exchange(world, "Fix it")
    bounce(world, first.raw.replace(first["Message-ID"].encode(), b"<never@bot.example>"), "550 forged")
    for _ in range(2):
        bounce(world, re.sub(rb"(?m)^Message-ID: <", b"Message-ID: <the-providers-own.", first.raw))
    poll(world)
    [_, again] = world.sent
    assert again["Message-ID"] != first["Message-ID"] and again["In-Reply-To"] == first["In-Reply-To"]
    assert "fix.js" in text(again) and REFUSAL in text(again) and not list(again.iter_attachments())
    assert sql(world, "SELECT DISTINCT message_id FROM buttons") == [(again["Message-ID"],)]

    answer(world, again, "go")
    assert (tmp_path / "ran").exists()
    bounce(world, again.raw, "550 5.1.1 no such user")
    poll(world)
    assert len(world.sent) == 3 and "no such user" in world.run("status").stdout and world.unseen() == []


def test_a_reply_that_a_server_puts_off_for_ever_arrives_without_its_file(world):
    world.smtp.refuse_content = lambda raw: "451 4.3.0 the scanner failed" if b"filename=" in raw else None
    agent.script(world, WRITE, agent.say("Here is the fix."))
    world.ask("Fix it")
    poll(world, 1)
    assert not world.sent
    sql(world, "UPDATE facts SET value = 7 WHERE name LIKE 'stalled %' AND value = 1")
    poll(world)
    assert "Here is the fix." in text(world.sent[0]) and "the scanner failed" in text(world.sent[0])


def test_the_public_gets_a_shorter_reply_that_names_nothing_of_ours(world):
    desk(world, "support", 'kind = "answer"\nsenders = ["*@customer.example"]\nsend_mode = "send"')
    world.smtp.refuse_content = lambda raw: "552 too big" if len(raw) > 20_000 else None
    agent.script(world, agent.say("We open at nine.\n" * 1500))
    reply = text(exchange(world, "When?", sender="cy@customer.example", subject="Hours"))
    assert reply.startswith("We open at nine.") and "shortened" in reply
    assert "127.0.0.1" not in reply and str(world.folder) not in reply
