"""Our own tools, which claude calls over its stream as those of an MCP server. The policy is asked first."""

from collections.abc import Sequence
from typing import Any

from claude_mail import __version__
from claude_mail.errors import Problem
from claude_mail.job import OwnTool

SERVER = "mail"
CONFIG = {SERVER: {"type": "sdk", "name": SERVER}}


def respond(message: dict[str, Any], tools: Sequence[OwnTool]) -> dict[str, Any]:
    """To one JSON-RPC message. claude expects an answer to a notification too."""
    result: dict[str, Any]
    envelope = {"jsonrpc": "2.0", "id": message.get("id", 0)}
    match message:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            server = {"name": SERVER, "version": __version__}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
        case {"method": "tools/list"}:
            listed = [{"name": t.name, "description": t.description, "inputSchema": t.schema} for t in tools]
            result = {"tools": listed}
        case {"method": "tools/call", "params": dict(params)}:
            try:
                result = {"content": [{"type": "text", "text": _call(params, tools)}]}
            except Problem as problem:
                result = {"content": [{"type": "text", "text": str(problem)}], "isError": True}
        case _ if "id" not in message or message.get("method") == "ping":
            result = {}
        case _:
            return envelope | {"error": {"code": -32601, "message": "Method not found"}}
    return envelope | {"result": result}


def _call(params: dict[str, Any], tools: Sequence[OwnTool]) -> str:
    tool = next((tool for tool in tools if tool.name == params.get("name")), None)
    arguments = params.get("arguments", {})
    if not tool or not isinstance(arguments, dict):
        raise Problem("There is no such tool, or its input is not an object.")
    if not isinstance(told := tool.call(arguments), str):
        raise Problem("This needs the owner's go, and has not been done.")
    return told
