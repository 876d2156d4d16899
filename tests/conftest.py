import os
import shutil
import sys

import pytest

from support.command import Treadle
from support.openai_server import OpenAIServer
from support.scripted import Scripted
from support.server import Server
from support.shells import OLDER, TIERS, lacks_tier


def pytest_runtest_setup(item):
    """Off Linux, skip what is marked `linux`. Skip each case whose parameter is a tier that the machine lacks."""
    parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    if sys.platform != "linux":
        if item.get_closest_marker("linux") or any(value in (*TIERS, *OLDER) for value in parameters):
            pytest.skip("needs Linux")
    elif "bubblewrap" in parameters and not shutil.which("bwrap"):
        lacks_tier("bubblewrap is not installed")


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            (
                "ANTHROPIC_",
                "CLAUDE_",
                "TREADLE_",
                "XDG_",
                "AWS_",
                "GOOGLE_",
                "CLOUDSDK_",
                "OPENAI_",
                "OPENROUTER_",
                "GEMINI_",
                "DEEPSEEK_",
            )
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    """Every test that talks to it also checks that no request was invalid."""
    with Server() as server:
        yield server
    assert server.rejected == []


@pytest.fixture
def treadle(tmp_path, server):
    return Treadle(tmp_path, server)


@pytest.fixture
def in_process(treadle, monkeypatch):
    """The same surroundings, for code that runs in the test's own process."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in treadle.env.items():
        monkeypatch.setenv(name, value)
    return treadle


@pytest.fixture
def scripted(in_process):
    """Turns in this process, with no SDK or server in between."""
    return Scripted(in_process.workspace)


@pytest.fixture
def openai(in_process, monkeypatch):
    """A second server, where OPENAI_BASE_URL points."""
    with OpenAIServer() as server:
        for name, value in {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "made-up-openai-key"}.items():
            monkeypatch.setenv(name, value)
            in_process.env[name] = value
        yield server
    assert server.rejected == []
