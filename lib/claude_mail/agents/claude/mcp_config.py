"""The MCP servers that a run is given, and those that the owner has at the desk."""

from typing import Any

from claude_mail.agents.claude import own_tools, profile
from claude_mail.config import mcpfile
from claude_mail.config.settings import Settings
from claude_mail.errors import SettingsError

_RENAMED = "my-mail"


def for_runs(settings: Settings) -> dict[str, Any]:
    """Those in mcp.json. One that has the name of our own tools' server would share their permissions."""
    file = settings.home / mcpfile.FILE_NAME
    servers = _without_ours(mcpfile.servers(file))
    if own_tools.SERVER in servers:
        if _RENAMED in servers:
            raise SettingsError(f'{file}: rename the server "{own_tools.SERVER}", for that name is ours')
        servers[_RENAMED] = servers.pop(own_tools.SERVER)
    return servers


def at_desk(settings: Settings) -> dict[str, Any]:
    """Those that `claude mcp add` keeps for the owner, and for a desk's workspace, as mcp.json takes them."""
    state = profile.state(settings)
    projects = profile.table(state, "projects")
    scopes = [*(profile.table(projects, str(desk.workspace)) for desk in settings.desks), state]
    return _without_ours({k: v for scope in scopes for k, v in profile.table(scope, "mcpServers").items()})


def _without_ours(servers: dict[str, Any]) -> dict[str, Any]:
    """An agent that a mail started must not read or send other mail."""
    return {name: s for name, s in servers.items() if isinstance(s, dict) and not mcpfile.is_ours(s)}
