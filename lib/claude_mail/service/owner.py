"""Commands that change what runs on this machine are not for agents."""

import logging
from contextlib import suppress

from claude_mail.config import settings
from claude_mail.config.places import Identity
from claude_mail.errors import Problem
from claude_mail.journal.db import Journal
from claude_mail.mailbox.caller import agent_label


def owner_only(command: str, identity: Identity) -> None:
    if label := agent_label():
        refusal = f"`{command}` is for the owner, not an agent ({label}): run it in a terminal of your own"
        with suppress(Problem), Journal(settings.load(identity)) as journal:  # before setup there is none
            journal.note("tool refused", refusal, agent=label, level=logging.DEBUG)
        raise Problem(refusal)
