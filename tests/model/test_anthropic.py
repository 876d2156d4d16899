"""The Messages API as gateways and clouds really serve it, through the real SDK."""

import base64
import io
import random

import pytest
from PIL import Image, ImageDraw

from support.rules import cache_hit, extends, images_in
from support.server import Failure, Reply, call, text, thinking
from treadle.errors import UsageError
from treadle.events import CallFinished, Repaired, Retrying
from treadle.model import images
from treadle.model.providers import sdk
from treadle.model.providers.sdk import _proxy_options
from treadle.session.transcript import estimate
from treadle_tools.tool import Tool

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"


@pytest.fixture
def bedrock(session, server, monkeypatch):
    variables = {"AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": "made-up", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return {"provider": "bedrock", "base_url": server.url}


@pytest.mark.parametrize(
    "ending",
    [
        {"trailer": b"event: data\ndata: [DONE]\n\n"},
        {"trailer": b'event: error\ndata: {"error": {"type": "api_error"}}\n\n'},
        {"trailer": b'event: content_block_start\ndata: {"type": "content_block_start"}\n\n'},
        {"fault": "linger"},
    ],
)
def test_nothing_after_the_end_undoes_a_reply(session, server, ending, monkeypatch):
    monkeypatch.setattr(sdk, "LAST_WORDS", 0.05)
    server.script(Reply([text("Fine.")], **ending))
    assert (session.run().answer, len(server.requests)) == ("Fine.", 1)


@pytest.mark.parametrize(
    ("model", "id", "cost"),
    [
        ("claude-haiku-4-5", "global.anthropic.claude-haiku-4-5-20251001-v1:0", 0.00015),
        ("claude-opus-4-5", "global.anthropic.claude-opus-4-5-20251101-v1:0", 0.00075),
        ("claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1", 0.00075),
        ("claude-sonnet-4-6", "global.anthropic.claude-sonnet-4-6", 0.00045),
        ("us.anthropic.claude-opus-5-5", "us.anthropic.claude-opus-5-5", 0.00066),
    ],
)
def test_bedrock_gets_each_models_own_id_and_version(session, server, bedrock, model, id, cost):
    result = session.run(**bedrock, model=model, effort="xhigh")
    assert (result.status, result.cost_usd, server.headers["path"].split("/")[2]) == ("done", cost, id)


def test_a_profile_is_held_to_the_default_budget_and_priced_once_its_model_is_known(session, server, bedrock):
    server.script(Reply([call("list_files")], usage={"input_tokens": 10, "output_tokens": 300_000}))
    result = session.run(**bedrock, model=ARN)
    assert (result.reason, result.cost_usd, server.requests[0]["max_tokens"]) == ("cost", None, 32_000)
    server.script(Reply([text("Fine.")], model="claude-sonnet-4-6"))
    assert session.run(**bedrock, model=ARN).cost_usd == 0.00045


@pytest.mark.parametrize("field", ["eager_input_streaming", "cache_control", "display", "output_config", "thinking"])
def test_a_refused_field_costs_one_retry(session, server, field):
    server.rules.refuses = [field]
    server.script(call("list_files"))
    assert session.run("One.", "Two.", effort="low", max_attempts=1).status == "done"
    assert field in server.rejected.pop() and "going on without" in session.events(Retrying)[0].reason
    kept = {"eager_input_streaming", "cache_control", "output_config", "thinking"} - {field}
    assert all(f"'{other}': " in str(server.requests[-1]) for other in kept)


def test_a_field_that_was_not_to_blame_is_sent_again(session, server):
    server.script(*[Failure(400, "no credit for cache_control", "invalid_request_error")] * 2)
    assert session.run("One.", "Two.").status == "done"
    assert ["cache_control" in str(body) for body in server.requests] == [True, False, True]


def test_a_gateways_name_for_an_older_model_learns_its_limits(session, server):
    invalid = "invalid_request_error"
    server.script(
        Failure(400, "max_tokens: 64000 > 8192, which is the maximum allowed", invalid),
        Failure(400, "adaptive thinking is not supported on this model", invalid),
    )
    assert session.run(model="team-claude").status == "done"
    assert server.requests[-1]["max_tokens"] == 8192 and "thinking" not in server.requests[-1]


def test_a_tool_whose_schema_is_refused_is_left_out_and_named(session, server):
    shapes = {"pair": {"at": {"type": "array", "items": [{}, {}]}}, "fine": {}, "odd": {"a b": {}}}
    own = [Tool(name, name, {"type": "object", "properties": shape}, None) for name, shape in shapes.items()]
    assert session.run(own=own, tools=()).status == "done"
    assert [tool["name"] for tool in server.requests[0]["tools"] if tool["name"] in shapes] == ["fine"]
    assert [retry.reason.split()[-1] for retry in session.events(Retrying)] == ["pair", "odd"]
    server.rejected.clear()


def test_a_raw_tab_is_taken_and_a_bad_escape_is_pointed_at(session, server):
    tab = call("write_file") | {"input": '{"path": "Makefile", "content": "all:\n\ttrue"}'}
    server.script([tab, call("write_file") | {"input": '{"path": "f", "content": "C:\\new\\dir"}'}])
    session.run()
    assert [path.read_text() for path in session.root.iterdir()] == ["all:\n\ttrue"]
    assert "C:\\new\\dir" in next(result.text for result in session.events(CallFinished) if result.is_error)


def test_many_large_screenshots_are_shrunk_once_and_keep_the_cache(session, server):
    screen = Image.new("RGB", (2880, 1800), "white")
    ImageDraw.Draw(screen).text((10, 10), "Hello")
    screen.save(session.root / "screen.png")
    server.script(*([thinking(), *(call("read_file", path="screen.png") for _ in range(count))] for count in (11, 13)))
    assert session.run().status == "done" and not session.events(Repaired)
    sizes = [
        Image.open(io.BytesIO(base64.b64decode(s["data"]))).size for s in images_in(server.requests[-1]["messages"])
    ]
    assert sizes == [(2000, 1250)] * 24 and extends(server.requests[2], server.requests[1])
    assert session.run(resume="latest").status == "done" and extends(server.requests[3], server.requests[2])


def test_a_photograph_is_made_small_and_what_is_small_or_unreadable_is_left():
    def source(image):
        image.save(data := io.BytesIO(), "png")
        return {"media_type": "image/png", "data": base64.b64encode(data.getvalue()).decode()}

    noise = images.shrink(source(Image.frombytes("RGBA", (700, 700), random.Random(1).randbytes(4 * 700 * 700))))
    assert noise["media_type"] == "image/jpeg" and len(base64.b64decode(noise["data"])) <= images.MAX_BYTES
    for kept in (source(Image.new("P", (2000, 5))), {"data": "AAAA"}, {"data": "A"}):
        assert images.shrink(kept) == {}


def test_a_request_that_is_too_large_loses_its_older_images(session, server):
    Image.new("RGB", (8, 8)).save(session.root / "a.png")
    server.script([call("read_file", path="a.png") for _ in range(4)], Failure(413, "too large", "request_too_large"))
    assert session.run().status == "done"
    assert ["Removed" in str(result) for result in server.results()] == [True, True, False, False]


def test_a_step_of_many_calls_still_hits_the_cache(session, server):
    server.script(*([call("list_files", path="./" * step) for _ in range(12)] for step in (1, 2)))
    session.run("One.", "Two.")
    assert [cache_hit(*pair) for pair in zip(server.requests[1:], server.requests, strict=False)] == [True] * 3


def test_the_tries_outlast_a_quota_of_a_minute(session, server):
    server.otherwise = Failure(429, "Too many tokens", headers={})
    session.run()
    # The fixture makes every wait 500 times shorter.
    assert sum(retry.delay for retry in session.events(Retrying)) * 500 > 80


def test_tokens_are_estimated_as_the_model_counts_them(session, server):
    assert (estimate("a" * 2500), estimate("語" * 1000)) == (1000, 1200)
    sizes = []
    for model in ("claude-opus-5-5", "claude-opus-4-6"):
        session.run("word " * 20_000, model=model)
        sizes.append(session.harness.session.transcript.tokens)
    assert sizes[0] > 40_000 and sizes[0] / sizes[1] == pytest.approx(3.4 / 2.5, rel=0.02)


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"ALL_PROXY": "socks://127.0.0.1:1080"}, "socks5h://127.0.0.1:1080"),
        ({"ALL_PROXY": "socks4://127.0.0.1:1080", "https_proxy": "127.0.0.1:3128"}, "http://127.0.0.1:3128"),
        ({"ALL_PROXY": "socks4://127.0.0.1:1080", "no_proxy": ".example.com"}, None),
    ],
)
def test_a_proxy_of_a_kind_that_httpx_lacks_matters_only_if_it_is_used(session, monkeypatch, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert _proxy_options("https://api.example.com").get("proxy") == proxy


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks", "socks4"])
def test_a_socks_setting_is_no_crash(session, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:1080")
    if scheme == "socks4":
        with pytest.raises(UsageError, match="ALL_PROXY is a socks4 proxy"):
            session.run()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert session.run().status == "done"
