"""The kernel tells which paths a command tried to change."""

import asyncio
import threading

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
