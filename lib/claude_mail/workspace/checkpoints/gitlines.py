"""What a run did to repositories, and what undo put back there, in words."""

import re
from collections.abc import Iterator

from claude_mail.text import count
from claude_mail.workspace.checkpoints.gitfolder import (
    ID,
    PACKED,
    REMOTES,
    STASH,
    STASH_LOG,
    STORED,
    TABLES,
    Names,
    by_repository,
    is_ref,
    value,
)
from claude_mail.workspace.checkpoints.history import History, shown
from claude_mail.workspace.checkpoints.snapshot import Change

_SETTINGS = re.compile(r"(config|commondir|gitdir|shallow|hooks/|info/(?!refs)|objects/info/alt).*(?<!/)")
_KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", STASH: "the stash", "HEAD": "the branch switch"}


def changed(history: History, moved: set[str]) -> list[str]:
    """Apart from the repositories that were merely `moved`."""
    whole = [Change(path, steps[0].old, steps[-1].new) for path, steps in history.git_steps.items()]
    made = {name for _, name, _ in history.commits}
    lines: list[str] = []
    for folder, names in by_repository(whole, history.gits).items():
        in_tables = history.changes_in_tables(folder) if TABLES in names else {}
        lines += _changed(folder, names | in_tables, made) if folder not in moved else ()
    return lines


def _changed(folder: str, names: Names, made: set[str]) -> Iterator[str]:
    if (top := names.get("")) and not (top.old and top.new):
        yield f"{top.verb} {shown(folder)} (a repository)"
        return
    for name, change in sorted(names.items()):
        was, now = _short(value(change.old)), _short(value(change.new))
        if name == "HEAD":
            yield f"switched from {was or 'nothing'} to {now or 'nothing'}{_where(folder)}"
        elif name == PACKED:
            yield f"changed {shown(change.path)} (damaged)"
        elif _SETTINGS.fullmatch(name):
            yield f"{change.verb} {shown(change.path)} (content not shown)"
        elif not is_ref(name) or name == STASH or (now and name.startswith(REMOTES)) or (was and now in made):
            continue
        elif was and now:
            yield f"moved {title(folder, name)} ({was} -> {now})"
        else:
            yield f"{change.verb} {title(folder, name)} ({was or now})"
    if STASH in names or STASH_LOG in names:
        yield f"changed {title(folder, STASH)}"
    if TABLES in names and not any(map(is_ref, names)):
        yield f"changed {shown(folder)}reftable/ (branches, commits or the stash)"
    elif "index" in names and "logs/HEAD" not in names and not any(map(is_ref, names)):
        yield f"changed {shown(folder)}index (what is staged)"
    if lost := _stored_files(names):
        yield f"changed {shown(folder)}objects/ ({count(lost, 'file')} of history deleted or repacked)"


def put_back(history: History, done: list[Change]) -> list[str]:
    return [line for item in sorted(by_repository(done, history.gits).items()) for line in _put_back(*item)]


def _put_back(folder: str, names: Names) -> Iterator[str]:
    if (top := names.get("")) and not (top.old and top.new):
        yield f"{'restored' if top.old else 'removed'} {shown(folder)} (a repository)"
        return
    for name, change in sorted(names.items()):
        if name == "HEAD":
            yield f"back on {_short(value(change.old))}{_where(folder)}"
        elif name == STASH_LOG:
            yield f"restored {title(folder, STASH)}"
        elif is_ref(name) and name != STASH:
            ref = title(folder, name)
            yield f"{ref} is back at {_short(value(change.old))}" if change.old else f"removed {ref}"
        elif _SETTINGS.fullmatch(name) or name == TABLES or (name in ("index", PACKED) and len(names) == 1):
            yield f"{'restored' if change.old else 'removed'} {shown(change.path)}"
    if objects := _stored_files(names):
        yield f"restored {count(objects, 'file')} of history{_where(folder)}"


def _stored_files(names: Names) -> int:
    """That were there before."""
    return sum(bool(STORED.match(name) and c.old and c.old.blob) for name, c in names.items())


def title(folder: str, ref: str) -> str:
    start = next((start for start in _KINDS if ref.startswith(start)), "")
    return f"{_KINDS.get(start, '')}{shown(ref[len(start) :])}{_where(folder)}"


def _short(ref: str) -> str:
    return (
        ref[:8] if ID.fullmatch(ref) else shown(ref.removeprefix("ref: ").removeprefix("refs/heads/"))[:100]
    )


def _where(folder: str) -> str:
    place = re.sub(r"(^|(?<=/))\.git/$", "", folder)
    return place and f" in {shown(place)}"
