from treadle.config.state_dirs import StateDirs
from treadle.ui.terminal.widgets.input_history import SavedInput


def test_entries_are_private_and_survive_a_torn_line(tmp_path):
    places = StateDirs(tmp_path, home=tmp_path / "state")
    for text in ("one", "two\nlines \udce9"):
        SavedInput(places).store_string(text)
    with places.prompt_history.open("ab") as file:
        file.write(b'{"version": 1, "te')
    assert list(SavedInput(places).load_history_strings()) == ["two\nlines \udce9", "one"]
    assert places.prompt_history.stat().st_mode & 0o077 == 0
