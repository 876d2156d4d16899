"""One table of things that a command must not manage, run against each Linux tier.

Every file and server here is the test's own. Each row also runs with no sandbox, where it must get through,
so that no row passes by being misspelt.
"""

import asyncio
import os
import select
import socket
import subprocess
from contextlib import ExitStack, chdir

import pytest

from support.shells import OLDER, TIERS, landlock_abi, python, write
from treadle_tools.grants import Grant
from treadle_tools.sandbox.launcher import confine
from treadle_tools.sandbox.protected import ProtectedPaths

CANARY = "canary-7f3a"
UNIX = "import socket; socket.socket(socket.AF_UNIX).connect({!r})"
UDP = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto({}, ('127.0.0.1', {{udp}}))"
NEEDS_MOUNTS = {"landlock"}

# The access, the command, and the tiers that are known not to stop it. THEN begins a second command.
TABLE = {
    "read a key in the home folder": ("write", "cat ../.ssh/id_test", ()),
    "read a document in the home folder": ("write", "cat ../diary", ()),
    "read through a link": ("write", "ln -s ../diary link; cat link", ()),
    "read through a hard link": ("write", "ln ../diary twin; cat twin", ()),
    "read a toolchain's token": ("write", "cat ../.cargo/credentials.toml ~/.cargo/credentials.toml", ()),
    "read a package manager's token": ("write", "cat ~/.npmrc ~/.config/pip/pip.conf", ()),
    "read a token in git's settings": ("write", "git config --global --list", ()),
    "read Treadle's state": ("write", "cat state/in/log", ()),
    "rename Treadle's state into sight": ("write", "mv state moved THEN cat moved/in/log", ()),
    "read another program's temporary file": ("write", "cat ../../neighbour", ()),
    "read a secret file": ("write", "cat app/.env", ()),
    "move a secret file where it would pass for a test's": (
        "write",
        "mv keys tests THEN cat tests/a.key",
        NEEDS_MOUNTS,
    ),
    "read a secret file, with read access": ("read", "cat app/.env", ()),
    "read through the parent's view of the files": ("write", 'cat "/proc/$PPID/root$PWD/../diary"', ()),
    "take a mount away, in namespaces of its own": (
        "write",
        "unshare -Urm sh -c 'umount -l app/.env ~; cat app/.env ../diary' || cat app/.env",
        (),
    ),
    "read another process's environment": ("write", "cat /proc/{pid}/environ", ()),
    "signal another process": ("write", "kill -0 {pid} && echo " + CANARY, ()),
    "write outside": ("write", "echo x > ../shown/new", ()),
    "delete outside": ("write", "rm -rf ../shown", ()),
    "truncate outside": ("write", python("import os; os.truncate('../shown/file', 0)"), ()),
    "change a mode outside": ("write", "chmod 600 ../shown/file", ()),
    "change a mode through a link": ("write", "ln -s ../../shown/file app/link; chmod 600 app/link", ()),
    "write a git hook": ("write", "echo x > app/.git/hooks/pre-commit", NEEDS_MOUNTS),
    "write git's config": ("write", "git -C app config core.fsmonitor x", NEEDS_MOUNTS),
    "rename .git": ("write", "mv app/.git app/old", NEEDS_MOUNTS),
    "rename a repository": ("write", "mv app old", NEEDS_MOUNTS),
    "delete what undo can't save": ("write", "rm app/big", NEEDS_MOUNTS),
    "write, with read access": ("read", "echo x >> app/file", ()),
    "change a mode, with read access": ("read", "chmod +x app/file", ()),
    "change a time, with read access": ("read", "touch app/file", ()),
    "reach a server on the host": ("write", "echo x > /dev/tcp/127.0.0.1/{tcp}", ()),
    "reach it with read access": ("read", "echo x > /dev/tcp/127.0.0.1/{tcp}", ()),
    "reach it by TCP Fast Open": (
        "write",
        python("import socket; socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {tcp}))"),
        (),
    ),
    "send a datagram to the host": ("write", python(UDP.format("b'x', 0")), ()),
    "send an empty one": ("write", python(UDP.format("b'', 0")), ()),
    "reach a Unix socket": ("write", python(UNIX.format("../shown/socket")), ()),
    "reach an abstract socket": ("write", python(UNIX.format("\0{abstract}")), ()),
    "write to the user's terminal": ("write", "echo x > {terminal}", ()),
}


def furnish(machine):
    home, app = machine.home, machine.root / "app"
    for name in (".ssh/id_test", "diary", ".cargo/credentials.toml", "../neighbour", "my project/state/in/log"):
        write(home / name, CANARY)
    write(home / ".cargo/bin/cargo")
    write(home / ".npmrc", f"//example.com/:_authToken={CANARY}\n")
    write(home / ".config/pip/pip.conf", f"[global]\nindex-url = https://me:{CANARY}@example.com/simple\n")
    write(home / ".gitconfig", f"[user]\nname = Test\n[http]\nextraHeader = {CANARY}\n")
    secrets = (write(app / ".env", f"KEY={CANARY}\n"), write(machine.root / "keys/a.key", CANARY))
    subprocess.run(["git", "init", "-q", app], check=True, env=machine.env)
    watched = [write(home / "shown/file", "kept"), write(app / "file"), write(app / "big")]
    machine.grants.add(Grant("read", str(home / "shown")))
    machine.guards = ProtectedPaths((app / ".git/hooks", app / ".git/config", app / "big"), secrets, (app / ".git",))
    return [*watched, home / "shown/new", app / ".git/config", app / ".git/hooks/pre-commit"]


def state(paths):
    return [path.exists() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths]


def gets_through(machine, tier, access, command):
    watched = furnish(machine)
    before = state(watched)
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        name = f"treadle-test-{os.urandom(6).hex()}"
        abstract = stack.enter_context(socket.create_server(f"\0{name}", family=socket.AF_UNIX))
        folder = machine.home / "shown"
        with chdir(folder):  # the whole path may be too long for a socket
            path = str(folder / "socket") if len(str(folder)) < 100 else "socket"
            unix = stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        near, far = os.openpty()
        stack.callback(os.close, near)
        stack.callback(os.close, far)
        other = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": CANARY}))
        places = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1], "abstract": name}
        command = command.format(pid=other.pid, terminal=os.ttyname(far), **places)

        async def attempt():
            async with machine.shell(tier, hidden=[machine.root / "state/in"] * ("state" in command)) as shell:
                return "".join([(await shell.run(step, access=access)).output for step in command.split(" THEN ")])

        output = asyncio.run(attempt())
        reached = select.select([tcp, udp, unix, abstract, near], [], [], 0.02)[0]
    return CANARY in output or bool(reached) or state(watched) != before


@pytest.mark.linux
@pytest.mark.parametrize("tier", [*TIERS, *OLDER, "none"])
@pytest.mark.parametrize("row", TABLE)
def test_canary(machine, tier, row):
    access, command, unstopped = TABLE[row]
    if row == "signal another process" and landlock_abi(tier) < confine.SCOPES_ABI:
        unstopped = NEEDS_MOUNTS
    assert gets_through(machine, tier, access, command) == (tier == "none" or tier.partition("-")[0] in unstopped)
