"""`treadle --task`, through the installed command and the real SDK: every way that a turn can end."""

import json
import signal
import time

import pytest

from support.command import KEY, wait_for
from support.rules import extends, unmarked
from support.server import Failure, Reply, call, shell, text, thinking


def test_a_turn_reads_writes_and_answers(treadle, server):
    treadle.write("todo.txt", "b\na\nb\n")
    server.script(
        [thinking("First, a look."), call("read_file", path="todo.txt")],
        call("write_file", path="todo-clean.txt", content="a\nb\n"),
        "Cleaned.",
    )
    result = treadle.task()
    trace = result.pop("trace")
    assert result | {"seconds": 0, "session": "", "sandbox": ""} == {
        "type": "result",
        "status": "done",
        "reason": None,
        "answer": "Cleaned.",
        "steps": 3,
        "seconds": 0,
        "cost_usd": 0.0018,
        "usage": {
            "input_tokens": 300,
            "output_tokens": 30,
            "cache_read_input_tokens": 0,
            "cache_creation_input_tokens": 0,
        },
        "changed": ["todo-clean.txt"],
        "denied": [],
        "sandbox": "",
        "session": "",
        "verify": None,
        "draft": None,
        "attempts": [],
        "exit": 0,
    }
    assert result["sandbox"] in ("bubblewrap", "landlock", "seatbelt")
    assert (treadle.workspace / "todo-clean.txt").read_text() == "a\nb\n"
    assert all(words in trace for words in ("First, a look.", "read_file", "todo-clean.txt", "$"))
    assert all(map(extends, server.requests[1:], server.requests))
    assert list(treadle.tmp.iterdir()) == []


def test_the_request_is_small_cached_and_shows_thinking(treadle, server):
    treadle.write("CLAUDE.md", "This one too.")
    treadle.write("AGENTS.md", b"\xef\xbb\xbfUse tabs.\r\nCaf\xc3\xa9.\r\n")
    treadle.task("--effort", "high")
    (request,) = server.requests
    assert request["model"] == "claude-opus-5-5"
    assert request["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert request["output_config"] == {"effort": "high"}
    assert all(words in request["system"][0]["text"] for words in ("AGENTS.md:\n\nUse tabs.\nCafé.\n", "This one too."))
    assert "cache_control" in request["system"][0] and "cache_control" in request["messages"][-1]["content"][-1]
    assert all(tool["eager_input_streaming"] for tool in request["tools"])
    assert server.headers["authorization"] == f"Bearer {KEY}"
    assert int(server.headers["content-length"]) < 7000


def test_a_model_without_adaptive_thinking_is_not_asked_for_it(treadle, server):
    treadle.task("--model", "claude-haiku-4-5-20251001", "--effort", "low", "--tools", "read_file,search")
    assert not {"thinking", "output_config"} & server.requests[0].keys()
    assert [tool["name"] for tool in server.requests[0]["tools"]] == ["read_file", "search"]


def test_text_output_is_the_answer_alone_and_the_task_can_come_on_stdin(treadle, server):
    server.script([text("Looking."), shell("true")], "All \x1b[2Jwell.")
    done = treadle.run("--task", "-", "--mode", "auto", input="\ufeffZoë's\r\ntask\r\n")
    assert (done.returncode, done.stdout) == (0, "All well.\n")
    assert "\x1b" not in done.stderr
    assert server.requests[0]["messages"][0]["content"][0]["text"] == "Zoë's\ntask"


def test_jsonl_is_one_event_a_line_and_ends_with_the_result(treadle, server):
    server.script(shell("echo hi", access="read"))
    events = [json.loads(line) for line in treadle.run("--task", "Go.", "--output", "jsonl").stdout.splitlines()]
    assert {"turn_started", "delta", "call_started", "call_finished", "step_finished"} <= {e["type"] for e in events}
    assert (events[-1]["type"], events[-1]["status"]) == ("result", "done")


def test_assistant_blocks_go_back_exactly_as_they_came(treadle, server):
    first, second = shell("true"), shell("true") | {"caller": {"type": "direct"}}
    unknown = {"type": "novelty", "payload": [1, None]}
    server.script([thinking(), first, text(" "), thinking("More."), unknown, second])
    treadle.task()
    content = unmarked(server.requests[1]["messages"][1]["content"])
    assert [block["type"] for block in content] == ["thinking", "tool_use", "thinking", "novelty", "tool_use"]
    assert [content[1], *content[3:]] == [first, unknown, second]


def test_writing_calls_run_in_order_and_reading_ones_overlap(treadle, server):
    server.script([shell("sleep 0.2; echo a > f"), shell("cat f"), *[shell("sleep 0.3", access="read") for _ in "ab"]])
    done = treadle.run("--task", "Go.", "--mode", "auto", "--output", "jsonl")
    kinds = [json.loads(line)["type"] for line in done.stdout.splitlines()]
    order = [kind.removeprefix("call_")[0] for kind in kinds if kind in ("call_started", "call_finished")]
    assert "".join(order) == "sfsfssff"
    assert server.results()[1]["content"].strip() == "a"


def test_bad_calls_get_errors_that_say_what_to_do(treadle, server):
    torn = call("write_file") | {"input": '{"path": "x", "content": NaN}'}
    server.script([call("read_fiel", path="x"), call("read_file", file="x"), torn, call("list_files", path=None)])
    assert treadle.task()["status"] == "done"
    unknown, misnamed, malformed, fine = server.results()
    assert "read_file" in unknown["content"] and "path" in misnamed["content"] and "JSON" in malformed["content"]
    assert [result.get("is_error") for result in (unknown, misnamed, malformed, fine)] == [True, True, True, None]


def test_reused_and_odd_call_ids_are_made_valid(treadle, server):
    same = shell("echo x >> f") | {"id": "call:0"}
    server.script([same, same], same)
    assert treadle.task()["status"] == "done"
    assert (treadle.workspace / "f").read_text() == "x\n" * 3


def test_without_a_terminal_a_gated_call_ends_blocked(treadle, server):
    server.script([shell("echo read", access="read"), call("write_file", path="f", content="x")], "I could not.")
    result = treadle.task(mode="ask")
    assert (result["status"], result["exit"]) == ("blocked", 4)
    assert [(denial["tool"], denial["flag"]) for denial in result["denied"]] == [("write_file", "--mode auto")]
    assert not (treadle.workspace / "f").exists()
    assert server.results()[0]["content"].strip() == "read"


@pytest.mark.parametrize(
    ("mode", "access", "options", "status"),
    [
        ("read-only", "write", [], "blocked"),
        ("read-only", "write", ["--allow-tool", "run_shell"], "blocked"),
        ("ask", "write", ["--allow-tool", "run_shell"], "done"),
        ("ask", "read", ["--sandbox", "none"], "blocked"),
        ("auto", "unconfined", ["--allow-tool", "run_shell"], "blocked"),
        ("auto", "unconfined", ["--allow-unconfined", "touch"], "blocked"),
        ("auto", "unconfined", ["--allow-unconfined", "touch f"], "done"),
    ],
)
def test_the_gate(treadle, server, mode, access, options, status):
    server.script(shell("touch f", access=access))
    assert treadle.task(*options, mode=mode)["status"] == status
    assert (treadle.workspace / "f").exists() == (status == "done")


@pytest.mark.parametrize(
    ("option", "value", "steps"), [("steps", 2, 2), ("tokens", 250, 3), ("cost", 0.001, 2), ("seconds", 3, 4)]
)
def test_each_budget_ends_the_turn(treadle, server, option, value, steps):
    server.script(*[[text("Working."), shell(f"echo {n}")] for n in range(3)], shell("sleep 100"))
    result = treadle.task(f"--max-{option}", value)
    assert (result["status"], result["reason"], result["exit"]) == ("limit", option, 3)
    assert (result["steps"], result["answer"]) == (steps, None)


def test_the_time_budget_cuts_a_stalled_stream(treadle, server):
    server.script(Reply([text("Half an ans")], fault="stall"))
    result = treadle.task("--max-seconds", "0.5")
    assert (result["status"], result["reason"], result["answer"]) == ("limit", "seconds", None)


@pytest.mark.parametrize("cycle", [["false"], ["false", "echo 1"]])
def test_a_loop_is_nudged_and_then_stopped(treadle, server, cycle):
    server.script(*[shell(command) for command in cycle * 20])
    result = treadle.task()
    assert (result["status"], result["reason"], result["steps"]) == ("limit", "stuck", 5 * len(cycle))
    assert json.dumps(server.requests[-1]).count("same calls") == 1


def test_polling_that_makes_progress_is_no_loop(treadle, server):
    server.script(*[shell("echo x >> f; wc -l f") for _ in range(8)])
    assert treadle.task()["status"] == "done"


@pytest.mark.parametrize("fault", ["error", "drop", "end", "empty", "garbage", "stall"])
def test_a_broken_stream_is_retried_and_its_call_runs_once(treadle, server, fault):
    reply = [shell("echo ran >> f")]
    server.script(Reply(reply, fault=fault, piece=1000), reply)
    result = treadle.task("--idle-timeout", "1")
    assert (result["status"], result["steps"]) == ("done", 2)
    assert (treadle.workspace / "f").read_text() == "ran\n"
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("failure", "requests"),
    [
        (Failure(401, f"invalid key {KEY}"), 1),
        (Failure(400, "no such beta"), 1),
        (Failure(529, f"echo of {KEY}"), 7),
        (Failure(500, headers={"x-should-retry": "false"}), 1),
        (Failure(429, headers={"retry-after": "86400"}), 1),
        (Failure(429, details={"error_code": "enforced_spend_limit_reached"}), 1),
    ],
)
def test_a_dead_api_is_an_error(treadle, server, failure, requests):
    server.otherwise = failure
    result = treadle.task()
    assert (result["status"], result["exit"], len(server.requests)) == ("error", 1, requests)
    assert str(failure.status) in result["reason"]
    assert KEY not in json.dumps(result) + treadle.logs()[0].read_text()


def test_a_refused_reply_runs_nothing_and_is_not_kept(treadle, server):
    server.script(Reply([text("Sure"), shell("touch f")], "refusal", details={"category": "cyber"}))
    result = treadle.task()
    assert (result["status"], result["reason"], result["exit"], result["answer"]) == ("refused", "cyber", 6, None)
    treadle.task("--continue")
    assert not (treadle.workspace / "f").exists() and not server.saw("Sure")


def test_a_cut_off_call_never_runs(treadle, server):
    def cut(_):
        torn = call("write_file") | {"input": '{"path": "f", "content": "half of'}
        return Reply([shell("touch g"), torn], "max_tokens")

    server.otherwise = cut
    result = treadle.task()
    assert (result["status"], result["reason"], result["steps"]) == ("limit", "tokens", 4)
    assert list(treadle.workspace.iterdir()) == []
    assert "smaller parts" in server.results()[0]["content"]


def test_other_stop_reasons(treadle, server):
    server.rules.paused = True
    server.script(
        Reply([shell("touch f")], "schema_enforcement_failed"),
        Reply([text("Waiting.")], "pause_turn"),
        Reply([text("One, ")], "max_tokens"),
        "two.",
    )
    assert treadle.task()["answer"] == "One, two."
    server.script(Reply([shell("touch f")], "something_new"))
    assert "something_new" in treadle.task()["reason"]
    assert not (treadle.workspace / "f").exists()


def test_an_empty_reply_does_not_poison_the_session(treadle, server):
    server.script([], [text("\n")], [thinking("Hm.")])
    assert [treadle.task(*options)["status"] for options in ([], *[["--continue"]] * 3)] == [
        "unverified",
        *["done"] * 3,
    ]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_step_leaves_one_result_for_each_call(treadle, server, how):
    server.script([shell("echo one"), shell("touch began; sleep 100"), shell("touch third")])
    with treadle.start("--task", "Go.", "--mode", "auto", "--output", "json") as process:
        wait_for((treadle.workspace / "began").exists)
        process.send_signal(how)
        stdout, _ = process.communicate(timeout=20)
    if how != signal.SIGKILL:
        result = json.loads(stdout)
        assert (result["status"], result["changed"], process.returncode) == ("interrupted", ["began"], 130)
    assert treadle.task("--continue")["status"] == "done"
    assert [result["content"].split(":")[0].strip() for result in server.results()] == ["one", "Interrupted", "Not run"]
    assert not (treadle.workspace / "third").exists()


def test_a_wait_between_tries_can_be_interrupted(treadle, server):
    server.otherwise = Failure(429, headers={"retry-after": "200"})
    with treadle.start("--task", "Go.") as process:
        wait_for(lambda: server.requests)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        _, trace = process.communicate(timeout=20)
    assert process.returncode == 130 and "429" in trace


def test_a_closed_pipe_stops_the_turn(treadle, server):
    server.otherwise = lambda body: shell(f"echo {len(body['messages'])}")
    with treadle.start("--task", "Go.", "--mode", "auto", "--output", "jsonl", "--max-steps", 10**6) as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert json.loads(treadle.logs()[0].read_text().splitlines()[-1])["status"] == "interrupted"


def test_a_workspace_deleted_mid_run_is_an_error(treadle, server):
    def remove(_):
        treadle.workspace.rmdir()
        return shell("true")

    server.script(remove)
    result = treadle.task()
    assert result["status"] == "error" and "is gone" in result["reason"]


def test_a_broken_reply_still_counts_towards_the_cost(treadle, server):
    server.script(
        Reply([text("Half")], fault="drop", usage={"input_tokens": 500_000, "output_tokens": 1}), shell("true")
    )
    result = treadle.task("--max-cost", 1)
    assert (result["reason"], result["usage"]["input_tokens"]) == ("cost", 500_100)


def test_a_claude_model_of_unknown_price_is_still_held_to_the_default_budget(treadle, server):
    server.script(Reply([shell("true")], usage={"input_tokens": 10, "output_tokens": 300_000}))
    result = treadle.task("--model", "claude-next-9")
    assert (result["reason"], result["cost_usd"]) == ("cost", None)


@pytest.mark.linux
def test_output_that_cannot_be_written_is_no_success(treadle):
    with open("/dev/full", "w") as full, treadle.start("--task", "Go.", stdout=full) as process:
        assert "No space left" in process.stderr.read()
    assert process.returncode == 1
