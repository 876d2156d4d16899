"""One quick case for each toolchain. The user installs a package, its source goes away, and a command still has it."""

import asyncio
import base64
import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from support.shells import Machine, every_tier, python, write
from treadle_tools.grants import Grant

# Bubblewrap makes the same mounts as the other tier with namespaces.
TIERS = ("namespaces", "landlock")
COMMIT = "git init -q; git add -A; git commit -qm one"


def needs(machine, *programs):
    path = os.pathsep.join(
        [os.path.dirname(sys.executable), os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]
    )
    for program in programs:
        if not (found := shutil.which(program, path=path)):
            pytest.skip(f"{program} is not installed")
        machine.env["PATH"] += f":{os.path.dirname(found)}"


def outside(machine, command, folder=None):
    done = subprocess.run(
        ["bash", "-ec", command], cwd=folder or machine.root, env=machine.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in_home(machine):
    paths = (path for path in machine.home.rglob("*") if path.is_file() and machine.root not in path.parents)
    return {path: path.stat().st_mtime_ns for path in paths}


def inside(machine, command, expected):
    """It works on each tier, and leaves the user's home folder as it was."""
    for tier in TIERS:
        before = files_in_home(machine)
        done = machine.run(tier, f"set -e; {command}", timeout=200)
        assert done.exit_code == 0 and expected in done.output, (tier, done.output)
        assert files_in_home(machine) == before
        machine.new_session()


@contextmanager
def index(folder):
    """Serves a folder on loopback, and yields its address."""

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("Cache-Control", "max-age=100000")
            super().end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as packed:
        for name, text in files.items():
            packed.writestr(name, text)


def wheel(machine):
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: leaf\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    files = {"leaf.py": "print('from leaf')", **{f"leaf-1.dist-info/{name}": text for name, text in about.items()}}
    archive(machine.folder / "index/leaf/leaf-1-py3-none-any.whl", files)
    return machine.folder / "index"


def test_pip_with_the_users_index(machine):
    with index(wheel(machine)) as url:
        write(machine.home / ".config/pip/pip.conf", f"[global]\nindex-url = {url.replace('//', '//me:canary@')}\n")
        machine.grants.add(Grant("host", url.removeprefix("http://")))
        install = f"'{sys.executable}' -m pip install -q --target $TMPDIR/lib leaf"
        inside(machine, f"{install}; cd $TMPDIR/lib; '{sys.executable}' -m leaf", "from leaf")


def test_uv(machine):
    needs(machine, "uv")
    with index(wheel(machine)) as url:
        project = "[project]\nname = 'a'\nversion = '1'\ndependencies = ['leaf']\n"
        write(machine.root / "pyproject.toml", f"{project}[[tool.uv.index]]\nurl = '{url}'\ndefault = true\n")
        outside(machine, f"uv sync -p '{sys.executable}'")
    run = f"uv run --offline -p '{sys.executable}' python -m leaf"
    inside(machine, f"rm -r .venv; {run}", "from leaf")
    assert outside(machine, run) == "from leaf\n"


def publish_to_npm(machine, url, name):
    write(machine.folder / "package/package.json", json.dumps({"name": name, "version": "1.0.0"}))
    write(machine.folder / "package/index.js", f"console.log('from {name}')")
    with tarfile.open(tarball := machine.folder / f"{name}.tgz", "w:gz") as packed:
        packed.add(machine.folder / "package", "package")
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {"tarball": f"{url}/{name}.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
    write(machine.folder / name, json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    write(machine.home / ".npmrc", f"registry={url}\nupdate-notifier=false\naudit=false\n")


@every_tier
def test_pnpm_adds_a_package_and_still_works_for_the_user(machine, tier):
    needs(machine, "node", "pnpm")
    write(machine.root / "package.json", "{}")
    with index(machine.folder) as url:
        for name in ("leaf", "twig", "bud"):
            publish_to_npm(machine, url, name)
        outside(machine, "pnpm add leaf")
        machine.grants.add(Grant("host", url.removeprefix("http://")))
        if tier == "landlock":  # there can be no overlay on the store
            machine.grants.add(Grant("write", str(machine.home / ".local/share/pnpm/store")))
        assert "from twig" in machine.run(tier, "pnpm add twig && node -r twig -e 0").output
        assert "from twig\nfrom bud" in outside(machine, "pnpm add bud; node -r twig -r bud -e 0")


@every_tier
def test_pnpm_needs_no_grant_where_the_user_has_no_store(machine, tier):
    needs(machine, "node", "pnpm")
    write(machine.root / "package.json", "{}")
    write(machine.root / "p/package.json", '{"name": "p", "version": "1.0.0"}')
    assert machine.run(tier, "tar czf p.tgz p && pnpm add --offline ./p.tgz && ls node_modules/p").exit_code == 0


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_node(machine, manager):
    needs(machine, "node", manager)
    with index(machine.folder) as url:
        publish_to_npm(machine, url, "leaf")
        write(machine.root / "package.json", '{"dependencies": {"leaf": "1.0.0"}}')
        outside(machine, f"{manager} install")
    inside(machine, f"rm -r node_modules; CI=1 {manager} install --offline; node -r leaf -e 0", "from leaf")
    assert "from leaf" in outside(machine, f"{manager} install --offline; node -r leaf -e 0")


def test_cargo(machine):
    needs(machine, "cargo")
    machine.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    leaf = write(machine.folder / "leaf/Cargo.toml", "[package]\nname = 'leaf'\nversion = '1.0.0'\n").parent
    write(leaf / "src/lib.rs")
    outside(machine, COMMIT, leaf)
    write(machine.home / ".cargo/config.toml", "[alias]\nlook = 'check --offline'\n[registry]\ntoken = 'canary'\n")
    package = "[package]\nname = 'a'\nversion = '1.0.0'\n"
    write(machine.root / "Cargo.toml", f"{package}[dependencies]\nleaf = {{git = 'file://{leaf}'}}\n")
    write(machine.root / "src/lib.rs", "extern crate leaf;")
    outside(machine, "cargo fetch")
    shutil.rmtree(leaf)
    inside(machine, "cargo look", "Finished")


def test_go(machine):
    needs(machine, "go")
    module = "module example.com/leaf\n"
    versions = write(machine.folder / "index/example.com/leaf/@v/v1.0.0.mod", module).parent
    write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    files = {"go.mod": module, "leaf.go": "package leaf\n"}
    archive(versions / "v1.0.0.zip", {f"example.com/leaf@v1.0.0/{name}": text for name, text in files.items()})
    write(machine.root / "go.mod", "module a\ngo 1.18\nrequire example.com/leaf v1.0.0\n")
    write(machine.root / "a.go", 'package a\nimport _ "example.com/leaf"\n')
    write(machine.home / ".config/go/env", "GOSUMDB=off\nGOFLAGS=-modcacherw\n")
    with index(machine.folder / "index") as url:
        outside(machine, f"GOPROXY={url} go mod tidy")
    inside(machine, "go build; echo built", "built")
    usual = outside(machine, "go env GOPROXY")
    assert machine.run("landlock", "go env GOPROXY").output.endswith(f"/cache/download,{usual}")


def test_maven(machine):
    needs(machine, "mvn")
    names = "<groupId>org</groupId><artifactId>leaf</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    write(machine.home / ".m2/repository/org/leaf/1/leaf-1.pom", project.format(names))
    write(machine.root / "pom.xml", project.format(f"<parent>{names}</parent><artifactId>a</artifactId>"))
    inside(machine, "mvn -B -o validate", "BUILD SUCCESS")


def test_java_has_a_temporary_folder_and_goes_through_the_proxy(machine):
    needs(machine, "javac")
    body = 'java.io.File.createTempFile("abc", null); new java.net.URL("http://java.example/").openStream();'
    write(machine.root / "A.java", f"class A {{ public static void main(String[] a) throws Exception {{ {body} }} }}")
    outside(machine, "javac A.java")
    inside(machine, "java A || true", "403")
    assert [proposal.title for proposal in machine.asked] == ["Connect to java.example:80"] * len(TIERS)


def test_pre_commit(machine):
    needs(machine, "pre-commit")
    hooks = write(machine.folder / "hooks/check", "#!/bin/sh\n").parent
    write(hooks / ".pre-commit-hooks.yaml", "- {id: a, name: a, entry: check, language: script, always_run: true}")
    revision = outside(machine, f"chmod +x check; {COMMIT}; git rev-parse HEAD", hooks).strip()
    config = f"repos: [{{repo: {hooks}, rev: '{revision}', hooks: [{{id: a}}]}}]"
    write(machine.root / ".pre-commit-config.yaml", config)
    outside(machine, f"{COMMIT}; pre-commit install --install-hooks")
    shutil.rmtree(hooks)
    inside(machine, "git commit --allow-empty -m two", "Passed")


@pytest.fixture
def short_machine():
    """With a scratch folder as short as a workspace's own, so that a socket's path fits."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Machine(Path(folder))


def test_headless_chromium(short_machine):
    machine = short_machine
    needs(machine, "chromium")
    write(machine.root / "a.html", "<script>document.write(6 * 7, ' rendered')</script>")
    flags = "--headless --disable-gpu --disable-background-networking --disable-component-update --no-proxy-server"
    command = f"chromium {flags} --dump-dom a.html 2>/dev/null"
    inside(machine, f"{command} --no-sandbox", "42 rendered")
    if os.geteuid():  # Chromium has no sandbox of its own for root
        assert "42 rendered" in machine.run("namespaces", command).output


@pytest.mark.skipif(os.geteuid() == 0, reason="PostgreSQL refuses to run as root")
def test_postgresql_on_a_unix_socket(machine):
    needs(machine, "initdb", "psql")
    start = "initdb -N db >/dev/null; pg_ctl -D db -o \"-k $PWD -h '' -F\" -l log start"
    inside(machine, f"cd $TMPDIR; {start}; psql -h $PWD -Atc 'select 6 * 7' postgres; pg_ctl -D db stop -mi", "\n42\n")


def test_a_socket_fits_however_long_the_users_temporary_folder_is(machine, monkeypatch):
    (long := machine.folder / ("t" * 60)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))

    async def session():
        async with machine.tools("landlock", tmp=None):
            return await machine.workspace.shell.run(python("import multiprocessing as m; m.Manager().shutdown()"))

    assert asyncio.run(session()).exit_code == 0
