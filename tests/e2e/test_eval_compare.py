from xml.etree import ElementTree

import pytest

from support.server import Failure
from support.tasks import evaluate, solver, write_task


def test_each_rung_runs_the_suite_and_the_ladders_are_worked_out(treadle, server, tmp_path):
    def model(request):
        is_hard = "Hard." in str(request["messages"][0])
        return "No." if is_hard and request["output_config"]["effort"] == "low" else solver(request)

    write_task(tmp_path / "suite/easy")
    write_task(tmp_path / "suite/hard", {"instruction.md": "Hard."})
    server.otherwise = model
    server.script(Failure(401))
    options = (tmp_path / "suite", "--compare", "low,claude-sonnet-5-5:high", "--keep-failed", tmp_path / "kept")
    assert evaluate(treadle, *options)["exit"] == 1
    asked = len(server.requests)

    results = evaluate(treadle, *options, "--resume", "--html", tmp_path / "page.html", "--junit", tmp_path / "xml")
    assert (results["exit"], len(server.requests) - asked) == (0, 2)
    sent = {(request["model"], request["output_config"]["effort"]) for request in server.requests}
    assert sent == {("claude-opus-5-5", "low"), ("claude-sonnet-5-5", "high")}
    rates = {name: figures["pass_rate"] for name, figures in results["compare"]["rungs"].items()}
    assert rates == {"low": 0.5, "claude-sonnet-5-5:high": 1}
    assert results["compare"]["ranking"]["best"]["rungs"] == ["claude-sonnet-5-5:high"]
    assert "would solve" in results["text"] and "Too few trials to tell" in results["text"]
    assert (tmp_path / "page.html").read_text().count("<circle") == 3
    assert len({case.get("name") for case in ElementTree.parse(tmp_path / "xml").iter("testcase")}) == 4
    assert (tmp_path / "kept/hard-low-1/a.txt").exists()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--compare low,low", "2 to 8 different rungs"),
        ("--compare low,hihg", "did you mean 'high'"),
        ("--compare low,high --check", "needs a live run"),
        ("--compare low,unpriced-1", "needs the price of unpriced-1"),
    ],
)
def test_wrong_usage(treadle, server, tmp_path, options, complaint):
    done = treadle.run("eval", write_task(tmp_path / "a"), *options.split())
    assert (done.returncode, server.requests, complaint in done.stderr) == (2, [], True), done.stderr
