"""What needs no go: the owner's lists in the settings, and the grants that a go has stored.

Only this module makes a grant or reads its pattern. A stored pattern is compared whole, never as a wildcard.
"""

import ipaddress
import os
import shlex
import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from hashlib import sha256

from claude_mail.job import Job
from claude_mail.policy.remote import Remote, without_login
from claude_mail.records import Grant, GrantKind

OWN_TOOLS = "mcp__mail__"


def hosts(job: Job) -> list[str]:
    """All that commands and page fetches may reach."""
    stored = (grant.pattern for grant in job.grants if grant.kind == GrantKind.HOST)
    return list(dict.fromkeys([*job.settings.sandbox_hosts, *stored]))


def stored(job: Job, wanted: Grant) -> Grant | None:
    """The job's grant that allows the same, if it has one."""
    return next((g for g in job.grants if (g.kind, g.pattern) == (wanted.kind, wanted.pattern)), None)


def lists_tool(job: Job, tool: str) -> bool:
    patterns = job.settings.approved_mcp_tools
    return not tool.startswith(OWN_TOOLS) and any(fnmatchcase(tool, pattern) for pattern in patterns)


def lists_command(job: Job, words: list[str]) -> bool:
    """Whether they fit a pattern one for one. A last `*` stands for any more."""
    for pattern in job.settings.approved_commands:
        with suppress(ValueError):
            wanted, fitting = shlex.split(pattern), words
            if wanted[-1:] == ["*"]:
                wanted, fitting = wanted[:-1], words[: len(wanted) - 1]
            if len(fitting) == len(wanted) and all(map(fnmatchcase, fitting, wanted)):
                return True
    return False


def for_host(host: str) -> Grant:
    which = f"{host}, which is this machine," if is_this_machine(host) else host
    return Grant(GrantKind.HOST, host, f"reach {which} on any port, from the sandbox and for page fetches")


def for_tool(tool: str) -> Grant:
    return Grant(GrantKind.TOOL, tool, f"call {tool}, with any input")


def for_push(remote: Remote) -> Grant:
    pattern = sha256(os.fsencode(f"{remote.project}\0{remote.url}")).hexdigest()  # a URL can hold a token
    meaning = (
        f"push from {remote.project} to {without_login(remote.url)}: new branches, and new commits on "
        "branches that claude-mail created; never the default branch, a force, a deletion, a tag or a change "
        "to CI files"
    )
    return Grant(GrantKind.PUSH, pattern, meaning)


def is_this_machine(host: str) -> bool:
    """By its name alone: looking one up would already send it to whoever answers for it."""
    host = host.strip("[]").rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # 127.1 and 2130706433 too
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        own = socket.gethostname().lower()
        names = (own, own.partition(".")[0], f"{own.partition('.')[0]}.local", "ip6-localhost")
        return host in names or "localhost" in host.split(".")
    address = getattr(address, "ipv4_mapped", None) or address
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((str(address), 0))  # which only an address of our own allows
        return True
    return address.is_loopback
