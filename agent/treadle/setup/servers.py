"""MCP servers as the settings files declare them. `treadle_tools.mcp.config` checks each entry when it is started."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CODEX_KEYS = {"http_headers": "headers", "startup_timeout_sec": "startTimeout", "tool_timeout_sec": "callTimeout"}


@dataclass(frozen=True)
class ServerEntry:
    entry: Any  # as in .mcp.json
    source: Path | None
    folder: Path  # where it starts
    inherits: bool = False  # it is from Claude Code's files, and so gets the user's whole environment as it does there


def from_codex(entry: Any) -> Any:
    """An entry of `[mcp_servers]` in the words of .mcp.json, which it may also use itself."""
    if not isinstance(entry, dict):
        return entry
    entry = {_CODEX_KEYS.get(key, key): value for key, value in entry.items()}
    headers = {name: f"${{{variable}}}" for name, variable in _table(entry, "env_http_headers").items()}
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    passed = entry["env_vars"] if isinstance(entry.get("env_vars"), list) else []
    env = {str(name): f"${{{name}:-}}" for name in passed} | _table(entry, "env")
    added = {"headers": _table(entry, "headers") | headers, "env": env, "disabled": entry.get("enabled") is False}
    return entry | {key: value for key, value in added.items() if value}


def masked(entry: Any) -> Any:
    """For the screen: a digest stands for each variable's and header's value, which may be a key."""
    if not isinstance(entry, dict):
        return entry
    return entry | {
        key: {name: f"…{hashlib.sha256(ascii(value).encode()).hexdigest()[:16]}" for name, value in values.items()}
        for key in ("env", "headers", "oauth")
        if (values := _table(entry, key))
    }


def _table(entry: dict[str, Any], key: str) -> dict[str, Any]:
    return entry[key] if isinstance(entry.get(key), dict) else {}
