"""claude's stored sessions. A transcript can hold hundreds of megabytes, so only its two ends are read.

Nothing here is redacted. Lines that we do not understand are skipped.
"""

import json
import mmap
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from claude_mail.agents import remarks
from claude_mail.agents.claude import profile
from claude_mail.agents.instructions import claude_folder
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.text import one_line

Entry = dict[str, Any]

_ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TITLED_WITHIN = 1_000_000  # bytes from the end, where claude repeats a session's title and cost
_BY_MAIL = "queueSkipSlashCommands"
_ADDED = r"(?s)\A(?:\s*<([a-z]+[_-][a-z_-]+)>.*?</\1>)+"  # by claude or an editor, before what was typed
_MAX_REMARKS = 50
_LONGEST_TITLE = 80


class Session(NamedTuple):
    id: str
    folder: Path  # where it was started; it may be gone
    time: float  # of its last change
    title: str
    answer: str  # its last; empty if it has none
    cost: float  # so far, which a fork's `session_cost` includes


def recent(settings: Settings, limit: int = 10, threads: Collection[str] = ()) -> list[Session]:
    """Those that were last used at the desk, newest first. `threads` are the ids of our threads' sessions."""
    return list(islice(_sessions(_files(settings), threads), limit))


def find(settings: Settings, start: str, threads: Collection[str] = ()) -> Session:
    """By any unique start of its id."""
    start = start.strip().lower()
    files = [file for file in _files(settings) if start and file.stem.startswith(start)]
    found = {session.id: session for session in reversed(list(islice(_sessions(files, threads), 5)))}
    if len(found) > 1:
        raise Problem(f"several sessions start with {start}: {', '.join(sorted(found))}")
    if not found:
        raise Problem(f"no session at the desk starts with {one_line(start, 40)!r}")
    return found.popitem()[1]


def latest(settings: Settings, folder: Path, threads: Collection[str] = ()) -> Session:
    """Of those that were started in that folder."""
    folder = folder.resolve()
    # claude names a project's folder so, and shortens long names. Different paths can share one.
    name = _project_name(str(folder))
    files = [file for file in _files(settings) if _project_name(file.parent.name) == name]
    for session in _sessions(files, threads):
        if session.folder.resolve() == folder:
            return session
    raise Problem(f"claude has no session that was started in {folder}")


def transcript(settings: Settings, session: str) -> Path | None:
    """Any session's, a thread's too."""
    projects = (claude_folder(settings) / "projects").glob("*/")
    return next((file for project in projects if (file := project / f"{session}.jsonl").is_file()), None)


def cost_at_desk(settings: Settings, session: str) -> float | None:
    """What it has cost in all, if it was last used at the desk: that may be since we last saw it."""
    file = transcript(settings, session)
    return next((found.cost for found in _sessions([file], ())), None) if file else None


def holds(file: Path, message: str) -> bool:
    """Whether the message with that id is in the conversation: as a turn, or taken in during one."""
    with suppress(OSError, ValueError), _mapped(file) as content:
        return any(_backwards(content, f'uuid":"{message}"'.encode()))
    return False


def _project_name(path: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", path)[:60]


def _files(settings: Settings) -> list[Path]:
    times = {}
    for file in (claude_folder(settings) / "projects").glob("*/*.jsonl"):
        if re.fullmatch(_ID, file.stem):
            with suppress(OSError):
                times[file] = file.stat().st_mtime
    return sorted(times, key=times.__getitem__, reverse=True)


def _sessions(files: list[Path], threads: Collection[str]) -> Iterator[Session]:
    for file in files:
        with suppress(OSError, ValueError), _mapped(file) as content:  # an empty file cannot be mapped
            if _is_ours(content, file.stem in threads):
                continue
            first = _first_prompt(content)
            if os.path.isabs(folder := str(first.get("cwd"))):
                title = _last(content, "customTitle") or _last(content, "aiTitle") or _words(first, "user")
                cost = _last(content, "totalCostUSD")
                yield Session(
                    file.stem,
                    Path(folder),
                    file.stat().st_mtime,
                    one_line(str(title), _LONGEST_TITLE),
                    _answer(content),
                    cost if isinstance(cost, int | float) else 0.0,
                )


def _first_prompt(content: mmap.mmap) -> Entry:
    """Not a command that claude ran with no model: `/clear` begins a session, which may hold nothing else."""
    command: Entry = {}
    for entry in _forwards(content, b'"role":"'):
        if command and entry.get("type") == "assistant":
            return command
        if words := _words(entry, "user"):
            if not words.startswith("/") or "<command-name>" not in str(entry["message"]):
                return entry
            command = entry
    return {}


def _is_ours(content: mmap.mmap, of_thread: bool) -> bool:
    """Whether its last prompt came as a mail does. Such a session may be any sender's."""
    if of_thread and content.find(_BY_MAIL.encode()) < 0:  # a claude that leaves no such mark
        return True
    for entry in _backwards(content, b'"type":"user"'):
        if (words := _words(entry, "user")) and not words.startswith("[Request interrupted"):
            return entry.get("entrypoint") == "sdk-cli" and bool(entry.get(_BY_MAIL))
    return False


def _answer(content: mmap.mmap) -> str:
    """Of the last turn that has one, leaving aside the turn that is handing the session off."""
    said: list[str] = []
    for entry in _backwards(content, b'"role":"'):
        if asked := _words(entry, "user"):
            if re.match(r"/(mailbox:)?handoff\b", asked):
                said = []
            elif said:
                break
        elif words := _words(entry, "assistant"):
            said.insert(0, words)
            if len(said) >= _MAX_REMARKS:
                break
    return remarks.answer(said, said[-1]).encode(errors="replace").decode() if said else ""


def _words(entry: Entry, role: str) -> str:
    """What the person typed, or the main agent wrote."""
    aside = any(map(entry.get, ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")))
    message = profile.table(entry, "message")
    if aside or entry.get("type") != role or message.get("model") == "<synthetic>":
        return ""
    text = "\n\n".join(texts(message)).strip()
    if role == "user" and (added := re.match(_ADDED, text)):
        command = re.findall(r"<command-(?:name|args)>([^<]*)<", added[0])
        return " ".join([*command, text[added.end() :]]).strip()
    return text


def texts(message: Entry) -> list[str]:
    """Of a message, in a transcript or on the stream."""
    content = message.get("content")
    if isinstance(content, str):
        return [content]
    return [str(block.get("text") or "") for block in blocks(message, "text")]


def blocks(message: Entry, kind: str) -> list[Entry]:
    content = message.get("content")
    found = content if isinstance(content, list) else ()
    return [block for block in found if isinstance(block, dict) and block.get("type") == kind]


def _last(content: mmap.mmap, key: str) -> Any:
    entries = _backwards(content, f'"{key}":'.encode(), max(len(content) - _TITLED_WITHIN, 0))
    return next((entry[key] for entry in entries if key in entry), None)


@contextmanager
def _mapped(file: Path) -> Iterator[mmap.mmap]:
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _forwards(content: mmap.mmap, sign: bytes) -> Iterator[Entry]:
    end = 0
    while (at := content.find(sign, end)) >= 0:
        entry, _, end = _entry_around(content, at)
        yield entry


def _backwards(content: mmap.mmap, sign: bytes, floor: int = 0) -> Iterator[Entry]:
    start = len(content)
    while start > floor and (at := content.rfind(sign, floor, start)) >= 0:
        entry, start, _ = _entry_around(content, at)
        yield entry


def _entry_around(content: mmap.mmap, at: int) -> tuple[Entry, int, int]:
    start, end = content.rfind(b"\n", 0, at) + 1, content.find(b"\n", at) % (len(content) + 1)
    try:
        entry = json.loads(content[start:end])
    except (ValueError, RecursionError):  # perhaps it is being written
        entry = None
    return entry if isinstance(entry, dict) else {}, start, end
