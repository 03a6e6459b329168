"""What needs no go: the owner's lists in the settings, and the grants that a go has stored.

Only this module makes a grant or reads its pattern. A stored pattern is compared whole, never as a wildcard.
"""

from fnmatch import fnmatchcase

from claude_mail.job import Job
from claude_mail.records import Grant, GrantKind

OWN_TOOLS = "mcp__mail__"


def hosts(job: Job) -> list[str]:
    """All that commands and page fetches may reach."""
    stored = (grant.pattern for grant in job.grants if grant.kind is GrantKind.HOST)
    return list(dict.fromkeys([*job.settings.sandbox_hosts, *stored]))


def stored(job: Job, wanted: Grant) -> Grant | None:
    """The job's grant that allows the same, if it has one."""
    return next((g for g in job.grants if (g.kind, g.pattern) == (wanted.kind, wanted.pattern)), None)


def lists_tool(job: Job, tool: str) -> bool:
    patterns = job.settings.approved_mcp_tools
    return not tool.startswith(OWN_TOOLS) and any(fnmatchcase(tool, pattern) for pattern in patterns)


def for_tool(tool: str) -> Grant:
    return Grant(GrantKind.TOOL, tool, f"call {tool}, with any input")
