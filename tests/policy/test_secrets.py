"""Which files hold secrets, and which values are hidden."""

import os
import time

import pytest

from claude_mail.policy import secrets, survey
from support.rig import PASSWORD, write

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END PRIVATE KEY-----\n"


def redactor(rig):
    return secrets.redactor(rig.settings(), rig.job().workspace)


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("STRIPE_KEY=sk_live_abcdefgh", "sk_live_abcdefgh"),
        ("export DB_PASSWORD='correct horse' # ours", "correct horse"),
        ("DATABASE_URL=postgres://app:s3cr%40t-pw@db:5432/app", "s3cr@t-pw"),
        ("DB_PASS=a&b=c/d e", "a%26b%3Dc%2Fd%20e"),
        ("HOOK=https://hooks.example/T0/x9Kq2LmP7vR4tY8wZ1aB3cD5", "x9Kq2LmP7vR4tY8wZ1aB3cD5"),
        ("SENTRY=0f3a9c1e7b5d4f2a8c6e0b9d7f5a3c1e", "0f3a9c1e7b5d4f2a8c6e0b9d7f5a3c1e"),
        (f'SIGNING="{KEY}"', BODY),
        ("ADMIN_PIN=482913", "482913"),
        ("DB_PASS=abc12", "abc12"),
        ("STRIPE=sk_live_abcdefghijklmnop", "sk_live_abcdefghijklmnop"),
        ("HOOK=https://hooks.example/T0/abcdEFGHijklMNOPqrstUVWX", "abcdEFGHijklMNOPqrstUVWX"),
        ("MNEMONIC='walk nut hip pave soap'", "walk nut hip pave soap"),
    ],
)
def test_a_secret_value_is_hidden(rig, line, secret):
    write(rig.workspace / "services/api/.env.local", f"not a line\n{line}\n")
    assert redactor(rig)(f"It is {secret}.") == "It is [hidden]."


def test_ordinary_values_stay(rig):
    values = {
        "DEBUG": "true", "STAGE": "dev", "PORT": "5432", "NODE_ENV": "production", "AUTH_ENABLED": "false",
        "API_URL": "https://api.example.org/v1", "DB_PASSWORD": "postgres", "TOKEN_TTL": "604800",
        "KEY_FILE": "keys/server.pem", "APP": "customer-portal-backend-2", "AUTHOR": "Ana Ruiz",
        "AUTH_PROVIDER": "google", "TOKEN_LIMIT": "100000", "AUTH_DOMAIN": "example.com",
    }  # fmt: skip
    text = "".join(f"{name}={value}\n" for name, value in values.items())
    write(rig.workspace / ".env", text)
    write(rig.workspace / ".env.example", "API_KEY=your-key-here")
    os.mkfifo(rig.workspace / "pipe.env")
    assert redactor(rig)(text + "your-key-here") == text + "your-key-here"


def test_tokens_of_remotes_and_registries_are_hidden(rig):
    write(rig.workspace / "api/.git/config", '[remote "o"]\nurl = https://ana:remote-pw@example.org/a')
    write(rig.workspace / ".npmrc", "//registry.example/:_authToken=of-the-registry")
    assert redactor(rig)("ana remote-pw of-the-registry") == "ana [hidden] [hidden]"


def test_a_folder_is_listed_again_only_once_it_has_changed(rig, monkeypatch):
    monkeypatch.setattr(survey, "_SETTLED", 0)
    folder = write(rig.workspace / "a/b/file").parent
    redactor(rig)
    time.sleep(0.02)
    was = folder.stat()
    write(folder / ".env", "API_KEY=a-later-key")
    os.utime(folder, ns=(was.st_atime_ns, was.st_mtime_ns))
    listed, list_it = [], survey._list
    monkeypatch.setattr(survey, "_list", lambda path, stamp: listed.append(path) or list_it(path, stamp))
    assert (redactor(rig)("a-later-key"), listed) == ("[hidden]", [str(folder)])


def test_ours_those_handed_on_and_past_ones_are_hidden(rig):
    rig.configure(AGENT_ENV="NPM_TOKEN STAGE", NPM_TOKEN="npm-handed-on", STAGE="review")
    file = write(rig.workspace / ".env", "API_KEY=the-first-key")
    secrets.remember(rig.settings(), rig.job().workspace)
    file.write_text("API_KEY=the-second-key")
    said = redactor(rig)(f"{PASSWORD} npm-handed-on the-first-key the-second-key review")
    assert said == "[hidden] " * 4 + "review"


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        (".env", "", True),
        (".env.production", "", True),
        ("prod.env", "", True),
        ("id_ed25519", "", True),
        ("notes.txt", f"The server's key:\n{KEY}", True),
        ("account.json", repr(KEY), True),
        (".env.example", "A=b", False),
        ("environment.md", "A key starts with -----BEGIN PRIVATE KEY----- and goes on.", False),
        ("cert.pem", KEY.replace("PRIVATE KEY", "CERTIFICATE"), False),
        ("talk.key", "slides", False),
    ],
)
def test_which_files_hold_secrets(tmp_path, name, content, secret):
    assert secrets.holds_secrets(str(write(tmp_path / name, content))) == secret
