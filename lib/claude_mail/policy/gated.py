"""The commands that we recognise as needing a go, and why."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from claude_mail.policy import shell

NETWORK = "needs the network"
# Patterns for the start of a command, whose words are joined by single spaces.
_KINDS = {
    "pushes to a remote": r"git (push|send-pack|lfs push|subtree push|svn dcommit)|(hg|jj git) push",
    "deletes files": (
        r"rm|rmdir|unlink|shred|trash|trash-put|rimraf|find( \S*)*? -delete|rsync( \S*)*? --delete\S*"
        r"|git (worktree remove|rm(?!.* --cached)|clean(?!.* (-[a-z]*n|--dry-run)))"
    ),
    "discards work": (
        r"git (reset( \S*)*? --hard|branch( \S*)*? (-[dD]|--delete)|tag (-d|--delete)|stash (drop|clear)"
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
    NETWORK: r"curl|wget|ssh|scp|sftp|ftp|nc|ncat|telnet|rsync(?=.* [\w@.-]+:)",
}


def why(script: str, hosts: Iterable[str]) -> str:
    """Empty if nothing in it is recognised. Fetching from loopback or one of `hosts` needs no go."""
    reachable = ("localhost", "127.0.0.1", "0.0.0.0", "::1", *hosts)
    for words in shell.commands(script):
        if words[1:] in (["--help"], ["--version"], ["-V"]):
            continue
        if words[0] in ("curl", "wget"):
            urls = [word for word in words if re.match(r"\w+://|localhost\b|127\.0\.0\.1\b", word)]
            urls = [re.sub(r":\$\{?\w+\}?(?=/|$)", "", url) for url in urls]  # a port in a variable
            if urls and all(is_reachable(url if "://" in url else f"//{url}", reachable) for url in urls):
                continue
        if words[0] == "git":
            words = ["git", *shell.split_git(words)[1]]
        line = " ".join(re.sub(r"\s", "_", word) for word in words)
        for reason, pattern in _KINDS.items():
            if re.match(f"({pattern})( |$)", line):
                return reason
    return ""


def is_reachable(url: str, hosts: Iterable[str]) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    # Parsers disagree on where the host stands once there is a backslash or a user name.
    plain = re.fullmatch(r"[A-Za-z0-9.:\[\]-]+", parts.netloc) and not re.search(r"[\t\r\n]", url)
    return bool(plain) and any(fnmatchcase(parts.hostname or "", host.lower()) for host in hosts)
