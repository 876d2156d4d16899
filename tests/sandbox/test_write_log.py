"""The kernel tells which paths a command tried to change."""

import asyncio
import threading

from support.meanwhile import together
from support.shells import every_tier, python, until, write


def names(machine, paths):
    return {str(path.relative_to(machine.root)) for path in paths if path.is_relative_to(machine.root)}


@every_tier
def test_every_kind_of_write_is_logged_under_its_real_path(machine, tier):
    for name in ("read", "old", "gone", "mode", "cut", "real/target", "by-descriptor", "café x"):
        write(machine.root / name, "text")
    (machine.root / "via").symlink_to("real")
    (machine.root / "link").symlink_to("via/target")
    code = "import os; os.truncate('cut', 1); os.fchmod(os.open('by-descriptor', os.O_RDONLY), 0o600)"
    command = f"""cat read; rm -f missing; mkdir -p real; echo >new; mv old moved; rm gone; chmod +x mode
        mkdir folder; ln -s nowhere soft; ln read hard; mkfifo pipe; echo >>link; (cd via; echo >../'café x')
        echo >~/'my project'/via/through-home; echo >/dev/null; (cd /proc/self; echo x >comm)
        echo >/dev/stdout; {python(code)}"""
    done = machine.run(tier, command)
    assert done.writes.complete
    assert names(machine, done.writes.paths) == {
        *("new", "old", "moved", "gone", "mode", "folder", "soft", "hard", "pipe", "cut", "by-descriptor"),
        *("real/target", "real/through-home", "café x"),
    }
    assert done.writes.refused == []


@every_tier
def test_a_folder_is_resolved_anew_once_its_link_has_changed(machine, tier):
    code = """import os
for name in "ab":
    os.mkdir(name); os.symlink(name, "via"); open("via/f", "w"); os.remove("via")
os.symlink("a", "via"); open("via/g", "w"); os.symlink("b", "next"); os.rename("next", "via"); open("via/g", "w")"""
    done = machine.run(tier, python(code))
    assert names(machine, done.writes.paths) == {"a", "b", "via", "next", "a/f", "b/f", "a/g", "b/g"}


@every_tier
def test_only_the_first_bytecode_in_a_folder_is_logged(machine, tier):
    for name in "ab":
        write(machine.root / f"{name}.py")
    code = """import os, sys; sys.path.insert(0, os.getcwd()); import a, b
os.rename(b.__spec__.cached, os.path.abspath("out.pyc")); open(os.path.abspath("__pycache__/text"), "x")"""
    logged = {name.partition(".")[0] for name in names(machine, machine.run(tier, python(code)).writes.paths)}
    assert logged == {"__pycache__", "__pycache__/a", "__pycache__/b", "__pycache__/text", "out"}
    write(machine.root / "c.py")
    write(machine.root / "d.py")
    done = machine.run(tier, python("import os, sys; sys.path.insert(0, os.getcwd()); import c, d"))
    assert {name.partition(".")[0] for name in names(machine, done.writes.paths)} == {"__pycache__/c"}


@every_tier
def test_openat2_works_and_is_logged_and_reads_no_secret(machine, tier):
    write(machine.root / "read", "text")
    write(machine.root / ".env", "API_TOKEN=canary-0123456789abcdef\n")
    write(machine.root / "jail/in/other", "")
    (machine.root / "jail/link").symlink_to("/in")
    (machine.root / "absolute").symlink_to("/.env")
    code = """import ctypes, os, struct
def openat2(folder, name, flags=0, rules=0):
    how = struct.pack("3Q", flags, 0o600 if flags else 0, rules)
    return ctypes.CDLL(None).syscall(437, os.open(folder, os.O_PATH), name, how, ctypes.c_size_t(24))
print(os.read(openat2(".", b"read"), 9), openat2(".", b"new", os.O_CREAT) > 0)
print(openat2("jail", b"/../link/new", os.O_CREAT, 0x10) > 0)
for found in openat2(".", b".env"), openat2(".", b"../absolute", rules=0x10):
    print(found > 0 and b"canary" in os.read(found, 99))"""

    async def session():
        async with together(machine, tier) as pair:
            done = await pair.workspace.shell.run(python(code))
        assert done.output.split() == ["b'text'", "True", "True", "False", "False"]
        assert names(machine, done.writes.paths) == {"new", "jail/in/new"}

    asyncio.run(session())


@every_tier
def test_a_refused_write_is_named_whatever_the_exit_code(machine, tier):
    outside = machine.home / "elsewhere/canary"
    write(outside, "safe")
    done = machine.run(tier, f"echo >'{outside}'; echo >$TMPDIR/fine; echo >~/fine; echo >fine; true")
    assert (done.exit_code, done.writes.refused, outside.read_text()) == (0, [outside], "safe")
    done = machine.run(tier, "echo >a; echo >$TMPDIR/scratch; true", access="read")
    assert done.writes.refused == [machine.root / "a"]


@every_tier
def test_each_job_has_a_log_of_its_own_and_leaves_no_thread(machine, tier):
    async def session():
        async with machine.shell(tier) as shell:
            job = await shell.start_job("echo >by-job; sleep 60", access="write", writing=lambda _: None)
            done = await shell.run("echo >by-command")
            await until((machine.root / "by-job").exists)
            assert names(machine, job.writes.paths) == {"by-job"}
            assert names(machine, done.writes.paths) == {"by-command"}
        await until(lambda: not any(thread.name in ("seccomp", "sandbox") for thread in threading.enumerate()))

    asyncio.run(session())


def test_a_command_outside_the_sandbox_has_an_incomplete_log(machine):
    assert not machine.run("none", "echo >a").writes.complete
