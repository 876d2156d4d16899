"""Runs Treadle and the real Claude Code on one project, and prints how their instructions and hook input differ.

    python tests/benchmarks/claude_compat.py PATH_TO_CLAUDE [--keep FOLDER]

Both get a cleared environment, a throwaway home, a made-up key and a loopback server with scripted replies.
"""

import argparse
import json
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from support.server import Reply, Server, call  # noqa: E402

KEY = "sk-ant-dummy-000000000000000000000000"
MODEL = "claude-opus-5-5"
EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SessionEnd")
# No two runs share these, so only their types are compared.
VARYING = re.compile(
    r"(session|prompt|tool_use|agent)_id|transcript_path|agentId|backgroundTaskId|id|\w*[dD]uration_?[mM]s"
)
SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("s")
@server.tool(structured_output=False)
def plain(name: str): return f"Hello, {name}. {os.environ.get('FROM_SHELL')} {os.environ.get('FROM_SETTINGS')}"
@server.tool()
def typed(name: str) -> dict[str, str]: return {"name": name}
@server.tool()
def broken(name: str): raise ValueError("no")
server.run()
"""


def files(top):
    """Each text that should, or should not, reach the model has a mark of its own."""
    log = {"type": "command", "command": '{ cat; echo " $FROM_SETTINGS"; } >> "$CLAUDE_PROJECT_DIR/hooks.log"'}
    settings = {
        "hooks": {event: [{"hooks": [log]}] for event in EVENTS},
        "permissions": {"deny": ["Read(./secrets/**)"], "allow": ["Bash", "Edit", "Write", "WebFetch", "mcp__s"]},
        "env": {"FROM_SETTINGS": "1"},
        "enableAllProjectMcpServers": True,
        "skipWebFetchPreflight": True,
    }
    trusted = {"hasTrustDialogAccepted": True, "hasClaudeMdExternalIncludesApproved": True}
    return {
        "home/.claude.json": {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(top / name): trusted for name in ("top/repo", "top/repo/pkg")},
        },
        "home/.claude/CLAUDE.md": "MARK-user @~/notes/mine.md",
        "home/.claude/rules/u.md": "MARK-user-rule",
        "home/notes/mine.md": "MARK-user-import",
        "top/CLAUDE.md": "MARK-above",
        "top/repo/CLAUDE.md": "MARK-root\nSee @docs/a.md and `@docs/no.md` mail me@docs/no.md\n<!-- MARK-comment -->\n"
        "```\n@docs/no.md\n<!-- MARK-fenced -->\n```\n@AGENTS.md\n"
        "@docs/with\\ space.md @docs/frag.md#part (@docs/paren.md) @docs/dot.md.\n",
        "top/repo/AGENTS.md": "MARK-agents",
        **{f"top/repo/docs/{name}.md": f"MARK-{name[:4]}" for name in ("with space", "frag", "paren", "dot", "no")},
        **{f"top/repo/docs/{a}.md": f"MARK-hop-{a} @{b}.md" for a, b in zip("abcdef", "bcdefg", strict=True)},
        "top/repo/CLAUDE.local.md": "MARK-local",
        "top/repo/.claude/CLAUDE.md": "MARK-dotclaude",
        "top/repo/.claude/rules/all.md": "---\ndescription: MARK-front\n---\nMARK-rule",
        "top/repo/.claude/rules/deep/py.md": '---\npaths:\n  - "**/*.{py,pyi}"\n---\nMARK-py-rule',
        "top/repo/.claude/rules/go.md": '---\npaths: "**/*.go"\n---\nMARK-go-rule',
        "top/repo/.claude/commands/a/b.md": "---\ndescription: Cmd\nallowed-tools: Bash(echo:*)\n"
        "---\nMARK-cmd MARK-zero-$0 MARK-index-$ARGUMENTS[1] !`echo MARK-inline-$((1+1))`",
        "top/repo/.claude/skills/tidy/SKILL.md": "---\ndescription: MARK-skill Tidy. Use when: unsorted\n---\nbody",
        "top/repo/.claude/skills/go/SKILL.md": "---\ndescription: MARK-go\ndisable-model-invocation: true\n---\nbody",
        "top/repo/.claude/agents/rev.md": "---\nname: rev\ndescription: MARK-agent\ntools: Read, mcp__s__plain\n---\n"
        "MARK-agent-prompt",
        "top/repo/.mcp.json": {"mcpServers": {"s": {"command": sys.executable, "args": ["-Pc", SERVER]}}},
        "top/repo/pkg/.claude/settings.json": settings,
        "top/repo/pkg/CLAUDE.md": "MARK-pkg",
        "top/repo/pkg/secrets/k.txt": "MARK-secret",
        "top/repo/pkg/sub/CLAUDE.md": "MARK-sub",
        "top/repo/pkg/sub/.claude/skills/deep/SKILL.md": "---\ndescription: MARK-deep-skill\n---\nbody",
        "top/repo/pkg/sub/x.py": "x = 1\ny = 2\nz = 3\n",
    }


def steps(start, url):
    """Pairs of what the model says to Claude Code, and to Treadle. None where only one of them asks."""
    code, new, secret, gone = (str(start / name) for name in ("sub/x.py", "new.txt", "secrets/k.txt", "gone"))
    edit = {"old_string": "1", "new_string": "2"}
    content = {"output_mode": "content", "-n": True}

    def command(text, seconds=None):
        limits = ({"timeout": seconds * 1000}, {"timeout": seconds}) if seconds else ({}, {})
        return call("Bash", command=text, **limits[0]), call("run_shell", command=text, **limits[1])

    def same(tool):
        return call(tool, name="z"), call(tool, name="z")

    return [
        (call("Read", file_path=code), call("read_file", path=code)),
        (call("Read", file_path=code, offset=2, limit=1), call("read_file", path=code, offset=2, limit=1)),
        (call("Read", file_path=gone), call("read_file", path=gone)),
        (call("Read", file_path=secret), call("read_file", path=secret)),
        (call("Edit", file_path=code, **edit), call("edit_file", path=code, **edit)),
        (call("Write", file_path=new, content="hi\n"), call("write_file", path=new, content="hi\n")),
        (call("Write", file_path=new, content="ho\n"), call("write_file", path=new, content="ho\n")),
        command("echo out; echo err >&2", 5),
        command("echo bad; echo worse >&2; exit 3"),
        (call("Glob", pattern="**/*.py"), call("list_files", glob="**/*.py")),
        (call("Glob", pattern="*.go", path=str(start / "sub")), call("list_files", glob="*.go", path="sub")),
        (call("Grep", pattern="[xy] =", glob="*.py", **content), call("search", pattern="[xy] =", glob="*.py")),
        (
            call("Grep", pattern="absent", path=str(start / "sub"), **content),
            call("search", pattern="absent", path="sub"),
        ),
        (call("WebFetch", url=url, prompt=""), call("web_fetch", url=url)),
        ("A page.", None),
        same("mcp__s__plain"),
        same("mcp__s__typed"),
        same("mcp__s__broken"),
        (
            call("Agent", prompt="look", description="look", subagent_type="rev", run_in_background=False),
            call("delegate", task="look", agent="rev"),
        ),
        (call("Read", file_path=new), call("read_file", path=new)),
        same("mcp__s__plain"),
        (Reply(["Seen."], model=MODEL),) * 2,
        (
            call("Bash", command="sleep 9", run_in_background=True),
            call("run_shell", command="sleep 9", background=True),
        ),
        ("All done.", "All done."),
    ]


class Page(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/plain")
        self.end_headers()
        self.wfile.write(b"A page.")


@contextmanager
def https_page(pem):
    """Claude Code fetches nothing over plain HTTP."""
    names = ["-subj", "/CN=page", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*make, "-keyout", f"{pem}.key", "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, f"{pem}.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as web:
        web.socket = context.wrap_socket(web.socket, server_side=True)
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{web.server_port}"
        web.shutdown()


def run(claude, top, host, pem):
    """With no `claude`, Treadle. Returns the marks that each request adds, and each hook's input."""
    shutil.rmtree(top, ignore_errors=True)
    for name, content in files(top).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(content if isinstance(content, str) else json.dumps(content))
    start = top / "top/repo/pkg"
    with Server() as server:
        server.rules.check = lambda body: None  # they are the rules for Treadle's requests
        server.script(*filter(None, (pair[not claude] for pair in steps(start, f"https://{host}/"))))
        env = {"HOME": str(top / "home"), "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url, "FROM_SHELL": "inherited"}
        env |= {"NODE_EXTRA_CA_CERTS": pem, "SSL_CERT_FILE": pem, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        options = {"env": env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 200}
        subprocess.run(["git", "init", "-q"], cwd=start.parent, check=True, **options)
        argv = [claude, "--permission-mode", "acceptEdits", "--allowedTools", "Glob,Grep"]
        if not claude:
            argv = [sys.executable, "-Pm", "treadle"]
            subprocess.run([*argv, "trust"], cwd=start, check=True, **options)
            argv += ["--mode", "auto", "--allow-host", host]
        done = subprocess.run([*argv, "--model", MODEL, "-p", "/a:b one two"], cwd=start, **options)
    if done.returncode:
        print(done.stdout, done.stderr)
    marks = {}
    for number, request in enumerate(server.requests):
        for mark in re.findall(r"MARK-[\w-]+", json.dumps(request)):
            marks.setdefault(mark, "at the start" if number == 0 else "later")
    lines = re.findall(r"(\{.*\})\s+(1?)\n", (start / "hooks.log").read_text())
    return marks, [json.loads(line) | {"$FROM_SETTINGS": variable} for line, variable in lines]


def differences(theirs, ours, path=""):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            if key not in ours or key not in theirs:
                yield f"only {'Treadle' if key in ours else 'Claude Code'}: {path}{key} = {(theirs | ours)[key]!r}"
            elif not (VARYING.fullmatch(str(key)) and type(theirs[key]) is type(ours[key])):
                yield from differences(theirs[key], ours[key], f"{path}{key}.")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        yield from differences(dict(enumerate(theirs)), dict(enumerate(ours)), path)
    elif theirs != ours:
        yield f"{path[:-1]}: Claude Code {theirs!r}, Treadle {ours!r}"


def by_name(inputs):
    named = {}
    for given in inputs:
        name = " ".join(filter(None, [given["hook_event_name"], given.get("tool_name")]))
        named[f"{name} {1 + sum(other.rpartition(' ')[0] == name for other in named)}"] = given
    return named


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claude")
    parser.add_argument("--keep", type=Path, help="a folder for each agent's hook input")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, https_page(pem := f"{folder}/page.pem") as host:
        theirs, ours = (run(agent, Path(folder, "run"), host, pem) for agent in (given.claude, None))
    if given.keep:
        (given.keep / "inputs.json").write_text(json.dumps({"claude": theirs[1], "treadle": ours[1]}, indent=1))
    print(f"Instructions: {len(theirs[0])} marks from Claude Code, {len(ours[0])} from Treadle")
    print(*differences(theirs[0], ours[0]), sep="\n")
    listed = ("MARK-skill", "MARK-agent", "MARK-deep-skill")  # each agent has its own place for its lists
    shared = [
        [mark for mark in one[0] if mark in other[0] and mark not in listed]
        for one, other in ((theirs, ours), (ours, theirs))
    ]
    print("In the same order" if shared[0] == shared[1] else f"Order:\n  {shared[0]}\n  {shared[1]}")
    print(f"Hook input: {len(theirs[1])} events from Claude Code, {len(ours[1])} from Treadle")
    print(*(line[:400] for line in differences(by_name(theirs[1]), by_name(ours[1]))), sep="\n")


if __name__ == "__main__":
    main()
