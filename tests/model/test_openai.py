"""Responses and Chat Completions, through OpenAI's SDK, against each server's habits."""

import asyncio
import copy
import json
import random
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support.openai_server import TOO_LONG, OpenAIServer
from support.server import Failure, Reply, call, shell, text, thinking
from treadle.config.providers import SERVICES, Service
from treadle.errors import UsageError
from treadle.events import CallFinished, Compacted, Delta, Repaired, Retrying
from treadle.model.provider import ReplyStream, Transient
from treadle.model.providers.failures import Failure as Said
from treadle.model.providers.openai.chat_stream import ChatReader
from treadle.model.providers.openai.responses_stream import ResponsesReader
from treadle.model.providers.replay import ReplayProvider
from treadle.model.recording import Recording
from treadle.result import Usage

GPT = "gpt-6.2-sol"
RESPONSES = {"provider": "openai", "model": GPT}
CHAT = {"provider": "openai-chat", "model": "some-model"}
SERVERS = [("openai", "openai"), ("openai", "azure"), *(("openai-chat", name) for name in TOO_LONG if name != "openai")]


@pytest.fixture(params=[RESPONSES, CHAT], ids=["responses", "chat"])
def api(request, openai):
    openai.dialect = "openai" if request.param is RESPONSES else "vllm"
    return request.param


@pytest.mark.parametrize(("provider", "dialect"), SERVERS)
def test_a_turn_with_thinking_and_parallel_calls(session, openai, provider, dialect):
    openai.dialect = dialect
    (session.root / "a").write_text("Zoë\n")
    usage = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 10_000}
    step = [thinking("Let me think about this one for a while."), text("Looking."), call("read_file", path="a")]
    openai.script(Reply([*step, call("read_file", path="nowhere")], usage=usage), [thinking("So."), text("Fine.")])
    result = session.run(provider=provider, model=GPT, effort="high")
    assert (result.status, result.answer, result.usage) == ("done", "Fine.", Usage(1100, 110, 10_000))
    assert result.cost_usd == pytest.approx((1100 * 2 + 110 * 10 + 10_000 * 0.1) / 1e6)
    assert not session.events(Retrying) + session.events(Repaired)
    sent = json.dumps(openai.requests[1], ensure_ascii=False)
    assert "Zoë" in sent and "Error: " in sent
    assert sent.count("Let me think about this one for a while.") == {"gemini": 0, "openrouter": 2}.get(dialect, 1)
    shown = "".join(delta.text for delta in session.events(Delta) if delta.kind == "thinking")
    assert shown == ("" if dialect == "gemini" else "Let me think about this one for a while.So.")
    assert "skip_thought" not in sent
    assert openai.headers["authorization"] == "Bearer made-up-openai-key" and "sk-ant" not in str(openai.headers)


def test_a_responses_request_is_stateless_and_gives_every_item_back(session, openai):
    openai.script([thinking("Hm."), text("Looking."), call("list_files")])
    result = session.run(provider="openai", effort="low")
    body = openai.requests[1]
    assert (body["model"], body["prompt_cache_key"]) == (GPT, result.session)
    assert (body["include"], body["reasoning"]) == (
        ["reasoning.encrypted_content"],
        {"summary": "auto", "effort": "low"},
    )
    assert [item.get("id", "")[:2] for item in body["input"]] == ["", "rs", "ms", "fc", ""]
    assert body["input"][:1] == openai.requests[0]["input"]


def test_openrouter_gets_its_own_fields_and_states_the_charge(session, openai, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up-router-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: Bearer private")
    openai.dialect = "openrouter"
    usage = {"input_tokens": 5, "output_tokens": 5, "cost": 0.25}
    openai.script(Reply([thinking("One thought in pieces."), call("list_files")], usage=usage, piece=4))
    result = session.run(provider="openrouter", base_url=openai.url, model="opus", effort="high")
    body = openai.requests[1]
    assert (body["model"], body["reasoning"], result.cost_usd) == (
        "anthropic/claude-opus-5.5",
        {"effort": "high"},
        0.2506,
    )
    detail = {"type": "reasoning.text", "index": 0, "text": "One thought in pieces.", "signature": "signed"}
    assert body["messages"][2]["reasoning_details"] == [detail]
    assert ["cache_control" in str(message) for message in body["messages"]] == [True, True, False, True]
    assert openai.headers["authorization"] == "Bearer made-up-router-key" and "private" not in str(openai.headers)


@pytest.mark.parametrize("fault", ["error", "drop", "end", "empty", "garbage"])
def test_a_broken_stream_is_retried_and_its_call_runs_once(session, openai, api, fault):
    reply = [call("write_file", path="f", content="x")]
    openai.script(Reply(reply, fault=fault, piece=1000), reply)
    assert (session.run(**api).steps, len(session.events(CallFinished))) == (2, 1)
    assert openai.requests[0] == openai.requests[1]


@pytest.mark.parametrize(
    ("failure", "requests"),
    [
        (Failure(401, "Incorrect API key provided: made-up-openai-key"), 1),
        (Failure(402, "no credit"), 1),
        (Failure(429, "pay up", details={"code": "insufficient_quota"}), 1),
        (Failure(429, "slow down", headers={"retry-after-ms": "1"}), 7),
    ],
)
def test_a_dead_api_is_an_error_in_its_own_words(session, openai, api, failure, requests):
    openai.dialect = "gemini" if api is CHAT else "openai"
    openai.otherwise = failure
    result = session.run(**api)
    assert (result.status, len(openai.requests)) == ("error", requests)
    assert (
        result.reason.startswith(f"API error {failure.status}: {failure.message[:9]}")
        and "made-up" not in result.reason
    )


def test_no_call_of_a_cut_off_or_filtered_reply_runs(session, openai, api):
    torn = call("write_file") | {"input": '{"path": "f", "content": "half of'}
    cut = Reply([thinking("Hm."), call("write_file", path="g", content=""), torn], "max_tokens")
    openai.script(cut, Reply([shell("touch h")], "refusal"))
    assert session.run(**api).status == "refused"
    assert json.dumps(openai.requests[1]).count("smaller parts") == 2
    assert list(session.root.iterdir()) == []


def test_odd_ids_and_arguments_are_mended_or_explained(session, openai, api):
    tab = call("write_file") | {"id": "x" * 90, "input": '{"path": "f", "content": "a\tb"}'}
    escape = call("search") | {"id": "same", "input": '{"pattern": "\\d+"}'}
    openai.script([tab, escape, call("list_files") | {"id": "", "input": ""}], call("list_files") | {"id": "same"})
    assert session.run(**api).status == "done"
    assert (session.root / "f").read_text() == "a\tb"
    [wrong] = [result.text for result in session.events(CallFinished) if result.is_error]
    assert "escape at character 13" in wrong


@pytest.mark.parametrize(
    "pieces",
    [
        [{"name": "a", "arguments": '{"x": "}'}, {"name": "a", "arguments": '{"}'}, {"name": "b", "arguments": {}}],
        [{"name": "a"}, {"arguments": '{"x": "}{"}'}, {"id": "2", "name": "b", "arguments": "{}"}],
    ],
)
@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_are_told_apart_with_no_index_or_id_to_go_by(pieces, index):
    reader = ChatReader(ReplyStream(lambda _: None), "m")
    for piece in pieces:
        reader.add({"choices": [{"delta": {"tool_calls": [{**index, "id": piece.get("id"), "function": piece}]}}]})
    reader.add({"choices": [{"finish_reason": "stop"}]})
    assert [(made["name"], made["input"]) for made in reader.reply().calls] == [("a", {"x": "}{"}), ("b", {})]


def test_an_image_follows_the_results_and_a_blind_model_is_told(session, openai, api):
    Image.new("RGB", (8, 8)).save(session.root / "a.png")
    openai.script([call("read_file", path="a.png"), call("list_files")])
    session.run(**api)
    last = openai.requests[1].get("input", openai.requests[1].get("messages"))[-1]
    assert last["role"] == "user" and "data:image/png;base64," in str(last["content"][1])
    if api is CHAT:
        openai.refuses = {"image_url": "unknown variant `image_url`, expected `text`"}
        assert session.run(**api, resume="latest").status == "done" and openai.saw("this model can't see")
        openai.rejected.clear()


@pytest.mark.parametrize(
    ("settings", "field", "complaint"),
    [
        (CHAT, "stream_options", "Unrecognized request argument supplied: stream_options"),
        (CHAT, "reasoning_effort", '"some-model" does not support thinking'),
        (CHAT, "max_tokens", "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (CHAT, "reasoning_content", "'messages.2' : property 'reasoning_content' is unsupported"),
        (RESPONSES, '"summary": "auto"', "Your organization must be verified to generate reasoning summaries."),
        (RESPONSES, '"include"', "Encrypted content is not supported with this model."),
        (RESPONSES, "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
        (RESPONSES, '"rs_', "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."),
    ],
)
def test_a_refused_field_costs_one_retry(session, openai, settings, field, complaint):
    openai.dialect = "llama.cpp"
    openai.refuses = {field: complaint}
    openai.script(*([thinking("Hm."), call("list_files", path=path)] for path in (".", "./")))
    assert session.run(**settings, effort="low", max_attempts=1).status == "done"
    assert (openai.rejected.pop(), len(session.events(Retrying))) == (complaint, 1)


def test_an_effort_that_is_refused_steps_down_and_openai_gets_its_name_for_the_limit(session, openai):
    openai.refuses = {"xhigh": "Unsupported value: 'reasoning_effort' does not support 'xhigh' with this model."}
    assert session.run(**CHAT, effort="xhigh").status == "done"
    assert (openai.requests[0]["reasoning_effort"], openai.requests[0]["max_completion_tokens"]) == ("high", 16_000)
    assert len(openai.rejected) == 2
    openai.rejected.clear()


@pytest.mark.parametrize(("provider", "dialect"), [pair for pair in SERVERS if pair[1] != "azure"])
def test_each_servers_overflow_leads_to_compaction(session, openai, provider, dialect):
    openai.dialect = dialect
    openai.rules.window = 9000
    (session.root / "a").write_text("word word\n" * 500)
    reads = iter(range(1, 8))

    def reply(body):
        if "replaced by your summary" in json.dumps(body):
            return "I read it."
        return [thinking("On."), call("read_file", path="a", offset=line)] if (line := next(reads, 0)) else "Done."

    openai.otherwise = reply
    assert session.run("Leave db/ alone.", provider=provider, model="some-model").status == "done"
    assert session.events(Compacted) and "Leave db/ alone." in json.dumps(openai.requests[-1])


@pytest.mark.parametrize(
    ("provider", "dialect", "refusals"),
    [
        ("openai", "openai", 0),
        ("deepseek", "deepseek", 0),
        ("gemini", "gemini", 0),
        # Behind a gateway, the need for reasoning that another model never made is learned, once for each model.
        ("openai-chat", "deepseek", 2),
        ("openai-chat", "gemini", 2),
    ],
)
def test_a_session_changes_provider_between_turns(session, server, openai, provider, dialect, refusals, monkeypatch):
    def reply(body):
        asked = "Next." in json.dumps(body.get("input", body.get("messages"))[-1])
        return [thinking("Hm."), call("list_files")] if asked else "Done."

    def switch(name):
        return lambda harness: harness.model.switch(name)

    if provider in ("deepseek", "gemini"):
        monkeypatch.setitem(SERVICES, provider, Service("chat", openai.url))
    openai.dialect = dialect
    server.otherwise = openai.otherwise = reply
    turns = ["Next.", switch(f"{provider}:one"), "Next.", switch("two"), "Next.", switch("anthropic:opus"), "Next."]
    assert session.run(*turns, tools=("list_files",)).status == "done"
    assert (len(server.requests), len(openai.requests), session.events(Repaired)) == (4, 4, [])
    assert str(server.requests[-1]).count("'type': 'thinking'") == 2  # its own
    assert len(openai.rejected) == refusals
    openai.rejected.clear()


def test_a_delegate_works_and_the_run_replays(session, openai, api, scripted):
    openai.script([thinking("Hm."), call("delegate", task="Look.")], call("list_files"), "Empty.", "It is empty.")
    assert session.run(**api).answer == "It is empty."
    recording = Recording.of(api["model"], session.person.events)
    assert "sealed" not in recording.dumps()
    scripted.provider = ReplayProvider(recording)

    async def replay():
        async with scripted.harness(model=recording.model) as harness:
            return await harness.run_turn("Do the task.")

    assert asyncio.run(replay()).answer == "It is empty."


def test_a_ladder_climbs_to_another_providers_model(session, server, openai):
    openai.script([thinking("Hm."), call("write_file", path="made", content="x")])
    result = session.run(escalate=("haiku", f"openai:{GPT}:high"), verify="test -f made")
    assert [(attempt.model, attempt.status, attempt.chosen) for attempt in result.attempts] == [
        ("claude-haiku-5-5", "unverified", False),
        (f"openai:{GPT}", "done", True),
    ]
    assert openai.requests[0]["reasoning"]["effort"] == "high" and (session.root / "made").exists()
    server.requests.clear()
    with pytest.raises(UsageError, match="did you mean"):
        session.run(escalate=("haiku", "openai:gpt-6.2-sool"), verify="test -f made")
    assert server.requests == []


def test_a_recorded_task_names_its_model_and_replays_with_no_provider(treadle, openai):
    task = treadle.workspace / "tasks/average"
    shutil.copytree(Path(__file__).parents[1] / "tasks/py-average", task, ignore=shutil.ignore_patterns("*.jsonl"))
    fix = call("write_file", path="stats.py", content=(task / "solution/files/stats.py").read_text())
    openai.script(call("web_search", query="mean"), "Sum over count.", call("read_file", path="stats.py"), fix)
    for how in (["--record", "--provider", "openai"], ["--replay"]):
        assert treadle.run("eval", "tasks", "--allow-tool", "web_search", *how).returncode == 0
    assert (Recording.load(task / "recording.jsonl").model, len(openai.requests)) == (GPT, 5)


def test_an_address_that_is_no_api_is_not_tried_again(session, openai, api):
    openai.otherwise = Failure(200, headers={"content-type": "text/html"})
    assert "check --base-url" in session.run(**api).reason and len(openai.requests) == 1


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize("url", ["http://[", "http://127.0.0.1:99999", "127.0.0.1"])
def test_a_malformed_address_is_a_usage_error(session, provider, url):
    with pytest.raises(UsageError, match="address must be like"):
        session.run(provider=provider, base_url=url)


def test_the_budget_holds_where_the_server_gives_no_usage(session, openai, api):
    openai.otherwise = Reply([call("list_files")], usage=None)
    result = session.run(**api | {"model": GPT}, max_cost=0.001)
    assert (result.reason, result.cost_usd) == ("cost", None)


def test_the_command_runs_both_apis_and_hides_their_keys(treadle, openai):
    keys = ["OPENAI_API_KEY", "OPENROUTER_API_KEY", "GEMINI_API_KEY", "DEEPSEEK_API_KEY"]
    treadle.env |= {name: f"plainword{name.lower()}" for name in keys}
    treadle.write("log", " ".join(treadle.env[name] for name in keys))
    for provider, openai.dialect in (("openai", "openai"), ("openai-chat", "ollama")):
        openai.script([thinking("Hm."), shell("env; cat log")])
        result = treadle.task("--model", f"{provider}:{GPT}", "--allow-env", "*_KEY")
        assert (result["status"], result["cost_usd"]) == ("done", 0.0006)
    assert not openai.saw("OPENAI_API_KEY=") and not openai.saw("GEMINI_API_KEY=")
    assert not openai.saw("plainword") and not any("plainword" in log.read_text() for log in treadle.logs())


def test_a_listed_host_gets_its_own_key_whichever_api_is_spoken_to_it(session, openai, monkeypatch):
    monkeypatch.setitem(SERVICES, "deepseek", Service("chat", openai.url, key_variable="DEEPSEEK_API_KEY"))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "made-up-deepseek-key")
    openai.dialect = "deepseek"
    session.run(provider="openai-chat", model="deepseek-chat")
    assert openai.headers["authorization"] == "Bearer made-up-deepseek-key"


def test_a_message_that_has_lost_its_items_still_has_a_phase(session, server, openai):
    server.script([text("Looking."), call("list_files")])
    session.run("One.", lambda harness: harness.model.switch(f"openai:{GPT}"), "Two.")
    said = [item for item in openai.requests[0]["input"] if item.get("role") == "assistant"]
    assert [item["phase"] for item in said] == ["commentary", "final_answer"]


def test_the_servers_own_charge_is_reported_for_a_model_that_nobody_lists(session, openai):
    openai.dialect = "openrouter"
    openai.script(Reply([text("Fine.")], usage={"input_tokens": 5, "output_tokens": 5, "cost": 0.25}))
    assert session.run(**CHAT).cost_usd == 0.25


@pytest.mark.parametrize("path", ["/responses", "/chat/completions"])
def test_a_mangled_stream_gives_a_reply_that_can_be_sent_back_or_an_error_of_the_apis(path):
    rng = random.Random(1)
    with OpenAIServer("openrouter") as server:
        reply = Reply([thinking("Hm."), text("Hello there."), call("t", a=[1, "é"])], piece=9)
        lines = b"".join(frame for frame, _ in server.frames(path, {"model": "m"}, reply, None)).splitlines()
    clean = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
    junk = [None, 0, -1, 1.5, float("inf"), "", "\ud800", "message", "function_call", [], [1], {}, {"type": "message"}]
    outcomes = set()
    for _ in range(1500):
        stream = copy.deepcopy(clean)
        holder, key = stream, rng.randrange(len(stream))
        while isinstance(inner := holder[key], dict | list) and inner and rng.random() < 0.9:
            holder, key = inner, rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        holder[key] = copy.deepcopy(rng.choice(junk))
        reader = (ResponsesReader if path == "/responses" else ChatReader)(ReplyStream(lambda _: None), "m")
        try:
            for event in stream:
                reader.add(event)
            got = reader.reply()
        except (Transient, Said):
            outcomes.add("retry")
            continue
        outcomes.add("reply")
        json.dumps(got.content, allow_nan=False, ensure_ascii=False).encode()
        assert all(isinstance(made["input"], dict) and isinstance(made["name"], str) for made in got.calls)
    assert outcomes == {"retry", "reply"}
