"""--verify and --schema."""

import json

import pytest

from support.server import call, shell

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 0}}, "required": ["count"]}


def test_a_failing_check_goes_back_to_the_model(treadle, server):
    server.script("All done!", shell("touch made"), "Now it is.")
    result = treadle.task("--verify", "ls made")
    assert (result["status"], result["answer"], result["verify"]["passed"]) == ("done", "Now it is.", True)
    assert "No such file" in json.dumps(server.requests[1]["messages"][-1])


def test_a_claim_of_success_does_not_outrank_the_check(treadle, server):
    server.otherwise = "All tests pass."
    done = treadle.run("--task", "Go.", "--verify", "echo 1 failed; exit 3")
    assert (done.returncode, done.stdout, len(server.requests)) == (5, "", 4)


def test_changed_tests_are_reported(treadle, server):
    treadle.write("check.sh", "exit 1")
    server.script(shell("mkdir tests; touch tests/a.py b.test.js code.py; : > check.sh"))
    result = treadle.task("--verify", "sh ./check.sh")
    assert (result["status"], result["exit"]) == ("unverified", 5) and "check.sh" in result["reason"]
    assert result["verify"]["changed_tests"] == ["b.test.js", "check.sh", "tests/a.py"]


def test_the_check_is_sandboxed_and_passing_it_overrides_blocked(treadle, server):
    server.script(shell("touch f"))
    result = treadle.task("--verify", f"touch {treadle.home}/out; true", mode="ask")
    assert (result["status"], len(result["denied"])) == ("done", 1)
    assert not (treadle.home / "out").exists()


def test_a_misfit_goes_back_and_a_fit_ends_the_turn(treadle, server):
    treadle.write("schema.json", "\ufeff" + json.dumps(SCHEMA, indent=1).replace("\n", "\r\n"))
    server.script(call("submit", count=-1), call("submit", count=2))
    done = treadle.run("--task", "Count.", "--schema", "schema.json")
    assert (done.returncode, json.loads(done.stdout), len(server.requests)) == (0, {"count": 2}, 2)
    assert server.results()[0]["is_error"] and "minimum" in server.results()[0]["content"]
    assert server.requests[0]["tools"][-1]["input_schema"] == SCHEMA


def test_prose_in_place_of_an_answer_is_unverified(treadle, server):
    treadle.write("schema.json", json.dumps(SCHEMA))
    server.otherwise = '{"count": 2}'
    result = treadle.task("--schema", "schema.json")
    assert (result["status"], result["exit"], result["answer"]) == ("unverified", 5, None)


def test_a_schema_that_is_no_object_is_wrapped(treadle, server):
    schema = {"type": "array", "items": {"$ref": "#/$defs/item"}, "$defs": {"item": {"type": "string"}}}
    treadle.write("schema.json", json.dumps(schema))
    server.script(call("submit", answer=[1]), call("submit", answer=["a"]))
    assert treadle.task("--schema", "schema.json")["answer"] == ["a"]


def test_a_submitted_answer_still_has_to_pass_the_check(treadle, server):
    treadle.write("schema.json", json.dumps(SCHEMA))
    server.script(call("submit", count=1), shell("touch made"), call("submit", count=2))
    assert treadle.task("--schema", "schema.json", "--verify", "ls made")["answer"] == {"count": 2}


@pytest.mark.parametrize("content", ["{", "[]", '{"type": "thing"}', '{"$ref": "other.json"}', '{"$ref": "#/none"}'])
def test_a_bad_schema_is_a_usage_error(treadle, content):
    treadle.write("schema.json", content)
    done = treadle.run("--task", "Go.", "--schema", "schema.json")
    assert done.returncode == 2 and "schema.json" in done.stderr
