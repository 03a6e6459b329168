"""Presets supply defaults, and any setting overrides them."""

import pytest

from claude_mail.config import providers
from claude_mail.errors import SettingsError


def where(server):
    return f"{server.host}:{server.port}:{server.tls}"


@pytest.mark.parametrize(
    "provider", [p for p in providers.PROVIDERS.values() if p.domains], ids=lambda p: p.name
)
def test_four_settings_are_enough(typed, provider):
    found = typed(f"MAIL_ADDRESS=bot@{provider.domains.split()[0]}")
    found.require_locks()
    assert (found.provider, where(found.imap)) == (provider, provider.imap)
    assert found.smtp[0].credential() == "hunter2hunter2"
    assert bool(found.stamp_ids) == (provider.name in ("gmail", "microsoft", "fastmail", "icloud", "yahoo"))


@pytest.mark.parametrize(
    ("lines", "smtp"),
    [
        ("", "smtp.gmail.com:465:tls"),
        ("SMTP_PORT=587", "smtp.gmail.com:587:starttls"),
        ("SMTP_TLS=StartTLS", "smtp.gmail.com:587:starttls"),
        ("SMTP_PORT=587\nSMTP_TLS=TLS", "smtp.gmail.com:587:tls"),
        ("SMTP_HOST=::1\nSMTP_PORT=25\nSMTP_TLS=none", "::1:25:none"),
        ("MAIL_ADDRESS=bot@outlook.com", "smtp-mail.outlook.com:587:starttls"),
        ("MAIL_ADDRESS=bot@firm.example\nMAIL_PROVIDER=Microsoft", "smtp.office365.com:587:starttls"),
        ("MAIL_ADDRESS=bot@firm.example\nIMAP_HOST=IMAP.fastmail.com", "smtp.fastmail.com:465:tls"),
        ("MAIL_ADDRESS=bot@proton.me\nIMAP_HOST=localhost", "127.0.0.1:1025:starttls"),
    ],
)
def test_overrides(typed, lines, smtp):
    assert where(typed(lines).smtp[0]) == smtp


def test_a_stamp_is_believed_only_in_its_providers_mailbox(typed):
    assert typed().stamp_ids == ("mx.google.com",)
    assert typed("IMAP_HOST=mail.elsewhere.example").stamp_ids == ()
    assert typed("IMAP_HOST=127.0.0.1").stamp_ids == ()
    assert typed("TRUSTED_AUTHSERV_ID=None").stamp_ids == ()


def test_an_unknown_provider_needs_hosts(typed):
    with pytest.raises(SettingsError, match="IMAP_HOST is not set"):
        typed("MAIL_ADDRESS=bot@firm.example").require_locks()


def test_icloud_logs_in_to_imap_with_the_local_part(typed):
    found = typed("MAIL_ADDRESS=bot@icloud.com")
    assert (found.imap.user, found.smtp[0].user) == ("bot", "bot@icloud.com")


def test_the_fallback_never_gets_the_mailbox_password(typed):
    _, fallback = typed("FALLBACK_SMTP_HOST=smtp.resend.com\nFALLBACK_SMTP_USER=resend").smtp
    assert (where(fallback), fallback.user, fallback.credential()) == (
        "smtp.resend.com:465:tls",
        "resend",
        "",
    )
