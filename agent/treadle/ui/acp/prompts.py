"""Reads what an editor sends: the blocks of a prompt, and its MCP servers."""

import base64
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema
from pydantic import BaseModel

from treadle.errors import UsageError
from treadle.ui.acp.content import fenced
from treadle.ui.text.mentions import attachments
from treadle_tools.mcp.config import Server
from treadle_tools.output import MAX_RESULT
from treadle_tools.text import replace_surrogates
from treadle_tools.workspace import Workspace


@dataclass
class Prompt:
    """What the person sent, gathered from its blocks."""

    typed: str = ""  # with each mention in its place
    quoted: list[str] = field(default_factory=list)  # selections and unsaved files, which only the editor has
    paths: list[str] = field(default_factory=list)  # to attach, as @PATH does in the terminal

    @property
    def text(self) -> str:
        return "\n\n".join([self.typed, *self.quoted])


def read_prompt(blocks: Sequence[BaseModel], workspace: Workspace) -> Prompt:
    """Raises UsageError for a block that can't be taken. Blocking."""
    prompt = Prompt()
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                prompt.typed += replace_surrogates(text)
                prompt.paths += attachments(text, workspace.cwd)
            case schema.ResourceContentBlock(uri=uri):
                _mention(prompt, uri, None, workspace)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
                _mention(prompt, uri, text, workspace)
            case (
                schema.ImageContentBlock(data=data, mime_type=media_type)
                | schema.EmbeddedResourceContentBlock(
                    resource=schema.BlobResourceContents(blob=data, mime_type=media_type)
                )
            ):
                prompt.paths.append(_saved(data, media_type or "", workspace.scratch))
            case _:
                raise UsageError("a prompt can hold text, files and images, and nothing else")
    if prompt.paths and not prompt.typed.strip():
        prompt.typed = "See the attachment."
    return prompt


def _mention(prompt: Prompt, uri: str, text: str | None, workspace: Workspace) -> None:
    """Add a mention. `text` is the editor's copy, which is never used for a secret file."""
    path, lines = _local(uri)
    name = (
        uri if path is None else os.path.relpath(path, workspace.cwd) if workspace.root in path.parents else str(path)
    )
    label = f"{name}#{lines}" if lines else name
    prompt.typed += f"{' ' if prompt.typed[-1:].strip() else ''}{'@' if path else ''}{label}"
    if path and (text is None or workspace.files.guard.is_secret(path) or _holds(path, text)):
        prompt.paths.append(name)
    elif text is not None:
        prompt.quoted.append(f"{label}, as the editor has it:\n{fenced(replace_surrogates(text))}")


def _local(uri: str) -> tuple[Path | None, str]:
    """The file that a URI names, if it names one, and the part of it, such as L10:20."""
    try:
        parts = urlsplit(uri)
        if parts.scheme == "file" and parts.netloc in ("", "localhost"):
            return Path(os.path.realpath(unquote(parts.path, errors="surrogateescape"))), parts.fragment
    except ValueError:
        raise UsageError(f"{uri!r} is not a valid URI") from None
    return None, ""


def _holds(path: Path, text: str) -> bool:
    """Whether attaching the file gives the model all of this text. It then counts as read."""
    try:
        return path.is_file() and path.stat().st_size <= MAX_RESULT and path.read_text("utf-8-sig") == text
    except (OSError, ValueError):
        return False


def _saved(data: str, media_type: str, scratch: Path) -> str:
    """Save pasted data as a file, so that it gets the checks of any other attachment. Returns the path."""
    try:
        content = base64.b64decode(data)
    except ValueError:
        raise UsageError("an attachment's data is not base64") from None
    path = scratch / f"pasted-{os.urandom(4).hex()}{mimetypes.guess_extension(media_type) or ''}"
    path.write_bytes(content)
    return str(path)


def mcp_servers(given: Sequence[BaseModel]) -> dict[str, Server]:
    """They are built unvalidated: the editor has filled in its variables, and a ${NAME} that is left is meant."""
    servers = {}
    for server in given:
        match server:
            case schema.McpServerStdio():
                env = {variable.name: variable.value for variable in server.env}
                servers[server.name] = Server.model_construct(command=server.command, args=server.args, env=env)
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {header.name: header.value for header in server.headers}
                servers[server.name] = Server.model_construct(type=server.type, url=server.url, headers=headers)
            case _:
                raise UsageError("an MCP server needs a command or a URL")
    return servers
