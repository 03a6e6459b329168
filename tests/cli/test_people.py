import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mail.cli import main
from claude_mail.config import contact_file, desks
from claude_mail.config.contacts import Contact, Contacts

KEY = "AB12" * 10
TYPED = """\
# People we know

[[contact]]
name = "Ana Ruiz"  # from accounts
address = "Ana@example.org"
permissions = "r"

# Bob is on leave
[[contact]]
address = "bob@example.org"
# the end
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"})
    monkeypatch.chdir(tmp_path)
    home = tmp_path / ".config" / "claude-mail"
    (home / "identities" / "work").mkdir(parents=True)
    (home / ".env").write_text("MAIL_ADDRESS=bot@example.org\nALLOWED_SENDERS=me@example.com\n")
    (home / "identities" / "work" / ".env").write_text("MAIL_ADDRESS=work@example.org\n")
    (home / "contacts.toml").write_text(TYPED)
    return home


@pytest.fixture
def run(home, capsys):
    def run(*words, code=0):
        assert main([*words, "--json"]) == code
        out, err = capsys.readouterr()
        return json.loads(out) if out else err

    return run


def test_list_and_find(run):
    assert [(c["address"], c["permissions"]) for c in run("contacts", "list")] == [
        ("ana@example.org", "r--"),
        ("bob@example.org", "---"),
        ("me@example.com", "rwx"),
    ]
    assert [c["name"] for c in run("contacts", "find", "ana", "RUIZ")] == ["Ana Ruiz"]
    assert run("contacts", "find", "nobody") == []


def test_adding_is_repeatable_and_grants_no_orders_unasked(run, home):
    for _ in range(2):
        run("contacts", "add", "Cé Li <CE@example.org>", "--alias", "ce", "--alias", "li")
    text = (home / "contacts.toml").read_text()
    assert text.startswith(TYPED)
    assert tomllib.loads(text)["contact"][2:] == [
        {"name": "Cé Li", "address": "ce@example.org", "aliases": ["ce", "li"], "permissions": "rw-"}
    ]


def test_a_change_touches_only_what_was_given(run, home):
    run("contacts", "add", "ana@example.org", "--permissions", "XR", "--pgp-key", KEY.lower())
    assert (home / "contacts.toml").read_text() == TYPED.replace('"r"\n', f'"r-x"\npgp_key = "{KEY}"\n')


def test_removing_keeps_the_comments_around(run, home):
    run("contacts", "remove", "ana", "ruiz")
    assert '# Bob is on leave\n[[contact]]\naddress = "bob' in (home / "contacts.toml").read_text()
    run("contacts", "remove", "bob@example.org")
    left = " ".join((home / "contacts.toml").read_text().split())
    assert left == "# People we know # Bob is on leave # the end"


def test_a_key_for_an_allowed_sender_does_not_outlive_the_setting_as_x(run, home):
    assert run("contacts", "add", "me@example.com", "--pgp-key", KEY)["permissions"] == "rwx"
    assert not Contacts(home / "contacts.toml", ()).may("me@example.com", "x")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["add", "ana"], 2, "not a whole address"),
        (["add", "c@example.org", "--permissions", "all"], 2, "r, w, x"),
        (["add", "c@example.org", "--pgp-key", "ABCD"], 2, "whole fingerprint"),
        (["add", "c@example.org", "--alias", "ana ruiz"], 1, "already names"),
        (["add", "bot@example.org", "--permissions", "rwx"], 1, "own address"),
        (["add", "me@example.com", "--permissions", "r"], 1, "ALLOWED_SENDERS"),
        (["remove", "me@example.com"], 1, "ALLOWED_SENDERS"),
        (["add", "d@b.example", "--alias", "owner"], 1, "always means the first address"),
        (["add", "d@b.example", "--name", " Owner"], 1, "always means the first address"),
        (["add", "d@b.example", "--alias", "d@work"], 1, "taken for an address"),
        (["remove", "Ana Ruis"], 1, "did you mean Ana Ruiz"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(run, home, words, code, cause):
    assert cause in run("contacts", *words, code=code)
    assert (home / "contacts.toml").read_text() == TYPED


@pytest.mark.parametrize("variable", ["CLAUDE_MAIL_AGENT", "CLAUDECODE"])
def test_an_agent_may_only_look(run, home, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    for words in ("contacts add c@example.org", "contacts remove bob@example.org", "whoami --pin work"):
        assert "an agent" in run(*words.split(), code=1)
    assert len(run("contacts")) == 3
    assert "AGENT_IDENTITIES" in run("contacts", "--identity", "work", code=1)
    assert (home / "contacts.toml").read_text() == TYPED


def test_a_linked_file_keeps_its_link_and_mode(run, home, tmp_path):
    target = (home / "contacts.toml").rename(tmp_path / "kept.toml")
    target.chmod(0o640)
    (home / "contacts.toml").symlink_to(target)
    run("contacts", "add", "c@example.org")
    assert "c@example.org" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


@settings(max_examples=60)
@given(
    st.sampled_from(["", "# no newline", TYPED, TYPED.strip(), 'contact = [{address = "bob@example.org"}]']),
    st.lists(st.tuples(st.sampled_from(["ana", "bob", "c"]), st.none() | st.text(max_size=9)), max_size=6),
)
def test_any_edits_read_back(tmp_path_factory, start, edits):
    path = tmp_path_factory.mktemp("edits") / "contacts.toml"
    path.write_text(start)
    expected = {contact.address: contact for contact in Contacts(path, ())}
    for who, name in edits:
        address = f"{who}@example.org"
        expected[address] = None if name is None else Contact(address, name.strip(), (who,), "rw-")
        contact_file.put(path, address, expected[address])
    assert set(Contacts(path, ())) == set(expected.values()) - {None}
    assert all(line in path.read_text() for line in start.splitlines() if line.startswith("#"))


def test_whoami_follows_a_pin(run, tmp_path, monkeypatch):
    assert "git repository" in run("whoami", "--pin", "work", code=1)
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    monkeypatch.chdir(tmp_path / "repo")
    assert "did you mean work" in run("whoami", "--pin", "works", code=1)
    run("whoami", "--pin", "work")
    pinned = run("whoami")
    assert (pinned["address"], pinned["others"]) == ("work@example.org", ["default"])
    assert "pin" in pinned["chosen_by"]
    assert run("whoami", "--identity", "default")["address"] == "bot@example.org"
    assert run("whoami", "--unpin")["identity"] == run("whoami", "--unpin")["identity"] == "default"


def test_whoami_names_the_file_that_is_missing(run):
    assert "identities/new/.env" in run("whoami", "--identity", "new", code=1)["settings_file"]


def test_the_example_desk_loads_and_only_drafts():
    support, _ = desks.load(Path(__file__).parents[2] / "examples" / "desks", desks.Desk("", Path()))
    assert (support.kind, support.send_mode) == ("answer", "draft")
    assert support.covers(["support@shop.example"], "Help")
    assert not support.covers(["support@othershop.example", "a+support@othershop.example"], "Help")
    assert not support.serves("someone@example.org")


@pytest.mark.parametrize("rights", ["---", "-w-", "--x", "-wx"])
def test_permissions_can_be_typed_as_the_list_shows_them(run, rights):
    assert run("contacts", "add", "ana@example.org", "--permissions", rights)["permissions"] == rights


def test_a_new_contact_stands_after_a_blank_line(run, home):
    run("contacts", "add", "cy@example.org")
    assert (home / "contacts.toml").read_text().startswith(f"{TYPED}\n[[contact]]\n")
