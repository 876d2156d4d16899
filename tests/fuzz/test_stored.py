"""A damaged file of Treadle's own, or of a regression task, gets a message and no traceback."""

import shutil
from pathlib import Path

import pytest

from support.fuzz import mangled_file, rounds
from support.server import call, shell
from treadle.cli.main import main

TASK = Path(__file__).parents[1] / "tasks/py-average"
ANSWERS = range(8)  # the exit codes


@pytest.mark.linux
def test_the_state_folder(in_process, server, monkeypatch, tmp_path, capfd):
    root, state = in_process.workspace, in_process.home / ".local/state/treadle"
    in_process.write("a.txt", "one\n")
    server.script(shell("echo two >> a.txt"), "Done.", call("write_file", path="b.txt", content="b\n"))
    in_process.task()
    draft = in_process.task("--draft")["draft"]
    monkeypatch.chdir(root)
    commands = [["sessions"], ["show"], ["diff"], ["drafts"], ["diff", draft], ["recover"], ["undo", "--yes"]]
    commands += [["apply", draft, "--yes"], ["--task", "Go on.", "--continue"]]
    files = [path for path in sorted(state.rglob("*")) if path.is_file() and path.read_bytes().startswith(b"{")]
    assert {"draft.json", "base.json", "copy.json", "place.json"} <= {path.name for path in files}
    shutil.copytree(state, saved := tmp_path / "saved", symlinks=True)

    for dice in rounds(25):
        shutil.rmtree(state)
        shutil.copytree(saved, state, symlinks=True)
        (path := dice.choice(files)).write_bytes(damaged := mangled_file(dice, path.read_bytes()))
        print(path.name, damaged[:2000])
        for command in commands:
            assert main(command) in ANSWERS
        assert (root / "a.txt").read_text().startswith("one\n")
        assert "Traceback" not in capfd.readouterr().err


def test_a_regression_task(in_process, tmp_path, capfd):
    for dice in rounds(15):
        shutil.copytree(TASK, task := tmp_path / "task", dirs_exist_ok=True)
        path = task / dice.choice(["task.toml", "recording.jsonl"])
        path.write_bytes(damaged := mangled_file(dice, path.read_bytes()))
        print(path.name, damaged[:2000])
        assert main(["eval", str(task), "--replay"]) in ANSWERS
        assert "Traceback" not in capfd.readouterr().err
