"""On a disk that ignores case, as a Mac's does, a folder's listing says what exists. exFAT stands in for one."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from unicodedata import normalize

import pytest

from support.meanwhile import together
from support.shells import Machine
from support.undo import sh


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = "truncate -s 8M image; mkfs.exfat image; mount -t exfat-fuse -o loop image disk"
    if os.geteuid() or subprocess.run(["bash", "-ec", mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("mounting an exFAT image needs root, FUSE and a loop device")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def mac_disk(tmp_path):
    """It ignores Unicode form, which exFAT doesn't."""
    folders = tmp_path / "behind", tmp_path / "disk"
    for folder in folders:
        folder.mkdir()
    script = Path(__file__).parents[1] / "support/mac_disk.py"
    if os.geteuid() or subprocess.run([sys.executable, "-P", script, *folders], stdout=subprocess.DEVNULL).returncode:
        pytest.skip("mounting a folder needs root and FUSE")
    yield folders[1]
    subprocess.run(["umount", "--lazy", folders[1]], check=True)


def listing(folder):
    return sh(folder, "grep -r . . | sort")


@pytest.mark.parametrize("tier", ["bubblewrap", "none"])
def test_a_name_that_changed_only_in_case_comes_back(tmp_path, disk, tier):
    machine = Machine(tmp_path)
    machine.allow = True
    machine.root = disk
    sh(disk, "mkdir Parts; echo 0 | tee Button.tsx Parts/a README")
    before = listing(disk)

    async def session():
        async with together(machine, tier) as pair:
            # FUSE remembers the size under each spelling for a second.
            await pair.run("mv Button.tsx t; mv t button.tsx; mv Parts t; mv t parts; echo 1 >> readme; sleep 1.1")
            assert await pair.end() == ["Button.tsx", "Parts/a", "README", "button.tsx", "parts/a"]
            after = listing(disk)
            assert ((await pair.undo()).left, listing(disk)) == ({}, before)
            await pair.checkpoints.apply(await pair.checkpoints.plan_redo())
            assert listing(disk) == after

    asyncio.run(session())


@pytest.mark.parametrize("writer", ["command", "file tool"])
@pytest.mark.parametrize("path", ["café", "が", "한글/a"])
def test_a_file_written_under_another_unicode_form_comes_back(tmp_path, mac_disk, writer, path):
    machine = Machine(tmp_path)
    machine.allow = True
    machine.root = mac_disk
    stored = normalize("NFD", path)
    sh(mac_disk, f"mkdir -p $(dirname {stored}); echo 0 > {stored}; sleep 0.05")
    before = listing(mac_disk)

    async def session():
        async with together(machine, "bubblewrap") as pair:
            if writer == "command":
                await pair.run(f"echo 1 >> {path}")
            else:
                async with pair.checkpoints.track(mac_disk / path):
                    (mac_disk / path).write_text("1")
            assert await pair.end() == [stored]
            assert ((await pair.undo()).left, listing(mac_disk)) == ({}, before)

    asyncio.run(session())


def test_another_spelling_gets_a_file_tool_past_no_guard(tmp_path, disk):
    machine = Machine(tmp_path)
    machine.root = disk
    sh(disk, "git init -q .; mkdir privé; echo canary > privé/notes; echo plain > README")

    async def session():
        async with machine.tools("none", hide=["/privé"]):
            guard = machine.workspace.files.guard
            return [guard.locate(name) for name in (".GIT/Config", "PRIVÉ/notes", "readme", "New/File")]

    places = asyncio.run(session())
    assert [place.relative for place in places] == [".git/config", "privé/notes", "README", "New/File"]
    assert places[1].restriction and not places[2].restriction
