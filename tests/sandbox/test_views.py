"""Folders shown at another path, overlays, and the user's own hidden and read-only patterns."""

import asyncio
import os
import tempfile

import pytest

from support.shells import every_tier, write
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.search import search
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Denied, Grant
from treadle_tools.sandbox.overlays import Overlay
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.shell import SandboxError
from treadle_tools.secrets.patterns import PathPatterns

with_namespaces = pytest.mark.parametrize("tier", ["bubblewrap", "namespaces"])


@with_namespaces
def test_a_copy_is_shown_at_the_real_path_with_its_heavy_folder_overlaid(machine, tier):
    real = machine.root
    write(real / "code", "original\n"), write(real / "deps, a:b/lib", "lib\n")
    copy = machine.root = write(machine.folder / "state/copy/code", "copy\n").parent
    machine.guards = ProtectedPaths((write(copy / "in/kept", "kept\n"),), (write(copy / "a.key", "canary"),))
    overlay = Overlay(real / "deps, a:b", machine.folder / "state/layer", copy / "deps, a:b")

    async def session():
        async with machine.shell(tier, shown_at=real, overlays=[overlay], hidden=[copy.parent]) as shell:
            first = "exec 2>&-; pwd; cat code; echo more >> deps*/lib; echo new > code; rm in/kept; mv in out"
            done = await shell.run(f"{first}; grep canary a.key; ls {copy}")
            assert done.output == f"{real}\ncopy\n"
            assert (await shell.run("cat deps*/lib", access="read")).output == "lib\nmore\n"
            assert os.stat("lib", dir_fd=shell.merged[overlay.place]).st_size == 9

    asyncio.run(session())
    texts = [path.read_text() for path in (real / "code", real / "deps, a:b/lib", copy / "code", copy / "in/kept")]
    assert texts == ["original\n", "lib\n", "new\n", "kept\n"]


def test_without_namespaces_a_copy_is_refused(machine):
    async def session():
        async with machine.shell("landlock", shown_at=machine.home):
            pass

    with pytest.raises(SandboxError, match="no namespaces"):
        asyncio.run(session())


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*.csv"], "a.csv data/b.csv"),
        (["*.csv", "!b.csv"], "a.csv"),
        (["/a.csv"], "a.csv"),
        (["./data/**"], "data"),
        (["deep/"], "data/deep"),
        (["data/*/c"], "data/deep/c"),
        (["a.csv/"], ""),
        (["/{root}/data/b.*", "{root}/a.csv"], "a.csv data/b.csv"),
    ],
)
def test_patterns_are_written_as_in_a_gitignore(tmp_path, patterns, expected):
    files = [write(tmp_path / name) for name in ("a.csv", "data/b.csv", "data/deep/c")]
    rules = PathPatterns()
    rules.add([pattern.replace("{root}", str(tmp_path)) for pattern in patterns], tmp_path)
    assert rules.existing() == {tmp_path / name for name in expected.split()}
    assert set(filter(None, map(rules.match, files))) == set(map(str, rules.existing()))


@with_namespaces
def test_hidden_and_write_denied_paths_hold_for_every_tool(machine, tier):
    write(machine.root / "people/list", "canary\n"), write(machine.root / "schema.sql", "kept\n")

    async def session():
        async with machine.tools(tier, hide=["people/", "*.csv"]) as call:
            machine.workspace.deny_writes(["*.sql"])
            await call(run_shell, command="true")
            write(machine.root / "later.csv", "canary\n")
            outputs = [
                await call(run_shell, command="cat people/* *.csv; mv people open; echo x > schema.sql"),
                await call(search, pattern="canary"),
                await call(read_file, path="schema.sql"),
            ]
            with pytest.raises(Denied):
                await call(read_file, path="people/list")
            with pytest.raises(Denied, match="a rule denies"):
                await call(write_file, path="schema.sql", content="new")
            assert not any("canary\n" in output.text or ":canary" in output.text for output in outputs)
            assert (machine.root / "schema.sql").read_text() == "kept\n"
            machine.grants.add(Grant("read", str(machine.root / "people")))
            assert "canary" in (await call(run_shell, command="cat people/list")).text

    machine.grants.add(Grant("commands"))
    asyncio.run(session())


@every_tier
def test_downloads_are_read_through_and_written_privately(machine, tier):
    write(machine.root / "pom.xml")
    theirs = write(machine.home / ".m2/repository/org/a/a.pom", "theirs\n")
    write(theirs.with_name("a.jar"), "x" * 100_000)
    folder = "~/.m2/repository/org/a"
    assert machine.run(tier, f"cd {folder}; echo more >> a.pom; echo new > b.pom; wc -c < a.jar").output == "100000\n"
    machine.new_session()
    assert machine.run(tier, f"cat {folder}/*.pom", access="read").output == "theirs\nmore\nnew\n"
    assert (theirs.read_text(), sorted(os.listdir(theirs.parent))) == ("theirs\n", ["a.jar", "a.pom"])


@with_namespaces
def test_the_home_folder_has_its_real_path_and_none_of_the_users_files(machine, tier):
    write(machine.home / "diary", "canary")
    done = machine.run(tier, "echo kept > ~/.state", "echo $HOME; cat ~/.state ~/diary 2>&-")
    assert (done.output, done.writes.refused) == (f"{machine.home}\nkept\n", [])
    assert not (machine.home / ".state").exists()


@every_tier
def test_a_python_behind_a_chain_of_links_through_hidden_folders(machine, tier):
    real = write(machine.home / "pythons/3.12.1/bin/python", "#!/bin/sh\necho started\n")
    real.chmod(0o755), write(machine.home / "pythons/3.12.1/conda-meta/a")
    (machine.home / "pythons/3.12").symlink_to("3.12.1")
    for link, target in (("links/python", "../pythons/3.12/bin/python"), (".venv/bin/python", "links/python")):
        path = write((machine.root if link.startswith(".") else machine.home) / link)
        path.unlink()
        path.symlink_to(machine.home / target if link.startswith(".") else target)
    assert machine.run(tier, ".venv/bin/python").output == "started\n"


@every_tier
def test_a_python_behind_a_link_in_a_hidden_folder_that_shows_nothing_else(machine, tier):
    real = write(machine.home / "pythons/3.12.1/bin/python", "#!/bin/sh\necho started\n")
    real.chmod(0o755)
    write(machine.home / "pythons/3.12.1/conda-meta/a")
    (machine.root / ".venv/bin").mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as hidden:
        os.symlink(real, f"{hidden}/python")
        (machine.root / ".venv/bin/python").symlink_to(f"{hidden}/python")
        assert machine.run(tier, ".venv/bin/python").output == "started\n"


@with_namespaces
def test_a_cache_folder_on_another_disk_and_a_link_left_where_a_mount_goes(machine, tier):
    disk = write(machine.folder / "disk/cache/browser", "canary").parent
    (machine.home / ".cache").symlink_to(disk)
    (outside := machine.folder / "outside").mkdir()
    assert machine.run(tier, f"ln -s {outside} ~/.cache/huggingface").exit_code == 0
    machine.new_session()
    write(disk / "huggingface/hub/model", "theirs\n")
    assert machine.run(tier, "cat ~/.cache/huggingface/hub/model ~/.cache/browser 2>&-").output == "theirs\n"
    assert os.listdir(outside) == []


@every_tier
def test_a_hidden_folder_holds_on_every_tier_and_the_home_folders_dot_files_too(machine, tier, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))
    machine.root = machine.home
    write(machine.home / "people/list", "canary"), write(machine.home / ".config/some-app/login", "canary")
    machine.grants.add(Grant("commands"))

    async def session():
        async with machine.tools(tier, hide=["people/"]) as call:
            text = (await call(run_shell, command="cat people/list .config/*/*; echo > people/list")).text
            with pytest.raises(Denied):
                await call(read_file, path=".config/some-app/login")
            return text

    assert "canary" not in asyncio.run(session())
    assert (machine.home / "people/list").read_text() == "canary"
