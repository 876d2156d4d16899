"""A stand-in for an editor: it speaks raw JSON lines to `treadle acp`, and checks each one with the SDK's models."""

import json
import queue
import subprocess
import threading
from itertools import count

from acp import schema

MODELS = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}


class Editor:
    """`answers` are for the agent's requests, in order: part of an option's name, a whole result, or None to wait."""

    def __init__(self, treadle, *options, capabilities=None):
        self.cwd = str(treadle.workspace)
        self.answers = []
        self.asked = []  # the agent's requests
        self.messages = []  # all that it sent since the last `prompt`
        self._responses = {}
        self._ids = count()
        self._lines = queue.Queue()
        self.stderr = treadle.tmp.parent / "stderr"
        with self.stderr.open("a") as stderr:
            self.process = treadle.start("acp", *options, stdin=subprocess.PIPE, stderr=stderr)
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)], daemon=True).start()
        self.hello = self.request("initialize", protocolVersion=1, clientCapabilities=capabilities or {})

    def close(self):
        try:
            self.process.stdin.close()
            assert self.process.wait(30) == 0
        finally:
            self.process.kill()
        assert "Traceback" not in self.stderr.read_text(), self.stderr.read_text()

    def write(self, line):
        self.process.stdin.buffer.write((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n")
        self.process.stdin.buffer.flush()

    def notify(self, method, **params):
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def begin(self, method, **params):
        self.write({"jsonrpc": "2.0", "id": (id := next(self._ids)), "method": method, "params": params})
        return id

    def response(self, id):
        """Its result, or its error."""
        self.until(lambda: id in self._responses)
        message = self._responses.pop(id)
        return message["result"] if "result" in message else message["error"]

    def request(self, method, **params):
        return self.response(self.begin(method, **params))

    def new_session(self, **params):
        self.session = self.request("session/new", **{"cwd": self.cwd, "mcpServers": []} | params)["sessionId"]
        return self.session

    def begin_prompt(self, *blocks, session=None):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return self.begin("session/prompt", sessionId=session or self.session, prompt=blocks)

    def prompt(self, *blocks, session=None):
        self.messages = []
        return self.response(self.begin_prompt(*blocks, session=session))

    def updates(self, kind):
        updates = [
            message["params"]["update"] for message in self.messages if message.get("method") == "session/update"
        ]
        return [update for update in updates if update["sessionUpdate"] == kind]

    def words(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    def calls(self):
        """Each call as the editor now shows it."""
        calls = {update["toolCallId"]: dict(update) for update in self.updates("tool_call")}
        for update in self.updates("tool_call_update"):
            calls[update["toolCallId"]] |= update
        return list(calls.values())

    def until(self, condition):
        while not condition():
            message = json.loads(self._lines.get(timeout=60))
            self.messages.append(message)
            if "method" not in message:
                self._responses[message["id"]] = message
                continue
            MODELS[message["method"]].model_validate(message["params"])
            if "id" in message:
                self._answer(message)

    def _answer(self, request):
        self.asked.append(request["params"])
        assert self.answers, f"nobody expected {request}"
        if isinstance(answer := self.answers.pop(0), str):
            chosen = next(option for option in request["params"]["options"] if answer in option["name"])
            answer = {"outcome": {"outcome": "selected", "optionId": chosen["optionId"]}}
        if answer is not None:
            self.write({"jsonrpc": "2.0", "id": request["id"], "result": answer})
