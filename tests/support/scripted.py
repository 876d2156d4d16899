"""Turns in the test's own process, on a scripted provider. Files, processes and the sandbox are real."""

import asyncio
from collections import defaultdict, deque

from support.rules import Rules
from support.server import text
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Frontend
from treadle.core.harness import Harness
from treadle.model.client import Model
from treadle.model.provider import Reply
from treadle.result import Usage
from treadle.wiring import default_hooks


class ScriptedProvider:
    """An item is a Reply, an exception, a block, a list of blocks, a string, or a function of the request."""

    def __init__(self):
        self.requests = []
        self.scripts = defaultdict(deque)  # by the id of the call that started the agent

    async def send(self, request, model, stream):
        Rules().check(vars(request))
        self.requests.append(request)
        script = self.scripts[request.call_id]
        item = script.popleft() if script else "Done."
        item = item(request) if callable(item) else item
        item = await item if asyncio.iscoroutine(item) else item
        if isinstance(item, Exception):
            raise item
        if isinstance(item, Reply):
            return item
        content = [text(item)] if isinstance(item, str) else item if isinstance(item, list) else [item]
        calls = any(block["type"] == "tool_use" for block in content)
        return Reply(content, "tool_use" if calls else "end_turn", Usage(100, 10))

    async def close(self):
        pass


class Person(Frontend):
    """Gives `decisions` and `answers` in order. With no decisions, nobody is there."""

    def __init__(self, decisions=(), answers=()):
        self.can_approve = bool(decisions)
        self.events, self.proposals, self.questions = [], [], []
        self._decisions, self._answers = iter(decisions), iter(answers)

    def on_event(self, event):
        self.events.append(event)

    async def approve(self, proposal):
        self.proposals.append(proposal)
        decision = next(self._decisions)
        return await decision if asyncio.iscoroutine(decision) else decision

    async def ask(self, question):
        self.questions.append(question)
        return next(self._answers, None)


class Scripted:
    """A workspace, and sessions in it. `provider` and `person` are those of the latest session."""

    def __init__(self, root):
        self.root = root
        self.provider = ScriptedProvider()

    def script(self, *items, agent=None):
        """`agent` is the call that starts the sub-agent whose replies these are."""
        self.provider.scripts[agent["id"] if agent else ""].extend(items)

    def harness(self, *, decisions=(), answers=(), hooks=(), own=(), mode="auto", **settings):
        self.person = Person(decisions, answers)
        settings = Settings(self.root, mode=mode, **settings)
        dirs = StateDirs(self.root)
        hooks = [*default_hooks(settings, dirs), *hooks]
        return Harness(settings, dirs, Model(settings, self.provider), self.person, hooks, tools=own)

    def run(self, *script, prompt="Do the task.", attach=(), **options):
        """One turn of a session."""

        async def turn():
            async with self.harness(**options) as harness:
                return await harness.run_turn(prompt, attach)

        self.script(*script)
        return asyncio.run(turn())

    def events(self, kind):
        return [event for event in self.person.events if isinstance(event, kind)]

    def saw(self, words):
        """Whether any request held these words."""
        return any(words in str(request) for request in self.provider.requests)
