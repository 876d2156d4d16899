"""Checks one entry of the `mcpServers` JSON that other agents use too."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError, ValidationInfo, model_validator

from treadle_tools.output import ToolError
from treadle_tools.tool import explain


def _expand(text: str, info: ValidationInfo) -> str:
    variables = info.context or os.environ

    def value(match: re.Match[str]) -> str:
        found = variables.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the variable {match[1]} is not set")
        return found

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


Text = Annotated[str, AfterValidator(_expand)]


class OAuthClient(BaseModel):
    """For a server that doesn't let clients register by themselves."""

    id: Text | None = Field(default=None, alias="clientId")
    secret: Text | None = Field(default=None, alias="clientSecret")
    port: int | None = Field(default=None, alias="callbackPort", gt=0, lt=65536)


class Server(BaseModel, coerce_numbers_to_str=True):
    """Keys that only other programs know are passed over."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text = "."
    url: Text | None = None
    headers: dict[str, Text] = {}
    oauth: OAuthClient = Field(default_factory=OAuthClient)
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    start_timeout: float = Field(15, alias="startTimeout", gt=0)
    call_timeout: float = Field(120, alias="callTimeout", gt=0)

    @model_validator(mode="after")
    def _has_an_address(self) -> "Server":
        if bool(self.command) == bool(self.url):
            raise ValueError("a server needs either a command or a url")
        return self

    def offers(self, tool: str) -> bool:
        return tool not in self.disabled_tools and (self.enabled_tools is None or tool in self.enabled_tools)


def parse_server(entry: Any, variables: Mapping[str, str]) -> Server | None:
    """`variables` are added to the environment's. None if it is turned off. Raises ToolError."""
    if isinstance(entry, dict) and entry.get("disabled"):
        return None
    try:
        return Server.model_validate(entry, context={**os.environ, **variables})
    except ValidationError as error:
        raise ToolError(explain(error).replace("Value error, ", "").removeprefix(": ")) from None
