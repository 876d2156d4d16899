"""The built package, outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from support import command
from support.server import call, shell

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_works_in_a_folder_with_modules_of_the_same_names(treadle, server, tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"treadle", "treadle_tools"}
    assert "treadle/py.typed" in names

    # The wheel goes in a new environment, which borrows this one's dependencies so that no index is needed.
    venv.create(tmp_path / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", tmp_path / "env/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    (packages,) = tmp_path.glob("env/lib/python3.??/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setattr(command, "COMMAND", str(tmp_path / "env/bin/treadle"))

    for name in ("json.py", "tools/__init__.py", "agent.py", "treadle.py", "os.py", "ctypes.py"):
        treadle.write(name, "raise SystemExit('imported from the workspace')")
    for sandbox in ("auto", "landlock") if sys.platform == "linux" else ("auto",):
        server.script([shell("echo ran"), call("search", pattern="imported", glob="json.py")], "Done.")
        assert treadle.task("--sandbox", sandbox)["status"] == "done"
        assert [result["content"][:3] for result in server.results()] == ["ran", "jso"]
    assert treadle.run("demo").returncode == 0
    assert treadle.run("show", "--html", tmp_path / "page.html").returncode == 0


@pytest.mark.parametrize("name", ["--help", "undo", "diff", "sessions"])
def test_quick_commands_never_load_the_sdk(treadle, name):
    treadle.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imports = treadle.run(name).stderr
    assert "treadle.cli.main" in imports and "anthropic" not in imports
