"""git's switch, checkout and branch, for a repository whose configuration is read-only.

Usage: git.py REAL_GIT FOLDER ARGUMENTS. Git does the work, and is kept from recording upstreams. Those are
left as wishes in FOLDER, which git includes at once and `policy/upstreams` makes lasting.
"""

import os
import re
import subprocess
import sys
import zlib
from itertools import takewhile

_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def wishes_of(git: str, folder: str) -> str:
    return f"{folder}/{zlib.crc32(os.fsencode(git)):08x}"


class Git:
    def __init__(self, start: list[str], folder: str) -> None:
        self.start = start
        common = os.path.realpath(self.ask("rev-parse", "--path-format=absolute", "--git-common-dir"))
        self.read_only = os.path.exists(config := f"{common}/config") and not os.access(config, os.W_OK)
        self._wishes = wishes_of(common, folder)

    def ask(self, *words: str) -> str:
        done = subprocess.run([*self.start, *words], stdin=subprocess.DEVNULL, capture_output=True)
        return "" if done.returncode else os.fsdecode(done.stdout).strip()

    def branches(self) -> list[str]:
        return self.ask("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()

    def current(self) -> str:
        return self.ask("branch", "--show-current")

    def create(self, command: str, words: list[str], names: list[str]) -> int:
        options = list(takewhile("--".__ne__, words))
        tracks = [word for word in options if re.fullmatch("-t|--track(=.*)?", word)]
        words = ["--no-track" if word in tracks else word for word in words]
        before = self.branches()
        if code := subprocess.call([*self.start, "-c", "branch.autoSetupMerge=false", command, *words]):
            return code
        branch = next(iter(names), "") if command == "branch" else self.current()
        if (
            branch
            and (branch not in before or {"-B", "-C", "-f"} & {*options})
            and "--no-track" not in options
        ):
            made = self.ask("reflog", "show", "-1", "--format=%gs", f"refs/heads/{branch}", "--")
            if start := re.fullmatch("branch: (?:Created from|Reset to) ([^-].*)", made):
                ref = self.ask("rev-parse", "--symbolic-full-name", start[1])
                if tracks or ref.startswith("refs/remotes/"):
                    self.follow(branch, ref)
        return 0

    def rename(self, words: list[str], names: list[str], copy: bool) -> int:
        old, new = [self.current(), *names][-2:]
        kept = {key: self.ask("config", f"branch.{old}.{key}") for key in ("remote", "merge")}
        argv, env = [*self.start, "branch", *words], os.environ | {"LC_ALL": "C"}
        done = subprocess.run(argv, env=env, stderr=subprocess.PIPE)
        if b"but update of config-file failed" not in done.stderr:  # its last step
            sys.stderr.buffer.write(done.stderr)
            return done.returncode
        was = self.ask("config", f"branch.{old}.was") or old
        self.ask("config", "--file", self._wishes, "--remove-section", f"branch.{old}" * (not copy))
        return self.wish(new, was=new if copy else was, **kept)

    def follow(self, branch: str, ref: str) -> int:
        if ref.startswith("refs/heads/"):
            return self.wish(branch, remote=".", merge=ref)
        for remote in self.ask("remote").split():
            if ref.startswith(prefix := f"refs/remotes/{remote}/"):
                return self.wish(branch, remote=remote, merge=f"refs/heads/{ref.removeprefix(prefix)}")
        print("fatal: the requested upstream branch does not exist", file=sys.stderr)
        return 128

    def wish(self, branch: str, **values: str) -> int:
        os.makedirs(os.path.dirname(self._wishes), exist_ok=True)
        values = {"was": self.ask("config", f"branch.{branch}.was") or branch} | values
        self.ask("config", "--file", self._wishes, "--remove-section", f"branch.{branch}")
        for key, value in values.items():
            if value:
                self.ask("config", "--file", self._wishes, f"branch.{branch}.{key}", value)
        return 0


def main(program: str, folder: str, *given: str) -> int:
    at = 0
    while at < len(given) and given[at].startswith("-"):
        at += 1 + (given[at] in _VALUED)
    command, *words = given[at:] or [""]
    if (
        command not in ("switch", "checkout", "branch")
        or not (git := Git([program, *given[:at]], folder)).read_only
    ):
        os.execv(program, [program, *given])
    if command == "branch":
        words = [part for word in words for part in re.split("(?<=^--set-upstream-to)=", word)]
    names, options = [word for word in words if word[:1] != "-"], {*words} if command == "branch" else set()
    if options & {"-m", "-M", "--move", "-c", "-C", "--copy"} and names:
        return git.rename(words, names, copy=bool(options & {"-c", "-C", "--copy"}))
    if options & {"-u", "--set-upstream-to"} and names:
        return git.follow([*names, git.current()][1], git.ask("rev-parse", "--symbolic-full-name", names[0]))
    if "--unset-upstream" in options:
        return git.wish([*names, git.current()][0])
    return git.create(command, words, names)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
