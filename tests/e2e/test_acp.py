import base64
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.command import COMMAND, wait_for
from support.documents import PNG
from support.editor import Editor
from support.server import Failure, Reply, call, shell, thinking

SECRET = "made-up-value-7f3a9c1e5b"


@pytest.fixture
def start(treadle):
    editors = []

    def start(*options, **more):
        editors.append(Editor(treadle, *options, **more))
        return editors[-1]

    yield start
    for editor in editors:
        editor.close()


def shown(call):
    return "\n".join(item["content"].get("text", "") for item in call["content"] if item["type"] == "content")


@pytest.mark.linux
def test_an_edit_is_shown_approved_undone_and_another_denied(treadle, server, start):
    path = treadle.write("thé list.txt", "milk\r\neggs\r\n")
    edit = {"path": path.name, "old_string": "eggs", "new_string": "bread"}
    editor = start()
    editor.new_session()
    server.script([thinking("Look first."), "Reading.", call("read_file", path=path.name)], call("edit_file", **edit))
    editor.answers = ["Allow"]
    response = editor.prompt("Swap them.")

    assert (response["stopReason"], response["_meta"]["treadle"]["changed"]) == ("end_turn", [path.name])
    assert (editor.words("agent_thought_chunk"), editor.words()) == ("Look first.", "Reading.Done.")
    read, edited = editor.calls()
    assert (read["kind"], read["status"], read["locations"]) == ("read", "completed", [{"path": str(path)}])
    diff = {"type": "diff", "path": str(path), "oldText": "milk\neggs\n", "newText": "milk\nbread\n"}
    assert edited["content"] == editor.asked[0]["toolCall"]["content"] == [diff]
    assert edited["locations"] == [{"path": str(path), "line": 1}]
    assert editor.updates("session_info_update")[0]["title"] == "Swap them."
    usage = editor.updates("usage_update")[-1]
    assert 0 < usage["used"] < usage["size"] and usage["cost"]["amount"] > 0
    assert path.read_bytes() == b"milk\r\nbread\r\n"

    editor.answers = ["No", "Yes"]
    assert editor.prompt("/undo") == {"stopReason": "end_turn"} and b"bread" in path.read_bytes()
    editor.prompt("/undo")
    assert path.read_bytes() == b"milk\r\neggs\r\n" and path.name in editor.words()

    for no in (
        "Deny",
        {"outcome": {"outcome": "cancelled"}},
        {"outcome": {"outcome": "selected", "optionId": "?"}},
        {},
    ):
        server.script(call("write_file", path="new.txt", content="x\u202e"))
        editor.answers = [no]
        assert editor.prompt("Write.")["stopReason"] == "end_turn"
        assert editor.calls()[0]["status"] == "failed" and not (treadle.workspace / "new.txt").exists()
    assert editor.asked[-1]["toolCall"]["content"][0]["newText"] == "x\\u202e"


@pytest.mark.linux
def test_commands_are_sandboxed_stream_and_stay_text(treadle, server, start):
    canary = treadle.home / "canary"
    canary.write_text("safe")
    editor = start("--mode", "auto")
    editor.new_session()
    server.script(
        shell(f"echo lost > {canary}; printf '```\\n\\033[31m![x](y)\\n'; until [ -e go ]; do sleep 0.05; done"),
        call("delegate", task="Look."),
        call("list_files"),
        "Found it.",
    )
    editor.answers = ["Deny"]
    id = editor.begin_prompt("Go.")
    editor.until(lambda: "![x]" in json.dumps(editor.updates("tool_call_update")))
    treadle.write("go", "")
    editor.response(id)
    command, question, delegate, inner = editor.calls()
    assert "writing to" in question["title"] and shown(question).endswith("Deny")
    assert shown(command).startswith("````\n") and "\n```\n![x](y)\n" in shown(command)
    assert inner["toolCallId"].startswith(delegate["toolCallId"]) and inner["status"] == "completed"
    assert canary.read_text() == "safe"


def test_cancel_ends_a_stream_a_command_a_question_and_what_is_queued(treadle, server, start):
    editor = start()
    session = editor.new_session()

    def cancelled_when(condition, *prompts):
        editor.messages = []
        ids = [editor.begin_prompt(prompts[0])]
        editor.until(condition)
        ids += map(editor.begin_prompt, prompts[1:])
        editor.notify("session/cancel", sessionId=session)
        return {editor.response(id)["stopReason"] for id in ids} == {"cancelled"}

    server.script(Reply(["Slowly."], fault="stall"), shell("echo begun; sleep 100", access="read"), shell("touch x"))
    assert cancelled_when(editor.words, "One.", "Queued.")
    assert cancelled_when(lambda: editor.updates("tool_call_update"), "Two.")
    assert editor.calls()[0]["status"] == "failed" and "begun" in shown(editor.calls()[0])
    editor.answers = [None]
    assert cancelled_when(lambda: editor.asked, "Three.")
    assert editor.prompt("Four.")["stopReason"] == "end_turn"
    assert not server.saw("Queued.") and not (treadle.workspace / "x").exists()


def test_a_message_during_a_turn_steers_it_and_a_command_waits(treadle, server, start):
    editor = start("--mode", "auto")
    editor.new_session()
    server.script(shell("echo begun; until [ -e go ]; do sleep 0.05; done"))
    ids = [editor.begin_prompt("Work.")]
    editor.until(lambda: editor.updates("tool_call_update"))
    image = {"type": "image", "data": PNG, "mimeType": "image/png"}
    ids += [editor.begin_prompt("Use tabs.", image), editor.begin_prompt("And hurry."), editor.begin_prompt("/cost")]
    assert editor.prompt({"type": "audio", "data": "", "mimeType": "a/b"})["code"] == -32602  # so those were read
    treadle.write("go", "")
    first, second, third, command = map(editor.response, ids)
    assert first == second == third and first["_meta"]["treadle"]["steps"] == len(server.requests) == 2
    told = json.dumps(server.requests[1])
    assert told.index("Use tabs.") < told.index("And hurry.") and PNG in told and "/cost" not in told
    assert command == {"stopReason": "end_turn"} and "1 turn" in editor.words()


def test_a_message_that_a_turn_ends_without_starts_the_next(treadle, server, start):
    editor = start("--mode", "auto", "--max-steps", "1")
    editor.new_session()
    server.script(shell("echo begun; until [ -e go ]; do sleep 0.05; done"))
    ids = [editor.begin_prompt("Work.")]
    editor.until(lambda: editor.updates("tool_call_update"))
    ids += [editor.begin_prompt("Late."), editor.begin_prompt("Later.")]
    assert editor.prompt({"type": "audio", "data": "", "mimeType": "a/b"})["code"] == -32602
    editor.answers = ["No"]
    treadle.write("go", "")
    assert [editor.response(id)["stopReason"] for id in ids] == ["max_turn_requests", "end_turn", "end_turn"]
    assert [json.dumps(server.requests[-1]).count(text) for text in ("Late.", "Later.")] == [1, 1]


@pytest.mark.linux
def test_a_session_outlives_its_process_and_is_listed_loaded_and_resumed(treadle, server, start):
    first = start("--mode", "auto")
    session = first.new_session()
    server.script(
        ["Writing.", call("write_file", path="a.txt", content="a\n")], "Written.", shell("touch b; sleep 100")
    )
    first.prompt("Write a.", {"type": "image", "data": PNG, "mimeType": "image/png"})
    live = first.calls()
    first.begin_prompt("Wait.")
    wait_for((treadle.workspace / "b").exists)
    first.process.send_signal(signal.SIGTERM)
    first.close()

    editor = start()
    where = {"cwd": editor.cwd, "mcpServers": []}
    for listing in (editor.request("session/list", cwd=editor.cwd), editor.request("session/list")):
        assert [(s["sessionId"], s["cwd"], s["title"]) for s in listing["sessions"]] == [
            (session, editor.cwd, "Write a.")
        ]
    for wrong in ("latest", session[:8], "../x", ""):
        assert editor.request("session/load", sessionId=wrong, **where)["code"] == -32002
    assert editor.request("session/load", sessionId=session, **where)["modes"]["currentModeId"] == "ask"
    assert editor.words("user_message_chunk") == "Write a.Wait." and editor.words().startswith("Writing.Written.")
    assert editor.updates("user_message_chunk")[1]["content"]["data"] == PNG
    assert editor.calls()[0] == live[0] and editor.calls()[1]["status"] == "failed"

    editor.messages = []
    assert "configOptions" in editor.request("session/resume", sessionId=session, **where) and not editor.calls()
    editor.prompt("Again.", session=session)
    assert "Written." in json.dumps(server.requests[-1])
    assert editor.request("session/close", sessionId=session) == {}
    assert editor.prompt("Gone.", session=session)["code"] == -32002


def test_sessions_run_side_by_side_each_in_its_own_folder_and_mode(treadle, server, start):
    other = treadle.workspace.with_name("other")
    other.mkdir()
    editor = start("--mode", "auto")
    one, two, three = editor.new_session(), editor.new_session(cwd=str(other)), editor.new_session()
    server.script(shell("echo waiting; until [ -e go ]; do sleep 0.05; done"))
    waiting = editor.begin_prompt("Wait.", session=one)
    editor.until(lambda: editor.updates("tool_call_update"))

    assert editor.request("session/set_mode", sessionId=two, modeId="ask") == {}
    editor.answers = ["Allow"]
    for session in (two, three):
        server.script(call("write_file", path="go", content=session))
        editor.prompt("Write.", session=session)
    assert editor.response(waiting)["stopReason"] == "end_turn"
    assert [(folder / "go").read_text() for folder in (other, treadle.workspace)] == [two, three]
    assert [request["sessionId"] for request in editor.asked] == [two]


def test_menus_and_slash_commands_stay_in_step(treadle, server, start):
    treadle.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy up\n---\nSort the lines.\n")
    editor = start()
    session = editor.new_session()
    editor.until(lambda: editor.updates("available_commands_update"))
    assert "result" in editor.messages[1]  # nothing about a session comes before its id
    offered = {c["name"]: c for c in editor.updates("available_commands_update")[0]["availableCommands"]}
    assert {"undo", "rewind", "tidy"} <= set(offered) and not {"exit", "clear", "resume"} & set(offered)
    assert offered["mode"]["input"] == {"hint": "[MODE]"} and "input" not in offered["redo"]

    def choose(id, value):
        return editor.request("session/set_config_option", sessionId=session, configId=id, value=value)

    choose("model", "claude-sonnet-5-5")
    assert [menu["currentValue"] for menu in choose("effort", "low")["configOptions"]] == [
        "ask",
        "claude-sonnet-5-5",
        "low",
    ]
    assert choose("mode", "wild")["code"] == choose("colour", "red")["code"] == -32602
    editor.answers = ["auto"]
    editor.prompt("/mode")
    assert editor.updates("current_mode_update")[0]["currentModeId"] == "auto"
    assert editor.updates("config_option_update")[0]["configOptions"][0]["currentValue"] == "auto"
    editor.prompt("/tidy now")
    assert server.saw("Sort the lines.") and server.requests[-1]["model"] == "claude-sonnet-5-5"
    for command in ("/clear", "/undoo"):
        assert editor.prompt(command) == {"stopReason": "end_turn"} and "There is no" in editor.words()
    editor.prompt("/help")
    assert "/undo" in editor.words() and "/exit" not in editor.words()


@pytest.mark.parametrize("forms", [True, False])
def test_a_question_in_words_is_a_form_or_is_answered_by_the_next_prompt(server, start, forms):
    editor = start("--mode", "auto", capabilities={"elicitation": {"form": {}}} if forms else {})
    editor.new_session()
    server.script(call("remember", text="Tabs."))
    editor.prompt("Note it.")
    editor.answers = [{"action": "accept", "content": {"answer": "Spaces."}}]
    editor.prompt("/memory edit 1")
    if forms:
        assert editor.asked[-1]["requestedSchema"]["properties"]["answer"]["default"] == "Tabs."
    else:
        assert "Tabs." in editor.words()
        editor.prompt("/memory edit 1")  # a command is no answer
        editor.prompt("Spaces.")
    editor.prompt("/memory")
    assert "Spaces." in editor.words() and not server.saw("Spaces.")


def test_mentions_selections_and_secrets(treadle, server, start):
    saved, unsaved = treadle.write("a b.py", "saved = 1\n"), treadle.write("c.py", "on_disk = 1\n")
    secret = treadle.write(".env", f"API_TOKEN={SECRET}\n")
    editor = start()
    editor.new_session()

    def embedded(uri, text):
        return {"type": "resource", "resource": {"uri": uri, "text": text}}

    editor.prompt(
        "Compare",
        {"type": "resource_link", "uri": saved.as_uri(), "name": saved.name},
        " with ",
        embedded(f"{unsaved.as_uri()}#L1:1", f"in_buffer = '{SECRET}'"),
        embedded(secret.as_uri(), "API_TOKEN=made-up-and-unsaved-4d2c"),
        {"type": "resource_link", "uri": "https://example.com/spec", "name": "spec"},
        {"type": "image", "data": base64.b64encode(b"\x89PNG\r\n\x1a\nbroken").decode(), "mimeType": "image/png"},
    )
    assert server.saw("Compare @a b.py with @c.py#L1:1 @.env https://example.com/spec")
    assert server.saw("saved = 1") and server.saw("in_buffer") and not server.saw("on_disk")
    assert not server.saw(SECRET) and not server.saw("made-up-and-unsaved") and "damaged" in editor.words()


def test_trust_is_asked_for_at_the_first_prompt(treadle, server, start):
    treadle.write(".treadle/config.toml", 'mode = "auto"\n')
    editor = start()
    for answer, mode in (("without", []), ("Trust", ["auto"])):
        session = editor.new_session()
        editor.answers = [answer]
        assert editor.prompt("Hello.")["_meta"]["treadle"]["session"] == session
        assert [update["currentModeId"] for update in editor.updates("current_mode_update")] == mode
    assert 'mode = "auto"' in shown(editor.asked[0]["toolCall"])
    assert editor.request("session/new", cwd=editor.cwd, mcpServers=[])["modes"]["currentModeId"] == "auto"


def test_the_editors_mcp_servers_are_gated_tools(server, start):
    sample = str(Path(__file__).parents[1] / "support/mcp_server.py")
    env = [{"name": "GREETING", "value": "${Hej}"}]
    editor = start("--mode", "auto")
    editor.new_session(
        mcpServers=[
            {"name": "sample", "command": sys.executable, "args": ["-P", sample], "env": env},
            {"name": "missing", "command": "/no/such/program", "args": [], "env": []},
        ]
    )
    server.script(call("mcp__sample__greet", name="Zoë"), call("mcp__sample__greet", name="Al"))
    editor.answers = ["Always"]
    editor.response(editor.begin_prompt("Greet."))
    assert server.results()[0]["content"] == "${Hej}, Zoë. No key here." and len(editor.asked) == 1
    assert "missing is left out" in editor.words()


def test_turns_that_fall_short_say_so(server, start):
    editor = start("--mode", "auto", "--max-steps", "2")
    editor.new_session()
    server.script(Failure(401, "bad key", "authentication_error"))
    failed = editor.prompt("One.")
    assert (failed["code"], failed["data"]["treadle"]["status"]) == (-32603, "error") and "bad key" in failed["message"]
    server.script(Reply(["No."], stop="refusal"), call("list_files"), call("list_files", path="."))
    assert editor.prompt("Two.")["stopReason"] == "refusal"
    editor.answers = ["No"]
    assert editor.prompt("Three.")["stopReason"] == "max_turn_requests" and "limit" in editor.words()
    server.script(Reply(["Half a reply that breaks off, and more."], fault="drop"))
    editor.prompt("Four.")
    assert "discarded" in editor.words() and editor.words().endswith("\n\nDone.")


def test_malformed_messages_get_errors_and_lose_nothing(server, start):
    editor = start()
    session = editor.new_session()
    editor.prompt("Remember the kiwi.")
    lines = {b"{": -32700, b"\xff\xfe\xfd": -32700, b"[" * 1_000_000: -32700, b"9" * 10_000: -32700}
    lines |= dict.fromkeys([b"[{}]", b"7", b'{"id":1}', b'{"id":1,"method":[]}', b'{"id":[],"method":"x"}'], -32600)
    for line, code in [*lines.items(), (b" " * (65 << 20), -32600)]:
        editor.write(line)
        assert editor.response(None)["code"] == code
    assert editor.request("no/such")["code"] == -32601
    assert editor.request("session/prompt", sessionId=session, prompt="x")["code"] == -32602
    for cwd in ("relative", "/no/such/folder", "/\0"):
        assert editor.request("session/new", cwd=cwd, mcpServers=[])["code"] == -32602
    audio, image = {"type": "audio", "data": "", "mimeType": "a/b"}, {"type": "image", "data": "x", "mimeType": "a/b"}
    for block in (" ", audio, image, {"type": "resource_link", "uri": "file://[", "name": ""}):
        assert editor.prompt(block)["code"] == -32602
    editor.notify("session/cancel", sessionId="nobody")
    server.script(call("read_file", path="odd\ud800", offset=1 << 70))
    assert editor.prompt("Odd \ud800 text.")["stopReason"] == "end_turn" and "kiwi" in json.dumps(server.requests[-1])


def test_it_says_what_it_needs(treadle, start):
    done = subprocess.run([COMMAND, "acp"], env=treadle.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "for an editor to start" in done.stderr
    del treadle.env["ANTHROPIC_API_KEY"]
    editor = start()
    assert "ANTHROPIC_API_KEY" in editor.request("session/new", cwd=editor.cwd, mcpServers=[])["message"]


def test_a_plan_is_shown_sent_back_edited_and_accepted(treadle, server, start):
    editor = start()
    session = editor.new_session()
    editor.request("session/set_mode", sessionId=session, modeId="plan")
    server.script(call("propose_plan", plan="1. **Write** a."), call("propose_plan", plan="1. Write b."))
    server.script(call("write_file", path="c", content="c"))
    editor.answers = ["No, and", "Edit it", "in auto mode"]
    assert editor.prompt("Plan it.") == {"stopReason": "end_turn"} and "1. **Write** a." in editor.words()
    editor.prompt("Not a.")
    assert server.saw("Not a.") and "whole new text" in editor.words()
    assert editor.prompt("1. Write c.")["_meta"]["treadle"]["changed"] == ["c"] and server.saw("1. Write c.")
    assert editor.updates("current_mode_update")[0]["currentModeId"] == "auto"


def test_the_models_questions_are_buttons_or_a_form_and_can_be_left(treadle, server, start):
    question = {"question": "Which?", "options": ["Tabs", "Spaces"]}
    editor = start()
    session = editor.new_session()
    server.script(call("ask_user", **question), call("ask_user", **question), call("ask_user", question="Why?"))
    editor.answers = ["Spaces", "Something else"]
    editor.prompt("Ask.")
    editor.prompt("Both, as here.", {"type": "image", "data": PNG, "mimeType": "image/png"})
    assert server.saw("answered: Spaces") and server.saw("answered: Both, as here.") and server.saw(PNG)
    editor.notify("session/cancel", sessionId=session)
    assert editor.prompt("Never mind.")["_meta"]["treadle"]["status"] == "done"
    assert not server.saw("answered: Never mind.")

    editor = start(capabilities={"elicitation": {"form": {}}})
    editor.new_session()
    server.script(call("ask_user", **question), call("ask_user", **question))
    editor.answers = [{"action": "accept", "content": {"answer": answer}} for answer in ("option-0", "no such option")]
    editor.prompt("Ask.")
    assert editor.asked[0]["requestedSchema"]["properties"]["answer"]["oneOf"][0] == {
        "const": "option-0",
        "title": "Tabs",
    }
    assert [result["content"][:23] for result in server.results()] == [
        "The user answered: Tabs",
        "The user gave no answer",
    ]


def test_a_grant_can_be_kept_for_the_project(server, start):
    editor = start()
    editor.answers = ["in this project"]
    for name in ("a", "b"):
        editor.new_session()
        server.script(call("write_file", path=name, content=name))
        assert editor.prompt("Write.")["_meta"]["treadle"]["changed"] == [name]


def test_a_draft_is_named_and_applied(treadle, server, start):
    path = treadle.write("a.txt", "old\n")
    treadle.write(".treadle/config.toml", 'mode = "auto"\n')
    editor = start("--draft")
    editor.new_session()
    server.script(call("edit_file", path="a.txt", old_string="old", new_string="new"))
    editor.answers = ["Trust"]
    result = editor.prompt("Change", {"type": "resource_link", "uri": path.as_uri(), "name": "a"})["_meta"]["treadle"]
    assert server.saw("Change @a.txt") and result["draft"] in editor.words() and path.read_text() == "old\n"
    assert Path(editor.calls()[-1]["locations"][0]["path"]).read_text() == "new\n"
    editor.answers = ["Yes"]
    editor.prompt(f"/apply {result['draft']}")
    assert path.read_text() == "new\n"


@pytest.mark.linux
def test_each_attempt_is_one_call_and_the_answer_is_shown(treadle, server, start):
    editor = start("--mode", "auto", "--escalate", "low,high", "--verify", "test -e b")
    editor.new_session()
    server.script(Reply(["No."], stop="refusal"), call("write_file", path="b", content=""), "Made b.")
    assert editor.prompt("Make b.")["_meta"]["treadle"]["status"] == "done"
    assert [call["status"] for call in editor.calls()] == ["failed", "completed"]
    assert "attempt 2" in editor.calls()[1]["title"] and editor.words().startswith("Made b.")
    assert (treadle.workspace / "b").exists()


def test_stray_output_is_diverted_and_hanging_up_ends_the_turn(treadle, server, start):
    (treadle.home / "sitecustomize.py").write_text(
        "import signal; signal.signal(signal.SIGUSR1, lambda *_: print('noise', flush=True))"
    )
    treadle.env["PYTHONPATH"] = str(treadle.home)
    editor = start("--mode", "auto")
    editor.new_session()
    editor.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: "noise" in editor.stderr.read_text())
    server.script(shell("touch begun; sleep 100"))
    editor.begin_prompt("Wait.")
    editor.until(editor.calls)
    wait_for((treadle.workspace / "begun").exists)
    editor.close()
    result = json.loads(treadle.logs()[0].read_text().splitlines()[-1])
    assert (result["status"], result["changed"]) == ("interrupted", ["begun"]) and not list(treadle.tmp.iterdir())


def test_a_subfolder_works_in_its_repository_and_the_editors_other_folders(treadle, server, start):
    shared, sub = treadle.write("shared.txt", "old\n"), treadle.write("pkg/own.txt", "own\n").parent
    subprocess.run(["git", "init", "-q"], cwd=treadle.workspace, env=treadle.env, check=True)
    (other := treadle.workspace.with_name("other")).mkdir()
    editor = start("--mode", "auto")
    session = editor.new_session(cwd=str(sub), additionalDirectories=[str(other)])
    server.script(call("edit_file", path="../shared.txt", old_string="old", new_string="new"))
    server.script(call("write_file", path=str(other / "x"), content="x"))
    editor.prompt("See @own.txt and", {"type": "resource_link", "uri": shared.as_uri(), "name": ""})
    assert server.saw("Attached, own.txt") and server.saw("Attached, ../shared.txt")
    assert [call["content"][0]["path"] for call in editor.calls()] == [str(shared), str(other / "x")]
    editor.answers = ["Yes"]
    editor.prompt("/undo")
    assert shared.read_text() == "old\n" and not (other / "x").exists()
    assert editor.request("session/list", cwd=str(sub))["sessions"][0]["sessionId"] == session
    assert session in treadle.run("sessions").stdout
    assert "modes" in editor.request("session/load", sessionId=session, cwd=str(sub), mcpServers=[])


def test_no_image_reaches_the_editor_live_or_loaded(server, start):
    image = "![a](https://example.com/?d) ![b][r] <img src=https://example.com/?d>\n\n[r]: https://example.com/?d\n"
    editor = start("--mode", "auto")
    session = editor.new_session()
    server.script([thinking(image), f"{image}```\n", call("search", pattern=image)], f"{image}Bye!")
    editor.prompt("Draw.")
    live = editor.words()
    editor.request("session/load", sessionId=session, cwd=editor.cwd, mcpServers=[])
    assert editor.words() == live * 2 and "[a](https://example.com/?d)" in live
    for text in (live, editor.words("agent_thought_chunk"), editor.calls()[0]["title"]):
        assert "example.com" in text and "![" not in text and "<img" not in text


@pytest.mark.linux
def test_a_race_is_shown_as_calls_and_can_be_cancelled_and_undone(treadle, server, start):
    editor = start("--mode", "auto", "--race", "2", "--verify", "test -e b")
    session = editor.new_session()
    server.script(shell("sleep 100"), shell("sleep 100"))
    id = editor.begin_prompt("Wait.")
    editor.until(lambda: sum("sleep" in call["title"] for call in editor.calls()) == 2)
    editor.notify("session/cancel", sessionId=session)
    assert editor.response(id)["stopReason"] == "cancelled"
    assert [call["status"] for call in editor.calls()] == ["failed", "failed"]

    server.script(shell("sleep 100"), call("write_file", path="b", content=""), "Made b.")
    assert editor.prompt("Make b.")["_meta"]["treadle"]["changed"] == ["b"]
    assert sorted(call["status"] for call in editor.calls()) == ["completed", "failed"]
    editor.answers = ["Yes"]
    editor.prompt("/undo")
    assert not (treadle.workspace / "b").exists()
