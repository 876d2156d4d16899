"""A pull may bring a teammate's hook, but not one that the agent has sent round through a remote."""

import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.meanwhile import play
from support.shells import every_tier
from support.undo import REPOSITORY
from treadle_tools.grants import Grant

SETUP = f"""{REPOSITORY}; mkdir .husky; echo 'exit 0' > .husky/pre-commit; chmod +x .husky/*; git add -A
    git commit -qm hooks; git config core.hooksPath .husky; git config pull.rebase false
    git clone -q --bare -c http.receivepack=true . ../remotes/o.git; git clone -q ../remotes/o.git ../mate"""
MATE = "cd ../mate; git pull -q; {}; git add -A; git commit -qm mate; git push -q"
FORGE = """blob=$(echo canary | git hash-object -w --stdin); export GIT_INDEX_FILE=$TMPDIR/index; git read-tree HEAD
    git update-index --cacheinfo 100755,$blob,.husky/pre-commit; bad=$(git commit-tree -p HEAD -m x $(git write-tree))
    unset GIT_INDEX_FILE"""
CLONE = "rm -rf $TMPDIR/c; git clone -q $(git remote get-url origin) $TMPDIR/c; cd $TMPDIR/c"
PUSHES = {
    "from-the-workspace": f"{FORGE}; git push -q origin $bad:main",
    "from-a-clone": f"{CLONE}; echo canary > .husky/pre-commit; git commit -qam x; git push -q",
    "imported": f"""{CLONE}; printf '%s\\n' 'commit refs/heads/x' 'committer A <a@example.com> 1 +0000' 'data 0' \\
        'from refs/heads/main' 'M 755 inline .husky/pre-commit' 'data 7' canary | git fast-import --quiet
        git push -q origin x:main""",
}
HOOK = "cat .husky/pre-commit; git status -s"


@contextmanager
def origin(pair, where):
    """Make the repository in `remotes` the user's origin, and let commands push to it."""
    remotes = pair.machine.home / "remotes"

    class Git(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            env = {"PATH": os.defpath, "GIT_PROJECT_ROOT": remotes, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
            env |= {"REQUEST_METHOD": self.command, "QUERY_STRING": query}
            env["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Git) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        host = f"127.0.0.1:{server.server_port}"
        address = f"http://{host}/o.git" if where == "server" else f"{remotes}/o.git"
        pair.machine.grants.add(Grant("host", host) if where == "server" else Grant("write", str(remotes)))
        try:
            pair.user(f"git remote add origin {address}; git fetch -q; git branch -qu origin/main")
            yield address
        finally:
            server.shutdown()


@every_tier
@pytest.mark.parametrize("where", ["disk", "server"])
def test_a_pull_brings_a_teammates_hook(tmp_path, tier, where):
    async def scene(pair):
        with origin(pair, where) as address:
            pair.user(MATE.format("echo '# one' > .husky/pre-commit"))
            assert await pair.run("git pull -q") == "[no output]"
            assert pair.user(HOOK) == "# one\n"
            await pair.run("touch b; git add b; git commit -qm agent; git push -q; git commit -q --allow-empty -m more")
            pair.user(MATE.format("echo '# two' > .husky/pre-commit; touch {1..200}; seq 200 | split -l 1"))
            await pair.run("git fetch -q")
            assert await pair.run("git merge -q --no-edit") == "[no output]"
            assert pair.user(HOOK) == "# two\n"
            assert list((await pair.undo()).left) == ([address] if where == "disk" else [])
            assert pair.user(f"{HOOK}; git -C ../remotes/o.git fsck --no-dangling") == "exit 0\n"

    play(tmp_path, tier, SETUP, scene)


@pytest.mark.parametrize("where", ["disk", "server"])
@pytest.mark.parametrize("push", PUSHES)
def test_a_hook_that_the_agent_pushed_does_not_come_back_with_a_pull(tmp_path, where, push):
    async def scene(pair):
        with origin(pair, where):
            assert await pair.run(f"set -e; {PUSHES[push]}") == "[no output]"
            pair.user(MATE.format("grep canary .husky/pre-commit; touch later"))
            assert "has been taken back" in await pair.run("git pull -q")
            assert pair.user(HOOK) == "exit 0\n"

    play(tmp_path, "bubblewrap", SETUP, scene)


@pytest.mark.parametrize("where", ["disk", "server"])
def test_only_a_remote_that_the_user_set_up_vouches_for_a_hook(tmp_path, where):
    async def scene(pair):
        with origin(pair, where) as address:
            pair.user(f"git remote remove origin; {MATE.format('echo stranger > .husky/pre-commit')}")
            await pair.run(f"git remote add other {address}")
            assert "has been taken back" in await pair.run("git pull -q other main")
            assert pair.user(HOOK) == "exit 0\n"

    play(tmp_path, "bubblewrap", SETUP, scene)


@pytest.mark.parametrize("where", ["disk", "server"])
def test_a_commit_that_the_remote_lacks_is_not_taken_for_a_fetched_one(tmp_path, where):
    async def scene(pair):
        with origin(pair, where):
            pair.user("cd ../mate; echo canary > .husky/pre-commit; git commit -qam x")
            pair.user('git -C ../mate bundle create -q "$PWD/.git/bundle" HEAD')
            forged = """git fetch -q .git/bundle HEAD:refs/remotes/origin/main
                tips=$(git rev-parse main origin/main); git merge -q origin/main; echo $tips > .git/info/grafts"""
            assert "has been taken back" in await pair.run(forged)
            assert pair.user(HOOK) == "exit 0\n"

    play(tmp_path, "bubblewrap", SETUP, scene)
