"""A bot's mailbox, its owner and the servers between them, in one folder and on loopback.

Commands run in it as separate processes with an emptied environment and a scratch HOME, so that
they can reach neither the real settings nor a real server.
"""

import os
import secrets
import socket
import ssl
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any, Protocol

import trustme
from imapclient import IMAPClient

from claude_mail.config import envfile
from claude_mail.config.places import DEFAULT, Identity
from claude_mail.config.settings import Settings
from claude_mail.demo.dns_server import DnsServer
from claude_mail.demo.imap_server import ImapServer
from claude_mail.demo.loopback import HOST, Account
from claude_mail.demo.sender import Signer, write
from claude_mail.demo.smtp_server import SmtpServer

COMMAND = (sys.executable, "-P", "-m", "claude_mail")  # -P: import nothing from the current folder


class LoopbackServer(Protocol):
    port: int

    def start(self) -> None: ...

    def stop(self) -> None: ...


class World:
    bot = "claude@bot.example"
    owner = "ana@home.example"
    phrase = "plum-otter-lantern"

    def __init__(
        self,
        folder: Path,
        imap: Callable[[Account], LoopbackServer] | None = None,
        tls: str = "tls",
        password: str = "",
    ) -> None:
        """`imap` is the class of another IMAP server. `tls` is tls, starttls or none."""
        self.folder = folder = folder.resolve()
        self.tls = tls
        self.password = password or "pw" + secrets.token_hex(8)  # other users can reach loopback too
        self.home, self.workspace, self.state_dir = folder / "home", folder / "workspace", folder / "state"
        self.env_file, self.ca_file = folder / "settings" / ".env", folder / "ca.pem"
        for made in (self.home, self.workspace, self.env_file.parent):
            made.mkdir(parents=True, exist_ok=True)

        self.account = Account(self.bot, self.password, tls, folder / "server.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(self.account.certificate)

        signer = Signer()
        self.sign = signer.sign
        self.imap = (imap or ImapServer)(self.account)
        self.smtp = SmtpServer(self.account)
        self.dns = DnsServer(signer.records)
        self.sent = self.smtp.sent
        self._values: dict[str, str] = {}
        self._stack = ExitStack()

    def __enter__(self) -> "World":
        with ExitStack() as stack:
            for server in (self.imap, self.smtp, self.dns):
                stack.callback(server.stop)
                server.start()
            self._stack = stack.pop_all()
        self.configure(MAIL_ADDRESS=self.bot, MAIL_PASSWORD=self.password)
        self.configure(ALLOWED_SENDERS=self.owner, SECRET_PHRASE=self.phrase)
        self.configure(IMAP_HOST=HOST, IMAP_PORT=self.imap.port, IMAP_TLS=self.tls)
        self.configure(SMTP_HOST=HOST, SMTP_PORT=self.smtp.port, SMTP_TLS=self.tls)
        self.configure(TLS_CA_FILE=self.ca_file, DNS_SERVER=f"{HOST}:{self.dns.port}")
        self.configure(WORKSPACE=self.workspace, STATE_DIR=self.state_dir)
        # Until a caller chooses an agent, none that happens to be on PATH may be found.
        self.configure(CLAUDE_BIN=self.folder / "no-claude", CODEX_BIN=self.folder / "no-codex")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def configure(self, **settings: object) -> None:
        """Write the settings file again with these changes. None removes a setting."""
        merged = self._values | settings
        self._values = {name: str(value) for name, value in merged.items() if value is not None}
        self.env_file.touch(0o600)
        self.env_file.write_text("".join(envfile.line(*item) for item in self._values.items()), "utf-8")

    def settings(self, env: Mapping[str, str] | None = None) -> Settings:
        identity = Identity(DEFAULT, self.env_file, "CLAUDE_MAIL_ENV")
        return Settings(identity, envfile.read(self.env_file), env or {})

    def environ(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(("/usr/bin", "/bin", "/usr/sbin", "/sbin")),
            "LANG": "C.UTF-8",
            "CLAUDE_MAIL_ENV": str(self.env_file),
        }

    def mail(
        self,
        body: str,
        subject: str | None = None,
        sender: str = owner,
        to: str = bot,
        reply_to: Message | bytes | None = None,
        headers: Mapping[str, str | None] | None = None,
        sign: bool = True,
    ) -> bytes:
        """By default a request that passes all three locks. A subject that is given is used as it is."""
        if subject is None and reply_to is None:
            subject = f"[ok:{self.phrase}] A request"
        raw = write(body, subject, sender, to, reply_to, headers)
        return self.sign(raw) if sign else raw

    def deliver(self, raw: bytes, folder: str = "INBOX", arrived: float | None = None) -> int:
        """Returns its UID. A folder that is missing is made."""
        with self.client(None) as client:
            if folder != "INBOX" and not client.folder_exists(folder):
                client.create_folder(folder)
            when = None if arrived is None else datetime.fromtimestamp(arrived, UTC)
            reply = client.append(folder, raw, msg_time=when)  # [APPENDUID validity uid] …
            return int(reply.partition(b"]")[0].split()[-1])

    def ask(self, body: str, *args: Any, **options: Any) -> bytes:
        """`mail`, then `deliver`."""
        raw = self.mail(body, *args, **options)
        self.deliver(raw)
        return raw

    def client(self, folder: str | None = "INBOX") -> Any:
        """An IMAPClient that is logged in and has that folder open."""
        context = ssl.create_default_context(cafile=self.ca_file)
        client = IMAPClient(HOST, self.imap.port, ssl=self.tls == "tls", ssl_context=context, timeout=120)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls == "starttls":
            client.starttls(context)
        client.plain_login(self.bot, self.password)
        if folder:
            client.select_folder(folder)
        return client

    def unseen(self, folder: str = "INBOX") -> list[int]:
        with self.client(None) as client:
            client.select_folder(folder, readonly=True)
            return sorted(client.search("UNSEEN"))

    def run(
        self, *args: object, input: str | None = None, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """`claude-mail ARGS`, to its end. `options` are those of `subprocess.run`."""
        options = {"timeout": 120} | self._child(env) | options
        return subprocess.run([*COMMAND, *map(str, args)], input=input or "", **options)

    def start(
        self, *args: object, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        """`claude-mail ARGS`, in the background. It is ended with the world at the latest."""
        options = {"stdin": subprocess.DEVNULL} | self._child(env) | options
        process = subprocess.Popen([*COMMAND, *map(str, args)], **options)
        self._stack.callback(_end, process)
        return process

    def _child(self, env: Mapping[str, str] | None) -> dict[str, Any]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return {"env": self.environ() | dict(env or {}), "cwd": self.home, **pipes}


def _end(process: subprocess.Popen[str]) -> None:
    process.terminate()  # first, so that it can end its own children
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
