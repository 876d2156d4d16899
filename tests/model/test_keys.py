"""No grant gives a command a model's key, whichever provider is in use."""

import pytest

from support.server import shell
from treadle.errors import UsageError
from treadle_tools.grants import Grant
from treadle_tools.secrets.names import MODEL_KEYS

KEYS = {name: f"canary{name.lower().replace('_', '')}" for name in MODEL_KEYS}


@pytest.mark.parametrize("access", ["write", "unconfined"])
def test_no_grant_passes_a_key(session, server, monkeypatch, access):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    (session.root / "log").write_text(" ".join(KEYS.values()))
    command = "env > seen; cat log"
    by_name = [Grant(kind, name) for kind in ("env", "secret") for name in (*KEYS, "*")]

    async def allow(harness):
        for grant in (*by_name, Grant("unconfined", command)):
            harness.gate.grants.add(grant)

    server.script(shell(command, access=access))
    session.run(allow, "Go.", kept_grants=tuple(by_name), allow_secret=tuple(KEYS), allow_env=("*",))
    seen = (session.root / "seen").read_text()
    assert "PATH=" in seen and "canary" not in seen and not server.saw("canary")


def test_a_key_with_a_line_end_is_redacted(session, server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "plainword\r")
    (session.root / "log").write_text("It is plainword.")
    server.script(shell("cat log"))
    session.run()
    assert server.saw("It is ") and not server.saw("plainword")


def test_naming_a_key_is_an_error_and_the_projects_own_can_be_allowed(session, server, openai):
    with pytest.raises(UsageError, match=r"never get OPENAI_API_KEY.*\.env"):
        session.run(allow_env=("OPENAI_API_KEY",))
    (session.root / ".env").write_text("OPENAI_API_KEY=sk-made-up-9f8e7d6c5b4a\n")
    openai.script(shell('. ./.env; echo "$OPENAI_API_KEY" > seen'))
    session.run(provider="openai", allow_secret=("OPENAI_API_KEY",))
    assert (session.root / "seen").read_text() == "sk-made-up-9f8e7d6c5b4a\n"
