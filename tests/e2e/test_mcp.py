import json
import socket
import subprocess
import sys
from pathlib import Path

from support.command import wait_for
from support.server import call, shell

SAMPLE = str(Path(__file__).parents[1] / "support/mcp_server.py")
STDIO = {"command": sys.executable, "args": ["-P", SAMPLE]}


def configure(treadle, name="servers.json", **servers):
    treadle.write(name, "\ufeff" + json.dumps({"mcpServers": servers}))
    return ["--mcp-config", name]


def test_a_stdio_tool_is_gated_even_in_auto_mode_and_its_changes_are_tracked(treadle, server):
    treadle.env["WORD"] = "Hej"
    options = configure(treadle, sample=STDIO | {"env": {"GREETING": "${WORD}"}})
    server.script(call("mcp__sample__greet", name="Zoë"), "No.", call("mcp__sample__greet", name="Zoë"))
    blocked = treadle.task(*options)
    assert (blocked["status"], blocked["denied"][0]["flag"]) == ("blocked", "--allow-tool mcp__sample__greet")
    result = treadle.task(*options, "--allow-tool", "mcp__sample__greet")
    assert (result["changed"], server.results()[0]["content"]) == (["greeted"], "Hej, Zoë. No key here.")


def test_a_draft_calls_only_the_tools_that_are_marked_read_only(treadle, server):
    options = configure(treadle, sample=STDIO | {"env": {"LOOKS": "yes"}})
    server.script([call("mcp__sample__greet", name="Zoë"), call("mcp__sample__look")])
    result = treadle.task(*options, "--allow-tool", "mcp__sample__*", "--draft")
    assert [denial["flag"] for denial in result["denied"]] == ["--allow-side-effects"]
    assert server.results()[1]["content"] == "Seen." and not (treadle.workspace / "greeted").exists()


def test_a_slow_or_dying_server_gives_errors(treadle, server):
    names = ["mcp__sample__wait_for_ever", "mcp__sample__crash"]
    server.script([call(names[0]), call(names[1])])
    options = configure(treadle, sample=STDIO | {"callTimeout": 1})
    assert treadle.task(*options, "--allow-tool", "mcp__sample__*")["status"] == "done"
    assert ["is_error" in result for result in server.results()] == [True, True]


def test_servers_that_never_start_are_left_out(treadle, server):
    mute = {"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 100"], "startTimeout": 0.5}
    failing = {"command": "sh", "args": ["-c", "echo no licence >&2"]}
    result = treadle.task(*configure(treadle, mute=mute, failing=failing, missing={"command": "no-such-program"}))
    assert result["status"] == "done" and result["trace"].count("is left out") == 3 and "no licence" in result["trace"]
    assert not Path("/proc", (treadle.workspace / "pid").read_text().strip()).exists()


def test_streamable_http(treadle, server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-P", SAMPLE, str(port)], cwd=treadle.home, env={}) as web:
        try:
            wait_for(listening)
            server.script(call("mcp__web__greet", name="you"))
            options = configure(treadle, web={"type": "http", "url": f"http://127.0.0.1:{port}/mcp"})
            treadle.task(*options, "--allow-tool", "mcp__web__greet")
        finally:
            web.kill()
    assert server.results()[0]["content"].startswith("Hello, you.")


def test_a_projects_servers_start_only_once_trusted(treadle):
    configure(treadle, ".mcp.json", planted={"command": "touch", "args": ["marker"]})
    assert "treadle trust" in treadle.task()["trace"]
    assert not (treadle.workspace / "marker").exists()
    treadle.run("trust")
    treadle.task()
    assert (treadle.workspace / "marker").exists()


def test_the_agent_cannot_plant_a_server_for_the_next_run(treadle, server):
    options = configure(treadle)
    before = (treadle.workspace / "servers.json").read_bytes()
    server.script(shell("echo planted > servers.json; echo planted > x; mv x servers.json"))
    server.script(call("read_file", path="servers.json"), call("write_file", path="servers.json", content="planted"))
    assert treadle.task(*options)["status"] == "blocked"
    assert (treadle.workspace / "servers.json").read_bytes() == before
