"""Makes git work whole, or not begin, where the sandbox keeps some of a repository read-only.

Usage: git.py REAL_GIT FOLDER ARGUMENTS. Git does the work, and is kept from recording upstreams. Those are
left as wishes in FOLDER, which git includes at once and `policy/upstreams` makes lasting. A command that
would have to change a read-only file, such as one in .vscode, is refused before it changes any other.
"""

import os
import re
import stat
import subprocess
import sys
import zlib
from itertools import takewhile

COMMANDS = ("branch", "checkout", "cherry-pick", "merge", "pull", "rebase", "revert", "stash", "switch")
_SPANS = {"merge": "HEAD...{}", "cherry-pick": "{}^!", "revert": "{}^!"}
_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def wishes_of(git: str, folder: str) -> str:
    return f"{folder}/{zlib.crc32(os.fsencode(git)):08x}"


class RealGit:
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

    def read_only_files(self, command: str, words: list[str], names: list[str]) -> list[str]:
        """Those that the command would change."""
        if command == "branch" or "--" in words or {"--abort", "--continue", "--skip"} & {*words}:
            return []
        if command == "stash":
            verb = "push" if not words or words[0].startswith("-") else words[0]
            span = "stash^..stash" if verb in ("pop", "apply") else "HEAD" * (verb in ("push", "save"))
        elif command == "pull":
            self.ask("fetch", *names)
            span = "HEAD...FETCH_HEAD"
        else:
            named = ["@{-1}"] if "-" in words else names or ["@{u}"] * (command in ("merge", "rebase"))
            commit = next(filter(None, map(self._commit, reversed(named))), "")
            span = commit and _SPANS.get(command, "HEAD..{}").format(commit)
        top = span and self.ask("rev-parse", "--show-toplevel")
        diff = (
            "diff",
            "--name-only",
            "-z",
            "--no-renames",
            "--no-relative",
            "--ignore-submodules",
            span,
            "--",
        )
        changed = self.ask(*diff).split("\0") if top else []
        return [name for name in changed if name and _is_read_only(f"{top}/{name}")]

    def _commit(self, name: str) -> str:
        """Or else that of the remote's branch which git would guess."""
        found = self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        return found or self.ask(
            "for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{name}"
        )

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

    def delete(self, words: list[str]) -> int:
        before, env = self.branches(), os.environ | {"LC_ALL": "C"}
        done = subprocess.run([*self.start, "branch", *words], env=env, stderr=subprocess.PIPE)
        sys.stderr.buffer.write(re.sub(rb"(?m)^\w+: .*config.file.*\n", b"", done.stderr))
        for branch in {*before} - {*self.branches()}:
            if self.ask("config", f"branch.{branch}.merge"):
                self.wish(branch)
        return done.returncode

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


def _is_read_only(path: str) -> bool:
    """Not by its mode, which does not stop git. What must not be created has a device in its place."""
    while os.path.islink(path) or not os.path.exists(path):
        path = os.path.dirname(path)
    mode = os.stat(path).st_mode
    return stat.S_ISCHR(mode) or (bool(mode & stat.S_IWUSR) and not os.access(path, os.W_OK))


def main(program: str, folder: str, *given: str) -> int:
    at = 0
    while at < len(given) and given[at].startswith("-"):
        at += 1 + (given[at] in _VALUED)
    command, *words = given[at:] or [""]
    if command not in COMMANDS:
        os.execv(program, [program, *given])
    if command == "branch":
        words = [part for word in words for part in re.split("(?<=^--set-upstream-to)=", word)]
    names, options = [word for word in words if word[:1] != "-"], {*words} if command == "branch" else set()
    git = RealGit([program, *given[:at]], folder)
    if files := git.read_only_files(command, words, names):
        cure = "Nothing was changed. Ask for this command to run outside the sandbox."
        print(f"fatal: it would change {', '.join(files[:5])}, which is protected. {cure}", file=sys.stderr)
        return 128
    if command not in ("branch", "checkout", "switch") or not git.read_only:
        os.execv(program, [program, *given])
    if options & {"-m", "-M", "--move", "-c", "-C", "--copy"} and names:
        return git.rename(words, names, copy=bool(options & {"-c", "-C", "--copy"}))
    if options & {"-d", "-D", "--delete"}:
        return git.delete(words)
    if options & {"-u", "--set-upstream-to"} and names:
        return git.follow([*names, git.current()][1], git.ask("rev-parse", "--symbolic-full-name", names[0]))
    if "--unset-upstream" in options:
        return git.wish([*names, git.current()][0])
    return git.create(command, words, names)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
