"""claude's own settings for one run: ask about every call, and sandbox commands by our rules."""

import re
import sys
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
    outer = [reach.outer_git] * bool(reach.outer_git and reach.top)  # claude opens a linked worktree's itself
    program = real(program)  # commands start through it
    hosts = [*settings.sandbox_hosts]  # a stored grant is asked about, so that its use is logged
    hosts += [f"{name}:{port}" for port in settings.sandbox_ports for name in ("localhost", "127.0.0.1")]
    # A Mac's sandbox shares the machine's loopback, and opens all of it or none.
    loopback = sys.platform == "darwin" and (sandbox.reaches_machine or bool(settings.sandbox_ports))
    return asking | {
        "env": dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), reach.temp),  # the rest of /tmp is hidden
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": False,  # true would skip the question
            "allowUnsandboxedCommands": True,  # only we can grant it, and asking is how one is held
            "network": {"allowedDomains": hosts, "allowLocalBinding": loopback},
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in logins]},
            "filesystem": {
                "denyRead": reach.hidden,
                "allowRead": reach.shown + [program] * (not reach.visible(program)),
                "allowWrite": [reach.outbox, reach.cache, *nested, *outer],
                "denyWrite": sandbox.read_only(),
            },
        },
    }
