"""The files that a request put into git, where no checkpoint of the workspace need ever have seen them."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_mail.workspace.checkpoints.git import Git, GitFailed
from claude_mail.workspace.checkpoints.gitfolder import ID, STASH_LOG, GitFolder, by_repository
from claude_mail.workspace.checkpoints.history import History

_PROSE = rb"(?mi)^([0-9a-f]+) (.+\.(?:md|mdc|markdown|txt))$"
_MOST_BYTES = 1_000_000  # of one file


def new_texts(git: Git, workspace: Path, history: History) -> Iterator[tuple[str, bytes]]:
    """The path and content of each file of prose that a ref or the stash leads to, and none did before."""
    for folder in by_repository((steps[-1] for steps in history.git_steps.values()), history.gits):
        now = GitFolder(git, history.copies, history.afters[-1], folder)
        old, new = _tips(history.first(folder)), _tips(now)
        asked = "".join((*(f"{tip}\n" for tip in new - old), *(f"^{tip}\n" for tip in old))).encode()
        with suppress(GitFailed):
            variables = now.variables(workspace)
            listing = (
                "rev-list",
                "--objects",
                f"--filter=blob:limit={_MOST_BYTES}",
                "--ignore-missing",
                "--stdin",
            )
            found = re.findall(_PROSE, git.run(*listing, feed=asked, **variables)) if new - old else []
            blobs = b"".join(blob + b"\n" for blob, _ in found)
            output = io.BytesIO(
                git.run("cat-file", "--batch=%(objectsize)", feed=blobs, **variables) if found else b""
            )
            for _, name in found:
                if (size := output.readline().strip()).isdigit():
                    yield folder.partition(".git/")[0] + os.fsdecode(name), output.read(int(size) + 1)[:-1]


def _tips(git: GitFolder) -> set[str]:
    return set(ID.findall(" ".join((*git.refs.values(), git.text(STASH_LOG))))) - {"0" * 40}
