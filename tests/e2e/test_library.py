"""`from treadle import Agent`, and the examples in the docs."""

import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from pydantic import BaseModel

from support.server import Failure, Reply, call, shell, text
from treadle import Agent, Decision, Limits, Result, UsageError, tool
from treadle.events import CallOutput

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


class Due(BaseModel, strict=True):
    day: date


def example(treadle, name, *arguments):
    argv = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(argv, cwd=treadle.workspace, env=treadle.env, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


def test_own_tools_and_a_typed_answer(in_process, server):
    @tool
    def later(day: date, days: int = 1) -> Due:
        """Add days to a date."""
        return Due(day=date.fromordinal(day.toordinal() + days))

    @tool(access="read")
    async def broken() -> str:
        raise KeyError("gone")

    server.script([call("later", day="2027-01-31"), call("later", day="soon"), call("broken")])
    server.script(call("submit", day="2027-02-01"))
    result = asyncio.run(Agent(in_process.workspace, tools=[later, broken, "search"]).run("When?", answer=Due))
    assert (result.status, result.answer) == ("done", Due(day=date(2027, 2, 1)))
    assert [tool["name"] for tool in server.requests[0]["tools"]] == ["search", "submit", "later", "broken"]
    fine, misfit, failed = (result["content"] for result in server.results())
    assert fine == '{"day":"2027-02-01"}' and "day:" in misfit and "KeyError" in failed


def test_an_own_tool_that_writes_is_gated_and_can_be_undone(in_process, server):
    @tool(access="write")
    def stamp() -> None:
        (in_process.workspace / "stamp").write_text("x")

    def run(**options):
        server.script(call("stamp"), "Done.")
        return asyncio.run(Agent(in_process.workspace, tools=[stamp], **options).run("Stamp."))

    assert run().status == "blocked"
    assert run(approve=lambda proposal: proposal.tool == "stamp").changed == ["stamp"]
    in_process.run("undo", "--yes")
    assert not (in_process.workspace / "stamp").exists()


def test_always_on_a_command_allows_that_command_alone(in_process, server):
    asked = []

    def approve(proposal):
        asked.append(proposal.detail)
        return Decision(True, always=True) if proposal.detail == "echo a >> f" else False

    server.script([shell("echo a >> f"), shell("echo a >> f"), shell("rm f")])
    asyncio.run(Agent(in_process.workspace, approve=approve).run("Go."))
    assert (asked, (in_process.workspace / "f").read_text()) == (["echo a >> f", "rm f"], "a\na\n")


def test_a_callback_answers_the_models_questions_and_no_others(in_process, server):
    answers, asked = ["Blue", "0", None], []

    async def ask(question, options):
        asked.append((question, options))
        return answers.pop(0)

    choice = call("ask_user", question="Which?", options=["Red", "Blue"])
    server.script([choice, call("ask_user", question="Which?", options=["Red"]), call("ask_user", question="Why?")])
    server.script(call("list_files"))
    result = asyncio.run(Agent(in_process.workspace, ask=ask, limits=Limits(steps=2)).run("Go."))
    assert (result.status, asked) == ("limit", [("Which?", ["Red", "Blue"]), ("Which?", ["Red"]), ("Why?", [])])
    told = [result["content"].partition(".")[0] for result in server.results()]
    assert told == ["The user answered: Blue", "The user answered: 0", "The user gave no answer"]


def test_an_interrupted_command_leaves_the_model_its_output(in_process, server):
    (in_process.workspace / ".env").write_text("TOKEN=fedcba9876543210abcd\n")

    async def converse():
        async with Agent(in_process.workspace, mode="auto", allow_secret=[".env"]) as agent:
            async for event in agent.stream("Go."):
                if isinstance(event, CallOutput) and "42" in event.text:
                    agent.interrupt()
            return event, await agent.run("What did it print?")

    server.script(shell("cat .env; echo $((6 * 7)) failed; sleep 60"))
    first, second = asyncio.run(converse())
    assert (first.status, second.status) == ("interrupted", "done")
    assert server.saw("Interrupted") and server.saw("42 failed") and not server.saw("fedcba98")


def test_approvals_can_deny_edit_and_grant_sandboxed_commands(in_process, server):
    answers = [
        Decision(False, note="Use b."),
        Decision(True, edited="echo b >> f"),
        Decision(True, always=True, widen=True),
        False,
    ]

    async def approve(proposal):
        await asyncio.sleep(0.6)  # which the time budget doesn't count
        return answers.pop(0)

    server.script(
        [
            shell("echo a >> f"),
            shell("echo a >> f"),
            *[shell(f"echo {n} >> f") for n in "cd"],
            shell("rm f", access="unconfined"),
        ]
    )
    result = asyncio.run(Agent(in_process.workspace, approve=approve, limits=Limits(seconds=2.3)).run("Go."))
    assert (result.status, [denial.action for denial in result.denied]) == (
        "done",
        ["Run: echo a >> f", "Run outside the sandbox: rm f"],
    )
    assert (in_process.workspace / "f").read_text() == "b\nc\nd\n"
    assert "Use b." in server.results()[0]["content"] and "echo b >> f" in server.results()[1]["content"]


def test_an_open_agent_keeps_its_conversation_and_streams_events(in_process, server):
    async def main():
        async with Agent(in_process.workspace, mode="auto") as agent:
            await agent.run("Remember 7.")
            return [event async for event in agent.stream("Again.")]

    server.script("Yes.", shell("true"))
    events = asyncio.run(main())
    assert {"delta", "call_finished"} < {event.type for event in events} and isinstance(events[-1], Result)
    assert server.requests[-1]["messages"][0]["content"][0]["text"] == "Remember 7."


def test_interrupting_gives_a_result_and_cancelling_propagates(in_process, server):
    async def main():
        streaming = asyncio.Event()
        async with Agent(in_process.workspace, on_event=lambda e: e.type == "delta" and streaming.set()) as agent:
            turn = asyncio.create_task(agent.run("One."))
            await streaming.wait()
            agent.interrupt()
            assert (await turn).status == "interrupted"
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(agent.run("Two."), 0.3)
            server.otherwise = "Fine."
            return await agent.run("Three.")

    server.otherwise = Reply([text("Half")], fault="stall")
    assert asyncio.run(main()).answer == "Fine."


@pytest.mark.parametrize("options", [{"modle": "x"}, {"mode": "bold"}, {"limits": Limits(steps=0)}, {"tools": [len]}])
def test_wrong_options_raise_at_once(options):
    with pytest.raises(UsageError):
        Agent(**options)


def test_the_todo_example(treadle, server):
    treadle.write("todo.txt", "b\na\nb\n")
    server.script(call("read_file", path="todo.txt"), call("write_file", path="todo-clean.txt", content="a\nb\n"))
    assert example(treadle, "todo.py", ".") == "done ['todo-clean.txt']\n"


@pytest.mark.parametrize(
    ("last", "verdict"),
    [
        (call("submit", verdict="prior_contact", citations=["c1", "n1"], why="A call."), "prior_contact"),
        (call("submit", verdict="prior_contact", citations=["n9"], why="Made up."), "ambiguous"),
        (Failure(401), "ambiguous"),
        ("They are clean.", "ambiguous"),
    ],
)
def test_the_crm_example(treadle, server, last, verdict):
    server.script(call("search_crm", query="LOOMS"), call("get_context", company_id="c1"), last)
    assert json.loads(example(treadle, "crm.py", "Example Looms"))["verdict"] == verdict
    assert "autumn" in server.results()[1]["content"]


def test_any_type_can_be_the_answer_and_concurrent_runs_take_turns(in_process, server):
    async def main():
        agent = Agent(in_process.workspace, tools=[])
        return await asyncio.gather(agent.run("When?", answer=date), agent.run("Which?", answer=set[int]))

    server.script(call("submit", answer="2027-01-02"), call("submit", answer=[1, 1]))
    assert [result.answer for result in asyncio.run(main())] == [date(2027, 1, 2), {1}]


def test_a_failing_callback_is_raised_and_leaves_the_session_sound(in_process, server):
    async def main():
        async with Agent(in_process.workspace, approve=lambda _: 1 / 0) as agent:
            with pytest.raises(ZeroDivisionError):
                await agent.run("One.")
            return await agent.run("Two.")

    server.script([shell("touch f"), shell("touch g")])
    assert asyncio.run(main()).status == "done" and list(in_process.workspace.iterdir()) == []


def test_an_edit_of_what_cannot_be_edited_does_not_run_the_original(in_process, server):
    sent = []

    @tool(access="irreversible")
    def send(to: str) -> None:
        sent.append(to)

    server.script(call("send", to="production"))
    asyncio.run(
        Agent(in_process.workspace, tools=[send], approve=lambda _: Decision(True, edited="staging")).run("Go.")
    )
    assert sent == [] and "staging" in server.results()[0]["content"]


def test_each_stream_yields_only_its_own_turn(in_process, server):
    async def answers(agent, task):
        return [event.answer async for event in agent.stream(task) if isinstance(event, Result)]

    async def both():
        async with Agent(in_process.workspace) as agent:
            return await asyncio.gather(answers(agent, "One."), answers(agent, "Two."))

    server.script("First.", "Second.")
    assert asyncio.run(both()) == [["First."], ["Second."]]
