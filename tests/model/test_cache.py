"""What is shared through Claude's cache, what is pruned, and what a broken reply costs. Priced by the cache's rules."""

import json
import subprocess
import threading
import time

import pytest

from support.cache import Cache
from support.server import Failure, Reply, call, shell, text, thinking
from treadle.events import CallFinished, Pruned, Replied
from treadle.features import pruning
from treadle.model import cache

LONG_TASK = "Mind each of these points. " * 1000


class Billing:
    """Answers as the API would bill: what a request writes can be read only once its reply has begun."""

    def __init__(self, answer=lambda body: [text("Done.")], wait=0.0):
        self.usages = []
        self._answer, self._wait, self._cache, self._lock = answer, wait, Cache(), threading.Lock()

    def __call__(self, body):
        with self._lock:
            before = Cache()
            before._entries = dict(self._cache._entries)
        time.sleep(self._wait)
        with self._lock:
            self._cache.usage(body, time.time())
            self.usages.append(usage := before.usage(body, time.time()))
        return Reply(self._answer(body), usage=usage | {"output_tokens": 10})

    def written(self):
        return [usage["cache_creation_input_tokens"] for usage in self.usages]


def frame(body):
    return json.dumps([body["tools"], body["system"]])


def test_sessions_start_with_the_same_bytes_whatever_their_task_folder_and_git_state(treadle, server, tmp_path):
    server.otherwise = billing = Billing()
    treadle.write("AGENTS.md", "Use tabs.")
    treadle.task(text="One thing.")
    treadle.workspace = treadle.workspace.rename(tmp_path / "elsewhere")
    subprocess.run(["git", "init", "-q"], cwd=treadle.workspace, check=True)
    treadle.task(text="Another.", mode="ask")
    first, second = server.requests
    assert frame(first) == frame(second) and first["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert billing.usages[1]["cache_read_input_tokens"] > 0.8 * billing.written()[0]


def test_trials_start_with_the_same_bytes(treadle, server):
    files = {"instruction.md": "Go.", "workspace/AGENTS.md": "Use tabs.", "tests/test.sh": "true\n"}
    for name, content in files.items():
        treadle.write(f"task/{name}", content)
    treadle.run("eval", "task", "--trials", 3)
    assert len(server.requests) == 3 and len(set(map(frame, server.requests))) == 1


@pytest.mark.linux
def test_a_races_attempts_write_their_prompt_once(session, server):
    server.otherwise = billing = Billing(wait=0.5)
    result = session.run(LONG_TASK, race=3, verify="false", max_steps=3)
    first, *others = billing.written()
    assert len(result.attempts) == 3 and first > 10_000 and len(others) == 2 and max(others) < 500


@pytest.mark.parametrize(("instructions", "writers"), [("Use tabs. " * 2000, 1), ("Use tabs.", 3)])
def test_delegates_wait_for_one_to_write_their_prompt_only_if_that_pays(
    in_process, session, server, instructions, writers
):
    in_process.write("AGENTS.md", instructions)
    server.script([call("delegate", task=f"Look at part {part}.") for part in range(3)])
    server.otherwise = billing = Billing(wait=1)
    session.run()
    assert len({frame(body) for body in server.requests[1:4]}) == 1
    assert sum(usage["cache_read_input_tokens"] == 0 for usage in billing.usages[:3]) == writers


@pytest.mark.parametrize("fault", ["fails", "is slow"])
def test_the_others_go_on_without_the_first(in_process, session, server, monkeypatch, fault):
    monkeypatch.setattr(cache, "MAX_WAIT", 0.2 if fault == "is slow" else 600)
    in_process.write("AGENTS.md", "Use tabs. " * 2000)
    second_came = threading.Event()
    first = Failure(403) if fault == "fails" else lambda _: second_came.wait(60) and "First."
    server.script([call("delegate", task=task) for task in "ab"], first, lambda _: second_came.set() or "Second.")
    assert session.run().status == "done"
    assert "Second." in [result["content"] for result in server.results()]


def reading(server, turn, steps=1):
    """Scripts a turn whose steps each think, and then get a long result. Returns the first call."""
    calls = [shell(f"seq {turn}{step:02}0000 {turn}{step:02}3000", access="read") for step in range(steps)]
    server.script(*([thinking(f"Thought {turn}."), one] for one in calls), f"Answer {turn}.")
    return calls[0]


def results(server):
    return {result["tool_use_id"]: result["content"] for result in server.results()}


@pytest.mark.parametrize(
    ("steps", "options", "pruned"),
    [
        ((20, 1), {}, 20),
        ((1, 1), {}, 0),  # too little to gain
        ((6, 6), {}, 0),  # writing the last turn again would cost more
        ((20, 1), {"keep_old_results": True}, 0),
        ((20, 1), {"tools": ("run_shell",)}, 0),  # nothing could get them back
        ((20, 1), {"model": "local", "context_window": 10**6}, 0),
    ],
)
def test_old_results_are_pruned_only_where_that_pays(session, server, steps, options, pruned):
    _, last = (reading(server, turn, count) for turn, count in enumerate(steps, 1))
    session.run("One.", "Two.", "Three.", **options)
    assert sum("Pruned" in content for content in results(server).values()) == pruned
    assert "2003000" in results(server)[last["id"]] and "Answer 1." in json.dumps(server.requests[-1])


def test_what_was_pruned_can_be_recalled_after_a_resume(session, server):
    first = reading(server, 1, 20)
    reading(server, 2)
    reading(server, 3)
    session.run("One.", "Two.", "Three.")
    original = session.events(CallFinished)[0].text
    sent = server.requests[-1]["messages"]
    assert "Thought 1." not in json.dumps(sent) and "Thought 3." in json.dumps(sent)
    assert f'recall with the query "{first["id"]}"' in results(server)[first["id"]]

    server.script([call("recall", query=first["id"]), call("recall", query="earlier thinking")])
    session.run("Four.", resume="latest")
    result, thoughts = (block["content"] for block in server.results()[-2:])
    assert result == original and thoughts.endswith("Thought 1.\n\nThought 2.")
    assert server.requests[-1]["messages"][: len(sent) - 3] == sent[:-3]  # the last three hold cache marks


def test_a_pruned_result_is_recalled_by_any_query_that_names_it(session, server):
    first = reading(server, 1, 20)
    reading(server, 2)
    session.run("One.", "Two.")
    original, second = session.events(CallFinished)[:2]
    queries = [f'the result "{first["id"]}", please', f"{first['id']}, {second.id}", f"{first['id']}0"]
    server.script([call("recall", query=query) for query in queries])
    session.run("Three.", resume="latest")
    assert [block["content"] for block in server.results()[-3:]] == [
        original.text,
        f"Call recall once for each of these: {first['id']}, {second.id}.",
        "Nothing matches. Try other words.",
    ]


@pytest.mark.parametrize(("hours_later", "pruned"), [(0, False), (1, True)])
def test_an_expired_cache_makes_pruning_pay_sooner(session, server, monkeypatch, hours_later, pruned):
    reading(server, 1, 6)
    reading(server, 2, 6)
    session.run("One.", "Two.")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600 * hours_later)
    session.run("Three.", resume="latest")
    assert bool(session.events(Pruned)) == pruned


def test_a_file_whose_text_was_pruned_is_not_overwritten_from_memory(in_process, session, server, monkeypatch):
    monkeypatch.setattr(pruning, "WORTH_PRUNING", -1)
    file = in_process.write("notes.txt", "A line to keep.\n" * 200)
    server.script(
        call("read_file", path="notes.txt"), "Read.", "Yes.", call("write_file", path="notes.txt", content="")
    )
    session.run("One.", "Two.", "Three.")
    assert session.events(Pruned) and file.read_text() == "A line to keep.\n" * 200


@pytest.mark.parametrize("provider", ["openai", "openai-chat"])
def test_a_broken_reply_with_no_usage_is_estimated_and_counts_against_the_budget(session, openai, provider):
    openai.dialect = "ollama" if provider == "openai-chat" else "openai"
    openai.script(Reply(["word " * 700], piece=3400, fault="drop"))
    result = session.run(LONG_TASK, provider=provider, model="m", prices={"m": {"input": 2, "output": 8}})
    broken, whole = session.events(Replied)
    assert broken.cost_only and broken.usage.output_tokens == 1000 and 8000 < broken.usage.input_tokens < 12_000
    assert broken.cost_usd > 0 and result.cost_usd == pytest.approx(broken.cost_usd + whole.cost_usd)
