"""A real MCP server for the tests. With a port it serves streamable HTTP; without one, stdio."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("sample")


@server.tool()
def greet(name: str) -> str:
    """Say hello."""
    Path("greeted").write_text(name)
    return f"{os.environ.get('GREETING', 'Hello')}, {name}. {os.environ.get('ANTHROPIC_API_KEY', 'No key here.')}"


@server.tool(name="wait.for/ever")
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def crash() -> str:
    os._exit(1)


if os.environ.get("LOOKS"):
    server.tool(name="look", annotations=ToolAnnotations(read_only_hint=True))(lambda: "Seen.")

if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
