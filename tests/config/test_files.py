"""contacts.toml and desk.toml: an error names the file and the cause."""

import pytest

from claude_mail.config import envfile, mcpfile
from claude_mail.errors import Problem, SettingsError

KEY = "0123456789ABCDEF0123456789ABCDEF01234567"
BO = '[[contact]]\naddress = "bo@example.org"\n'
ANSWER = 'kind = "answer"\nsenders = ["*@customer.example"]\n'


def test_contacts_as_typed(typed):
    text = f"""\ufeff{BO}name =\xa0"Bo\xa0Kim"\r\naliases = "bo"\npermissions = "WR"
        [[contact]]\naddress = "Ana <ANA@example.org>"\npgp_key = "0x{KEY[:20].lower()} {KEY[20:]}"
    """
    contacts = typed(files={"contacts.toml": text}).contacts
    assert (
        contacts.named("BO") == contacts.named("bo kim") == ("bo@example.org", "Bo Kim", ("bo",), "rw-", "")
    )
    assert contacts.get("Ana@example.org")[-2:] == ("rwx", KEY)
    assert not contacts.may("bo@example.org", "x")
    assert not contacts.may("stranger@example.org", "r")
    with pytest.raises(Problem, match="did you mean Bo Kim"):
        contacts.named("Bo Kin")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[contact]\n", "not valid TOML.*line 1"),
        (BO + "name = “Bo”", "line 3.*straight quotes"),
        (BO.replace("contact", "contacts"), "did you mean contact"),
        ('[contact]\naddress = "bo@example.org"', "double brackets"),
        ('[[contact]]\nname = "Bo"', "contact 1: address is not set"),
        (BO + BO, "contact 2: bo@example.org is listed twice"),
        (BO + f'pgpkey = "{KEY}"', "did you mean pgp_key"),
        (BO + 'pgp_key = "DEADBEEF"', "whole fingerprint"),
        (BO + 'permissions = "read"', "made of r, w, x"),
        (BO + "permissions = 7", "permissions must be text"),
        (BO + "aliases = [1]", "aliases must be a list"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("a = " + "1" * 5000, "not valid TOML", id="long"),
    ],
)
def test_a_fault_in_contacts(typed, text, cause):
    with pytest.raises(SettingsError, match=rf"contacts\.toml.*{cause}"):
        typed(files={"contacts.toml": text})


def test_a_broken_link_is_not_taken_for_no_contacts(typed, tmp_path):
    (tmp_path / "contacts.toml").symlink_to("unmounted")
    with pytest.raises(SettingsError, match=r"cannot read .*contacts\.toml"):
        typed()


def test_desks_in_name_order_with_their_defaults(typed, tmp_path, home):
    files = {
        "desks/b/desk.toml": ANSWER + 'to = "Support@*"',
        "desks/a/desk.toml": 'subject = ["*api*"]\nworkspace = "~/api"\nagent = "Codex"',
        "desks/.DS_Store": "",
    }
    a, b, last = typed("CLAUDE_MODEL=opus", files).desks
    assert (a.name, a.workspace, a.agent, a.model, a.send_mode) == ("a", home / "api", "codex", "", "send")
    assert (b.workspace, b.model, b.send_mode) == (tmp_path / "desks/b", "opus", "draft")
    assert (last.name, last.workspace) == ("", home / "claude-mail-workspace")
    assert [d.covers(["support@x.org"], "Hello") for d in (a, b, last)] == [False, True, True]
    assert b.serves("Jo@Customer.example") and not b.serves("jo@customer.example.evil.example")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sender = ["a@x.org"]', "did you mean senders"),
        ('kind = "answers"', "kind must be one of work, answer"),
        ("send_mode = true", "send_mode must be text"),
        ('kind = "answer"', "needs senders"),
        (ANSWER + 'workspace = "~"', "takes no workspace"),
        (ANSWER + 'agent = "codex"', "needs claude"),
        ('senders = ["@customer.example"]', "senders: write each as"),
        ('senders = ["customer.example"]', "senders: write each as"),
        ('to = "a@x.org, b@x.org"', "to: write each as"),
        ('workspace = "\\u0000"', "workspace: write out"),
    ],
)
def test_a_fault_in_a_desk(typed, text, cause):
    with pytest.raises(SettingsError, match=rf"help/desk\.toml.*{cause}"):
        typed(files={"desks/help/desk.toml": text})


def test_a_desk_needs_its_file(typed):
    with pytest.raises(SettingsError, match=r"cannot read .*desk\.toml"):
        typed(files={"desks/help/persona.md": "Be kind."})


@pytest.mark.parametrize("pattern", ["*[api]*", "[API]  *", "*[[]api]*", "*[[]api[]]*", "[api] d?ploy"])
def test_brackets_in_a_subject_are_literal(typed, pattern):
    desk = typed(files={"desks/api/desk.toml": f'subject = ["{pattern}"]'}).desks[0]
    assert desk.covers([], "[api] deploy")
    assert not desk.covers([], "water the plants") and not desk.covers([], "a deploy")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_prose_in_another_encoding_is_named(tmp_path, encoding):
    file = tmp_path / "persona.md"
    assert envfile.optional_text(file) == ""
    file.write_bytes(("Be kind." if "16" in encoding else "Sé amable.").encode(encoding))
    with pytest.raises(SettingsError, match=r"persona\.md is not UTF-8"):
        envfile.optional_text(file)


def test_mcp_servers_as_typed(tmp_path):
    file = tmp_path / "mcp.json"
    assert mcpfile.servers(file) == {}
    file.write_text('\ufeff{"mcpServers":\r\n{"docs": {"url": "http://127.0.0.1/"}}}')
    assert mcpfile.servers(file) == {"docs": {"url": "http://127.0.0.1/"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {},}', "not valid JSON.*no comma"),
        ("[]", "must be an object"),
        ('{"mcpservers": {}}', "did you mean mcpServers"),
        ('{"mcpServers": []}', "maps each name"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' is given twice"),
        ('{"mcpServers": {"a": {"cmd": "x"}}}', 'needs a "command"'),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', '"args" as a list'),
        ('{"mcpServers": {"a": {"command": "x", "env": {"PORT": 1}}}}', '"env" as an object of texts'),
    ],
)
def test_a_fault_in_mcp_json(tmp_path, text, cause):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(SettingsError, match=rf"mcp\.json.*{cause}"):
        mcpfile.servers(tmp_path / "mcp.json")
