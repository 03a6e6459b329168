"""Who the caller can write to, and as whom."""

from claude_mail.config import places
from claude_mail.config.contacts import Contact
from claude_mail.config.settings import Settings
from claude_mail.mailbox.connection import Data, Mailbox, operation


def matching(settings: Settings, text: str) -> list[Contact]:
    wanted = text.strip().casefold()
    return [c for c in settings.contacts if any(wanted in n.casefold() for n in c.names)]


@operation("contacts")
def contacts(box: Mailbox, text: str = "") -> list[Data]:
    return [contact._asdict() for contact in matching(box.settings, text)]


@operation("whoami")
def whoami(box: Mailbox) -> Data:
    settings = box.settings
    return {
        "identity": settings.identity.name,
        "address": settings.address,
        "owner": settings.owner,
        "agent": box.agent,
        "agent_read": settings.agent_read,
        "agent_send": settings.agent_send,
        "agent_move": settings.agent_move,
        "agent_sql": settings.agent_sql,
    }


def identities(home: Settings) -> list[str]:
    """Those open to an agent that started in `home`. Another identity's own list does not widen it."""
    return list(dict.fromkeys((home.identity.name, *home.agent_identities)))


@operation("switch_identity")
def choose_identity(box: Mailbox, name: str) -> str:
    """`box` is the mailbox in which the agent started."""
    places.env_file_of(name)  # refuses what is no name
    allowed = identities(box.settings)
    box.require(
        name in allowed, f"an agent may use only {', '.join(allowed)}: the owner sets AGENT_IDENTITIES"
    )
    return name
