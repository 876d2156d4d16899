"""The real `harbor run`, in a bubblewrap environment. $HARBOR names the command, which .ci/run installs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.server import Failure, Reply, call, shell

HARBOR = os.environ.get("HARBOR") or shutil.which("harbor")
INSTRUCTION = 'Serve it\'s "$HOME" `now`.'


def write_task(folder, instruction, check, options="", seconds=100):
    files = {
        "instruction.md": instruction,
        "task.toml": f'version = "1.0"\n[agent]\ntimeout_sec = {seconds}\n[verifier]\ntimeout_sec = 60\n{options}',
        "environment/Dockerfile": "FROM scratch\n",
        "tests/test.sh": f"#!/bin/bash\nif {check}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.skipif(not (HARBOR and shutil.which("bwrap")), reason="needs Harbor and bubblewrap")
def test_harbor_runs_grades_and_prices_treadle(treadle, server, tmp_path, pytestconfig):
    tasks, root = tmp_path / "tasks", pytestconfig.rootpath
    is_alive = "rm -f /tmp/beat; sleep 1; [ -e /tmp/beat ]"
    write_task(tasks / "serve", INSTRUCTION, f"{is_alive} && [ -e /opt/out.txt ]")
    write_task(tasks / "quit", "Quit.", "false", '[environment]\nworkdir = "/"')
    write_task(tasks / "down", "Down.", "false")
    write_task(tasks / "slow", "Slow.", f"[ -e /tmp/beat ] && ! {{ {is_alive}; }}", seconds=20)
    beat = "while sleep 0.1; do touch /tmp/beat; done"
    scripts = {
        "Serve": [
            [call("delegate", task="Look around."), call("write_file", path="/opt/out.txt", content="x")],
            shell(beat, background=True),
            "It is up.",
        ],
        "Look": ["Nothing here."],
        "Quit": [call("give_up", reason="I can't.")],
        "Down": [Failure(401)],
        "Slow": [Reply([shell(beat)], usage={"input_tokens": 7, "cache_read_input_tokens": 5, "output_tokens": 3})],
    }
    server.otherwise = lambda request: next(s for k, s in scripts.items() if k in str(request["messages"][0])).pop(0)
    env = treadle.env | {
        "PYTHONPATH": f"{root}/agent:{root}/tools:{Path(__file__).parent}",
        "SHOWN": f"{root}:{sys.prefix}:{sys.base_prefix}",
        "PREINSTALLED": sys.prefix,
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    command = [HARBOR, "run", "-p", tasks, "-o", tmp_path / "jobs", "-e", "bubblewrap_environment:Bubblewrap"]
    command += ["-a", "treadle.harbor.agent:Treadle", "-m", "anthropic/claude-sonnet-5-5"]
    command += ["--ak", "skip_install=true", "--ak", "reasoning_effort=low"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    trials = {path.parent.name[:4]: json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/*/result.json")}
    assert trials, done.stdout + done.stderr

    def outcome(trial):
        error = trial["exception_info"] and trial["exception_info"]["exception_type"]
        return trial["verifier_result"]["rewards"]["reward"], trial["agent_result"]["metadata"]["status"], error

    assert {name: outcome(trial) for name, trial in trials.items()} == {
        "serv": (1, "done", None),
        "quit": (0, "gave_up", None),
        "down": (0, "error", "UnknownApiError"),
        "slow": (1, "interrupted", "AgentTimeoutError"),
    }
    spent = trials["slow"]["agent_result"]
    assert (spent["n_input_tokens"], spent["n_cache_tokens"], spent["n_output_tokens"]) == (12, 5, 3)
    assert spent["cost_usd"] > 0 and {request["model"] for request in server.requests} == {"claude-sonnet-5-5"}

    [file] = tmp_path.glob("jobs/*/serve*/agent/trajectory.json")
    trajectory = json.loads(file.read_text())
    steps = [step for step in trajectory["steps"] if step["source"] != "system"]
    assert [step["message"] for step in steps] == [INSTRUCTION, "", "", "It is up."]
    assert [len(step["observation"]["results"]) for step in steps[1:3]] == [2, 1]
    assert trajectory["subagent_trajectories"][0]["steps"][-1]["message"] == "Nothing here."
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 400
