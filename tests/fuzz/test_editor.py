"""Damaged messages from an editor get an answer, and the session goes on."""

from support.editor import Editor
from support.fuzz import mangled_bytes, mangled_value, rounds


def test_damaged_requests(treadle, server):
    editor = Editor(treadle)
    try:
        session = {"sessionId": editor.new_session()}
        place = {"cwd": editor.cwd, "mcpServers": []}
        file = treadle.write("a.txt", "one\n").as_uri()
        blocks = [
            {"type": "text", "text": "Go."},
            {"type": "resource_link", "name": "a.txt", "uri": f"{file}#L1:1"},
            {"type": "resource", "resource": {"uri": file, "text": "one"}},
            {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        ]
        requests = [
            *[("session/prompt", session | {"prompt": blocks})] * 4,
            ("session/load", session | place),
            ("session/list", {"cwd": editor.cwd, "cursor": "0"}),
            ("session/set_mode", session | {"modeId": "ask"}),
            ("session/set_config_option", session | {"configId": "mode", "value": "ask"}),
        ]
        for dice in rounds(120):
            editor.write(mangled_bytes(dice, b'{"jsonrpc": "2.0", "method": "session/cancel", "params": {}}'))
            method, params = dice.choice(requests)
            answer = editor.request(method, **(params := mangled_value(dice, params)))
            assert (answer or {}).get("code") != -32603, (method, params, answer)  # an internal error
        assert editor.prompt("Go.")["stopReason"] == "end_turn"
    finally:
        editor.close()
