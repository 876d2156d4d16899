from treadle.events import Replied, StepFinished, StepStarted, TurnStarted
from treadle.result import Usage
from treadle.session.timeline import timeline


def reply(reason, cost):
    return Replied([], reason, "model", Usage(), cost, 1)


def test_every_cost_is_charged_once_and_to_the_right_step():
    first = [TurnStarted(1, "One", 0), StepStarted(1), reply("broken", 1), reply("end_turn", 2)]
    second = [TurnStarted(2, "Two", 0), reply("compaction", 4), StepStarted(1), reply("end_turn", 8)]
    finished = StepFinished(1, Usage(), 0, 2)
    turns = timeline([*first, finished, *second, finished, reply("compaction", 16)])
    assert [[(step.cost, step.model_seconds, step.seconds) for step in turn.steps] for turn in turns] == [
        [(3, 2, 2)],
        [(28, 2, 2)],
    ]
