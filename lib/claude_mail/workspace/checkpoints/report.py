"""The list of changes for a reply, and the diff to attach. Both stay small however much changed."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

from claude_mail.text import count, one_line, visible
from claude_mail.workspace.checkpoints import gitlines
from claude_mail.workspace.checkpoints.copies import blob_of
from claude_mail.workspace.checkpoints.git import Git, joined, split
from claude_mail.workspace.checkpoints.history import History, shown
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot, parents

MAX_LISTED = 40
MAX_DIFF_BYTES = 1_000_000
_MAX_COMPARED = 1000  # files
_MAX_COMPARED_BYTES = 20_000_000
_MAX_NAMED_IN_DIFF = 5000
_MAX_NAMED_IN_DATA = 10


class Changes(NamedTuple):
    lines: tuple[str, ...]  # one for each file and commit; none if nothing changed
    diff: bytes
    apart: tuple[str, ...] = ()  # the files that changed between the spans


def shortened(lines: Sequence[str], noun: str) -> list[str]:
    rest = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], *([f"and {count(rest, f'more {noun}')}"] if rest > 0 else [])]


def commit_lines(commits: Iterable[tuple[str, str, str]]) -> list[str]:
    lines = [
        f"commit {name}{f' in {shown(folder)}' if folder else ''}: {visible(one_line(subject, 120))}"
        for folder, name, subject in commits
    ]
    return shortened(lines, "commit")


def describe(git: Git, history: History) -> Changes:
    changes, crowds = _worth_listing(history)
    secret = {change.path for change in changes if _is_secret(change.path, history)}
    blobs = {side.blob for c in changes if c.path in secret for side in (c.old, c.new) if side}
    blobs |= {side.blob for crowd in crowds.values() for c in crowd for side in (c.old, c.new) if side}
    blobs.discard(blob_of(b""))
    secret |= {c.path for c in changes if c.new and c.new.blob in blobs}  # moved or copied
    open_files = [c for c in changes if c.path not in secret and not c.path.endswith("/")][:_MAX_COMPARED]
    compared = _affordable(git, open_files)

    patch, counts, origins = _compare(git, compared)
    gone = {c.old.blob: c.path for c in changes if c.path in secret and c.old and c.old.blob and not c.new}
    origins |= {c.path: gone.pop(c.new.blob) for c in changes if not c.old and c.new and c.new.blob in gone}
    renamed = set(origins.values())
    lines = []
    for change in changes[: _MAX_NAMED_IN_DIFF + len(renamed)]:
        path = change.path
        if change.new or path not in renamed:
            notes = [
                "content not shown" if path in secret and path[-1] != "/" else counts.get(change, ""),
                _mode_note(change),
            ]
            title = f"{change.verb} {shown(path)}"
            if path in origins and not change.old:
                title = f"renamed {shown(origins[path])} -> {shown(path)}"
            lines.append(f"{title} ({', '.join(filter(None, notes))})" if any(notes) else title)

    patch = _cut(patch)
    listed = lines[:MAX_LISTED]
    if rest := len(changes) - len(renamed) - len(listed):
        listed.append(f"and {count(rest, 'more file')}; the attached diff starts with a longer list")
        patch = "".join(f"# {line}\n" for line in lines).encode() + patch
    uncovered = []
    for path, verb in sorted(history.uncovered.items()):
        target = f" -> {shown(history.moved[path])}" if verb == "renamed" else ""
        kind = "history" if path.endswith(".git/") else "too large or unreadable"
        uncovered.append(f"{verb} {shown(path)}{target} ({kind}: undo does not cover it)")
    moves = history.moves([*crowds, *history.gits])
    moved = {*moves, *moves.values()}
    others = (
        *(f"renamed {shown(old)} -> {shown(new)}" for old, new in sorted(moves.items())[:MAX_LISTED]),
        *shortened(
            [_crowd_line(*item) for item in sorted(crowds.items()) if item[0] not in moved], "such folder"
        ),
        *shortened(uncovered, "such file"),
        *shortened(gitlines.changed(history, moved), "such change"),
        *commit_lines(history.commits if history.git_steps or not history.gits else ()),  # or they are undone
    )
    return Changes((*listed, *others), patch)


def apart_lines(history: History) -> tuple[str, ...]:
    return tuple(shortened([shown(path) for path in history.apart()], "file"))


def unwatched_lines(workspace: Path, now: Snapshot, moment: float) -> tuple[str, ...]:
    def is_newer(top: str) -> bool:
        below = (f"{place}/{name}" for place, folders, files in os.walk(top) for name in folders + files)
        for path in chain([top], () if os.path.islink(top) else below):
            with suppress(OSError):
                if os.lstat(path).st_ctime > moment:
                    return True
        return False

    paths = (
        path for path, why in sorted(now.left_out.items()) if not (why or now.is_private(path.rstrip("/")))
    )
    newer = (path for path in paths if is_newer(str(workspace / path)))
    return tuple(
        shortened([f"changed {shown(p)} (build output or dependencies)" for p in newer], "such place")
    )


def _crowd_line(folder: str, changes: list[Change]) -> str:
    verbs = Counter(change.verb for change in changes if not change.path.endswith("/"))
    verb = next((change.verb for change in changes if change.path == folder), "changed")
    counts = ", ".join(f"{count(number, 'file')} {name}" for name, number in sorted(verbs.items()))
    return f"{verb} {shown(folder)} ({counts})"


def _worth_listing(history: History) -> tuple[list[Change], dict[str, list[Change]]]:
    """Edits first, and the top of the tree first: a thousand new files must not bury the Makefile.

    Apart from those, each folder of ignored data in which much changed.
    """
    data: dict[str, list[Change]] = {}
    for path, steps in history.steps.items():
        if root := next((folder for folder in (path, *parents(path)) if folder in history.copied), ""):
            data.setdefault(root, []).extend(steps)
    data = {root: changes for root, changes in data.items() if len(changes) > _MAX_NAMED_IN_DATA}
    gathered = {change.path for changes in data.values() for change in changes}
    implied = history.occupied | {f for path in (*history.steps, *history.git_steps) for f in parents(path)}
    changes = [
        c
        for path, steps in history.steps.items()
        if path not in gathered
        for c in steps
        if path not in implied or (c.old and c.new)
    ]
    crowds = Counter(os.path.dirname(change.path) for change in changes)

    def rank(change: Change) -> tuple[bool, bool, int, str]:
        crowded = crowds[os.path.dirname(change.path)] > MAX_LISTED
        return crowded, not (change.old and change.new), change.path.count("/"), change.path

    return sorted(changes, key=rank), data


def _is_secret(path: str, history: History) -> bool:
    """A plain folder has no ignore rules to say what its .env is."""
    name = os.path.basename(path)
    is_env = f"{name}.".startswith(".env.") and not name.endswith(
        (".example", ".sample", ".template", ".dist")
    )
    return (
        is_env
        or name == ".git"
        or path in history.ignored
        or not history.copied.isdisjoint((path, *parents(path)))
    )


def _blobs(changes: list[Change]) -> list[str]:
    return [side.blob for change in changes for side in (change.old, change.new) if side]


def _affordable(git: Git, changes: list[Change]) -> list[Change]:
    sizes = git.sizes(_blobs(changes))
    costs = [
        sum(sizes.get(side.blob, _MAX_COMPARED_BYTES + 1) for side in (change.old, change.new) if side)
        for change in changes
    ]
    return [changes[number] for number in sorted(_fitting(costs, _MAX_COMPARED_BYTES))]


def _fitting(sizes: list[int], room: int) -> set[int]:
    """The places of as many as fit. Smallest first, so that one large file cannot push the others out."""
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    totals = accumulate(sizes[number] for number in order)
    return {number for number, total in zip(order, totals, strict=True) if total <= room}


def _compare(git: Git, changes: list[Change]) -> tuple[bytes, dict[Change, str], dict[str, str]]:
    """The patch, each change's line counts, and the old name of each renamed file."""
    patch, counts, origins = b"", {}, {}
    while changes:  # more than once only where a file has several steps
        batch = {change.path: change for change in reversed(changes)}
        changes = [change for change in changes if batch[change.path] is not change]
        old = _tree(git, {path: change.old for path, change in batch.items()})
        new = _tree(git, {path: change.new for path, change in batch.items()})
        patch += git.run("-c", "core.quotePath=true", "diff-tree", "-r", "-M", "-p", old, new)
        fields = iter(split(git.run("diff-tree", "-r", "-M", "-z", "--numstat", old, new)))
        for field in fields:
            added, removed, path = field.split("\t", 2)
            if not path:
                origin, path = next(fields), next(fields)
                origins[path] = origin
            if (added, removed) != ("0", "0"):
                counts[batch[path]] = "binary" if added == "-" else f"+{added} -{removed}"
    return patch, counts, origins


def _tree(git: Git, entries: dict[str, Entry | None]) -> str:
    """Of these files alone, so that git never sees one whose content is to stay out of the diff."""
    index = git.folder / "index-diff"
    index.unlink(missing_ok=True)
    rows = joined(f"{entry.mode:o} {entry.blob}\t{path}" for path, entry in entries.items() if entry)
    git.run("update-index", "-z", "--index-info", feed=rows, GIT_INDEX_FILE=str(index))
    return git.write_tree(index)


def _mode_note(change: Change) -> str:
    old, new = change.old, change.new
    if new and stat.S_ISLNK(new.mode):
        return "link"
    if old and new and old.mode != new.mode:
        return (
            "was a link" if stat.S_ISLNK(old.mode) else f"mode {old.mode & 0o7777:o} -> {new.mode & 0o7777:o}"
        )
    return ""


def _cut(patch: bytes) -> bytes:
    """By whole files, so that what is left still applies."""
    parts = re.split(rb"(?m)^(?=diff --git )", patch)
    kept = _fitting([len(part) for part in parts], MAX_DIFF_BYTES)
    rest = len(parts) - len(kept)
    note = f"# Too long for this diff: {count(rest, 'file')}\n" if rest else ""
    return note.encode() + b"".join(parts[number] for number in sorted(kept))
