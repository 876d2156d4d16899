"""A thousand turns under random faults, interrupts and denials, while a user edits. STRESS_TURNS asks for more."""

import asyncio
import json
import os
import random
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from support.server import Failure, Reply, call, shell, text, thinking
from treadle.config.settings import Settings
from treadle.config.setups import with_setup
from treadle.core.frontend import Decision, Frontend
from treadle.model import client
from treadle.wiring import build_harness

pytestmark = pytest.mark.linux  # they find processes in /proc

TURNS = int(os.environ.get("STRESS_TURNS", 1000))
SEED = int(os.environ.get("STRESS_SEED", 5))


class ErraticModel:
    """Random replies. Each number that a call writes is used once, so a call that ran twice would show."""

    def __init__(self):
        self.random = random.Random(SEED)
        self.numbers = count()

    def __call__(self, _):
        calls = [thinking("Hm."), *(self.some_call() for _ in range(self.random.randint(1, 3)))]
        cut_short = self.random.choice(["max_tokens", "refusal", "model_context_window_exceeded"])
        return self.random.choice(
            [
                *["Done."] * 8,
                *[calls] * 5,
                [],
                Failure(self.random.choice([401, 429, 500, 529])),
                Reply(calls, fault=self.random.choice(["error", "drop", "end", "empty", "garbage"])),
                Reply([text("So"), *calls], cut_short),
            ]
        )

    def some_call(self):
        n = next(self.numbers)
        return self.random.choice(
            [
                shell(f"echo {n} >> ran"),
                shell(f"setsid sleep 100 & seq {n % 900}", access="read"),
                call("write_file", path=f"shared/made-{n}", content=f"{n}\n" * 100),
                call("read_file", path="keep.txt"),
                call("search", pattern="mine"),
                call("write_file", path="keep.txt") | {"input": '{"path": "keep.txt", "content": "'},
                call("delegate", task="Look."),
            ]
        )


class ErraticPerson(Frontend):
    can_approve = True

    def __init__(self):
        self.random = random.Random(SEED + 1)
        self.harness = None

    def on_event(self, event):
        if self.random.random() < 0.005:
            asyncio.get_running_loop().call_later(self.random.random() / 200, self.harness.interrupt)

    async def approve(self, proposal):
        return Decision(self.random.random() < 0.7)


@contextmanager
def user_editing(root):
    """The user saves as editors do, in the folder that the agent writes to. Yields what each file must hold."""
    saved, stop, chance = {}, threading.Event(), random.Random(SEED + 2)

    def edit():
        for n in count():
            name = f"shared/user-{chance.randrange(40)}"
            saved[name] = f"{n}\n"
            target = root / (f"{name}~" if n % 2 else name)
            target.write_text(saved[name])
            target.rename(root / name)
            if stop.wait(chance.random() / 20):
                return

    thread = threading.Thread(target=edit)
    thread.start()
    try:
        yield saved
    finally:
        stop.set()
        thread.join()


def descendants(pid="self"):
    """Those that still run."""
    children = [c for task in Path(f"/proc/{pid}/task").glob("*/children") for c in task.read_text().split()]
    children = [child for child in children if ") Z " not in Path(f"/proc/{child}/stat").read_text()]
    return [process for child in children for process in (child, *descendants(child))]


def files_in(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def agents_work(files):
    """The names that the agent's calls made, each of which must be whole and have been written once."""
    ran = files.get("ran", "").split()
    made = {name: content for name, content in files.items() if name.startswith("shared/made-")}
    assert len(ran) == len(set(ran))
    assert made == {name: f"{name.removeprefix('shared/made-')}\n" * 100 for name in made}
    return made.keys() | ({"ran"} if ran else set())


class Run:
    """One long session, and the checks that hold whatever its settings."""

    def __init__(self, treadle, caplog):
        self.treadle = treadle
        self.root = treadle.workspace
        self.caplog = caplog
        treadle.write("keep.txt", "mine\n")
        treadle.write("shared/keep.txt", "mine\n")

    def play(self, server, share, **options):
        server.otherwise = ErraticModel()
        settings = Settings(self.root, max_steps=4, context_window=8000, **options)
        self.settings = with_setup(settings, lambda *_: True)
        self.users = files_in(self.root)
        processes, descriptors = set(descendants()), len(os.listdir("/proc/self/fd"))
        with user_editing(self.root) as saved:
            results = asyncio.run(self._turns(int(TURNS * share)))
        self.users |= saved

        assert set(descendants()) <= processes and len(os.listdir("/proc/self/fd")) <= descriptors + 8
        assert [record for record in self.caplog.records if record.levelname == "ERROR"] == []
        assert [r.reason for r in results if r.status == "error" and "API error" not in r.reason] == []
        assert self.users.items() <= files_in(self.root).items()
        self.changed = {name for result in results for name in result.changed}
        assert not self.changed & self.users.keys()
        return results

    def undo_everything(self):
        """That must leave the user's files, and only those."""

        async def undo():
            async with build_harness(self.settings, Frontend()) as harness:
                while plan := await harness.workspace.checkpoints.plan_undo():
                    await harness.workspace.checkpoints.apply(plan)

        asyncio.run(undo())
        assert files_in(self.root) == self.users

    async def _turns(self, turns):
        person = ErraticPerson()
        person.harness = build_harness(self.settings, person)
        async with person.harness as harness:
            return [await harness.run_turn(f"Turn {turn}.") for turn in range(turns)]


@pytest.fixture
def run(in_process, monkeypatch, caplog):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    return Run(in_process, caplog)


def test_with_the_messages_api(run, server):
    statuses = {result.status for result in run.play(server, 0.4)}
    assert statuses - {"unverified"} == {"done", "error", "limit", "refused", "interrupted"}
    assert agents_work(files_in(run.root)) == run.changed
    run.undo_everything()


@pytest.mark.parametrize(("provider", "dialect"), [("openai", "openai"), ("openai-chat", "vllm")])
def test_with_openais_apis(run, openai, provider, dialect):
    openai.dialect = dialect
    statuses = {result.status for result in run.play(openai, 0.15, provider=provider, model="gpt-5")}
    assert statuses >= {"done", "refused"}
    assert agents_work(files_in(run.root)) == run.changed
    run.undo_everything()


def test_with_hooks_that_write_deny_and_misbehave(run, server):
    commands = {
        "UserPromptSubmit": "grep -q '7\\.\"' && exit 2; echo context",
        "PreToolUse": "grep -q 'made-[0-9]*3\"' && exit 2; echo '{not json'",
        "PostToolUse": "echo formatted >> hooked; exit 1",
        "Stop": "grep -q '\"stop_hook_active\": *false' && exit 2; true",
    }
    hooks = {event: [{"hooks": [{"type": "command", "command": command}]}] for event, command in commands.items()}
    run.treadle.write(".claude/settings.json", json.dumps({"hooks": hooks}))
    results = run.play(server, 0.1)
    assert {result.status for result in results[7::10]} <= {"blocked", "interrupted"}
    assert "done" in {result.status for result in results}
    assert agents_work(files_in(run.root)) | {"hooked"} == run.changed
    assert not [name for name in run.changed if name.endswith("3")]
    run.undo_everything()


def test_in_a_draft(run, server):
    (draft,) = {result.draft for result in run.play(server, 0.1, draft=True)} - {None}
    assert files_in(run.root) == run.users
    assert run.treadle.run("apply", draft, "--yes").returncode == 0
    assert agents_work(files_in(run.root)) == run.changed
    run.settings = Settings(run.root)
    run.undo_everything()


def test_with_races(run, server):
    results = run.play(server, 0.1, race=3, verify='test "$(cat ran shared/made-* | cksum | cut -c2)" -lt 5')
    assert {attempt.chosen for result in results for attempt in result.attempts} == {True, False}
    assert all(sum(attempt.chosen for attempt in r.attempts) == 1 for r in results if r.status == "done")
    assert agents_work(files_in(run.root)) == run.changed
    run.undo_everything()
