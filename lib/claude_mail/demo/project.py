"""The demo's workspace: a tiny repository with one commit that its remote, a local bare one, lacks."""

import subprocess
from pathlib import Path


class SampleProject:
    def __init__(self, folder: Path, remote: Path, environ: dict[str, str]) -> None:
        self._folder, self._remote, self._environ = folder, remote, environ
        (folder / "README.md").write_text("# hello\n\nA script that greets whoever runs it.\n")
        (folder / "hello.py").write_text('import getpass\n\nprint(f"Hello, {getpass.getuser()}!")\n')
        try:
            self._make_history()
            self.has_git = True
        except (OSError, subprocess.CalledProcessError):  # a Mac has a `git` even where none is installed
            self.has_git = False

    def pushes(self) -> int:
        """How many the remote has taken since the demo began, by its own log."""
        return len(self._git("-C", self._remote, "reflog", "main").splitlines()) - 1

    def _make_history(self) -> None:
        self._git("init", "--bare", self._remote)
        self._git("-C", self._remote, "config", "core.logAllRefUpdates", "true")
        self._git("init", "--initial-branch=main")
        self._git("remote", "add", "origin", self._remote)
        self._commit("README.md", "Say what this is")
        self._git("push", "--set-upstream", "origin", "main")
        self._commit("hello.py", "Greet the user by name")

    def _commit(self, file: str, subject: str) -> None:
        self._git("add", file)
        self._git("-c", "user.name=Ana", "-c", "user.email=ana@home.example", "commit", "-m", subject)

    def _git(self, *args: str | Path) -> bytes:
        command = ["git", *map(str, args)]
        return subprocess.check_output(
            command, cwd=self._folder, env=self._environ, stderr=subprocess.DEVNULL
        )
