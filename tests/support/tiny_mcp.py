"""An MCP server with two tools. It notes each call in the file that its argument names."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    result = {}
    if request.get("method") == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "tiny", "version": "1"}
    elif request.get("method") == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("look", "change")]}
    elif request.get("method") == "tools/call":
        with open(sys.argv[1], "a") as calls:
            print(request["params"]["name"], file=calls)
        result = {"content": [{"type": "text", "text": "ok"}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
