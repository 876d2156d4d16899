"""What people do every day needs no tuning, on any tier."""

import asyncio
import os
import re
import shutil
import stat
import subprocess
import sys

import pytest

from support.shells import OLDER, TIERS, python, write
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.grants import Grant
from treadle_tools.sandbox.protected import ProtectedPaths

every_tier = pytest.mark.parametrize("tier", ["seatbelt"] if sys.platform == "darwin" else [*TIERS, *OLDER])
with_mounts = pytest.mark.parametrize("tier", ["bubblewrap", "namespaces", "namespaces-alone"])

PROGRAM = """
import asyncio, multiprocessing, os, socket, sqlite3, sys, tempfile

async def echo():
    server = await asyncio.start_server(lambda _, writer: (writer.write(b"hi"), writer.close()), "localhost", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    assert await reader.read() == b"hi" and await asyncio.to_thread(int) == 0

if __name__ == "__main__":
    asyncio.run(echo())
    os.chdir(tempfile.mkdtemp())
    abstract = ["\\0" + os.urandom(8).hex()] if sys.platform == "linux" else []
    for name in ("socket", *abstract):
        with socket.create_server(name, family=socket.AF_UNIX):
            socket.socket(socket.AF_UNIX).connect(name)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1]) == [1]
    os.openpty(), sqlite3.connect("data").execute("create table t (c)"), os.chmod("data", 0o600), os.utime("data")
    print("fine")
"""
GIT = """set -e
echo 1 > f; git add -A; git commit -qm one; git checkout -qb side; echo 2 > g; git add g; git commit -qm two
git checkout -q -; echo 3 > f; git stash -q; git stash pop -q; git commit -qam three; git rebase -q side; git gc -q
mkdir -p d; git mv f d/f; git commit -qm four; git log -4 --format='%an %s'
"""


def git(machine, folder, *arguments):
    command = ["git", "-c", "protocol.file.allow=always", "-C", folder, *arguments]
    return subprocess.run(command, env=machine.env, check=True, capture_output=True, text=True).stdout


def repository(machine, folder):
    write(folder / "first")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(machine, folder, *arguments)
    return folder


def guard(machine, *git_dirs, hidden=()):
    protected = (folder / name for folder in git_dirs for name in ("hooks", "config"))
    machine.guards = ProtectedPaths(tuple(path for path in protected if path.exists()), hidden, git_dirs)


@every_tier
@pytest.mark.parametrize("access", ["read", "write"])
def test_sockets_processes_and_terminals(machine, tier, access):
    write(machine.root / "program.py", PROGRAM)
    assert machine.run(tier, f"'{sys.executable}' -W ignore program.py", access=access).output == "fine\n"


@every_tier
@pytest.mark.parametrize("kind", ["clone", "worktree", "submodule", "subfolder"])
def test_git(machine, tier, kind):
    main, start = repository(machine, machine.home / "main"), ""
    if kind == "worktree":
        git(machine, main, "worktree", "add", "-b", "work", machine.root)
        guard(machine, main / ".git", *(main / ".git/worktrees").iterdir())
    elif kind == "subfolder":
        machine.root = write(main / "part/file").parent
        guard(machine, main / ".git")
    else:
        guard(machine, repository(machine, machine.root) / ".git")
    if kind == "submodule":
        git(machine, machine.root, "submodule", "add", main, "libs/sub")
        guard(machine, machine.root / ".git", machine.root / ".git/modules/libs/sub")
        start = "cd libs/sub; "
    done = machine.run(tier, f"{start}{GIT}git ls-files :/first | wc -l")
    assert done.output == "Test four\nTest three\nTest two\nTest one\n1\n"


@every_tier
def test_secret_files_stay_out_of_commits(machine, tier):
    repository(machine, machine.root)
    write(machine.home / ".config/git/ignore", "*.swp")
    secrets = (write(machine.root / ".env", "K=1"), write(machine.root / "a [b]/.env", "K=2"))
    guard(machine, machine.root / ".git", hidden=secrets)
    assert machine.run(tier, "touch new x.swp; git add -A; git ls-files").output == "first\nnew\n"


@every_tier
def test_the_rest_of_a_repository_is_readable_but_for_its_secrets(machine, tier):
    main = repository(machine, machine.home / "main")
    write(main / "other/.env", "K=canary")
    machine.root = write(main / "part/file").parent
    guard(machine, main / ".git")
    done = machine.run(tier, "exec 2>/dev/null; grep canary ../other/.env; ls ../first; rm ../first", access="read")
    assert (done.exit_code, done.output) == (1, "../first\n")


@with_mounts
def test_files_move_freely_around_a_pinned_folder(machine, tier):
    guard(machine, repository(machine, machine.root / "vendor/lib") / ".git")
    move = python("import os; os.rename('vendor/lib/first', 'here'); os.link('here', 'vendor/twin')")
    assert machine.run(tier, move).exit_code == 0


@with_mounts
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a device")
def test_a_device_in_the_workspace_stays_closed(machine, tier):
    os.mknod(machine.root / "zero", stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev)
    assert machine.run(tier, "head -qc1 zero /dev/zero 2>&- | wc -c").output == "1\n"


def test_nothing_waits_for_a_person(machine):
    machine.env |= {"EDITOR": "sleep 100", "PAGER": "sleep 100", "GIT_EDITOR": "sleep 100"}
    repository(machine, machine.root)
    command = "git -p log >/dev/null; echo $?; echo 1 > first; git commit -a; echo $?; git stash; git rebase -i --root"
    done = machine.run(None, f"exec 2>/dev/null; ({command}; echo $?; cat) | grep -x '[0-9]'", timeout=20)
    assert done.output == "0\n1\n1\n"


@every_tier
def test_toolchains_in_the_home_folder(machine, tier):
    home = machine.home
    for name in (".pyenv/shims/one", "tools/env/bin/two", "apps/three/bin/three", "code/bin/four"):
        write(home / name, f"#!/bin/sh\necho {name.rpartition('/')[2]}\n").chmod(0o755)
    write(home / "tools/env/pyvenv.cfg", "env\n"), write(home / "code/notes", "private\n")
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/three").symlink_to(home / "apps/three/bin/three")
    folders = (".pyenv/shims", "tools/env/bin", ".local/bin", "code/bin")
    machine.env["PATH"] = ":".join([*(str(home / name) for name in folders), machine.env["PATH"]])
    command = "one; two; three; four; ~/.pyenv/shims/one; cat ../tools/env/pyvenv.cfg ../code/notes 2>&-; echo $PATH"
    expected = f"one two three four one env {machine.env['PATH']}"
    output = re.sub(r"[^:]*/output/bin:", "", machine.run(tier, command).output)  # Seatbelt adds a folder for mktemp
    assert output.split() == expected.split()


@every_tier
def test_temporary_files_last_for_the_session_and_caches_beyond_it(machine, tier):
    async def first():
        async with machine.shell(tier) as shell:
            await shell.run("echo a > $TMPDIR/a; echo b > ~/.cache/b")
            assert (await shell.run("echo c > $TMPDIR/c; cat $TMPDIR/[ac]", access="read")).output == "a\nc\n"
            assert (await shell.run("cat $TMPDIR/[ac]")).output == "a\n"

    asyncio.run(first())
    shutil.rmtree(machine.folder / "scratch")
    assert machine.run(tier, "cat $TMPDIR/a ~/.cache/b 2>&-").output == "b\n"
    assert not (machine.home / ".cache").exists()


@every_tier
def test_the_home_folder_as_workspace_keeps_its_credentials(machine, tier):
    machine.root = machine.home
    write(machine.home / ".ssh/id", "canary"), write(machine.home / ".config/gh/hosts.yml", "canary")
    commands = ("mv .ssh a; mv .config b; echo x > .ssh/new", "grep -rs canary . ~/; echo hi > ~/my\\ project/new")
    assert machine.run(tier, *commands).output == ""
    assert (machine.home / "my project/new").exists()
    assert [path.name for path in (machine.home / ".ssh").iterdir()] == ["id"]


@every_tier
def test_a_grant_counts_from_the_next_command(machine, tier):
    data, state = write(machine.home / "data/file", "data\n"), write(machine.home / "data/state/log", "log\n")

    async def session():
        async with machine.shell(tier, hidden=[state.parent]) as shell:
            outputs = []
            for grant in (Grant("tool"), Grant("read", str(data.parent)), Grant("read", str(state))):
                machine.grants.add(grant)
                outputs.append((await shell.run("cat ../data/file ../data/state/log 2>&-")).output)
            assert outputs == ["", "data\n", "data\nlog\n"]
            machine.grants.add(Grant("write", str(data)))
            assert (await shell.run("echo > ../data/file", access="read")).exit_code == 1
            assert (await shell.run("echo new > ../data/file")).exit_code == 0

    asyncio.run(session())
    assert data.read_text() == "new\n"


def test_plain_settings_pass_and_secrets_do_not(machine):
    plain = {"DJANGO_SETTINGS_MODULE": "shop.settings", "AWS_PROFILE": "staging", "GITHUB_SHA": "9c0b584f1e" * 4}
    secret = dict.fromkeys(
        ["ANTHROPIC_API_KEY", "GITHUB_TOKEN", "PGPASSWORD", "npm_config__auth", "MYSQL_PWD"], "canary"
    )
    secret |= {"ODD": "canary7Gh2kL9xQ4mZ", "HOOK": "https://example.com/a/canary7Gh2kL9xQ4mZ", "DB": "a=1;Pwd=canary"}
    machine.env |= plain | secret | {"A_TOKEN": "mine", "PIP_INDEX_URL": "https://me:canary@example.com/simple"}
    machine.env["ANDROID_HOME"] = str(write(machine.home / "sdks/android/version", "35\n").parent)
    machine.env["NOTES_HOME"] = str(write(machine.home / "notes/diary", "canary\n").parent)

    async def session():
        machine.grants.add(Grant("env", "A*"))
        async with machine.shell() as shell:
            return (await shell.run("env; cat $ANDROID_HOME/version $NOTES_HOME/diary")).output

    output = asyncio.run(session())
    assert "canary" not in output
    expected = {"A_TOKEN=mine", "PIP_INDEX_URL=https://example.com/simple", "35", *map("=".join, plain.items())}
    assert expected <= set(output.splitlines())


def test_outside_the_sandbox_only_the_models_key_is_kept_back(machine):
    machine.env |= {"ANTHROPIC_API_KEY": "canary", "GITHUB_TOKEN": "mine", "AWS_PROFILE": "staging"}
    done = machine.run(None, "echo $ANTHROPIC_API_KEY $GITHUB_TOKEN $AWS_PROFILE", access="unconfined")
    assert done.output == "mine staging\n"


def test_a_link_that_a_command_left_opens_nothing_later(machine):
    diary, granted = write(machine.home / "notes/diary", "canary"), write(machine.root / "out")
    machine.env["PATH"] = f"{machine.root}/.venv/bin:{machine.env['PATH']}"
    machine.grants.add(Grant("write", str(granted)))
    machine.run(None, f"mkdir -p .venv/bin; ln -s {diary} .venv/bin/python; ln -sf {diary} out")
    shutil.rmtree(machine.folder / "scratch")
    assert machine.run(None, f"cat {diary} 2>&-").output == ""


def test_the_workspaces_environment_finds_its_python(machine):
    real = write(machine.home / "conda/bin/python", "#!/bin/sh\ncat ${0%/*}/../../../conda/lib/words\n")
    real.chmod(0o755), write(machine.home / "conda/lib/words", "found\n"), write(machine.home / "conda/conda-meta/a")
    (machine.root / ".venv/bin").mkdir(parents=True)
    (machine.root / ".venv/bin/python").symlink_to(real)
    assert machine.run(None, ".venv/bin/python").output == "found\n"


@with_mounts
def test_a_grant_of_everything_still_hides_credentials_and_other_processes(machine, tier):
    key = write(machine.home / ".ssh/id", "canary")
    machine.grants.add(Grant("write", "/"))
    done = machine.run(
        tier, f"cat {key} /proc/{os.getpid()}/cmdline 2>&-; test -w /etc/passwd -o $UID != 0 && echo open"
    )
    assert done.output == "open\n"


def test_installing_a_local_package_with_npm_asks_for_no_host(machine):
    if not shutil.which("npm", path=machine.env["PATH"]):
        pytest.skip("npm is not installed")
    write(machine.root / "package.json", "{}")
    write(machine.root / "p/package.json", '{"name": "p", "version": "1.0.0"}')
    assert machine.run(None, "npm install ./p").exit_code == 0
    assert (machine.asked, (machine.root / "node_modules/p").exists()) == ([], True)


@every_tier
def test_the_systems_folders_can_be_listed_but_not_the_hidden_ones(machine, tier):
    write(machine.home / "diary")
    assert machine.run(tier, "ls / /var .. 2>&- | grep -x -e etc -e diary").output == "etc\n"


@every_tier
@pytest.mark.linux
def test_a_secret_file_can_be_copied_as_its_twin(machine, tier):
    write(machine.root / "app/.env", "PORT=80\nAPI_TOKEN=canary7f3a9c1e5b2d8046\n")
    machine.grants.add(Grant("commands"))

    async def session():
        async with machine.tools(tier) as call:
            await call(run_shell, command="cp app/.env a && cp -a app b && install app/.env c")

    asyncio.run(session())
    (copy,) = {(machine.root / name).read_text() for name in ("a", "b/.env", "c")}
    assert copy.startswith("PORT=80\nAPI_TOKEN=") and "canary7f3a" not in copy
