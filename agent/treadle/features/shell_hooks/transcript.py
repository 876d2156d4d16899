"""The conversation in the form of Claude Code's transcript, which hooks read at `transcript_path`."""

import json
import uuid
from copy import copy
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from treadle.core.hooks import AgentState
from treadle.events import Block, CallFinished, CallStarted, Event, Replied, Told, TurnStarted
from treadle.features.shell_hooks.payloads import tool_input
from treadle.setup.tool_names import names_of


class HookTranscript:
    """One session's entries. They reach a file only when a hook is about to run."""

    def __init__(self, agent: AgentState, cwd: Path) -> None:
        """A resumed session starts from what the model still has of it."""
        self._session = agent.session
        self._cwd = cwd
        self._entries: list[dict[str, Any]] = []
        self._written: dict[Path, int] = {}
        for message in agent.transcript.messages:
            self._add(dict(message))

    def fork(self) -> "HookTranscript":
        other = copy(self)
        other._entries, other._written = list(self._entries), {}
        return other

    def take(self, event: Event) -> None:
        match event:
            case TurnStarted(text=text) | Told(text=text, by="user"):
                self._add({"role": "user", "content": text})
            case Replied() if event.content:
                reply = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": event.model}
                ending = {"usage": asdict(event.usage), "stop_reason": event.stop_reason}
                self._add(reply | {"content": event.content} | ending)
            case CallFinished():
                result = {"tool_use_id": event.id, "content": event.text, "is_error": event.is_error}
                self._add({"role": "user", "content": [{"type": "tool_result", **result}]})

    def written_to(self, folder: Path) -> Path:
        path = folder / f"{self._session}.jsonl"
        folder.mkdir(0o700, exist_ok=True)
        with path.open("a" if path in self._written else "w") as file:
            for entry in self._entries[self._written.get(path, 0) :]:
                print(json.dumps(entry, separators=(",", ":")), file=file)
        self._written[path] = len(self._entries)
        return path

    def _add(self, message: dict[str, Any]) -> None:
        if isinstance(message["content"], list):
            message["content"] = [*map(self._renamed, message["content"])]
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        place = {"parentUuid": self._entries[-1]["uuid"] if self._entries else None, "uuid": str(uuid.uuid4())}
        context = {"isSidechain": False, "timestamp": now, "cwd": str(self._cwd), "sessionId": self._session}
        self._entries.append({"type": message["role"], "message": message, **place, **context})

    def _renamed(self, block: Block) -> Block:
        if block["type"] != "tool_use":
            return block
        call = CallStarted(block["id"], block["name"], block["input"])
        return block | {"name": names_of(call.name)[0], "input": tool_input(call, self._cwd)}
