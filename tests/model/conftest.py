import asyncio

import pytest

from support.scripted import Person
from treadle.config.settings import Settings
from treadle.model import client
from treadle.wiring import build_harness


class Session:
    """Turns in this process, through the real SDKs. An item of `run` is a prompt, or a function of the harness."""

    def __init__(self, root):
        self.root = root

    def run(self, *items, decisions=(), own=(), interactive=False, **settings):
        """The last turn's result."""

        async def turns():
            async with build_harness(
                Settings(self.root, **{"mode": "auto"} | settings), self.person, tools=own
            ) as harness:
                self.harness = harness
                for item in items or ["Do the task."]:
                    result = await (harness.run_turn(item) if isinstance(item, str) else item(harness))
                return result

        self.person = Person(decisions)
        self.person.interactive = interactive
        return asyncio.run(turns())

    def events(self, kind):
        return [event for event in self.person.events if isinstance(event, kind)]


@pytest.fixture
def session(in_process, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    return Session(in_process.workspace)
