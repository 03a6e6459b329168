"""Commands that change what runs on this machine are not for agents."""

from claude_mail.errors import Problem
from claude_mail.mailbox.caller import agent_label


def owner_only(command: str) -> None:
    if label := agent_label():
        raise Problem(
            f"`{command}` is for the owner, not an agent ({label}): run it in a terminal of your own"
        )
