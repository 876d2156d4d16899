"""Aliases, other providers' models, mistyped names, and what is known of each model."""

from pathlib import Path

import pytest

from treadle.config import layers
from treadle.config.providers import SERVICES, Rung
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.events import Notice
from treadle.model.client import Model
from treadle.result import Usage
from treadle_tools.secrets.names import MODEL_KEYS

GATEWAY = "https://gateway.example.com"


def model(name, **settings):
    return Model(Settings(model=name, **settings))


@pytest.mark.parametrize(
    ("typed", "settings", "name"),
    [
        ("opus", {}, "claude-opus-5-5"),
        ("Sonnet", {}, "claude-sonnet-5-6"),
        ("haiku", {"provider": "bedrock"}, "claude-haiku-5-5"),
        ("claude-opus-5.5", {}, "claude-opus-5-5"),
        ("claude-opus-5.5", {"base_url": GATEWAY}, "claude-opus-5.5"),
        ("claude-sonnet", {"base_url": GATEWAY}, "claude-sonnet"),
        ("opus", {"base_url": "https://openrouter.ai/api"}, "anthropic/claude-opus-5.5"),
        ("opus", {"base_url": GATEWAY, "prices": {"opus": {"input": 1, "output": 1}}}, "opus"),
        ("ollama:qwen3:8b", {}, "qwen3:8b"),
        ("stable-code:3b", {"base_url": GATEWAY}, "stable-code:3b"),
        ("claude-opus-6", {}, "claude-opus-6"),
    ],
)
def test_what_a_name_stands_for(typed, settings, name):
    assert model(typed, **settings).name == name


@pytest.mark.parametrize(
    ("name", "price", "window", "adaptive", "effort"),
    [
        ("anthropic/claude-opus-5.5", (4, 20), 1_000_000, True, "xhigh"),
        ("claude-sonnet-5", (2, 10), 1_000_000, True, "xhigh"),
        ("claude-fable-5", (10, 50), 1_000_000, True, "xhigh"),
        ("claude-sonnet-4-6", (3, 15), 1_000_000, True, "high"),
        ("claude-opus-4-5@20251101", (5, 25), 200_000, False, "high"),
        ("anthropic/claude-haiku-4.5", (1, 5), 200_000, False, None),
        ("claude-sonnet-4-5-20250929", (3, 15), 200_000, False, None),
        ("claude-mythos-5-2", (8, 40), 1_000_000, True, "xhigh"),
        ("openai:gpt-6.3-astra", (8, 40), 1_050_000, False, "xhigh"),
        ("openai/gpt-5", (1.25, 10), 400_000, False, "xhigh"),
        ("ollama:deepseek-r1", (0, 0), 128_000, False, "xhigh"),
        ("deepseek-r1:8b", None, 128_000, False, "xhigh"),
    ],
)
def test_what_is_known_of_a_model(name, price, window, adaptive, effort):
    info = model(name, base_url=GATEWAY).info
    assert (info.price and (info.price.input, info.price.output), info.window) == (price, window)
    assert (info.adaptive, info.effort_for("xhigh")) == (adaptive, effort)


def test_a_long_prompt_pays_its_tiers_price_throughout():
    haiku = model("global.anthropic.claude-haiku-5-5-20270101-v1:0", provider="bedrock")
    assert haiku.cost(Usage(input_tokens=100_000)) == pytest.approx(0.01)
    assert haiku.cost(Usage(100_000, 1000, 100_000, 8000)) == pytest.approx(5 * (0.01 + 0.0005 + 0.001 + 0.001))
    astra = model("openai:gpt-6.3-astra", max_cost=1)
    assert [astra.cost(Usage(size, 1000)) for size in (272_000, 272_001)] == pytest.approx([2.216, 4.412016])


@pytest.mark.parametrize(
    ("typed", "settings", "advice"),
    [
        ("sonet", {}, "did you mean 'sonnet'"),
        ("opsu", {"base_url": GATEWAY}, "did you mean 'opus'"),
        ("claude-opsu-5-5", {"provider": "vertex"}, "did you mean 'claude-opus-5-5'"),
        ("cluade-opus-5-5", {"base_url": GATEWAY}, "did you mean 'claude-opus-5-5'"),
        ("claude-opus-55", {"base_url": GATEWAY}, "did you mean 'claude-opus-5-5'"),
        ("claude-opus5-5", {}, "did you mean 'claude-opus-5-5'"),
        ("opnai:gpt-5", {"base_url": GATEWAY}, "did you mean 'openai:gpt-5'"),
        ("openai:", {"base_url": GATEWAY}, "PROVIDER:NAME"),
        ("gpt-5", {}, "did you mean 'openai:gpt-5'"),
        ("opus", {"provider": "openai"}, "anthropic:claude-opus-5-5"),
        (Settings.model, {"provider": "gemini"}, "--model"),
    ],
)
def test_a_name_that_is_wrong_on_its_face_is_refused_offline(typed, settings, advice):
    with pytest.raises(UsageError, match=advice):
        model(typed, **settings)


def test_a_mistyped_model_sends_nothing(treadle, server):
    done = treadle.run("--task", "Go.", "--model", "claude-sonet-5-6")
    assert (done.returncode, server.requests) == (2, []) and "'claude-sonnet-5-6'" in done.stderr


@pytest.mark.parametrize(
    ("served", "name", "window"),
    [
        ([{"id": "Qwen/Qwen3-8B", "max_model_len": 40_960}, {"id": "other"}], "Qwen/Qwen3-8B", 40_960),
        ([{"id": "model.gguf", "meta": {"n_ctx": 32_768}}], "local", 32_768),
        ([{"id": "qwen3:latest"}, {"id": "qwen3:8b"}], "qwen3", 128_000),
        ([{"id": "one"}, {"id": "two"}], "unlisted-route", 128_000),
        ("nonsense", "anything", 128_000),
    ],
)
def test_the_server_is_asked_about_an_unknown_model(session, openai, served, name, window):
    openai.dialect = "vllm"
    openai.models = served
    assert session.run(provider="openai-chat", model=name).status == "done"
    assert (session.harness.model.info.window, openai.requests[0]["max_tokens"]) == (window, min(16_000, window // 4))


@pytest.mark.parametrize(
    ("given", "real", "window", "told"),
    [(None, 4096, 4096, 1), (None, 2**18, 2**18, 0), (2**16, 2**15, 2**15, 1), (9000, 2**15, 9000, 0)],
)
def test_ollamas_real_window_is_learned_from_the_loaded_model(session, server, given, real, window, told):
    server.models = [{"id": "smollm3:latest"}]
    server.loaded = [{"name": "smollm3:latest", "context_length": real}]
    session.run("One.", "Two.", model="smollm3", context_window=given, tools=("read_file",))
    assert session.harness.model.info.window == window
    assert sum("OLLAMA_CONTEXT_LENGTH" in notice.text for notice in session.events(Notice)) == told


def test_every_providers_key_is_a_model_key():
    assert {service.key_variable for service in SERVICES.values()} - {""} <= set(MODEL_KEYS)


def test_a_near_miss_of_what_the_server_lists_is_refused_and_a_switch_to_it_changes_nothing(session, server, openai):
    async def switch(harness):
        with pytest.raises(UsageError, match=r"did you mean 'gpt-6\.3-astra'"):
            await harness.model.switch("openai:gpt-6.3-astro")
        with pytest.raises(UsageError, match="Set GEMINI_API_KEY"):
            await harness.model.switch("gemini:gemini-3-pro-preview")

    server.models = [{"id": "smollm3:latest"}]
    with pytest.raises(UsageError, match="did you mean 'smollm3'"):
        session.run(model="smolm3")
    session.run(switch, "Go.")
    assert ([body["model"] for body in server.requests], openai.requests) == (["claude-opus-5-5"], [])


def test_an_address_stays_with_its_provider():
    here = Settings(base_url=GATEWAY, context_window=9000)
    there = Rung.parse("openai:gpt-5:high").apply(here)
    assert (there.provider, there.model, there.effort, there.base_url) == ("openai", "gpt-5", "high", None)
    away = Model(here).derive("openai:gpt-5")
    assert (away.label, away.info.window, away.derive("opus").info.window) == ("openai:gpt-5", 400_000, 9000)
    together = layers.overlay(Settings(), {"model": "ollama:qwen3", "base_url": GATEWAY}, Path())
    assert (together.provider, together.model, together.base_url) == ("ollama", "qwen3", GATEWAY)


def test_each_name_that_a_list_offers_leads_back_to_its_own_provider():
    away = model("local", base_url=GATEWAY).derive("openai-chat:gpt-5")
    offered = list(away.choices())[:3]
    assert offered == ["openai-chat:gpt-5", "anthropic:local", "anthropic:claude-opus-5-6"]
    assert [away.derive(name).label for name in offered] == ["openai-chat:gpt-5", "local", "claude-opus-5-6"]


def test_an_untrusted_project_cannot_name_another_provider(in_process):
    in_process.write(".treadle/config.toml", 'model = "openai:gpt-5"')
    chosen = [
        layers.load(in_process.workspace, {}, lambda *_, trusted=trusted: trusted).model for trusted in (False, True)
    ]
    assert chosen == [Settings.model, "openai:gpt-5"]
