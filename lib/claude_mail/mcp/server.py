"""The MCP server. Every caller is an agent, and every failure is a tool result that names its cure."""

import json
import re
import threading
from typing import Any

import anyio
import anyio.to_thread
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from claude_mail import __version__
from claude_mail.config import contacts, places, settings
from claude_mail.errors import Problem, UsageError
from claude_mail.mailbox import people
from claude_mail.mailbox.caller import agent_label
from claude_mail.mailbox.connection import Data, Mailbox
from claude_mail.mcp.tools import INSTRUCTIONS, LEFT_OUT, TOOLS
from claude_mail.text import one_line

_SYNONYMS = {"uid": "uids", "query": "text", "tags": "add", "sender": "from"}


class McpClient:
    """One client's calls, one at a time, over a kept connection to each mailbox that it uses."""

    def __init__(self, identity: places.Identity) -> None:
        self._home = self._identity = identity
        self._open: dict[places.Identity, tuple[object, Mailbox]] = {}
        self._lock = threading.Lock()

    def call(self, name: str, arguments: Data, label: str) -> object:
        with self._lock:
            box = self._mailbox(self._identity, label)
            arguments = _checked(box, name, arguments)
            if name not in ("switch_identity", "whoami"):
                return TOOLS[name].call(box, **arguments)
            home = self._mailbox(self._home, label)
            if name == "switch_identity":
                chosen = TOOLS[name].call(home, **arguments)
                identity = self._home if chosen == self._home.name else places.choose(chosen)
                box, self._identity = self._mailbox(identity, label), identity
            return people.whoami(box) | {"identities": people.identities(home.settings)}

    def _mailbox(self, identity: places.Identity, label: str) -> Mailbox:
        """A right that the owner takes away is gone at the next call."""
        files = (identity.env_file, identity.env_file.with_name(contacts.FILE_NAME))
        version = [file.read_bytes() for file in files if file.is_file()]
        known, box = self._open.get(identity, (None, None))
        if box and (known != version or box.journal.vanished()):
            self._open.pop(identity)[1].close()
            box = None
        if not box:
            box = Mailbox(settings.load(identity), label)
            self._open[identity] = version, box
        return box

    def close(self) -> None:
        with self._lock:
            for _, box in self._open.values():
                box.close()


def _checked(box: Mailbox, name: str, arguments: Data) -> Data:
    fault = LEFT_OUT.get(name.replace("_", "-"), "there is no such tool")
    if tool := TOOLS.get(name):
        given = _as_meant(arguments, tool.properties)
        if unknown := next((key for key in given if key not in tool.properties), None):
            fault = LEFT_OUT.get(
                unknown, f"it takes {', '.join(tool.properties) or 'nothing'}, not {unknown!r}"
            )
        elif error := best_match(Draft4Validator(tool.schema).iter_errors(given)):  # where 3.0 is no integer
            fault = f"{'.'.join(map(str, error.path))} {error.message}".strip()
        else:
            return given
    detail = one_line(box.shown(f"{name}: {fault}"))
    box.audit("tool refused", detail)
    raise UsageError(detail)


def _as_meant(arguments: Data, properties: Data) -> Data:
    """Models write null or false for what they leave out, and carry a name over from another tool."""
    given = {}
    for key, value in arguments.items():
        name = key if key in properties else _SYNONYMS.get(key, key.replace("-", "_"))
        if name in properties and (name == key or name not in arguments):
            given[name] = _typed(value, properties[name])
        elif value is not False:
            given[key] = value
    return {key: value for key, value in given.items() if value is not None}


def _typed(value: Any, schema: Data) -> Any:
    """They also quote a number, and give one item without its list."""
    if schema["type"] == "array" and value is not None:
        return [_typed(item, schema["items"]) for item in (value if isinstance(value, list) else [value])]
    quoted = schema["type"] == "integer" and isinstance(value, str) and re.fullmatch("[0-9]{1,10}", value)
    return int(value) if quoted else value


def serve(identity: places.Identity) -> None:
    conversation = McpClient(identity)
    tools = [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=tool.schema,
            annotations=types.ToolAnnotations(read_only_hint=True)
            if tool.read_only
            else types.ToolAnnotations(
                read_only_hint=False, destructive_hint=False, open_world_hint=tool.sends
            ),
        )
        for name, tool in TOOLS.items()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        client = context.session.client_params
        label = agent_label() or one_line(f"mcp {client.client_info.name if client else ''}", 60)
        try:
            result = await anyio.to_thread.run_sync(
                conversation.call, asked.name, asked.arguments or {}, label
            )
            text, failed = json.dumps(result, ensure_ascii=False, separators=(",", ":")), False
        except (Problem, OSError) as problem:
            text, failed = one_line(str(problem), 2000), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    async def run() -> None:
        server = Server(
            "claude-mail",
            version=__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    try:
        anyio.run(run)
    finally:
        conversation.close()
