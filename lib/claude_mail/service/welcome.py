"""The first mail: something for the owner to reply to."""

import hashlib
import re
import socket
from urllib.parse import quote

from claude_mail import templates
from claude_mail.config.settings import Settings
from claude_mail.gate.routing import phrase_address
from claude_mail.journal.db import Journal
from claude_mail.mail import compose
from claude_mail.mail.smtp import Smtp
from claude_mail.replies import markdown


def send(settings: Settings, again: bool) -> bool:
    """Once for each owner and phrase. Returns whether it went now."""
    mark = hashlib.sha256(f"{settings.owner} {settings.phrase}".encode()).hexdigest()[:8]
    tag = f"[ok:{settings.phrase}]"
    mailto = f"mailto:{quote(settings.from_address, '@')}?subject={quote(f'{tag} ', '')}"
    address = phrase_address(settings) if settings.provider.plus else ""
    with Journal(settings) as journal:
        if journal.fact("welcomed") == mark and not again:
            return False
        text = templates.render(
            "welcome.txt.j2",
            settings.home,
            machine=socket.gethostname(),
            address=settings.from_address,
            phrase=settings.phrase,
            mailto=mailto,
            workspace=settings.workspace,
            card=bool(address),
        )
        letter = compose.Letter(
            settings.mail_from,
            (settings.owner,),
            f"Your first request {tag}",
            text,
            markdown.paragraphs(text).replace(mailto, f'<a href="{mailto}">Start a new request</a>'),
            files=[_card(address)] if address else [],
            automatic="auto-generated",  # a vacation reply to it would carry the phrase
        )
        with Smtp(settings.smtp) as smtp:
            smtp.send(settings.from_address, [settings.owner], compose.compose(letter).raw)
        journal.remember("welcomed", mark)
    return True


def _card(address: str) -> compose.File:
    """A vCard (RFC 2426). Its name holds no phrase, since phones show names on the lock screen."""
    name = f"Claude on {re.sub(r'[^A-Za-z0-9-].*', '', socket.gethostname())[:40]}"
    lines = [
        "BEGIN:VCARD",
        "VERSION:3.0",
        f"N:;{name};;;",
        f"FN:{name}",
        f"EMAIL;TYPE=INTERNET:{address}",
        "END:VCARD",
    ]
    return compose.File("claude.vcf", "".join(f"{line}\r\n" for line in lines).encode())
