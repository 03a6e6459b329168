"""Requests that no mail brought: a command at the desk, or a task that fell due."""

import os

from claude_mail.journal import outgoing, requests, threads, transitions
from claude_mail.journal.db import Journal
from claude_mail.records import Contents, Origin, Request


def begin_thread(journal: Journal, desk: str) -> int:
    """One of the owner's."""
    return threads.begin(journal, journal.settings.owner, desk, os.urandom(16).hex())


def accept(
    journal: Journal, thread: int, sender: str, contents: Contents, word: str = "", origin: Origin = None
) -> Request:
    """Its answer follows our last mail to `sender` in that thread, or begins one under `contents.topic`."""
    subject, references = f"[ok:{journal.settings.phrase}] {contents.topic}", contents.references
    if earlier := requests.latest(journal, thread, sender):
        before = requests.contents(journal, earlier.id)
        subject, references = before.subject, before.references
    last = outgoing.latest(journal, thread, sender)
    contents = contents._replace(
        subject=subject, references=references, in_reply_to=last.message_id if last else ""
    )
    return transitions.accept(journal, thread, os.urandom(16).hex(), origin, sender, contents, word)
