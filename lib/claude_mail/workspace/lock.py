"""In one workspace only one thread at a time edits or runs commands.

The lock is on the folder itself, so it leaves no file and binds other identities and `claude-mail undo`
too. The folders above are locked shared, so a workspace also waits for one that contains it. Parts of one
repository share its index and branches, and so wait for each other.
"""

import fcntl
import os
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from claude_mail.journal import lock


def take(workspace: Path, halt: threading.Event) -> ExitStack | None:
    """Closing the result gives the lock up. There is none if `halt` came first."""
    workspace.mkdir(parents=True, exist_ok=True)
    wanted = [(workspace, fcntl.LOCK_EX), *((folder, fcntl.LOCK_SH) for folder in workspace.parents)]
    top = next((folder for folder, _ in wanted if os.path.lexists(folder / ".git")), workspace)
    if top != workspace and not Path.home().resolve().is_relative_to(top):
        wanted.append((top / ".git", fcntl.LOCK_EX))
    while not halt.is_set():
        with ExitStack() as locks:
            if all(_lock(locks, folder, mode) for folder, mode in wanted):
                return locks.pop_all()
        halt.wait(0.05)
    return None


def _lock(locks: ExitStack, folder: Path, mode: int) -> bool:
    with suppress(PermissionError):  # a folder that we cannot list is nobody's workspace
        descriptor = os.open(folder, os.O_RDONLY)
        locks.callback(os.close, descriptor)
        return lock.take(descriptor, mode)
    return True
