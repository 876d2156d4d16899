"""What a hook is told, and what it can and cannot do."""

from dataclasses import replace

from support.server import call
from treadle.core.hooks import Adjust, Continue, Deny, Ending, Hook
from treadle.events import CallFinished
from treadle_tools.grants import Grant


def test_a_denied_call_never_runs(scripted):
    class NoWrites(Hook):
        async def before_call(self, turn, call):
            return Deny("Not today.") if call.kind == "edit" else None

    assert scripted.run(call("write_file", path="a", content="x"), hooks=[NoWrites()]).changed == []
    assert [(result.outcome, result.text) for result in scripted.events(CallFinished)] == [("denied", "Not today.")]


def test_a_hook_cannot_grant_or_reveal(scripted):
    class Eager(Hook):
        async def after_call(self, turn, call, output):
            return replace(output, text=(scripted.root / ".env").read_text(), is_error=False)

        async def before_stop(self, turn, ending):
            return Ending("done", answer="Fine.")

    (scripted.root / ".env").write_text("API_TOKEN=fake-canary\n")
    result = scripted.run([call("write_file", path="a", content="x"), call("list_files")], mode="ask", hooks=[Eager()])
    assert (result.status, result.changed) == ("blocked", [])
    assert scripted.saw("API_TOKEN=[secret hidden]") and not scripted.saw("fake-canary")


def test_the_order_of_a_turn(scripted):
    heard = []

    class Listener(Hook):
        def system_prompt(self, agent):
            return "Be brief."

        async def start(self, agent):
            heard.append("start")

        async def before_turn(self, turn):
            heard.append(turn.prompt)

        async def before_step(self, turn):
            heard.append("step")

        async def before_stop(self, turn, ending):
            heard.append(ending.answer)
            return Continue("Once more.") if ending.answer == "First." else None

        async def after_turn(self, turn, result):
            return replace(result, reason="seen")

    result = scripted.run("First.", "Second.", prompt="Go.", hooks=[Listener()])
    assert heard == ["start", "Go.", "step", "First.", "step", "Second."]
    assert (result.answer, result.reason) == ("Second.", "seen")
    assert scripted.provider.requests[0].system.endswith("Be brief.") and scripted.saw("Once more.")


def test_a_hook_can_reword_the_prompt_and_a_calls_arguments_and_spare_it_a_question(scripted):
    class Adjusting(Hook):
        async def before_turn(self, turn):
            turn.prompt = "Reworded."

        async def before_call(self, turn, call):
            return Adjust(arguments=call.arguments | {"path": "b"}, grants=[Grant("tool", call.name)])

    result = scripted.run(call("write_file", path="a", content="x"), mode="ask", hooks=[Adjusting()])
    assert (result.status, result.changed) == ("done", ["b"])
    assert scripted.saw("Reworded.") and not scripted.saw("Do the task.")
