"""What the pass records in the mailbox itself, where it outlives the journal.

Every server keeps the system flags. The keywords are set where they are kept too.
"""

from collections.abc import Sequence

from claude_mail.errors import Problem, Unreachable
from claude_mail.mail.imap import ANSWERED, SEEN, Imap, Stored

IGNORED = "ClaudeMailIgnored"
STARTED = "ClaudeMailStarted"
_ANSWERED_BY_US = "ClaudeMailAnswered"
OF_IGNORED = (SEEN, IGNORED)
OF_ANSWERED = (SEEN, ANSWERED, _ANSWERED_BY_US)


def add(imap: Imap, uids: Sequence[int], flags: Sequence[str]) -> None:
    """As many of the flags as the server takes, from the first on. Raises if it takes none."""
    try:
        imap.add_flags(uids, flags)
    except Problem as problem:
        if len(flags) == 1 or isinstance(problem, Unreachable):
            raise
        add(imap, uids, flags[:-1])


def is_answered(imap: Imap, mail: Stored) -> bool:
    """Any folder but INBOX may be in a person's own mailbox, where replying to one's request flags it too."""
    personal = imap.folder.upper() != "INBOX" and (imap.keeps_keywords or imap.readonly)
    return _ANSWERED_BY_US in mail.flags or (ANSWERED in mail.flags and not personal)
