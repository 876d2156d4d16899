from support.server import call, shell
from support.tasks import evaluate, outcomes
from support.terminal import Terminal


def test_a_repl_session_replays_until_its_starting_files_are_broken(treadle, server):
    treadle.write("todo.txt", "milk\nblog\nmilk\n")
    server.script(call("read_file", path="todo.txt"), call("write_file", path="clean.txt", content="milk\nblog\n"))
    server.script("Written.", shell("wc -l <clean.txt >count.txt"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Drop the repeats", "Written.").wait_for("● done")
        terminal.send("Count them", "changed count.txt").send("/save-task tidy", "Saved the task")
    task = treadle.workspace / ".treadle/tasks/tidy"
    del treadle.env["ANTHROPIC_API_KEY"]
    assert (task / "instruction.md").read_text() == "Drop the repeats\n\nCount them\n"
    assert evaluate(treadle, task, "--replay", "--strict")["exit"] == 0
    assert evaluate(treadle, task, "--check")["exit"] == 0
    (task / "workspace/todo.txt").write_text("broken\n")
    assert outcomes(evaluate(treadle, task, "--replay")) == [("tidy", "error")]  # the reference fails too
