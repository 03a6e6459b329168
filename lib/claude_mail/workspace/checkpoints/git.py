"""Git's plumbing, on a repository of our own. No configuration is read but ours, so nothing else runs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from claude_mail.config import atomic
from claude_mail.errors import Problem
from claude_mail.text import one_line

TIME_LIMIT = 900  # seconds for one command: a first checkpoint reads every file
_CONFIG = (
    "core.fileMode=true",
    "core.symlinks=true",
    "core.precomposeUnicode=false",
    "core.protectNTFS=false",  # these two refuse names that are ordinary here
    "core.protectHFS=false",
    "core.looseCompression=1",
)
# Outranks every .gitattributes, so that content goes in and comes out byte for byte.
_ATTRIBUTES = "* -text -ident -filter !eol !working-tree-encoding !diff\n"


class NoCheckpoint(Problem):
    """A checkpoint cannot be taken or is no longer kept. The message is the reason."""


class GitFailed(NoCheckpoint):
    """Git ran and gave up."""


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


class Git:
    def __init__(self, folder: Path, workspace: Path, search_path: str) -> None:
        self.folder = folder
        # A `git` inside the workspace is one that the agent could have written.
        places = [Path(place) for place in search_path.split(os.pathsep) if os.path.isabs(place)]
        found = (shutil.which("git", path=place) for place in places)
        programs = (git for git in found if git and not Path(git).resolve().is_relative_to(workspace))
        self._program = next(programs, "")
        if not self._program:
            raise NoCheckpoint("git is not on PATH: install it, or add its folder to AGENT_PATH")

    def create(self) -> None:
        attributes = self.folder / "info" / "attributes"
        if attributes.exists():
            return
        shutil.rmtree(self.folder, ignore_errors=True)  # whatever a kill left of an earlier try
        attributes.parent.mkdir(parents=True)
        self.run("init", "--quiet", "--bare", "--template=")
        atomic.write(attributes, _ATTRIBUTES.encode())

    def start(self, *args: str, tree: str = "", **variables: str) -> subprocess.Popen[bytes]:
        """`tree` is the folder to work on, if the command needs one."""
        environ = {
            "GIT_DIR": str(self.folder),
            "GIT_CONFIG_NOSYSTEM": "1",  # and with no HOME, there is none of the user's either
            "GIT_ATTR_NOSYSTEM": "1",
            "LC_ALL": "C",
            **({"GIT_WORK_TREE": tree} if tree else {}),
            **variables,
        }
        command = [self._program, *(word for item in _CONFIG for word in ("-c", item)), *args]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=tree or self.folder, env=environ, stdin=pipe, stdout=pipe, stderr=pipe
        )

    def run(
        self, *args: str, feed: bytes = b"", tree: str = "", may_find_nothing: bool = False, **variables: str
    ) -> bytes:
        with self.start(*args, tree=tree, **variables) as child:
            try:
                output, errors = child.communicate(feed, TIME_LIMIT)
            except subprocess.TimeoutExpired:
                raise NoCheckpoint(f"git took over {TIME_LIMIT} s: choose a smaller WORKSPACE") from None
            finally:
                child.kill()
        if child.returncode and not (child.returncode == 1 and may_find_nothing):
            raise GitFailed(f"git failed: {one_line(errors.decode(errors='replace'), 300)}")
        return output

    def folder_for(self, config: bytes) -> str:
        """A GIT_DIR of ours in which to read a repository with that configuration: its ids may be longer."""
        if not re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", config):
            return str(self.folder)
        folder = str(self.folder / "sha256")
        self.run("init", "--quiet", "--bare", "--template=", "--object-format=sha256", GIT_DIR=folder)
        return folder

    def sizes(self, blobs: list[str]) -> dict[str, int]:
        """Of those that are here."""
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        rows = self.run("cat-file", "--buffer", "--batch-check=%(objectsize)", feed=asked).splitlines()
        return {blob: int(row) for blob, row in zip(blobs, rows, strict=True) if row.isdigit()}

    def write_tree(self, index: Path) -> str:
        return self.run("write-tree", "--missing-ok", GIT_INDEX_FILE=str(index)).decode().strip()
