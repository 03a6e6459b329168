"""Trying the mail servers as a pass will use them, for setup and doctor. Nothing is sent."""

from collections.abc import Iterator
from contextlib import contextmanager

from claude_mail.config.servers import Server
from claude_mail.config.settings import Settings
from claude_mail.errors import LoginRefused, Unreachable
from claude_mail.mail.smtp import MailRefused, Smtp
from claude_mail.text import one_line


def envelope(settings: Settings, server: Server) -> str:
    """Log in, and offer an answer's envelope: a strict server refuses a greeting or a sender only at RCPT.

    Raises MailRefused for a lasting refusal, and returns a passing one, such as greylisting.
    """
    sender, recipient = settings.from_address, settings.owner or settings.address
    with switches_named(settings, server), Smtp([server]) as smtp:
        client = smtp.connect()[1]
        try:
            code, text = client.docmd(f"MAIL FROM:<{sender}>")
            if code < 400:
                code, text = client.docmd(f"RCPT TO:<{recipient}>")
        except OSError as error:
            raise Unreachable(f"{server} hung up after the login: {one_line(str(error), 200)}") from None
    said = f"mail from {sender} to {recipient} ({code} {one_line(text.decode(errors='replace'), 200)})"
    if code >= 500:
        raise MailRefused(f"{server} refuses {said}: check MAIL_FROM, and that {server.user} may send as it")
    return f"{server} puts off {said}" if code >= 400 else ""


@contextmanager
def switches_named(settings: Settings, server: Server) -> Iterator[None]:
    """Where a provider has a protocol off by default, a refusal is seldom the login's fault."""
    try:
        yield
    except (LoginRefused, Unreachable) as problem:
        # Microsoft's words for a mailbox whose IMAP is off are also those of a passing fault.
        refused = isinstance(problem, LoginRefused) or "not connected" in str(problem)
        if refused and settings.provider.switches and server.prefix != "FALLBACK_SMTP":
            raise type(problem)(f"{problem}. {settings.provider.switches}") from None
        raise
