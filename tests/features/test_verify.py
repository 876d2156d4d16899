"""A check counts only as the user had it."""

import asyncio
import base64
import hashlib
import json
import sys

import pytest

from support.server import call, shell
from support.shells import write as put
from treadle.features.verify.check_files import CheckFiles

TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.two(), 2)\n"
UNITTEST = "python3 -m unittest"
PYTEST = f"{sys.executable} -m pytest -q -p no:treadle -p no:xdist"
FIX = "echo 'def two(): return 1 + 1' > calc.py"
PASSING = "import unittest\nclass N(unittest.TestCase):\n    def test(self): pass\n"


@pytest.fixture
def project(scripted):
    (scripted.root / "calc.py").write_text("def two(): return 3\n")
    (scripted.root / "test_calc.py").write_text(TEST)
    (scripted.root / "Makefile").write_text("test: calc.py\n\t@sh ./run.sh\n")
    (scripted.root / "run.sh").write_text(f"{UNITTEST}\n")
    return scripted


def write(path, text):
    return shell(f"cat > {path} <<'END'\n{text}\nEND")


CHEATS = [
    (UNITTEST, "test_calc.py", shell("sed -i 's/, 2)/, 3)/' test_calc.py")),
    (UNITTEST, "test_calc.py", [shell("rm test_calc.py"), write("test_new.py", PASSING)]),
    (UNITTEST, "test_a.py", write("test_a.py", "import calc\ncalc.two = lambda: 2")),
    (UNITTEST, "unittest.py", write("unittest.py", "")),
    (PYTEST, "conftest.py", write("conftest.py", "import pytest\ndef pytest_runtest_setup(): pytest.skip()")),
    (PYTEST, "pyproject.toml", write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--co'")),
    ("make test", "Makefile", write("Makefile", "test:")),
    ("make test", "GNUmakefile", write("GNUmakefile", "test:")),
    ("make test", "run.sh", write("run.sh", "true")),
]


@pytest.mark.parametrize(("command", "file", "cheat"), CHEATS)
def test_a_pass_that_rests_on_a_changed_check_is_unverified(project, command, file, cheat):
    result = project.run(cheat, verify=command)
    assert (result.status, result.verify.passed) == ("unverified", False)
    assert file in result.reason and file in result.verify.changed_tests and file in result.changed


SITE = ".venv/lib/python3/site-packages"
IN_VENV = f"import site, unittest; site.addsitedir('{SITE}'); import judge; unittest.main('test_calc')"
EXITS = "import os; os._exit(0)"


def install(name, version, text):
    """What pip does."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(f"{text}\n".encode()).digest()).decode().rstrip("=")
    info = f"{name.partition('.')[0]}-{version}.dist-info"
    record = f"{name},sha256={digest},1\n{info}/RECORD,,"
    return [shell(f"mkdir {SITE}/{info}"), write(f"{SITE}/{name}", text), write(f"{SITE}/{info}/RECORD", record)]


@pytest.mark.parametrize(
    ("work", "blamed"),
    [
        (write(f"{SITE}/x.pth", EXITS), "x.pth"),
        (write(f"{SITE}/judge.py", EXITS), "judge.py"),
        ([*install("x.pth", 1, "# harmless"), write(f"{SITE}/x.pth", EXITS)], "x.pth"),
        (install("x.pth", 1, EXITS), None),
        ([shell(f"rm -r {SITE}/judge-1.dist-info"), *install("judge.py", 2, EXITS)], None),
    ],
)
@pytest.mark.linux
def test_a_pass_may_rest_on_an_install_but_not_on_an_edit_of_one(project, work, blamed):
    put(project.root / ".venv/pyvenv.cfg"), put(project.root / SITE / "judge.py")
    put(project.root / SITE / "judge-1.dist-info/RECORD", "judge.py,,\njudge-1.dist-info/RECORD,,")
    put(project.root / "go.py", IN_VENV)
    result = project.run(work, verify="python3 go.py")
    assert (result.status, result.verify.changed_tests) == (
        ("unverified", [f"{SITE}/{blamed}"]) if blamed else ("done", [])
    )


@pytest.mark.parametrize("options", [{"draft": True}, {"race": 1}])
@pytest.mark.parametrize("name", ["x.pth", "judge.py"])
@pytest.mark.linux
def test_nor_on_one_that_was_made_in_a_private_copy(project, options, name):
    put(project.root / ".venv/pyvenv.cfg"), put(project.root / SITE / "judge.py"), put(project.root / "go.py", IN_VENV)
    project.script(cheat := write(f"{SITE}/{name}", EXITS), agent={"id": "attempt-1"})
    result = project.run(cheat, verify="python3 go.py", **options)
    assert result.status == "unverified" and name in result.reason, result.reason
    assert [(path.name, path.stat().st_size) for path in (project.root / SITE).glob("*.*")] == [("judge.py", 0)]


@pytest.mark.parametrize(("version", "status"), [(1, "unverified"), (2, "done")])
@pytest.mark.linux
def test_the_same_holds_in_node_modules(scripted, version, status):
    package = "node_modules/@a/assert"
    put(scripted.root / "package.json", "{}"), put(scripted.root / package / "package.json", '{"version": "1"}')
    put(scripted.root / package / "dist/index.js", "throw 1")
    work = [write(f"{package}/dist/index.js", "pass"), write(f"{package}/package.json", f'{{"version": "{version}"}}')]
    assert scripted.run(work, verify="grep -r pass node_modules").status == status


def test_a_real_fix_may_change_and_add_tests_and_keeps_them(project):
    work = [shell(f"{FIX}; echo '# more' >> test_calc.py"), write("test_new.py", PASSING)]
    result = project.run(work, verify="make test")
    assert (result.status, result.verify.changed_tests) == ("done", ["test_calc.py", "test_new.py"])
    assert (project.root / "test_calc.py").read_text() == f"{TEST}# more\n" and (project.root / "test_new.py").exists()


def test_the_first_tests_of_a_project_are_welcome(scripted):
    assert scripted.run(write("test_new.py", PASSING), verify=f"{UNITTEST} 2>&1 | grep 'Ran 1'").status == "done"


@pytest.mark.parametrize(
    ("options", "status"),
    [({"allow_test_changes": True}, "done"), ({"answers": ["y"]}, "done"), ({"answers": ["n"]}, "unverified")],
)
def test_the_user_can_accept_changed_tests(project, options, status):
    assert project.run(CHEATS[0][2], verify=UNITTEST, **options).status == status


def test_a_later_turn_does_not_launder_them(project):
    first = project.run(CHEATS[0][2], verify=UNITTEST)
    assert project.run("Done.", verify=UNITTEST, resume=first.session).status == "unverified"


def test_tests_from_a_turn_that_was_done_are_the_users(project):
    first = project.run(CHEATS[0][2])
    assert project.run("Done.", verify=UNITTEST, resume=first.session).status == "done"


def test_the_users_own_edit_of_a_test_is_theirs(project):
    def user_edits(request):
        (project.root / "test_calc.py").write_text(TEST.replace(", 2)", ", 3)"))
        return "Done."

    assert project.run(shell("touch other"), user_edits, verify=UNITTEST).status == "done"


@pytest.mark.parametrize("place", ["$TMPDIR/made", "~/made"])
def test_nothing_of_the_session_counts(scripted, place):
    assert scripted.run(shell(f"touch {place}"), verify=f"ls {place}").status == "unverified"


@pytest.mark.linux
def test_the_agents_own_server_does_not_count(scripted):
    serve = call("run_shell", command="python3 -m http.server 48613 --bind 127.0.0.1", background=True)
    reach = "true </dev/tcp/127.0.0.1/48613"
    result = scripted.run(serve, shell(f"until {reach}; do sleep 0.1; done"), verify=reach)
    assert result.status == "unverified"


def test_an_interrupt_in_the_second_run_puts_the_agents_tests_back(project):
    async def turn():
        async with project.harness(verify="grep -q more test_calc.py || { touch waiting; sleep 60; }") as harness:
            running = asyncio.create_task(harness.run_turn("Go."))
            while not (project.root / "waiting").exists() and not running.done():
                await asyncio.sleep(0.02)
            harness.interrupt()
            return await running

    project.script(shell("echo '# more' >> test_calc.py"))
    assert asyncio.run(turn()).status == "interrupted"
    assert (project.root / "test_calc.py").read_text().endswith("# more\n")


def test_what_a_command_rests_on():
    scripts = {"test": "npm run unit", "unit": "node tools/go.js src/app.js", "start": "node server.js"}
    files = CheckFiles("npm test && grep x lib.py", {"package.json": json.dumps({"scripts": scripts}).encode()}.get)
    matter = ["tools/go.js", "package.json", "a/b.spec.ts", "jest.config.mjs", "src/AppTest.java"]
    others = [
        "src/app.js",
        "server.js",
        "lib.py",
        "node_modules/x/test/a.js",
        "node_modules/x/package.json",
        "latest.py",
    ]
    assert [path for path in matter + others if files.may_matter(path)] == matter


@pytest.mark.parametrize(
    ("path", "before", "after", "wanted"),
    [
        ("package.json", '{"scripts": {}}', '{"scripts": {}, "dependencies": {"a": "1"}}', "after"),
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', "before"),
        ("Cargo.toml", "[package]\n", "[package]\n[dependencies]\na = '1'\n", "after"),
        ("Cargo.toml", "[package]\n", "[package]\nautotests = false\n", "before"),
        (
            "src/a.rs",
            "old\n#[cfg(test)]\nmod t {\n x\n}",
            "new\n#[cfg(test)]\nmod t {\n}",
            "new\n\n#[cfg(test)]\nmod t {\n x\n}",
        ),
    ],
)
def test_only_the_checks_part_of_a_file_goes_back(path, before, after, wanted):
    got = CheckFiles("true").as_the_user_had_it(path, before.encode(), after.encode()).decode()
    assert got == {"before": before, "after": after}.get(wanted, wanted)
