"""From an address to a proven settings file. Nothing is written until both logins have worked."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from secrets import choice
from typing import NamedTuple, Protocol

from claude_mail.agents.claude import mcp_config
from claude_mail.config import envfile, keychain, mcpfile, providers, secrets, values
from claude_mail.config.places import Identity
from claude_mail.config.servers import HOST_NAME
from claude_mail.config.settings import ALL_NAMES, Settings, without_tag
from claude_mail.errors import LoginRefused, Problem, SettingsError
from claude_mail.gate.resolver import DnsOutage, Resolver
from claude_mail.journal import requests
from claude_mail.journal.db import Journal
from claude_mail.mail.imap import Imap
from claude_mail.mail.smtp import MailRefused
from claude_mail.service import envwriter, scheduler, survey, trials
from claude_mail.text import count

_PASSWORD_TRIES = 3
_LOGINS = (*secrets.sources("MAIL_PASSWORD"), "MAIL_OAUTH_COMMAND")
_PHRASES = secrets.sources("SECRET_PHRASE")


class Dialogue(Protocol):
    """The person at the terminal. With none, a question takes its default or names `flag` in an error."""

    present: bool

    def say(self, text: str) -> None: ...

    def doing(self, what: str) -> AbstractContextManager[None]: ...

    def ask(self, question: str, flag: str, check: Callable[[str], str], default: str = "") -> str: ...

    def ask_secret(self, question: str, flag: str) -> str: ...

    def confirm(self, question: str, default: bool) -> bool: ...


class Wishes(NamedTuple):
    """What flags have said. None leaves it to a question."""

    take_over: bool
    keychain: bool
    registries: bool | None
    copy_mcp: bool | None


class Configured(NamedTuple):
    settings: Settings
    changed: list[str]  # names, never values
    mcp_servers: list[str]  # those that were copied


class Setup:
    """`given` holds the settings that flags name. They win over the environment, and that over the file."""

    def __init__(self, identity: Identity, given: Mapping[str, str], dialogue: Dialogue) -> None:
        self._identity, self._dialogue = identity, dialogue
        self._stored = envfile.stored(identity.env_file)
        self._values = dict(self._stored)
        self._typed: set[str] = set()  # IMAP and SMTP, if their servers were asked for
        # A scheduled job will not see this shell, so what it sets is written down too.
        self._set({name: os.environ[name] for name in ALL_NAMES if os.environ.get(name)})
        self._set(given)

    def run(self, wishes: Wishes) -> Configured:
        self._need("MAIL_ADDRESS", "The bot's own address (not yours)", "--address", values.address)
        self._require_same_mailbox()
        self._find_servers()
        self._need("ALLOWED_SENDERS", "Your own address, which may give orders", "--owner", self._owners)
        if not any(map(self._values.get, _PHRASES)):
            self._set({"SECRET_PHRASE": new_phrase()})
        if not any(map(self._values.get, _LOGINS)):
            self._ask_login()
        self._settings().require_locks()
        unread = self._prove_logins()
        first = not self._has_been_used()
        if first and unread and not wishes.take_over:
            self._confirm_taking_over(unread)
        if first and not self._values.get("WORKSPACE"):
            self._ask_workspace()
        if first or self._values.get("WORKSPACE") != self._stored.get("WORKSPACE"):
            self._choose_checkout()
        self._offer_registries(wishes.registries)
        servers = self._offer_mcp_servers(wishes.copy_mcp)
        if unset := set(re.findall(r"\$\{(\w+)\}", str(servers))) - {
            "HOME",
            "PATH",
            *self._settings().agent_env,
        }:
            names = ", ".join(sorted(unset))
            self._dialogue.say(
                f"Those servers need {names}: set each in the settings, and list it in AGENT_ENV."
            )
        if wishes.keychain:
            self._move_password_to_keychain()
        if not self._values.get("AGENT_PATH"):
            self._set({"AGENT_PATH": scheduler.shell_path()})
        return self._save(servers)

    def _save(self, servers: mcpfile.Servers) -> Configured:
        settings = self._settings()
        Path(_folder(str(settings.workspace))).mkdir(parents=True, exist_ok=True)
        names = [n for n in self._values | self._stored if self._values.get(n) != self._stored.get(n)]
        with Journal(settings) as journal:
            envwriter.update(self._identity.env_file, {name: self._values.get(name) for name in names})
            if servers:
                mcpfile.add(settings.home / mcpfile.FILE_NAME, servers)
            journal.remember("set up", True)
        return Configured(settings, names, list(servers))

    def _has_been_used(self) -> bool:
        with Journal(self._settings(), create=False) as journal:
            return bool(journal.fact("set up") or requests.any_stored(journal))

    def _require_same_mailbox(self) -> None:
        """Else one mailbox's password could be sent to another's provider, and its settings be lost."""
        before, address = self._stored.get("MAIL_ADDRESS"), self._settings().address
        if (
            any(map(self._stored.get, _LOGINS))
            and before
            and address != values.address("MAIL_ADDRESS", before)
        ):
            raise Problem(
                f"{self._identity.env_file} is for {before}: edit or remove it, or add --identity NAME to "
                "set up a second mailbox"
            )

    def _settings(self) -> Settings:
        return Settings(self._identity, self._values, {})

    def _set(self, changes: Mapping[str, str]) -> None:
        """A secret's new source replaces its old one."""
        for sources in (_LOGINS, *map(secrets.sources, secrets.NAMES)):
            if any(name in changes for name in sources):
                for name in set(sources) - set(changes):
                    self._values.pop(name, None)
        for name, value in changes.items():
            envwriter.check(name, value)
            self._values[name] = value

    def _need(self, name: str, question: str, flag: str, check: Callable[[str, str], str]) -> None:
        if not self._values.get(name, "").strip():
            self._set({name: self._dialogue.ask(question, flag, lambda text: check(name, text))})

    def _owners(self, name: str, text: str) -> str:
        owners, settings = values.addresses(name, text) or (values.address(name, text),), self._settings()
        if settings.folder.upper() == "INBOX" and without_tag(settings.address) in map(without_tag, owners):
            raise Problem("that is the bot's mailbox. Give another, or press Ctrl-C and get the bot its own")
        return ",".join(owners)

    def _find_servers(self) -> None:
        settings = self._settings()
        domain = settings.address.rpartition("@")[2]
        if settings.provider is providers.OTHER and not any(
            map(self._values.get, ("MAIL_PROVIDER", "IMAP_HOST"))
        ):
            try:
                with self._dialogue.doing(f"Looking up who runs mail for {domain}"):
                    found = by_mx(Resolver(settings.dns_server).mx(domain))
                if found is not providers.OTHER:
                    self._set({"MAIL_PROVIDER": found.name})
            except DnsOutage as error:
                self._dialogue.say(f"Could not look up who runs mail for {domain}: {error}")
        provider = self._settings().provider
        if provider is not providers.OTHER:
            self._dialogue.say(f"This mailbox is at {provider.name}.")
        for prefix in ("IMAP", "SMTP") if provider is providers.OTHER else ():
            if not self._values.get(f"{prefix}_HOST"):
                self._ask_server(prefix)
        if provider.name == "proton":
            self._need("TLS_CA_FILE", "The certificate exported from Bridge", "--set TLS_CA_FILE=…", _path)

    def _ask_server(self, prefix: str, default: str = "") -> None:
        question = f"{prefix} server, as host or host:port"
        answer = self._dialogue.ask(question, f"--set {prefix}_HOST=…", _server, default)
        host, _, port = answer.partition(":")
        if default:
            self._values.pop(f"{prefix}_PORT", None)
        self._set({f"{prefix}_HOST": host} | ({f"{prefix}_PORT": port} if port else {}))
        self._typed.add(prefix)

    def _ask_login(self) -> None:
        provider = self._settings().provider
        if provider is not providers.OTHER:
            self._dialogue.say(f"For the login: {provider.passwords}.")
        if provider.name == "microsoft":
            question = "A command that prints an access token (see docs/oauth.md)"
            self._set({"MAIL_OAUTH_COMMAND": self._dialogue.ask(question, "--oauth-command", str)})
        else:
            self._set({"MAIL_PASSWORD": self._dialogue.ask_secret("The bot's password", "--password-stdin")})

    def _prove_logins(self) -> int:
        """Returns how much mail is unread. A typing slip costs one question, not all of them."""
        refusals = 0
        while True:
            settings = self._settings()
            server = settings.imap
            try:
                with (
                    self._dialogue.doing(f"Logging in to {server}"),
                    trials.switches_named(settings, server),
                    Imap(server) as imap,
                ):
                    imap.open(settings.folder, readonly=True)
                    unread = len(imap.unseen())
                server = settings.smtp[0]
                with self._dialogue.doing(f"Logging in to {server}"):
                    trials.envelope(settings, server)
            except LoginRefused as refusal:
                refusals += 1
                typed = self._dialogue.present and server.secret.source == "MAIL_PASSWORD"
                if refusals == _PASSWORD_TRIES or not typed or server.prefix != "IMAP":
                    raise
                self._dialogue.say(str(refusal))
                self._ask_login()
            except MailRefused:
                raise
            except Problem as problem:  # a wrong name or port can also show as a wrong certificate
                if server.prefix not in self._typed or str(server) not in str(problem):
                    raise
                self._dialogue.say(str(problem))
                self._ask_server(server.prefix, f"{server.host}:{server.port}")
            else:
                self._dialogue.say("Both logins work.")
                return unread

    def _confirm_taking_over(self, unread: int) -> None:
        warning = (
            f"{self._settings().folder} holds {count(unread, 'unread mail')}, and every pass marks as read "
            "the mail that it turns down"
        )
        if not self._dialogue.confirm(f"{warning}. Take this mailbox over?", default=False):
            raise Problem(
                f"{warning}. Nothing was changed: use another address, add --set MAIL_FOLDER=NAME, or agree "
                "with --take-over"
            )

    def _ask_workspace(self) -> None:
        usual = str(self._settings().workspace)
        self._set(
            {"WORKSPACE": self._dialogue.ask("The agent's working folder", "--workspace", _folder, usual)}
        )

    def _choose_checkout(self) -> None:
        if not self._values.get("CHECKOUT") and survey.holds_repositories(self._settings().workspace):
            self._set({"CHECKOUT": "thread"})
            self._dialogue.say(
                "Each thread will work in a clone of its own (CHECKOUT=thread), not in your tree."
            )

    def _offer_registries(self, wanted: bool | None) -> None:
        """Asked once: a no leaves SANDBOX_HOSTS in the file, empty."""
        if not (
            wanted or (wanted is None and self._dialogue.present and "SANDBOX_HOSTS" not in self._values)
        ):
            return
        settings = self._settings()
        if found := survey.languages(settings.workspace):
            hosts = [host for language in found for host in language.hosts.split()]
            question = (
                f"The workspace has {', '.join(language.name for language in found)} projects. Sandboxed "
                f"commands could install packages with no go if they may reach {', '.join(hosts)}; they "
                "could also send data there. Open these registries?"
            )
            opened = hosts if wanted or self._dialogue.confirm(question, default=True) else []
            self._set({"SANDBOX_HOSTS": ",".join(dict.fromkeys([*settings.sandbox_hosts, *opened]))})

    def _offer_mcp_servers(self, wanted: bool | None) -> mcpfile.Servers:
        settings = self._settings()
        file = settings.home / mcpfile.FILE_NAME
        if not (wanted or (wanted is None and self._dialogue.present and not file.exists())):
            return {}
        known = mcpfile.servers(file)
        theirs = mcp_config.at_desk(settings).items()
        found = {
            name: server for name, server in theirs if name not in known and not mcpfile.fault_of(server)
        }
        if wanted or not found:
            return found
        question = (
            f"Your Claude Code has the MCP servers {', '.join(found)}. A copied one starts with every run, "
            "outside the sandbox, and each call waits for a go. Copy them (yes, no, or some names)?"
        )
        chosen = self._dialogue.ask(question, "--copy-mcp", lambda text: _some_of(found, text), "no")
        return {name: found[name] for name in chosen.splitlines()}

    def _move_password_to_keychain(self) -> None:
        settings = self._settings()
        if password := self._values.get("MAIL_PASSWORD"):
            keychain.write(settings.address, password)
            self._set({"MAIL_PASSWORD_KEYCHAIN": settings.address})


def new_phrase() -> str:
    """75 random bits, in syllables that a phone's keyboard can type."""
    syllables = [choice("bdfghjklmnprstvz") + choice("aeiou") for _ in range(12)]
    return "-".join("".join(syllables[start : start + 3]) for start in range(0, 12, 3))


def by_mx(hosts: list[str]) -> providers.Provider:
    for host in hosts:
        for provider in providers.PROVIDERS.values():
            if any(f".{host.lower().rstrip('.')}".endswith(f".{end}") for end in provider.mx.split()):
                return provider
    return providers.OTHER


def _some_of(names: Collection[str], answer: str) -> str:
    """One on each line."""
    if answer.lower() in ("y", "yes", "all"):
        return "\n".join(names)
    chosen = [] if answer.lower() in ("n", "no", "none") else answer.replace(",", " ").split()
    if unknown := [name for name in chosen if name not in names]:
        raise Problem(f"{unknown[0]!r} is not one of them{values.hint(unknown[0], list(names))}")
    return "\n".join(chosen)


def _server(text: str) -> str:
    found = re.fullmatch(rf"(?a){HOST_NAME}(?::(?P<port>[0-9]{{1,5}}))?", text)
    if not found or not 0 < int(found["port"] or 1) < 65536:
        raise Problem("write a host name, such as mail.example.org or mail.example.org:993")
    return text


def _path(name: str, text: str) -> str:
    """As typed at a shell: from the current folder, perhaps in quotes."""
    return str(values.path(name, text.strip("'\""), Path.cwd()))


def _folder(text: str) -> str:
    folder = _path("WORKSPACE", text)
    if not values.usable_folder(Path(folder)):
        raise SettingsError(f"cannot write in {folder}: choose another WORKSPACE")
    return folder
