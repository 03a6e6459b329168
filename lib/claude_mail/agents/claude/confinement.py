"""claude's own settings for one run: ask about every call, and sandbox commands by our rules."""

import re
from typing import Any

from claude_mail.job import Job
from claude_mail.policy.paths import Reach, real
from claude_mail.policy.sandbox import Sandbox

TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"


def settings_for(job: Job, reach: Reach, sandbox: Sandbox, program: str) -> dict[str, Any]:
    settings = job.settings
    asking = {"permissions": {"ask": ["*"]}}
    if sandbox.mode != "sandbox" or job.desk.kind == "answer":
        return asking
    logins = [name for name in (TOKEN, *settings.agent_env) if re.match("ANTHROPIC_|CLAUDE_CODE_OAUTH", name)]
    # Listed, another desk's workspace is a mount, which cannot be swapped for a link to somewhere else.
    nested = filter(reach.writable, {str(desk.workspace) for desk in settings.desks} - {reach.workspace})
    # claude guards these by itself only near the top of the workspace.
    git_files = [f"{git}/{name}" for git in reach.gits for name in ("hooks", "config")]
    program = real(program)  # commands start through it
    return asking | {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": False,  # true would skip the question
            "allowUnsandboxedCommands": True,  # only we can grant it, and asking is how one is held
            "network": {"allowedDomains": settings.sandbox_hosts},
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in logins]},
            "filesystem": {
                "denyRead": reach.hidden,
                "allowRead": reach.shown + [program] * (not reach.readable(program)),
                "allowWrite": [reach.outbox, reach.cache, *nested],
                "denyWrite": sandbox.read_only() + git_files,
            },
        }
    }
