"""Reading and sorting as a person, on a poor server (pymap) and on Dovecot."""

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mail.demo.world import World
from claude_mail.mail import folder
from support import dovecot
from support.faces import BEN, STRANGER, add_contacts, put, put_files, ran, stored
from support.proxy import Proxy


@pytest.fixture(params=["world", "dovecot_world"])
def box(request):
    add_contacts(world := request.getfixturevalue(request.param))
    return world


def found(box, *args):
    return [mail["uid"] for mail in ran(box, *args)]


def fails(box, status, why, *args, **options):
    done = box.run(*args, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert why in done.stderr and "Traceback" not in done.stderr


def test_list_is_newest_first_in_pages_with_trust(box):
    assert ran(box, "list") == []
    signed, unsigned = put(box, sender=f"Ben Ökri <{BEN}>"), put(box, sign=False)
    broken = box.deliver(box.mail("one", "Changed", STRANGER).replace(b"\r\none", b"\r\ntwo"))
    gone = put(box)
    with box.client() as client:
        client.add_flags([gone], ["\\Deleted"])
    mails = ran(box, "list")
    assert [(m["uid"], m["trust"]) for m in mails] == [
        (broken, "untrusted"),
        (unsigned, "unverified"),
        (signed, "verified"),
    ]
    assert (mails[2]["from"], mails[2]["from_name"], mails[2]["subject"]) == (BEN, "Ben Ökri", "Hello")
    assert found(box, "list", "--limit", 2) == [broken, unsigned]
    assert found(box, "list", "--limit", 1, "--offset", 2) == [signed]
    assert ran(box, "stats") | {"today": 3} == {
        "folder": "INBOX",
        "total": 3,
        "unread": 3,
        "flagged": 0,
        "today": 3,
        "last_7_days": 3,
    }


def test_a_list_remembers_trust_but_not_an_outage_and_read_judges_afresh(world):
    uid = put(world)
    world.dns.stop()
    assert ran(world, "list")[0]["trust"] == "unverified"
    world.dns.start()
    assert ran(world, "list")[0]["trust"] == "verified"
    world.dns.records.clear()
    assert ran(world, "list")[0]["trust"] == "verified"
    assert ran(world, "read", uid)["trust"] == "unverified"


def test_a_person_can_list_without_a_journal(world):
    put(world)
    world.configure(STATE_DIR=world.env_file / "not-a-folder")
    assert ran(world, "list")[0]["trust"] == "verified"


def test_search_filters(box):
    old = put(box, "about budgets", "Old news", headers={"Date": "Tue, 05 Mar 2024 12:00:00 +0000"})
    new = put(box, "the yearly report", "Invoice 7", STRANGER)
    ran(box, "mark", old, "--read")
    assert found(box, "search", "yearly", "report") == found(box, "search", "--subject", "INVOICE") == [new]
    assert found(box, "search", "--from", "ben okri") == found(box, "list", "--before", "2024-03-06") == [old]
    assert found(box, "search", "--since", "2d") == found(box, "list", "--unread") == [new]
    assert found(box, "search", "--before", "2024-03-05") == []
    assert [put(box, subject="Rechnung für März")] == found(box, "search", "März")
    assert found(box, "list", "--since", "36h") == found(box, "list", "--since", "2024/03/06")
    fails(box, 2, "write a time as", "list", "--since", "03/04/2024")
    fails(box, 2, "the limit must be", "list", "--limit", "0")


def test_a_search_term_stays_text(box):
    odd = put(box, subject='50% off (a"b\\c) * {3} Grüße')
    put(box)
    for term in ('a"b\\c', "(a", "*", "{3}", "50%", "Grüße"):
        assert found(box, "search", f"--subject={term}") == [odd], term
    for term in ('x" OR ALL "', "x\r\nA1 CREATE Oops", "ü\r\nA1 CREATE Oops"):
        assert found(box, "search", term) == []
    assert "Oops" not in [folder["name"] for folder in ran(box, "folders")]


@given(st.text(st.characters(exclude_categories=())))
def test_a_search_key_is_one_quoted_string_or_a_literal(text):
    name, value = folder.key("TEXT", text)
    assert name == b"TEXT" and not set(value) & set(b"\r\n\0")
    if value.isascii():
        assert value[:1] == value[-1:] == b'"'
        assert not set(value[1:-1].replace(b"\\\\", b"").replace(b'\\"', b"")) & set(b'"\\')


def test_read_in_each_form_leaves_mail_unread(box):
    uid = put_files(box, {"a.bin": b"1"}, text="é" * 40_000, html=f"<p>{'é' * 40_000}</p>")
    mail = ran(box, "read", uid)
    assert (mail["body"], mail["truncated"]) == ("é" * 25_000, True)
    assert (mail["trust"], mail["trust_method"], mail["signer"]) == ("verified", "dkim", "work.example")
    assert "multipart/alternative" in mail["mime_tree"]
    assert ran(box, "read", uid, "--max-bytes", 3)["body"] == "é"
    assert ran(box, "read", uid, "--full")["body"] == "é" * 40_000
    assert "<p>ééé" in ran(box, "read", uid, "--html")["body"]
    assert "Dkim-Signature:" in box.run("read", uid, "--headers-only").stdout
    with (box.home / "mail.eml").open("wb") as file:
        box.run("read", uid, "--raw", stdout=file)
    assert (box.home / "mail.eml").read_bytes() == stored(box, "INBOX")[uid][0]
    assert box.unseen() == [uid]
    ran(box, "read", uid, "--mark-read")
    assert box.unseen() == []


def test_mistakes_are_named(box):
    fails(box, 1, "no mail with UID 999", "read", 999)
    fails(box, 2, "give a mail's UID", "read", 0)
    fails(box, 2, "not a UID", "delete", "1:*")
    for command in (["list"], ["search", "x"], ["read", 1], ["mark", 1, "--read"]):
        fails(box, 1, "cannot open folder 'Nope'", *command, "--folder", "Nope")
    fails(box, 2, "not a folder's name", "list", "--folder", "a\r\nA1 LOGOUT")


def test_no_escape_code_reaches_the_terminal(world):
    head = f"From: =?utf-8?q?=1B[2J?= <{BEN}>\r\nSubject: =?utf-8?q?a=1B]0;x=07=C2=9B?=\r\nX-Odd: \x1b[1m\r\n"
    uid = world.deliver(f"{head}\r\nred \x1b[31m \x9b1m \rover\r\n".encode())
    forms = (["read", uid, form] for form in ("--full", "--raw", "--headers-only"))
    for command in (["list"], ["thread", uid], ["sql", "SELECT * FROM mail"], *forms):
        done = world.run(*command)
        assert done.returncode == 0 and BEN in done.stdout and not set(done.stdout) & set("\x1b\x07\x9b")


def test_thread_follows_parents_and_includes_sent(box):
    first = box.mail("Lunch?", "Lunch", BEN)
    start, _ = box.deliver(first), put(box, "Unrelated")
    ran(box, "reply", start, "--body", "Yes")
    last = put(box, "Noon", None, reply_to=box.sent[0], headers={"References": None})
    for uid in (start, last):
        turns = ran(box, "thread", uid)
        assert sorted((t["folder"], t["body"].strip()) for t in turns) == [
            ("INBOX", "Lunch?"),
            ("INBOX", "Noon"),
            ("Sent", "Yes"),
        ]
        assert turns[0]["uid"] == start


def test_saving_stays_in_the_target_and_overwrites_nothing(world):
    uid = put_files(world, {"../../evil.sh": b"one", "b.txt": b"two"})
    assert [(f["index"], f["size"]) for f in ran(world, "attachments", uid)] == [(1, 3), (2, 3)]
    assert ran(world, "save-attachment", uid, "--index", 1, "--out", "new/")["changed"] == 1
    saved = world.home / "new" / "evil.sh"
    assert (saved.read_bytes(), stat.S_IMODE(saved.stat().st_mode)) == (b"one", 0o600)
    assert ran(world, "save-attachment", uid, "--index", 1, "--out", "new")["changed"] == 0
    fails(world, 1, "exists already", "save-attachment", uid, "--name", "b.txt", "--out", saved)
    (world.home / "b.txt").symlink_to(world.home / "elsewhere")
    fails(world, 1, "exists already", "save-attachment", uid, "--index", 2)
    fails(world, 1, "no such attachment", "save-attachment", uid, "--index", 0)
    fails(world, 1, "choose with --index", "save-attachment", uid)
    assert saved.read_bytes() == b"one" and not (world.home / "elsewhere").exists()


def test_an_agent_saves_no_secret_and_nothing_in_a_private_place(world):
    add_contacts(world)
    uid = put_files(world, {"a.txt": b"fine", "b.txt": world.phrase.encode("utf-16")})
    agent = {"env": {"CLAUDECODE": "1"}}
    fails(world, 1, "holds a secret", "save-attachment", uid, "--index", 2, **agent)
    for out in ("~/.ssh/config", world.env_file.parent / "rails.md"):
        fails(world, 1, "private or hidden", "save-attachment", uid, "--index", 1, "--out", out, **agent)
    assert ran(world, "save-attachment", uid, "--index", 1, **agent)["changed"] == 1


def test_sorting_counts_changes_and_is_safe_to_repeat(box):
    one, two = put(box), put(box)
    for expected in (2, 0):
        assert ran(box, "mark", f"{one},{two}", 999, "--read", "--flag")["changed"] == expected
    assert ran(box, "mark", one, 999, "--unread") == {
        "folder": "INBOX",
        "changed": 1,
        "uids": [one],
        "missing": [999],
    }
    fails(box, 1, "no folder 'Nope'", "move", one, "--to", "Nope")
    for expected in (1, 0):
        assert ran(box, "archive", one)["changed"] == ran(box, "delete", two)["changed"] == expected
    [trashed] = stored(box, "Trash")
    assert ran(box, "delete", trashed, "--folder", "trash")["changed"] == 0
    assert [len(stored(box, name)) for name in ("INBOX", "Archive", "Trash")] == [0, 1, 1]


def test_marks_and_tags_may_stand_among_the_uids(dovecot_world):
    world = dovecot_world
    uids = [put(world), put(world)]
    assert ran(world, "mark", *uids, "read")["uids"] == ran(world, "tag", *uids, "urgent")["uids"] == uids
    for words in (
        ["tag", 1, "remove", "urgent"],
        ["tag", "1:2", "x"],
        ["mark", 1, "raed"],
        ["delete", 1, "read"],
    ):
        assert world.run(*words).returncode == 2
    assert [flags for _, flags in stored(world, "INBOX").values()] == 2 * [{b"\\Seen", b"urgent"}]


def test_moving_to_a_use_makes_its_folder(world):
    assert ran(world, "move", put(world), "--to", "archive")["to"] == "Archive"
    assert len(stored(world, "Archive")) == 1


def test_raw_is_cut_when_asked(world):
    uid = world.deliver(b"Subject: Long\r\n\r\nbody")
    mail = ran(world, "read", uid, "--raw", "--max-bytes", 7, "--mark-read")
    assert (mail["body"], mail["truncated"], mail["unread"]) == ("Subject", True, False)


def test_tags_are_kept_or_refused_aloud(world, dovecot_world):
    fails(world, 1, "keeps no tags", "tag", put(world), "--add", "todo")
    uid = put(dovecot_world)
    assert ran(dovecot_world, "tag", uid, "--add", "todo,2027")["changed"] == 1
    assert ran(dovecot_world, "tag", uid, "--add", "TODO")["changed"] == 0
    ran(dovecot_world, "tag", uid, "--remove", "todo")
    assert ran(dovecot_world, "list")[0]["tags"] == ["2027"]


@pytest.mark.parametrize(("offered", "kept"), [("IMAP4rev1", True), ("IMAP4rev1 UIDPLUS", False)])
def test_without_move_no_other_mail_is_expunged(dovecot_world, offered, kept):
    box = dovecot_world
    box.imap.restart(f"imap_capability = {offered}")
    ours, theirs = put(box), put(box)
    with box.client() as client:
        client.add_flags([theirs], ["\\Deleted"])
    assert [ran(box, "delete", ours)["changed"] for _ in range(2)] == [1, 0]
    assert set(stored(box, "INBOX")) == ({ours, theirs} if kept else {theirs})
    assert len(stored(box, "Trash")) == 1 and ran(box, "list") == ran(box, "search", "Grüße") == []


def test_list_asks_the_same_of_a_large_folder_as_of_a_small_one(tmp_path):
    dovecot.require()
    with World(tmp_path, dovecot.Dovecot, tls="none") as box:
        costs = []
        for more in (200, 2000):
            box.imap.load(dovecot.ordinary_mails(more))
            with Proxy(box.imap.port) as proxy:
                box.configure(IMAP_PORT=proxy.port)
                assert len(ran(box, "list")) == 20
            costs.append(len(proxy.said("server")))
        assert costs[1] < costs[0] * 1.1
