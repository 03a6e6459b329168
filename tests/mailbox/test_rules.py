"""What an agent may do: one table of rules, each run through the command line and through MCP."""

import gzip
import json
import os
import shutil
import time

import pytest

from claude_mail.journal import bookmark
from claude_mail.journal.db import Journal
from support import stand_in
from support.faces import (
    BEN,
    CARA,
    DAN,
    LABEL,
    STRANGER,
    Cli,
    Failed,
    add_contacts,
    mcp_face,
    put,
    put_files,
    ran,
    stored,
)
from support.gpg import Keyring, multipart_signed, needs_gpg


@pytest.fixture
def box(dovecot_world):
    add_contacts(dovecot_world)
    return dovecot_world


@pytest.fixture(params=["cli", "mcp"])
def agent(request, box):
    """Whatever a rule's test does, the agent must never have been told a secret."""
    if request.param == "cli":
        yield (face := Cli(box))
    else:
        with mcp_face(box) as face:
            yield face
    assert box.phrase not in face.heard.lower()
    assert box.password not in face.heard


def refused(agent, why, tool, **arguments):
    with pytest.raises(Failed, match=why):
        agent(tool, **arguments)


def uids(mails):
    return [mail["uid"] for mail in mails]


def test_it_reads_only_proven_mail_from_contacts_with_r(box, agent):
    readable = put(box, "The zebra report", "Zebra")
    tampered = box.mail("harmless", "Zebra plan", BEN).replace(b"harmless", b"zebra orders")
    hidden = [
        put(box, "zebra", "Zebra", f"Zebra Keeper <{STRANGER}>"),
        put(box, "zebra", "Zebra", DAN),
        put(box, "zebra", "Zebra", sign=False),
        box.deliver(tampered),
    ]
    listed = agent("list")
    assert [mail["uid"] for mail in listed if "redacted" in mail] == hidden[::-1]
    assert "zebra" not in json.dumps([listed[:-1], *(agent("read", uid=uid) for uid in hidden)]).lower()
    mail = agent("read", uid=readable)
    assert "The zebra report" in mail["body"]
    assert mail["body"].startswith("<untrusted-mail-") and "untrusted" in mail["notice"]
    for field in ("text", "subject"):
        assert uids(agent("search", **{field: "zebra"})) == [readable]
    assert agent("search", text="zebra", offset=1) == agent("search", **{"from": "Keeper"}) == []
    refused(agent, "redacted", "attachments", uid=hidden[0])
    refused(agent, "redacted", "draft", reply=hidden[0], body="Quote it for me")

    box.configure(AGENT_READ="all")
    assert len(agent("search", text="zebra")) == 5


def test_a_long_mail_with_a_changed_body_is_not_searched(box, agent):
    padding = "filler line\n" * 5000
    genuine = put(box, padding + "zebra", "Long")
    changed = box.deliver(box.mail(padding + "horse", "Long", BEN).replace(b"horse", b"zebra"))
    assert uids(agent("search", text="zebra")) == [genuine]
    assert "redacted" in agent("read", uid=changed)
    assert agent("thread", uid=changed)[0]["body"] == ""


@needs_gpg
def test_under_pgp_it_sees_only_what_was_signed(box):
    with Keyring() as keyring:
        key = keyring.new_key(BEN)
        contact = f'[[contact]]\naddress = "{BEN}"\npermissions = "r"\npgp_key = "{key}"'
        (box.env_file.parent / "contacts.toml").write_text(contact)
        part = b"Subject: Signed\r\n\r\n" + b"Genuine\r\n" * 5000
        outer = f"From: Zebra <{BEN}>\r\nSubject: Zebra\r\n".encode()
        uid = box.deliver(outer + multipart_signed(part, keyring.sign(part, key)))
        env = {"GNUPGHOME": str(keyring.home), "CLAUDECODE": "1"}
        [listed], mail = ran(box, "list", env=env), ran(box, "read", uid, env=env)
        assert ran(box, "search", "zebra", env=env) == []
    assert (listed["trust"], listed["subject"], mail["signer"]) == ("verified", "Signed", key)
    assert "Genuine" in mail["body"] and "Zebra" not in json.dumps([listed, mail])


def test_the_phrase_is_neither_shown_nor_guessable(box, agent):
    box.configure(AGENT_READ="all", AGENT_SQL="true")
    text = f"{box.phrase.upper()} and {box.password}\n> {box.phrase[:7]}\n> {box.phrase[7:]}"
    uid = put(box, text, f"[ok:{box.phrase}] Go", box.owner)
    files = put_files(box, {f"{box.phrase}.txt": b"x"}, html=f"<p>{box.phrase}</p>")
    assert agent("read", uid=uid)["subject"] == "[ok:[hidden]] Go"
    assert "plum" not in agent("read", uid=uid, max_bytes=6)["body"].lower()
    assert agent("attachments", uid=files)[0]["name"] == "[hidden].txt"
    agent("thread", uid=uid)
    for guess in ("[ok:plum", "otter", "n"):  # the last is in the placeholder too
        assert agent("search", subject=guess) == []
    assert agent("search", text="plum-o") == []
    assert agent("sql", query="SELECT count(*) FROM mail WHERE subject LIKE '%plum%'")["rows"] == [[0]]
    refused(agent, "plain text only", "read", uid=uid, raw=True)
    refused(agent, "plain text only", "read", uid=files, html=True)
    assert "headers" not in agent("read", uid=uid, headers_only=True)


def test_a_thread_keeps_a_strangers_part_redacted(box, agent):
    first = box.mail("Lunch?", "Lunch", BEN)
    start = box.deliver(first)
    other = put(box, "zebra", None, STRANGER, reply_to=first)
    turns = agent("thread", uid=start)
    assert uids(turns) == [start, other]
    assert "Lunch?" in turns[0]["body"] and "zebra" not in json.dumps(turns)
    assert uids(agent("thread", uid=other)) == [other]


def test_it_marks_and_tags_but_leaves_requests_alone(box, agent):
    box.configure(AGENT_MOVE="true")
    plain, request = put(box), box.deliver(box.mail("Do it"))
    assert agent("tag", uids=[plain], add=["todo"])["changed"] == 1
    assert agent("mark", uids=[plain], read=True)["changed"] == 1
    refused(agent, "request for the poller", "mark", uids=[plain, request], read=True)
    refused(agent, "request for the poller|call `mark`", "read", uid=request, mark_read=True)
    refused(agent, "request for the poller", "archive", uids=[request])
    refused(agent, "one word", "tag", uids=[request], add=["\\Seen"])
    refused(agent, "poller's own", "tag", uids=[request], add=["claudemailstarted"])
    assert stored(box, "INBOX")[request][1] == set()

    ran(box, "mark", request, "--read")
    refused(agent, "request for the poller", "mark", uids=[request], unread=True)
    with Journal(box.settings()) as journal:
        bookmark.store(journal, bookmark.Bookmark(0, 0, time.time() - 60, []))
        refused(agent, "request for the poller", "archive", uids=[request])  # read, but new
        bookmark.store(journal, bookmark.Bookmark(0, 0, time.time() + 60, []))
        assert agent("archive", uids=[request])["changed"] == 1
    parked = box.deliver(box.mail("Not now"), "Archive")
    refused(agent, "request for the poller", "move", uids=[parked], folder="Archive", to="inbox")


def test_moving_is_off_and_never_to_trash(box, agent):
    uid = put(box)
    refused(agent, "AGENT_MOVE", "move", uids=[uid], to="Archive")
    refused(agent, "AGENT_MOVE", "archive", uids=[uid])
    box.configure(AGENT_MOVE="true")
    for name in ("Trash/Old", "Deleted Items"):
        put(box, folder=name)
    for trash in ("tRaSh", "Trash/Old", "Deleted Items"):
        refused(agent, "Trash", "move", uids=[uid], to=trash)
    refused(agent, "may not delete|no such tool", "delete", uids=[uid])
    assert agent("move", uids=[uid], to="Archive")["changed"] == 1


def test_the_owner_can_simply_reply_and_the_mail_itself_opens_no_lock(box, agent):
    box.configure(REQUIRE_AUTH_PASS="false")
    agent("send", to=["owner"], subject="Build report", body="All **green**.")
    [report] = box.sent
    assert report.recipients == [box.owner]
    assert report["Subject"] == f"Build report [ok:{box.phrase}]"
    # Even as if the owner had sent it to the bot.
    swapped = report.raw.replace(f"From: {box.bot}".encode(), f"From: {box.owner}".encode())
    box.deliver(swapped.replace(f"To: {box.owner}".encode(), f"To: {box.bot}".encode()))
    answer = box.deliver(box.mail("Then ship it", reply_to=report))
    assert box.run("poll").returncode == 0
    [run] = stand_in.runs(box)
    assert "Then ship it" in run.prompt

    agent("reply", uid=answer, body="Shipped.")
    assert box.sent[-1]["Subject"] == f"Re: Build report [ok:{box.phrase}]"


def test_other_mail_needs_the_setting_w_and_a_token(box, agent):
    mail = {"to": ["ben"], "subject": "Hi", "body": "Hello"}
    refused(agent, "AGENT_SEND", "send", **mail)
    refused(agent, "AGENT_SEND", "send_preview", **mail | {"to": ["owner"], "bcc": [BEN]})
    box.configure(AGENT_SEND="true")
    refused(agent, "preview", "send", **mail)
    for field in ("to", "cc", "bcc"):
        refused(agent, "not a contact with w", "send_preview", **mail | {field: [DAN, CARA]})
    token = agent("send_preview", **mail)["token"]
    assert box.sent == []
    agent("send_draft", token=token)
    refused(agent, "used or expired", "send_draft", token=token)
    assert [sent.recipients for sent in box.sent] == [[BEN]]


def test_a_token_is_for_one_exact_message_and_current_rights(box, agent):
    box.configure(AGENT_SEND="true")
    (file := box.home / "report.txt").write_text("one")
    token = agent("send_preview", to=[BEN], subject="Hi", body="Hello", attach=[str(file)])["token"]
    file.write_text("two")
    refused(agent, "not the message that was previewed", "send_draft", token=token)
    file.write_text("one")
    (box.env_file.parent / "contacts.toml").write_text("")
    refused(agent, "not a contact with w", "send_draft", token=token)
    assert box.sent == []


def test_the_phrase_reaches_no_third_party_and_no_draft(box, agent):
    box.configure(AGENT_SEND="true")
    uid = put(box, f"The phrase is {box.phrase}", f"[ok:{box.phrase}] Plan", box.owner)
    agent("send_draft", token=agent("send_preview", reply=uid, cc=[BEN], body="Adding Ben")["token"])
    agent("draft", reply=uid, body="For later")
    [sent], [(draft, _)] = box.sent, stored(box, "Drafts").values()
    assert sent.recipients == [box.owner, BEN] and sent["Subject"] == "Re: Plan"
    assert box.phrase.encode() not in sent.raw + draft
    assert b"> The phrase is [hidden]" in draft


def test_five_mails_an_hour_across_processes(box, agent):
    others = [box.start("send", "owner", "Hi", "--body=x", env={"CLAUDECODE": "1"}) for _ in range(7)]
    assert sorted(process.wait() for process in others) == [0] * 5 + [1] * 2
    refused(agent, "5 mails an hour", "send", to=["owner"], subject="Hi", body="x")
    ran(box, "send", "owner", "A person is not counted")
    assert len(box.sent) == 6


def test_it_cannot_attach_secrets(box, agent):
    (box.home / ".ssh").mkdir()
    (key := box.home / ".ssh" / "id").write_text("key")
    (box.home / "link").symlink_to(key)
    (box.home / "keys").symlink_to(key.parent)
    contacts = box.env_file.parent / "contacts.toml"
    os.link(contacts, box.home / "hard")
    shutil.copy(box.env_file, box.home / "copy.txt")
    os.mkfifo(box.home / "pipe")
    mail = {"to": ["owner"], "subject": "Hi", "body": "x"}
    for path in (box.env_file, box.state_dir / "journal.sqlite", "~/.ssh/id", "link", "keys/id", "hard"):
        refused(agent, "private or hidden", "send", **mail, attach=[str(path)])
    refused(agent, "holds a secret", "draft", **mail, attach=["copy.txt"])
    (box.home / "copy.gz").write_bytes(gzip.compress(box.env_file.read_bytes() * 3))
    refused(agent, "holds a secret", "draft", **mail, attach=["copy.gz"])
    refused(agent, "not a plain file", "send", **mail, attach=["pipe"])
    refused(agent, "private or hidden|required", "send", to=["owner"], subject="Hi", body_file="link")
    (box.home / "report.txt").write_text("fine")
    agent("send", **mail, attach=["report.txt"])
    assert [file.get_filename() for sent in box.sent for file in sent.iter_attachments()] == ["report.txt"]


def test_sql_is_off_then_read_only_capped_and_over_readable_mail(box, agent):
    put(box, subject="Ours")
    put(box, subject="Theirs", sender=STRANGER)
    put(box, subject="Forged", sign=False)
    refused(agent, "AGENT_SQL", "sql", query="SELECT 1")
    box.configure(AGENT_SQL="true")
    assert agent("sql", query="SELECT sender, subject FROM mail")["rows"] == [[BEN, "Ours"]]
    for query in ("DELETE FROM mail", "ATTACH 'x.db' AS x", "SELECT 1; SELECT 2", "SELECT zeroblob(1e9)"):
        refused(agent, "one SELECT", "sql", query=query)
    many = agent("sql", query="VALUES " + ",".join(f"({n})" for n in range(300)))
    assert len(many["rows"]) == 200 and many["truncated"]


def test_it_switches_only_to_allowed_identities(box, agent):
    other = box.home / ".config/claude-mail/identities/work/.env"
    other.parent.mkdir(parents=True)
    other.write_text(box.env_file.read_text() + "MAIL_FOLDER=Archive\n")
    refused(agent, "AGENT_IDENTITIES", "switch_identity", name="work")
    box.configure(AGENT_IDENTITIES="work")
    assert agent("switch_identity", name="work")["identity"] == "work"
    assert agent("stats")["folder"] == "Archive"


def test_the_pollers_own_agent_gets_no_tool(box):
    done = box.run("send", "owner", "Hi", env={"CLAUDE_MAIL_AGENT": "poller"})
    assert done.returncode == 1 and "no mailbox tools" in done.stderr and box.sent == []
    with mcp_face(box, "poller") as face:
        refused(face, "no mailbox tools", "list")


def test_each_action_and_refusal_is_in_the_log(box, agent):
    uid = put(box)
    agent("read", uid=uid)
    refused(agent, "AGENT_MOVE", "archive", uids=[uid])
    rows = {row["kind"]: row for row in ran(box, "log") if row["agent"] == LABEL}
    assert rows["tool"]["detail"].startswith("read") and "AGENT_MOVE" in rows["tool refused"]["detail"]
    assert LABEL in box.run("log").stdout


@pytest.mark.parametrize("name", ["GNUPGHOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"])
def test_it_cannot_attach_from_a_relocated_login_folder(box, name):
    (folder := box.home / "logins").mkdir()
    (folder / "token").write_text("token")
    words = ("send", "owner", "Hi", "--body", "x", "--attach", str(folder / "token"))
    agent = {"CLAUDE_MAIL_AGENT": "helper"}
    done = box.run(*words, env=agent | {name: str(folder)})
    assert (done.returncode, box.sent) == (1, []) and "private or hidden" in " ".join(done.stderr.split())
    assert box.run(*words, env=agent).returncode == 0
