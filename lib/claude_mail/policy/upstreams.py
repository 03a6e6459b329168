"""Which branch follows which: what `inside/git.py` asked for goes into the repository's configuration.

The sandbox keeps that file read-only, and git gives up half way through a switch when it cannot write there.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from claude_mail.config.settings import Settings
from claude_mail.policy import git_files, tree
from claude_mail.policy.inside.git import wishes_of

_BRANCH = r'(?m)^\[branch "{}"\][ \t]*\n((?:(?![ \t]*\[).*\n)*)'
_NAME = r'[^\s"\\\0#;]+'


def includes(gits: list[str], folder: str) -> list[git_files.Entry]:
    """For git in the sandbox, which then sees each wish at once."""
    places = ((git, place) for git in gits for place in (git, f"{git}/worktrees/*"))
    return [
        (f"includeif.gitdir:{place}.path", wishes_of(git, folder)) for git, place in places if "\n" not in git
    ]


def waiting(gits: Iterable[str], folder: str) -> list[str]:
    return [git for git in gits if os.path.isfile(wishes_of(git, folder)) and os.path.isfile(f"{git}/config")]


def keep(git: str, folder: str, settings: Settings) -> None:
    """The wishes are a run's words: only a branch's name, its ref and a remote that is there are taken."""
    file = wishes_of(git, folder)
    asked = dict(git_files.parsed(tree.read(file, git_files.MAX_CONFIG), settings))
    # In place: a new file would not be under the mount that guards this one from running commands.
    with suppress(OSError), open(os.open(f"{git}/config", os.O_RDWR | os.O_NOFOLLOW), "r+b") as config:
        os.unlink(file)
        text = os.fsdecode(config.read()).removesuffix("\n") + "\n"
        for branch in dict.fromkeys(key.removeprefix("branch.").rpartition(".")[0] for key in asked):
            old, remote, ref = (asked.get(f"branch.{branch}.{key}", "") for key in ("was", "remote", "merge"))
            text = _follow(text, branch, old or branch, remote, ref)
        config.seek(0)
        config.write(os.fsencode(text))
        config.truncate()


def _follow(config: str, branch: str, old: str, remote: str, ref: str) -> str:
    """`config` with the section of `old` as that of `branch`, which follows `ref`, or else nothing."""
    if not re.fullmatch(_NAME, branch) or "\\\n" in config:  # a value that goes on could swallow a header
        return config
    earlier = "".join(re.findall(_BRANCH.format(re.escape(old)), config))
    lines = re.sub(r"(?im)^\s*(remote|merge)\s*=.*\n", "", earlier)
    if (remote == "." or f'\n[remote "{remote}"]' in config) and re.fullmatch(
        f"{_NAME} refs/{_NAME}", f"{remote} {ref}"
    ):
        lines += f"\tremote = {remote}\n\tmerge = {ref}\n"
    rest = re.sub(_BRANCH.format(f"(?:{re.escape(old)}|{re.escape(branch)})"), "", config)
    return rest + f'[branch "{branch}"]\n{lines}' * bool(lines)
