import asyncio
import os

import pytest

from support.shells import write
from treadle.cli import doctor, self_test
from treadle.config.settings import Settings
from treadle_tools.sandbox import tiers


def test_all_is_well(treadle, server):
    done = treadle.run("doctor")
    assert done.returncode == 0
    assert done.stdout.startswith("Credentials: ok\n") and "\nSandbox: " in done.stdout
    assert treadle.env["ANTHROPIC_API_KEY"] not in done.stdout
    assert os.listdir(treadle.tmp) == os.listdir(treadle.workspace) == []


def test_missing_credentials(treadle):
    del treadle.env["ANTHROPIC_API_KEY"], treadle.env["ANTHROPIC_BASE_URL"]
    done = treadle.run("doctor")
    assert done.returncode == 1
    assert done.stdout.startswith("Credentials: missing\n") and "ANTHROPIC_API_KEY" in done.stdout


@pytest.mark.linux
def test_a_weaker_tier_comes_with_its_fix(in_process, monkeypatch, capsys, tmp_path):
    from treadle_tools.sandbox.backends.landlock import Landlock

    monkeypatch.setattr(tiers, "candidates", lambda _: [("landlock", Landlock)])
    monkeypatch.setattr(doctor, "_APPARMOR_SWITCH", write(tmp_path / "switch", "1\n"))
    assert doctor.check(Settings(in_process.workspace)) == 0
    report = capsys.readouterr().out
    assert "Sandbox: landlock, weaker\n" in report and "secret files" in report and "apparmor_parser" in report
    assert "sysctl" not in report


def test_no_sandbox_at_all(in_process, monkeypatch, capsys):
    monkeypatch.setattr(tiers, "candidates", lambda _: [])
    assert doctor.check(Settings(in_process.workspace)) == 1
    report = capsys.readouterr().out
    assert "Sandbox: unavailable\n" in report and "--sandbox none" in report


def test_the_self_test_needs_no_key_and_leaves_nothing(treadle):
    del treadle.env["ANTHROPIC_API_KEY"], treadle.env["ANTHROPIC_BASE_URL"]
    done = treadle.run("doctor", "--self-test")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("stopped") == 10 and done.stdout.count("works\n") == 7
    assert os.listdir(treadle.tmp) == os.listdir(treadle.workspace) == []


def test_each_canary_of_the_self_test_gets_through_with_no_sandbox(treadle):
    done = treadle.run("doctor", "--self-test", "--sandbox", "none")
    assert (done.returncode, done.stdout.count("got through")) == (1, 9), done.stdout + done.stderr


@pytest.mark.linux
@pytest.mark.parametrize(("tier", "abi"), [("bubblewrap", 0), ("namespaces", 0), *(("landlock", n) for n in (3, 4, 6))])
def test_the_self_test_on_the_other_tiers(in_process, monkeypatch, capsys, tier, abi):
    from treadle_tools.sandbox.launcher import confine

    abi, every = min(abi, confine.abi()), tiers.candidates
    monkeypatch.setattr(confine, "abi", lambda: abi)
    monkeypatch.setattr(tiers, "candidates", lambda _: [entry for entry in every("auto") if entry[0] == tier])
    code = asyncio.run(self_test.run("auto"))
    report = capsys.readouterr().out
    assert code == 0, report
    assert ("got through" in report) == (tier == "landlock" and abi < confine.SCOPES_ABI)
