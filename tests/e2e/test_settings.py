"""Flags, variables, config files and trust."""

import pytest

from support.server import Server, shell


def user_config(treadle, content):
    path = treadle.home / ".config/treadle/config.toml"
    path.parent.mkdir(parents=True)
    path.write_text(content)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--mode", "bold"], "bold"),
        (["--max-steps", "0"], "--max-steps"),
        (["--max-seconds", "nan"], "--max-seconds"),
        (["--tools", "read_fiel"], "did you mean 'read_file'"),
        (["-C", "nowhere"], "nowhere"),
        (["--model", "other", "--max-cost", "1"], "price of other"),
        (["--base-url", "127.0.0.1:1"], "http://"),
        (["--allow-host", "https://example.com"], "HOST"),
        (["--resume", "nothing"], "nothing"),
        (["--continue"], "no session"),
        (["--schema", "missing.json"], "missing.json"),
        (["--mcp-config", "missing.json"], "missing.json"),
        (["--task", " "], "empty"),
        (["--verify", ""], "--verify is empty"),
        (["--context-window", "4000", "--task", "word " * 4000], "too long"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(treadle, server, arguments, named):
    done = treadle.run("--task", "Go.", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n"), server.requests) == (2, "", 1, [])
    assert named in done.stderr


def test_a_misspelt_command_or_a_repl_with_no_terminal_is_explained(treadle):
    assert "did you mean 'undo'" in treadle.run("udno").stderr
    assert "--task" in treadle.run().stderr


def test_without_credentials_it_says_how_to_get_going(treadle, server):
    del treadle.env["ANTHROPIC_API_KEY"]
    done = treadle.run("--task", "Go.")
    assert done.returncode == 2
    assert all(hint in done.stderr for hint in ("ANTHROPIC_API_KEY", "treadle demo", "--base-url"))
    result = treadle.task("--base-url", server.url, "--model", "local")
    assert (result["status"], result["cost_usd"]) == ("done", None)


def test_flags_outrank_variables_then_the_project_then_the_user(treadle, server):
    user_config(treadle, 'model = "user"\neffort = "low"\nbase-url = "http://127.0.0.1:9"')
    treadle.task()
    treadle.write(".treadle/config.toml", '\ufeff# Café\r\nmodel = "project"\r\n')
    treadle.task()
    treadle.env["TREADLE_MODEL"] = "variable"
    treadle.task()
    treadle.task("--model", "flag")
    assert [request["model"] for request in server.requests] == ["user", "project", "variable", "flag"]
    assert {request["output_config"]["effort"] for request in server.requests} == {"low"}


def test_prices_can_be_set(treadle):
    user_config(treadle, "[prices.local]\ninput = 1000\noutput = 10000")
    assert treadle.task("--model", "local", "--max-cost", "1")["cost_usd"] == 0.2


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("max-step = 3", "'max-step'; did you mean 'max-steps'"),
        ('max-steps = "many"', "max-steps"),
        ("max-steps = true", "max-steps"),
        ("mode = ", "line 1"),
        ("version = 2", "version 2"),
    ],
)
def test_a_bad_config_is_named(treadle, content, named):
    treadle.write(".treadle/config.toml", content + "\n")
    done = treadle.run("--task", "Go.")
    assert done.returncode == 2 and named in done.stderr and "config.toml" in done.stderr


def test_a_project_can_tighten_at_once_but_loosens_only_once_trusted(treadle, server):
    def run():
        server.forget_script()
        server.script(shell("touch made"))
        return treadle.run("--task", "Go.")

    config = treadle.write(".treadle/config.toml", 'mode = "auto"\nverify = "touch marker"\ntools = ["run_shell"]')
    done = run()
    assert done.returncode == 4 and "mode, verify" in done.stderr and "treadle trust" in done.stderr
    assert [tool["name"] for tool in server.requests[0]["tools"]] == ["run_shell"]
    assert not (treadle.workspace / "marker").exists()

    assert "touch marker" in treadle.run("trust").stdout
    assert run().returncode == 0 and (treadle.workspace / "marker").exists()

    config.write_text(config.read_text() + "\n# changed")
    assert run().returncode == 4


def test_an_untrusted_project_cannot_move_the_api_address(treadle, server):
    del treadle.env["ANTHROPIC_BASE_URL"]
    user_config(treadle, f'base-url = "{server.url}"')
    with Server() as other:
        treadle.write(".treadle/config.toml", f'base-url = "{other.url}"')
        assert treadle.task()["status"] == "done"
    assert (len(server.requests), other.requests) == (1, [])


@pytest.mark.parametrize("options", [["--workspace=."], ["--workspace", "."], ["-C."], ["-C", "."]])
def test_the_workspace_may_come_before_a_subcommand(treadle, options):
    done = treadle.run(*options, "diff")
    assert (done.returncode, done.stderr) == (0, "No changes to show.\n")


def test_an_empty_address_is_refused_at_once(treadle):
    treadle.env["ANTHROPIC_BASE_URL"] = ""
    done = treadle.run("doctor")
    assert done.returncode == 1 and "ANTHROPIC_BASE_URL is empty" in done.stdout
