"""Git LFS keeps large files apart from git's objects, so they travel apart too. No server is asked."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from claude_mail.text import count
from claude_mail.workspace.checkout import disk
from claude_mail.workspace.checkout.git import InertGit
from claude_mail.workspace.checkout.source import Source


def fill(source: Source, git: InertGit, folder: Path) -> list[str]:
    """Turn a new clone's pointers into files. Returns what is missing."""
    rules = ("grep", "--cached", "--quiet", "-F", "filter=lfs", "--", ":(glob)**/.gitattributes")
    if git.attempt(*rules).returncode:
        return []
    if not source.has_lfs:
        return ["the LFS files, since git-lfs is not on PATH"]
    names = [row.partition(" ")[0] for row in git.ask("lfs", "ls-files", "--long").split("\n") if row]
    there = {name: file for name in names if (file := _place(source.lfs, name)).is_file()}
    disk.need(folder, 2 * sum(map(disk.size, there.values())))
    for name, file in there.items():
        disk.copy([file], _place(folder / "lfs", name).parent)
    git.run("lfs", "checkout")
    absent = sum(name not in there for name in names)
    return [f"{count(absent, 'LFS file')} that the desk has not fetched"] * bool(absent)


def bring_home(source: Source, folder: Path) -> None:
    """Those that the thread added. Each is filed under what it holds, whatever a run has named it."""
    stored = disk.walk(folder / "lfs/objects") if disk.is_direct(folder, "lfs/objects") else ()
    for entry in stored:
        is_object = entry.is_file(follow_symlinks=False) and re.fullmatch("[0-9a-f]{64}", entry.name)
        if is_object and not _place(source.lfs, entry.name).exists():
            source.lfs.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=source.lfs) as staging:
                disk.copy([Path(entry.path)], Path(staging))
                with open(copy := Path(staging, entry.name), "rb") as file:
                    target = _place(source.lfs, hashlib.file_digest(file, "sha256").hexdigest())
                target.parent.mkdir(parents=True, exist_ok=True)
                os.rename(copy, target)


def _place(storage: Path, name: str) -> Path:
    return storage / "objects" / name[:2] / name[2:4] / name
