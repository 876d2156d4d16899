"""A loopback Messages server that gives scripted replies, injects faults, and rejects what the API rejects."""

import base64
import json
import socket
import struct
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from support.rules import Invalid, Rules, check_bedrock

_ids = count(1)


def text(words):
    return {"type": "text", "text": words}


def thinking(words=""):
    """The server signs it over the conversation so far."""
    return {"type": "thinking", "thinking": words}


def call(tool, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids):06}", "name": tool, "input": arguments}


def shell(command, **arguments):
    return call("run_shell", command=command, **arguments)


@dataclass
class Reply:
    """A call's `input` may be a string, which is streamed as it is: cut off or malformed JSON."""

    content: list
    stop: str | None = None  # by default, what the content implies
    usage: dict = field(default_factory=lambda: {"input_tokens": 100, "output_tokens": 10})
    details: dict | None = None
    piece: int = 24  # characters in a delta
    pause: float = 0  # seconds between events
    # "error", "drop", "end", "stall" or "garbage", after the first delta; "empty"; or "linger", after the last event
    fault: str | None = None
    trailer: bytes = b""  # what follows the reply's end
    model: str = "scripted"


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    type: str = "api_error"
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})
    details: dict | None = None


class Server:
    """A script item is a Reply, a Failure, a block, a list of blocks, a string, or a function of the request body."""

    def __init__(self, window=None, keep=None):
        self.requests = deque(maxlen=keep) if keep else []  # the accepted bodies
        self.headers = []  # of the latest request, with its path
        self.rejected = []  # why each invalid request was turned down
        self.gaps = []  # seconds from each reply to the request after it
        self.replied = time.perf_counter()
        self.otherwise = "Done."  # once the script has run out
        self.rules = Rules(window)
        self.models = None  # the entries of its list of models, if it has one
        self.loaded = None  # those that Ollama has in memory
        self._script = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._http.handle_error = lambda *_: None  # a client that hangs up is what many tests are about
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, *items):
        self._script.extend(items)
        return self

    def forget_script(self):
        self._script.clear()

    def results(self, request=-1):
        """Every tool_result in a request, oldest first."""
        blocks = [block for message in self.requests[request]["messages"] for block in message["content"]]
        return [block for block in blocks if block["type"] == "tool_result"]

    def saw(self, words):
        return any(json.dumps(words)[1:-1] in json.dumps(request) for request in list(self.requests))

    def check(self, path, body):
        if path.startswith("/model/"):
            check_bedrock(path.split("/")[2], body)
        return self.rules.check(body)

    def frames(self, path, body, reply, prefix):
        """Each piece of the stream, with whether it is a delta."""
        encode = _bedrock_frame if path.endswith("/invoke-with-response-stream") else _sse
        return ((encode(event), event["type"] == "content_block_delta") for event in events(reply, prefix))

    def error_frame(self, path):
        return _sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})

    def error_body(self, failure):
        return {
            "type": "error",
            "error": {"type": failure.type, "message": failure.message, "details": failure.details},
        }

    def answer(self, path, body):
        with self._lock:
            try:
                prefix = self.check(path, body)
            except Invalid as error:
                if not error.too_long:
                    self.rejected.append(str(error))
                return Failure(400, str(error), "invalid_request_error"), None
            self.requests.append(body)
            item = self._script.popleft() if self._script else self.otherwise
        item = item(body) if callable(item) else item
        if not isinstance(item, Reply | Failure):
            item = Reply(item if isinstance(item, list) else [item])
        return item, prefix


def events(reply, prefix):
    content = [text(block) if isinstance(block, str) else block for block in reply.content]
    stop = reply.stop or ("tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn")
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": reply.model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": reply.usage | {"output_tokens": 1}}}
    for index, block in enumerate(content):
        opening, deltas = _streamed(block, reply.piece, prefix)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": stop, "stop_details": reply.details}
    usage = {"server_tool_use": reply.usage.get("server_tool_use")}
    usage |= {"output_tokens": reply.usage["output_tokens"], "input_tokens": None}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}


def _streamed(block, size, prefix):
    def pieces(kind, key, whole):
        return [{"type": kind, key: whole[at : at + size]} for at in range(0, len(whole), size)]

    if block["type"] == "text":
        return block | {"text": ""}, pieces("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        signature = {"type": "signature_delta", "signature": block.get("signature") or Rules.sign(prefix, block)}
        deltas = [*pieces("thinking_delta", "thinking", block["thinking"]), signature]
        return block | {"thinking": "", "signature": ""}, deltas
    if block["type"] == "tool_use":
        whole = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        return block | {"input": {}}, pieces("input_json_delta", "partial_json", whole)
    return block, []


def _sse(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _bedrock_frame(event):
    """One message of AWS's binary event stream."""
    pairs = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in pairs.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server.owner
        server.gaps.append(time.perf_counter() - server.replied)
        server.headers = {"path": self.path, **{name.lower(): value for name, value in self.headers.items()}}
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        item, prefix = server.answer(self.path, body)
        if isinstance(item, Failure):
            self._whole(item.status, json.dumps(server.error_body(item)).encode(), item.headers)
            return
        frames = server.frames(self.path, body, item, prefix)
        if item.fault or item.pause:
            self._stream(server, item, frames)
        else:
            headers = {} if self.path.startswith("/model/") else {"content-type": "text/event-stream"}
            self._whole(200, b"".join(frame for frame, _ in frames) + item.trailer, headers)

    def do_GET(self):
        server = self.server.owner
        listed = server.models if self.path.partition("?")[0].endswith("/models") else None
        page = {"models": server.loaded} if self.path == "/api/ps" else {"data": listed}
        self._whole(200 if any(page.values()) else 404, json.dumps(page).encode(), {})

    def _whole(self, status, data, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers, "content-length": len(data)}.items():
            self.send_header(name, value)
        self._headers_buffer.append(b"\r\n" + data)  # in one packet
        self.server.owner.replied = time.perf_counter()
        self.flush_headers()

    def _stream(self, server, reply, stream):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for frame, is_delta in () if reply.fault == "empty" else stream:
            self._chunk(frame)
            server._closing.wait(reply.pause)
            if reply.fault and reply.fault != "linger" and is_delta:
                break
        if reply.fault == "error":
            self._chunk(server.error_frame(self.path))
        elif reply.fault == "garbage":
            self._chunk(b"event: content_block_delta\ndata: {not json\n\n")
        elif reply.fault in ("stall", "linger"):
            server._closing.wait()
        if reply.fault in ("drop", "stall"):
            self.connection.shutdown(socket.SHUT_RDWR)
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
