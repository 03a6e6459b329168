"""SMTP submission, by aiosmtpd. It relays nothing: what it takes is kept in `sent`."""

import asyncio
import base64
import logging
from collections.abc import Callable
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import Any, cast

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

from claude_mail.demo.loopback import HOST, Account, Listener


class SentMail(EmailMessage):
    raw: bytes
    mail_from: str
    recipients: list[str]

    @property
    def text(self) -> str:
        """The plain part."""
        part = self.get_body(("plain",))
        return str(part.get_content()).replace("\r\n", "\n") if part else ""


class SmtpServer(Listener):
    def __init__(self, account: Account) -> None:
        super().__init__()
        self.sent: list[SentMail] = []
        self.logins: list[str] = []  # the mechanism of each good login
        self.refuse: str | None = None  # the reply to each recipient, such as "550 no"
        self.refuse_only = ""  # if set, the one recipient who gets that reply
        self.refuse_content: Callable[[bytes], str | None] = lambda _: None  # the reply to a mail's bytes
        self.pause = 0.0  # seconds before the last 250
        self.hang_up_after_data = False  # keep the mail, and never say so
        self.size_limit = 35_000_000  # for connections made from now on
        self._account = account
        self._context = account.context()
        logging.getLogger("mail.log").disabled = True  # aiosmtpd's, which warns at each login

    async def _listen(self) -> asyncio.Server:
        context = self._context if self._account.tls == "tls" else None
        return await asyncio.get_running_loop().create_server(self._protocol, HOST, self.port, ssl=context)

    def _protocol(self) -> SMTP:
        starttls = self._account.tls == "starttls"
        protocol = _Protocol(
            self,
            hostname="localhost",
            data_size_limit=self.size_limit,
            tls_context=self._context if starttls else None,
            auth_require_tls=starttls,
            authenticator=self._authenticate,
        )
        protocol.transports = self._transports
        return protocol

    def _authenticate(self, _: SMTP, __: Session, ___: Envelope, mechanism: str, given: Any) -> AuthResult:
        good = given == LoginPassword(self._account.user.encode(), self._account.password.encode())
        if good:
            self.logins.append(mechanism)
        return AuthResult(success=good, handled=False)

    # aiosmtpd finds the methods below by their names.

    async def auth_XOAUTH2(self, server: SMTP, words: list[str]) -> AuthResult:
        expected = f"user={self._account.user}\1auth=Bearer {self._account.password}\1\1"
        if words[1:] == [base64.b64encode(expected.encode()).decode()]:
            self.logins.append("XOAUTH2")
            return AuthResult(success=True)
        await server.challenge_auth('{"status":"401"}')  # Gmail's way of refusing a token
        return AuthResult(success=False, handled=False)

    async def handle_EHLO(
        self, _: SMTP, session: Session, __: Envelope, name: str, lines: list[str]
    ) -> list[str]:
        session.host_name = name
        return [lines[0], "250-PIPELINING", *lines[1:]]  # as every provider's server does

    async def handle_RCPT(self, _: SMTP, session: Session, envelope: Envelope, to: str, __: object) -> str:
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        if self.refuse and self.refuse_only in ("", to):
            return self.refuse
        envelope.rcpt_tos.append(to)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, _: Session, envelope: Envelope) -> str:
        raw = envelope.original_content or b""
        if refusal := self.refuse_content(raw):
            return refusal
        mail = cast(SentMail, message_from_bytes(raw, SentMail, policy=policy.default))
        mail.raw, mail.mail_from, mail.recipients = raw, envelope.mail_from or "", envelope.rcpt_tos
        self.sent.append(mail)
        if self.hang_up_after_data and server.transport:
            server.transport.close()
        await asyncio.sleep(self.pause)
        return "250 OK"


class _Protocol(SMTP):
    transports: set[asyncio.BaseTransport]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transports.add(transport)
        super().connection_made(transport)
