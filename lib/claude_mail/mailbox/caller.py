"""Who is calling (an agent, known by its label, or a person), and whose mail they may read.

This keeps a well-meaning agent on the rails. One with an unsandboxed shell could clear its environment.
"""

import os

from claude_mail.config.settings import Settings
from claude_mail.text import one_line

REDACTED = "[redacted]"


def agent_label() -> str | None:
    """None for a person, or a script of theirs. Claude Code sets CLAUDECODE in its shell."""
    if label := os.environ.get("CLAUDE_MAIL_AGENT"):
        return one_line(label, 60) or "agent"
    return "claude-code" if os.environ.get("CLAUDECODE") else None


def reads_all(settings: Settings, agent: str | None) -> bool:
    return not agent or settings.agent_read == "all"


def may_read(settings: Settings, agent: str | None, sender: str) -> bool:
    """`sender` is empty where nothing shows who that is."""
    return reads_all(settings, agent) or settings.contacts.may(sender, "r")
