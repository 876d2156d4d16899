"""Ways of ending that must not pass for `done`, and inputs that must not hang."""

import json
import time

import pytest

from support.server import call, shell
from treadle import Decision
from treadle.config.providers import Rung
from treadle.config.reading import read_bytes
from treadle.errors import UsageError
from treadle.features.give_up import ADVICE


def test_giving_up_has_a_status_of_its_own_and_runs_no_check(scripted):
    result = scripted.run(call("give_up", reason="There is no database."), verify="true")
    assert (result.status, result.reason, result.exit_code) == ("gave_up", "There is no database.", 7)
    assert result.verify is None and scripted.saw(ADVICE[:20])


def test_a_person_gets_prose_instead(scripted):
    scripted.run("Done.", decisions=[Decision(True)])
    assert not scripted.saw("give_up")


def test_giving_up_over_a_denial_is_blocked(scripted):
    result = scripted.run(shell("touch a"), call("give_up", reason="I may not write."), mode="ask")
    assert (result.status, result.answer) == ("blocked", "I may not write.")


@pytest.mark.parametrize(("second", "status"), [([], "unverified"), ("Here it is.", "done")])
def test_an_empty_reply_gets_one_reminder(scripted, second, status):
    result = scripted.run([], second)
    assert (result.status, result.steps) == (status, 2) and scripted.saw("was empty")


@pytest.fixture
def slow_schema(scripted):
    path = scripted.root / "schema.json"
    path.write_text(json.dumps({"type": "object", "properties": {"title": {"pattern": r"^(\w+\s?)*$"}}}))
    return path


def test_a_pattern_that_backtracks_ends_with_the_budget(scripted, slow_schema):
    started = time.monotonic()
    result = scripted.run(call("submit", title="a" * 60 + "!"), schema=slow_schema, max_seconds=1)
    assert (result.status, result.reason) == ("limit", "seconds") and time.monotonic() - started < 9


def test_a_pattern_is_still_checked(scripted, slow_schema):
    result = scripted.run(call("submit", title="!"), call("submit", title="two words"), schema=slow_schema)
    assert result.answer == {"title": "two words"} and scripted.saw("does not match")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "config.toml").open("wb") as file:
        file.truncate(4 << 30)
    with pytest.raises(UsageError, match="too large"):
        read_bytes(tmp_path / "config.toml")


def test_rungs():
    rungs = {
        "low": Rung(None, "low"),
        "haiku": Rung("haiku"),
        "qwen3:8b": Rung("qwen3:8b"),
        "qwen3:8b:high": Rung("qwen3:8b", "high"),
    }
    assert {text: Rung.parse(text) for text in rungs} == rungs and list(map(str, rungs.values())) == list(rungs)
    for wrong in ("", "opus:", "hihg", "opus:lwo"):
        with pytest.raises(UsageError, match="a rung is"):
            Rung.parse(wrong)
