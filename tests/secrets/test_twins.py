"""Commands see twins of secret files, and the model sees no secret, on every tier."""

import asyncio
import base64
import os
import re
import subprocess

import pytest

from support.shells import Machine, every_tier, python, until, write
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Grant, Grants
from treadle_tools.secrets.redactor import MARKER
from treadle_tools.secrets.secrets import Secrets

KEY = "Zq8Lm3Xv7Rt2Wp9Kd4Hs6Nb1"  # made up, as are all the others
ENV = f"PORT=3000\nKAFKA_TOPIC=user_events\nPARTITION_KEY=user_id\nAPI_KEY={KEY}\n"


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def git(machine, *arguments):
    return subprocess.run(
        ["git", *arguments], cwd=machine.root, env=machine.env, check=True, capture_output=True
    ).stdout


def commit(machine, files):
    for name, text in files.items():
        write(machine.root / name, text)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(machine, *arguments)


def run(machine, tier, *commands):
    """What the commands print, before any redaction, and then as the model gets it."""

    async def session():
        async with machine.tools(tier) as call:
            printed = "".join([(await call(run_shell, command=command)).text + "\n" for command in commands])
            return printed, machine.workspace.secrets.redact(printed)

    machine.grants.add(Grant("commands"))
    return asyncio.run(session())


def twin_of(tmp_path, name, text):
    path = write(tmp_path / "project" / name)
    path.write_bytes(text.encode())
    secrets = Secrets(tmp_path / "project", Grants(), twins=tmp_path / "twins")
    assert secrets.is_secret(tmp_path / "project", name)
    return secrets.twin(path).read_bytes().decode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "\ufeffexport TOKEN='@@' # mine\r\nPORT=1\r\n"),
        (".env", "HOOK=https://example.com/hooks/T1/@@\nDB=postgres://me:@@@db/shop?ssl=1\nODD=@@\n# @@\n"),
        (".env", "DB=Server=db;User Id=me;Password=@@;\n#OLD_KEY=@@\n"),
        (".env", "PASSWORD_DB=@@\nMAILPASS=@@ # was: @@\nKEY_STRIPE=@@\nAPI_URL=https://example.com/v1?key=@@&a=b\n"),
        (".env", """GOOGLE_CREDENTIALS='{"type": "user", "client_secret": "@@"}'\nMODEL=gpt-4o-mini-2024-07-18\n"""),
        (".env~", "KEY=@@\n"),
        ("token.json", '{"type": "user", "refresh_token": "@@", "expiry": "2030"}'),
        ("local.settings.json", '{"Values": {"Storage": "AccountName=a;AccountKey=@@"}}'),
        ("app-firebase-adminsdk-x.json", '{"private_key": "-----BEGIN PRIVATE KEY-----\\n@@@@\\n-----END"}'),
        (".secrets.toml", '[default]\nstripe = "@@"\nkeys = ["@@", "@@"]\n'),
        ("secrets/db_password.txt", "@@\n"),
        (".Renviron", "GITHUB_PAT=@@\n"),
        ("kaggle.json", '{"username":"me","key":"@@"}'),
        (".claude/settings.local.json", '{"env": {"MY_API_KEY": "@@"}}'),
        ("conf/db.yml", "db:\n  host: db\n  password: @@\n  token: >\n    @@\n"),
        ("conf/app.xml", "<db><host>db</host><password>@@</password></db>"),
        ("app/local_settings.py", 'SECRET_KEY = "@@"\npassword = getpass()\n'),
        ("app/config.py", '# API_KEY=@@\nauth = ClientCredentialsAuth(\n    token="@@")\n'),
    ],
)
def test_a_twin_differs_only_in_its_secrets(tmp_path, name, text):
    twin = twin_of(tmp_path, name, text.replace("@@", KEY))
    assert KEY not in twin
    assert re.fullmatch(re.escape(text).replace("@@", r"\w{24}"), twin), twin


@pytest.mark.parametrize("password", ["$ummer24", "#summer", "[summer", "{a}summer", "two words", "<a&b>", "é:/@ü"])
def test_an_awkward_password_is_replaced_whole(tmp_path, password):
    assert re.fullmatch(r"DB_PASSWORD=\w+\n", twin_of(tmp_path, ".env", f"DB_PASSWORD={password}\n"))


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ("sk_" + f"live_{KEY}", r"sk_live_\w{24}"),
        ("9f86d081884c7d659a2feaa0c55ad015", "[0-9a-f]{32}"),
        ("3f2b8c1e-7d4a-4e6b-9c5d-1a2b3c4d5e6f", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
        ("base64:" + base64.b64encode(KEY.encode() + b"12345678").decode(), r"base64:\w{43}="),
        ("48151623", r"\d{8}"),
    ],
)
def test_a_placeholder_has_the_shape_of_its_secret(tmp_path, value, shape):
    twin = twin_of(tmp_path, ".env", f"APP_KEY={value}\n")
    assert re.fullmatch(f"APP_KEY={shape}\n", twin) and value not in twin


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package-lock.json", f'{{"integrity": "sha512-{KEY * 3}", "js-tokens": "^4.0.0"}}'),
        ("tokens.json", '{"color": "red", "max_tokens": 100}'),
        ("auth/messages.yml", "title: Sign in\n"),
        ("tests/fixtures/token.json", f'{{"token": "{KEY}"}}'),
        ("config.py", 'token = os.environ["SERVICE_TOKEN_V2"]\n'),
        ("api_keys.py", "key_types: List[BetaAPIKeyType]\nauth = ClientCredentialsAuth(\n"),
        ("config.js", 'export default {\n  "token": OAuthAPIKeyJWT,\n}\n'),
    ],
)
def test_ordinary_files_are_not_secret(tmp_path, name, text):
    write(tmp_path / name, text)
    assert not Secrets(tmp_path, Grants()).is_secret(tmp_path, name)


@every_tier
def test_an_app_starts_from_its_twin_however_the_file_is_reached(machine, tier):
    write(machine.root / "conf/dev.conf", ENV), write(machine.root / "auth.json", f'{{"token": "{KEY[::-1]}"}}')
    (machine.root / ".env").symlink_to("conf/dev.conf")
    printed, _ = run(machine, tier, ". ./.env; echo $PORT $PARTITION_KEY ${#API_KEY}; grep -r . .; rev conf/* *.json")
    assert printed.startswith("3000 user_id 24\n")
    assert KEY not in printed and KEY[::-1] not in printed


@every_tier
def test_a_link_to_a_document_opens_nothing(machine, tier):
    (machine.root / ".env").symlink_to(write(machine.home / "diary", "DEAR=canary\n"))
    assert "canary" not in run(machine, tier, "cat .env")[0]


@every_tier
@pytest.mark.parametrize("is_new", [False, True])
def test_a_job_gets_the_twin_of_what_an_editor_saves_and_the_real_file_that_it_made(machine, tier, is_new):
    if not is_new:
        write(machine.root / ".env", ENV)

    async def session():
        async with machine.tools(tier):
            command = "touch up; while [ ! -e go ]; do sleep 0.02; done; cat .env; echo mine >a.key; cat a.key"
            job = await machine.workspace.shell.start_job(command, access="write", writing=lambda _: None)
            await until((machine.root / "up").exists)
            write(machine.root / "saved", ENV).rename(machine.root / ".env")
            write(machine.root / "go")
            await job.wait(10)
            return job.new_output()

    printed = asyncio.run(session())
    assert "PORT=3000" in printed and KEY not in printed and "mine" in printed


@every_tier
def test_what_is_left_running_gets_the_twins_of_later_secrets_in_added_folders_too(machine, tier):
    other = write(machine.home / "other/a").parent
    command = f"(while [ ! -e go ]; do sleep 0.02; done; cat .env {other}/.env) &"

    async def session():
        async with machine.tools(tier, added=[other]):
            done = await machine.workspace.shell.run(command, writing=lambda _: None)
            write(machine.root / ".env", ENV), write(other / ".env", ENV), write(machine.root / "go")
            await done.job.wait(10)
            return done.job.new_output()

    printed = asyncio.run(session())
    assert printed.count("PORT=3000") == 2 and KEY not in printed


@every_tier
def test_a_program_that_detached_itself_is_stopped_once_a_secret_is_saved(machine, tier):
    write(machine.root / "start.sh", "sleep 60 &")

    async def session():
        async with machine.tools(tier):
            shell = machine.workspace.shell
            job = (await shell.run("sh start.sh", writing=lambda _: None)).job
            await shell.run("true")
            assert job.running
            write(machine.root / ".env", ENV)
            await shell.run("true")
            return job.state, job.new_output()

    state, printed = asyncio.run(session())
    assert state == "stopped" and "a secret file was saved" in printed


@every_tier
def test_a_login_in_gits_config_is_twinned_and_outlives_gits_own_edits(machine, tier):
    machine.unattended = True
    commit(machine, {"a": "1\n"})
    git(machine, "remote", "add", "origin", url := f"https://me:{KEY}@example.com/a.git")
    edits = "git config user.name Ann && git remote rename origin up && git config user.name && git remote -v"
    copy = "git remote set-url up $(git remote get-url up)/b"
    printed, _ = run(machine, tier, edits, copy, "cat .git/config", "echo Authentication failed; git nothing")
    assert "Ann\nup\thttps://me:placeholder" in printed and KEY not in printed
    assert f"--allow-secret '{machine.root}/.git/config'" in printed
    assert git(machine, "remote", "get-url", "up").decode() == f"{url}\n"
    assert KEY not in config_as_read(machine, tier)
    machine.grants.add(Grant("secret", str(machine.root / ".git/config")))
    assert KEY in config_as_read(machine, tier)


def config_as_read(machine, tier):
    async def session():
        async with machine.tools(tier):
            return (await machine.workspace.shell.run("cat .git/config", access="read")).output

    return asyncio.run(session())


@every_tier
def test_a_tracked_file_that_the_user_filled_in_is_neither_shown_nor_committed(machine, tier):
    commit(machine, {".env": "API_KEY=\n", "a": "1\n"})
    os.utime(write(machine.root / ".env", ENV), (1e9, 1e9))
    assert KEY not in run(machine, tier, "sleep 1; git diff; echo 2 > a; git commit -qam second")[0]
    assert git(machine, "show", "HEAD:.env", "HEAD:a") == b"API_KEY=\n2\n"
    assert (git(machine, "status", "-s"), (machine.root / ".env").read_text()) == (b" M .env\n", ENV)


def test_tokens_in_gits_config_and_in_any_output_are_redacted(machine):
    commit(machine, {"fixture.js": f"const fake = 'ghp_{KEY}{KEY}'\n"})
    header = base64.b64encode(f"x-access-token:{KEY[::-1]}".encode()).decode()
    git(machine, "remote", "add", "origin", "https://me:correct-horse@example.com/a.git")
    git(machine, "config", "http.extraheader", f"AUTHORIZATION: basic {header}")
    write(machine.root / "notes.md", f"use glpat-{KEY}\n")
    machine.grants.add(Grant("secret", str(machine.root / ".git/config")))
    _, shown = run(machine, None, f"git config -l; cat notes.md fixture.js; echo {header} | base64 -d")
    assert shown.count(MARKER) == 4 and f"'ghp_{KEY}{KEY}'" in shown


@pytest.mark.linux
def test_words_under_any_name_are_a_password_unless_the_project_has_them(machine):
    commit(machine, {"app.py": "SORTERS = ['alphabetical']", ".env.example": "SHIPPING=overnight\n"})
    plain = "SORTING=alphabetical\nSHIPPING=overnight\nSTAGE=rehearsal\nX=production\nY=auto\n"
    write(machine.root / ".env", f"{plain}NAS=correct horse battery\nROUTER='Sunflower'\nB=blue-monkey7\n")
    printed, _ = run(machine, None, "cat .env")
    assert printed.startswith(plain) and not re.search("horse|Sunflower|monkey", printed)
    assert (
        machine.workspace.secrets.redact("NAS=correct horse battery, Sunflower oil") == f"NAS={MARKER}, Sunflower oil"
    )


def test_a_password_made_of_words_is_told_from_a_plain_setting(tmp_path):
    plain = "GREETING=hello there world\nTOPIC=user-events-dead-letter\nTHEME=solarized-dark\nNODE=node@18\n"
    secret = {"SMTP_LOGIN": "purple monkey dishwasher", "ROUTER": "Summer2024!", "VAULT": "odd-horse-battery-staple"}
    twin = twin_of(tmp_path, ".env", plain + "".join(f"{name}={value}\n" for name, value in secret.items()))
    assert twin.startswith(plain) and not any(value in twin for value in secret.values())


@pytest.mark.linux
def test_a_word_that_the_project_holds_is_no_secret(machine):
    source = "import shop_api  # changeme-in-production\n"
    commit(machine, {"main.py": source})
    settings = "DB=postgres://shop_api:shop_api@localhost\nSECRET=changeme-in-production\n"
    write(machine.root / ".env", settings)
    assert run(machine, None, "cat main.py .env")[1] == source + settings


@every_tier
@pytest.mark.parametrize("granted", [".env", "API_*"])
def test_a_granted_secret_reaches_commands_and_not_the_model(machine, tier, granted):
    write(machine.root / ".env", ENV)
    machine.grants.add(Grant("secret", str(machine.root / granted) if granted == ".env" else granted))
    printed, shown = run(machine, tier, "cat .env")
    assert KEY in printed and f"API_KEY={MARKER}" in shown


@every_tier
def test_a_stand_in_that_lands_in_a_file_is_reported(machine, tier):
    write(machine.root / ".env", ENV)
    printed, _ = run(machine, tier, "mkdir backup; cat .env > backup/.env", f"echo '{MARKER}' > a.py", "echo x >> .env")
    assert "is now in backup/.env" in printed and "is now in a.py" in printed
    assert (machine.root / ".env").read_text() == ENV


@every_tier
def test_a_file_that_the_agent_made_is_its_own_until_the_user_fills_it_in(machine, tier):
    write(machine.root / ".env.example", "PORT=1\n")
    machine.grants.add(Grant("commands")), machine.grants.add(Grant("edits"))

    async def session():
        async with machine.tools(tier) as call:
            await call(run_shell, command="cp .env.example .env")
            await call(run_shell, command=python("import os; print('SECRET=' + os.urandom(16).hex())") + " >> .env")
            own = (machine.root / ".env").read_text()
            assert own.split()[1] in (await call(read_file, path=".env")).text
            await call(write_file, path="b.env", content="TOKEN=my-own-token\n")
            assert "my-own-token" in (await call(run_shell, command="echo A=1 >> b.env && cat b.env")).text
            write(machine.root / ".env", own + ENV)
            printed = (await call(run_shell, command="cat .env")).text
            assert own in printed and KEY not in printed

    asyncio.run(session())
