"""Presets for known mail providers. A preset only supplies defaults: any setting overrides it."""

from typing import NamedTuple


class Provider(NamedTuple):
    name: str
    imap: str = ""  # host:port:tls
    smtp: str = ""
    stamp_ids: str = ""  # the authserv-ids of its Authentication-Results, as shell patterns
    stamp_trusted: bool = False  # it is known to stamp incoming mail above anything the sender wrote
    domains: str = ""  # of its own addresses
    mx: str = ""  # what its MX hosts end in
    files_sent: bool = False  # it puts a copy of whatever we send in Sent
    passwords: str = ""  # where it issues the password that we need
    switches: str = ""  # what it has turned off by default, so that a good login fails

    @property
    def plus(self) -> bool:
        """It is known to deliver `name+anything@…` to `name`."""
        return self.name not in ("yahoo", "other")


# fmt: off
PROVIDERS = {provider.name: provider for provider in (
    Provider("gmail", "imap.gmail.com:993:tls", "smtp.gmail.com:465:tls", "mx.google.com", True,
             "gmail.com googlemail.com", "google.com googlemail.com", True,
             "turn on 2-Step Verification, then make an app password at "
             "https://myaccount.google.com/apppasswords"),
    Provider("microsoft", "outlook.office365.com:993:tls", "smtp.office365.com:587:starttls",
             "mx.microsoft.com", True, "outlook.com hotmail.com live.com msn.com", "outlook.com mx.microsoft",
             True, "Microsoft takes no passwords; it needs OAuth, through MAIL_OAUTH_COMMAND",
             "Outlook.com has IMAP off until you turn it on in Settings, Mail, Forwarding and IMAP. A new "
             "account may have no SMTP login at all: send through another server, with SMTP_HOST, SMTP_USER "
             "and SMTP_PASSWORD. In an organisation, an admin turns on IMAP and SMTP AUTH"),
    Provider("fastmail", "imap.fastmail.com:993:tls", "smtp.fastmail.com:465:tls", "*.messagingengine.com",
             True, "fastmail.com fastmail.fm", "messagingengine.com", False,
             "make an app password in Settings, Privacy & Security (the Basic plan has no IMAP)"),
    Provider("icloud", "imap.mail.me.com:993:tls", "smtp.mail.me.com:587:starttls", "*.icloud.com", True,
             "icloud.com me.com mac.com", "icloud.com", False,
             "make an app-specific password at https://account.apple.com, under Sign-In and Security"),
    Provider("yahoo", "imap.mail.yahoo.com:993:tls", "smtp.mail.yahoo.com:465:tls", "atlas*.yahoo.com", True,
             "yahoo.com ymail.com", "yahoodns.net", True,
             "make an app password at https://login.yahoo.com/account/security"),
    Provider("proton", "127.0.0.1:1143:starttls", "127.0.0.1:1025:starttls", "*.protonmail.ch", False,
             "proton.me protonmail.com protonmail.ch pm.me", "protonmail.ch", True,
             "use the password that Proton Bridge shows, and export its certificate to TLS_CA_FILE"),
    Provider("zoho", "imap.zoho.com:993:tls", "smtp.zoho.com:465:tls",
             "mx.zohomail.com mx.zohomail.eu mx.zohomail.in", False, "zoho.com zohomail.com", "zoho.com",
             True, "enable IMAP in Mail Accounts, then make an app password under Security"),
    Provider("zoho-eu", "imap.zoho.eu:993:tls", "smtp.zoho.eu:465:tls", "mx.zohomail.eu", False,
             "zoho.eu zohomail.eu", "zoho.eu", True,
             "enable IMAP in Mail Accounts, then make an app password under Security"),
    Provider("purelymail", "imap.purelymail.com:993:tls", "smtp.purelymail.com:465:tls", "purelymail.com",
             False, "purelymail.com", "purelymail.com", False,
             "use the user's password, or an app password if two-factor login is on"),
    Provider("migadu", "imap.migadu.com:993:tls", "smtp.migadu.com:465:tls", "*.migadu.com", False, "",
             "migadu.com", False, "use the mailbox's password"),
    Provider("mailbox.org", "imap.mailbox.org:993:tls", "smtp.mailbox.org:465:tls", "incoming_mbo", False,
             "mailbox.org", "mailbox.org", False,
             "use the account's password, or an app password if two-factor login is on"),
    Provider("other", passwords="use the mailbox's password"),
)}
# fmt: on
OTHER = PROVIDERS["other"]

_MORE_IMAP_HOSTS = {"imap.googlemail.com": "gmail", "imap-mail.outlook.com": "microsoft"}


def by_imap_host(host: str) -> Provider:
    """A loopback host names nobody: Proton Bridge is only one of the things that listen there."""
    known = {p.imap.partition(":")[0]: p.name for p in PROVIDERS.values() if p.name != "proton"}
    return PROVIDERS[(known | _MORE_IMAP_HOSTS).get(host.lower().rstrip("."), "other")]


def by_address(address: str) -> Provider:
    domain = address.rpartition("@")[2].lower()
    return next((p for p in PROVIDERS.values() if domain in p.domains.split()), OTHER)
