from treadle.ui.terminal.completion import attachments, best_paths

PATHS = [(path.lower(), path) for path in ["docs/domain.md", "src/app/Main.py", "src/main.py", "README.md", "a[1].txt"]]


def test_names_that_start_so_come_first_and_then_short_paths():
    assert best_paths(PATHS, "MAIN") == ["src/main.py", "src/app/Main.py", "docs/domain.md"]


def test_letters_in_order_match_when_nothing_else_does():
    assert [best_paths(PATHS, typed) for typed in ("sappm", "[]", "^\\")] == [["src/app/Main.py"], ["a[1].txt"], []]


def test_only_paths_that_exist_are_attached(tmp_path):
    for name in ("a.py", "b c.txt", "example.com"):
        (tmp_path / name).touch()
    text = f'See (@a.py), @"b c.txt" and @a.py. Not @property, me@example.com, @... or @{"x" * 5000}'
    assert attachments(text, tmp_path) == ["a.py", "b c.txt"]
