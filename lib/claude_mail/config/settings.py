"""Everything that the owner has set, checked once. The environment wins over the file."""

import os
import re
import unicodedata
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from claude_mail.config import desks, envfile, places, providers, secrets
from claude_mail.config.contacts import FILE_NAME, Contacts
from claude_mail.config.desks import Desk
from claude_mail.config.layout import Layout
from claude_mail.config.places import Identity
from claude_mail.config.secrets import Secret
from claude_mail.config.servers import Server, is_loopback, server
from claude_mail.config.values import Values, address, addresses, expand_home, fingerprint, hint, path
from claude_mail.errors import SettingsError
from claude_mail.text import Redactor

# fmt: off
NAMES = (
    "MAIL_ADDRESS", "MAIL_PASSWORD", "ALLOWED_SENDERS", "SECRET_PHRASE", "REQUIRE_AUTH_PASS",
    "MAIL_PROVIDER", "TRUSTED_AUTHSERV_ID", "MAIL_USER", "MAIL_FROM", "MAIL_ALIASES", "MAIL_FOLDER",
    "MAIL_FOOTER", "MAIL_OAUTH_COMMAND", "IMAP_HOST", "IMAP_PORT", "IMAP_TLS",
    "SMTP_HOST", "SMTP_PORT", "SMTP_TLS", "SMTP_USER", "SMTP_PASSWORD",
    "FALLBACK_SMTP_HOST", "FALLBACK_SMTP_PORT", "FALLBACK_SMTP_TLS", "FALLBACK_SMTP_USER",
    "FALLBACK_SMTP_PASSWORD", "TLS_CA_FILE", "DNS_SERVER",
    "CLAUDE_BIN", "CLAUDE_MODEL", "CLAUDE_PERMISSION_MODE", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_BIN",
    "AGENT_ENV", "AGENT_PATH", "SANDBOX_HOSTS", "SANDBOX_READ", "APPROVED_COMMANDS", "APPROVED_MCP_TOOLS",
    "SANDBOX_PORTS", "READ_REMOTES", "CHECKOUT", "CHECKOUT_SETUP", "LINGER",
    "WORKSPACE", "STATE_DIR", "RUN_TIMEOUT", "MAX_PARALLEL", "MAX_RUNS_PER_HOUR", "POLL_INTERVAL",
    "OWNER_PGP_KEY", "AGENT_SEND", "AGENT_MOVE", "AGENT_SQL", "AGENT_READ", "AGENT_IDENTITIES",
)
# fmt: on
_SECRET_NAMES = tuple(source for name in secrets.NAMES for source in secrets.sources(name))
ALL_NAMES = tuple(dict.fromkeys(NAMES + _SECRET_NAMES))
MIN_PHRASE = 8
_SCHEDULES = "schedules.toml"
_BESIDE = (FILE_NAME, "desks", "commands", "templates", "mcp.json", "rails.md", _SCHEDULES)
_BACKUPS = ("{}~", "{}.bak", "{}.old", "{}.orig", "{}.swp", ".{}.swp")


def load(identity: Identity) -> "Settings":
    file = identity.env_file
    if not file.exists() and (
        identity.chosen_by not in ("default", "the checkout") or "MAIL_ADDRESS" not in os.environ
    ):
        raise SettingsError(f"there are no settings at {file}: run `claude-mail setup`")
    return Settings(identity, envfile.stored(file), os.environ)


class Settings:
    def __init__(self, identity: Identity, from_file: Mapping[str, str], environ: Mapping[str, str]) -> None:
        self.identity = identity
        self.home = identity.env_file.parent.resolve()  # contacts, desks, commands and templates are here
        self.values = values = _merge(identity.env_file, from_file, environ)

        # Before the secrets, whose commands are found through it.
        self.agent_path = values["AGENT_PATH"] = _search_path(values.text("AGENT_PATH"))

        self.address = address("MAIL_ADDRESS", values.text("MAIL_ADDRESS"))
        self.mail_from = values.text("MAIL_FROM", self.address)  # may carry a display name
        self.from_address = address("MAIL_FROM", self.mail_from)
        self.aliases = addresses("MAIL_ALIASES", values.text("MAIL_ALIASES"))
        self.folder = values.text("MAIL_FOLDER", "INBOX")
        self.footer = values.text("MAIL_FOOTER")
        self.provider = self._provider()

        self.allowed_senders = addresses("ALLOWED_SENDERS", values.text("ALLOWED_SENDERS"))
        self.owner = self.allowed_senders[0] if self.allowed_senders else ""
        self.secrets = {name: Secret(name, values, self.home) for name in secrets.NAMES}
        self.require_auth = values.flag("REQUIRE_AUTH_PASS", True)
        self.stamp_ids = self._stamp_ids()
        self.dns_server = _host_and_port(values.text("DNS_SERVER"))
        self.owner_pgp_key = fingerprint("OWNER_PGP_KEY", values.text("OWNER_PGP_KEY"))

        self.claude_bin = self._program("CLAUDE_BIN", "claude")
        self.codex_bin = self._program("CODEX_BIN", "codex")
        self.mode = values.choice("CLAUDE_PERMISSION_MODE", ("sandbox", "acceptEdits", "bypassPermissions"))
        self.agent_env = {name: values[name] for name in values.words("AGENT_ENV") if name in values}
        self.sandbox_hosts = _hosts(values.words("SANDBOX_HOSTS"))
        self.sandbox_read = tuple(
            path("SANDBOX_READ", item, self.home) for item in self._list("SANDBOX_READ")
        )
        self.sandbox_ports = _ports(values.words("SANDBOX_PORTS"))
        self.read_remotes = values.flag("READ_REMOTES", True)
        self.approved_commands = self._list("APPROVED_COMMANDS")
        self.approved_mcp_tools = values.words("APPROVED_MCP_TOOLS")

        # Beside the default identity's, not inside it, where that one's agent could reach it.
        suffix = "" if identity.name == places.DEFAULT else f"-{identity.name}"
        self.workspace = self._path("WORKSPACE", f"~/claude-mail-workspace{suffix}")
        # Named for the mailbox, so that two settings files for one mailbox share its lock and journal.
        mailbox = self.address if self.folder.upper() == "INBOX" else f"{self.address}-{self.folder}"
        usual_state = places.state_home() / "claude-mail" / re.sub(r"[^\w@.+-]", "_", mailbox)
        self.state_dir = self._path("STATE_DIR", str(usual_state))
        self.layout = Layout.under(self.state_dir)
        self.schedules_file = self.home / _SCHEDULES
        self.run_timeout = values.number("RUN_TIMEOUT", 1800)
        self.max_parallel = values.number("MAX_PARALLEL", 4, most=64)
        self.max_runs_per_hour = values.number("MAX_RUNS_PER_HOUR", 30)
        self.poll_interval = values.number("POLL_INTERVAL", 120, most=86400)

        self.linger = values.number("LINGER", 600, least=0, most=86400)
        self.agent_send = values.flag("AGENT_SEND")
        self.agent_move = values.flag("AGENT_MOVE")
        self.agent_sql = values.flag("AGENT_SQL")
        self.agent_read = values.choice("AGENT_READ", ("contacts", "all"))
        self.agent_identities = values.words("AGENT_IDENTITIES")

        self.contacts = Contacts(self.home / FILE_NAME, self.allowed_senders)
        last_resort = Desk(
            name="",
            workspace=self.workspace,
            model=values.text("CLAUDE_MODEL"),
            checkout=values.choice("CHECKOUT", ("shared", "thread")),
            checkout_setup=values.text("CHECKOUT_SETUP"),
        )
        self.desks = desks.load(self.home / "desks", last_resort)

    @cached_property
    def imap(self) -> Server:
        at_icloud = providers.by_address(self.address).name == self.provider.name == "icloud"
        usual = self.address.partition("@")[0] if at_icloud else self.address
        return self._server("IMAP", self.provider.imap, self.values.text("MAIL_USER", usual), self._login())

    @cached_property
    def smtp(self) -> tuple[Server, ...]:
        """The usual server, then the fallback if there is one."""
        preset = self.provider.smtp
        if providers.by_address(self.address).name == self.provider.name == "microsoft":
            preset = "smtp-mail.outlook.com:587:starttls"  # personal accounts have their own
        user = self.values.text("SMTP_USER", self.values.text("MAIL_USER", self.address))
        first = self._server("SMTP", preset, user, self.secrets["SMTP_PASSWORD"] or self._login())
        if not self.values.text("FALLBACK_SMTP_HOST"):
            return (first,)
        # Never the mailbox's password: the fallback is usually another company's.
        user = self.values.text("FALLBACK_SMTP_USER", self.address)
        return first, self._server("FALLBACK_SMTP", "", user, self.secrets["FALLBACK_SMTP_PASSWORD"])

    @cached_property
    def phrase(self) -> str:
        """Lock 2, without the `[ok:…]` that people copy into the setting."""
        typed = self.secrets["SECRET_PHRASE"].reveal()
        phrase = " ".join(unicodedata.normalize("NFC", typed).split())  # as subjects are
        phrase = re.sub(r"(?i)^\[ok: ?(.*?) ?\]$", r"\1", phrase)
        if len(phrase) < MIN_PHRASE:
            raise SettingsError(f"SECRET_PHRASE must have at least {MIN_PHRASE} characters")
        return phrase

    @cached_property
    def redact(self) -> Redactor:
        """Call it on any text that is bound for an agent or a log."""
        hidden = [secret.reveal() for secret in self.secrets.values() if secret]
        if self.secrets["SECRET_PHRASE"]:
            hidden += [self.phrase, quote(self.phrase)]  # the latter is how a mailto: link spells it
        return Redactor(hidden)

    @cached_property
    def own_paths(self) -> tuple[Path, ...]:
        """Our settings, state and secrets, with their links resolved. Any may be missing."""
        name = self.identity.env_file.name
        paths = [self.identity.env_file, self.state_dir, *(self.home / beside for beside in _BESIDE)]
        paths += [places.config_home(), places.state_home() / "claude-mail"]
        paths += [secret.file for secret in self.secrets.values() if secret.file]
        # An editor's backup holds the same secrets, and a checkout's file may be another identity's.
        copies = [self.home / form.format(name) for form in _BACKUPS]
        return places.resolved([*paths, *filter(os.path.lexists, [*copies, places.CHECKOUT / ".env"])])

    @cached_property
    def private_paths(self) -> tuple[Path, ...]:
        """Those and the agents' logins, which no agent may read, attach or checkpoint."""
        logins = [Path.home() / ".claude", Path.home() / ".claude.json", *self.login_folders]
        return places.resolved([*self.own_paths, *logins])

    @property
    def login_folders(self) -> list[Path]:
        """Those of claude, codex and gpg, where the owner has moved them from their usual hidden places."""
        named = map(self.values.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GNUPGHOME"))
        return [Path(folder) for folder in named if folder]

    def desk(self, name: str) -> Desk | None:
        return next((desk for desk in self.desks if desk.name == name), None)

    def require_locks(self) -> None:
        """What taking orders needs, beyond what the mailbox tools need."""
        if not self.allowed_senders:
            raise SettingsError("ALLOWED_SENDERS is empty: list who may give orders, the owner first")
        if self.secrets["SECRET_PHRASE"].source in ("", "SECRET_PHRASE"):
            _ = self.phrase  # one that costs a command or the keychain is checked when mail needs it
        ours = {without_tag(self.address), without_tag(self.imap.user.lower())}
        personal = [
            c.address for c in self.contacts if "x" in c.permissions and without_tag(c.address) in ours
        ]
        if personal and self.folder.upper() == "INBOX":
            raise SettingsError(
                f"{personal[0]} is both the bot's mailbox and an allowed sender, so its personal mail would "
                "be marked read: give the bot its own address, or set MAIL_FOLDER to another folder"
            )
        if self.max_parallel < 2 and any(desk.kind == "answer" for desk in self.desks):
            raise SettingsError(
                "an answer desk never takes the last free slot: set MAX_PARALLEL to 2 or more"
            )

    def _provider(self) -> providers.Provider:
        if self.values.text("MAIL_PROVIDER"):
            return providers.PROVIDERS[self.values.choice("MAIL_PROVIDER", tuple(providers.PROVIDERS))]
        host, usual = self.values.text("IMAP_HOST"), providers.by_address(self.address)
        bridged = usual.name == "proton" and is_loopback(host)
        return providers.by_imap_host(host) if host and not bridged else usual

    def _stamp_ids(self) -> tuple[str, ...]:
        usual = self.provider.stamp_ids.split() if self.provider.stamp_trusted else []
        ids = tuple(name.lower() for name in self.values.words("TRUSTED_AUTHSERV_ID") or usual)
        if any(not name.strip("*?.") for name in ids):
            raise SettingsError("TRUSTED_AUTHSERV_ID must name your provider: anyone can write a stamp")
        return () if ids == ("none",) else ids

    def _login(self) -> Secret:
        command = {name: self.values.text(name) for name in ("MAIL_OAUTH_COMMAND", "AGENT_PATH")}
        secret = Secret("MAIL_OAUTH", command, self.home) or self.secrets["MAIL_PASSWORD"]
        if not secret:
            raise SettingsError(f"MAIL_PASSWORD is not set: {self.provider.passwords}")
        return secret

    def _server(self, prefix: str, preset: str, user: str, secret: Secret) -> Server:
        ca_file = str(self._path("TLS_CA_FILE", "")) if self.values.text("TLS_CA_FILE") else ""
        return server(self.values, prefix, preset, user, secret, ca_file)

    def _path(self, name: str, default: str) -> Path:
        return path(name, self.values.text(name, default), self.home)

    def _program(self, name: str, default: str) -> str:
        """A link is not followed: an installer moves its target at each update."""
        program = self.values.text(name, default)
        return str(path(name, program, self.home, follow_links=False)) if "/" in program else program

    def _list(self, name: str) -> tuple[str, ...]:
        """Of items that may hold spaces."""
        return tuple(item.strip() for item in self.values.text(name).split(",") if item.strip())


def without_tag(address: str) -> str:
    """`me+tag@example.org` is delivered to `me@example.org`."""
    return re.sub(r"\+[^@]*@", "@", address, count=1)


def name_hint(typed: str) -> str:
    """Other mail programs' names for a login come first: by spelling, IMAP_PASSWORD is near SMTP_PASSWORD."""
    ours = re.sub("^IMAP_(?=USER|PASS)", "MAIL_", typed.upper())
    ours = re.sub("_PASS$", "_PASSWORD", re.sub("_USERNAME$", "_USER", ours))
    return hint(ours, ALL_NAMES) or hint(typed, ALL_NAMES)


def _merge(file: Path, from_file: Mapping[str, str], environ: Mapping[str, str]) -> Values:
    values = Values(from_file)
    for name in secrets.NAMES:  # a secret in the environment also wins over its other sources in the file
        if any(source in environ for source in secrets.sources(name)):
            values.update(dict.fromkeys(secrets.sources(name), ""))
    values.update(environ)
    handed_on = values.words("AGENT_ENV")
    if ours := [name for name in handed_on if name in _SECRET_NAMES and name != "CLAUDE_CODE_OAUTH_TOKEN"]:
        raise SettingsError(f"AGENT_ENV names {ours[0]}, which the agent must never hold")
    for name in from_file:
        if name not in ALL_NAMES + handed_on and (meant := name_hint(name)):
            raise SettingsError(f"{file}: {name} is not a setting{meant}")
    return values


def _search_path(text: str) -> str:
    """It is searched before PATH in any case, so `$PATH` in it adds nothing."""
    folders = [expand_home(folder) for folder in text.split(":") if folder not in ("", "$PATH", "${PATH}")]
    if unknown := [folder for folder in folders if folder.startswith(("$", "~"))]:
        raise SettingsError(f"AGENT_PATH: write out {unknown[0]!r} in full: only ~ and $HOME are expanded")
    return ":".join(folders)


def _hosts(words: tuple[str, ...]) -> tuple[str, ...]:
    for word in words:
        if re.search("[/\"'“”‘’]", word):
            raise SettingsError(f"SANDBOX_HOSTS must be bare host names, such as pypi.org, not {word!r}")
    return words


def _ports(words: tuple[str, ...]) -> tuple[int, ...]:
    for word in words:
        if not re.fullmatch("[0-9]{1,5}", word) or not 0 < int(word) < 65536:
            raise SettingsError(f"SANDBOX_PORTS must be port numbers, such as 5432, 6379, not {word!r}")
    return tuple(dict.fromkeys(map(int, words)))


def _host_and_port(text: str) -> tuple[str, int] | None:
    if not text:
        return None
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", text)
    if not found or not 0 < int(found[3] or 53) < 65536:
        raise SettingsError(f"DNS_SERVER must be host:port or [IPv6]:port, not {text!r}")
    return found[1] or found[2], int(found[3] or 53)
