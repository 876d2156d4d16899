"""`web_search`, through each provider's own search tool."""

import asyncio
import json

import pytest

from support.server import Failure, Reply, call, text
from treadle.core.frontend import Decision
from treadle.events import CallFinished
from treadle.model.providers.replay import ReplayProvider
from treadle.model.recording import Recording

ALLOWED = {"allow_tool": ("web_search",)}
PAGE = {"type": "web_search_result", "url": "https://example.com/a", "title": "The\nnotes", "encrypted_content": "x"}
HOOK = {"type": "command", "command": "true"}
REPORT = "It is 3.2.\n\nSources:\n- The notes https://example.com/a"


def search():
    return call("web_search", query="latest libfoo")


def found(content, *words, stop=None):
    used = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "libfoo"}}
    results = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    usage = {"input_tokens": 100, "output_tokens": 10, "server_tool_use": {"web_search_requests": 1}}
    return Reply([used, results, *map(text, words)], stop, usage)


def test_a_search_is_a_request_of_its_own_that_is_paid_for_and_replays(session, server, scripted):
    server.rules.paused = True
    server.script(search(), found([PAGE], stop="pause_turn"), [text("It is "), text("3.2.\x1b[2J")])
    result = session.run("Private words.", decisions=[Decision(True)])
    first, asked, resumed, last = server.requests
    assert [(proposal.title, proposal.detail) for proposal in session.person.proposals] == [
        ("Search the web", "latest libfoo")
    ]
    assert [tool["type"] for tool in asked["tools"]] == ["web_search_20250305"] and "Private" not in str(asked)
    assert resumed["messages"][1]["content"][1]["content"] == [PAGE]
    assert server.results()[0]["content"] == REPORT and "srvtoolu" not in str(last)
    assert result.cost_usd == pytest.approx(4 * 0.0006 + 0.01)
    assert len(json.dumps(next(tool for tool in first["tools"] if tool["name"] == "web_search"))) < 200

    async def replay():
        async with scripted.harness(**ALLOWED) as harness:
            return await harness.run_turn("Private words.")

    scripted.provider = ReplayProvider(Recording.of("claude-opus-5-5", session.person.events))
    assert asyncio.run(replay()).answer == "Done." and scripted.events(CallFinished)[0].text == REPORT


def test_openai_searches_with_its_own_tool(session, openai):
    cited = text("It is 3.2.") | {"annotations": [PAGE | {"type": "url_citation"}]}
    openai.script(search(), [{"type": "web_search_call"}, cited])
    result = session.run(provider="openai", **ALLOWED)
    assert openai.requests[1]["tools"] == [{"type": "web_search"}]
    assert (session.events(CallFinished)[0].text, result.cost_usd) == (REPORT, pytest.approx(3 * 0.0003 + 0.01))


@pytest.mark.parametrize(
    ("mode", "grant", "searched"), [("plan", {}, True), ("read-only", {}, False), ("read-only", ALLOWED, True)]
)
def test_a_search_where_nothing_may_change(session, server, mode, grant, searched):
    server.script(search(), found([PAGE], "It is 3.2."))
    session.run(mode=mode, decisions=[Decision(True)], **grant)
    assert (session.events(CallFinished)[0].text == REPORT) == searched


def test_with_nobody_to_ask_the_web_is_not_offered_and_blocks_nothing(session, server):
    server.script([search(), call("web_fetch", url=server.url)])
    result = session.run()
    assert (result.status, result.denied, len(server.requests)) == ("done", [], 2)
    assert "web_" not in str(server.requests[0])


@pytest.mark.parametrize(
    ("options", "theirs", "offered"),
    [
        (["--allow-tool", "web_search"], {}, ["web_search"]),
        (["--allow-host", "example.com"], {}, ["web_fetch"]),
        ([], {"permissions": {"allow": ["WebFetch(domain:example.com)"], "ask": ["WebSearch"]}}, ["web_fetch"]),
        ([], {"hooks": {"PreToolUse": [{"matcher": "WebSearch", "hooks": [HOOK]}]}}, ["web_search"]),
    ],
)
def test_the_web_is_offered_where_it_could_be_allowed(treadle, server, options, theirs, offered):
    (treadle.home / ".claude").mkdir()
    (treadle.home / ".claude/settings.json").write_text(json.dumps(theirs))
    treadle.run("trust")
    treadle.task(*options)
    assert [tool["name"] for tool in server.requests[0]["tools"] if tool["name"].startswith("web_")] == offered


def test_a_command_that_allows_a_search_can_make_one(treadle, server):
    (treadle.home / ".claude/commands").mkdir(parents=True)
    (treadle.home / ".claude/commands/ask.md").write_text("---\nallowed-tools: WebSearch\n---\nLook it up.")
    treadle.run("trust")
    server.script(search(), found([PAGE], "It is 3.2."))
    assert (treadle.task(text="/ask")["status"], server.results()[0]["content"]) == ("done", REPORT)


def test_nothing_is_searched_without_leave(session, server):
    server.script(search())
    result = session.run(tools=("web_search",))
    assert (result.status, result.denied[0].flag, len(server.requests)) == ("blocked", "--allow-tool web_search", 2)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (found({"error_code": "too_many_requests"}, "From memory, it is 1.0."), "too_many_requests"),
        (Failure(400, "web search is not enabled", "invalid_request_error"), "not enabled"),
        (Reply([text("No.")], "refusal"), "no answer"),
    ],
)
def test_a_failed_search_is_an_error_for_the_model_alone(session, server, reply, why):
    server.script(search(), reply)
    assert session.run(**ALLOWED).status == "done"
    assert server.results()[0]["is_error"] and why in server.results()[0]["content"]


def test_it_is_offered_only_while_the_provider_has_it(session, server, openai):
    openai.dialect = "ollama"
    session.run("One.", lambda harness: harness.model.switch("openai-chat:gpt-5"), "Two.", **ALLOWED)
    session.run(model="local", **ALLOWED)
    assert ["web_search" in str(body["tools"]) for body in (*server.requests, *openai.requests)] == [True, False, False]
