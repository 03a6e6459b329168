"""The list of changes for a reply, and the diff to attach. Both stay small however much changed."""

import os
import re
import stat
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from claude_mail.text import count, one_line, visible
from claude_mail.workspace.checkpoints.git import Git, joined, split
from claude_mail.workspace.checkpoints.history import History
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, parents

MAX_LISTED = 40
MAX_DIFF_BYTES = 1_000_000
_MAX_NAME = 300
_MAX_COMPARED = 1000  # files
_MAX_COMPARED_BYTES = 20_000_000
_MAX_NAMED_IN_DIFF = 5000


class Changes(NamedTuple):
    lines: tuple[str, ...]  # one for each file and commit; none if nothing changed
    diff: bytes


def shown(path: str) -> str:
    name = visible(path).replace("\n", "<U+000A>")
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME // 2]}…{name[-_MAX_NAME // 2 :]}"


def shortened(lines: Sequence[str], noun: str) -> list[str]:
    rest = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], *([f"and {count(rest, f'more {noun}')}"] if rest > 0 else [])]


def commit_lines(history: History) -> list[str]:
    lines = [
        f"commit {name}{f' in {shown(folder)}' if folder else ''}: {visible(one_line(subject, 120))}"
        for folder, name, subject in history.commits
    ]
    return shortened(lines, "commit")


def describe(git: Git, history: History) -> Changes:
    changes = _worth_listing(history)
    secret = {change.path for change in changes if _is_secret(change.path, history)}
    blobs = {side.blob for c in changes if c.path in secret for side in (c.old, c.new) if side}
    secret |= {c.path for c in changes if not c.old and c.new and c.new.blob in blobs}  # moved or copied
    compared = _affordable(git, [c for c in changes if c.path not in secret and not c.path.endswith("/")])

    patch, counts, origins = _compare(git, compared)
    renamed = set(origins.values())
    lines = []
    for change in changes[: _MAX_NAMED_IN_DIFF + len(renamed)]:
        path = change.path
        if change.new or path not in renamed:
            notes = ["content not shown" if path in secret else counts.get(change, ""), _mode_note(change)]
            title = f"{_verb(change)} {shown(path)}"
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
    return Changes((*listed, *shortened(uncovered, "such file"), *commit_lines(history)), patch)


def _worth_listing(history: History) -> list[Change]:
    """Edits first, and the top of the tree first: a thousand new files must not bury the Makefile."""
    implied = history.occupied | {folder for path in history.steps for folder in parents(path)}
    changes = [
        c for steps in history.steps.values() for c in steps if c.path not in implied or (c.old and c.new)
    ]
    crowds = Counter(os.path.dirname(change.path) for change in changes)

    def rank(change: Change) -> tuple[bool, bool, int, str]:
        crowded = crowds[os.path.dirname(change.path)] > MAX_LISTED
        return crowded, not (change.old and change.new), change.path.count("/"), change.path

    return sorted(changes, key=rank)


def _is_secret(path: str, history: History) -> bool:
    """A plain folder has no ignore rules to say what its .env is."""
    name = os.path.basename(path)
    is_env = f"{name}.".startswith(".env.") and not name.endswith(
        (".example", ".sample", ".template", ".dist")
    )
    return is_env or path in history.ignored


def _affordable(git: Git, changes: list[Change]) -> list[Change]:
    changes = changes[:_MAX_COMPARED]
    blobs = [side.blob for change in changes for side in (change.old, change.new) if side]
    asked = "".join(f"{blob}\n" for blob in blobs).encode()
    rows = git.run("cat-file", "--batch-check=%(objectsize)", feed=asked).splitlines()
    sizes = {blob: int(row) for blob, row in zip(blobs, rows, strict=True) if row.isdigit()}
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


def _verb(change: Change) -> str:
    return "added" if not change.old else "changed" if change.new else "deleted"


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
