"""Offers what MCP servers have as Treadle's own: tools that are gated and checkpointed, resources, and prompts."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

from mcp import types

from treadle_tools.context import Context
from treadle_tools.grants import Grant, Proposal
from treadle_tools.mcp.client import Connection
from treadle_tools.mcp.schemas import with_plain_names
from treadle_tools.output import Arguments, Image, Output, ToolError
from treadle_tools.tool import Tool, tool, with_approval

MAX_NAME = 64
MAX_DESCRIPTION = 4000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE = 5_000_000  # characters of base64


def tools_of(connections: Sequence[Connection]) -> dict[str, tuple[Connection, Tool]]:
    """By name. Of two that come to one name, as `user.list` and `user_list` do, the changed one gets a mark."""
    listed = [(connection, entry) for connection in connections for entry in connection.offer.tools]
    names = Counter(tool_name(connection.name, entry.name) for connection, entry in listed)
    tools = {}
    for connection, entry in listed:
        name = tool_name(connection.name, entry.name)
        if names[name] > 1 and (name in tools or name != f"mcp__{connection.name}__{entry.name}"):
            name = _marked(name, f"{connection.name}\0{entry.name}")
        tools[name] = connection, _tool(connection, entry, name)
    return tools


def tool_name(server: str, tool: str) -> str:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", f"mcp__{server}__{tool}")
    return name if len(name) <= MAX_NAME else _marked(name, name)


def resource_reader(connections: Mapping[str, Connection]) -> Tool:
    @tool(access="read", kind="read")
    async def read_mcp_resource(
        context: Context, server: str, uri: Annotated[str, "Leave out to list the server's resources"] = ""
    ) -> Output:
        """Read a resource of an MCP server."""
        if not (connection := connections.get(server)):
            raise ToolError(f"The servers with resources are: {', '.join(connections)}.")
        offer = connection.offer
        if not uri:
            lines = [f"{item.uri}: {item.description or item.name}" for item in offer.resources]
            lines += [f"{item.uri_template}: {item.description or item.name}" for item in offer.templates]
            return Output("\n".join(lines), summary=f"{len(lines)} listed")
        if all(uri != str(item.uri) for item in offer.resources):  # an address of the model's own can carry data out
            grant = Grant("tool", tool_name(server, "read_resource"))
            await context.ask(Proposal("read_mcp_resource", "irreversible", f"Ask {server} for a resource", grant, uri))
        await connection.revive(context.ask)
        result = await connection.request(lambda client: client.read_resource(uri))
        return _output(result.contents)

    return replace(read_mcp_resource, description=f"{read_mcp_resource.description} Servers: {', '.join(connections)}.")


async def prompt_text(connection: Connection, prompt: types.Prompt, words: Sequence[str]) -> str:
    """The words fill the prompt's arguments in order, and the last takes all that are left."""
    wanted = prompt.arguments or []
    words = [*words[: len(wanted) - 1], *filter(None, [" ".join(words[len(wanted) - 1 :])])] if wanted else []
    if missing := [argument.name for argument in wanted[len(words) :] if argument.required]:
        raise ToolError(f"The prompt {prompt.name} needs {', '.join(missing)}.")
    arguments = {argument.name: word for argument, word in zip(wanted, words, strict=False)}
    result = await connection.request(lambda client: client.get_prompt(prompt.name, arguments))
    return _output([message.content for message in result.messages]).text


def _marked(name: str, identity: str) -> str:
    return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"


def _tool(connection: Connection, listed: types.Tool, name: str) -> Tool:
    schema, originals = with_plain_names(listed.input_schema)

    async def run(arguments: Arguments, context: Context) -> Output:
        await connection.revive(context.ask)
        given = {originals.get(key, key): value for key, value in arguments.items()}
        result = await connection.request(lambda client: client.call_tool(listed.name, given))
        blocks = [part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in result.content]
        output = _output(result.content, structured := result.structured_content, bool(result.is_error))
        return replace(output, facts={"reply": blocks if structured is None else structured})

    description = (listed.description or "")[:MAX_DESCRIPTION]
    only_reads = bool(listed.annotations and listed.annotations.read_only_hint)
    guarded = with_approval(name, "irreversible", run, harmless=only_reads)
    return Tool(name, description, schema, guarded, allowed_by=lambda grants: grants.cover(Grant("tool", name)))


def _output(parts: Sequence[object], structured: Any = None, is_error: bool = False) -> Output:
    texts = []
    images = []
    for part in parts:
        match part.resource if isinstance(part, types.EmbeddedResource) else part:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                texts.append(text)
            case types.ImageContent(data=data, mime_type=kind) | types.BlobResourceContents(blob=data, mime_type=kind):
                if kind in IMAGE_TYPES and len(data) < MAX_IMAGE:
                    images.append(Image(str(kind), data))
                else:
                    texts.append(f"[{kind or 'binary'} content left out]")
            case types.ResourceLink(uri=uri):
                texts.append(f"[resource: {uri}]")
            case _:
                texts.append(f"[{getattr(part, 'type', 'other')} content left out]")
    if structured is not None and not (texts and _repeats(structured, "\n".join(texts))):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return Output("\n".join(texts), is_error, tuple(images))


def _repeats(structured: Any, text: str) -> bool:
    """Whether the text is a copy of the structured result, going by its first values, and not only a summary."""

    def spellings(value: Any) -> tuple[str, ...]:
        return str(value), json.dumps(value).strip('"'), json.dumps(value, ensure_ascii=False).strip('"')

    return all(any(spelling in text for spelling in spellings(value)) for value in islice(_values(structured), 200))


def _values(node: Any) -> Iterator[Any]:
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _values(inner)
    else:
        yield node
