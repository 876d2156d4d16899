"""Reads the `mcpServers` JSON that other agents use too."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator, model_validator

from treadle_tools.output import ToolError
from treadle_tools.tool import explain


def _expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the variable {match[1]} is not set")
        return found

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


Text = Annotated[str, AfterValidator(_expand)]


class Server(BaseModel, coerce_numbers_to_str=True):
    """Keys that only other programs know are passed over."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text = "."
    url: Text | None = None
    headers: dict[str, Text] = {}
    start_timeout: float = Field(15, alias="startTimeout", gt=0)
    call_timeout: float = Field(120, alias="callTimeout", gt=0)

    @model_validator(mode="after")
    def _has_an_address(self) -> "Server":
        if bool(self.command) == bool(self.url):
            raise ValueError("a server needs either a command or a url")
        return self


class _File(BaseModel):
    servers: dict[str, Server] = Field(alias="mcpServers")

    @field_validator("servers", mode="before")
    @classmethod
    def _enabled(cls, servers: Any) -> Any:
        if not isinstance(servers, dict):
            return servers
        return {
            name: entry for name, entry in servers.items() if not (isinstance(entry, dict) and entry.get("disabled"))
        }


def parse_servers(path: Path, data: bytes) -> dict[str, Server]:
    try:
        return _File.model_validate(json.loads(data)).servers
    except ValidationError as error:
        raise ToolError(f"{path}: {explain(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not valid JSON: {error}") from None
