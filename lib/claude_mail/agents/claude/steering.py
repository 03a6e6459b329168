"""Later mails for a running claude, each of which enters its conversation exactly once.

claude's report that it has taken one can be lost with the pass, and a killed claude can lose one that it has
reported. So each is noted before it is sent, and the next attempt asks the session's transcript.
"""

import hashlib
import json
from typing import Any

from claude_mail.agents.claude import sessions
from claude_mail.config import atomic
from claude_mail.job import Correction, Job, Supervisor, session_id

_STILL_DUE = (
    "They wrote again while you were working, as you can see above. That still applies, and nothing that "
    "you wrote since has reached them: your answer must serve those mails too."
)


class Steering:
    """For one process of claude."""

    def __init__(self, job: Job, supervisor: Supervisor, resume: bool) -> None:
        self.unanswered: set[str] = set()  # sent, and in no result yet
        self.reminder = ""  # for the prompt
        self._job, self._supervisor = job, supervisor
        self._file = job.scratch / "corrections.json"
        self.reports = False  # whether this claude says what becomes of a message
        self._sent: dict[str, Correction] = {}
        self._taken: set[str] = set()
        self._lost: list[Correction] = []
        if not job.stage and self._file.exists():
            self._recover(resume)

    def due(self) -> dict[str, str]:
        """The prompts to send now, by their ids."""
        if self._job.stage or not self.reports:
            return {}
        fresh = [each for each in self._supervisor.corrections() if self._id(each) not in self._taken]
        due = {self._id(each): each for each in (*self._lost, *fresh)}
        self._lost = []
        if due:
            self._sent |= due
            self.unanswered |= due.keys()
            self._save()
        return {uuid: correction.prompt for uuid, correction in due.items()}

    def follow(self, uuid: str, state: object) -> bool:
        """Take a report on any message. True if claude has just begun on a correction."""
        self.reports = True
        if state == "cancelled":
            self.unanswered.discard(uuid)
        if began := state == "started" and uuid in self.unanswered:
            self._take(uuid)
        return began

    def settle(self, result: dict[str, Any]) -> None:
        listed = result.get("user_message_uuids")
        answered = self.unanswered & (set(map(str, listed)) if isinstance(listed, list) else self._taken)
        for uuid in answered - self._taken:
            self._take(uuid)
        self.unanswered -= answered

    def _take(self, uuid: str) -> None:
        self._taken.add(uuid)
        self._save()
        self._supervisor.took(self._sent[uuid])

    def _recover(self, resume: bool) -> None:
        transcript = sessions.transcript(self._job.settings, self._job.session) if resume else None
        for request, prompt, taken in json.loads(self._file.read_text()):
            correction = Correction(request, prompt)
            uuid = self._id(correction)
            present = sessions.holds(transcript, uuid) if transcript else taken and resume
            if present or taken:
                self._sent[uuid] = correction
                self._taken.add(uuid)
            if present:
                self.reminder = _STILL_DUE
                self._supervisor.took(correction)
            elif taken:
                self._lost.append(correction)

    def _save(self) -> None:
        notes = [[*correction, uuid in self._taken] for uuid, correction in self._sent.items()]
        atomic.write(self._file, json.dumps(notes).encode())

    def _id(self, correction: Correction) -> str:
        return session_id(
            hashlib.sha256(f"{self._job.scratch!r} {correction.request}".encode()).hexdigest()[:32]
        )
