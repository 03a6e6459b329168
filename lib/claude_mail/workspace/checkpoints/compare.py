"""What differs between two checkpoints, whether a path is in the tree or among the copies."""

import stat

from claude_mail.workspace.checkpoints.copies import Copies
from claude_mail.workspace.checkpoints.git import Git, split
from claude_mail.workspace.checkpoints.gitfolder import GitFolder, holder
from claude_mail.workspace.checkpoints.snapshot import Change, Entry, Snapshot, mode_of


def compare(git: Git, copies: Copies, old: Snapshot, new: Snapshot) -> dict[str, Change]:
    """Every difference in what the two hold, whether or not both cover the path."""
    found = _in_trees(git, old, new)
    for path, change in _in_copies(git, copies, old, new).items():
        other = found.get(path, change)  # it has moved from the one to the other
        found[path] = Change(path, change.old or other.old, change.new or other.new)
    return {path: change for path, change in found.items() if change.old != change.new}


def _in_trees(git: Git, old: Snapshot, new: Snapshot) -> dict[str, Change]:
    def entry(side: Snapshot, path: str, git_mode: str, blob: str) -> Entry | None:
        mode = int(git_mode, 8)
        if stat.S_ISREG(mode):
            return Entry(stat.S_IFREG | side.modes.get(path, mode_of(side.usual_mode, mode & 0o100)), blob)
        return Entry(mode, blob) if mode else None

    found = {}
    fields = split(git.run("diff-tree", "-r", "-z", old.tree, new.tree)) if old.tree != new.tree else []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = facts[1:].split()
        found[path] = Change(path, entry(old, path, old_mode, old_blob), entry(new, path, new_mode, new_blob))

    if chmodded := {path for path, _ in old.modes.items() ^ new.modes.items()} - found.keys():
        for row in split(git.run("ls-tree", "-r", "-z", new.tree)):
            facts, _, path = row.partition("\t")
            if path in chmodded:
                mode, _, blob = facts.split()
                found[path] = Change(path, entry(old, path, mode, blob), entry(new, path, mode, blob))

    for path, _ in old.folders.items() ^ new.folders.items():
        was, now = (Entry(side.folders[path]) if path in side.folders else None for side in (old, new))
        found[path] = Change(path, was, now)
    return found


def _in_copies(git: Git, copies: Copies, old: Snapshot, new: Snapshot) -> dict[str, Change]:
    """In a repository's own folder, refs and the index are compared by what they mean."""
    places = [{(folder, listed.place) for folder, listed in side.copies.items()} for side in (old, new)]
    folders = {folder for folder, _ in places[0] ^ places[1]}
    was, now = (
        {
            folder + name: Entry(stamp[0], blob)
            for folder in folders
            for name, (stamp, blob, _) in copies.listing(side.copies.get(folder)).items()
        }
        for side in (old, new)
    )
    gits = {*old.gits, *new.gits}
    touched = {path for path, _ in was.items() ^ now.items()}
    for folder in {holder(path, gits) for path in touched} - {""}:
        for side, entries in ((old, was), (new, now)):
            GitFolder(git, copies, side, folder).explain(entries, f"{folder}index" in touched)
    return {path: Change(path, was.get(path), now.get(path)) for path, _ in was.items() ^ now.items()}
