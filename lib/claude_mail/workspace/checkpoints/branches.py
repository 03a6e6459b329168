"""Which of a run's changes to repositories undo takes back.

Objects come back, and only a damaged one is taken away. A branch goes back unless a commit of the run's on it
was pushed or built on. `HEAD`, the index and the checked-out branch go back together or not at all.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_mail.workspace.checkpoints.git import Git, GitFailed
from claude_mail.workspace.checkpoints.gitfolder import (
    ID,
    PACKED,
    REMOTES,
    STASH,
    STASH_LOG,
    STORED,
    GitFolder,
    Names,
    by_repository,
    is_damaged,
    is_ref,
    literal,
    shared_by,
    value,
)
from claude_mail.workspace.checkpoints.gitlines import title
from claude_mail.workspace.checkpoints.history import History, shown
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot

_ANYTHING = literal("")  # as the `new` side of a change: whatever is there may be replaced


class Branches:
    def __init__(self, git: Git, workspace: Path, history: History, now: Snapshot, due: list[Change]) -> None:
        """`due` are the steps in repositories' own folders whose result is still there."""
        self._git, self._workspace, self._history, self._now = git, workspace, history, now
        last = [steps[-1] for steps in history.git_steps.values()]
        self._steps = by_repository(last, history.gits)
        self._due: dict[str, Names] = defaultdict(dict, by_repository(due, history.gits))
        self._folders = {folder: GitFolder(git, history.copies, now, folder) for folder in history.gits}
        self._since = {step.path for step in last if step.path in history.since(step, now)}
        if last:
            later = history.since(max(last, key=history.ends.__getitem__), now)
            self._since |= later.keys() - history.git_steps.keys()
        self._left: dict[str, dict[str, str]] = defaultdict(dict)
        self.staying: set[str] = set()  # commits

    @property
    def left(self) -> dict[str, str]:
        """With the reasons."""
        return {what: why for reasons in self._left.values() for what, why in reasons.items()}

    def objects(self) -> list[Change]:
        """These must be back before `rest` is called, which asks git what leads to what."""
        stored = (c for names in self._due.values() for name, c in names.items() if STORED.match(name))
        return [change for change in stored if change.old or self._is_damaged(change)]

    def rest(self, files_left: bool) -> Iterator[Change]:
        folders = sorted(self._steps)
        for folder in folders:
            self._hold_back(folder)
        for folder in folders:
            self._keep_together(folder)
        made: tuple[str, ...] = ()
        for folder in folders:
            if folder.startswith(made):
                self._left.pop(folder, None)
            elif (top := self._steps[folder].get("")) and not top.old:
                made += (folder,)
                yield from self._whole(folder)
            else:
                yield from self._stash(folder, files_left)
                yield from self._rescue(folder)
                yield from self._files(folder)

    def _is_damaged(self, added: Change) -> bool:
        """Git would stumble over it, and never write that object again."""
        place = self._history.copies.places.get(added.new.blob) if added.new else None
        return bool(place and is_damaged(added.path, self._history.copies.chunks(place)))

    def _leave(self, folder: str, name: str, reason: str) -> None:
        self._due[folder].pop(name, None)
        self._due[folder].pop(f"logs/{name}", None)
        self._left[folder][title(folder, name)] = reason
        tip, old = self._folders[folder].refs.get(name, ""), value(self._steps[folder][name].old)
        self.staying |= self._made(folder, tip, {old})

    def _hold_back(self, folder: str) -> None:
        """Refs that others rely on by now."""
        due, refs = self._due[folder], self._folders[folder].refs
        for name, step in self._steps[folder].items():
            if step.new and name.removeprefix("logs/").startswith(REMOTES):
                due.pop(name, None)  # it says what the remote has
            elif is_ref(name) and name not in due and not name.startswith((REMOTES, STASH)):
                due.pop(f"logs/{name}", None)
                if refs.get(name, "") != value(step.old):
                    self._leave(folder, name, "it has changed since")
        moving = [name for name in due if is_ref(name) and name != STASH]
        others = {refs[name] for name in refs.keys() - {*moving, STASH}}
        for name in moving:
            new, old = value(due[name].new), value(due[name].old)
            if (made := self._made(folder, new, {old})) and made != self._made(folder, new, {old, *others}):
                self._leave(folder, name, "the run's commits were pushed or built on")
        tables = [name for name in self._steps[folder] if name.startswith("reftable/")]
        if tables and any(path.startswith(f"{folder}reftable/") for path in self._since):
            for name in (*tables, "index"):
                due.pop(name, None)
            self._left[folder][f"{shown(folder)}reftable/"] = "its branches have changed since"

    def _keep_together(self, folder: str) -> None:
        due, shared = self._due[folder], shared_by(folder)
        branch = self._folders[folder].branch
        target = value(due["HEAD"].old).removeprefix("ref: ") if "HEAD" in due else branch
        stuck = target in self._steps.get(shared, ()) and target not in self._due[shared]
        if stuck or self._since & {f"{folder}HEAD", f"{folder}index", shared + branch, shared + target}:
            for place, name in ((shared, branch), (folder, "HEAD")):
                if name in self._due[place] and self._due[place][name].new:
                    self._leave(place, name, "the repository has been pushed or worked in since")
            if "index" in due and due["index"].new:
                del due["index"]

    def _whole(self, top: str) -> Iterator[Change]:
        """A repository that the run made goes, with all that git has noted in it since, or stays whole."""
        self._left.pop(top, None)
        steps, due = self._history.git_steps, self._due[top]
        refs = [name for name in self._folders[top].refs if not name.startswith(REMOTES)]
        if top not in self._now.copies:
            return
        worked_in = any(path.startswith((f"{top}index", f"{top}reftable/")) for path in self._since)
        if worked_in or any(ref not in due or len(steps[top + ref]) > 1 for ref in refs):
            self._left[top][shown(top)] = "the repository has been pushed or worked in since"
        elif "deleted" in self._history.uncovered.values():
            self._left[top][shown(top)] = "it may be the only copy of something that undo cannot put back"
        else:
            for folder, listed in self._now.copies.items():
                names = self._history.copies.listing(listed) if folder.startswith(top) else ()
                yield from (Change(folder + name, None, _ANYTHING) for name in names)

    def _stash(self, folder: str, files_left: bool) -> Iterator[Change]:
        """If it cannot simply go back, what the run dropped is put below what it holds now.

        Where a file was left alone, a stash that the run made may be all that remains of its old content.
        """
        step, due = self._steps[folder].get(STASH_LOG), self._due[folder]
        if not step or (STASH_LOG in due and not files_left):
            return
        due.pop(STASH, None)
        due.pop(STASH_LOG, None)
        was, now = (
            {row.partition(" ")[2].partition(" ")[0]: row for row in text.splitlines(True)}
            for text in (self._text(step.old), self._folders[folder].text(STASH_LOG))
        )
        if lost := {commit: row for commit, row in was.items() if commit not in now}:
            yield Change(step.path, literal("".join((lost | now).values())), _ANYTHING)
            yield Change(folder + STASH, literal(f"{[*lost, *now][-1]}\n"), _ANYTHING)

    def _rescue(self, folder: str) -> Iterator[Change]:
        """A branch that stays may have lost commits to the run. They come back under another name."""
        going_back = {name: value(change.old) for name, change in self._due[folder].items() if is_ref(name)}
        tips = {*(self._folders[folder].refs | going_back).values()}
        for name in self._steps[folder]:
            old = value(self._history.git_steps[folder + name][0].old)
            if name.startswith("refs/heads/") and old not in tips and self._commits(folder, old, tips):
                yield Change(f"{folder}{name}-{old[:8]}", literal(f"{old}\n"), None)

    def _files(self, folder: str) -> Iterator[Change]:
        due, now = self._due[folder], self._folders[folder]
        log = due.get("logs/HEAD")
        is_whole = not any(c.old and STORED.match(name) for name, c in self._due[shared_by(folder)].items())
        if log and log.new and is_whole and self._text(log.new).startswith(self._text(log.old)):
            del due["logs/HEAD"]  # so the commits that are taken back can still be found there
        gone = {name for name, change in due.items() if is_ref(name) and not change.old}
        if (due.pop(PACKED, None) or gone) and (packed := now.packed_without(gone)) != now.text(PACKED):
            yield Change(folder + PACKED, literal(packed), _ANYTHING)
        yield from (change for name, change in due.items() if not STORED.match(name))

    def _text(self, entry: Entry | None) -> str:
        copies = self._history.copies
        return os.fsdecode(copies.content(entry.blob)) if entry and entry.blob in copies.places else ""

    def _made(self, folder: str, tip: str, without: set[str]) -> set[str]:
        made = {name for _, name, _ in self._history.commits}
        return made and made & self._commits(folder, tip, without)

    def _commits(self, folder: str, tip: str, without: set[str]) -> set[str]:
        """Those that `tip` leads to, and none of the others does."""
        if ID.fullmatch(tip):
            asked = "".join((f"{tip}\n", *(f"^{other}\n" for other in without if ID.fullmatch(other))))
            with suppress(GitFailed):
                rows = self._git.run(
                    *("rev-list", "--ignore-missing", "--stdin"),
                    feed=asked.encode(),
                    **self._folders[folder].variables(self._workspace),
                )
                return {row[:8] for row in rows.decode().split()}
        return set()
