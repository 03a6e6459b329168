"""A secret comes from one source, on first use."""

import threading

import keyring
import keyring.backend
import keyring.backends.fail
import pytest

from claude_mail.config import keychain
from claude_mail.errors import SettingsError


@pytest.fixture
def password(typed):
    return lambda line: typed(f"MAIL_PASSWORD=\n{line}").imap.credential()


def test_a_command_gives_its_first_line_once(typed, tmp_path):
    found = typed("MAIL_PASSWORD=\nMAIL_PASSWORD_COMMAND=echo >> asked; printf 'pä ss\\r\\nnotes'")
    assert not (tmp_path / "asked").exists()
    assert found.imap.credential() == found.smtp[0].credential() == "pä ss"
    assert (tmp_path / "asked").read_text() == "\n"


def test_a_token_is_asked_for_at_each_login(typed):
    server = typed("MAIL_OAUTH_COMMAND=echo >> asked; grep -c '' asked").imap
    assert (server.oauth, server.credential(), server.credential()) == (True, "1", "2")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("MAIL_PASSWORD_COMMAND=echo locked >&2; exit 3", "MAIL_PASSWORD_COMMAND exited with 3: locked"),
        ("MAIL_PASSWORD_COMMAND=true", "MAIL_PASSWORD_COMMAND gave an empty secret"),
        ("MAIL_PASSWORD_FILE=nowhere", "cannot read .*nowhere"),
        ("MAIL_PASSWORD=a\nMAIL_PASSWORD_FILE=b", "MAIL_PASSWORD and MAIL_PASSWORD_FILE are both set"),
    ],
)
def test_a_source_that_fails(password, line, error):
    with pytest.raises(SettingsError, match=error):
        password(line)


def test_a_file_must_be_private(typed, password, home):
    file = home / "password"
    file.write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    file.chmod(0o640)
    with pytest.raises(SettingsError, match="chmod 600"):
        password("MAIL_PASSWORD_FILE=~/password")
    file.chmod(0o600)
    assert password("MAIL_PASSWORD_FILE=$HOME/password") == "s3cret"
    assert file in typed("SMTP_PASSWORD_FILE=~/password").private_paths


class Keychain(keyring.backend.KeyringBackend):
    priority = 0

    def get_password(self, service, username):
        return {("claude-mail", "bot"): "from the keychain"}.get((service, username))

    def set_password(self, service, username, password):
        raise NotImplementedError


def test_the_keychain(password, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", Keychain())
    assert password("MAIL_PASSWORD_KEYCHAIN=bot") == "from the keychain"
    with pytest.raises(SettingsError, match="no claude-mail item other"):
        password("MAIL_PASSWORD_KEYCHAIN=other")
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.fail.Keyring())
    with pytest.raises(SettingsError, match="cannot open the keychain"):
        password("MAIL_PASSWORD_KEYCHAIN=bot")


def test_a_keychain_that_waits_on_a_dialog_is_given_up(password, monkeypatch):
    dialog = threading.Event()
    monkeypatch.setattr(keyring, "get_password", lambda *_: dialog.wait())
    monkeypatch.setattr(keychain, "PATIENCE", 0.01)
    with pytest.raises(SettingsError, match=r"MAIL_PASSWORD_KEYCHAIN: .*Always Allow"):
        password("MAIL_PASSWORD_KEYCHAIN=bot")
    dialog.set()


def test_any_source_in_the_environment_wins_over_the_file(typed, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD_COMMAND", "echo other")
    assert typed().imap.credential() == "other"


def test_every_secret_is_redacted(typed):
    redact = typed("SECRET_PHRASE=plum otter\nSMTP_PASSWORD_COMMAND=echo outgoing").redact
    assert redact("hunter2hunter2, PLUM\n> otter, plum%20otter, outgoing") == ", ".join(["[hidden]"] * 4)
