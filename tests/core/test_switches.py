"""Options that are on or off."""

import pytest

from treadle import Agent
from treadle.cli.arguments import main_parser, settings_from
from treadle.errors import UsageError


@pytest.mark.parametrize(
    ("config", "variable", "flags", "expected"),
    [
        ("", "", [], False),
        ("", "", ["--vi"], True),
        ("vi = true", "", [], True),
        ("vi = true", "0", [], False),
        ("vi = false", "true", [], True),
        ("vi = true", "1", ["--no-vi"], False),
    ],
)
def test_a_switch_is_set_in_any_layer(tmp_path, monkeypatch, config, variable, flags, expected):
    (tmp_path / ".treadle").mkdir()
    (tmp_path / ".treadle/config.toml").write_text(config)
    monkeypatch.setenv("TREADLE_VI", variable)
    given = main_parser().parse_args(["-C", str(tmp_path), *flags])
    assert settings_from(given, lambda *_: False).vi is expected


def test_the_library_takes_a_switch_and_only_a_switch_takes_a_boolean(tmp_path):
    Agent(tmp_path, vi=True)
    with pytest.raises(UsageError, match=r"vi: .*boolean"):
        Agent(tmp_path, vi="perhaps")
    with pytest.raises(UsageError, match="can't be true"):
        Agent(tmp_path, max_attempts=True)
