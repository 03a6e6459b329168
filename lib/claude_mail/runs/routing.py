"""Which thread a mail belongs to, what its sender newly wrote, and whether that is one of our words."""

import re
from typing import NamedTuple

from claude_mail.gate.verdict import Verdict
from claude_mail.journal import approvals, buttons, outgoing, requests, threads
from claude_mail.journal.db import Journal
from claude_mail.mail.headers import Head
from claude_mail.mail.text import written
from claude_mail.mail.text.written import BUTTON, Sent, Word, Written
from claude_mail.records import Approval, Button, Thread
from claude_mail.runs import lists

OWNERS_WORDS = ("cost", "grants", "schedules", "sessions", "apply")
# The owner's, about another sender's thread.
_ACROSS_THREADS = ("go", "no", "stop", "undo", "redo", "diff", "apply")
_MOST_QUOTED = 30  # mails of ours with which a quote is compared


class Routed(NamedTuple):
    thread: Thread | None  # none: it starts one
    said: Written  # its `word` counts, and its `resembles` is worth explaining
    approval: Approval | None = None
    button: Button | None = None
    refusal: str = ""  # why its word does nothing


def route(journal: Journal, verdict: Verdict, head: Head, body: str, topic: str) -> Routed:
    """`body` is the whole text, with our secrets hidden."""
    return _Router(journal, verdict, head, body, topic).route()


class _Router:
    def __init__(self, journal: Journal, verdict: Verdict, head: Head, body: str, topic: str) -> None:
        assert verdict.desk
        self._journal, self._verdict = journal, verdict
        self._head, self._body, self._topic = head, body, topic
        self._sender, self._desk = verdict.sender, verdict.desk
        own = threads.find(journal, self._sender, head.references)
        self._own = own if own and own.desk == self._desk.name else None  # or that desk has been removed

    def route(self) -> Routed:
        if self._desk.kind != "work":
            return Routed(self._own, self._plain(self._read(self._own)))
        button = self._button()
        thread = self._own or self._shown_to_owner()
        if button:
            thread = threads.get(self._journal, requests.get(self._journal, button.request).thread)
        said = self._read(thread, button)
        word = said.word or said.resembles
        if button and not (word and (word.name, word.code.upper()) == (button.word, button.code)):
            button, thread = None, self._own  # the code is only mentioned
            said = self._read(thread)
            word = said.word or said.resembles
        if not word:
            return self._ordinary(thread, said)
        approval = self._tie(word, thread, button)
        if approval:
            excused = approval.excused if word.code.upper() == approval.code else ""
            if excused or not thread or thread.id != approval.thread:
                thread = threads.get(self._journal, approval.thread)
                said = self._read(thread, button, excused, approval.message_id)
        return self._by_word(Routed(thread, said, approval, button))

    def _by_word(self, routed: Routed) -> Routed:
        thread, said, approval, button, _ = routed
        word = said.word or said.resembles
        others = thread is not None and thread.sender != self._sender
        waits = thread is not None and bool(lists.as_last_shown(self._journal, thread.id).actions)
        if not word or (
            word.weak and not (approval and approval.takes_yes and lists.still_waiting(approval))
        ):
            return self._ordinary(thread, said)
        if word.name in ("go", "no") and not (waits or approval) and (others or not said.word):
            return self._ordinary(thread, said)  # it can approve nothing
        if others and word.name not in _ACROSS_THREADS:
            routed = Routed(None, self._read(None))
        elif not said.word and (others or button):  # its words are for no agent
            return routed._replace(refusal=f'this mail is no plain "{word.name}"')
        if word.name in OWNERS_WORDS and self._sender != self._journal.settings.owner:
            return routed._replace(
                said=said._replace(resembles=None), refusal=f'"{word.name}" is the owner\'s alone'
            )
        if re.fullmatch(BUTTON, word.code.upper()) and (not button or button.used):
            return routed._replace(
                refusal="that button has been used" if button else "that button is not yours, or too old"
            )
        return routed

    def _ordinary(self, thread: Thread | None, said: Written) -> Routed:
        """For the agent, and so only ever in a thread of this sender's."""
        if thread and thread.sender != self._sender:
            thread, said = None, self._read(None)
        return Routed(thread, self._plain(said))

    def _plain(self, said: Written) -> Written:
        return said._replace(word=None, resembles=None, doubt="")

    def _read(
        self, thread: Thread | None, button: Button | None = None, excused: str = "", answered: str = ""
    ) -> Written:
        journal, head, bot = self._journal, self._head, self._journal.settings.from_address
        answered = button.message_id if button else answered or head.in_reply_to
        ours = outgoing.texts(journal, thread.id, self._sender, answered, _MOST_QUOTED) if thread else []
        listed = thread and (approvals.in_mail(journal, answered) or approvals.latest(journal, thread.id))
        actions = (
            [journal.settings.redact(h.action.text) for h in lists.still_waiting(listed)] if listed else []
        )
        # An unknown In-Reply-To is our own, rewritten on its way, or a third party's, whose words are news.
        known = not head.in_reply_to or threads.find(journal, self._sender, [head.in_reply_to])
        return written.read(
            self._body,
            self._topic,
            head.text("from"),
            bot=bot,
            in_thread=thread is not None
            and bool(known or outgoing.find(journal, answered) or bot in self._body.lower()),
            ours=[Sent(subject, text, actions, journal.settings.mail_from) for subject, text in ours],
            endings=threads.endings(journal, self._sender),
            excused=button.excused if button else excused,
            topic=button.subject if button else "",
        )

    def _button(self) -> Button | None:
        codes = re.findall(rf"(?i)\b{BUTTON}\b", self._body[:2000])[:1]
        return buttons.find(self._journal, codes[0].upper(), self._sender) if codes else None

    def _shown_to_owner(self) -> Thread | None:
        """Another sender's thread, of which the owner was sent a list or its outcome."""
        mail = outgoing.find(self._journal, self._head.in_reply_to)
        if not mail or not mail.recipient == self._sender == self._journal.settings.owner:
            return None
        thread = threads.get(self._journal, requests.get(self._journal, mail.request).thread)
        return thread if thread.sender != self._sender else None

    def _tie(self, word: Word, thread: Thread | None, button: Button | None) -> Approval | None:
        if word.name not in ("go", "no"):
            return None
        if button:
            return approvals.in_mail(self._journal, button.message_id)
        answers, where = self._head.in_reply_to, thread and thread.id
        return lists.tie(self._journal, self._verdict, answers, word.code, self._body, self._topic, where)
