"""Which settings file is in force."""

import shutil
import subprocess

import pytest

from claude_mail.config import places
from claude_mail.config.settings import load
from claude_mail.errors import SettingsError


def make(file, address="bot@gmail.com"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"MAIL_ADDRESS={address}\n")
    return file


def test_the_order_of_lookup(tmp_path, home, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "here/.env").parent)
    usual, checkout = make(home / ".config/claude-mail/.env"), tmp_path / "checkout"
    assert places.choose().env_file == places.choose(None, checkout).env_file == usual
    own = make(checkout / ".env")
    assert places.choose(None, checkout).env_file == own
    monkeypatch.setenv("CLAUDE_MAIL_IDENTITY", "work")
    assert places.choose(None, checkout).env_file == usual.parent / "identities/work/.env"
    monkeypatch.setenv("CLAUDE_MAIL_ENV", "~/other.env")
    assert places.choose(None, checkout).env_file == home / "other.env"
    assert places.choose("default", checkout).env_file == usual


def test_a_repository_pins_an_identity(tmp_path, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    make(places.env_file_of("work"))
    monkeypatch.chdir(tmp_path)
    assert places.choose().name == "default"
    subprocess.run(f"git init -q && git config {places.PIN} work", shell=True, check=True)
    assert places.choose().name == "work"


def test_each_mailbox_has_its_own_state():
    make(places.env_file_of("default"))
    make(places.env_file_of("work"), "other@gmail.com")
    assert places.identities() == ["default", "work"]
    assert len({load(places.choose(name)).state_dir for name in places.identities()}) == 2


@pytest.mark.parametrize("name", ["../x", "a/b", ".", "a b"])
def test_an_identity_is_no_path(name):
    with pytest.raises(SettingsError, match="letters, digits"):
        places.choose(name)


def test_the_environment_alone_will_do_unless_a_file_was_named(monkeypatch):
    with pytest.raises(SettingsError, match="claude-mail setup"):
        load(places.choose())
    monkeypatch.setenv("MAIL_ADDRESS", "bot@gmail.com")
    assert load(places.choose()).address == "bot@gmail.com"
    with pytest.raises(SettingsError, match="there are no settings"):
        load(places.choose("misspelt"))
