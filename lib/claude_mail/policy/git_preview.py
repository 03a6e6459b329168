"""What the owner should see before approving a git command: remote, commits, hooks and configuration.

The agent may have written the repository, so git is asked only things that make it run nothing.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from claude_mail import process
from claude_mail.config import places
from claude_mail.config.settings import Settings
from claude_mail.policy import shell
from claude_mail.policy.paths import inside, real
from claude_mail.text import count

MAX_COMMITS = 20
MAX_HOOK = 4000
MAX_COMMANDS = 10
# No transport, so a partial clone fetches nothing; no replacements, so a commit is shown as it is.
_INERT = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
_ORDINARY = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|user\.(name|email)|remote\..*\.(url|fetch)|branch\..*\.(remote|merge|rebase|vscode-merge-base)"
)
_VALUED = ("-o", "--push-option", "--receive-pack", "--exec")
_MANY = {"--all": "--branches", "--branches": "--branches", "--mirror": "--all", "--tags": "--tags"}


def describe(script: str, workspace: str, settings: Settings) -> tuple[tuple[str, ...], str]:
    """The lines to show, and a digest of all that they rest on. Both are empty if it does not run git."""
    lines: list[str] = []
    seal = hashlib.sha256()
    found = list(dict.fromkeys(_git_commands(script, workspace)))
    for folder, options, push in found[:MAX_COMMANDS]:
        repository = _Repository(folder, options, workspace, settings)
        lines += repository.describe(push)
        seal.update(repository.seal.digest())
    if len(found) > MAX_COMMANDS:
        lines.append(f"{count(len(found) - MAX_COMMANDS, 'more git command')} not described")
    shown = (re.sub(r"(?<=://)[^/@\s]+@", "[hidden]@", settings.redact(line)) for line in lines)
    return tuple(dict.fromkeys(shown)), seal.hexdigest() if lines else ""


def _git_commands(script: str, folder: str) -> Iterator[tuple[str, tuple[str, ...], tuple[str, ...]]]:
    """Each one's folder, the options that choose its repository, and its words if it is a push."""
    for words in shell.commands(script):
        if words[0] in ("cd", "pushd"):
            folder = os.path.join(folder, os.path.expanduser(words[-1] if words[1:] else "~"))
        elif words[0] == "git":
            options, rest = shell.split_git(words)
            chosen = []
            for option, value in zip(options, [*options[1:], ""], strict=False):
                if option in ("-C", "--git-dir"):
                    chosen += [option, os.path.expanduser(value)]
                elif option.startswith("--git-dir="):
                    chosen.append(option)
            yield folder, tuple(chosen), tuple(rest) if rest[:1] == ["push"] else ()


class _Repository:
    def __init__(self, folder: str, options: tuple[str, ...], workspace: str, settings: Settings) -> None:
        self.seal = hashlib.sha256()
        self._argv = ["git", "--no-pager", "-c", "core.fsmonitor=false", "-C", folder, *options]
        self._env = process.environment(settings) | _INERT
        self._workspace, self._private = workspace, [*settings.private_paths]
        if inside(real(home := Path.home()), workspace):
            self._private += (Path(real(path)) for path in places.hidden_in(home))

    def describe(self, push: tuple[str, ...]) -> list[str]:
        hooks = self._git("rev-parse", "--path-format=absolute", "--git-path", "hooks")
        if not hooks:
            return (
                ["No repository could be read there, so its remote and commits are unknown"] if push else []
            )
        fields = self._git("config", "--list", "--show-scope", "--null").split("\0")
        entries = [
            (scope, *e.partition("\n")[::2]) for scope, e in zip(fields[::2], fields[1::2], strict=False)
        ]
        lines = self._push(push, {key: value for _, key, value in entries}) if push else []
        own = self._git("config", "--list", "--no-includes", "--null").split("\0")
        for scope, key, value in entries:
            if scope in ("local", "worktree") and not re.fullmatch(_ORDINARY, key):
                # An include can name any file, and many files of credentials parse as configuration.
                known = f"{key}\n{value}" in own or key in own
                secret = key.endswith("extraheader")
                lines.append(
                    f"Git setting: {key}" + (f" = {value}" if known and not secret else " (not shown)")
                )
        return lines + list(self._hooks(Path(hooks)))

    def _push(self, words: tuple[str, ...], config: dict[str, str]) -> list[str]:
        named = [w for before, w in pairwise(words) if w[:1] != "-" and before not in _VALUED]
        branch = self._git("symbolic-ref", "--short", "--quiet", "HEAD")
        usual = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
        given = [word.removeprefix("--repo=") for word in words if word.startswith("--repo=")]
        remote = next(iter(named or given or [config[key] for key in usual if key in config]), "origin")
        urls = self._git("remote", "get-url", "--push", "--all", "--", remote)
        urls = urls or self._git("ls-remote", "--get-url", "--", remote)
        lines = [
            f"Remote: {remote} ({url})" if url != remote else f"Remote: {url}" for url in urls.split("\n")
        ]
        if "--delete" in words or "-d" in words:
            return lines
        many = [_MANY[word] for word in words if word in _MANY]
        sources = [spec.lstrip("+").partition(":")[0] for spec in named[1:]] or ["HEAD"] * (not many)
        tips = self._git("rev-parse", "--revs-only", *many, *(s for s in sources if s[:1] not in "-")).split()
        if not tips:
            return lines
        log = ("log", "--no-show-signature", "--no-notes", "--no-color", "--format=%h %s")
        new = self._git(*log, *tips, "--not", f"--remotes={remote}", "--").splitlines()
        origin = f" from {branch}" if sources == ["HEAD"] and branch else ""
        if not new:
            return [*lines, f"No new commits{origin}; the newest is {self._git(*log, '-1', *tips, '--')}"]
        lines += [f"{count(len(new), 'commit')}{origin}:", *new[:MAX_COMMITS]]
        return lines + [f"and {len(new) - MAX_COMMITS:,} more"] * (len(new) > MAX_COMMITS)

    def _hooks(self, folder: Path) -> Iterator[str]:
        for hook in sorted(folder.glob("*")):
            with suppress(OSError):
                if hook.suffix == ".sample" or not hook.is_file() or not os.access(hook, os.X_OK):
                    continue
                with hook.open("rb") as file:
                    start = file.read(MAX_HOOK + 1)
                    self.seal.update(start + hashlib.file_digest(file, "sha256").digest())
                target = real(hook)
                if not inside(target, self._workspace) or any(inside(target, str(p)) for p in self._private):
                    yield f"Hook {hook.name}: {target}"
                else:
                    rest = "\n(it goes on: read it before you approve)" * (len(start) > MAX_HOOK)
                    yield f"Hook {hook.name}:\n{start[:MAX_HOOK].decode(errors='replace').rstrip()}{rest}"

    def _git(self, *words: str) -> str:
        done = process.ask([*self._argv, *words], self._env)
        self.seal.update(done.stdout + b"\0")
        return "" if done.code else done.stdout.decode(errors="replace").rstrip("\n")
