"""A workspace with a checkpoint store, and a view of its files that owes nothing to git."""

import os
import stat
import subprocess

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.journal.changes import Span
from claude_mail.workspace.checkpoints.store import Store


class Workspace:
    """The caller points HOME at a scratch folder."""

    def __init__(self, folder, env_file="settings/.env", state="state"):
        self.root = folder / "work"
        self.root.mkdir(exist_ok=True)
        values = {"MAIL_ADDRESS": "bot@example.org", "STATE_DIR": str(folder / state)}
        self.settings = Settings(Identity("default", folder / env_file, "default"), values, {})
        self.store = Store(self.settings, self.root)

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, content="text\n", mode=None):
        file = self / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode:
            file.chmod(mode)

    def sh(self, script):
        environ = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            environ |= {f"GIT_{role}_NAME": "Ana", f"GIT_{role}_EMAIL": "ana@example.org"}
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=environ, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, folder="."):
        self.sh(f"cd {folder}; git init -q; git add -A; git commit -qm Start")

    def run(self, work):
        """A shell script or a function, between two checkpoints. Returns the spans."""
        before = self.store.take()
        self.sh(work) if isinstance(work, str) else work()
        return [Span(before, self.store.take(closing=True))]

    def lines(self, spans):
        return list(self.store.changes(spans).lines)

    def tree(self):
        return tree(self.root)


def tree(root):
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for name in folders + files:
            path = os.path.join(folder, name)
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = (oct(mode), content)
    return found
