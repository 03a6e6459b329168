"""What the owner's runs take from their Claude Code set-up and the workspace's, and what they leave out."""

from collections import Counter
from typing import NamedTuple

from claude_mail.agents import skills
from claude_mail.agents.claude import mcp_config, profile
from claude_mail.agents.instructions import Instructions
from claude_mail.config import mcpfile
from claude_mail.config.settings import Settings
from claude_mail.job import Job, Supervisor
from claude_mail.policy.paths import Reach
from claude_mail.records import Workspace
from claude_mail.text import count, one_line

_NEVER = {
    "hooks": "hooks",
    "permissions": "permission rules",
    "sandbox": "sandbox settings",
    "enabledPlugins": "installed plugins",
    "outputStyle": "the output style",
}


class Inventory(NamedTuple):
    loaded: list[str]
    left_out: list[str]


def take_inventory(settings: Settings) -> Inventory:
    """At the desk of last resort."""
    desk, unused = settings.desks[-1], settings.state_dir / "inventory"
    workspace = Workspace(desk.workspace, desk.workspace)
    job = Job(settings, desk, workspace, settings.owner, "", "", "", False, unused, unused, unused, 0)
    instructions = Instructions(job, Supervisor(), Reach(job))
    list(instructions.guides())
    kinds = Counter((skill.group, skill.kind) for skill in skills.load(instructions))
    theirs, login = profile.preferences(settings), profile.login(settings)
    variables = set(profile.table(theirs, "env"))
    named = sorted({*login.settings, *(variables & set(login.env))})

    loaded = [
        *instructions.given,
        *(f"{count(n, kind)} of the {group}" for (group, kind), n in kinds.items()),
    ]
    if not desk.model and (model := profile.model(settings)):
        loaded.append(f"the model {model}")
    if named:
        loaded.append(f"the login in settings.json ({', '.join(named)})")

    left_out = [f"{path} ({reason})" for path, reason in instructions.refused.items()]
    left_out += filter(None, [profile.fault(settings)])
    left_out += [phrase for key, phrase in _NEVER.items() if theirs.get(key)]
    if others := sorted(variables - {*login.env, *settings.agent_env}):
        left_out.append(f"the variables {', '.join(others)} (AGENT_ENV hands variables on)")
    listed = mcpfile.servers(settings.home / mcpfile.FILE_NAME)
    if servers := sorted(mcp_config.at_desk(settings).keys() - listed.keys()):
        left_out.append(f"the MCP servers {', '.join(servers)} (not in {mcpfile.FILE_NAME})")
    return Inventory(*([one_line(phrase) for phrase in each] for each in (loaded, left_out)))
