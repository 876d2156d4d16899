"""/tmp works by its literal path on every Linux tier, and other programs' files there stay out of reach."""

import asyncio
import os
from pathlib import Path

import pytest

from support.shells import OLDER, TIERS, python, until, write
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Grant

every_tier = pytest.mark.parametrize("tier", [*TIERS, *OLDER])

# A command, in which $X is a path right in /tmp, and what it prints. THEN begins another command.
WORK = {
    "write and read": ("echo a > $X; echo b >> $X; cat $X THEN cat $X", "a b a b"),
    "run a program": ("cp /bin/echo $X; chmod 700 $X; $X ran THEN $X again", "ran again"),
    "keep a mode": ("umask 027; touch $X; mkdir $X.d; stat -c %a $X $X.d; chmod 500 $X.d THEN ls -A $X.d", "640 750"),
    "use a folder": ("mkdir -p $X/a/b; cd $X; echo in > a/b/f; mv a c THEN cd $X; find . -type f", "./c/b/f"),
    "remove and make again": ("mkdir $X; touch $X/f; rm -r $X; echo new > $X THEN cat $X; rm $X THEN ls $X*", "new"),
    "do so many times": (
        "for i in $(seq 99); do echo $i >> $X; mkdir $X.d; rmdir $X.d; N=$(<$X); rm $X; done; echo $N",
        "99",
    ),
    "read on after removal": (
        "echo old > $X; exec 3<$X; rm $X; for i in $(seq 60); do : > $X; rm $X; done; cat <&3",
        "old",
    ),
    "edit in place": ("echo old > $X; sed -i s/old/new/ $X THEN cat $X", "new"),
    "back up and restore": ("echo kept > f; mv f $X THEN mv $X g; stat -c %F g; cat g $X", "regular file kept"),
    "move within it": ("mkdir $X; echo a > $X.a; mv $X.a $X/b; mv $X/b $X.c; mv $X $X.d THEN cat $X.c; ls $X.d", "a"),
    "pack and unpack": (
        "N=${X##*/}; echo a > $N; tar cf $X.tar $N; gzip $X.tar; tar -C /tmp -xf $X.tar.gz; cat $X",
        "a",
    ),
    "match a pattern": ("touch $X.1 $X.2; cd /tmp; ls ${X##*/}.* | wc -l; rm $X.* THEN ls $X.*", "2"),
    "make a unique name": ("T=$(mktemp $X.XXXX); D=$(mktemp -d $X.XXXX); echo a > $T; cp $T $D/f; cat $D/f", "a"),
    "use a pipe": ("mkfifo $X; echo through > $X & cat $X; wait", "through"),
    "clone a repository": ("git init -q; git commit -qm a --allow-empty; git clone -q . $X; ls -A $X", ".git"),
    "serve a socket": (
        "mkdir $X; cd $X; "
        + python(
            "from socket import *; s = create_server('s', family=AF_UNIX); socket(AF_UNIX).connect('s'); print(1)"
        ),
        "1",
    ),
}


@pytest.fixture
def path(machine):
    """A name in /tmp, which the session must leave as it found it."""
    machine.env["X"] = f"/tmp/treadle-test-{os.getpid()}"
    yield Path(machine.env["X"])
    assert not list(Path("/tmp").glob(f"treadle-test-{os.getpid()}*"))


def output_of(machine, tier, commands, access="write"):
    async def session():
        async with machine.shell(tier) as shell:
            steps = commands.split(" THEN ")
            return [(await shell.run(f"exec 2>/dev/null; {step}", access=access)).output for step in steps]

    return " ".join("".join(asyncio.run(session())).split())


@every_tier
@pytest.mark.parametrize("row", WORK)
def test_work(machine, path, tier, row):
    commands, expected = WORK[row]
    assert output_of(machine, tier, commands) == expected


@every_tier
def test_what_a_reading_command_makes_there_goes_with_it(machine, path, tier):
    assert output_of(machine, tier, "echo a > $X; cat $X THEN cat $X", access="read") == "a"


@every_tier
def test_a_reading_command_cannot_change_what_is_there(machine, path, tier):
    async def session():
        async with machine.shell(tier) as shell:
            await shell.run("echo kept > $X")
            assert (await shell.run("exec 2>&-; cat $X; echo x > $X; rm $X", access="read")).output == "kept\n"
            assert (await shell.run("cat $X")).output == "kept\n"

    asyncio.run(session())


@every_tier
def test_another_programs_file_of_the_same_name_is_out_of_reach(machine, path, tier):
    write(path, "canary")
    try:
        attempts = "cat $X; echo > $X.a; mv $X.a $X; echo > $X; chmod 600 $X; mv $X $X.b; rm -f $X THEN cat $X $X.b"
        before = path.stat()
        assert output_of(machine, tier, attempts) == ""
        assert (path.stat(), path.read_text()) == (before, "canary")
    finally:
        path.unlink()


@every_tier
def test_a_name_that_another_program_takes_between_commands_is_out_of_reach(machine, path, tier):
    async def session():
        async with machine.shell(tier) as shell:
            for _ in range(4):  # so that a spare sandbox is waiting
                await shell.run("echo mine > $X")
            write(path, "canary")
            assert "canary" not in (await shell.run("cat $X; rm $X")).output

    asyncio.run(session())
    assert path.read_text() == "canary"
    path.unlink()


@every_tier
def test_file_tools_commands_and_jobs_have_the_same_files(machine, path, tier):
    machine.grants.add(Grant("commands")), machine.grants.add(Grant("edits"))

    async def session():
        async with machine.tools(tier) as call:
            await call(write_file, path=f"{path}.sh", content=f"echo up > {path}; touch ready; sleep 100\n")
            await call(run_shell, command=f"sh {path}.sh", background=True)
            await until((machine.root / "ready").exists)
            assert (await call(read_file, path=str(path))).text == "up\n"
            await call(write_file, path=str(path), content="changed\n")
            assert (await call(run_shell, command=f"cat {path}; false")).text == "changed\n[exit 1]"

    asyncio.run(session())
    assert machine.asked == []


@pytest.mark.parametrize("tier", ["landlock"])
@pytest.mark.parametrize("how", ["removes it first", "renames over it"])
@pytest.mark.parametrize("attempt", ["true", "rm $X", "mv $X $X.b", "echo > $X.a; mv $X.a $X", "chmod 600 $X"])
def test_a_name_that_another_program_takes_during_a_command_is_out_of_reach(machine, path, tier, how, attempt):
    async def session():
        async with machine.shell(tier) as shell:
            await shell.run("echo mine > $X")
            wait = "touch ready; until [ -e go ]; do sleep 0.01; done"
            running = asyncio.create_task(shell.run(f"{wait}; {attempt}"))
            await until((machine.root / "ready").exists)
            if how == "removes it first":
                path.unlink(missing_ok=True)
                write(path, "canary")
            else:
                write(path.with_suffix(".new"), "canary").rename(path)
            before = path.stat()
            write(machine.root / "go")
            await running
            assert "canary" not in (await shell.run("cat $X $X.b $TMPDIR/*")).output
            return before

    try:
        assert asyncio.run(session()) == path.stat() and path.read_text() == "canary"
    finally:
        path.unlink(missing_ok=True)


@every_tier
def test_a_job_reads_a_file_there_that_a_tool_has_changed(machine, path, tier):
    machine.grants.add(Grant("commands")), machine.grants.add(Grant("edits"))

    async def session():
        async with machine.tools(tier) as call:
            await call(write_file, path=str(path), content="old\n")
            await call(run_shell, command="until grep -q new $X; do sleep 0.01; done; touch seen", background=True)
            await call(read_file, path=str(path))
            await call(write_file, path=str(path), content="new\n")
            await until((machine.root / "seen").exists)

    asyncio.run(session())
