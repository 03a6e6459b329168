"""Writing a past into a journal, through the transitions that a pass makes, with no mail and no agent."""

import os
import time
import uuid
from unittest.mock import patch

from claude_mail.journal import approvals, outgoing, requests, threads, transitions
from claude_mail.records import Action, ActionKind, Approval, Contents, Mail, Ready
from claude_mail.runs.lists import new_code


def at(when):
    return patch("time.time", lambda: when)


def command(text, folder="/work", reason="pushes to a remote", details=()):
    return Action(ActionKind.COMMAND, text, folder, reason, "Bash", {}, tuple(details))


def request(
    journal, subject, text, answer="Done.", *, ago=60, thread=None, sender=None, steps=(), held=(),
    changes=(), diff="", cost=0.05, seconds=20, refusal="", files=(), results=(),
):  # fmt: skip
    """One that was answered so many seconds ago. With a `refusal`, SMTP did not take the answer."""
    when, key, sender = time.time() - ago, os.urandom(8).hex(), sender or journal.settings.owner
    with at(when), journal.transaction():
        thread = thread or threads.begin(journal, sender, "", key)
        origin = Mail(1, 1000 + requests.newest_id(journal), f"<{key}@home.example>")
        contents = Contents(f"[ok:{journal.settings.phrase}] {subject}", subject, text, files=tuple(files))
        made = transitions.accept(journal, thread, key, origin, sender, contents, trust="verified: dkim")
        transitions.start(journal, made.id)
        for number, (kind, detail) in enumerate(steps, 1):
            with at(when + seconds * number / (len(steps) + 1)):
                requests.note(journal, made, kind, detail)
        for action in held:
            approvals.hold(journal, thread, action)
        requests.account(journal, made.id, seconds, cost)
        requests.set_results(journal, made.id, results)
        threads.end_turn(journal, thread, str(uuid.UUID(key * 2, version=4)), 0, "")
        mail, listed = Ready(sender, f"<{key}@bot.example>", b"", subject, ""), None
        if held:
            waiting = tuple(approvals.waiting(journal, thread))
            listed = Approval(thread, new_code(journal), mail.message_id, waiting, when)
        transitions.finish(journal, made.id, transitions.Answered([mail], listed, answer, changes, diff))
        if refusal:
            outgoing.failed(journal, outgoing.find(journal, mail.message_id), refusal, 0, for_good=True)
        else:
            outgoing.filed(journal, outgoing.find(journal, mail.message_id))
            transitions.close(journal, made.id)
    return made
