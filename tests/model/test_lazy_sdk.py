"""An SDK whose `__init__` files are read as indexes is the same SDK. A release that changes this must fail here."""

import ast
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.server import Failure

# Looks up each name lazily, then runs each file after all, and prints the names whose values differ.
COMPARE = """
import ast, importlib, itertools, sys
from pathlib import Path
from treadle.cli import lazy_sdk

lazy_sdk.install()
top = Path(importlib.import_module(sys.argv[1]).__file__).parent
lazily = {}
for file in [top / "__init__.py", *top.glob("types/**/__init__.py")]:
    package = importlib.import_module(".".join(file.parent.relative_to(top.parent).parts))
    opening = itertools.takewhile(lambda node: not isinstance(node, ast.ClassDef), ast.parse(file.read_text()).body)
    imports = [node for node in opening if isinstance(node, ast.ImportFrom) and node.level]
    names = [alias.asname or alias.name for node in imports for alias in node.names]
    if package.__name__ == "anthropic":
        names += ["AsyncAnthropicBedrock", "AsyncAnthropicVertex"]  # these come by `import *`
    lazily[package] = {name: getattr(package, name) for name in names if name[0] not in "_*"}
    assert not package.__spec__.loader._has_run, package
package = sys.modules[top.name]
lazily[package] |= {name: getattr(package, name) for name in package.__all__}
for package, values in lazily.items():
    plain = {"__name__": package.__name__, "__package__": package.__name__}
    exec(Path(package.__file__).read_text(), plain)
    print(*(name for name, value in values.items() if plain.get(name, value) is not value), end="")
print(sum(map(len, lazily.values())) > 500)
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor
from treadle.cli import lazy_sdk

lazy_sdk.install()
import anthropic

anthropic.DefaultAsyncHttpxClient  # as Treadle asks first
with ThreadPoolExecutor(4) as pool:
    print(len(set(pool.map(getattr, [anthropic] * 4, ["AsyncAnthropicBedrock"] * 4))), anthropic.__loader__._has_run)
    print(len(set(map(id, pool.map(getattr, [anthropic] * 4, ["__all__"] * 4)))))
"""
# The command, with the SDK imported plainly.
PLAINLY = "import treadle.cli.lazy_sdk as s, treadle.cli.launch as l; s.install = lambda: None; l.main()"


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_every_public_name_is_what_a_plain_import_gives(treadle, sdk):
    done = subprocess.run([sys.executable, "-c", COMPARE, sdk], env=treadle.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_files_that_are_not_run_do_nothing_but_define_names_and_set_up_logging(sdk):
    top = Path(find_spec(sdk).origin)
    effects = []
    for file in [top, *top.parent.glob("types/**/__init__.py")]:
        for node in ast.parse(file.read_text()).body:
            targets = [ast.unparse(target) for target in getattr(node, "targets", ())]
            if isinstance(node, ast.Expr | ast.For | ast.Try | ast.With) or not all(map(str.isidentifier, targets)):
                effects.append(ast.unparse(node).splitlines()[0])
    assert effects == ["_setup_logging()", "for __name in __all__:"]  # the loop renames each class's module


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_requests_and_errors_are_those_of_a_plain_import(treadle, server, openai, provider):
    server = openai if provider == "openai" else server
    arguments = ["--task", "Go.", "--provider", provider, "--model", "some-model"]
    seen = []
    for launch in ("import treadle.cli.launch as l; l.main()", PLAINLY):
        server.script(Failure(429), Failure(403, "Not you."))
        argv = [sys.executable, "-c", launch, *arguments]
        done = subprocess.run(argv, cwd=treadle.workspace, env=treadle.env, input=b"", capture_output=True)
        assert done.returncode == 1 and b"API error 403: Not you." in done.stderr
        body = server.requests[-1] | {"prompt_cache_key": "the session's id"}
        seen.append((repr(body), list(server.headers.items())))
    assert len(server.requests) == 4 and seen[0] == seen[1]


def test_threads_can_ask_for_a_name_at_once(treadle):
    done = subprocess.run([sys.executable, "-c", THREADS], env=treadle.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 False\n1\n", "")


def test_missing_certificates_are_named(treadle):
    treadle.env["SSL_CERT_FILE"] = str(treadle.home / "missing.pem")
    done = treadle.run("--task", "Go.")
    assert done.returncode == 2 and "can't load the certificates (check SSL_CERT_FILE): No such file" in done.stderr


def test_the_sdks_logging_still_works(treadle):
    treadle.env["ANTHROPIC_LOG"] = "debug"
    assert "Request options" in treadle.task()["trace"]
