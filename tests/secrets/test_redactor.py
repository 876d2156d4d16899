import os

import pytest

from treadle_tools.grants import Grant, Grants
from treadle_tools.secrets.redactor import MARKER
from treadle_tools.secrets.secrets import Secrets


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})


def redact(tmp_path, content, text):
    (tmp_path / ".env").write_text(content)
    secrets = Secrets(tmp_path, Grants())
    secrets.learn([tmp_path / ".env"])
    return secrets.redact(text)


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("KEY=fake-canary\n", "fake-canary"),
        ("\ufeffexport KEY='fake-canary' # note\r\n", "fake-canary"),
        ("A=1\nDB_PASSWORD=correcthorse # note\n", "correcthorse"),
        ("DATABASE_URL=postgres://app:fake-pw-1@example.com/db\n", "fake-pw-1"),
        ("HOOK=https://example.com/hooks/Fake0Fake1Fake2Fake3\n", "com/hooks/Fake0Fake1Fake2Fake3"),
        ('{"type": "user", "nested": {"client_secret": "fake-canary"}}', "fake-canary"),
        ("db:\n  password: fake-canary\n", "fake-canary"),
        ("machine example.com login me password fake-canary\n", "fake-canary"),
        ("example.com:5432:db:me:fake-canary\n", "fake-canary"),
        ("//example.com/:_authToken=fake-canary\n", "fake-canary"),
        ("fake-canary\n", "fake-canary"),
        (f"-----BEGIN PRIVATE KEY-----\n{'Fake/+' * 10}\n-----END PRIVATE KEY-----\n", "Fake/+" * 10),
    ],
)
def test_values_are_hidden(tmp_path, content, value):
    result = redact(tmp_path, content, f"found {value}!")
    assert MARKER in result and value[-9:] not in result


def test_ordinary_text_is_left_alone(tmp_path):
    content = (
        "DEBUG=true\nPORT=3000\nNODE_ENV=development\nAPP_NAME=my-project\nAWS_REGION=us-east-1\nUSE_AUTH=false\n"
        "API_URL=http://localhost:3000/api\nBIND=127.0.0.1\nUPLOADS=./uploads\nMAX_TOKENS=100000\nTOKEN=\n"
        "GREETING=hello there world\n# see: the-manual\n"
    )
    assert redact(tmp_path, content, content) == content


def test_a_password_that_is_a_common_word_is_hidden_only_as_a_setting(tmp_path):
    result = redact(tmp_path, "DB_PASSWORD=postgres\n", "DB_PASSWORD=postgres\nstarting postgres")
    assert result == f"DB_PASSWORD={MARKER}\nstarting postgres"


def test_the_environment(tmp_path):
    os.environ.update(ANTHROPIC_API_KEY="madeupkey", GH_TOKEN="fake-token-1", PWD="/some/where", EDITOR="my-editor")
    result = Secrets(tmp_path, Grants()).redact("madeupkey fake-token-1 /some/where my-editor")
    assert result == f"{MARKER} {MARKER} /some/where my-editor"


def test_values_stay_hidden_after_the_file_changes_or_moves_until_it_is_granted(tmp_path):
    grants, secret = Grants(), tmp_path / ".env"
    secrets = Secrets(tmp_path, grants)
    for content in ("KEY=fake-canary\n", "KEY=other-canary\n"):
        secret.write_text(content)
        secrets.learn([secret])
    secret.rename(tmp_path / "moved")
    assert secrets.redact("fake-canary other-canary") == f"{MARKER} {MARKER}"
    grants.add(Grant("read", str(secret)))
    assert secrets.redact("fake-canary") == "fake-canary"
