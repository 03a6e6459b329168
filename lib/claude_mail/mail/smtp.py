"""Sending, over one kept connection to the first server that works."""

import base64
import re
import smtplib
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from claude_mail.config.servers import Server
from claude_mail.errors import LoginRefused, Problem, SettingsError, Unreachable
from claude_mail.mail import network
from claude_mail.text import one_line

USUAL_SIZE_LIMIT = 20_000_000  # the lowest among the presets
FINAL_TIMEOUT = 600  # for a mail's bytes and the answer to them (RFC 5321 4.5.3.2.6)
_HELO = "[127.0.0.1]"  # smtplib's own blocks in getfqdn(), and a strict server refuses `localhost`
_TOO_LARGE = r"(?i)^552|\b[45]\.(?:3\.4|2\.3)\b|(?:message|mail) (?:is )?too (?:large|big)|size exceeds"
# An address, the right to send, a limit on how much is sent.
_NOT_THE_CONTENT = (
    r"(?i)\b5\.(?:[14]\.\d+|7\.60|2\.252)\b|(?:rate|sending|daily|hourly) limit|too many (?:messages|e?mails)"
)


class MailRefused(Problem):
    """The server said no to this mail, for good (5xx)."""


class ContentRefused(MailRefused):
    """For its size or what is in it, so a smaller one may pass."""


class Stalled(Unreachable):
    """The server took the envelope, and then put the mail off or hung up on it."""


class Smtp:
    """Connects on first use. Threads may share it."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = servers
        self._open: tuple[Server, smtplib.SMTP] | None = None
        self._offered: list[str] = []  # the next mail's commands, whose answers are not read yet
        self._lock = threading.RLock()

    def __enter__(self) -> "Smtp":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._open:
                with suppress(OSError):
                    self._open[1].putcmd("quit")  # its answer is not worth a round trip
                self._open[1].close()
                self._open, self._offered = None, []
                network.forget_errors()

    def connect(
        self, servers: Sequence[Server] = (), wanted: Callable[[], bool] = lambda: True
    ) -> tuple[Server, smtplib.SMTP]:
        """Log in and send nothing. When no server works, the first one's failure is raised.

        `wanted` is asked between the greeting and the login.
        """
        with self._lock:
            failures = []
            for server in servers or self._servers:
                try:
                    self._open = self._open or (server, _log_in(server, wanted))
                    return self._open
                except Problem as failure:
                    failures.append(failure)
                    if not wanted():
                        break
            raise failures[0]

    def size_limit(self) -> int:
        """Of a whole message, in bytes."""
        with suppress(Problem, ValueError):
            return int(self.connect()[1].esmtp_features.get("size", "")) or USUAL_SIZE_LIMIT
        return USUAL_SIZE_LIMIT

    def send(self, sender: str, recipients: Sequence[str], raw: bytes, then: Sequence[str] = ()) -> Server:
        """To every recipient or to none. Returns the server that took the mail.

        `then` are the recipients of a mail that follows at once, which saves that one a round trip.
        """
        with self._lock:
            envelope = _envelope(sender, recipients)
            try:
                server = self._start(envelope, self._servers)
            except Unreachable:
                if len(self._servers) == 1:
                    raise
                server = self._start(envelope, self._servers[1:])
            # From here on the server may have the mail even if we never hear so: no second try.
            try:
                client = self.connect()[1]
                assert client.sock
                client.sock.settimeout(FINAL_TIMEOUT)
                if then and client.has_extn("pipelining"):  # RFC 2920 3.1
                    self._offered = _envelope(sender, then)
                data = re.sub(rb"(?m)^\.", b"..", raw.removesuffix(b"\r\n"))
                with suppress(OSError):  # one that hangs up on a large mail may have said why
                    client.sock.sendall(b"\r\n".join([data, b".", *map(str.encode, self._offered), b""]))
                self._expect(server, client.getreply(), of_content=True)
                client.sock.settimeout(network.TIMEOUT)
            except OSError as error:
                self.close()
                cause = one_line(str(error), 200)
                raise Stalled(f"{server} hung up ({cause}): the mail may have been sent") from None
            return server

    def withdraw(self) -> None:
        """The mail that was to follow does not."""
        if self._offered:
            self.close()

    def _start(self, envelope: list[str], servers: Sequence[Server]) -> Server:
        if self._offered != envelope:
            self.withdraw()
        kept, offered, self._offered = self._open is not None, self._offered, []
        server, client = self.connect(servers)
        try:
            for group in [envelope] if client.has_extn("pipelining") else [[c] for c in envelope]:
                for command in () if offered else group:
                    client.putcmd(command)
                for command in group:  # hanging up after a refusal drops the whole mail
                    self._expect(server, client.getreply(), 3 if command == "DATA" else 2)
        except (OSError, Unreachable) as error:
            self.close()
            if kept:  # servers drop a connection that has been quiet
                return self._start(envelope, servers)
            raise (error if isinstance(error, Unreachable) else network.explain(server, error)) from None
        return server

    def _expect(
        self, server: Server, reply: tuple[int, bytes | str], hundreds: int = 2, of_content: bool = False
    ) -> None:
        if reply[0] // 100 != hundreds:
            self.close()
            said = _said(reply)
            raise _kind_of(said, reply[0] >= 500, of_content)(f"{server} refused the mail: {said}")


def _kind_of(said: str, for_good: bool, of_content: bool) -> type[Problem]:
    if re.search(_TOO_LARGE, said):
        return ContentRefused
    if of_content and not re.search(_NOT_THE_CONTENT, said):
        return ContentRefused if for_good else Stalled
    return MailRefused if for_good else Unreachable


def _envelope(sender: str, recipients: Sequence[str]) -> list[str]:
    return [f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{recipient}>" for recipient in recipients), "DATA"]


def _log_in(server: Server, wanted: Callable[[], bool]) -> smtplib.SMTP:
    context = None if server.tls == "none" else network.tls_context(server.ca_file)
    credential = server.credential()
    client: smtplib.SMTP | None = None
    try:
        if server.tls == "tls":
            client = smtplib.SMTP_SSL(
                server.host, server.port, _HELO, timeout=network.CONNECT_TIMEOUT, context=context
            )
        else:
            client = smtplib.SMTP(server.host, server.port, _HELO, network.CONNECT_TIMEOUT)
        if server.tls == "starttls":
            client.starttls(context=context)
        client.ehlo_or_helo_if_needed()
        if not wanted():
            client.quit()
            raise Problem(f"{server} is not needed after all")
        if credential and client.has_extn("auth"):
            _authenticate(client, server, credential)
        assert client.sock
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sock.settimeout(network.TIMEOUT)
        return client
    except OSError as error:  # which smtplib's own errors are too
        if client:
            client.close()
        if isinstance(error, smtplib.SMTPNotSupportedError):
            raise SettingsError(f"{server} offers no STARTTLS: check {server.prefix}_PORT") from None
        if isinstance(error, smtplib.SMTPAuthenticationError) and error.smtp_code >= 500:
            said = _said((error.smtp_code, error.smtp_error)).replace(credential, "[hidden]")
            if re.search(network.PASSING, said) and not said.startswith("535"):  # which means a bad login
                raise Unreachable(f"{server} cannot log us in now: {said}") from None
            cure = f"check {server.secret.source}"
            raise LoginRefused(f"{server} refused the login of {server.user} ({said}): {cure}") from None
        raise network.explain(server, error) from None


def _authenticate(client: smtplib.SMTP, server: Server, credential: str) -> None:
    """Not `client.login`, which takes only ASCII and tries a wrong password once for each mechanism."""

    def encoded(text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    if server.oauth:  # a refusal comes as a challenge, which wants an empty answer
        lines = ["AUTH XOAUTH2 " + encoded(f"user={server.user}\1auth=Bearer {credential}\1\1"), ""]
    elif "PLAIN" in client.esmtp_features["auth"].upper().split():
        lines = ["AUTH PLAIN " + encoded(f"\0{server.user}\0{credential}")]
    else:
        lines = ["AUTH LOGIN", encoded(server.user), encoded(credential)]
    for line in lines:
        code, message = client.docmd(line)
        if code != 334:
            break
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, message)


def _said(reply: tuple[int, bytes | str]) -> str:
    code, text = reply
    return f"{code} {one_line(text if isinstance(text, str) else text.decode(errors='replace'), 200)}"
