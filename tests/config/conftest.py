import os

import pytest

from claude_mail.config.places import Identity
from claude_mail.config.settings import load

FOUR = """\
MAIL_ADDRESS=bot@gmail.com
MAIL_PASSWORD=hunter2hunter2
ALLOWED_SENDERS=ana@example.org
SECRET_PHRASE=plum-otter-lantern
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An emptied environment, with a scratch HOME."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def typed(tmp_path):
    """The settings, from the usual four lines, then `more`, with `files` beside them."""

    def typed(more="", files=None, start=FOUR):
        for name, text in {".env": start + more, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(Identity("default", tmp_path / ".env", "CLAUDE_MAIL_ENV"))

    return typed
