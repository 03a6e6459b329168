"""Which desk a mail is for, from its recipients, subject and sender. Nothing here proves any of them."""

import re
from collections.abc import Sequence

from claude_mail.config.desks import Desk, matches
from claude_mail.config.settings import Settings
from claude_mail.mail.text.subjects import without_prefixes
from claude_mail.text import spellings

_LONGEST_LOCAL_PART = 64  # RFC 5321, section 4.5.3.1.1


def phrase_address(settings: Settings) -> str:
    """The bot's plus-address that carries the phrase; empty if no address can."""
    local, _, domain = settings.address.partition("@")
    tag = settings.phrase.lower().replace(" ", "-")
    fits = (
        re.fullmatch(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*", tag) and len(f"{local}+{tag}") <= _LONGEST_LOCAL_PART
    )
    return f"{local}+{tag}@{domain}" if fits else ""


class Router:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._own = {settings.address, settings.from_address, *settings.aliases}
        self._patterns = [pattern for desk in settings.desks for pattern in desk.to]
        self.answer_desks = [desk for desk in settings.desks if desk.kind == "answer"]

    def is_own(self, address: str) -> bool:
        """One of the bot's addresses, or a plus-address of one."""
        local, _, domain = address.partition("@")
        return address in self._own or any(
            own.endswith(f"@{domain}") and local.startswith(own.partition("@")[0] + "+") for own in self._own
        )

    def has_phrase(self, text: str) -> bool:
        return bool(re.search(spellings(self._settings.phrase), text, re.IGNORECASE))

    def phrase_among(self, recipients: Sequence[str]) -> bool:
        return any(self._without_phrase(address) != address for address in recipients)

    def _without_phrase(self, address: str) -> str:
        if "+" not in address or not self.is_own(address):
            return address
        return re.sub(rf"(?i)\+{spellings(self._settings.phrase, in_address=True)}(?=@)", "", address)

    def ours(self, recipients: Sequence[str], desk: Desk | None = None) -> list[str]:
        """Those that reach this mailbox, or that desk if one is given.

        `support@*` also fits a vendor's address. So at a domain that no setting names, a pattern counts only
        for its own desk, and only if the mail does not name the bot.
        """
        domains = {name.rpartition("@")[2].lower() for name in (*self._own, *self._patterns)}
        anywhere = () if any(map(self.is_own, recipients)) else desk.to if desk else self._patterns
        return [
            address
            for address in recipients
            if self.is_own(address)
            or matches(address, self._patterns if address.partition("@")[2] in domains else anywhere)
        ]

    def admits(self, desk: Desk, sender: str) -> bool:
        return desk.serves(sender) and (desk.kind == "answer" or self._settings.contacts.may(sender, "x"))

    def first_match(self, sender: str, recipients: Sequence[str], subject: str) -> Desk | None:
        desks = (desk for desk in self._settings.desks if self.admits(desk, sender))
        return next((desk for desk in desks if self._covers(desk, recipients, subject)), None)

    def names_answer_desk(self, recipients: Sequence[str], subject: str) -> bool:
        """Whether the mail is meant for an answer desk by its recipient or subject, whoever sent it."""
        return any(self._covers(d, recipients, subject) for d in self.answer_desks if d.to or d.subject)

    def _covers(self, desk: Desk, recipients: Sequence[str], subject: str) -> bool:
        if desk.to:
            recipients = [self._without_phrase(address) for address in recipients]
        if desk.covers(recipients, subject):
            return True
        return bool(desk.subject) and desk.covers(recipients, self._topic(subject))

    def _topic(self, subject: str) -> str:
        """The subject without the phrase and `Re:`, so that the pattern `deploy*` finds it."""
        phrase = spellings(self._settings.phrase)
        return without_prefixes(re.sub(rf"(?i)\[ok: ?{phrase} ?\]|{phrase}", " ", subject), forwards=True)
