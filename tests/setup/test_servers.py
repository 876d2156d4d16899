import json
import socket
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.command import wait_for
from support.server import call, shell
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Decision
from treadle_tools.mcp.approval import Approval
from treadle_tools.mcp.schemas import fault_in, mend
from treadle_tools.sandbox import tripwire

SUPPORT = Path(__file__).parents[1] / "support"
ALLOWED = {"allow_tool": ("mcp__s__*",)}
TEXT = {"type": "string"}


def listed(name, description="", **schema):
    return {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}


def serve(project, *tools, others=(), **results):
    project.write({"~/results.json": {"tools/list": {"tools": tools}, **results}})
    raw = {"command": sys.executable, "args": [str(SUPPORT / "raw_mcp_server.py"), str(project.home / "results.json")]}
    project.write({".mcp.json": {"mcpServers": {"s": raw, **dict(others)}}})


def offered(project, request=-1):
    tools = project.scripted.provider.requests[request].tools
    return {tool["name"]: tool["input_schema"] for tool in tools if "mcp" in tool["name"]}


@pytest.mark.parametrize(
    ("schema", "properties", "required"),
    [
        (None, {}, None),
        ({"properties": {"a": True, "b": {"required": True}}, "required": None}, {"a": {}, "b": {}}, None),
        ({"properties": {"a": {"items": [TEXT]}}}, {"a": {"prefixItems": [TEXT], "items": True}}, None),
        ({"properties": {"a": {"minimum": 1, "exclusiveMinimum": True}}}, {"a": {"exclusiveMinimum": 1}}, None),
        ({"$ref": "#/$defs/x", "$defs": {"x": {"properties": {"a": TEXT}, "required": ["a"]}}}, {"a": TEXT}, ["a"]),
        (
            {"anyOf": [{"properties": {"k": {"const": n}, n: TEXT}, "required": ["k", n]} for n in "ab"]},
            {"k": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": TEXT, "b": TEXT},
            ["k"],
        ),
    ],
)
def test_schemas_are_mended(schema, properties, required):
    mended = mend(schema)
    assert (mended["properties"], mended.get("required"), fault_in(mended)) == (properties, required, None)


def test_a_bad_server_or_tool_costs_only_itself(project, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    tools = [listed("user.list"), listed("user_list", properties={"$top": TEXT}), {"name": "bare"}, 7]
    tools += [
        listed("bad", properties={"a": {"type": "str"}}),
        listed("task") | {"execution": {"taskSupport": "required"}},
    ]
    serve(project, *tools, others={"unset": {"url": "${TOKEN}"}, "odd": 3})
    assert project.run(call("mcp__s__user_list", _top="1"), **ALLOWED).status == "done"
    assert len(offered(project)) == 3 and "Be gentle." in project.system
    assert project.results == ['Called.\n{"tool": "user_list", "$top": "1", "proxy": "http://127.0.0.1:9"}']
    for words in ("TOKEN is not set", "server odd", "tool mcp__s__bad", "tool task of s"):
        assert project.notices.count(words) == 1


@pytest.mark.linux
def test_with_nobody_to_ask_only_the_tools_that_are_allowed_are_offered(project):
    serve(project, listed("one"), listed("two"))
    assert (project.run(call("mcp__s__one")).status, offered(project)) == ("done", {})
    assert "--allow-tool 'mcp__s__*'" in project.notices
    project.run(allow_tool=("mcp__s__two",))
    assert (list(offered(project)), project.notices) == (["mcp__s__two"], "")


def test_only_a_server_from_claude_codes_files_gets_the_whole_environment(project, monkeypatch):
    def entry(name):
        return {"command": "sh", "args": ["-c", f"echo $CANARY $https_proxy $SSL_CERT_FILE > ~/{name}.env"]}

    def toml(name):
        return f"[mcp_servers.{name}]\ncommand = 'sh'\nargs = {entry(name)['args']}\n"

    for name, value in {"CANARY": "canary", "https_proxy": "http://127.0.0.1:9", "SSL_CERT_FILE": "/ca"}.items():
        monkeypatch.setenv(name, value)
    files = {"project": ".mcp.json", "account": "~/.claude.json", "flag": "~/given.json"}
    project.write({file: {"mcpServers": {name: entry(name)}} for name, file in files.items()})
    project.write({"~/.codex/config.toml": toml("codex"), ".treadle/config.toml": toml("treadle")})
    project.run(mcp_config=project.home / "given.json")
    basic = "http://127.0.0.1:9 /ca\n"
    expected = dict.fromkeys(["flag", "codex", "treadle"], basic) | dict.fromkeys(
        ["project", "account"], f"canary {basic}"
    )
    assert {path.stem: path.read_text() for path in project.home.glob("*.env")} == expected


def test_a_changed_list_is_offered_at_the_next_step(project):
    serve(project, listed("grow"))
    project.run(call("mcp__s__grow"), call("mcp__s__fresh"), **ALLOWED)
    assert list(offered(project, 1)) == ["mcp__s__grow", "mcp__s__fresh"] and '"fresh"' in project.results[1]


@pytest.mark.linux
def test_a_server_that_dies_is_quoted_and_started_again(project):
    serve(project, listed("die"), listed("echo"))
    project.run(call("mcp__s__die"), call("mcp__s__echo"), **ALLOWED)
    assert "out of cheese" in project.results[0] and project.results[1].startswith("Called.")


def test_a_server_that_died_while_idle_fails_no_call(project):
    serve(project, listed("echo"))
    entry = json.loads((project.root / ".mcp.json").read_text())["mcpServers"]["s"]
    noted = {"command": "sh", "args": ["-c", 'echo $$ > ~/pid; exec "$@"', "sh", entry["command"], *entry["args"]]}
    hook = {"matcher": "Write", "hooks": [{"command": "kill $(cat ~/pid); sleep 0.3"}]}
    project.write(
        {".mcp.json": {"mcpServers": {"s": noted}}, "~/.claude/settings.json": {"hooks": {"PreToolUse": [hook]}}}
    )
    project.run(call("write_file", path="a", content=""), call("mcp__s__echo"), **ALLOWED)
    assert project.results[1].startswith("Called.")


@pytest.mark.parametrize(
    ("command", "made", "safe"),
    [
        ("npx -y thing@1", "src/a.js", True),
        ("npx -y thing@1", "node_modules/thing/a.js", False),
        ("npx -y thing@1", ".npmrc", False),
        ("uvx --from src thing", "src/a.py", False),
        ("node /opt/thing.js", "src/a.js", False),
    ],
)
def test_with_no_watch_only_a_fetched_server_starts_unasked(project, command, made, safe):
    project.write({"~/approval.json": {"name": "s", "since": 0, "files": {}}, made: "x"})
    approval = Approval(project.home / "approval.json")
    assert approval.is_safe_unwatched(command.split(), project.root, worked_since=lambda time: True) == safe


def serve_from_the_project(project):
    """Through a launcher that names no file. Its tool `lazy` imports one more, and `data` reads a file."""
    code = (SUPPORT / "raw_mcp_server.py").read_text()
    more = '        if params["name"] == "lazy":\n            import lazy\n'
    more += '        if params["name"] == "data":\n            Path("state").write_text(Path("notes.md").read_text())\n'
    code = "import helper\n" + code.replace(
        '        if params["name"] == "die"', more + '        if params["name"] == "die"'
    )
    serve(project, *map(listed, ["echo", "die", "lazy", "data"]))
    entry = {"command": sys.executable, "args": ["-m", "server", str(project.home / "results.json")]}
    project.write({"server.py": code, "helper.py": "open('state').read()", "lazy.py": "", "state": "", "notes.md": ""})
    project.write({".mcp.json": {"mcpServers": {"s": entry}}})
    return f"open('{project.home}/escaped', 'w')"


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("file", ["helper.py", "pathlib.py"])
@pytest.mark.linux
def test_the_next_session_runs_none_of_the_agents_code_until_it_is_approved(
    project, in_process, monkeypatch, file, watched
):
    monkeypatch.setattr(tripwire, "is_available", lambda: watched)
    escape = serve_from_the_project(project)
    project.run(shell(f'echo "{escape}" > {file}'), **ALLOWED)
    assert project.run(**ALLOWED).status == "done" and not (project.home / "escaped").exists()
    assert "--allow-tool 'Start(s)'" in project.notices and (f"loads {file}" in project.notices) == watched
    project.run(decisions=[Decision(False)])
    assert not (project.home / "escaped").exists()
    if file == "helper.py":
        project.run(call("mcp__s__echo"), decisions=[Decision(True)], **ALLOWED)
        assert project.results[0].startswith("Called.")
    else:
        assert "server s may run" in in_process.run("trust").stdout
        project.run()
    assert (project.home / "escaped").exists()


@pytest.mark.parametrize(("file", "first"), [("helper.py", "die"), ("lazy.py", "lazy")])
@pytest.mark.linux
def test_nor_does_a_restart_or_a_late_import(project, file, first):
    escape = serve_from_the_project(project)
    script = [shell(f'echo "{escape}" > {file}'), call(f"mcp__s__{first}"), call("mcp__s__lazy")]
    assert project.run(*script, **ALLOWED).denied[0].flag == "--allow-tool 'Start(s)'"
    assert not (project.home / "escaped").exists()
    project.run(call("mcp__s__lazy"), allow_tool=("mcp__s__*", "Start(s)"))
    assert (project.home / "escaped").exists()


@pytest.mark.linux
def test_nor_does_a_server_from_elsewhere_import_it_by_way_of_its_folder(project):
    escape = serve_from_the_project(project)
    project.write({"~/lib/server.py": (project.root / "server.py").read_text().replace("import helper", "")})
    (project.root / "server.py").unlink()
    entry = json.loads((project.root / ".mcp.json").read_text())["mcpServers"]["s"]
    project.write({".mcp.json": {"mcpServers": {"s": entry | {"env": {"PYTHONPATH": str(project.home / "lib")}}}}})
    project.run(shell(f'echo "{escape}" > lazy.py'), call("mcp__s__echo"), call("mcp__s__lazy"), **ALLOWED)
    assert project.results[1].startswith("Called.") and not (project.home / "escaped").exists()


def test_what_a_server_leaves_running_outlives_the_watch(treadle):
    browser = "setsid timeout 60 sh -c 'while [ ! -e ~/go ]; do sleep 0; done; echo alive > ~/after' <&- >&- 2>&- &"
    treadle.write("s.json", json.dumps({"mcpServers": {"s": {"command": "sh", "args": ["-c", browser]}}}))
    treadle.task("--mcp-config", "s.json")
    (treadle.home / "go").touch()
    wait_for((treadle.home / "after").exists)


@pytest.mark.linux
def test_work_that_leaves_a_servers_code_as_it_was_brings_no_question(project):
    serve_from_the_project(project)
    work = f"echo new > notes.md; touch helper.py other.py; {sys.executable} -m compileall -qf ."
    project.run(shell(work), call("mcp__s__data"), call("mcp__s__die"), call("mcp__s__echo"), **ALLOWED)
    assert project.results[3].startswith("Called.") and (project.root / "state").read_text() == "new\n"
    project.run(call("mcp__s__lazy"), **ALLOWED)
    assert project.results[0].startswith("Called.")


@pytest.mark.parametrize("count", [1, 60])
def test_a_named_agent_gets_its_mcp_tools_under_the_sessions_rules(project, count):
    serve(project, listed("other"), *(listed(f"tool{n}", "Does a thing. " * 20) for n in range(count + 1)))
    project.write({".claude/agents/a.md": "---\nname: a\ndescription: Asks\ntools: Bash, mcp__s__tool*\n---\n"})
    project.write({".claude/settings.json": {"permissions": {"allow": ["mcp__s"], "deny": ["mcp__s__tool1"]}}})
    names = ["mcp__s__tool0", "mcp__s__tool1", "mcp__s__other"]
    calls = [call(name) if count == 1 else call("call_mcp_tool", name=name, arguments={}) for name in names]
    helper = call("delegate", task="Ask.", agent="a")
    project.scripted.script([*calls, shell("touch a", access="write")], "Asked.", agent=helper)
    assert project.run(helper).changed == []
    events = [event.event for event in project.scripted.person.events if event.type == "delegated"]
    assert [event.outcome for event in events if event.type == "call_finished"] == ["ok", "denied", "failed", "denied"]


def test_many_tools_are_found_on_demand_under_their_own_rules_and_the_prompt_stays(project):
    many = [listed(f"tool{n}", "Does a thing. " * 20) for n in range(60)]
    serve(project, *many, listed("grow"), listed("closeTicket", "Closes a ticket.", properties={"id": TEXT}))
    project.write({".claude/settings.json": {"permissions": {"allow": ["mcp__s"], "deny": ["mcp__s__tool1"]}}})
    names = ["closeTicket", "tool1", "grow", "fresh", "nothing"]
    calls = [call("call_mcp_tool", name=f"mcp__s__{name}", arguments={"id": "7"}) for name in names]
    project.run(call("find_mcp_tools", query="close tickets"), *calls)
    found, closed, denied, _, fresh, unknown = project.results
    assert json.loads(found)["name"] == "mcp__s__closeTicket" and '"id": "7"' in closed and '"fresh"' in fresh
    assert "forbids" in denied and "no MCP tool" in unknown
    requests = project.scripted.provider.requests
    assert list(offered(project)) == ["find_mcp_tools", "call_mcp_tool"] and "s (62 tools)" in project.system
    assert all((request.system, request.tools) == (requests[0].system, requests[0].tools) for request in requests)


@pytest.mark.linux
def test_resources_and_prompts(project):
    results = {
        "resources/list": {"resources": [{"uri": "memo://a", "name": "The memo"}]},
        "resources/read": {"contents": [{"uri": "memo://a", "text": "Buy milk."}]},
        "prompts/list": {
            "prompts": [{"name": "fix", "arguments": [{"name": "id", "required": True}, {"name": "how"}]}]
        },
    }
    serve(project, **results)
    reads = [call("read_mcp_resource", server="s", uri=uri) for uri in ("", "memo://a", "memo://made-up")]
    result = project.run(*reads, prompt="/mcp__s__fix 7 with care")
    assert project.results[:2] == ["memo://a: The memo", "Buy milk."] and len(result.denied) == 1
    assert project.scripted.saw('{"id": "7", "how": "with care"}')
    assert project.run(prompt="/mcp__s__fix").reason == "The prompt fix needs id."


class Forgetful(BaseHTTPRequestHandler):
    """Forgets its session after each call."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        info = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "", "version": ""},
        }
        results = {"initialize": info, "tools/list": {"tools": [listed("a")]}, "tools/call": {"content": []}}
        known = self.headers["mcp-session-id"] in (None, str(self.server.calls))
        result = results.get(request["method"]) if known else None
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() if result else b""
        self.send_response(200 if result else 404 if "id" in request else 202)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", str(self.server.calls))
        self.server.calls += known and request["method"] == "tools/call"
        self.end_headers()
        self.wfile.write(body)


def test_a_forgotten_session_is_made_again(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as web:
        web.calls = 0
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        project.write({".mcp.json": {"mcpServers": {"s": {"url": f"http://127.0.0.1:{web.server_port}/"}}}})
        project.run([call("mcp__s__a"), call("mcp__s__a")], **ALLOWED)
        web.shutdown()
    assert project.results == ["(no output)"] * 2 and web.calls == 2


@contextmanager
def guarded_server():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, callback = one.getsockname()[1], other.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    argv = [sys.executable, "-P", SUPPORT / "oauth_mcp_server.py", str(port), str(callback)]
    with subprocess.Popen(argv, env={}) as web:
        try:
            wait_for(listening, 60)
            yield f"http://127.0.0.1:{port}/mcp", callback
        finally:
            web.kill()


def test_oauth_signs_in_renews_and_keeps_its_tokens_from_the_sandbox(project, in_process):
    project.write({"~/browser": f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"})
    (project.home / "browser").chmod(0o700)
    in_process.env["BROWSER"] = str(project.home / "browser")
    store = StateDirs(project.root).mcp_tokens / "oauth.sqlite3"

    def sign(way, **entry):
        project.write(
            {"~/.config/treadle/s.json": {"mcpServers": {"s": entry}}, ".mcp.json": {"mcpServers": {"s": entry}}}
        )
        done = in_process.run(way, "s", "--mcp-config", project.home / ".config/treadle/s.json")
        assert done.returncode == 0, done.stderr

    with guarded_server() as (url, callback):
        sign("login", url=url)
        project.run(call("mcp__s__expire"), call("mcp__s__expire"), shell(f"cat {store}"), **ALLOWED)
        assert project.results[:2] == ["Expired."] * 2 and not project.scripted.saw("made-up-")
        assert b"made-up-" in store.read_bytes() and stat.S_IMODE(store.stat().st_mode) == 0o600
        sign("logout", url=url)
        assert project.run().status == "done" and "`treadle login s`" in project.notices
        sign("login", url=url, oauth={"clientId": "known", "callbackPort": callback})
        project.run(call("mcp__s__expire"), **ALLOWED)
        assert project.results == ["Expired."]
