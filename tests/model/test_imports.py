"""What only some runs need is not loaded by the others."""

import re
import sys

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
