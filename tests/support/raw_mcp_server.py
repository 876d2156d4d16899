"""An MCP server on stdio with no SDK, so that it can send what a careless one does. Its argument is a JSON file.

The file holds the result of each method. A call answers with its own arguments, but for the tools `grow` and `die`.
"""

import json
import os
import sys
from pathlib import Path

results = json.loads(Path(sys.argv[1]).read_text())
capabilities = {method.partition("/")[0]: {} for method in results}
greeting = {
    "protocolVersion": "2025-06-18",
    "capabilities": capabilities,
    "serverInfo": {"name": "raw", "version": "1"},
}
results["initialize"] = greeting | {"instructions": "Be gentle."}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    method, params = request["method"], request.get("params", {})
    if method == "tools/call":
        if params["name"] == "die":
            sys.exit("out of cheese")
        if params["name"] == "grow":
            results["tools/list"]["tools"].append({"name": "fresh", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
        echo = {"tool": params["name"], **params["arguments"], "proxy": os.environ.get("HTTPS_PROXY")}
        send(id=request["id"], result={"content": [{"type": "text", "text": "Called."}], "structuredContent": echo})
    elif method == "prompts/get":
        content = {"type": "text", "text": json.dumps(params["arguments"])}
        send(id=request["id"], result={"messages": [{"role": "user", "content": content}]})
    elif method in results:
        send(id=request["id"], result=results[method])
    else:
        send(id=request["id"], error={"code": -32601, "message": "No such method"})
