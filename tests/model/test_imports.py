"""What only some runs need is not loaded by the others."""

import re
import sys

import pytest

from support.server import call, shell


def test_a_default_run_loads_no_optional_library(treadle, server):
    treadle.env["PYTHONPROFILEIMPORTTIME"] = "1"
    treadle.write("a.txt", "one\n")
    server.script([call("read_file", path="a.txt"), shell("echo two >> a.txt")])
    result = treadle.task()
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", result["trace"], re.M))
    assert result["changed"] == ["a.txt"] and "anthropic" in loaded
    assert not loaded & {"PIL", "genai_prices", "openai"}
    assert "socksio" not in loaded or sys.version_info < (3, 15)  # the HTTP client loads it, unless imports are lazy


# What the first request can do without. Each of these loads while the model thinks, or when it is used.
LATER = (
    r"treadle\.(event_file|evals|ui\.(terminal|slash|acp|html|trace\.markdown)|features\.(mcp|shell_hooks|skills|rules))",
    r"treadle_tools\.(mcp|web|copies\.\w+|checkpoints\.(recorder|monitor|store|undo|tree)|sandbox\.(policy|tiers))",
    r"anthropic\.(resources|lib\.streaming|types\.beta\.beta_message)|rich|prompt_toolkit|jsonschema|yaml",
)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are lazy from Python 3.15")
def test_what_is_loaded_before_the_first_request(treadle, server):
    treadle.env["PYTHONPROFILEIMPORTTIME"] = "1"
    reports = []
    log = treadle.home / "stderr"
    for _ in range(8):  # on a busy machine, the warm-up can begin before the request has gone
        server.script(lambda _: reports.append(log.read_text()) or "Done.")
        with log.open("w") as stderr, treadle.start("--task", "Go.", stderr=stderr) as process:
            assert process.wait() == 0
        report = reports[-1].partition("httpcore2._async.http11")[0]  # the last to load before the request is sent
        loaded = set(re.findall(r"^import time:.*\| +(\S+)", report, re.M))
        if not (too_soon := [name for name in loaded if re.match("|".join(LATER), name)]):
            break
    assert too_soon == []
    assert 100 < sum(name.startswith("treadle") for name in loaded) < 155 and len(loaded) < 620
