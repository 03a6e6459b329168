"""Who is calling: an agent, known by its label, or a person.

This keeps a well-meaning agent on the rails. One with an unsandboxed shell could clear its environment.
"""

import os

from claude_mail.text import one_line


def agent_label() -> str | None:
    """None for a person, or a script of theirs. Claude Code sets CLAUDECODE in its shell."""
    if label := os.environ.get("CLAUDE_MAIL_AGENT"):
        return one_line(label, 60) or "agent"
    return "claude-code" if os.environ.get("CLAUDECODE") else None
