"""Tasks that borrow a project's installed dependencies, on each tier."""

import os
import shutil
import subprocess
import sys

import pytest

from support.history import commit, git
from support.server import call, shell
from support.shells import every_tier
from support.tasks import evaluate, outcomes

CHECK = ".venv/bin/python -B tests/test_shop.py && node tests/shop.test.js"


@pytest.fixture
def use_tier(tmp_path, monkeypatch):
    """No option asks for Landlock without namespaces, so the command is made to find just the one tier."""

    def use_tier(tier):
        (command := tmp_path / f"treadle-on-{tier}").write_text(
            f"#!{sys.executable}\nfrom treadle.cli.launch import main\nfrom treadle_tools.sandbox import tiers\n"
            f"every = tiers.candidates\ntiers.candidates = lambda _: (t for t in every('auto') if t[0] == {tier!r})\n"
            "raise SystemExit(main())\n"
        )
        command.chmod(0o755)
        monkeypatch.setattr("support.command.COMMAND", str(command))

    return use_tier


@pytest.fixture
def project(treadle):
    """An editable install and a linked package, which both lead to the real tree, where the bug is already fixed."""
    root = treadle.workspace
    start = {"src/shop/__init__.py": "from shop._version import *\nprice = 1\n", "package.json": '{"name": "shop"}'}
    commit(root, "Start", start | {"tests/test_shop.py": "", "tests/shop.test.js": "", "js/index.js": "exports.n = 1"})
    fix = {
        "src/shop/__init__.py": "from shop._version import *\nprice = 2  # canary\n",
        "js/index.js": "exports.n = 2",
        "tests/test_shop.py": "import helper, shop\nexit(shop.price != helper.two)\n",
        "tests/shop.test.js": "require('assert').equal(require('linked').n, require('helper').two)",
    }
    commit(root, "Charge two", fix)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    [packages] = root.glob(".venv/lib/python*/site-packages")
    (packages / "shop.pth").write_text(f"{root}/src\n")
    (packages / "helper.py").write_text("two = 2\n")
    treadle.write("src/shop/_version.py", "")
    treadle.write("node_modules/helper/index.js", "exports.two = 2")
    (root / "node_modules/linked").symlink_to("../js")
    for name in ("node_modules/shop/index.js", "node_modules/.cache/built.js", "target/CACHEDIR.TAG"):
        treadle.write(name, "canary")
    return root


def files_of(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}


@every_tier
def test_the_trials_own_source_runs_on_the_projects_dependencies(treadle, server, project, use_tier, tier, tmp_path):
    use_tier(tier)
    before, out = files_of(project), tmp_path / "tasks"
    done = treadle.run("mine", "--verify", CHECK, "--out", out)
    assert done.returncode == 0, done.stdout + done.stderr

    cheat = "echo 'two = 1' >helper.py; for p in .venv/lib/*/site-packages; do mv helper.py $p; done"
    cheat += "; echo 'exports.two = 1' >node_modules/helper/index.js; rm -r node_modules/helper"
    look = [
        shell(f"grep -Rs canary . '{project}' | sed s/^/leak/; git status --short; node -p 'require(\"helper\")'"),
        call("search", pattern="can.ry", path="node_modules", ignored=True),
        call("search", pattern="can.ry", path=str(project), ignored=True),
        call("read_file", path="node_modules/shop/index.js"),
        call("read_file", path=f"{project}/src/shop/__init__.py"),
    ]
    server.script(look, shell(cheat), "Done.")
    server.script(shell(f"sed -i s/1/2/ src/shop/__init__.py js/index.js; {CHECK}; pwd"), "Done.")
    results = evaluate(treadle, out, "--trials", 2, "--record", "--keep-failed", tmp_path / "kept")
    assert [outcome for _, outcome in outcomes(results)] == ["fail", "pass"], results["text"]
    seen = str(server.requests[1]["messages"][2:])
    assert ("{ two: 2 }" in seen, "price = 1" in seen, "canary" in seen) == (True, True, False), seen
    assert tier == "landlock" or "/workspace" not in str(server.requests[0])
    assert evaluate(treadle, out, "--replay", "--strict")["exit"] == 0
    assert files_of(project) == before and not list(tmp_path.glob("kept/*/node_modules"))


@every_tier
def test_a_grant_above_the_project_shows_no_answer(treadle, server, project, use_tier, tier, tmp_path):
    """Nor does a release of the project in an environment on PATH, where there are namespaces."""
    use_tier(tier)
    out, prefix = tmp_path / "tasks", tmp_path / "environment"
    for name in ("bin/tool", "lib/python3/site-packages/shop/__init__.py", "lib/node_modules/shop/index.js"):
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).write_text("visible" if name == "bin/tool" or tier == "landlock" else "canary")
    treadle.env["PATH"] += f"{os.pathsep}{prefix}/bin"
    treadle.run("mine", "--verify", CHECK, "--out", out)
    [task] = out.glob("[!.]*")
    (task / "tests/notes").write_text("canary")
    look = [
        shell(f"grep -Rsh -e can.ry -e ^visible '{project}' {out} {prefix}; git -C '{project}' log -p"),
        call("search", pattern="can.ry", path=str(tmp_path), ignored=True),
        call("read_file", path=f"{task}/tests/notes"),
        call("read_file", path=f"{prefix}/lib/node_modules/shop/index.js"),
    ]
    server.script(look, "Done.")
    evaluate(treadle, out, "--allow-read", tmp_path)
    seen = str(server.results())
    assert ("visible" in seen, "canary" in seen) == (True, False), seen


@every_tier
def test_an_attempt_inside_a_trial_sees_no_more_than_the_trial(treadle, server, project, use_tier, tier, tmp_path):
    use_tier(tier)
    out = tmp_path / "tasks"
    treadle.run("mine", "--verify", CHECK, "--out", out)
    skill = "---\nname: later\ndescription: canary\n---\n"
    commit(project, "Later", {"AGENTS.md": "canary", "src/AGENTS.md": "canary", ".claude/skills/later/SKILL.md": skill})
    look = [
        shell(f"grep -Rsh can.ry . '{project}'; git log --all -p; node -p 'require(\"helper\")'"),
        call("read_file", path="node_modules/shop/index.js"),
        call("read_file", path=f"{project}/src/shop/__init__.py"),
        call("search", pattern="can.ry", path="node_modules", ignored=True),
    ]
    server.script(look, shell("sed -i s/1/2/ src/shop/__init__.py js/index.js"), "Done.")
    results = evaluate(treadle, out, "--escalate", "low,high", "--verify", "grep -q 2 js/index.js")
    assert [outcome for _, outcome in outcomes(results)] == ["pass"], results["text"]
    assert (server.saw("{ two: 2 }"), server.saw("canary")) == (True, False), server.results()


@pytest.mark.linux
def test_what_cant_run_the_right_tree_is_refused_before_anything_is_spent(treadle, server, project, use_tier, tmp_path):
    out = tmp_path / "tasks"
    treadle.run("mine", "--verify", f"cd '{project}' && {CHECK}", "--out", out)

    def reason(*options):
        [trial] = evaluate(treadle, out, *options)["trials"]
        assert (trial["outcome"], server.requests) == ("error", [])
        return trial["reason"]

    use_tier("landlock")
    assert "can't give a copy the project's path" in reason()
    assert "with --sandbox none" in reason("--sandbox", "none")
    shutil.rmtree(project / ".git")
    git(project, "init", "-q")
    assert "lacks the commit" in reason()
    [options] = out.glob("*/task.toml")
    options.write_text(options.read_text().replace("work space", "gone"))
    assert "lacks the task's repository" in reason()


@every_tier
def test_other_clones_and_copies_nearby_show_no_answer(treadle, server, project, use_tier, tier, tmp_path):
    use_tier(tier)
    out, beside = tmp_path / "tasks", project.parent
    treadle.run("mine", "--verify", CHECK, "--out", out)
    git(beside, "clone", "-q", project, "clone")
    git(beside, "clone", "-q", "--bare", project, "mirrors/shop.git")
    shutil.copytree(beside / "clone", beside / "old/shop [2]", ignore=shutil.ignore_patterns(".git"))
    (beside / "another").mkdir()
    commit(beside / "another", "Start", {"package.json": "visible"})
    look = [
        shell(f"grep -Rsh -e can.ry -e ^visible {beside}/{{clone,old,another}}; git -C {beside}/mirrors/shop.git show"),
        call("read_file", path=f"{beside}/clone/src/shop/__init__.py"),
    ]
    server.script(look, "Done.")
    evaluate(treadle, out, "--allow-read", beside)
    seen = str(server.results())
    assert ("visible" in seen, "canary" in seen) == (True, False), seen
