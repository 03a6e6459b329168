"""The commands that we recognise as needing a go, and why."""

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from claude_mail.policy import shell

NETWORK = "needs the network"
DELETES = "deletes files"
DISCARDS = "discards work"
# Patterns for the start of a command.
_KINDS = {
    "pushes to a remote": r"git (push|send-pack|lfs push|subtree push|svn dcommit)|(hg|jj git) push",
    DELETES: (
        r"rm|rmdir|unlink|shred|trash|trash-put|rimraf|rsync( \S*)*? --delete\S*"
        r"|find( \S*)*? (-delete|-(exec|execdir|ok) rm)"
        r"|git (worktree remove|rm(?!.* --cached)|clean(?!.* (-[a-z]*n|--dry-run)))"
    ),
    DISCARDS: (
        r"git (reset( \S*)*? --hard|tag (-d|--delete)|stash (drop|clear)"
        r"|branch(?=.* (-\w*[Df]|--force))(?=.* (-\w*[dD]|--delete))"
        r"|reflog (expire|delete)|filter-branch|filter-repo)"
    ),
    "sends a message": r"claude-mail|sendmail|mail|mailx|mutt|msmtp|swaks|osascript|git send-email",
    "publishes a package": (
        r"(npm|pnpm|yarn|bun|uv|poetry|cargo)( -\S*)* (un)?publish|(python\S* -m )?twine upload"
        r"|(gem|docker|docker compose) push"
    ),
    "acts on a remote service": (
        r"gh|glab|aws|gcloud|az|doctl|kubectl|heroku|fly|flyctl|vercel|netlify|wrangler|firebase|stripe"
        r"|nsupdate|ansible-playbook|(terraform|tofu)( -\S*)* (apply|destroy|import)|pulumi (up|destroy)"
        r"|helm (install|upgrade|uninstall|rollback)"
    ),
    "changes the system": r"sudo|doas|su|crontab|launchctl|systemctl|shutdown|reboot|diskutil|mkfs\S*",
    NETWORK: (
        r"curl|wget|ssh|scp|sftp|ftp|nc|ncat|telnet|rsync(?=.* [\w@.-]+:)"
        r"|git (fetch|pull)(?=.* (--upl|[\w.-]+@[\w.-]+:|ssh://))"
    ),
}

_NEW_REPOSITORY = r"git (init|clone)( |$)"
# These write git's settings, which are read-only in the sandbox, and would stop half way there.
_SETS_UP_GIT = (
    r"git (remote (-v )?(add|rename|remove|rm|set-url|set-branches)|worktree (add|move|prune|repair)"
    r"|submodule( -\S+)* (add|init|deinit|sync|set-url|set-branch|absorbgitdirs|update)"
    r"|sparse-checkout(?! list)|lfs install|maintenance (register|start)"
    r"|config(?!.* (--get\S*|--list|-l|-f|--file\S*)( |$))(?! (get|list) )"
    r"(?!( --(?!unset|remove)\S+)* \S+$))( |$)"
)


def as_line(words: list[str]) -> str:
    """What the patterns are for: its words joined by single spaces, without git's own options."""
    words = ["git", *shell.split_git(words)[1]] if words[0] == "git" else words
    return " ".join(re.sub(r"\s", "_", word) for word in words)


def why_not_in_sandbox(commands: Iterable[list[str]]) -> str:
    lines = list(map(as_line, commands))
    if any(re.match(_NEW_REPOSITORY, line) for line in lines):  # on Linux, that one's settings can be written
        return "makes a repository, which a Mac's sandbox forbids" * (sys.platform == "darwin")
    return "changes git's settings" * any(re.match(_SETS_UP_GIT, line) for line in lines)


def why(words: list[str], hosts: Iterable[str]) -> str:
    """Empty if it is not recognised. Fetching from loopback or one of `hosts` needs no go."""
    if words[1:] in (["--help"], ["--version"], ["-V"]):
        return ""
    if words[0] in ("curl", "wget"):
        reachable = ("localhost", "127.0.0.1", "0.0.0.0", "::1", *hosts)
        urls = [word for word in words if re.match(r"\w+://|localhost\b|127\.0\.0\.1\b", word)]
        urls = [re.sub(r":\$\{?\w+\}?(?=/|$)", "", url) for url in urls]  # a port in a variable
        if urls and all(is_reachable(url if "://" in url else f"//{url}", reachable) for url in urls):
            return ""
    line = as_line(words)
    return next((reason for reason, pattern in _KINDS.items() if re.match(f"({pattern})( |$)", line)), "")


def host_of(url: str) -> str:
    """Empty unless every parser would agree, which they do not after a backslash or a user name."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    plain = re.fullmatch(r"[A-Za-z0-9_.:\[\]-]+", parts.netloc) and not re.search(r"[\t\r\n]", url)
    return (parts.hostname or "") if plain else ""


def is_reachable(url: str, hosts: Iterable[str]) -> bool:
    host = host_of(url)
    return bool(host) and any(fnmatchcase(host, pattern.lower()) for pattern in hosts)
