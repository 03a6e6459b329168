"""Desks: where a request is handled. The settings file describes the desk of last resort."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import tomlfile, values
from claude_mail.errors import SettingsError

# fmt: off
_KEYS = (
    "to", "subject", "senders", "kind", "send_mode", "agent", "model", "workspace", "checkout",
    "checkout_setup",
)
# fmt: on


class Desk(NamedTuple):
    name: str  # empty for the desk of last resort
    workspace: Path
    model: str = ""
    folder: Path | None = None  # holds persona.md, knowledge/ and skills/
    kind: str = "work"  # or "answer"
    send_mode: str = "send"  # or "draft"
    agent: str = "claude"  # or "codex"
    to: tuple[str, ...] = ()  # shell patterns; none means any
    subject: tuple[str, ...] = ()  # only * and ? are special
    senders: tuple[str, ...] = ()
    checkout: str = "shared"  # or "thread": each works in a clone of its own
    checkout_setup: str = ""

    def covers(self, recipients: Iterable[str], subject: str) -> bool:
        """Whether mail is meant for this desk, whoever sent it."""
        addressed = not self.to or any(matches(recipient, self.to) for recipient in recipients)
        return addressed and (not self.subject or matches(subject, map(_wildcards_only, self.subject)))

    def serves(self, sender: str) -> bool:
        return not self.senders or matches(sender, self.senders)


def matches(text: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(text.lower(), pattern.lower()) for pattern in patterns)


def _wildcards_only(pattern: str) -> str:
    """In a subject, `[api]` is a tag and no set of letters. A bracket that was escaped stays a bracket."""
    plain = " ".join(unicodedata.normalize("NFC", pattern).split())  # as subjects are
    return re.sub(r"\[([][])\]", r"\1", plain).replace("[", "[[]")


def load(root: Path, last_resort: Desk) -> tuple[Desk, ...]:
    """In the order in which they are tried."""
    folders = sorted(root.iterdir()) if root.is_dir() else []
    desks = [_read(folder, last_resort) for folder in folders if folder.is_dir() and folder.name[0] != "."]
    return (*desks, last_resort)


def _read(folder: Path, defaults: Desk) -> Desk:
    file = folder / "desk.toml"
    table = tomlfile.Table(str(file), tomlfile.read(file), _KEYS)

    def pick(key: str, *choices: str) -> str:
        return values.choice(f"{file}: {key}", table.text(key, choices[0]), choices)

    answers = pick("kind", "work", "answer") == "answer"
    agent = pick("agent", "claude", "codex")
    workspace = table.text("workspace") or str(folder if answers else defaults.workspace)
    desk = Desk(
        name=folder.name,
        workspace=values.path(f"{file}: workspace", workspace, folder),
        model=table.text("model", defaults.model if agent == "claude" else ""),
        folder=folder.resolve(),
        kind="answer" if answers else "work",
        send_mode=pick("send_mode", "draft", "send") if answers else pick("send_mode", "send", "draft"),
        agent=agent,
        to=_address_patterns(f"{file}: to", table.texts("to")),
        subject=table.texts("subject"),
        senders=_address_patterns(f"{file}: senders", table.texts("senders")),
        checkout=values.choice(
            f"{file}: checkout", table.text("checkout", defaults.checkout), ("shared", "thread")
        ),
        checkout_setup=table.text("checkout_setup", defaults.checkout_setup),
    )
    if answers and not desk.senders:
        raise SettingsError(f'{file}: an answer desk needs senders, such as ["*@customer.example"]')
    if answers and desk.workspace != desk.folder:
        raise SettingsError(f"{file}: an answer desk reads only its own folder, so it takes no workspace")
    if answers and agent == "codex":
        raise SettingsError(f"{file}: codex cannot be kept to one folder, so an answer desk needs claude")
    return desk


def _address_patterns(what: str, patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses one that no address could match, which would leave its desk silent."""
    for pattern in patterns:
        if not re.fullmatch(r"[^\s,;<>@]+@[^\s,;<>@]+|(?=.*\*)[^\s,;<>@]+", pattern):
            raise SettingsError(
                f'{what}: write each as "ana@example.org" or "*@example.org", not {pattern!r}'
            )
    return patterns
